"""Reading from the store: checkpoints and output folders."""

from __future__ import annotations

import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfeval.core.errors import InputError, StorageError, listing
from perfeval.io.paths import cache_dir, content_hash, existing_path
from perfeval.runs.addresses import tracking_uri
from perfeval.runs.failures import RefusedError, UnreachableError
from perfeval.runs.journal import COMMAND_TAG, OUT_TAG
from perfeval.runs.logged_model import MODEL_NAME
from perfeval.runs.model_folder import refuse_newer_model
from perfeval.runs.registry import source_of
from perfeval.runs.store import Store, await_mlflow
from perfeval.runs.stored_runs import require_run, runs_in
from perfeval.store.benchmark_matches import FOLDER as BENCHMARKS_FOLDER
from perfeval.store.matches import FOLDER as MATCHES_FOLDER

if TYPE_CHECKING:
    from mlflow import MlflowClient

BEST_WEIGHTS = "weights/best.pt"
CHECKPOINT_SUFFIXES = (".pt", ".onnx", ".engine", ".torchscript")
SCORING_COMMANDS = ("analyze", "baseline", "train", "track")
COMPARED_ARTIFACTS = {
    "summary.json",
    "config.yaml",
    "predictions.parquet",
    "predictions_world.parquet",
    "inputs",
    "scene_counts.parquet",
    BENCHMARKS_FOLDER,
}


@contextmanager
def _reading(what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise InputError(f"{what}: {error} {cure}") from error
    except UnreachableError as error:
        raise StorageError(f"{what}: {error} Start it, or name a local path instead.") from error


def fetch_checkpoint(uri: str) -> Path:
    """`runs:/<id>[/<path>]`, or a version in the registry: `models:/<name>...`."""
    store = Store()
    cure = "Name a `train` run in MLFLOW_TRACKING_URI, or a version in the registry."
    with (
        _reading(uri, cure),
        tempfile.TemporaryDirectory(dir=cache_dir("runs"), ignore_cleanup_errors=True) as scratch,
    ):
        source = uri
        if uri.startswith("models:"):
            source = store.ask(lambda client: source_of(client, uri))
        fetched = store.transfer(lambda client: _download(client, source, scratch))
        checkpoint = _checkpoint_in(fetched, uri) if fetched.is_dir() else fetched
        # By content, because commands that run together may fetch other files of the same name.
        kept = cache_dir("runs", content_hash(checkpoint)[:32]) / checkpoint.name
        return kept if kept.is_dir() else checkpoint.replace(kept)


def _download(client: MlflowClient, source: str, folder: str) -> Path:
    from mlflow.artifacts import download_artifacts

    if not source.startswith("runs:"):
        return Path(download_artifacts(source, dst_path=folder, tracking_uri=client.tracking_uri))
    run_id, _, artifact = source.removeprefix("runs:").strip("/").partition("/")
    artifact = BEST_WEIGHTS if artifact in ("", "weights", MODEL_NAME) else artifact
    stored_id = require_run(client, run_id).info.run_id
    return Path(client.download_artifacts(stored_id, artifact, folder))


def _checkpoint_in(folder: Path, uri: str) -> Path:
    """Its best weights, its only checkpoint, or itself: some exports are folders."""
    refuse_newer_model(folder, uri)
    for best in (folder / "best.pt", folder / BEST_WEIGHTS):
        if best.is_file():
            return best
    found = sorted(path for path in folder.rglob("*") if path.suffix in CHECKPOINT_SUFFIXES)
    if len(found) > 1:
        names = [path.relative_to(folder) for path in found]
        raise InputError(f"{uri} holds {listing(names)}. Name one, as in {uri}/{names[0]}.")
    return found[0] if found else folder


def run_id_of(reference: str) -> str | None:
    found = re.fullmatch(r"(?:runs:/)?([0-9a-f]{32})/?", reference)
    return found[1] if found and not Path(reference).exists() else None


@contextmanager
def results_of(reference: str, key: str) -> Iterator[Path]:
    """An output folder, or as much of a run's artifacts as `compare` reads."""
    if (run_id := run_id_of(reference)) is None:
        yield existing_path(reference, key)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, run_id)
        folder.mkdir()
        with _reading(f"{key}={reference}", "Name a run in the store of MLFLOW_TRACKING_URI."):
            Store().transfer(lambda client: _download_compared(client, run_id, folder))
        if not (folder / "summary.json").exists():
            raise InputError(
                f"{key}={reference}: MLflow has no results of that run. If its output folder has"
                " them, name that, or send it with `perfeval upload`."
            )
        yield folder


def _download_compared(client: MlflowClient, run_id: str, folder: Path) -> None:
    stored_id = require_run(client, run_id).info.run_id
    entries = client.list_artifacts(stored_id)
    wanted = [entry.path for entry in entries if entry.path in COMPARED_ARTIFACTS]
    for view in (entry.path for entry in entries if entry.is_dir):
        inside = (entry.path for entry in client.list_artifacts(stored_id, view))
        wanted += [path for path in inside if path == f"{view}/{MATCHES_FOLDER}"]
    for path in wanted:
        client.download_artifacts(stored_id, path, str(folder))


class RunFiles:
    """A run's artifacts, each fetched when it is first asked for, and kept as long as this is."""

    def __init__(self, run_id: str) -> None:
        await_mlflow()  # now, while the caller's environment and loggers are looked after
        self.run_id, self.uri = run_id, tracking_uri()
        self.folder = Path(tempfile.mkdtemp(prefix="perfeval-"))
        self.fetched: set[str] = set()
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __call__(self, entry: str) -> Path:
        """The place of a file or folder at the run's top. An empty name is all of them."""

        def download(client: MlflowClient) -> list[str]:
            stored_id = require_run(client, self.run_id).info.run_id
            paths = (found.path for found in client.list_artifacts(stored_id))
            wanted = [path for path in paths if entry in ("", path) and path not in self.fetched]
            for path in wanted:
                client.download_artifacts(stored_id, path, str(self.folder))
            return wanted

        if not self.fetched & {"", entry}:
            with _reading("load", "Name a run in the store of MLFLOW_TRACKING_URI."):
                self.fetched |= {entry, *Store(self.uri).transfer(download)}
        return self.folder / entry


class ListedRun(NamedTuple):
    run_id: str
    run_name: str
    status: str


def scoring_runs_in(experiment_name: str) -> list[ListedRun]:
    """However they ended."""

    def listed(client: MlflowClient) -> list[ListedRun]:
        return [
            ListedRun(run.info.run_id, run.info.run_name, run.info.status)
            for run in runs_in(client, experiment_name)
            if run.data.tags.get(COMMAND_TAG) in SCORING_COMMANDS
        ]

    with _reading(f"experiment_name={experiment_name}", "Check it, and MLFLOW_TRACKING_URI."):
        return Store().transfer(listed)


def local_folder_of(reference: str, key: str) -> Path:
    if (run_id := run_id_of(reference)) is None:
        return existing_path(reference, key)
    with _reading(f"{key}={reference}", "Name the run's output folder."):
        tags = Store().ask(lambda client: require_run(client, run_id).data.tags)
    return existing_path(tags.get(OUT_TAG, reference), key)
