"""One command in one MLflow run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig, OmegaConf

from perfeval.cli.configs import explained, typed

if TYPE_CHECKING:
    from perfeval.runs.run import Run
    from perfeval.runs.store import Store

log = logging.getLogger(__name__)

GATE_FAILED = 3


def execute(command: str, config: DictConfig, parent_store: "Store | None" = None) -> "Run":
    """Every key is checked before there is a run or a folder."""
    given = typed(command, config)
    if given.objective:
        from perfeval.cli.objective import declared_metric

        declared_metric(command, [given])
    with started(command, config, parent_store) as (run, settings):
        module_of(command).run(typed(command, settings), run)
    if given.objective:
        say_objective(given.objective, run)
    say_where(run)
    return run


def module_of(command: str) -> ModuleType:
    return import_module(f"perfeval.cli.commands.{command}")


@contextmanager
def started(
    command: str,
    config: DictConfig,
    parent_store: "Store | None",
    tags: dict[str, str] | None = None,
) -> Iterator[tuple["Run", DictConfig]]:
    """The run, and its config: a resumed run has its own."""
    from perfeval.runs.run import start_run

    resumed = None
    if config.get("resume"):
        resumed, config = module_of(command).resumed(config)
    with explained(command):
        plain: Any = OmegaConf.to_container(config, resolve=True)
    with start_run(command, plain, resumed, tags, parent_store) as run:
        yield run, config


def say_objective(key: str, run: "Run") -> None:
    from perfeval.cli.objective import nearest

    logged = run.journal.metrics
    if key in logged:
        log.info("objective: %s = %.6g", key, logged[key])
    else:
        log.warning("objective=%s is null in this run, or not logged.%s", key, nearest(key, logged))


def say_where(run: "Run") -> None:
    where = f"MLflow run {run.stored_id}" if run.is_sent else "not yet in MLflow"
    log.info("Report: %s (%s)", run.out / "report.html", where)
