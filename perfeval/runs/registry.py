"""MLflow's model registry, which MLFLOW_REGISTRY_URI may put in another store."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from perfeval.core.errors import InputError, listing
from perfeval.runs.failures import RefusedError, UnreachableError
from perfeval.runs.journal import Registration
from perfeval.runs.logged_model import Source
from perfeval.runs.store import Store
from perfeval.runs.stored_runs import ABSENT

if TYPE_CHECKING:
    from mlflow import MlflowClient

MODEL_URI = re.compile(r"models:/+(?P<name>[^/]+?)(?:@(?P<alias>[^/@]+)|/(?P<version>[^/]+))(/.*)?")
LOGGED_MODEL_URI = re.compile(r"models:/+(?P<id>m-[0-9a-f]{32})/?")


def _prepare_own_file() -> None:
    from perfeval.runs.connection import made_by_one

    uri = os.environ.get("MLFLOW_REGISTRY_URI", "")
    if uri.startswith("sqlite:"):
        with made_by_one(uri):
            pass


def check_name(store: Store, name: str) -> None:
    """Asks the registry before a training, and not after it."""

    def look_up(client: MlflowClient) -> None:
        from mlflow.exceptions import MlflowException

        _prepare_own_file()
        try:
            client.get_registered_model(name)
        except MlflowException as error:
            if error.error_code != ABSENT:
                raise

    if re.search("[/:]", name):
        raise InputError(f"register={name} is not valid: it must be a name without / and :.")
    try:
        with suppress(UnreachableError):  # `upload` registers it later
            store.ask(look_up)
    except RefusedError as error:
        raise InputError(f"register={name}: {error} Correct it, or MLFLOW_REGISTRY_URI.") from error


def register(store: Store, run_id: str, registration: Registration, model: Source | None) -> str:
    """The version's URI. A run has one version, and its alias is given only with a new one.

    The first release's runs have no `model`, and their versions point at their weights.
    """
    name, alias = registration.name, registration.alias

    def add_version(client: MlflowClient) -> str:
        from mlflow.exceptions import MlflowException

        _prepare_own_file()
        with suppress(MlflowException):  # it exists; any other cause comes up again below
            client.create_registered_model(name)
        source, model_id = model or Source(f"{client.get_run(run_id).info.artifact_uri}/weights")
        for earlier in client.search_model_versions(f"run_id = '{run_id}'"):
            if (earlier.name, earlier.source) == (name, source):
                return f"models:/{name}/{earlier.version}"
        version = client.create_model_version(name, source, run_id, model_id=model_id).version
        if alias:
            client.set_registered_model_alias(name, alias, version)
        return f"models:/{name}@{alias}" if alias else f"models:/{name}/{version}"

    return store.transfer(add_version)


def source_of(client: MlflowClient, uri: str) -> str:
    """Where the files are of `models:/<name>@<alias>` or `/<version>`, `/latest` or `/<stage>`."""
    if logged := LOGGED_MODEL_URI.fullmatch(uri):
        return str(client.get_logged_model(logged["id"]).artifact_location)
    parts = MODEL_URI.fullmatch(uri.rstrip("/"))
    if not parts:
        raise InputError(f"{uri} names no version. Add /<number>, /latest, /<stage> or @<alias>.")
    name, alias, version, inside = parts.groups()
    _prepare_own_file()
    if alias:
        version = client.get_model_version_by_alias(name, alias).version
    elif not version.isdigit():
        version = _latest(client, name, version)
    source: str = client.get_model_version_download_uri(name, str(version))
    return source.rstrip("/") + (inside or "")


def _latest(client: MlflowClient, name: str, stage: str) -> int:
    of_each_stage = client.get_registered_model(name).latest_versions or []
    numbers = [
        int(entry.version)
        for entry in of_each_stage
        if stage.lower() in ("latest", entry.current_stage.lower())
    ]
    if not numbers:
        stages = listing(sorted(entry.current_stage for entry in of_each_stage))
        raise InputError(
            f"models:/{name}/{stage} has no version. The model's stages are: {stages}. For an"
            f" alias, write models:/{name}@{stage}."
        )
    return max(numbers)
