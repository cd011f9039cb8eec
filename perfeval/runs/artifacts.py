"""Reading from the store: checkpoints, output folders and a sweep's children. And the registry."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from perfeval.core.errors import InputError, first_line
from perfeval.io.paths import cache_dir, existing_path
from perfeval.runs.run import OUT_TAG, PARENT_TAG, Run
from perfeval.runs.store import STORE_ERRORS, MlflowException, connect
from perfeval.store.matches import FOLDER as MATCHES_FOLDER

BEST_WEIGHTS = "weights/best.pt"
COMPARED_ARTIFACTS = {
    "summary.json",
    "config.yaml",
    "predictions.parquet",
    "predictions_world.parquet",
    "inputs",
    "scene_counts.parquet",
}


@contextmanager
def _reading(what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except STORE_ERRORS as error:
        raise InputError(f"{what}: {first_line(error)} {cure}") from error


def fetch_checkpoint(uri: str) -> Path:
    """`runs:/<id>[/<path>]`, `models:/<name>@<alias>` or `models:/<name>/<version>`."""
    client, (scheme, _, rest) = connect(), uri.partition(":/")
    with _reading(uri, "Name a finished `train` run, in the store of MLFLOW_TRACKING_URI."):
        run_id, _, artifact = rest.strip("/").partition("/")
        if scheme == "models":
            name, _, alias = rest.partition("@")
            version = (
                client.get_model_version_by_alias(name, alias)
                if alias
                else client.get_model_version(run_id, artifact)
            )
            run_id, artifact = str(version.run_id), ""
        artifact = BEST_WEIGHTS if artifact in ("", "weights") else artifact
        folder = cache_dir("runs", client.get_run(run_id).info.run_id)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            fetched = Path(client.download_artifacts(run_id, artifact, scratch))
            return fetched.replace(folder / fetched.name)


def run_id_of(reference: str) -> str | None:
    found = re.fullmatch(r"(?:runs:/)?([0-9a-f]{32})/?", reference)
    return found[1] if found and not Path(reference).exists() else None


@contextmanager
def results_of(reference: str, key: str) -> Iterator[Path]:
    """An output folder, or as much of a run's artifacts as `compare` reads."""
    if (run_id := run_id_of(reference)) is None:
        yield existing_path(reference, key)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder, client = Path(scratch, run_id), connect()
        folder.mkdir()
        with _reading(f"{key}={reference}", "Name a run in the store of MLFLOW_TRACKING_URI."):
            entries = client.list_artifacts(run_id)
            wanted = [entry.path for entry in entries if entry.path in COMPARED_ARTIFACTS]
            for view in (entry.path for entry in entries if entry.is_dir):
                inside = (entry.path for entry in client.list_artifacts(run_id, view))
                wanted += [path for path in inside if path == f"{view}/{MATCHES_FOLDER}"]
            for path in wanted:
                client.download_artifacts(run_id, path, str(folder))
        yield folder


def local_folder_of(reference: str, key: str) -> Path:
    if (run_id := run_id_of(reference)) is None:
        return existing_path(reference, key)
    with _reading(f"{key}={reference}", "Name the run's output folder."):
        return existing_path(connect().get_run(run_id).data.tags.get(OUT_TAG, reference), key)


def register(run: Run, name: str, alias: str | None) -> str:
    with _reading(f"register={name}", f"The checkpoint itself is safe, as runs:/{run.id}."):
        with suppress(MlflowException):  # it exists; any other cause comes up again below
            run.client.create_registered_model(name)
        source = f"{run.client.get_run(run.id).info.artifact_uri}/weights"
        version = run.client.create_model_version(name, source, run.id).version
        if alias:
            run.client.set_registered_model_alias(name, alias, version)
    return f"models:/{name}@{alias}" if alias else f"models:/{name}/{version}"


@dataclass(frozen=True)
class Child:
    run_id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float]


def children_of(run: Run) -> list[Child]:
    experiment = run.client.get_run(run.id).info.experiment_id
    query = f"tags.`{PARENT_TAG}` = '{run.id}'"
    found = run.client.search_runs([experiment], query, max_results=50_000)
    return [
        Child(job.info.run_id, job.info.status, job.data.tags, job.data.metrics) for job in found
    ]
