"""Finding, making and ending runs in the store."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING

from perfeval.core.errors import listing
from perfeval.runs.journal import HOST_TAG, PROCESS_TAG, Journal

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as StoredRun

PARENT_TAG, FIRST_ID_TAG = "mlflow.parentRunId", "perfeval.first_run_id"
ABSENT = "RESOURCE_DOES_NOT_EXIST"


def find_run(client: MlflowClient, run_id: str) -> StoredRun | None:
    """By its id in the store, or by the id in its folder. An active one before a deleted one."""
    from mlflow.exceptions import MlflowException

    try:
        found = client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != ABSENT:
            raise
        found = None
    if found and not is_deleted(found):
        return found
    experiments = [entry.experiment_id for entry in client.search_experiments(max_results=50_000)]
    sent_later = client.search_runs(experiments, f"tags.`{FIRST_ID_TAG}` = '{run_id}'")
    return sent_later[0] if sent_later else found


def require_run(client: MlflowClient, run_id: str) -> StoredRun:
    from mlflow.exceptions import MlflowException

    if found := find_run(client, run_id):
        return found
    raise MlflowException(f"There is no run {run_id}")


def runs_in(client: MlflowClient, experiment_name: str) -> list[StoredRun]:
    """All that are not deleted."""
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(experiment_name)
    if experiment is None:
        names = sorted(entry.name for entry in client.search_experiments())
        raise MlflowException(f"There is no such experiment. The store has {listing(names)}")
    page = client.search_runs([experiment.experiment_id])
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment.experiment_id], page_token=page.token)
        runs += page
    return runs


def is_deleted(run: StoredRun) -> bool:
    return bool(run.info.lifecycle_stage == "deleted")


def create_run(client: MlflowClient, journal: Journal, parent: StoredRun | None) -> StoredRun:
    """With its tags at once, so that it can be found even if the answer never arrives."""
    tags = journal.tags | {FIRST_ID_TAG: journal.run_id}
    if parent:
        tags[PARENT_TAG] = parent.info.run_id
    experiment = parent.info.experiment_id if parent else _experiment_id(client, journal)
    return client.create_run(experiment, journal.timestamp_ms, tags, journal.title)


def _experiment_id(client: MlflowClient, journal: Journal) -> str:
    from mlflow.exceptions import MlflowException

    name = journal.experiment_name
    if not name:
        return journal.experiment_id or "0"
    if found := client.get_experiment_by_name(name):
        return str(found.experiment_id)
    try:
        return str(client.create_experiment(name))
    except MlflowException:
        if found := client.get_experiment_by_name(name):  # another command was quicker
            return str(found.experiment_id)
        raise


def chosen_name(run: StoredRun) -> str | None:
    """None for a name that MLflow made up, such as `bold-cod-17`. Only its words tell it."""
    from mlflow.utils import name_utils

    name: str = run.info.run_name
    predicate, noun, number, *more = [*name.split("-"), "", ""]
    is_made_up = (
        predicate in name_utils._GENERATOR_PREDICATES
        and noun in name_utils._GENERATOR_NOUNS
        and number.isdigit()
        and not any(more)
    )
    return None if is_made_up else name


def end_abandoned_runs(client: MlflowClient, experiment_id: str) -> None:
    """A process that is killed outright cannot end its run, so the next one on its machine does."""
    import psutil

    query = f"attributes.status = 'RUNNING' and tags.`{HOST_TAG}` = '{socket.gethostname()}'"
    for run in client.search_runs([experiment_id], query):
        is_gone = not psutil.pid_exists(int(run.data.tags[PROCESS_TAG]))
        # It may have finished, and its process ended, since the search.
        if is_gone and client.get_run(run.info.run_id).info.status == "RUNNING":
            client.set_terminated(run.info.run_id, "KILLED")
