"""The best job of a sweep, in words and in a plot of the objective."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from perfeval.core.settings.outputs import MAXIMIZE
from perfeval.reporting.plotting import BLUE, GREY, ORANGE, plot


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


def axis_of(values: pd.Series) -> pd.Series:
    """A swept key's values, as numbers if all of them are."""
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if numbers.notna().all() else values


def plot_objective(
    jobs: pd.DataFrame, swept: list[str], choice: Choice, is_search: bool, out: Path
) -> Path:
    """Against each swept key, and for a search against the trials, to show whether it settled."""
    path, keys = out / "objective.png", [*swept, "job"] if is_search else swept
    scored = jobs.dropna(subset=choice.objective)
    figures = scored[choice.objective]
    is_best = scored["job"] == (choice.best and choice.best.job)
    rows = (len(keys) + 1) // 2
    with plot(path, 2, rows, (7.5, 2.8 * rows)) as panels:
        for axes, key in zip(panels, keys, strict=False):
            along = axis_of(scored[key])
            axes.plot(along, figures, "o", color=BLUE, markersize=4)
            axes.plot(along[is_best], figures[is_best], "*", color=ORANGE, markersize=13)
            axes.set(xlabel=key, title=choice.objective)
        if is_search:
            so_far = figures.cummax() if choice.direction == MAXIMIZE else figures.cummin()
            axes.step(along, so_far, "-", where="post", color=GREY, zorder=1)
            axes.set(title=f"The {choice.extreme} so far")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        panels[-1].set_visible(len(keys) == len(panels))
    return path
