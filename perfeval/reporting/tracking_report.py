"""The output folder of `track`."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.core.sequences import Sequences
from perfeval.core.settings.commands import TrackConfig
from perfeval.core.tables import ints
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.tracking.pooling import COUNTS_FILE
from perfeval.pipeline.analysis import describe
from perfeval.pipeline.benchmarks import BenchmarkScores
from perfeval.pipeline.exports import write_exports
from perfeval.pipeline.tracking import Tracking
from perfeval.reporting.benchmark_report import write_benchmarks
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.tracking_page import tracking_page
from perfeval.store.folder import write_summary
from perfeval.store.scored_run import store_inputs


def measures_table(measures: list[Measure]) -> pd.DataFrame:
    return pd.DataFrame(
        {"kind": measure.kind, "name": measure.name, **measure.figures} for measure in measures
    )


def write_tracking(
    tracking: Tracking, benchmarks: BenchmarkScores, config: TrackConfig, out: Path, run_id: str
) -> None:
    inputs, scored = tracking.inputs, tracking.scored
    table, events = measures_table(scored.measures), _named_events(tracking)
    by_kind = {
        kind: {measure.name: measure.figures for measure in scored.measures if measure.kind == kind}
        for kind in table["kind"][1:].unique()
    }
    content = {
        "checks": [asdict(check) for check in tracking.checks],
        "conventions": [asdict(finding) for finding in tracking.conventions],
        **describe(inputs),
        "tracker": config.tracker,
        "space": tracking.space,
        "overall": scored.measures[0].figures,
        "ceiling": tracking.ceiling and tracking.ceiling.measures[0].figures,
        **by_kind,
        **benchmarks.summary,
    }
    write_summary(out, "track", run_id, content)
    store_inputs(out, inputs)
    write_benchmarks(benchmarks, out)
    scored.counts.to_parquet(out / COUNTS_FILE)
    write_csvs(out, {"tracking_metrics": table, "identity_events": events})
    _write_motchallenge(tracking, out / "tracks")

    tracking_page(tracking, benchmarks, table, events, config, out, run_id).write(
        out / "report.html"
    )
    write_exports(benchmarks.entry, config, out, tracks=True)


def _named_events(tracking: Tracking) -> pd.DataFrame:
    frames, names = tracking.inputs.dataset.frames, tracking.inputs.taxonomy.names
    labels = tracking.labels[["sample_index", "track_id", "cls_id", "z"]].rename(
        columns={"track_id": "object_id"}
    )
    events = tracking.scored.events.astype(
        {"sample_index": int, "before_index": int, "object_id": "str"}
    ).merge(labels)
    places = frames.iloc[ints(events, "sample_index")].reset_index(drop=True)
    return pd.concat(
        [
            events[["event"]],
            places[["scene", "camera", "frame_name"]],
            events.drop(columns="event"),
        ],
        axis=1,
    ).assign(
        before_frame_name=frames["frame_name"].array[ints(events, "before_index")],
        cls_name=[names[cls_id] for cls_id in events["cls_id"]],
    )


def _write_motchallenge(tracking: Tracking, folder: Path) -> None:
    """Frames, ids and pixels all count from 1. frames.csv says which frame each number is."""
    folder.mkdir()
    tracks, index = tracking.scored.tracks, []
    frames = tracking.inputs.dataset.frames
    sequences = Sequences(frames)
    steps = sequences.steps_of(tracks)
    for number, ((scene, camera), indexes, rows) in enumerate(
        zip(sequences.names, sequences.frames, sequences.rows_of(tracks), strict=True)
    ):
        name = f"{number:04d}_{file_safe(scene)}_{file_safe(camera)}.txt"
        boxes = tracks.iloc[rows]
        numeric = boxes["track_id"].str.fullmatch(r"[1-9]\d{0,8}").all()
        lines = pd.DataFrame(
            {
                "frame": steps[rows] + 1,
                "id": boxes["track_id"] if numeric else pd.factorize(boxes["track_id"])[0] + 1,
                "left": boxes["x1"] + 1,
                "top": boxes["y1"] + 1,
                "width": boxes["x2"] - boxes["x1"],
                "height": boxes["y2"] - boxes["y1"],
                "confidence": boxes["confidence"],
            }
        ).assign(x=-1, y=-1, z=-1)
        lines.sort_values("frame", kind="stable").to_csv(
            folder / name, header=False, index=False, float_format="%.4f"
        )
        frame_names = frames["frame_name"].iloc[indexes]
        index += [(name, place, frame_name) for place, frame_name in enumerate(frame_names, 1)]
    write_csvs(folder, {"frames": pd.DataFrame(index, columns=["file", "frame", "frame_name"])})
