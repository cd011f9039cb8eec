"""Pictures of the sampled bad cases, and of the worst frames."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.core.geometry import Floats
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.windows import area_px, clip_to
from perfeval.core.settings.outputs import PictureSettings
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.spaces import Space
from perfeval.reporting import drawing
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.case_samples import (
    FALSE,
    FRAMES,
    KINDS,
    MISSED,
    TITLES,
    Choice,
    distance_column,
    sample_cases,
    stored_name,
    worst_frames,
)
from perfeval.reporting.page import Picture
from perfeval.reporting.picture_names import file_safe, range_name
from perfeval.reporting.plain_words import error_title
from perfeval.reporting.surroundings import Surroundings, record_boxes

KEY_3D = "solid green: label, dashed orange: prediction, cross: front"
KEY_FRAME = "solid green: found, dashed red: missed, dotted yellow: false"
PREDICTED_BOX = [f"pred_{name}" for name in BOX_2D]
AROUND_M = 5  # of a miss or a phantom, as seen from above
INSTANT_PX = 420

Drawn = tuple[list[Image.Image], str, str]  # panels, caption and key


def write_visuals(
    view: ViewAnalysis, settings: PictureSettings, folder: Path
) -> list[tuple[int, Picture]]:
    """Each with its rank."""
    frames = view.outcomes.frames
    folder.mkdir(parents=True, exist_ok=True)
    if not settings.visuals.enabled:
        return []
    around = Surroundings.of(view) if view.protocol.space is Space.GROUND else None
    instant_of_frame = around.instants.of_frame if around else np.arange(len(frames))
    by_frame = defaultdict(list)
    for choice in (
        *worst_frames(view, instant_of_frame, settings.visuals.frames),
        *(choice for kind in KINDS for choice in sample_cases(view, kind, settings)),
    ):
        by_frame[choice.sample_index].append(choice)

    pictures: dict[object, tuple[int, Picture]] = {}
    for sample_index, choices in by_frame.items():
        frame = frames.iloc[sample_index]
        painter = _Painter(view, around, sample_index, frame, drawing.frame_image(frame))
        for choice in choices:
            panels, caption, key = painter.draw(choice)
            name = f"{choice.rank:03d}_{file_safe(frame['frame_name'])}_{choice.cases.index[0]}.jpg"
            path = folder / stored_name(view, choice.kind) / choice.folder / name
            drawing.save_picture(path, panels, [caption, key])
            caption = f"{caption} · {title_of(view)} · {frame['frame_name']}"
            picture = Picture(path, caption, _facets(view, choice))
            # A picture stands for its first case, and one that two samples drew is shown once.
            pictures.setdefault((choice.kind, choice.cases.index[0]), (choice.rank, picture))
    return list(pictures.values())


def _distance_m(view: ViewAnalysis, case: pd.Series) -> float:
    return float(case[distance_column(view, case.index)])


def _facets(view: ViewAnalysis, choice: Choice) -> dict[str, str]:
    facets, case = {"view": view.name, "error": TITLES[choice.kind]}, choice.cases.iloc[0]
    if choice.kind != FRAMES:
        facets["class"] = case["cls_name"]
        facets["range"] = range_name(_distance_m(view, case), view.outcomes.settings.bins)
    if "error_kind" in case:
        facets["kind"] = case["error_kind"]
    return facets


@dataclass(frozen=True)
class _Confused:
    """The other side of a class error: a missed label's detection, or a false detection's label."""

    cls_name: str
    boxes: Floats
    solid: Boxes3D
    pen: drawing.Pen


def _overlaps(boxes: Floats, box: Floats) -> Floats:
    shared_px = area_px(clip_to(boxes, box.repeat(len(boxes), axis=0))[0])
    return shared_px / (area_px(boxes) + area_px(box) - shared_px)


def _name_both(canvas: drawing.Canvas, box: Floats, *names: tuple[str, drawing.Pen]) -> None:
    """One above the other, over the box, or in it if the picture ends there."""
    line = drawing.CAPTION_LINE_PX / canvas.scale[1]
    bottom = max(box[1], canvas.view[1] + len(names) * line)
    for place, (text, pen) in enumerate(reversed(names)):
        canvas.text(np.array([box[0], bottom - place * line]), text, pen.colour)


@dataclass(frozen=True)
class _Painter:
    """Of the pictures on one frame."""

    view: ViewAnalysis
    around: Surroundings | None  # in a view that matches in metres
    sample_index: int
    frame: pd.Series
    image: Image.Image | None

    def draw(self, choice: Choice) -> Drawn:
        if choice.kind == FRAMES:
            return self.instant(self.around) if self.around else self.whole_frame()
        return self.unmatched(choice) if choice.kind in (MISSED, FALSE) else self.error_3d(choice)

    def on_frame(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["sample_index"] == self.sample_index]

    def solids(self, canvas: drawing.Canvas, layers: list[drawing.Layer], width: int = 2) -> None:
        camera = cameras_of(self.view.outcomes.frames.iloc[[self.sample_index]])
        for boxes, pen in layers:
            canvas.solids(boxes, camera, pen, width)

    def error_3d(self, choice: Choice) -> Drawn:
        cases, case = choice.cases, choice.cases.iloc[0]
        layers = [
            (record_boxes(cases, "gt"), drawing.LABEL),
            (record_boxes(cases, "pred"), drawing.PREDICTION),
        ]
        if self.image is None:
            panels = [drawing.birds_eye(layers, drawing.PANEL_PX)]
        else:
            boxes = floats(cases, [f"gt_{name}" for name in BOX_2D])
            canvas = drawing.close_up(self.image, self.frame, boxes)
            self.solids(canvas, layers)
            panels = [canvas.image, drawing.birds_eye(layers)]
        if choice.kind == "yaw":
            error = f"yaw off by {case['yaw_abs_deg']:.1f}°"
            error += ", and flipped" if case["heading_flipped"] else ""
        elif choice.kind == "horizontal":
            error = f"{case['x_abs_m']:.2f} m off to the side"
        else:
            error = f"{case['z_abs_m']:.2f} m too {'far' if case['z_signed_m'] > 0 else 'near'}"
        if len(cases) > 1:
            error += f" (and {len(cases) - 1} more in this bin)"
        return (
            panels,
            f"{case['cls_name']} at {_distance_m(self.view, case):.0f} m: {error}",
            KEY_3D,
        )

    def unmatched(self, choice: Choice) -> Drawn:
        case, box = choice.cases.iloc[0], floats(choice.cases, BOX_2D)
        solid, pen = (
            boxes_3d(choice.cases),
            drawing.MISSED if choice.kind == MISSED else drawing.FALSE,
        )
        width_px, height_px = drawing.PANEL_PX
        if not solid.known[0]:
            width_px += drawing.BIRDS_EYE_PX[0]
        canvas = drawing.close_up(self.image, self.frame, box, (width_px, height_px))
        panels, layers = [canvas.image], [(solid, pen)]
        other = self.confused_with(choice)
        if other and other.solid.known.any():
            layers.append((other.solid, other.pen))
        if self.around:
            around = self.around.layers(self.view, self.sample_index)
            self.solids(canvas, around, width=1)
            self.solids(canvas, layers[1:])
            self.solids(canvas, layers[:1], width=3)
            panels.append(drawing.birds_eye(layers, others=around, margin_m=AROUND_M))
        else:
            for found in floats(self.on_frame(self.view.records), PREDICTED_BOX):
                canvas.box(found, drawing.FOUND, width=1)
            canvas.box(box[0], pen, width=3)
            if other and len(other.boxes):
                canvas.box(other.boxes[0], other.pen)
            if solid.known[0]:
                panels.append(drawing.birds_eye(layers))
        if other:
            sides = ("label", "model") if choice.kind == MISSED else ("model", "label")
            _name_both(
                canvas,
                box[0],
                (f"{sides[0]}: {case['cls_name']}", pen),
                (f"{sides[1]}: {other.cls_name}", other.pen),
            )
        return panels, self.unmatched_caption(choice, other), KEY_FRAME

    def unmatched_caption(self, choice: Choice, other: _Confused | None) -> str:
        case = choice.cases.iloc[0]
        caption = case["cls_name"]
        if boxes_3d(choice.cases).known[0]:
            caption += f" at {_distance_m(self.view, case):.0f} m"
        caption += f": {TITLES[choice.kind]}"
        if choice.kind == FALSE:
            caption += f" at confidence {case['confidence']:.2f}"
        if other and choice.kind == MISSED:
            return f"{caption}, taken for {other.cls_name}"
        if other:
            place = "on" if case["error_kind"] == "class" else "near"
            return f"{caption}, {place} an object labelled {other.cls_name}"
        if case["error_kind"] != "missed":
            caption += f" ({error_title(case['error_kind'])})"
        return caption

    def confused_with(self, choice: Choice) -> _Confused | None:
        """The match tables name its class, so it is the closest box of that class."""
        outcomes, is_label = self.view.outcomes, choice.kind == MISSED
        source = outcomes.labels if is_label else outcomes.unmatched
        cls_id = int(ints(source.loc[choice.cases.index[:1]], "confused_cls_id")[0])
        if cls_id < 0:
            return None
        rows = self.view.false_positives if is_label else outcomes.labels
        rows = rows[rows["cls_id"] == cls_id]
        frames = ints(rows, "sample_index")
        if self.around:
            instant_of = self.around.instants.of_frame
            rows = rows[instant_of[frames] == instant_of[self.sample_index]]
            here = np.full(len(rows), self.sample_index)
            solids = self.around.moved(boxes_3d(rows), ints(rows, "sample_index"), here)
            offsets_m = solids.center_m - boxes_3d(choice.cases).center_m
            apart = np.hypot(offsets_m[:, 0], offsets_m[:, 2])
        else:
            rows = rows[frames == self.sample_index]
            solids = boxes_3d(rows)
            apart = -_overlaps(floats(rows, BOX_2D), floats(choice.cases, BOX_2D))
        closest = np.argsort(apart, kind="stable")[:1]
        pen = drawing.FALSE
        if not is_label:
            pen = drawing.FOUND if rows["found_at_conf"].iloc[closest].any() else drawing.MISSED
        boxes = floats(rows, BOX_2D)[closest]
        return _Confused(outcomes.taxonomy.names[cls_id], boxes, solids[closest], pen)

    def whole_frame(self) -> Drawn:
        canvas, counts = drawing.whole_frame(self.image, self.frame), []
        canvas.box(self.view.outcomes.windows[self.sample_index], drawing.WINDOW, width=1)
        for rows, columns, pen in (
            (self.view.false_positives, BOX_2D, drawing.FALSE),
            (self.view.records, PREDICTED_BOX, drawing.FOUND),
            (self.view.misses, BOX_2D, drawing.MISSED),
        ):
            boxes = floats(self.on_frame(rows), columns)
            counts.append(len(boxes))
            for box in boxes:
                canvas.box(box, pen)
        return [canvas.image], _tally(*counts), KEY_FRAME

    def instant(self, around: Surroundings) -> Drawn:
        """The camera with the most errors, and all cameras from above."""
        width_px = drawing.FRAME_WIDTH_PX - INSTANT_PX
        canvas = drawing.whole_frame(self.image, self.frame, width_px)
        self.solids(canvas, around.layers(self.view, self.sample_index), width=1)
        front = int(around.front[self.sample_index])
        layers = around.layers(self.view, front)
        above = drawing.birds_eye(layers, (INSTANT_PX, INSTANT_PX), with_camera=True)
        caption = _tally(*(len(boxes.yaw_rad) for boxes, _ in layers))
        instant_of = around.instants.of_frame
        if (count := (instant_of == instant_of[front]).sum()) > 1:
            shown, ahead = self.view.outcomes.frames["camera"].iloc[[self.sample_index, front]]
            caption += f" in {count} cameras. Left: {shown}. From above, {ahead} looks up"
        return [canvas.image, above], caption, KEY_FRAME


def _tally(false: int, found: int, missed: int) -> str:
    return f"{found} found, {missed} missed, {false} false"
