"""What a multirun will do, worked out and checked before any job of it runs."""

import logging
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from perfeval.cli.configs import composing, typed
from perfeval.cli.overrides import quoted
from perfeval.core.errors import InputError
from perfeval.io.paths import existing_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepPlan:
    jobs: int
    swept: list[str]  # the keys in which the jobs differ
    given: dict[str, str]
    of_parent: dict[str, Any]  # as much of a config as starts the parent run


def values_of(overrides: list[str]) -> dict[str, str]:
    values = {}
    for override in OverridesParser.create().parse_overrides(overrides):
        if override.is_sweep_override():
            values[override.key_or_group] = override.get_value_string()
        elif not isinstance(override.value(), dict):
            values[override.key_or_group] = str(override.value())
    return values


def preset_sweeps(command: str, options: list[str], overrides: list[str]) -> bool:
    """Whether a preset or an override says `hydra.mode=MULTIRUN`, which is the same as -m."""
    search = _search_path(options)
    if not search and not any(word.lstrip("+").startswith("hydra.") for word in overrides):
        return False  # no preset of perfeval's own does, and composing takes time
    with composing(command) as loader:
        first = _choices(OverridesParser.create(loader).parse_overrides(overrides))
        config = _with_hydra(command, [*search, *(words[0] for words in first)])
    return bool(config.hydra.mode == RunMode.MULTIRUN)


def plan_sweep(command: str, options: list[str], overrides: list[str]) -> SweepPlan:
    """Warns of each job that will be refused. If that is all of them, so is the sweep."""
    search = _search_path(options)
    with composing(command) as loader:
        parser = OverridesParser.create(loader)
        first = [words[0] for words in _choices(parser.parse_overrides(overrides))]
        base = _with_hydra(command, [*search, *first])
        of_preset = base.hydra.sweeper.get("params") or {}
        overrides = [*(f"{key}={value}" for key, value in of_preset.items()), *overrides]
        jobs = [list(job) for job in product(*_choices(parser.parse_overrides(overrides)))]
        configs = [hydra.compose(command, [*search, *job]) for job in jobs]
    values = [values_of(job) for job in jobs]
    swept = [key for key in values[0] if len({job.get(key) for job in values}) > 1]

    refusals = {}
    for number, config in enumerate(configs):
        try:
            typed(command, config)
        except InputError as error:
            refusals[number] = error
    if len(refusals) == len(jobs):
        raise refusals[0]
    for number, refusal in refusals.items():
        log.warning("Job %d will fail, and the others run: %s", number, refusal)

    of_parent = {key: configs[0][key] for key in ("out", "run_name", "parent_run")}
    of_parent["data"] = {"root": OmegaConf.select(configs[0], "data.root")}
    given = {key: value for key, value in values_of(overrides).items() if value != "None"}
    return SweepPlan(len(jobs), swept, given, of_parent)


def _search_path(options: list[str]) -> list[str]:
    """`--config-dir` as an override."""
    folders = [value for name, value in pairwise(options) if name in ("-cd", "--config-dir")]
    return [
        f"hydra.searchpath=[{quoted('file://' + str(existing_path(folder, '--config-dir')))}]"
        for folder in folders[-1:]
    ]


def _with_hydra(command: str, overrides: list[str]) -> DictConfig:
    return hydra.compose(command, overrides, return_hydra_config=True)


def _choices(overrides: list[Override]) -> list[list[str]]:
    """Each key's words, as Hydra's sweeper has them: a key's last override replaces the others."""
    choices = {}
    for override in overrides:
        key = override.get_key_element()
        if not override.is_sweep_override():
            choices[key] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            choices[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        if not choices.get(key):
            raise InputError(f"{override.input_line} lists no values. Name them: key=1,2,3.")
    return list(choices.values())
