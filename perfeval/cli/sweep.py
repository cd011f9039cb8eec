"""The jobs of a multirun, and their parent run. They meet in files, so they need no store."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from perfeval.cli.configs import typed
from perfeval.cli.execution import module_of, say_where, started
from perfeval.cli.sweep_plan import values_of
from perfeval.core.errors import InputError, StorageError
from perfeval.evaluation.registry import all_metrics, benchmark_headlines
from perfeval.io.console import show_log
from perfeval.io.paths import written_atomically
from perfeval.reporting.sweep_report import write_sweep
from perfeval.runs.journal import SWEPT_TAG
from perfeval.runs.run import Run
from perfeval.runs.store import Store
from perfeval.store.folder import write_summary

log = logging.getLogger(__name__)

JOB_TAG = "perfeval.job"
HYDRA_FOLDER = "hydra"


@dataclass(frozen=True)
class Sweep:
    """What each job knows of its parent. A launcher pickles it."""

    command: str
    run_id: str
    out: Path
    swept: list[str]
    store: Store


class Outcome(msgspec.Struct):
    number: int
    values: dict[str, str]  # of the swept keys
    run_id: str | None = None
    error: str | None = None
    metrics: dict[str, float] = {}
    unsent_folder: str | None = None


def run_job(config: DictConfig, sweep: Sweep) -> None:
    """One job of a sweep, in whichever process the launcher chose. Its failure is its own."""
    show_log()
    command, swept, store = sweep.command, sweep.swept, sweep.store
    hydra_config = HydraConfig.get()
    number, overrides = int(hydra_config.job.num), list(hydra_config.overrides.task)
    values = values_of(overrides)
    outcome = Outcome(number, {key: values.get(key, "") for key in swept})
    tags = {JOB_TAG: json.dumps([number, *overrides])}
    if swept:
        tags[SWEPT_TAG] = " ".join(f"{key}={value}" for key, value in outcome.values.items())
    shared = sweep.out / HYDRA_FOLDER
    config.out, config.parent_run = str(sweep.out / f"job{number}"), sweep.run_id
    store.outage = store.outage or _outage_in(shared)
    try:
        with started(command, config, store, tags) as (run, settings):
            outcome.run_id = run.id
            _share_outage(store, shared)
            module_of(command).run(typed(command, settings), run)
            store.outage = store.outage or _outage_in(shared)
        outcome.metrics = run.journal.metrics
        outcome.unsent_folder = None if run.is_sent else str(run.out)
        say_where(run)
    except Exception as error:
        outcome.error = str(error) or type(error).__name__
        is_bug = not isinstance(error, InputError | StorageError)
        log.warning("Job %d failed: %s", number, outcome.error, exc_info=is_bug)
    _share_outage(store, shared)
    (shared / f"job{number}.json").write_bytes(msgspec.json.encode(outcome))


def _share_outage(store: Store, shared: Path) -> None:
    """So that the jobs of other processes do not each wait for the store."""
    if store.outage:
        with written_atomically(shared / "outage.txt") as scratch:
            scratch.write_text(store.outage, encoding="utf-8")


def _outage_in(shared: Path) -> str | None:
    path = shared / "outage.txt"
    return path.read_text(encoding="utf-8") if path.exists() else None


def summarise_sweep(parent: Run, swept: list[str]) -> None:
    shared = parent.out / HYDRA_FOLDER
    found = (msgspec.json.decode(p.read_bytes(), type=Outcome) for p in shared.glob("job*.json"))
    outcomes = sorted(found, key=lambda outcome: outcome.number)
    logged = {key for job in outcomes for key in job.metrics}
    headlines = [key for key in benchmark_headlines() if key in logged]
    scores = tuple(f"{key.partition('/')[0]}/" for key in headlines)
    overall = sorted(key for key in logged if key.count("/") <= 1 and not key.startswith(scores))
    shown = dict.fromkeys(
        metric.key for metric in all_metrics() if metric.is_headline or metric.swept
    )
    keys = [key for name in shown for key in overall if key.rpartition("/")[2] == name]
    keys += headlines
    values = pd.DataFrame([job.values for job in outcomes], columns=swept)
    states = pd.DataFrame(
        [(job.run_id, "FAILED" if job.error else "FINISHED", job.error) for job in outcomes],
        columns=["run_id", "status", "error"],
    )
    figures = pd.DataFrame([job.metrics for job in outcomes], columns=keys)
    jobs = pd.concat([values, states, figures], axis=1)

    write_summary(parent.out, "sweep", parent.id, {"swept": swept, "jobs": jobs.to_dict("records")})
    write_sweep(jobs, swept, keys, parent.out, parent.id)
    parent.log_table("sweep", jobs)
    parent.log_metrics({"jobs": len(jobs), "failed_jobs": sum(bool(job.error) for job in outcomes)})
    if failed_gates := sum(bool(job.metrics.get("gate/failed_rules")) for job in outcomes):
        parent.log_metrics({"failed_gates": failed_gates})
    parent.unsent_steps = [Path(job.unsent_folder) for job in outcomes if job.unsent_folder]
    parent.store.outage = parent.store.outage or _outage_in(shared)
    parent.describe(f"of {', '.join(swept) or 'one job'}", {})
