"""The connection to the tracking store."""

import logging
import os
from functools import cache
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from perfeval.core.errors import InputError, first_line
from perfeval.core.hashing import text_hash
from perfeval.io.paths import cache_dir

STORE_ERRORS = MlflowException, SQLAlchemyError, OSError
for _name in ("mlflow", "alembic"):
    logging.getLogger(_name).setLevel(logging.WARNING)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"


def connect(uri: str | None = None) -> MlflowClient:
    return _client(uri or tracking_uri())


@cache
def _client(uri: str) -> MlflowClient:
    # Two processes that create one SQLite store at once crash in its migration.
    with FileLock(cache_dir("locks") / f"{text_hash(uri)[:32]}.lock"):
        try:
            client = MlflowClient(uri, uri)
            client.search_experiments(max_results=1)
        except STORE_ERRORS as error:
            raise InputError(
                f"The MLflow store cannot be used: {first_line(error)} Start its server, or"
                " correct MLFLOW_TRACKING_URI."
            ) from error
    return client


def experiment_id(client: MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    if not name:
        return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")
    with FileLock(cache_dir("locks") / "experiments.lock"):
        found = client.get_experiment_by_name(name)
        return str(found.experiment_id if found else client.create_experiment(name))
