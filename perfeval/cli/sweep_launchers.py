"""What perfeval has to know of Hydra's launchers, which run a sweep's jobs in other processes."""

import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from perfeval.core.errors import InputError
from perfeval.formats.registry import LABEL_FORMATS

# Not MLflow's password or token: a launcher may write what it sends into files.
CARRIED = ("PERFEVAL_", "MLFLOW_EXPERIMENT_", "MLFLOW_REGISTRY_URI")


def is_elsewhere(launcher: DictConfig) -> bool:
    return not str(launcher.get("_target_")).endswith("BasicLauncher")


def launcher_overrides(launcher: DictConfig) -> list[str]:
    """Ray's sets a store of 75 MB, which is small, and an error on a cluster that is running."""
    is_ray = str(launcher.get("_target_")).endswith(".RayLauncher")
    if is_ray and "object_store_memory" not in launcher.ray.init:
        return ["+hydra.launcher.ray.init.object_store_memory=null"]
    return []


@dataclass(frozen=True)
class Workplace:
    """Where the sweep was started. A worker of a running cluster has its own folder and variables.

    There, a relative path would name another file, or none.
    """

    folder: Path
    variables: dict[str, str]

    @classmethod
    def here(cls) -> "Workplace":
        roots = {entry.root_variable for entry in LABEL_FORMATS.values()}
        names = (name for name in os.environ if name.startswith(CARRIED) or name in roots)
        return cls(Path.cwd(), {name: os.environ[name] for name in names})

    @contextmanager
    def entered(self, tracking_uri: str) -> Iterator[None]:
        if not self.folder.is_dir():
            raise InputError(
                f"A worker cannot see {self.folder}, where the sweep was started. Start it on a"
                " drive that all nodes share."
            )
        wanted = self.variables | {"MLFLOW_TRACKING_URI": tracking_uri}
        before = {name: os.environ[name] for name in wanted if name in os.environ}
        os.environ.update(wanted)
        try:
            with chdir(self.folder):
                yield
        finally:
            for name in wanted:
                os.environ.pop(name, None)
            os.environ.update(before)
