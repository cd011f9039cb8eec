"""What a multirun will do, worked out and checked before any job of it runs."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from perfeval.cli import search
from perfeval.cli.configs import composing, typed
from perfeval.cli.overrides import quoted
from perfeval.cli.sweep_launchers import is_elsewhere, launcher_overrides
from perfeval.core.errors import InputError
from perfeval.core.settings.keys import measure_keys
from perfeval.io.paths import existing_path

if TYPE_CHECKING:
    from perfeval.cli.objective import Objective

log = logging.getLogger(__name__)

ROI_SECTION = re.compile(r"\+\+roi=\{(\w+):\{\}\}")
ROIS_GROUP = "roi_sections"


@dataclass(frozen=True)
class SweepPlan:
    jobs: int  # of a search: at most
    swept: list[str]  # the keys in which the jobs differ
    fixed: list[str]  # the other keys that were given
    given: dict[str, str]
    of_parent: dict[str, Any]  # as much of a config as starts the parent run
    objective: "Objective | None"
    is_search: bool
    of_sweeper: list[str]  # overrides, also of the launcher
    grid: list[list[str]]  # each job's overrides, unless a search chooses them
    is_elsewhere: bool  # the jobs run in other processes
    only_numbers: bool  # are swept, so that all jobs have the same views, classes and slices
    measures: list[str]  # the keys that say what is measured, and in which the jobs differ


def values_of(overrides: list[str]) -> dict[str, str]:
    values = {}
    for override in OverridesParser.create().parse_overrides(overrides):
        if override.is_sweep_override():
            values[override.key_or_group] = override.get_value_string()
        elif not isinstance(override.value(), dict):
            values[override.key_or_group] = str(override.value())
    return values


def preset_sweeps(command: str, options: list[str], overrides: list[str]) -> bool:
    """Whether a preset or an override asks for a multirun or a search, which is the same as -m."""
    path = _search_path(options)
    if not path and not any(
        word.lstrip("+").startswith(("hydra.", "hydra/")) for word in overrides
    ):
        return False  # no preset of perfeval's own does, and composing takes time
    with composing(command) as loader:
        parsed = OverridesParser.create(loader).parse_overrides(overrides)
        settings = _with_hydra(command, [*path, *_first_job(parsed)]).hydra
    if settings.mode is None:
        return search.is_search(settings.sweeper)
    return bool(settings.mode == RunMode.MULTIRUN)


def with_rois_first(overrides: list[str]) -> list[str]:
    """The words that make ROIs' sections, as one config, which Hydra applies before any value.

    A sweeper keeps only the last of several words with one key, and Optuna's reorders them.
    """
    sections = {word: found[1] for word in overrides if (found := ROI_SECTION.fullmatch(word))}
    if not sections:
        return overrides
    rois: dict[str, Any] = {name: {} for name in sections.values()}
    ConfigStore.instance().store("named", {"roi": rois}, ROIS_GROUP, package="_global_")
    return [word for word in overrides if word not in sections] + [f"+{ROIS_GROUP}=named"]


def plan_sweep(command: str, options: list[str], overrides: list[str]) -> SweepPlan:
    """Warns of each job that will be refused. If that is all of them, so is the sweep."""
    path = _search_path(options)
    with composing(command) as loader:
        parser = OverridesParser.create(loader)
        base = _with_hydra(command, [*path, *_first_job(parser.parse_overrides(overrides))])
        sweeper = base.hydra.sweeper
        of_preset = sweeper.get("params") or {}
        overrides = [*(f"{key}={value}" for key, value in of_preset.items()), *overrides]
        parsed = parser.parse_overrides(overrides)
        if is_search := search.is_search(sweeper):
            search.check_search(sweeper, parsed)
        jobs = _probes(parsed) if is_search else _grid(parsed)
        configs = [hydra.compose(command, [*path, *job]) for job in jobs]
    values = [values_of(job) for job in jobs]
    swept = [key for key in values[0] if len({job.get(key) for job in values}) > 1]
    settings = _accepted(command, configs, is_search)
    objective = _objective(command, settings, sweeper)
    of_sweeper = launcher_overrides(base.hydra.launcher)
    if is_search and objective:
        of_sweeper += search.sweeper_overrides(sweeper, objective.direction, settings[0].seed)

    of_parent = {key: configs[0][key] for key in ("out", "run_name", "parent_run")}
    of_parent["data"] = {"root": OmegaConf.select(configs[0], "data.root")}
    return SweepPlan(
        jobs=sweeper.n_trials if is_search else len(jobs),
        swept=swept,
        fixed=[key for key in values[0] if key not in swept],
        given={
            key.replace("/", "."): value
            for key, value in values_of(overrides).items()
            if value != "None" and key != ROIS_GROUP
        },
        of_parent=of_parent,
        objective=objective,
        is_search=is_search,
        of_sweeper=of_sweeper,
        grid=[] if is_search else jobs,
        is_elsewhere=is_elsewhere(base.hydra.launcher),
        only_numbers=all(_is_number(job.get(key, "")) for job in values for key in swept),
        measures=_differing_measures(settings),
    )


def _accepted(command: str, configs: list[DictConfig], is_search: bool) -> list[Any]:
    settings, refusals = [], {}
    for number, config in enumerate(configs):
        try:
            settings.append(typed(command, config))
        except InputError as error:
            refusals[number] = error
    if not settings:
        raise refusals[0]
    if is_search:
        for reason in dict.fromkeys(map(str, refusals.values())):
            log.warning("Some trials may fail, and the others run: %s", reason)
    else:
        for number, refusal in refusals.items():
            log.warning("Job %d will fail, and the others run: %s", number, refusal)
    return settings


def _objective(command: str, settings: list[Any], sweeper: DictConfig) -> "Objective | None":
    if len({(job.objective, job.objective_direction) for job in settings}) > 1:
        raise InputError("The jobs of a sweep share one objective and one direction. Name one.")
    direction, is_search = settings[0].objective_direction, search.is_search(sweeper)
    if not (settings[0].objective or is_search):
        return None

    from perfeval.cli.objective import examples, objective_of

    if not settings[0].objective:
        raise InputError(
            "A search needs objective=, the key of a figure that the jobs log to MLflow."
            + examples(command, settings)
        )
    if is_search:
        direction = search.given_direction(sweeper, direction)
    return objective_of(command, settings, direction)


def _differing_measures(settings: list[Any]) -> list[str]:
    first, *others = (dict(measure_keys(job)) for job in settings)
    return [key for key, value in first.items() if any(job[key] != value for job in others)]


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _search_path(options: list[str]) -> list[str]:
    """`--config-dir` as an override."""
    folders = [value for name, value in pairwise(options) if name in ("-cd", "--config-dir")]
    return [
        f"hydra.searchpath=[{quoted('file://' + str(existing_path(folder, '--config-dir')))}]"
        for folder in folders[-1:]
    ]


def _with_hydra(command: str, overrides: list[str]) -> DictConfig:
    return hydra.compose(command, overrides, return_hydra_config=True)


def _first_job(overrides: list[Override]) -> list[str]:
    return [words[0] for words in _choices(overrides, search.values_to_probe)]


def _grid(overrides: list[Override]) -> list[list[str]]:
    for override in overrides:
        if override.is_interval_sweep():
            raise InputError(
                f"{override.input_line} lists no values. Name them: key=1,2,3. Or search it, with"
                " hydra/sweeper=optuna and objective=."
            )
    return [list(job) for job in product(*_choices(overrides, Override.sweep_string_iterator))]


def _probes(overrides: list[Override]) -> list[list[str]]:
    """Jobs that stand for a search's: one, and then each key's other values in turn."""
    choices = _choices(overrides, search.values_to_probe)
    first = [words[0] for words in choices]
    return [first] + [
        [*first[:place], word, *first[place + 1 :]]
        for place, words in enumerate(choices)
        for word in words[1:]
    ]


def _choices(
    overrides: list[Override], listed: Callable[[Override], Iterable[str]]
) -> list[list[str]]:
    """Each key's words, as Hydra's sweeper has them: a key's last override replaces the others."""
    choices = {}
    for override in overrides:
        key = override.get_key_element()
        if override.is_sweep_override():
            choices[key] = [f"{key}={value}" for value in listed(override)]
        else:
            choices[key] = [str(override.input_line)]
        if not choices[key]:
            raise InputError(f"{override.input_line} lists no values. Name them: key=1,2,3.")
    return list(choices.values())
