"""What perfeval has to know of Hydra's Optuna sweeper, which chooses its jobs as it goes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.errors import MissingConfigException
from omegaconf import DictConfig

from perfeval.core.errors import InputError
from perfeval.core.installing import install_command
from perfeval.core.settings.keys import require
from perfeval.core.settings.outputs import MAXIMIZE, MINIMIZE

RESULTS_FILE = "optimization_results.yaml"
MAX_PROBES = 8  # of one key


def is_search(sweeper: DictConfig) -> bool:
    return "optuna" in str(sweeper.get("_target_"))


@contextmanager
def naming_the_extra() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause = error.__cause__
        if (
            isinstance(cause, MissingConfigException)
            and cause.missing_cfg_file == "hydra/sweeper/optuna"
        ):
            raise InputError(
                "hydra/sweeper=optuna needs Hydra's Optuna sweeper. Install it:"
                f" {install_command('optuna')}"
            ) from error
        raise


def check_search(sweeper: DictConfig, overrides: list[Override]) -> None:
    """Refuses what the sweeper would crash on, or pass over in silence."""
    for name in ("n_trials", "n_jobs"):
        require(sweeper[name] >= 1, f"hydra.sweeper.{name}", sweeper[name], "1 or more")
    if sweeper.storage:
        raise InputError(
            "hydra.sweeper.storage cannot be used: the sweeper's Optuna 2 opens no database with"
            " SQLAlchemy 2, which MLflow needs. Leave it out. MLflow keeps every trial."
        )
    last = {override.key_or_group: override for override in overrides}
    searched = {key: override for key, override in last.items() if override.is_sweep_override()}
    if not (searched or sweeper.search_space or sweeper.custom_search_space):
        raise InputError("There is nothing to search. Add a range: 'conf=interval(0.05,0.9)'")
    for override in overrides:
        if override.key_or_group in searched and not override.is_sweep_override():
            raise InputError(
                f"{override.input_line} would hold in every trial, in spite of"
                f" {searched[override.key_or_group].input_line}. Remove one of them."
            )
        if override.is_interval_sweep() and sweeper.sampler._target_.endswith("GridSampler"):
            raise InputError(f"A grid needs steps, and {override.input_line} has none. Use range.")


def given_direction(sweeper: DictConfig, objective_direction: str | None) -> str | None:
    """The sweeper's default is an enum, so that anything else is the user's."""
    direction = sweeper.direction
    if hasattr(type(direction), "__members__"):
        return objective_direction
    allowed = [objective_direction] if objective_direction else [MAXIMIZE, MINIMIZE]
    rule = " or ".join(allowed) + (", as objective_direction is" if objective_direction else "")
    require(direction in allowed, "hydra.sweeper.direction", direction, rule)
    return str(direction)


def sweeper_overrides(sweeper: DictConfig, direction: str, seed: int) -> list[str]:
    """Its defaults are to minimise, and to draw other trials each time."""
    words = [f"hydra.sweeper.direction={direction}"]
    if "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        words.append(f"hydra.sweeper.sampler.seed={seed}")
    return words


def values_to_probe(override: Override) -> list[str]:
    """Those that are checked before the search. The first is the least likely to be refused."""
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        start, end = cast(float, sweep.start), cast(float, sweep.end)  # or both are int
        if not start < end or ("log" in sweep.tags and start <= 0):
            raise InputError(f"{override.input_line} must rise, and on a log scale start above 0.")
        middle = (start + end) // 2 if isinstance(start, int) else (start + end) / 2
        return [str(value) for value in (middle, start, end)]
    values = list(override.sweep_string_iterator())
    if override.is_range_sweep() and len(values) > MAX_PROBES:
        return [values[len(values) // 2], values[0], values[-1]]
    return values


def quieten_optuna() -> None:
    """It would announce a study that is in memory only."""
    import optuna

    optuna.logging.set_verbosity(logging.WARNING)
