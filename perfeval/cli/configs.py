"""Typed configs through Hydra, with its errors as one message each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from perfeval.cli.catalogue import COMMANDS
from perfeval.core.errors import InputError, listing
from perfeval.io.paths import conf_dir

for _name, _command in COMMANDS.items():
    ConfigStore.instance().store(f"{_name}_schema", _command.schema)


def compose(command: str, overrides: list[str]) -> DictConfig:
    """Also from inside another Hydra app, whose own state it leaves as it was."""
    shared = GlobalHydra.instance()
    outer, shared.hydra = shared.hydra, None
    try:
        with explained(command), hydra.initialize_config_dir(str(conf_dir()), version_base="1.3"):
            return hydra.compose(command, overrides)
    finally:
        GlobalHydra.instance().hydra = outer


def typed(command: str, config: DictConfig) -> Any:
    with explained(command):
        return OmegaConf.to_object(config)


@contextmanager
def explained(command: str) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is required. Add {error.full_key}=...") from error
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise InputError(
            f"{group}={name} is not one of {listing(sorted(error.options or []))}."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_reason(command, error)) from error


def _reason(command: str, error: Exception) -> str:
    lines = str(error).strip().splitlines()
    if unknown := re.match(r"Could not override '(.*)'", lines[0]):
        similar = get_close_matches(unknown[1], list(_keys(compose(command, []))), 1)
        cure = f"Did you mean {similar[0]}?" if similar else f"See: perfeval {command} --help"
        return f"{command} has no key {unknown[1]}. {cure}"
    if lines[0].startswith("Ambiguous value"):
        return f"{lines[0]}. Add -m to sweep over several values."
    where = getattr(error, "override", None) or getattr(error, "full_key", None)
    cause = str(error.__cause__ or "").strip().partition("\n")[0]
    return (
        ": ".join(filter(None, dict.fromkeys([where, lines[0], cause]))) + ". Correct that value."
    )


def _keys(config: DictConfig, prefix: str = "") -> Iterator[str]:
    for key, value in config.items_ex(resolve=False):
        yield from (
            _keys(value, f"{prefix}{key!s}.")
            if isinstance(value, DictConfig)
            else [f"{prefix}{key!s}"]
        )
