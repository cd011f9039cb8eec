"""A command's config, composed inside another program that may have a Hydra of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf.basecontainer import BaseContainer

from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.errors import InputError

HYDRAS_ENTRIES = ("hydra", "_dummy_empty_config_.yaml")  # in the store of configs


def config_of(command: str, words: Sequence[str]) -> Any:
    for word in words:
        if not isinstance(word, str):
            raise InputError(
                f"{command} takes words such as 'conf=0.3', and got a {type(word).__name__}. Give"
                " tables by keyword, and unpack a list with *."
            )
    options, overrides = split_arguments(list(words), COMMANDS[command].schema)
    # Released programs may pass -m, which changes nothing where each key has one value.
    if refused := [option for option in options if option not in ("-m", "--multirun")]:
        raise InputError(f"{refused[0]} is for the command line. In Python, give only key=value.")
    with _separate_hydra():
        return typed(command, compose(command, overrides))


@contextmanager
def _separate_hydra() -> Iterator[None]:
    """Hydra keeps all in singletons, where our group `data` would replace the caller's."""
    Plugins.instance()  # they store their configs only once
    store, instances, resolvers = (
        ConfigStore.instance(),
        Singleton._instances,
        BaseContainer._resolvers,
    )
    configs, callers_resolvers = store.repo, dict(resolvers)
    callers = {kind: instances.pop(kind, None) for kind in (GlobalHydra, JobRuntime, VersionBase)}
    store.repo = {name: configs[name] for name in HYDRAS_ENTRIES if name in configs}
    try:
        yield
    finally:
        store.repo = configs
        resolvers.clear()
        resolvers.update(callers_resolvers)
        for kind, instance in callers.items():
            instances.pop(kind, None)
            if instance is not None:
                instances[kind] = instance
