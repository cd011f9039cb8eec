"""Running a command: as one run, or as a sweep with a parent run and a child for each job."""

import json
import logging
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from perfeval.commands.catalogue import COMMANDS
from perfeval.commands.configs import explained, typed
from perfeval.commands.overrides import quoted, split_arguments
from perfeval.console import show_log
from perfeval.errors import InputError, StorageError
from perfeval.paths import conf_dir

if TYPE_CHECKING:
    from perfeval.runs.run import Run

log = logging.getLogger(__name__)

GATE_FAILED = 3
JOB_TAG = "perfeval.job"


def launch(command: str, words: list[str]) -> int:
    """The exit status."""
    options, overrides = split_arguments(words, COMMANDS[command].schema)
    if not {"-m", "--multirun"} & set(options):
        # Hydra only composes here, because it would add a line of its own to any error.
        configs: list[DictConfig] = []
        _hydra_main(command, [*options, *overrides], lambda config: configs.append(config))
        return GATE_FAILED if configs and execute(command, configs[0]).gate_failed else 0

    from perfeval.commands.sweep import summarise_sweep, sweep_parent

    with sweep_parent(command, overrides) as parent:
        nesting = [f"parent_run={quoted(parent.id)}", f"out={quoted(str(parent.out))}"]
        nesting.append(f"hydra.sweep.dir={quoted(str(parent.out / 'hydra'))}")
        jobs = [
            own for own in overrides if not own.startswith(("out=", "run_name=", "parent_run="))
        ]
        _hydra_main(command, [*options, *jobs, *nesting], lambda config: _job(command, config))
        status = summarise_sweep(parent)
    _say_where(parent)
    return status


def _hydra_main(command: str, arguments: list[str], task: Callable[[DictConfig], None]) -> None:
    sys.argv = [f"perfeval {command}", *arguments]
    with explained(command):
        hydra.main(str(conf_dir()), command, version_base="1.3")(task)()


def _job(command: str, config: DictConfig) -> None:
    """One job of a sweep, in whichever process the launcher chose. Its failure is its own."""
    show_log()
    hydra_config = HydraConfig.get()
    number = int(hydra_config.job.num)
    config.out = str(Path(config.out, f"job{number}"))
    try:
        execute(command, config, {JOB_TAG: json.dumps([number, *hydra_config.overrides.task])})
    except (InputError, StorageError) as error:
        log.warning("Job %d failed: %s", number, error)
    except Exception:
        log.warning("Job %d failed", number, exc_info=True)


def execute(command: str, config: DictConfig, tags: dict[str, str] | None = None) -> "Run":
    from perfeval.runs.run import start_run

    module, resumed = import_module(f"perfeval.commands.{command}"), None
    if config.get("resume"):
        resumed, config = module.resumed(config)
    with explained(command):
        plain: Any = OmegaConf.to_container(config, resolve=True)
    with start_run(command, plain, resumed, tags) as run:
        module.run(typed(command, config), run)
    _say_where(run)
    return run


def _say_where(run: "Run") -> None:
    log.info("Report: %s (MLflow run %s)", run.out / "report.html", run.id)
