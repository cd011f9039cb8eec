"""The analysis for notebooks. It needs no MLflow run, and writes nothing unless asked to."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.inference.interface import Detector
from perfeval.io.paths import empty_folder
from perfeval.pipeline.analysis import Analysis, analyse
from perfeval.pipeline.devkit import verify_with_devkit
from perfeval.pipeline.inputs import prepare


@dataclass(frozen=True, repr=False)
class Result:
    _analysis: Analysis

    @property
    def summary(self) -> dict[str, Any]:
        """What the top summary.json holds."""
        return self._analysis.summary

    def table(self, name: str, roi: str = "roi0") -> pd.DataFrame:
        """A view's table by its file name, such as `objects`, `class_metrics` or `slices`.

        `roi` names any view, and so also `3d`.
        """
        views = self._analysis.views
        if roi not in views:
            reasons = {view.name: view.reason for view in self._analysis.absent}
            reason = reasons.get(roi, f"There is no view {roi}.")
            raise InputError(f"{reason} Choose from {listing(views)}.")
        if name == "objects":
            return views[roi].objects()
        tables = {**views[roi].tables, "records": views[roi].records}
        if name not in tables:
            names = listing(["objects", *tables], 30)
            raise InputError(f"There is no table {name}. Choose from {names}.")
        return tables[name].reset_index(drop=True)

    def write(self, out: str | os.PathLike[str]) -> Path:
        """The output folder of `analyze`, which `compare` accepts. Returns its report."""
        from perfeval.reporting.analysis_report import write_analysis

        folder = empty_folder(Path(out))
        write_analysis(self._analysis, folder, "analyze", None)
        return folder / "report.html"


def analyze(*overrides: str, detector: Detector | None = None) -> Result:
    """Takes the command's own `key=value` words, and your detector in place of `ckpt`."""
    config = configured(*overrides)
    if config.detector:
        raise InputError("In Python, pass the object itself: analyze(..., detector=MyDetector()).")
    analysis = analyse(prepare(config, detector, _fetch))
    if config.verify:
        verify_with_devkit(analysis.benchmarks.entry, analysis.benchmarks.scores)
    return Result(analysis)


def _fetch(uri: str) -> Path:
    """MLflow takes seconds to import, so only a checkpoint that is in it brings it in."""
    from perfeval.runs.artifacts import fetch_checkpoint

    return fetch_checkpoint(uri)


def configured(*overrides: str) -> AnalyzeConfig:
    config: AnalyzeConfig = typed(
        "analyze", compose("analyze", split_arguments(list(overrides), AnalyzeConfig)[1])
    )
    return config
