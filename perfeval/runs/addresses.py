"""Where a store is."""

import os
import re
from pathlib import Path

from perfeval.io.paths import require_writable

SQLITE = "sqlite:///"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{Path('mlflow.db').absolute()}"


def address_of(uri: str) -> str:
    """What names a store from any folder, and holds no password."""
    if path := sqlite_path(uri):
        return f"{SQLITE}{path}"
    return re.sub(r"://.*@", "://", uri).partition("?")[0].rstrip("/")


def sqlite_path(uri: str) -> Path | None:
    database = uri.removeprefix(SQLITE) if uri.startswith(SQLITE) else None
    if database and re.search("[?%]", database):  # options or escapes
        from sqlalchemy import make_url

        database = make_url(uri).database
    return Path(database).resolve() if database and database != ":memory:" else None


def require_writable_store(path: Path) -> None:
    for place in (path.parent, path):  # SQLite keeps its journal beside the file
        require_writable(
            place, f"the MLflow store {path.name}", "Work elsewhere, or set MLFLOW_TRACKING_URI."
        )
