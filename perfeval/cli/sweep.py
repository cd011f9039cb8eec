"""The jobs of a multirun. They meet their parent run in files, so they need no store."""

import json
import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from perfeval.cli.configs import typed
from perfeval.cli.execution import module_of, say_objective, say_where, started
from perfeval.cli.objective import not_logged
from perfeval.cli.sweep_launchers import Workplace
from perfeval.cli.sweep_plan import SweepPlan, values_of
from perfeval.core.errors import InputError, StorageError
from perfeval.evaluation.checks import Check
from perfeval.io.console import show_log
from perfeval.io.paths import written_atomically
from perfeval.reporting.sweep_axes import shortened
from perfeval.runs.failures import STORE_ERRORS
from perfeval.runs.journal import SWEPT_TAG
from perfeval.runs.store import Store

log = logging.getLogger(__name__)

JOB_TAG = "perfeval.job"
HYDRA_FOLDER = "hydra"
REFUSAL_FILE = "refusal.txt"  # why no further job is worth running
UNFINISHED = "Its process ended in mid-run. It may have been killed for memory or time."


@dataclass(frozen=True)
class Sweep:
    """What each job knows of its parent. A launcher pickles it."""

    command: str
    run_id: str
    out: Path
    plan: SweepPlan
    store: Store
    workplace: Workplace = field(default_factory=Workplace.here)

    @property
    def shared(self) -> Path:
        return self.out / HYDRA_FOLDER

    def folder_of(self, number: int) -> Path:
        return self.out / f"job{number}"

    def lock_of(self, number: int) -> Path:
        """A job holds it while it lives."""
        return self.shared / f"job{number}.lock"


class Outcome(msgspec.Struct):
    number: int
    values: dict[str, str]  # of the swept keys
    overrides: list[str]
    run_id: str | None = None
    error: str | None = None
    metrics: dict[str, float] = {}
    checks: list[Check] = []
    unsent_folder: str | None = None
    repeats: int | None = None  # the number of the job that had these values, and stands for it

    @classmethod
    def of(cls, number: int, overrides: list[str], plan: SweepPlan) -> "Outcome":
        values = values_of(overrides)
        # A custom search space adds keys that the plan could not know.
        swept = dict.fromkeys([*plan.swept, *(key for key in values if key not in plan.fixed)])
        return cls(number, {key: values.get(key, "") for key in swept}, overrides)

    def save(self, shared: Path) -> None:
        with written_atomically(shared / f"job{self.number}.json") as scratch:
            scratch.write_bytes(msgspec.json.encode(self))


def run_job(config: DictConfig, sweep: Sweep) -> float | None:
    """One job, in whichever process the launcher chose. Returns the objective, if there is one."""
    show_log()
    plan, hydra_config = sweep.plan, HydraConfig.get()
    number = int(hydra_config.job.num)
    outcome = Outcome.of(number, list(hydra_config.overrides.task), plan)
    with FileLock(sweep.lock_of(number)):
        _set_aside_last_try(number, sweep)
        _save_as_unfinished(outcome, sweep)
        if plan.is_search and (earlier := _earlier_job(outcome, sweep)):
            log.info("Trial %d repeats job %d, and takes its figure.", number, earlier.number)
            outcome.repeats, outcome.metrics = earlier.number, earlier.metrics
        elif not (sweep.shared / REFUSAL_FILE).exists():
            _run(config, outcome, sweep)
            _refuse_unknown_objective(outcome, sweep)
        outcome.save(sweep.shared)
    return plan.objective.returned(outcome.metrics) if plan.objective else None


def _save_as_unfinished(outcome: Outcome, sweep: Sweep) -> None:
    """What the parent finds if this process is killed."""
    msgspec.structs.replace(outcome, error=UNFINISHED).save(sweep.shared)


def _set_aside_last_try(number: int, sweep: Sweep) -> None:
    """Ray and Slurm start a job again whose worker they lost."""
    path, folder = sweep.shared / f"job{number}.json", sweep.folder_of(number)
    if not path.exists():
        return
    end_lost_run(msgspec.json.decode(path.read_bytes(), type=Outcome), sweep.store)
    if folder.exists():
        folder.rename(Path(tempfile.mkdtemp(prefix="lost-", dir=sweep.shared), folder.name))


def end_lost_run(job: Outcome, store: Store) -> None:
    if run_id := job.run_id:
        with suppress(*STORE_ERRORS):
            store.ask(lambda client: client.set_terminated(run_id, "KILLED"))


def outcomes_in(shared: Path) -> list[Outcome]:
    found = (msgspec.json.decode(p.read_bytes(), type=Outcome) for p in shared.glob("job*.json"))
    return sorted(found, key=lambda outcome: outcome.number)


def _earlier_job(trial: Outcome, sweep: Sweep) -> Outcome | None:
    """One that failed is tried again."""
    finished = (job for job in outcomes_in(sweep.shared) if job.run_id and not job.error)
    return next((job for job in finished if job.overrides == trial.overrides), None)


def _run(config: DictConfig, outcome: Outcome, sweep: Sweep) -> None:
    """Fills in the outcome. A job's failure is its own."""
    command, store, shared, number = sweep.command, sweep.store, sweep.shared, outcome.number
    tags = {JOB_TAG: json.dumps([number, *outcome.overrides])}
    if outcome.values:
        words = (f"{key}={shortened(value)}" for key, value in outcome.values.items())
        tags[SWEPT_TAG] = " ".join(words)
    config.out, config.parent_run = str(sweep.folder_of(number)), sweep.run_id
    store.outage = store.outage or outage_in(shared)
    try:
        with (
            sweep.workplace.entered(store.uri),
            started(command, config, store, tags) as (run, settings),
        ):
            outcome.run_id = run.id
            _save_as_unfinished(outcome, sweep)
            _share_outage(store, shared)
            module_of(command).run(typed(command, settings), run)
            store.outage = store.outage or outage_in(shared)
        outcome.metrics = run.journal.metrics
        outcome.checks = list(run.checks.values())
        outcome.unsent_folder = None if run.is_sent else str(run.out)
        if objective := sweep.plan.objective:
            say_objective(objective.key, run)
        say_where(run)
    except Exception as error:
        outcome.error = str(error) or type(error).__name__
        is_bug = not isinstance(error, InputError | StorageError)
        log.warning("Job %d failed: %s", number, outcome.error, exc_info=is_bug)
    _share_outage(store, shared)


def _refuse_unknown_objective(job: Outcome, sweep: Sweep) -> None:
    """Only the data tells which classes and slices there are, so the first job is asked."""
    objective = sweep.plan.objective
    if not objective or job.error or not sweep.plan.only_numbers:
        return
    if objective.key in job.metrics or objective.may_be_null(job.metrics):
        return
    if not any(objective.key in other.metrics for other in outcomes_in(sweep.shared)):
        refusal = not_logged(objective.key, f"job {job.number}", job.metrics)
        with written_atomically(sweep.shared / REFUSAL_FILE) as scratch:
            scratch.write_text(f"{refusal} The sweep was stopped there.", encoding="utf-8")


def _share_outage(store: Store, shared: Path) -> None:
    """So that the jobs of other processes do not each wait for the store."""
    if store.outage:
        with written_atomically(shared / "outage.txt") as scratch:
            scratch.write_text(store.outage, encoding="utf-8")


def outage_in(shared: Path) -> str | None:
    path = shared / "outage.txt"
    return path.read_text(encoding="utf-8") if path.exists() else None
