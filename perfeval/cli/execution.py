"""One command in one MLflow run."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig, OmegaConf

from perfeval.cli.configs import explained, typed

if TYPE_CHECKING:
    from perfeval.runs.run import Run

log = logging.getLogger(__name__)

GATE_FAILED = 3

JOB_TAG = "perfeval.job"


def execute(command: str, config: DictConfig, tags: dict[str, str] | None = None) -> "Run":
    from perfeval.runs.run import start_run

    module, resumed = import_module(f"perfeval.cli.commands.{command}"), None
    if config.get("resume"):
        resumed, config = module.resumed(config)
    with explained(command):
        plain: Any = OmegaConf.to_container(config, resolve=True)
    with start_run(command, plain, resumed, tags) as run:
        module.run(typed(command, config), run)
    say_where(run)
    return run


def say_where(run: "Run") -> None:
    log.info("Report: %s (MLflow run %s)", run.out / "report.html", run.id)
