"""Identity switches before and after, and a clip of one scene."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from perfeval.core.sequences import sequences
from perfeval.core.tables import BOX_2D, floats
from perfeval.pipeline.tracking import Tracking
from perfeval.reporting import drawing
from perfeval.reporting.gallery_totals import range_names, totals_of
from perfeval.reporting.page import Clip, Gallery, Picture
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.regression_pictures import PANEL_PX

TRACK_COLOURS = [
    "#ff5c5c",
    "#ffb02e",
    "#fff04a",
    "#6bf06b",
    "#3fe0e0",
    "#6aa8ff",
    "#c78bff",
    "#ff85d0",
]
CLIP_WIDTH_PX, MIN_CLIP_FRAME_MS, CLIP_QUALITY = 800, 100, 60
LABEL = drawing.Pen("#ffffff", 5)
FACETS = ["class", "range"]


def _draw_tracks(canvas: drawing.Canvas, tracks: pd.DataFrame) -> None:
    for box, track_id in zip(floats(tracks, BOX_2D), tracks["track_id"], strict=True):
        colour = TRACK_COLOURS[zlib.crc32(track_id.encode()) % len(TRACK_COLOURS)]
        canvas.box(box, drawing.Pen(colour), track_id[:8])


def switch_gallery(
    tracking: Tracking, events: pd.DataFrame, count: int, folder: Path
) -> Iterator[Gallery]:
    switches = events[events["event"] == "switch"]
    if switches.empty:
        return
    ranges = range_names(switches["z"], tracking.inputs.config.bins)
    switches = switches.assign(range=ranges, **{"class": switches["cls_name"]})
    rest = (
        "The nearest are drawn, and first those that have an image. identity_events.csv has all,"
        " and switch_pictures= draws more."
    )
    pictures = _write_switches(tracking, switches, count, folder)
    yield Gallery(pictures, totals_of(switches[FACETS]), "switches", [rest])


def _write_switches(
    tracking: Tracking, switches: pd.DataFrame, count: int, folder: Path
) -> list[Picture]:
    """The nearest first, of those that have an image if any have."""
    frames, labels, tracks = tracking.inputs.dataset.frames, tracking.labels, tracking.scored.tracks
    paths = frames["image_path"].fillna("")
    blank = [not Path(paths.iloc[index]).is_file() for index in switches["sample_index"]]
    pictures = []
    for rank, event in enumerate(
        switches.assign(blank=blank).sort_values(["blank", "z"]).head(count).to_dict("records")
    ):
        panels = []
        for index, track_id in (
            (event["before_index"], event["before_track_id"]),
            (event["sample_index"], event["track_id"]),
        ):
            box = floats(
                labels[
                    (labels["sample_index"] == index) & (labels["track_id"] == event["object_id"])
                ],
                BOX_2D,
            )
            canvas = drawing.close_up(
                drawing.frame_image(frames.iloc[index]), frames.iloc[index], box, PANEL_PX
            )
            canvas.box(box[0], LABEL, width=1)
            _draw_tracks(
                canvas, tracks[(tracks["sample_index"] == index) & (tracks["track_id"] == track_id)]
            )
            panels.append(canvas.image)
        caption = (
            f"{event['cls_name']}: track {event['before_track_id']} becomes {event['track_id']}"
        )
        path = folder / "switches" / f"{rank:03d}_{file_safe(event['frame_name'])}.jpg"
        drawing.save_picture(
            path, panels, [caption, "left: before, right: after. dashed white: label, solid: track"]
        )
        facets = {name: event[name] for name in FACETS}
        pictures.append(Picture(path, f"{event['frame_name']} · {caption}", facets))
    return pictures


def write_clip(tracking: Tracking, scene: str, count: int, folder: Path) -> Clip:
    """The scene's first frames, in the camera that has the most labels."""
    frames, tracks = tracking.inputs.dataset.frames, tracking.scored.tracks
    cameras = (sequence for *_, sequence in sequences(frames[frames["scene"] == scene]))
    whole = max(cameras, key=lambda rows: tracking.labels["sample_index"].isin(rows.index).sum())
    shown = whole.head(count)
    stills = []
    for index, frame in shown.iterrows():
        canvas = drawing.whole_frame(drawing.frame_image(frame), frame, CLIP_WIDTH_PX)
        for box in floats(tracking.labels[tracking.labels["sample_index"] == index], BOX_2D):
            canvas.box(box, LABEL, width=1)
        _draw_tracks(canvas, tracks[tracks["sample_index"] == index])
        stills.append(drawing.captioned([canvas.image], [frame["frame_name"]]))
    step_ms = max(MIN_CLIP_FRAME_MS, shown["time_s"].diff().fillna(0).max() * 1000)
    (folder / "worst_scene").mkdir(parents=True, exist_ok=True)
    stills = [still.resize(stills[0].size) for still in stills]
    stills[0].save(
        folder / "worst_scene.webp",
        save_all=True,
        append_images=stills[1:],
        duration=int(step_ms),
        loop=0,
        quality=60,
        method=0,
    )
    # A browser cannot pause that file, so the page plays single frames.
    paths = [folder / "worst_scene" / f"{number:03d}.jpg" for number in range(len(stills))]
    for still, path in zip(stills, paths, strict=True):
        still.save(path, quality=CLIP_QUALITY)
    part = "All" if len(shown) == len(whole) else f"The first {len(shown)} of the"
    return Clip(
        paths,
        step_ms,
        f"{part} {len(whole):,} frames of {scene}, the scene with the lowest IDF1. A box's colour"
        " and number are its track's, and a label is dashed and white. A frame without an image is"
        " grey.",
    )
