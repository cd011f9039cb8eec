"""All that a run tells MLflow is first written to run.json, so that it can be sent again."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT, MLFLOW_LOGGED_ARTIFACTS

from perfeval.core.errors import refuse_newer_format
from perfeval.io.textfiles import decode_json, read_text

FORMAT_VERSION = 1
FILE_NAME = "run.json"
TABLES_FOLDER = "tables"
MAX_PARAMETER_CHARS = 6000


class DataInput(msgspec.Struct):
    name: str
    digest: str
    source: str
    context: str


class Journal(msgspec.Struct):
    run_id: str
    name: str
    params: dict[str, str] = {}
    metrics: dict[str, float] = {}
    tags: dict[str, str] = {}
    inputs: list[DataInput] = []
    local_only: list[str] = []  # entries of the output folder that are no artifacts
    timestamp_ms: int = msgspec.field(default_factory=lambda: int(time.time() * 1000))
    format_version: int = FORMAT_VERSION

    def save(self, out: Path) -> None:
        (out / FILE_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, out: Path) -> "Journal":
        journal = decode_json(read_text(out / FILE_NAME), cls, out / FILE_NAME)
        refuse_newer_format(out, journal.format_version, FORMAT_VERSION)
        return journal

    def send_header(self, client: MlflowClient) -> None:
        """`mlflow run` has logged its own parameters already, and a second value would raise."""
        logged = client.get_run(self.run_id).data.params
        params = [
            Param(k, v[:MAX_PARAMETER_CHARS]) for k, v in self.params.items() if k not in logged
        ]
        client.log_batch(
            self.run_id, params=params, tags=[RunTag(*tag) for tag in self.tags.items()]
        )
        client.update_run(self.run_id, name=self.name)

    def send(self, client: MlflowClient, out: Path) -> None:
        """Sending it twice changes nothing."""
        tables = sorted((out / TABLES_FOLDER).glob("*.json"))
        listed = [{"path": f"{TABLES_FOLDER}/{path.name}", "type": "table"} for path in tables]
        self.tags[MLFLOW_LOGGED_ARTIFACTS] = json.dumps(listed)  # as `log_table`, which appends
        self.send_header(client)
        client.log_batch(self.run_id, as_metrics(self.metrics, 0, self.timestamp_ms))
        for data in self.inputs:
            dataset = Dataset(data.name, data.digest, "local", json.dumps({"uri": data.source}))
            context = [InputTag(MLFLOW_DATASET_CONTEXT, data.context)]
            client.log_inputs(self.run_id, [DatasetInput(dataset, context)])
        for path in sorted(out.iterdir()):
            if path.name not in self.local_only and path.is_dir():
                client.log_artifacts(self.run_id, str(path), path.name)
            elif path.name not in self.local_only:
                client.log_artifact(self.run_id, str(path))


def as_metrics(values: Mapping[str, float], step: int, timestamp_ms: int) -> list[Metric]:
    return [
        Metric(key, value, timestamp_ms, step)
        for key, value in values.items()
        if math.isfinite(value)
    ]
