"""From a model's folder to the store's logged model. Sending it twice changes nothing."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfeval.runs.model_folder import DESCRIPTION_FILE

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import LoggedModel

MODEL_NAME = "model"


class Source(NamedTuple):
    """What a version in the registry points at."""

    uri: str
    model_id: str | None = None


def send_model(client: MlflowClient, folder: Path, stored_id: str) -> Source:
    from mlflow.entities import LoggedModelOutput
    from mlflow.exceptions import MlflowException

    run = client.get_run(stored_id)
    try:
        model = _model_of(client, run.info.experiment_id, stored_id)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        # A server of MLflow 2, where a model is a folder among the run's artifacts.
        client.log_artifacts(stored_id, str(folder), folder.name)
        return Source(f"{run.info.artifact_uri}/{folder.name}")
    if model.status != "READY":
        client.log_model_artifacts(model.model_id, str(folder))
        _send_description(client, folder, model)
        client.finalize_logged_model(model.model_id, "READY")
    if model.model_id not in (output.model_id for output in run.outputs.model_outputs):
        client.log_outputs(stored_id, [LoggedModelOutput(model.model_id, step=0)])
    return Source(model.artifact_location, model.model_id)


def _model_of(client: MlflowClient, experiment_id: str, stored_id: str) -> LoggedModel:
    query = f"source_run_id = '{stored_id}' AND name = '{MODEL_NAME}'"
    earlier = client.search_logged_models([experiment_id], query)
    return (
        earlier[0] if earlier else client.create_logged_model(experiment_id, MODEL_NAME, stored_id)
    )


def _send_description(client: MlflowClient, folder: Path, model: LoggedModel) -> None:
    """Again, with the ids that only this store knows."""
    import yaml

    description = yaml.safe_load((folder / DESCRIPTION_FILE).read_bytes())
    description |= {"model_id": model.model_id, "run_id": model.source_run_id}
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, DESCRIPTION_FILE)).write_text(yaml.safe_dump(description))
        client.log_model_artifact(model.model_id, str(path))
