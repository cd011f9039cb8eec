"""Where a run goes, and what is drawn for it."""

from dataclasses import dataclass

from perfeval.core.settings.keys import NOT_NEGATIVE, POSITIVE, key, one_of

MAXIMIZE, MINIMIZE = "maximize", "minimize"  # as Hydra's sweepers spell them


@dataclass(frozen=True)
class RunSettings:
    """The keys that every command has."""

    seed: int = key(0, NOT_NEGATIVE)
    out: str | None = None  # null: a new folder under outputs/
    run_name: str | None = None
    parent_run: str | None = None  # an MLflow run to nest this one under
    objective: str | None = None  # a metric key: a job returns it, and a sweep names its best job
    objective_direction: str | None = key(None, one_of(MAXIMIZE, MINIMIZE))  # null: the metric's


@dataclass(frozen=True)
class VisualSettings:
    enabled: bool = True
    worst: int = key(3, NOT_NEGATIVE)
    overall: int = key(12, NOT_NEGATIVE)
    per_class: int = key(2, NOT_NEGATIVE)
    classes: int = key(100, NOT_NEGATIVE)  # that get `per_class`: those with the most cases
    frames: int = key(8, NOT_NEGATIVE)
    error_bins: int = key(10, POSITIVE)  # the last one is open
    yaw_bin_deg: float = key(1.0, POSITIVE)
    position_bin_m: float = key(0.5, POSITIVE)


@dataclass(frozen=True)
class PictureSettings(RunSettings):
    error_bin_badcases: int = key(20, NOT_NEGATIVE)
    error_bin_samples_per_bin: int = key(1, NOT_NEGATIVE)
    visuals: VisualSettings = key(VisualSettings())
