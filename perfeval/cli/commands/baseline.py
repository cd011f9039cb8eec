"""`baseline`: `analyze` with a default checkpoint."""

from dataclasses import replace

from perfeval.cli.commands import analyze
from perfeval.core.settings.commands import BaselineConfig
from perfeval.runs.run import Run


def run(config: BaselineConfig, run: Run) -> None:
    given = config.ckpt or config.predictions or config.detector
    if given or all(roi.ckpt for roi in config.roi.values()):
        run.journal.params["default_ckpt"] = "None"  # so that no list of runs credits it
        analyze.run(config, run)
    else:
        analyze.run(replace(config, ckpt=config.default_ckpt), run)
