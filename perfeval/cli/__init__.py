"""Commands, overrides and sweeps. No other package imports Hydra."""

from perfeval.cli.entry import main

__all__ = ["main"]
