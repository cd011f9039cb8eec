"""One command's MLflow run and output folder, from its start to whatever end it meets."""

import logging
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from perfeval import __version__
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, StorageError, first_line
from perfeval.evaluation.keys import flattened, metric_key
from perfeval.io.paths import empty_folder
from perfeval.runs.journal import (
    TABLES_FOLDER,
    DataInput,
    Journal,
    as_metrics,
)
from perfeval.runs.store import (
    STORE_ERRORS,
    MlflowClient,
    MlflowException,
    connect,
    experiment_id,
    tracking_uri,
)

log = logging.getLogger(__name__)

PARENT_TAG, OUT_TAG, COMMAND_TAG = "mlflow.parentRunId", "perfeval.out", "perfeval.command"
HOST_TAG, PROCESS_TAG, ERROR_TAG = "perfeval.host", "perfeval.pid", "perfeval.error"


@dataclass(frozen=True)
class Curves:
    """Logs figures by step as they come. Losing one must not end a training."""

    uri: str
    run_id: str

    def __call__(self, figures: dict[str, float], step: int) -> None:
        try:
            connect(self.uri).log_batch(
                self.run_id, as_metrics(figures, step, int(time.time() * 1000))
            )
        except (InputError, *STORE_ERRORS):
            log.warning("Epoch %d did not reach MLflow. It is in training/results.csv.", step)
        shown = (f"{k} {v:.3f}" for k, v in figures.items() if "50" in k or k.endswith("box_loss"))
        log.info("epoch %d: %s", step, ", ".join(shown))


@dataclass
class Run:
    command: str
    out: Path
    journal: Journal
    client: MlflowClient
    named: bool  # by the user
    gate_failed: bool = False

    @property
    def id(self) -> str:
        return self.journal.run_id

    @property
    def curves(self) -> Curves:
        return Curves(tracking_uri(), self.id)

    def describe(self, subject: str, config: Any, **tags: str) -> None:
        """Names the run, and logs its config once `data=auto` is resolved."""
        if not self.named:
            self.journal.name = f"{self.command} {subject}"
        flat = flattened(config if isinstance(config, Mapping) else asdict(config))
        self.journal.params |= {".".join(map(metric_key, path)): str(value) for path, value in flat}
        self.journal.tags |= {f"perfeval.{key}": value for key, value in tags.items()}
        with suppress(*STORE_ERRORS):  # it is sent again at the end
            self.journal.send_header(self.client)

    def log_metrics(self, tree: Mapping[str, Any]) -> None:
        """The numbers of a nested mapping, keyed by their path."""
        for path, value in flattened(tree):
            if isinstance(value, Real) and value == value:
                self.journal.metrics[metric_key(*path)] = float(value)

    def log_table(self, name: str, table: pd.DataFrame) -> None:
        (self.out / TABLES_FOLDER).mkdir(exist_ok=True)
        table.to_json(self.out / TABLES_FOLDER / f"{name}.json", orient="split", index=False)

    def log_dataset(self, dataset: Dataset, context: str) -> None:
        self.journal.inputs.append(DataInput(dataset.name, dataset.digest, dataset.source, context))

    def upload(self) -> None:
        self.journal.save(self.out)
        try:
            self.journal.send(self.client, self.out)
        except STORE_ERRORS as error:
            raise StorageError(
                f"The results are whole in {self.out}, but MLflow did not take them:"
                f" {first_line(error)} Send them later with: perfeval upload '{self.out}'"
            ) from error


@contextmanager
def start_run(
    command: str,
    config: Mapping[str, Any],
    resumed: Path | None = None,
    tags: dict[str, str] | None = None,
) -> Iterator[Run]:
    """Joins the run that `mlflow run` has started, or that of the `resumed` folder."""
    client = connect()
    parent = config.get("parent_run")
    # Popped, because a sweep's jobs and the demo's steps must not join it too.
    outer_id = os.environ.pop("MLFLOW_RUN_ID", None)
    name = config.get("run_name") or command
    try:
        if resumed:
            journal = Journal.load(resumed)
        else:
            journal = Journal(outer_id or _create(client, name, parent), name)
        journal.tags |= {COMMAND_TAG: command, "perfeval.version": __version__, **(tags or {})}
        journal.tags |= {HOST_TAG: socket.gethostname(), PROCESS_TAG: str(os.getpid())}
        _end_abandoned_runs(client, journal.run_id)
        client.update_run(journal.run_id, "RUNNING")
        journal.send_header(client)
    except MlflowException as error:
        raise InputError(f"The run cannot be started: {first_line(error)}") from error

    out = None
    try:
        out = resumed or _new_folder(config.get("out"), command, journal.run_id, config)
        journal.tags[OUT_TAG] = str(out)
        run = Run(command, out, journal, client, named=bool(config.get("run_name") or resumed))
        yield run
        run.upload()
        client.set_terminated(run.id, "FINISHED")
    except BaseException as error:
        with suppress(*STORE_ERRORS):
            client.set_tag(journal.run_id, ERROR_TAG, f"{error}"[:2000] or type(error).__name__)
            client.set_terminated(
                journal.run_id, "FAILED" if isinstance(error, Exception) else "KILLED"
            )
        if out and not any(out.iterdir()):
            out.rmdir()
        elif out and isinstance(error, OSError):
            with suppress(OSError):
                journal.save(out)
            raise StorageError(
                f"Writing failed: {error.strerror or error}. What was written stays in {out}, and"
                " finished inference is cached. Free some space, and run the command again."
            ) from error
        raise


def _create(client: MlflowClient, name: str, parent: str | None) -> str:
    experiment = client.get_run(parent).info.experiment_id if parent else experiment_id(client)
    tags = {PARENT_TAG: parent} if parent else {}
    return str(client.create_run(experiment, tags=tags, run_name=name).info.run_id)


def _new_folder(given: str | None, command: str, run_id: str, config: Mapping[str, Any]) -> Path:
    default = Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{command}_{run_id[:8]}")
    out = Path(given or default).expanduser().absolute()
    root = config.get("data", {}).get("root")
    if given and root and out.resolve().is_relative_to(Path(root).expanduser().resolve()):
        raise InputError(
            f"out={out} is inside data.root, which is never written to. Name another folder."
        )
    return empty_folder(out)


def _end_abandoned_runs(client: MlflowClient, current_id: str) -> None:
    """A process that is killed outright cannot end its run, so the next one on its machine does."""
    query = f"attributes.status = 'RUNNING' and tags.`{HOST_TAG}` = '{socket.gethostname()}'"
    for run in client.search_runs([client.get_run(current_id).info.experiment_id], query):
        if run.info.run_id != current_id and not psutil.pid_exists(int(run.data.tags[PROCESS_TAG])):
            client.set_terminated(run.info.run_id, "KILLED")


def upload_folder(out: Path) -> str:
    """Into the folder's own run, or into a new one if this store does not have that."""
    client = connect()
    journal = Journal.load(out)
    try:
        client.get_run(journal.run_id)
    except MlflowException:
        journal.tags["perfeval.first_run_id"] = journal.run_id
        journal.run_id = _create(client, journal.name, None)
    Run("upload", out, journal, client, named=True).upload()
    client.set_terminated(
        journal.run_id, "FINISHED" if (out / "report.html").exists() else "FAILED"
    )
    return journal.run_id
