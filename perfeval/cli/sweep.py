"""The parent run of a multirun."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from hydra.core.override_parser.overrides_parser import OverridesParser

from perfeval.cli.configs import explained
from perfeval.cli.execution import GATE_FAILED, JOB_TAG
from perfeval.core.errors import InputError
from perfeval.evaluation.registry import all_metrics
from perfeval.reporting.sweep_report import write_sweep
from perfeval.runs.artifacts import children_of
from perfeval.runs.run import ERROR_TAG, Run, start_run
from perfeval.store.folder import write_summary


def _values(overrides: list[str]) -> dict[str, str]:
    values = {}
    for override in OverridesParser.create().parse_overrides(overrides):
        if override.is_sweep_override():
            values[override.key_or_group] = override.get_value_string()
        elif not isinstance(override.value(), dict):
            values[override.key_or_group] = str(override.value())
    return values


@contextmanager
def sweep_parent(command: str, overrides: list[str]) -> Iterator[Run]:
    with explained(command):
        given = {key: value for key, value in _values(overrides).items() if value != "None"}
    of_parent = {key: given.get(key) for key in ("out", "run_name", "parent_run")}
    with start_run("sweep", of_parent) as parent:
        parent.describe(command, given)
        yield parent
    if failed := parent.journal.metrics["failed_jobs"]:
        raise InputError(
            f"{failed:.0f} jobs failed. {parent.out / 'report.html'} lists them, and the others'"
            " results."
        )


def summarise_sweep(parent: Run) -> int:
    """The exit status."""
    children = sorted(children_of(parent), key=lambda child: json.loads(child.tags[JOB_TAG])[0])
    values = pd.DataFrame(_values(json.loads(child.tags[JOB_TAG])[1:]) for child in children)
    swept = [str(key) for key in values if values[key].nunique() > 1]
    logged = sorted({key for child in children for key in child.metrics if key.count("/") <= 1})
    shown = dict.fromkeys(
        metric.key for metric in all_metrics() if metric.is_headline or metric.swept
    )
    keys = [key for name in shown for key in logged if key.rpartition("/")[2] == name]
    states = pd.DataFrame(
        [(child.run_id, child.status, child.tags.get(ERROR_TAG)) for child in children],
        columns=["run_id", "status", "error"],
    )
    figures = pd.DataFrame([child.metrics for child in children], columns=keys)
    jobs = pd.concat([values[swept], states, figures], axis=1)

    for child, (_, chosen) in zip(children, values[swept].iterrows(), strict=True):
        if swept:
            parent.client.update_run(
                child.run_id, name=" ".join(f"{key}={value}" for key, value in chosen.items())[:240]
            )
    failed = int((jobs["status"] != "FINISHED").sum())
    write_summary(parent.out, "sweep", parent.id, {"swept": swept, "jobs": jobs.to_dict("records")})
    write_sweep(jobs, swept, keys, parent.out, parent.id)
    parent.describe(f"of {', '.join(swept) or 'one job'}", {})
    parent.log_table("sweep", jobs)
    parent.log_metrics({"jobs": len(jobs), "failed_jobs": failed})
    parent.journal.local_only = ["hydra", *(f"job{number}" for number in range(len(jobs)))]
    return GATE_FAILED if any(child.metrics.get("gate/failed_rules") for child in children) else 0
