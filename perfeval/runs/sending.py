"""From an output folder to its run. Sending anything twice changes nothing."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import TYPE_CHECKING

from perfeval.core.errors import listing
from perfeval.core.progress import working
from perfeval.io.copying import copy_into
from perfeval.runs.futures import in_background
from perfeval.runs.journal import ERROR_TAG, TABLES_FOLDER, DataInput, Journal, epochs_in
from perfeval.runs.logged_model import send_model
from perfeval.runs.registry import register
from perfeval.runs.store import Store
from perfeval.runs.stored_runs import FIRST_ID_TAG, create_run, find_run, is_deleted

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric

log = logging.getLogger(__name__)

MAX_PARAMETER_CHARS, MAX_KEY_CHARS = 6000, 250
FIGURES_WAIT_S = 2.0


def send_header(client: MlflowClient, journal: Journal, stored_id: str) -> None:
    """`mlflow run` has logged its own parameters already, and a second value would raise."""
    from mlflow.entities import Param, RunTag

    stored = client.get_run(stored_id)
    logged = stored.data
    params = [
        Param(key, value[:MAX_PARAMETER_CHARS])
        for key, value in journal.params.items()
        if key not in logged.params and len(key) <= MAX_KEY_CHARS
    ]
    tags = {FIRST_ID_TAG: journal.run_id} | journal.tags
    new_tags = [RunTag(key, text) for key, text in tags.items() if logged.tags.get(key) != text]
    client.log_batch(stored_id, params=params, tags=new_tags)
    if ERROR_TAG in logged.tags and ERROR_TAG not in tags:  # of an earlier try
        client.delete_tag(stored_id, ERROR_TAG)
    if stored.info.run_name != journal.title:
        client.update_run(stored_id, name=journal.title)


def as_metrics(values: Mapping[str, float], step: int, timestamp_ms: int) -> list[Metric]:
    from mlflow.entities import Metric

    return [
        Metric(key, value, timestamp_ms, step)
        for key, value in values.items()
        if math.isfinite(value) and len(key) <= MAX_KEY_CHARS
    ]


def run_for(client: MlflowClient, journal: Journal) -> str:
    """The id of the folder's run in this store, which is made if there is none."""
    found = find_run(client, journal.run_id)
    if found is None or is_deleted(found):
        parent = find_run(client, journal.parent_id) if journal.parent_id else None
        found = create_run(client, journal, parent)
    return str(found.info.run_id)


def send(store: Store, journal: Journal, out: Path, stored_id: str) -> None:
    """Everything, and then the run's end."""
    if too_long := [key for key in journal.metrics | journal.params if len(key) > MAX_KEY_CHARS]:
        log.warning(
            "%d keys are too long for MLflow, and only in %s: %s. Use shorter names.",
            len(too_long),
            out,
            listing(too_long, 1),
        )
    with working("sending to MLflow"):
        store.transfer(lambda client: _send_content(client, journal, out, stored_id))
        source = None
        if journal.model_folder:
            folder = out / journal.model_folder
            source = store.transfer(lambda client: send_model(client, folder, stored_id))
    ending = _ending(journal, out)
    if journal.registration and ending == "FINISHED":
        log.info("Registered as %s", register(store, stored_id, journal.registration, source))
    status = "FAILED" if journal.failure else ending
    store.transfer(lambda client: client.set_terminated(stored_id, status, journal.end_ms))


def _ending(journal: Journal, out: Path) -> str:
    if journal.store is None:  # the first release did not write it down
        return "FINISHED" if (out / "report.html").exists() else "FAILED"
    return journal.ending or "KILLED"


def _send_content(client: MlflowClient, journal: Journal, out: Path, stored_id: str) -> None:
    figures = in_background(lambda: send_figures(client, journal, out, stored_id))
    entries = {path for path in out.iterdir() if path.name not in journal.local_only}
    summary = entries & {out / "summary.json"}
    try:
        _send_files(client, sorted(entries - summary), stored_id)
    finally:
        wait([figures], FIGURES_WAIT_S)  # or they might undo what is then told of the failure
    figures.result()
    for path in summary:  # last, and at one stroke: `compare` takes it as the sign of a whole run
        client.log_artifact(stored_id, str(path))


def _send_files(client: MlflowClient, entries: list[Path], stored_id: str) -> None:
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.uri import is_local_uri

    uri = client.get_run(stored_id).info.artifact_uri
    if is_local_uri(uri, is_tracking_or_registry_uri=False):
        copy_into(entries, Path(local_file_uri_to_path(uri)))
        return
    for path in entries:
        if path.is_dir():
            client.log_artifacts(stored_id, str(path), path.name)
        else:
            client.log_artifact(stored_id, str(path))


def send_figures(client: MlflowClient, journal: Journal, out: Path, stored_id: str) -> None:
    """All but the files. What the store has is left out, since each write waits for its disk."""
    from mlflow.entities import RunTag
    from mlflow.utils.mlflow_tags import MLFLOW_LOGGED_ARTIFACTS

    send_header(client, journal, stored_id)
    stored, metrics = client.get_run(stored_id), []
    for epoch in epochs_in(out):
        metrics += as_metrics(epoch.figures, epoch.step, epoch.timestamp_ms)
    known = {} if metrics else stored.data.metrics  # these are the last values, of whichever step
    new = {key: value for key, value in journal.metrics.items() if known.get(key) != value}
    metrics += as_metrics(new, 0, journal.timestamp_ms)
    tables = sorted((out / TABLES_FOLDER).glob("*.json"))
    listed = [{"path": f"{TABLES_FOLDER}/{path.name}", "type": "table"} for path in tables]
    listing_tag = RunTag(MLFLOW_LOGGED_ARTIFACTS, json.dumps(listed))  # `log_table` would append
    client.log_batch(stored_id, metrics, tags=[listing_tag])
    inputs = {(sent.dataset.name, sent.dataset.digest) for sent in stored.inputs.dataset_inputs}
    for data in journal.inputs:
        if (data.name, data.digest) not in inputs:
            _send_input(client, data, stored_id)


def _send_input(client: MlflowClient, data: DataInput, stored_id: str) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag
    from mlflow.exceptions import MlflowException
    from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT

    dataset = Dataset(data.name, data.digest, "local", json.dumps({"uri": data.source}))
    inputs = [DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, data.context)])]
    try:
        client.log_inputs(stored_id, inputs)
    except MlflowException:  # another command added this data set in the same instant
        client.log_inputs(stored_id, inputs)
