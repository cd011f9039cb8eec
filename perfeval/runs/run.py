"""One command's MLflow run and output folder, from its start to whatever end it meets."""

from __future__ import annotations

import logging
import math
import os
import socket
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfeval import __version__
from perfeval.core.errors import InputError, StorageError
from perfeval.evaluation.keys import flattened, metric_key
from perfeval.io.paths import claimed_folder, disk_failure, require_writable
from perfeval.runs import model_folder
from perfeval.runs.addresses import require_writable_store, sqlite_path
from perfeval.runs.failures import STORE_ERRORS
from perfeval.runs.journal import (
    COMMAND_TAG,
    ERROR_TAG,
    HOST_TAG,
    OUT_TAG,
    PROCESS_TAG,
    TABLES_FOLDER,
    DataInput,
    Epoch,
    Journal,
    now_ms,
)
from perfeval.runs.opening import Opened, Opening
from perfeval.runs.sending import as_metrics, run_for, send, send_figures, send_header
from perfeval.runs.store import Store
from perfeval.runs.upload import send_steps, store_of, upload_command

if TYPE_CHECKING:
    import pandas as pd
    from mlflow import MlflowClient

    from perfeval.core.dataset import Dataset
    from perfeval.evaluation.checks import Check
    from perfeval.inference.options import Settings

log = logging.getLogger(__name__)

OUTPUTS = "outputs"  # the folder of the runs that name none
INTERRUPTED_WAIT_S = 1.0  # for a run that is just being made


@dataclass(frozen=True)
class Curves:
    """Logs figures by step as they come. What the store misses is sent with the results."""

    store: Store
    run_id: str | None
    out: Path

    def __call__(self, figures: dict[str, float], step: int) -> None:
        finite = {key: float(value) for key, value in figures.items() if math.isfinite(value)}
        epoch = Epoch(step, finite)
        epoch.append_to(self.out)

        def send_epoch(client: MlflowClient) -> None:
            client.log_batch(self.run_id, as_metrics(finite, step, epoch.timestamp_ms))

        try:
            if self.run_id and not self.store.outage:
                self.store.ask(send_epoch)
        except STORE_ERRORS as error:
            log.warning("%s The epochs are sent when the training ends.", error)
        shown = (f"{k} {v:.3f}" for k, v in figures.items() if "50" in k or k.endswith("box_loss"))
        log.info("epoch %d: %s", step, ", ".join(shown))


@dataclass
class Run:
    """Its id and its folder wait for the store's first answer, so ask for them late."""

    command: str
    journal: Journal
    store: Store
    opening: Opening
    folders: ExitStack  # which keep other commands out of this one's folder
    given_out: Path | None
    named: bool  # by the user
    is_sent: bool = False
    unsent_steps: list[Path] = field(default_factory=list)
    checks: dict[str, Check] = field(default_factory=dict)  # by name, for the page of a sweep

    @property
    def id(self) -> str:
        return self.opening.result().run_id

    @cached_property
    def stored_id(self) -> str | None:
        """None while the store does not have the run."""
        return self.opening.result().stored_id

    @cached_property
    def out(self) -> Path:
        out = self._placed(self.journal, self.opening.result())
        return self.given_out or self.folders.enter_context(claimed_folder(out))

    def _placed(self, journal: Journal, opened: Opened) -> Path:
        """Notes the run's id and folder in the journal."""
        began = datetime.fromtimestamp(journal.timestamp_ms / 1000)
        name = f"{began:%Y-%m-%d_%H-%M-%S}_{self.command}_{opened.run_id[:8]}"
        out = self.given_out or Path(OUTPUTS, name).absolute()
        journal.run_id, journal.tags[OUT_TAG] = opened.run_id, str(out)
        return out

    @property
    def gate_failed(self) -> bool:
        return bool(self.journal.metrics.get("gate/failed_rules"))

    @property
    def curves(self) -> Curves:
        return Curves(self.store, self.stored_id, self.out)

    def describe(self, subject: str, config: Any, **tags: str) -> None:
        """Names the run, and logs its config once `data=auto` is resolved.

        As in MLflow, a parameter keeps its first value.
        """
        if not self.named:
            self.journal.name = f"{self.command} {subject}"
        for path, value in flattened(config if isinstance(config, Mapping) else asdict(config)):
            self.journal.params.setdefault(".".join(map(metric_key, path)), str(value))
        self.journal.tags |= {f"perfeval.{key}": value for key, value in tags.items()}
        header, store = deepcopy(self.journal), self.store

        def send_early(opened: Opened) -> None:
            self._placed(header, opened)
            store.ask(lambda client: send_header(client, header, str(opened.stored_id)))

        self.opening.then(send_early)

    def send_figures_ahead(self) -> None:
        """Those logged so far, if that costs the command no time. They must not change later."""
        if not self.opening.is_deferred:
            return
        journal, store = deepcopy(self.journal), self.store

        def send_early(opened: Opened) -> None:
            out, stored_id = self._placed(journal, opened), str(opened.stored_id)
            store.transfer(lambda client: send_figures(client, journal, out, stored_id))

        self.opening.then(send_early)

    def log_metrics(self, tree: Mapping[str, Any], *below: str) -> None:
        """The finite numbers of a nested mapping, keyed by their path."""
        for path, value in flattened(tree, below):
            if isinstance(value, Real) and math.isfinite(value):
                self.journal.metrics[metric_key(*path)] = float(value)

    def log_table(self, name: str, table: pd.DataFrame) -> None:
        (self.out / TABLES_FOLDER).mkdir(exist_ok=True)
        table.to_json(self.out / TABLES_FOLDER / f"{name}.json", orient="split", index=False)

    def log_dataset(self, dataset: Dataset, context: str) -> None:
        self.journal.inputs.append(DataInput(dataset.name, dataset.digest, dataset.source, context))

    def log_model(self, checkpoint: Path, settings: Settings, conf: float) -> None:
        self.journal.local_only.append(model_folder.FOLDER)
        model_folder.write_model(self.out, checkpoint, settings, conf)
        self.journal.model_folder = model_folder.FOLDER


