"""Running a command: as one run, or as a sweep with a parent run and a child for each job."""

import sys
from collections.abc import Callable

import hydra
from omegaconf import DictConfig

from perfeval.cli.catalogue import COMMANDS, ONLY_SHOWN
from perfeval.cli.configs import compose, explained, register_schema
from perfeval.cli.execution import GATE_FAILED, execute, say_where
from perfeval.cli.overrides import quoted, split_arguments
from perfeval.cli.search import naming_the_extra, quieten_optuna
from perfeval.cli.sweep_plan import plan_sweep, preset_sweeps, with_rois_first
from perfeval.core.errors import InputError
from perfeval.core.installing import require_pytorch
from perfeval.io.paths import conf_dir

MULTIRUN = {"-m", "--multirun"}


@naming_the_extra()
def launch(command: str, words: list[str]) -> int:
    """The exit status."""
    schema = COMMANDS[command].schema
    options, overrides = split_arguments(words, schema)
    if not ONLY_SHOWN & set(options):
        if COMMANDS[command].needs_pytorch:
            require_pytorch(f"`perfeval {command}`")
        if MULTIRUN & set(options):
            return _sweep(command, options, overrides)
        if preset_sweeps(command, options, overrides):
            return _sweep(command, *split_arguments(["-m", *words], schema))
    config = _composed(command, [word for word in options if word not in MULTIRUN], overrides)
    return GATE_FAILED if config is not None and execute(command, config).gate_failed else 0


def _composed(command: str, options: list[str], overrides: list[str]) -> DictConfig | None:
    """None if Hydra was only to show something. It must not run the command: it rewords errors."""
    if not options and not any("hydra" in word or "experiment=" in word for word in overrides):
        return compose(command, overrides)  # `hydra.main` would compose twice
    configs: list[DictConfig] = []
    _hydra_main(command, [*options, *overrides], lambda config: configs.append(config))
    return configs[0] if configs else None


def _sweep(command: str, options: list[str], overrides: list[str]) -> int:
    overrides = with_rois_first(overrides)
    plan = plan_sweep(command, options, overrides)

    from perfeval.cli.sweep import HYDRA_FOLDER, Sweep, run_job
    from perfeval.cli.sweep_losses import minding_lost_jobs
    from perfeval.cli.sweep_summary import summarise_sweep
    from perfeval.runs.run import start_run

    if plan.is_search:
        quieten_optuna()
    with start_run("sweep", plan.of_parent) as parent:
        parent.describe(command, plan.given)
        parent.journal.local_only = [HYDRA_FOLDER, *(f"job{n}" for n in range(plan.jobs))]
        sweep_dir = f"hydra.sweep.dir={quoted(str(parent.out / HYDRA_FOLDER))}"
        jobs = [
            word for word in overrides if not word.startswith(("out=", "run_name=", "parent_run="))
        ]
        sweep = Sweep(command, parent.id, parent.out, plan, parent.store)
        arguments = [*options, *jobs, *plan.of_sweeper, sweep_dir]
        with minding_lost_jobs(sweep):
            _hydra_main(command, arguments, lambda config: run_job(config, sweep))
        summarise_sweep(parent, plan)
    counts, report = parent.journal.metrics, parent.out / "report.html"
    if failed := counts["failed_jobs"]:
        raise InputError(
            f"{failed:.0f} of {counts['jobs']:.0f} jobs failed. {report} lists them, and the"
            " others' results."
        )
    if plan.objective and "best_job" not in counts:
        raise InputError(
            f"No job has a figure for objective={plan.objective.key}, so none is the best. Choose"
            f" another key. {report} has the jobs' results."
        )
    say_where(parent)
    return GATE_FAILED if parent.journal.metrics.get("failed_gates") else 0


def _hydra_main(command: str, arguments: list[str], task: Callable[[DictConfig], object]) -> None:
    sys.argv = [f"perfeval {command}", *arguments]
    register_schema(command)
    with explained(command):
        hydra.main(str(conf_dir()), command, version_base="1.3")(task)()
