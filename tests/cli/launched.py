"""A small sweep for a launcher, whose jobs can fail in several ways."""

import json
import os
import signal
from pathlib import Path

import pandas as pd

from perfeval import InputError, analyze
from tests.support import QUICK, TINY_DEMO, CountingDetector, perfeval

SCORED = *TINY_DEMO, *QUICK


class Fated(CountingDetector):
    """Its paths are relative to the folder in which the sweep was started."""

    def __init__(self, fate):
        super().__init__("calls", fingerprint=fate)
        self.fate = fate

    def detect(self, crops):
        if self.fate == "refuses":
            raise InputError("This detector refuses.")
        if self.fate == "dies_once" and not Path("died").exists():
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().detect(crops)


def swept(*words):
    """The table of jobs, some of which fail. The others must have the figures of a plain run."""
    detector = "detector._target_=tests.cli.launched.Fated"
    perfeval("analyze", "-m", detector, *words, *SCORED, "out=out", status=2)
    assert Path("calls").exists()
    jobs = pd.read_csv("out/sweep.csv")
    wanted = analyze(*SCORED, detector=CountingDetector("plain")).summary["rois"]
    for number in jobs["job"][jobs["status"] == "FINISHED"]:
        assert json.loads(Path(f"out/job{number}/summary.json").read_text())["rois"] == wanted
    return jobs


def statuses_of_children():
    from mlflow import MlflowClient

    parent = json.loads(Path("out/summary.json").read_text())["run_id"]
    runs = MlflowClient(os.environ["MLFLOW_TRACKING_URI"]).search_runs(
        ["0"], f"tags.`mlflow.parentRunId` = '{parent}'"
    )
    return sorted(run.info.status for run in runs)
