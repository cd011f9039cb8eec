"""`portrait`: the labels alone."""

from dataclasses import asdict, replace

from perfeval.cli.commands.analyze import log_checks
from perfeval.core.dataset import Dataset
from perfeval.core.settings.commands import PortraitConfig
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.checks import generated_data
from perfeval.evaluation.portrait import make_portrait
from perfeval.formats.loading import chosen_taxonomy, load_dataset, resolve_data
from perfeval.reporting.page import Page
from perfeval.reporting.portrait_report import write_portrait, write_samples
from perfeval.runs.run import Run
from perfeval.store.folder import write_config, write_summary


def run(config: PortraitConfig, run: Run) -> None:
    dataset = load_dataset(config)
    report([dataset], chosen_taxonomy(config, dataset), config, run, with_samples=False)


def report(
    datasets: list[Dataset],
    taxonomy: Taxonomy,
    config: PortraitConfig,
    run: Run,
    *,
    with_samples: bool,
) -> None:
    check = generated_data(datasets[0], config.data.name == "auto")
    config = replace(config, data=resolve_data(config.data))
    subject = ", ".join(dataset.name for dataset in datasets)
    run.describe(subject, config)
    log_checks([check], run)
    write_config(run.out, config)
    sections, summaries = {}, {}
    for dataset in datasets:
        portrait = make_portrait(dataset, taxonomy, config)
        summaries[dataset.split] = portrait.summary
        sections[dataset.name] = write_portrait(portrait, run.out)
        if with_samples:
            sections[dataset.name].append(write_samples(portrait, dataset.frames, run.out))
        run.log_dataset(dataset, dataset.split)
        run.log_table(f"{dataset.split}_classes", portrait.tables["classes"])
    run.log_metrics(summaries)
    write_summary(run.out, run.command, run.id, {"checks": [asdict(check)], "splits": summaries})
    facts = {"Taxonomy": taxonomy.name, "Box policy": config.box_policy, "Run": run.id}
    banner = check.detail if check.status == "warn" else ""
    Page(f"The labels of {subject}", facts, sections, [check], banner).write(
        run.out / "report.html"
    )
