"""The output folder of `track`."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.core.settings.commands import TrackConfig
from perfeval.core.tables import ints
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.resampling import interval
from perfeval.evaluation.tracking.pooling import COUNTS_FILE
from perfeval.pipeline.analysis import describe
from perfeval.pipeline.tracking import Tracking, sequences
from perfeval.reporting.analysis_report import facts
from perfeval.reporting.bad_cases import file_safe
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import (
    Block,
    Cell,
    Gallery,
    Page,
    Table,
    figure_cell,
    table_of,
    term_cell,
)
from perfeval.reporting.tracking_pictures import write_clip, write_switches
from perfeval.store.folder import store_inputs, write_summary

SHOWN = [
    "num_objects",
    "hota",
    "idf1",
    "mota",
    "motp",
    "num_switches",
    "num_fragmentations",
    "num_misses",
    "num_false_positives",
]
SPACES = {
    "world": "The tracker worked in the world frame, with the car's own motion taken out.",
    "camera": "There are no ego poses, so the tracker worked in the camera frame.",
    "image": "The tracks were made in the image.",
}


def measures_table(measures: list[Measure]) -> pd.DataFrame:
    return pd.DataFrame({"kind": own.kind, "name": own.name, **own.figures} for own in measures)


def headline_table(tracking: Tracking, level: float) -> Table:
    columns = {"Predictions": tracking.scored, "Ceiling: the labels' own boxes": tracking.ceiling}
    overall = {name: own.measures[0] for name, own in columns.items() if own}
    rows = [
        [
            term_cell(key),
            *(
                figure_cell(
                    key, own.figures[key], *interval(own.draws[key], own.scene_count, level)
                )
                for own in overall.values()
            ),
        ]
        for key in tracking.scored.measures[0].draws
    ]
    return Table([Cell("Metric"), *map(Cell, overall)], rows)


def write_tracking(tracking: Tracking, config: TrackConfig, out: Path, run_id: str) -> None:
    inputs, scored = tracking.inputs, tracking.scored
    table, events = measures_table(scored.measures), _named_events(tracking)
    by_kind = {
        kind: {own.name: own.figures for own in scored.measures if own.kind == kind}
        for kind in table["kind"][1:].unique()
    }
    content = {
        "checks": [asdict(check) for check in tracking.checks],
        **describe(inputs),
        "tracker": config.tracker,
        "space": tracking.space,
        "overall": scored.measures[0].figures,
        "ceiling": tracking.ceiling and tracking.ceiling.measures[0].figures,
        **by_kind,
    }
    write_summary(out, "track", run_id, content)
    store_inputs(out, inputs)
    scored.counts.to_parquet(out / COUNTS_FILE)
    write_csvs(out, {"tracking_metrics": table, "identity_events": events})
    _write_motchallenge(tracking, out / "tracks")

    scenes = table[(table["kind"] == "scene") & (table["num_objects"] > 0)].sort_values("idf1")
    draws = config.visuals.enabled
    switches = write_switches(tracking, events, config.switch_pictures * draws, out / "visuals")
    clip = (
        write_clip(tracking, scenes["name"].iloc[0], config.clip_frames, out / "visuals")
        if draws and config.clip_frames > 0
        else None
    )

    def by(kind: str) -> list[Block]:
        rows = scenes if kind == "scene" else table[table["kind"] == kind]
        return [table_of(rows.rename(columns={"name": kind}), [kind, *SHOWN])]

    ceiling = (
        " What the ceiling loses is the tracker's fault; the gap below it is the detector's."
        * bool(tracking.ceiling)
    )
    sections: dict[str, list[Block]] = {
        "Headline": [
            headline_table(tracking, config.bootstrap.level),
            SPACES[tracking.space] + ceiling,
        ],
        "Conditions": by("condition") + by("camera") * (len(by_kind["camera"]) > 1),
        "Classes": by("class"),
        "The worst scene": [[clip]] if clip else [],
        "Identity switches": [Gallery(switches)] if switches else [],
        "Scenes": by("scene"),
    }
    banner = " ".join(
        own.detail
        for own in tracking.checks
        if own.status == "fail"
        or (own.status == "warn" and own.name in ("generated_data", "track_resets"))
    )
    page_facts = {"Tracker": config.tracker, **facts(inputs, run_id)}
    Page(f"Tracking: {inputs.title}", page_facts, sections, tracking.checks, banner).write(
        out / "report.html"
    )


def _named_events(tracking: Tracking) -> pd.DataFrame:
    frames, names = tracking.inputs.dataset.frames, tracking.inputs.taxonomy.names
    labels = tracking.labels[["sample_index", "track_id", "cls_id", "z"]].rename(
        columns={"track_id": "object_id"}
    )
    events = tracking.scored.events.astype(
        {"sample_index": int, "before_index": int, "object_id": "str"}
    ).merge(labels)
    own = frames.iloc[ints(events, "sample_index")].reset_index(drop=True)
    return pd.concat(
        [events[["event"]], own[["scene", "camera", "frame_name"]], events.drop(columns="event")],
        axis=1,
    ).assign(
        before_frame_name=frames["frame_name"].array[ints(events, "before_index")],
        cls_name=[names[cls_id] for cls_id in events["cls_id"]],
    )


def _write_motchallenge(tracking: Tracking, folder: Path) -> None:
    """Frames, ids and pixels all count from 1. frames.csv says which frame each number is."""
    folder.mkdir()
    tracks, index = tracking.scored.tracks, []
    for number, (scene, camera, frames) in enumerate(sequences(tracking.inputs.dataset.frames)):
        name = f"{number:04d}_{file_safe(scene)}_{file_safe(camera)}.txt"
        own = tracks[tracks["sample_index"].isin(frames.index)]
        numeric = own["track_id"].str.fullmatch(r"[1-9]\d{0,8}").all()
        lines = pd.DataFrame(
            {
                "frame": frames.index.get_indexer(pd.Index(own["sample_index"])) + 1,
                "id": own["track_id"] if numeric else pd.factorize(own["track_id"])[0] + 1,
                "left": own["x1"] + 1,
                "top": own["y1"] + 1,
                "width": own["x2"] - own["x1"],
                "height": own["y2"] - own["y1"],
                "confidence": own["confidence"],
            }
        ).assign(x=-1, y=-1, z=-1)
        lines.sort_values("frame", kind="stable").to_csv(
            folder / name, header=False, index=False, float_format="%.4f"
        )
        index += [
            (name, place, frame_name) for place, frame_name in enumerate(frames["frame_name"], 1)
        ]
    write_csvs(folder, {"frames": pd.DataFrame(index, columns=["file", "frame", "frame_name"])})
