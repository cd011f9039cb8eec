import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache_and_store(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ["PERFEVAL_CACHE"] = str(home / "cache")
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{home}/mlflow.db"
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name in ("NUSCENES", "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running, which others would meet."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PERFEVAL_TEST_DATA"):
        pytest.skip("PERFEVAL_TEST_DATA does not name the folder of real samples")
    return Path(os.environ["PERFEVAL_TEST_DATA"])


@pytest.fixture(scope="session")
def mini(real_data):
    return "data=nuscenes_mini", f"root={real_data}/nuscenes-mini-val", "taxonomy=nuscenes10"


@pytest.fixture(scope="session")
def kitti(real_data):
    return "data=kitti", f"root={real_data}/kitti-object"
