"""The output folder of an analysis, and its report."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from perfeval.core.messages import ENGLISH
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.checks import banner
from perfeval.evaluation.fusion import FUSED
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.portrait import make_portrait
from perfeval.evaluation.spaces import Space
from perfeval.io.parquet import write_parquet
from perfeval.pipeline.analysis import Analysis
from perfeval.pipeline.exports import write_exports
from perfeval.reporting.account_report import account_section
from perfeval.reporting.analysis_tables import (
    ViewTables,
    by_space,
    interval_note,
    why_no_3d,
)
from perfeval.reporting.benchmark_report import benchmark_section, write_benchmarks
from perfeval.reporting.case_pictures import write_visuals
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.operating_report import operating_section
from perfeval.reporting.page import Block, Gallery, Page, Picture, Table
from perfeval.reporting.path_report import path_section, write_path_visuals
from perfeval.reporting.portrait_report import write_portrait
from perfeval.reporting.summaries import Files, write_summaries
from perfeval.reporting.terms import Terms
from perfeval.reporting.timelines import over_time_section
from perfeval.reporting.view_plots import write_plots
from perfeval.store.folder import write_json, write_summary
from perfeval.store.matches import write_matches
from perfeval.store.scored_run import store_inputs

Sections = dict[str, list[Block]]
WAIVED = {
    "difficulty": "the labels give no difficulty",
    "label_position": "the labels give no 3D position",
    "prediction_position": "the model gives no 3D position",
}
DISTANCES = {"z": "By depth along the camera's axis", "range_m": "By range on the ground"}


def write_analysis(
    analysis: Analysis, out: Path, command: str, run_id: str | None, more: Sections | None = None
) -> None:
    """Numbers first: they are what must survive a full disk."""
    inputs, views = analysis.inputs, analysis.views
    write_summary(out, command, run_id, analysis.summary)
    for name in views:
        (out / name).mkdir(exist_ok=True)
    # Matplotlib holds the GIL, and is not safe in threads. Arrow and Pillow release it.
    with ThreadPoolExecutor(1) as beside:
        stored = [
            beside.submit(store_inputs, out, inputs),
            beside.submit(write_benchmarks, analysis.benchmarks, out),
            *(beside.submit(_write_tables, view, out / name) for name, view in views.items()),
        ]
        drawn = {
            name: beside.submit(write_visuals, view, inputs.config, out / name / "visuals")
            for name, view in views.items()
        }
        events = {
            name: beside.submit(write_path_visuals, view, inputs.config, out / name / "visuals")
            for name, view in views.items()
        }
        plots = {name: write_plots(view, out / name) for name, view in views.items()}
        operating = operating_section(list(views.values()), out)
        visuals = inputs.config.visuals
        over_time = over_time_section(
            list(views.values()), out, visuals.worst if visuals.enabled else 0
        )
        for job in stored:
            job.result()
        files = {
            name: Files(plots[name], drawn[name].result(), events[name].result()) for name in views
        }
    write_summaries(analysis, files, out)
    for name in views:
        write_summaries(analysis, {name: files[name]}, out / name)
    sections = _sections(analysis, files, operating, over_time) | (more or {})
    if inputs.config.portrait:
        portrait = make_portrait(inputs.dataset, inputs.taxonomy, inputs.config)
        sections["Data portrait"] = write_portrait(portrait, out)
    checks = analysis.checks
    page = Page(inputs.title, facts(inputs, run_id), sections, checks, banner(checks))
    page.write(out / "report.html")
    write_exports(analysis.benchmarks.entry, inputs.config, out, tracks=False)


def _write_tables(view: ViewAnalysis, folder: Path) -> None:
    write_json(folder / "summary.json", view.summary)
    write_json(folder / "breakdowns.json", view.breakdowns)
    records = view.records.astype(dict.fromkeys(view.records.select_dtypes("category"), "str"))
    write_parquet(folder / "records.parquet", records)
    write_parquet(folder / "objects.parquet", view.objects())
    write_matches(folder, view.outcomes.matches)
    write_csvs(folder, view.tables)


def data_fact(inputs: Inputs) -> str:
    dataset = inputs.dataset
    return f"{dataset.name} (generated)" if dataset.generated else dataset.name


def facts(inputs: Inputs, run_id: str | None) -> dict[str, object]:
    frames, config = inputs.dataset.frames, inputs.config
    confs = (f"{config.operating_conf(name):g}" for name in config.roi)
    trainings = [card.training.run_id for card in inputs.predictions.origin.cards if card.training]
    return {
        "Data": data_fact(inputs),
        "Frames": f"{len(frames):,}",
        "Scenes": f"{frames['scene'].nunique():,}" if inputs.dataset.has_scenes else "none",
        "Taxonomy": inputs.taxonomy.name,
        "Confidence": "by class" if inputs.thresholds else " / ".join(dict.fromkeys(confs)),
        "IoU": config.iou,
        "Run": run_id,
        "Trained in run": ", ".join(training for training in trainings if training != run_id),
    }


def _sections(
    analysis: Analysis, files: dict[str, Files], operating: list[Block], over_time: list[Block]
) -> Sections:
    views = list(analysis.views.values())
    groups = by_space(views)

    def plots(*names: str) -> list[Picture]:
        return [
            Picture(drawn.plots[name])
            for name in names
            for drawn in files.values()
            if name in drawn.plots
        ]

    def breakdowns(kind: str, title: str) -> list[Table]:
        return [group.breakdown(kind, title) for group in groups]

    def joined(tables: Iterable[list[Table]]) -> list[Block]:
        return [table for of_group in tables for table in of_group]

    sections: Sections = {
        "Headline": list(_headline(analysis, groups)),
        "Benchmarks": benchmark_section(analysis.benchmarks),
        ENGLISH.say("heading.path"): list(
            path_section(analysis, {name: drawn.events for name, drawn in files.items()})
        ),
        "Classes": joined(group.classes() for group in groups),
        "Range and size": [
            *(
                group.breakdown("distance_bin", DISTANCES[group.views[0].protocol.distance])
                for group in groups
            ),
            *breakdowns("bbox_diag_bin", "By the diagonal of the 2D box"),
            plots("birds_eye_errors"),
        ],
    }
    if reason := why_no_3d(views):
        sections["3D errors"] = [ENGLISH.say(reason)]
    else:
        sections["3D errors"] = [
            "A model that misses hard objects gets smaller 3D errors, so read them beside recall.",
            *breakdowns(
                "class_group",
                "By class group: face_3d is vehicles; complete_3d is people, cycles and barriers",
            ),
            plots("error_by_position"),
            *breakdowns("face_visibility", "Vehicles, by the faces that they show"),
            *breakdowns("cut_status", "By whether the window cuts the vehicle"),
        ]
    if edges := joined(group.edges() for group in groups):
        sections["Direct against edge"] = [*edges, plots("direct_vs_edge")]
    ranked = [picture for drawn in files.values() for picture in drawn.pictures]
    pictures = [picture for _, picture in sorted(ranked, key=lambda pair: pair[0])]
    conditions = analysis.inputs.config.slices.items()
    return sections | {
        "Slices": [
            *(f"The slice {name} is where {condition}" for name, condition in conditions),
            *joined(group.slices() for group in groups),
        ],
        "Weakest slices": [
            "Where recall is most clearly below the overall one. These are exploratory: among many"
            " slices some differ by chance.",
            *joined(group.weakest() for group in groups),
        ],
        "What errors cost": [
            "The AP that correcting one kind of error alone would gain, as TIDE defines it:"
            " overall, within a range, and per class.",
            *joined(group.error_costs() for group in groups),
        ],
        "Over time": over_time,
        "Operating points": operating,
        "Curves": [plots("PR_curve", "F1_curve", "P_curve", "R_curve")],
        "Confusion": [_easy_note(views), plots("confusion", "focused_confusion")],
        "Input": account_section(analysis.inputs, analysis.view_accounts),
        "Pictures": [Gallery(pictures)] if pictures else [],
    }


def _headline(analysis: Analysis, groups: list[ViewTables]) -> Iterator[Block]:
    for group in groups:
        yield group.headline()
        yield from filter(
            None, (" ".join(map(str, analysis.notes_of(view))) for view in group.views)
        )
        if group.space is Space.IMAGE:
            windows = "; ".join(
                f"{view.name} is the window {view.outcomes.windows[0].astype(int).tolist()}"
                for view in group.views
                if view.name != FUSED
            )
            yield f"ROIs match 2D boxes in each camera by itself. In the first frame {windows}."
    yield from _fusion_gain(analysis)
    yield from map(str, analysis.notes)
    yield _interval_note(analysis)


def _easy_note(views: list[ViewAnalysis]) -> str:
    note = (
        "Easy objects are fully visible, near the camera's axis and within the ROI's focus range."
    )
    first_roi = next(view for view in views if view.protocol.is_roi)
    if waived := first_roi.summary["focused_classification_summary_2d"]["waived"]:
        reasons = " and ".join(WAIVED[name] for name in waived)
        note += f" Some of those tests are waived, because {reasons}."
    return note


def _interval_note(analysis: Analysis) -> str:
    bootstrap, dataset = analysis.inputs.config.bootstrap, analysis.inputs.dataset
    count, unit = dataset.frames["scene"].nunique(), "scenes" if dataset.has_scenes else "frames"
    return interval_note(bootstrap, count, unit)


def _fusion_gain(analysis: Analysis) -> Iterator[str]:
    """Against the first ROI, if that sees the same objects."""
    first = analysis.views[next(iter(analysis.inputs.config.roi))]
    fused, terms = analysis.views.get(FUSED), Terms(Space.IMAGE)
    if fused is None or (first.outcomes.windows != fused.outcomes.windows).any():
        return
    before, after = (
        view.tables["slices"].query("kind == 'range'").iloc[-1] for view in (first, fused)
    )
    changes = ", ".join(
        f"{title} from {terms.number(key, before[key])} to {terms.number(key, after[key])}"
        for key, title in (("recall", "recall"), ("precision", "precision"), ("ap50", "AP50"))
        if pd.notna(after[key])
    )
    if changes:
        yield f"At {after['slice']}, adding the other ROIs to {first.name} takes {changes}."
