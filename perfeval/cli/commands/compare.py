"""`compare`: run b against run a."""

import logging

from perfeval.comparison.comparing import compare
from perfeval.comparison.differences import differences
from perfeval.comparison.gate import read_rules
from perfeval.core.settings.commands import CompareConfig
from perfeval.evaluation.thresholds import CHECK as THRESHOLDS_CHECK
from perfeval.io.paths import existing_path
from perfeval.reporting.change_tables import deltas_table, headline_table
from perfeval.reporting.comparison_answer import conclusion, largest_local_loss, what_differs
from perfeval.reporting.comparison_report import write_comparison
from perfeval.reporting.console import print_table
from perfeval.reporting.findings_report import findings_table, tell_findings
from perfeval.runs.artifacts import results_of
from perfeval.runs.run import Run
from perfeval.store.folder import write_config

log = logging.getLogger(__name__)


def run(config: CompareConfig, run: Run) -> None:
    rules = read_rules(existing_path(config.gate, "gate")) if config.gate else []
    thresholds = existing_path(config.thresholds, "thresholds") if config.thresholds else None
    with results_of(config.a, "a") as a, results_of(config.b, "b") as b:
        comparison = compare((a, b), rules, config.bootstrap, config.seed, thresholds, config)
        differing = differences(a, b)
    names = (side.predictions.origin.name for side in (comparison.b, comparison.a))
    run.describe(" against ".join(names), config)
    run.log_dataset(comparison.a.dataset, "evaluation")
    for delta in comparison.deltas:
        if not delta.exploratory:
            change = {key: getattr(delta.change, key) for key in ("delta", "low", "high")}
            run.log_metrics(change, *delta.key.split("/"))
    write_config(run.out, config)
    write_comparison(comparison, config, run.out, run.id, differing)
    run.log_table("deltas", deltas_table(comparison.deltas))
    if comparison.findings.found:
        run.log_table("findings", findings_table(comparison.findings))

    for view in comparison.views:
        if (table := headline_table(comparison, view)).rows:
            print_table(table, view)
    for side, inputs in zip("ab", (comparison.a, comparison.b), strict=True):
        for check in inputs.checks:
            if check.name == THRESHOLDS_CHECK and check.status == "warn":
                log.warning("For %s: %s", side, check.detail)
    print(f"What differs: {what_differs(differing)}.")
    lines = conclusion(comparison, config), largest_local_loss(comparison), *comparison.notes
    print(*filter(None, lines), sep="\n")
    tell_findings(comparison.findings)
    if rules:
        broken = [ruling for ruling in comparison.rulings if not ruling.passed]
        run.log_metrics({"gate": {"failed_rules": len(broken)}})
        run.journal.tags["perfeval.gate"] = "failed" if broken else "passed"
        for ruling in broken:
            log.warning("The gate failed. %s: %s.", ruling.name, ruling.detail)
