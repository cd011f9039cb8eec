"""The parent run of a sweep: the table of its jobs, and the best of them."""

from pathlib import Path

import pandas as pd

from perfeval.cli.objective import DIRECTIONS, Objective
from perfeval.cli.search import RESULTS_FILE
from perfeval.cli.sweep import HYDRA_FOLDER, REFUSAL_FILE, Outcome, outage_in, outcomes_in
from perfeval.cli.sweep_plan import SweepPlan
from perfeval.core.errors import InputError, listing
from perfeval.evaluation.registry import all_metrics, benchmark_headlines, find_metric
from perfeval.reporting.page import markdown_text
from perfeval.reporting.sweep_choice import BestJob, Choice
from perfeval.reporting.sweep_report import SweepResult, write_sweep
from perfeval.runs.run import Run
from perfeval.store.folder import write_summary

DESCRIPTION_TAG = "mlflow.note.content"  # MLflow shows it at the top of a run's page
# Without an objective, the first of these that differs between the jobs names the page's best.
LEADING_KEYS = ("map", "map50_2d", "hota", "f1_at_conf", "f1_2d_at_conf")


def summarise_sweep(parent: Run, plan: SweepPlan) -> None:
    shared = parent.out / HYDRA_FOLDER
    trials = outcomes_in(shared)
    if plan.objective and not any(plan.objective.key in job.metrics for job in trials):
        (shared / RESULTS_FILE).unlink(missing_ok=True)  # Optuna names a best all the same
    if (shared / REFUSAL_FILE).exists():
        raise InputError((shared / REFUSAL_FILE).read_text(encoding="utf-8"))
    outcomes = [job for job in trials if job.repeats is None]
    swept = list(dict.fromkeys(key for job in outcomes for key in job.values))
    keys = _shown_keys({key for job in outcomes for key in job.metrics})
    choice = None
    if plan.objective:
        choice = _choose(outcomes, plan.objective, plan.measures, len(trials) - len(outcomes))
    values = pd.DataFrame([job.values for job in outcomes], columns=swept).fillna("")
    states = pd.DataFrame(
        [(job.run_id, "FAILED" if job.error else "FINISHED", job.error) for job in outcomes],
        columns=["run_id", "status", "error"],
    )
    columns = list(dict.fromkeys([*keys, choice.objective])) if choice else keys
    figures = pd.DataFrame([job.metrics for job in outcomes], columns=columns)
    jobs = pd.concat([values, states, figures], axis=1).assign(job=[job.number for job in outcomes])

    content = {"swept": swept, **(choice.summary if choice else {})}
    write_summary(parent.out, "sweep", parent.id, content | {"jobs": jobs.to_dict("records")})
    shown = choice
    if not choice and (leading := _leading_figure(jobs, keys)):
        shown = _choose(outcomes, leading, plan.measures, 0)
    best = (
        job.metrics for job in outcomes if shown and shown.best and job.number == shown.best.job
    )
    checks = {job.number: job.checks for job in outcomes if not job.error}
    result = SweepResult(
        jobs, swept, keys, shown, bool(choice), plan.is_search, next(best, {}), checks
    )
    write_sweep(result, parent.out, parent.id)
    parent.log_table("sweep", jobs)
    parent.log_metrics({"jobs": len(jobs), "failed_jobs": sum(bool(job.error) for job in outcomes)})
    if failed_gates := sum(bool(job.metrics.get("gate/failed_rules")) for job in outcomes):
        parent.log_metrics({"failed_gates": failed_gates})
    if choice:
        _announce(choice, parent)
    parent.unsent_steps = [Path(job.unsent_folder) for job in outcomes if job.unsent_folder]
    parent.store.outage = parent.store.outage or outage_in(shared)
    parent.describe(f"of {', '.join(swept) or 'one job'}", {})


def _shown_keys(logged: set[str]) -> list[str]:
    headlines = [key for key in benchmark_headlines() if key in logged]
    scores = tuple(f"{key.partition('/')[0]}/" for key in headlines)
    overall = sorted(key for key in logged if key.count("/") <= 1 and not key.startswith(scores))
    shown = dict.fromkeys(
        metric.key for metric in all_metrics() if metric.is_headline or metric.swept
    )
    return [key for name in shown for key in overall if key.rpartition("/")[2] == name] + headlines


def _leading_figure(jobs: pd.DataFrame, keys: list[str]) -> Objective | None:
    """One that all jobs have, so that a 2D model does not lose for lacking the view 3d."""
    finished = jobs[jobs["status"] == "FINISHED"]
    moving = [key for key in keys if finished[key].nunique() > 1 and finished[key].notna().all()]
    leading = [key for name in LEADING_KEYS for key in moving if key.rpartition("/")[2] == name]
    for key in (*leading, *moving):
        metric = benchmark_headlines().get(key) or find_metric(key.rpartition("/")[2])
        if metric and metric.direction:
            return Objective(key, DIRECTIONS[metric.direction])
    return None


def _choose(
    outcomes: list[Outcome], objective: Objective, measures: list[str], repeated_trials: int
) -> Choice:
    key = objective.key
    scored = [job for job in outcomes if key in job.metrics]
    if not scored:
        return Choice(key, objective.direction, None, repeated_trials, [])
    best = max(scored, key=lambda job: objective.sign * job.metrics[key])
    caveats = [
        "It was chosen on the frames that it is scored on, so its figure is optimistic. Score its"
        " values on other frames before you quote it."
    ]
    equal = [job for job in scored if job.metrics[key] == best.metrics[key]]
    if tied := [job.number for job in equal if job.values != best.values]:
        caveats.append(f"It is the first of several with this figure. The others: {listing(tied)}.")
    if null := sum(not job.error for job in outcomes) - len(scored):
        caveats.append(f"The figure is null in {null} of {len(outcomes)} jobs, which cannot win.")
    if measures:
        caveats.append(
            f"The jobs differ in what is measured ({listing(measures)}), so the best may merely"
            " have the easiest test."
        )
    named = BestJob(best.number, best.values, best.run_id, best.metrics[key])
    return Choice(key, objective.direction, named, repeated_trials, caveats)


def _announce(choice: Choice, parent: Run) -> None:
    tags = parent.journal.tags
    tags |= {"perfeval.objective": choice.objective, "perfeval.direction": choice.direction}
    tags[DESCRIPTION_TAG] = "\n\n".join(map(markdown_text, choice.sentences))
    if best := choice.best:
        # Under a key of its own, or a list of runs would take the parent for one more job.
        parent.journal.metrics |= {"best_job": best.job, "best_objective": best.figure}
        tags |= {"perfeval.best_run_id": str(best.run_id), "perfeval.best_values": best.words}
        print("", *choice.sentences, sep="\n")
