"""Pictures of a bounded, seeded sample of the bad cases, and of the worst frames."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import BOX_2D, CENTER, SIZE, boxes_3d, floats
from perfeval.evaluation.analysis import RoiAnalysis
from perfeval.evaluation.buckets import BadCase, bad_case_kinds
from perfeval.evaluation.selections import range_slices
from perfeval.reporting import drawing
from perfeval.reporting.page import Picture

TITLES = {
    "yaw": "yaw",
    "horizontal": "lateral (x)",
    "vertical": "depth (z)",
    "2d_false_negative": "missed",
    "2d_false_positive": "false positive",
}
KEY_3D = "solid green: label, dashed orange: prediction, cross: front"
KEY_FRAME = "solid green: found, dashed red: missed, dotted yellow: false"


@dataclass(frozen=True)
class Choice:
    """Cases of one frame that share a picture."""

    kind: str
    folder: str
    rank: int  # galleries show the lowest first
    cases: pd.DataFrame


def write_visuals(roi: RoiAnalysis, folder: Path) -> list[tuple[int, Picture]]:
    outcomes, config = roi.outcomes, roi.outcomes.config
    folder.mkdir(parents=True, exist_ok=True)
    if not config.visuals.enabled:
        return []
    by_frame = defaultdict(list)
    for choice in (
        *_worst_frames(roi),
        *(own for kind in TITLES for own in sample_cases(roi, kind)),
    ):
        by_frame[int(choice.cases["sample_index"].iloc[0])].append(choice)

    pictures: dict[object, tuple[int, Picture]] = {}
    for sample_index, choices in by_frame.items():
        frame = outcomes.frames.iloc[sample_index]
        image = drawing.frame_image(frame)
        for choice in choices:
            draw = (
                _frame
                if choice.kind == "frames"
                else _flat
                if choice.kind.startswith("2d")
                else _solid
            )
            panels, caption, key = draw(roi, choice, frame, image)
            name = f"{choice.rank:03d}_{file_safe(frame['frame_name'])}_{choice.cases.index[0]}.jpg"
            path = folder / choice.kind / choice.folder / name
            drawing.save_picture(path, panels, [caption, key])
            picture = Picture(
                path, f"{roi.name} · {frame['frame_name']} · {caption}", _facets(roi, choice)
            )
            # A case that two samples drew is shown once.
            pictures.setdefault((choice.kind, *choice.cases.index), (choice.rank, picture))
    return list(pictures.values())


def file_safe(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)[-60:]


def sample_cases(roi: RoiAnalysis, kind: str) -> Iterator[Choice]:
    config, cases = roi.outcomes.config, roi.tables[f"bad_cases_{kind}"]
    rng, visuals = np.random.default_rng([config.seed, list(TITLES).index(kind)]), config.visuals

    def drawn(rows: Any, count: int) -> np.ndarray:
        return np.sort(rng.choice(rows, min(count, len(rows)), replace=False))

    groups = {
        "worst": np.arange(min(visuals.worst, len(cases))),
        "overall": drawn(np.arange(len(cases)), visuals.overall),
    }
    for cls_id, rows in cases.groupby("cls_id").indices.items():
        groups[f"class/{cls_id}_{file_safe(cases['cls_name'].iloc[rows[0]])}"] = drawn(
            rows, visuals.per_class
        )
    for folder, rows in groups.items():
        first = 0 if folder == "worst" else visuals.worst
        yield from (
            Choice(kind, folder, first + n, cases.iloc[[row]]) for n, row in enumerate(rows)
        )

    if bad_case := bad_case_kinds(config).get(kind):
        for name, rows in _error_bins(cases, bad_case, config).items():
            kept = cases.iloc[drawn(rows, config.error_bin_badcases)]
            frames = kept["sample_index"].value_counts().index[: config.error_bin_samples_per_bin]
            for n, frame in enumerate(frames):
                yield Choice(
                    kind,
                    f"error_bin/{name}",
                    visuals.worst + n,
                    kept[kept["sample_index"] == frame],
                )


def _error_bins(cases: pd.DataFrame, kind: BadCase, config: AnalyzeConfig) -> dict[str, np.ndarray]:
    visuals = config.visuals
    width, unit = (
        (visuals.yaw_bin_deg, "deg") if kind.name == "yaw" else (visuals.position_bin_m, "m")
    )
    last = kind.threshold // width + visuals.error_bins - 1
    bins = np.minimum(floats(cases, kind.column) // width, last)
    return {
        (
            f"ge{n * width:g}{unit}" if n == last else f"{n * width:g}-{(n + 1) * width:g}{unit}"
        ): np.flatnonzero(bins == n)
        for n in np.unique(bins)
    }


def _worst_frames(roi: RoiAnalysis) -> Iterator[Choice]:
    wrong = [
        roi.tables[f"bad_cases_2d_false_{side}"]["sample_index"]
        for side in ("negative", "positive")
    ]
    counts = np.bincount(np.concatenate(wrong), minlength=len(roi.outcomes.frames))
    for rank, frame in enumerate(
        np.argsort(-counts, kind="stable")[: roi.outcomes.config.visuals.frames]
    ):
        if counts[frame]:
            yield Choice("frames", "", rank, pd.DataFrame({"sample_index": [frame]}, [frame]))


def range_name(depth_m: float, config: AnalyzeConfig) -> str:
    return next(
        (name for name, (low, high) in range_slices(config.bins).items() if low <= depth_m < high),
        "unknown",
    )


def _facets(roi: RoiAnalysis, choice: Choice) -> dict[str, str]:
    facets = {"ROI": roi.name, "error": TITLES.get(choice.kind, "worst frame")}
    if choice.kind == "frames":
        return facets
    case = choice.cases.iloc[0]
    depth_m = case["z"] if "z" in case else case["gt_z_m"]
    facets |= {"class": case["cls_name"], "range": range_name(depth_m, roi.outcomes.config)}
    return facets | ({"kind": case["error_kind"]} if "error_kind" in case else {})


def record_boxes(records: pd.DataFrame, side: str) -> Boxes3D:
    center_m, size_m = (
        floats(records, [f"{side}_{name}_m" for name in names]) for names in (CENTER, SIZE)
    )
    return Boxes3D(center_m, size_m, np.radians(floats(records, f"{side}_yaw_deg")))


Drawn = tuple[list[Image.Image], str, str]


def _solid(roi: RoiAnalysis, choice: Choice, frame: pd.Series, image: Image.Image | None) -> Drawn:
    cases, case = choice.cases, choice.cases.iloc[0]
    layers = [
        (record_boxes(cases, "gt"), drawing.LABEL),
        (record_boxes(cases, "pred"), drawing.PREDICTION),
    ]
    if image is None:
        panels = [drawing.birds_eye(layers, drawing.PANEL_PX)]
    else:
        canvas = drawing.close_up(image, frame, floats(cases, [f"gt_{name}" for name in BOX_2D]))
        for boxes, pen in layers:
            canvas.solids(boxes, frame, pen)
        panels = [canvas.image, drawing.birds_eye(layers)]
    error = {
        "yaw": f"yaw off by {case['yaw_abs_deg']:.1f}°"
        + ", and flipped" * bool(case["heading_flipped"]),
        "horizontal": f"lateral (x) off by {case['x_abs_m']:.2f} m",
        "vertical": f"depth (z) {case['z_abs_m']:.2f} m too"
        f" {'far' if case['z_signed_m'] > 0 else 'near'}",
    }[choice.kind]
    others = f" (and {len(cases) - 1} more in this bin)" * (len(cases) > 1)
    return panels, f"{case['cls_name']} at {case['gt_z_m']:.0f} m: {error}{others}", KEY_3D


def _flat(roi: RoiAnalysis, choice: Choice, frame: pd.Series, image: Image.Image | None) -> Drawn:
    case, missed = choice.cases.iloc[0], choice.kind == "2d_false_negative"
    solid, pen = boxes_3d(choice.cases), drawing.MISSED if missed else drawing.FALSE
    size = (
        drawing.PANEL_PX
        if solid.known[0]
        else (drawing.PANEL_PX[0] + drawing.BIRDS_EYE_PX[0], drawing.PANEL_PX[1])
    )
    canvas = drawing.close_up(image, frame, floats(choice.cases, BOX_2D), size)
    records = roi.records[roi.records["sample_index"] == case["sample_index"]]
    for box in floats(records, [f"pred_{name}" for name in BOX_2D]):
        canvas.box(box, drawing.FOUND, width=1)
    canvas.box(floats(choice.cases, BOX_2D)[0], pen, width=3)
    panels = [canvas.image, drawing.birds_eye([(solid, pen)])] if solid.known[0] else [canvas.image]
    where = f" at {case['z']:.0f} m" if solid.known[0] else ""
    what = "missed" if missed else f"false positive at confidence {case['confidence']:.2f}"
    why = "" if case["error_kind"] == "missed" else f" ({case['error_kind'].replace('_', ' ')})"
    return panels, f"{case['cls_name']}{where}: {what}{why}", KEY_FRAME


def _frame(roi: RoiAnalysis, choice: Choice, frame: pd.Series, image: Image.Image | None) -> Drawn:
    sample_index = choice.cases.index[0]
    canvas, counts = drawing.whole_frame(image, frame), []
    canvas.box(roi.outcomes.windows[sample_index], drawing.WINDOW, width=1)
    for rows, columns, pen in (
        (roi.tables["bad_cases_2d_false_positive"], BOX_2D, drawing.FALSE),
        (roi.records, [f"pred_{name}" for name in BOX_2D], drawing.FOUND),
        (roi.tables["bad_cases_2d_false_negative"], BOX_2D, drawing.MISSED),
    ):
        boxes = floats(rows[rows["sample_index"] == sample_index], columns)
        counts.append(len(boxes))
        for box in boxes:
            canvas.box(box, pen)
    return [canvas.image], f"{counts[1]} found, {counts[2]} missed, {counts[0]} false", KEY_FRAME
