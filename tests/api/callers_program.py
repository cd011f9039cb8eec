"""A program with a Hydra, logs, plots and an MLflow run of its own, which calls all of the API.

It runs in a new process, since most harm is done by what is imported for the first time.
"""

import logging
import os
import random
import sys
from copy import deepcopy
from pathlib import Path

import hydra
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from PIL import Image

ConfigStore.instance().store("table", {"mine": True}, group="data")
ConfigStore.instance().store("app", {"defaults": [{"data": "table"}, "_self_"], "at": "${now:}"})
LOGGERS = "", "perfeval", "sqlalchemy.engine", "matplotlib"


def state():
    loggers = map(logging.getLogger, LOGGERS)
    return {
        "hydra": (id(GlobalHydra.instance().hydra), HydraConfig.get().job.name),
        "config": OmegaConf.to_container(hydra.compose("app"), resolve=True),
        "logging": [(log.level, log.handlers[:], log.propagate, log.disabled) for log in loggers],
        "matplotlib": (matplotlib.get_backend(), deepcopy(dict(plt.rcParams)), plt.get_fignums()),
        "environment": (dict(os.environ), os.getcwd()),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
    }


def assert_unchanged(before):
    changed = [name for name, now in state().items() if now != before[name]]
    assert not changed, changed


@hydra.main(config_name="app", version_base="1.3")
def main(_):
    OmegaConf.register_new_resolver("now", lambda *_: "mine", replace=True)
    logging.root.addHandler(logging.FileHandler("own.log", "w"))
    logging.getLogger("sqlalchemy.engine").setLevel(logging.ERROR)
    matplotlib.use("svg")
    plt.style.use(["dark_background", {"text.usetex": True}])
    plt.figure()
    before = state()

    import perfeval

    analyze = perfeval.analyze
    assert_unchanged(before)
    from tests.api.given import WORDS, tables

    before, files = state(), set(Path().iterdir())
    result = analyze(*WORDS, **tables())
    assert set(Path().iterdir()) == files
    result.write("out")
    perfeval.compare(result, perfeval.load("out"), "bootstrap.resamples=0")
    try:
        result.log()  # which imports MLflow
    except perfeval.InputError:
        assert_unchanged(before)
    plots = [Image.open(path).convert("L") for path in Path("out").rglob("*.png")]
    assert plots
    assert all(plot.getpixel((0, 0)) == 255 for plot in plots)

    import mlflow

    assert logging.getLogger("mlflow").level == logging.INFO
    assert logging.getLogger("mlflow.store.db.utils").level == logging.NOTSET
    mlflow.set_tracking_uri(uri := os.environ["CALLERS_STORE"])
    with mlflow.start_run() as run:
        before = state()
        result.log(step=3)
        assert_unchanged(before)
        assert (mlflow.active_run().info.run_id, mlflow.get_tracking_uri()) == (
            run.info.run_id,
            uri,
        )
    assert mlflow.get_run(run.info.run_id).data.metrics["roi0/gt_total"] == 72
    assert "torch" not in sys.modules
    logging.warning("still logging")


if __name__ == "__main__":
    main()
