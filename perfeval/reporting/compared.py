"""A comparison for a Python caller, who may look at it, write it, or neither."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from perfeval.comparison.comparing import Comparison, compare
from perfeval.comparison.differences import Difference, differences
from perfeval.comparison.gate import read_rules
from perfeval.core.settings.commands import CompareConfig
from perfeval.io.paths import existing_path
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.change_tables import deltas_table, gate_table, headline_table
from perfeval.reporting.comparison_answer import conclusion
from perfeval.reporting.comparison_report import write_comparison
from perfeval.reporting.notebook import as_html
from perfeval.store.benchmark_matches import write_benchmark_matches
from perfeval.store.draws import write_draws
from perfeval.store.folder import write_config, write_summary
from perfeval.store.matches import write_matches
from perfeval.store.scored_run import store_inputs

OF_ANY_RUN = ("sample_size", "class_space")  # checks that say nothing against a comparison


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    config: CompareConfig
    differing: list[Difference]

    @classmethod
    def of(cls, folders: tuple[Path, Path], config: CompareConfig) -> "Compared":
        rules = read_rules(existing_path(config.gate, "gate")) if config.gate else []
        thresholds = existing_path(config.thresholds, "thresholds") if config.thresholds else None
        comparison = compare(folders, rules, config.bootstrap, config.seed, thresholds, config)
        return cls(comparison, config, differences(*folders))

    @property
    def title(self) -> str:
        sides = self.comparison.b, self.comparison.a
        return " against ".join(side.predictions.origin.name for side in sides)

    @property
    def conclusion(self) -> str:
        return conclusion(self.comparison, self.config)

    @property
    def warnings(self) -> list[str]:
        return [
            f"{check.name} in {side}: {check.detail}"
            for side, inputs in (("a", self.comparison.a), ("b", self.comparison.b))
            for check in inputs.checks
            if check.status == "fail" or (check.status == "warn" and check.name not in OF_ANY_RUN)
        ]

    def deltas(self) -> pd.DataFrame:
        return deltas_table(self.comparison.deltas)

    def html(self) -> str:
        comparison = self.comparison
        headlines = [headline_table(comparison, view) for view in comparison.views]
        lines = [self.conclusion, *comparison.notes]
        return as_html(self.title, lines, [gate_table(comparison), *headlines], self.warnings)

    def write(self, out: Path) -> None:
        write_config(out, self.config)
        write_comparison(self.comparison, self.config, out, None, self.differing)


def write_compared_part(analysis: Analysis, out: Path) -> None:
    """As much of an output folder as `compare` reads."""
    write_summary(out, "analyze", None, analysis.summary)
    store_inputs(out, analysis.inputs)
    write_benchmark_matches(out, analysis.benchmarks.tables)
    for name, view in analysis.views.items():
        write_matches(out / name, view.outcomes.matches)
        write_draws(out / name, view.outcomes, view.measures, analysis.inputs.config.seed)
