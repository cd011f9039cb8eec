"""Which store and run an output folder belongs to, and sending it there later."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from shlex import quote

from perfeval.core.errors import InputError, StorageError
from perfeval.runs.addresses import address_of, sqlite_path
from perfeval.runs.failures import RefusedError, UnreachableError
from perfeval.runs.journal import FILE_NAME, Journal
from perfeval.runs.sending import run_for, send
from perfeval.runs.store import Store
from perfeval.runs.stored_runs import find_run, is_deleted

log = logging.getLogger(__name__)


def upload_command(out: Path) -> str:
    return f"perfeval upload {quote(str(out))}"


def store_of(journal: Journal, out: Path) -> Store:
    """The store that the folder came from. The folder has no password: the variable may."""
    here = Store()
    if journal.store in (None, here.address):
        return here
    file_here, file_there = sqlite_path(here.uri), sqlite_path(str(journal.store))
    is_named = bool(os.environ.get("MLFLOW_TRACKING_URI"))
    if not is_named and (file_there is None or file_there.exists()):
        return Store(str(journal.store))
    # The same store may have another name, or have been moved.
    exists = file_here is None or file_here.exists()
    if exists and here.ask(lambda client: bool(find_run(client, journal.run_id))):
        return here
    problem = (
        f"but MLFLOW_TRACKING_URI names {here.address}. Set it to the former"
        if is_named
        else "which is not on this machine. Set MLFLOW_TRACKING_URI to where it is now"
    )
    raise InputError(
        f"{out} came from the store {journal.store}, {problem}, or make a new run in another store"
        f" with: {upload_command(out)} to=URI"
    )


def upload_folder(out: Path, to: str | None = None) -> str:
    """With its jobs or steps. Returns the run's id. `to` is a store where it may get a new run."""
    journal = Journal.load(out)
    try:
        store = Store(to) if to else store_of(journal, out)
        found = store.ask(lambda client: find_run(client, journal.run_id))
        if found and is_deleted(found) and not to:
            raise InputError(
                f"The run of {out} was deleted from {store.address}. Restore it with `mlflow runs"
                f" restore --run-id {found.info.run_id}`, or make a new one with:"
                f" {upload_command(out)} to={quote(store.address)}"
            )
        if journal.store is None or journal.store != address_of(store.uri):
            journal.experiment_name = os.environ.get(
                "MLFLOW_EXPERIMENT_NAME", journal.experiment_name
            )
            journal.experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
        if found is None and journal.store is None:
            log.warning(
                "%s does not say which store it came from, and %s does not have its run. It gets a"
                " new run there. For its own run, set MLFLOW_TRACKING_URI and upload it again.",
                out,
                store.address,
            )
        elif found is None:
            log.info("%s does not have the run of %s yet. It is made.", store.address, out)
        stored_id = store.ask(lambda client: run_for(client, journal))
        send(store, journal, out, stored_id)
        inside = sorted(path.parent for path in out.glob(f"*/{FILE_NAME}"))
        send_steps(store, [f for f in inside if Journal.load(f).parent_id == journal.run_id])
    except UnreachableError as error:
        raise StorageError(f"{error} Upload {out} again once it is back.") from error
    except RefusedError as error:
        raise InputError(
            f"MLflow refused {out}: {error} Check MLFLOW_TRACKING_URI and its password."
        ) from error
    log.info("%s is in %s.", out, store.address)
    return stored_id


def send_steps(store: Store, folders: Iterable[Path]) -> None:
    for folder in folders:
        _send_step(store, Journal.load(folder), folder)


def _send_step(store: Store, journal: Journal, folder: Path) -> None:
    send(store, journal, folder, store.transfer(lambda client: run_for(client, journal)))
