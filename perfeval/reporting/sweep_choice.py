"""The best job of a sweep, and why."""

from dataclasses import asdict, dataclass
from typing import Any

from perfeval.core.settings.outputs import MAXIMIZE


@dataclass(frozen=True)
class BestJob:
    job: int
    values: dict[str, str]  # of the swept keys
    run_id: str | None
    figure: float

    @property
    def words(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items())


@dataclass(frozen=True)
class Choice:
    objective: str
    direction: str
    best: BestJob | None
    repeated_trials: int  # of a search: they took an earlier job's figure, and are no jobs
    caveats: list[str]

    @property
    def summary(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def extreme(self) -> str:
        return "highest" if self.direction == MAXIMIZE else "lowest"

    @property
    def sentences(self) -> list[str]:
        if not self.best:
            return [f"No job has a figure for {self.objective}, so none is the best."]
        values = f": {self.best.words}" if self.best.values else ""
        return [
            f"The best is job {self.best.job}{values}",
            f"It has the {self.extreme} {self.objective}, {self.best.figure:.6g}, and is the run"
            f" {self.best.run_id}.",
            *self.caveats,
        ]
