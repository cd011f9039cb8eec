"""The run that a Python caller has started."""

from collections.abc import Mapping
from numbers import Integral

import mlflow
from mlflow.entities import RunTag

from perfeval.core.errors import InputError
from perfeval.runs.journal import now_ms
from perfeval.runs.sending import as_metrics


def log_to_active_run(figures: Mapping[str, float], tags: Mapping[str, str], step: int) -> None:
    """MLflow's own functions would start a run where there is none, and leave it open."""
    if not isinstance(step, Integral):
        raise InputError(f"step={step!r} is not valid: it must be a whole number.")
    if (run := mlflow.active_run()) is None:
        raise InputError("No MLflow run is active. Call log() inside `with mlflow.start_run():`.")
    mlflow.MlflowClient().log_batch(
        run.info.run_id,
        as_metrics(figures, int(step), now_ms()),
        tags=[RunTag(*tag) for tag in tags.items()],
    )
