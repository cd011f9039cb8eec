"""The output folder of an analysis, and its report."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from perfeval.evaluation.analysis import RoiAnalysis
from perfeval.evaluation.fusion import FUSED
from perfeval.evaluation.glossary import EDGE_KEYS
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.portrait import make_portrait
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting import analysis_tables as tables
from perfeval.reporting.bad_cases import write_visuals
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import Block, Gallery, Page, Picture, number_text
from perfeval.reporting.portrait_report import write_portrait
from perfeval.reporting.roi_plots import write_plots
from perfeval.reporting.summaries import TEXTS, Files, write_summaries
from perfeval.store.folder import store_inputs, write_json, write_summary

Sections = dict[str, list[Block]]
WAIVED = {
    "difficulty": "the labels give no difficulty",
    "label_position": "the labels give no 3D position",
    "prediction_position": "the model gives no 3D position",
}


def write_analysis(
    analysis: Analysis, out: Path, command: str, run_id: str | None, more: Sections | None = None
) -> None:
    """Numbers first: they are what must survive a full disk."""
    inputs, rois = analysis.inputs, analysis.rois
    write_summary(out, command, run_id, analysis.summary)
    for name in rois:
        (out / name).mkdir(exist_ok=True)
    # Matplotlib holds the GIL, and is not safe in threads. Arrow and Pillow release it.
    with ThreadPoolExecutor(1) as beside:
        stored = [
            beside.submit(store_inputs, out, inputs),
            *(beside.submit(_write_tables, roi, out / name) for name, roi in rois.items()),
        ]
        drawn = {
            name: beside.submit(write_visuals, roi, out / name / "visuals")
            for name, roi in rois.items()
        }
        plots = {name: write_plots(roi, out / name) for name, roi in rois.items()}
        for job in stored:
            job.result()
        files = {name: Files(plots[name], job.result()) for name, job in drawn.items()}
    write_summaries(analysis, files, out)
    for name, own in files.items():
        write_summaries(analysis, {name: own}, out / name)
    sections = _sections(analysis, files) | (more or {})
    if inputs.config.portrait:
        portrait = make_portrait(inputs.dataset, inputs.taxonomy, inputs.config)
        sections["Data portrait"] = write_portrait(portrait, out)
    banner = " ".join(
        own.detail
        for own in analysis.checks
        if own.status == "fail" or (own.name, own.status) == ("generated_data", "warn")
    )
    Page(inputs.title, facts(inputs, run_id), sections, analysis.checks, banner).write(
        out / "report.html"
    )


def _write_tables(roi: RoiAnalysis, folder: Path) -> None:
    write_json(folder / "summary.json", roi.summary)
    write_json(folder / "breakdowns.json", roi.breakdowns)
    roi.records.astype(dict.fromkeys(roi.records.select_dtypes("category"), "str")).to_parquet(
        folder / "records.parquet", index=False
    )
    write_csvs(folder, roi.tables)


def facts(inputs: Inputs, run_id: str | None) -> dict[str, object]:
    frames, config = inputs.dataset.frames, inputs.config
    trainings = [card.training.run_id for card in inputs.predictions.origin.cards if card.training]
    return {
        "Data": inputs.dataset.name + " (generated)" * inputs.dataset.generated,
        "Frames": f"{len(frames):,}",
        "Scenes": f"{frames['scene'].nunique():,}" if inputs.dataset.has_scenes else "none",
        "Taxonomy": inputs.taxonomy.name,
        "Confidence": " / ".join(
            dict.fromkeys(f"{config.operating_conf(name):g}" for name in config.roi)
        ),
        "IoU": config.iou,
        "Run": run_id,
        "Trained in run": ", ".join(own for own in trainings if own != run_id),
    }


def _sections(analysis: Analysis, files: dict[str, Files]) -> Sections:
    rois = list(analysis.rois.values())

    def plots(*names: str) -> list[Picture]:
        return [
            Picture(own.plots[name])
            for name in names
            for own in files.values()
            if name in own.plots
        ]

    windows = "; ".join(
        f"{roi.name} is the window {roi.outcomes.windows[0].astype(int).tolist()}"
        for roi in rois
        if roi.name != FUSED
    )
    pictures = sorted(
        (ranked for own in files.values() for ranked in own.pictures), key=lambda ranked: ranked[0]
    )
    waived = rois[0].summary["focused_classification_summary_2d"]["waived"]
    reason = tables.why_no_3d(rois)
    return {
        "Headline": [
            tables.headline(rois),
            f"{_interval_note(analysis)} In the first frame {windows}.",
            *_fusion_gain(analysis),
        ],
        "ROIs side by side": [
            tables.breakdown(rois, "distance_bin", "By depth"),
            tables.breakdown(rois, "bbox_diag_bin", "By the diagonal of the 2D box"),
            plots("birds_eye_errors"),
        ],
        "Classes": [*map(tables.classes, rois)],
        "3D errors": [TEXTS[f"no_3d_{reason}"][0]]
        if reason
        else [
            "A model that misses hard objects gets smaller 3D errors, so read them beside recall.",
            tables.breakdown(
                rois,
                "class_group",
                "By class group: face_3d is vehicles; complete_3d is people, cycles and barriers",
            ),
            plots("error_by_position"),
            tables.breakdown(rois, "face_visibility", "Vehicles, by the faces that they show"),
            tables.breakdown(rois, "cut_status", "By whether the window cuts the vehicle"),
        ],
        "Direct against edge": [
            tables.side_by_side(rois, EDGE_KEYS),
            plots("direct_vs_edge"),
            tables.large_vehicles(rois),
        ]
        if tables.has_edges(rois)
        else [],
        "nuScenes scores": [
            tables.official(analysis.official),
            "By the devkit's algorithms. Only the full circle compares with the leaderboard. A"
            " camera's view keeps the boxes whose centre it sees. Means run over all ten classes,"
            " but in a range band over those with labels.",
        ]
        if analysis.official
        else [],
        "Slices": [*map(tables.slices, rois)],
        "Weakest slices": [
            "Where recall is most clearly below the overall one. These are exploratory: among many"
            " slices some differ by chance.",
            *map(tables.weakest, rois),
        ],
        "What errors cost": [
            "The AP50 that correcting one kind of error alone would gain, as TIDE defines it:"
            " overall, within a range, and per class.",
            *map(tables.error_costs, rois),
        ],
        "Curves": [plots("PR_curve", "F1_curve", "P_curve", "R_curve")],
        "Confusion": [
            "Easy objects are fully visible, near the camera's axis and within the ROI's"
            " focus range." + " Some of those tests are waived, because"
            f" {' and '.join(WAIVED[name] for name in waived)}." * bool(waived),
            plots("confusion", "focused_confusion"),
        ],
        "Pictures": [Gallery([picture for _, picture in pictures])] if pictures else [],
    }


def _interval_note(analysis: Analysis) -> str:
    bootstrap, dataset = analysis.inputs.config.bootstrap, analysis.inputs.dataset
    count, unit = dataset.frames["scene"].nunique(), "scenes" if dataset.has_scenes else "frames"
    if count < 2 or not bootstrap.resamples:
        return "There are no intervals: they take at least two scenes to resample."
    few = " With so few it is too narrow." * (count < bootstrap.min_scenes)
    return (
        f"Under a figure is its {bootstrap.level:.0%} interval, from resampling {count:,}"
        f" {unit}.{few}"
    )


def _fusion_gain(analysis: Analysis) -> list[str]:
    """Against the first ROI, if that sees the same objects."""
    first, fused = next(iter(analysis.rois.values())), analysis.rois.get(FUSED)
    if fused is None or (first.outcomes.windows != fused.outcomes.windows).any():
        return []
    before, after = (
        roi.tables["slices"].query("kind == 'range'").iloc[-1] for roi in (first, fused)
    )
    changes = ", ".join(
        f"{title} from {number_text(before[key], key)} to {number_text(after[key], key)}"
        for key, title in (("recall", "recall"), ("precision", "precision"), ("ap50", "AP50"))
        if number_text(after[key], key) != number_text(None, key)
    )
    return (
        [f"At {after['slice']}, adding the other ROIs to {first.name} takes {changes}."]
        if changes
        else []
    )
