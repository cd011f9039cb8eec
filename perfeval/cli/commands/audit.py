"""`audit`: the labels that are probably wrong."""

from contextlib import ExitStack
from dataclasses import replace

from perfeval.cli.references import expanded, nickname
from perfeval.comparison.audit.auditing import audit
from perfeval.comparison.audit.runs import opened
from perfeval.comparison.ranking_runs import Entrant
from perfeval.comparison.stored_images import absent_images, with_images_in
from perfeval.core.errors import InputError
from perfeval.core.settings.audit import AuditConfig
from perfeval.reporting import audit_report as report
from perfeval.reporting.console import print_table
from perfeval.runs.artifacts import results_of
from perfeval.runs.run import Run
from perfeval.store.folder import write_config, write_summary

LOGGED_SUSPECTS = 1000  # MLflow's page for a table loads all of it


def run(config: AuditConfig, run: Run) -> None:
    if not config.runs:
        raise InputError("There is nothing to audit. Add runs=[A,B,...], on the same labels.")
    given = [reference for pattern in config.runs for reference in expanded(pattern)]
    with ExitStack() as downloads:
        runs = opened(
            [
                Entrant(name, downloads.enter_context(results_of(name, "runs")), nickname(name))
                for name in dict.fromkeys(given)
            ]
        )
    named = {name: inputs for name, (_, inputs) in runs.items()}
    name, first = next(iter(named.items()))  # whose frames are drawn
    frames = with_images_in(first.dataset.frames, config.image_root)
    named[name] = replace(first, dataset=replace(first.dataset, frames=frames))
    result = audit(named, config)
    if config.pictures:
        result.warnings.extend(absent_images(frames, frames))
    for reference in sorted({reference for reference in given if given.count(reference) > 1}):
        result.warnings.append(f"{reference} is given more than once, and counts once.")

    dataset, found = result.inputs.dataset, report.counts(result)
    run.describe(f"of {dataset.name}", config)
    run.log_dataset(dataset, "evaluation")
    run.log_metrics(found, "suspects")
    run.log_metrics(
        {"labels": len(result.hearing.labels), "heard_runs": len(result.hearing.witnesses)}
    )
    write_config(run.out, config)
    references = {name: entrant.reference for name, (entrant, _) in runs.items()}
    write_summary(run.out, "audit", run.id, report.summary(result, references))
    report.write_audit(result, run.out, config.pictures, run.id)
    table = result.suspects.table
    run.log_table("first_suspects", table[:LOGGED_SUSPECTS].assign(of_suspects=len(table)))

    print_table(report.class_table(result), "Suspects")
    print(report.answer(result), report.SCORE, *result.warnings, *result.notes, sep="\n")
