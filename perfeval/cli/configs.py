"""Typed configs through Hydra, with its errors as one message each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import MISSING, field, fields, is_dataclass, make_dataclass
from difflib import get_close_matches
from functools import cache, partial
from types import GenericAlias
from typing import Any, get_args, get_origin

import hydra
import msgspec
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from perfeval.cli.catalogue import COMMANDS
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.keys import REQUIRED, check
from perfeval.formats.registry import label_formats
from perfeval.io.paths import conf_dir


@cache  # one twin of each, or a launcher could not pickle it by its name
def _writable(kind: Any) -> Any:
    """A twin of frozen settings. Hydra could not override a key of the settings themselves."""
    if get_origin(kind) is dict:
        return GenericAlias(dict, (str, _writable(get_args(kind)[1])))
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return kind
    twins = []
    for entry in fields(kind):
        default = entry.default if entry.default_factory is MISSING else entry.default_factory()
        entry_type: Any = entry.type
        twin_type = _writable(entry_type)
        if is_dataclass(default):
            twin = field(default_factory=twin_type)
        else:
            twin = field(
                default_factory=partial(deepcopy, REQUIRED if default is MISSING else default)
            )
        twins.append((entry.name, twin_type, twin))
    writable = make_dataclass(kind.__name__, twins)
    # A launcher pickles the config, and its workers look for these classes here.
    writable.__module__ = __name__
    globals()[kind.__name__] = writable
    return writable


def __getattr__(name: str) -> type:
    """A twin that a launcher's worker looks for, which has composed nothing itself."""
    if not name.startswith("_"):
        for command in COMMANDS.values():
            _writable(command.schema)
    if name not in globals():
        raise AttributeError(name)
    twin: type = globals()[name]
    return twin


@cache
def schema(command: str) -> DictConfig:
    """The command's keys with their types and defaults. It is shared, so merge into a copy."""
    config: DictConfig = OmegaConf.structured(_writable(COMMANDS[command].schema))
    return config


def register_schema(command: str) -> None:
    store = ConfigStore.instance()
    store.store(f"{command}_schema", schema(command))
    for name in label_formats():
        if not (conf_dir() / "data" / f"{name}.yaml").exists():
            store.store(name, {"name": name}, group="data")


@contextmanager
def composing(command: str) -> Iterator[ConfigLoader]:
    """Also from inside another Hydra app, whose own state it leaves as it was."""
    register_schema(command)
    shared = GlobalHydra.instance()
    outer, shared.hydra = shared.hydra, None
    try:
        with explained(command), hydra.initialize_config_dir(str(conf_dir()), version_base="1.3"):
            yield GlobalHydra.instance().config_loader()
    finally:
        GlobalHydra.instance().hydra = outer


def compose(command: str, overrides: list[str]) -> DictConfig:
    with composing(command):
        return hydra.compose(command, overrides)


def typed(command: str, config: DictConfig) -> Any:
    with explained(command):
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    settings: Any = msgspec.convert(plain, COMMANDS[command].schema)
    check(settings)
    return settings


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
        if similar == [unknown[1]]:  # Hydra takes the folder for a config group
            return (
                f"A folder named {unknown[1]} in --config-dir hides the key {unknown[1]}. Keep the"
                " presets in a folder of their own."
            )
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
