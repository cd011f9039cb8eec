"""The parent run of a multirun."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from hydra.core.override_parser.overrides_parser import OverridesParser

from perfeval.cli.configs import explained
from perfeval.cli.execution import GATE_FAILED, JOB_TAG
from perfeval.core.errors import InputError
from perfeval.evaluation.glossary import HEADLINE, HEADLINE_TRACKING
from perfeval.reporting.sweep_report import write_sweep
from perfeval.runs.artifacts import children_of
from perfeval.runs.run import ERROR_TAG, Run, start_run
from perfeval.store.folder import write_summary

SHOWN = (
    "recall_2d_at_conf",
    "precision_2d_at_conf",
    "f1_2d_at_conf",
    *HEADLINE,
    "yaw_bad_rate",
    "horizontal_bad_rate",
    "vertical_bad_rate",
    "y_bad_rate",
    *HEADLINE_TRACKING,
)


def _values(overrides: list[str]) -> dict[str, str]:
    parsed = OverridesParser.create().parse_overrides(overrides)
    return {
        own.key_or_group: own.get_value_string() if own.is_sweep_override() else str(own.value())
        for own in parsed
        if not isinstance(own.value(), dict)
    }


@contextmanager
def sweep_parent(command: str, overrides: list[str]) -> Iterator[Run]:
    with explained(command):
        given = {key: value for key, value in _values(overrides).items() if value != "None"}
    own = {key: given.get(key) for key in ("out", "run_name", "parent_run")}
    with start_run("sweep", own) as parent:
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
    keys = [
        key for name in dict.fromkeys(SHOWN) for key in logged if key.rpartition("/")[2] == name
    ]
    states = pd.DataFrame(
        [(own.run_id, own.status, own.tags.get(ERROR_TAG)) for own in children],
        columns=["run_id", "status", "error"],
    )
    figures = pd.DataFrame([child.metrics for child in children], columns=keys)
    jobs = pd.concat([values[swept], states, figures], axis=1)

    for child, (_, own) in zip(children, values[swept].iterrows(), strict=True):
        if swept:
            parent.client.update_run(
                child.run_id, name=" ".join(f"{key}={value}" for key, value in own.items())[:240]
            )
    failed = int((jobs["status"] != "FINISHED").sum())
    write_summary(parent.out, "sweep", parent.id, {"swept": swept, "jobs": jobs.to_dict("records")})
    write_sweep(jobs, swept, keys, parent.out, parent.id)
    parent.describe(f"of {', '.join(swept) or 'one job'}", {})
    parent.log_table("sweep", jobs)
    parent.log_metrics({"jobs": len(jobs), "failed_jobs": failed})
    parent.journal.local_only = ["hydra", *(f"job{number}" for number in range(len(jobs)))]
    return GATE_FAILED if any(child.metrics.get("gate/failed_rules") for child in children) else 0
