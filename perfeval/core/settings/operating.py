"""Thresholds for each class, and the targets that they are chosen for."""

from dataclasses import dataclass
from math import inf

from perfeval.core.settings.keys import NOT_NEGATIVE, SHARE, Rule, each, key, require

PRECISION, FP_PER_FRAME, F1 = "precision", "fp_per_frame", "f1"


@dataclass(frozen=True)
class Target:
    kind: str
    limit: float = 0.0

    @classmethod
    def parsed(cls, text: str) -> "Target | None":
        """None if it is no target."""
        kind, _, number = text.partition(":")
        try:
            limit = float(number)
        except ValueError:
            return cls(F1) if text == F1 else None
        allowed = {PRECISION: 0 < limit <= 1, FP_PER_FRAME: 0 <= limit < inf}
        return cls(kind, limit) if allowed.get(kind) else None

    @property
    def name(self) -> str:
        """As columns have it, such as precision_90."""
        if self.kind == F1:
            return "best_f1"
        return f"{self.kind}_{self.limit * (100 if self.kind == PRECISION else 1):.10g}"


TARGET = Rule(
    "precision:<a share, such as 0.9>, fp_per_frame:<a number, such as 0.1> or f1",
    lambda text: Target.parsed(text) is not None,
)


@dataclass(frozen=True)
class TargetSettings:
    precision_targets: list[float] = key([0.8, 0.9, 0.95], each(SHARE))
    fp_per_frame_targets: list[float] = key([0.01, 0.1, 1.0], each(NOT_NEGATIVE))

    @property
    def targets(self) -> list[Target]:
        targets = [
            *(Target(PRECISION, limit) for limit in self.precision_targets),
            *(Target(FP_PER_FRAME, limit) for limit in self.fp_per_frame_targets),
        ]
        return list(dict.fromkeys(targets))


@dataclass(frozen=True)
class ThresholdSettings:
    operating_point: str | None = key(None, TARGET)  # chooses a threshold for each class
    thresholds: str | None = None  # a YAML file of them

    def check_together(self, prefix: str) -> None:
        is_alone = self.operating_point is None or self.thresholds is None
        rule = "left out where operating_point chooses them"
        require(is_alone, f"{prefix}thresholds", self.thresholds, rule)