@contextmanager
def start_run(
    command: str,
    config: Mapping[str, Any],
    resumed: Path | None = None,
    tags: dict[str, str] | None = None,
    parent_store: Store | None = None,
) -> Iterator[Run]:
    """Joins the run that `mlflow run` has started, or that of the `resumed` folder.

    A job or step gets its `parent_store`, and leaves to its parent what that does not take.
    """
    journal = Journal.load(resumed) if resumed else _new_journal(command, config)
    store = parent_store or (store_of(journal, resumed) if resumed else Store())
    journal.store, journal.ending, journal.end_ms = store.address, None, None
    journal.tags.pop(ERROR_TAG, None)
    journal.tags |= {COMMAND_TAG: command, "perfeval.version": __version__, **(tags or {})}
    journal.tags |= {HOST_TAG: socket.gethostname(), PROCESS_TAG: str(os.getpid())}
    if path := sqlite_path(store.uri):
        require_writable_store(path)

    with ExitStack() as folders:
        out = resumed
        if not out and config.get("out"):
            out = folders.enter_context(claimed_folder(_given_folder(config)))
        elif not out:
            purpose = "the output folder"
            require_writable(Path(OUTPUTS).absolute(), purpose, "Work elsewhere, or add out=...")
        opening = Opening(store, journal, is_resumed=bool(resumed))
        outer_name = None if opening.is_deferred else opening.result().outer_name
        named = bool(config.get("run_name") or resumed or outer_name)
        journal.name = journal.name if config.get("run_name") else outer_name or journal.name
        run = Run(command, journal, store, opening, folders, out, named)
        try:
            yield run
            out = run.out
            opening.finish()
            journal.ending, journal.end_ms = "FINISHED", now_ms()
            journal.save(out)
        except BaseException as error:
            if opening.finish(None if isinstance(error, Exception) else INTERRUPTED_WAIT_S):
                opening.result()  # the store's refusal is the cause, if there is one
                _end_badly(run, error)
            if isinstance(error, OSError):
                raise StorageError(_what_survived(error, run.out)) from error
            raise
    _send_results(run, is_step=parent_store is not None)


def _new_journal(command: str, config: Mapping[str, Any]) -> Journal:
    return Journal(
        uuid.uuid4().hex,  # until the store gives one
        config.get("run_name") or command,
        parent_id=config.get("parent_run"),
        experiment_name=os.environ.get("MLFLOW_EXPERIMENT_NAME"),
        experiment_id=os.environ.get("MLFLOW_EXPERIMENT_ID"),
    )


def _given_folder(config: Mapping[str, Any]) -> Path:
    out, root = Path(config["out"]).expanduser().absolute(), config.get("data", {}).get("root")
    if root and out.resolve().is_relative_to(Path(root).expanduser().resolve()):
        raise InputError(
            f"out={out} is inside data.root, which is never written to. Name another folder."
        )
    return out


def _send_results(run: Run, *, is_step: bool) -> None:
    store, journal = run.store, run.journal
    if store.outage and not is_step:
        store.try_again()
    try:
        run.stored_id = run.stored_id or store.ask(lambda client: run_for(client, journal))
        send(store, journal, run.out, run.stored_id)
        send_steps(store, run.unsent_steps)
        run.is_sent = True
    except KeyboardInterrupt:
        log.warning("The results are whole. Send them with: %s", upload_command(run.out))
        _tell_ending(run, "KILLED", "Interrupted while the results were sent.")
        raise
    except STORE_ERRORS as error:
        _tell_ending(run, "FAILED", str(error))
        if not is_step:
            raise StorageError(
                f"The results are whole in {run.out}, but MLflow did not take them: {error} Send"
                f" them later with: {upload_command(run.out)}"
            ) from error


def _end_badly(run: Run, error: BaseException) -> None:
    journal = run.journal
    journal.ending = "FAILED" if isinstance(error, Exception) else "KILLED"
    journal.end_ms, journal.tags[ERROR_TAG] = now_ms(), str(error)[:2000] or type(error).__name__
    with suppress(OSError, InputError):  # it may be the folder that has failed
        if any(run.out.iterdir()):
            journal.save(run.out)
    _tell_ending(run, journal.ending, journal.tags[ERROR_TAG])


def _tell_ending(run: Run, status: str, reason: str) -> None:
    stored_id, end_ms = run.stored_id, run.journal.end_ms

    def end(client: MlflowClient) -> None:
        client.set_tag(stored_id, ERROR_TAG, reason)
        client.set_terminated(stored_id, status, end_ms)

    if stored_id:
        with suppress(*STORE_ERRORS):
            run.store.ask(end)


def _what_survived(error: OSError, out: Path) -> str:
    if not (out.is_dir() and any(out.iterdir())):
        return disk_failure(error)
    return (
        f"{disk_failure(error)} What was written stays in {out}, and finished inference is cached."
    )
