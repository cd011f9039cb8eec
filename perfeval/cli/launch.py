"""Running a command: as one run, or as a sweep with a parent run and a child for each job."""

import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import explained, register_schema
from perfeval.cli.execution import GATE_FAILED, JOB_TAG, execute, say_where
from perfeval.cli.overrides import quoted, split_arguments
from perfeval.core.errors import InputError, StorageError
from perfeval.io.console import show_log
from perfeval.io.paths import conf_dir

log = logging.getLogger(__name__)


def launch(command: str, words: list[str]) -> int:
    """The exit status."""
    options, overrides = split_arguments(words, COMMANDS[command].schema)
    if not {"-m", "--multirun"} & set(options):
        # Hydra only composes here, because it would add a line of its own to any error.
        configs: list[DictConfig] = []
        _hydra_main(command, [*options, *overrides], lambda config: configs.append(config))
        return GATE_FAILED if configs and execute(command, configs[0]).gate_failed else 0

    from perfeval.cli.sweep import summarise_sweep, sweep_parent

    with sweep_parent(command, overrides) as parent:
        nesting = [f"parent_run={quoted(parent.id)}", f"out={quoted(str(parent.out))}"]
        nesting.append(f"hydra.sweep.dir={quoted(str(parent.out / 'hydra'))}")
        jobs = [
            word for word in overrides if not word.startswith(("out=", "run_name=", "parent_run="))
        ]
        _hydra_main(command, [*options, *jobs, *nesting], lambda config: _job(command, config))
        status = summarise_sweep(parent)
    say_where(parent)
    return status


def _hydra_main(command: str, arguments: list[str], task: Callable[[DictConfig], None]) -> None:
    sys.argv = [f"perfeval {command}", *arguments]
    register_schema(command)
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
