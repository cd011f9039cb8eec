"""`baseline`: `analyze` with a default checkpoint."""

from dataclasses import replace

from perfeval.cli.commands import analyze
from perfeval.core.settings.commands import BaselineConfig
from perfeval.runs.run import Run


def run(config: BaselineConfig, run: Run) -> None:
    given = config.ckpt or config.predictions or config.detector
    analyze.run(config if given else replace(config, ckpt=config.default_ckpt), run)
