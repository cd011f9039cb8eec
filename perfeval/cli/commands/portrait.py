"""`portrait`: the labels alone."""

from dataclasses import asdict, replace

from perfeval.cli.commands.analyze import log_checks
from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.settings.commands import PortraitConfig
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.checks import all_input, generated_data
from perfeval.evaluation.portrait import make_portrait
from perfeval.formats.loading import chosen_taxonomy, load_dataset, resolve_data
from perfeval.reporting.page import Code
from perfeval.reporting.portrait_page import portrait_page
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
    accounts = {dataset.split: dataset.account for dataset in datasets}
    checks = [check, all_input(sum(accounts.values(), Account()))]
    log_checks(checks, run)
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
    content = {
        "checks": list(map(asdict, checks)),
        "splits": summaries,
        "left_out": {split: account.left_out for split, account in accounts.items()},
    }
    write_summary(run.out, run.command, run.id, content)
    facts = {"Taxonomy": taxonomy.name, "Run": run.id}
    if any(dataset.objects["z"].notna().any() for dataset in datasets):
        facts["2D box of a 3D label"] = config.box_policy
    page = portrait_page(
        subject,
        list(summaries.values()),
        facts,
        sections,
        checks,
        has_scenes=datasets[0].has_scenes,
    )
    if with_samples:
        where = "It is now a YOLO data set, which this file describes:"
        page = replace(page, lead=[where, Code(str(run.out / "data.yaml"))])
    page.write(run.out / "report.html")
