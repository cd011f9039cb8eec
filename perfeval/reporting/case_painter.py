"""What the picture of a bad case, or of a whole frame, shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.windows import area_px, clip_to
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.spaces import Space
from perfeval.io.images import Pixels
from perfeval.reporting import drawing
from perfeval.reporting.case_samples import FALSE, FRAMES, MISSED, TITLES, Choice, distance_m
from perfeval.reporting.photos import Shot
from perfeval.reporting.plain_words import error_title
from perfeval.reporting.shapes import Shapes
from perfeval.reporting.surroundings import Surroundings, instants_of_frames

KEY_3D = "solid green: label, dashed orange: prediction, cross: front"
KEY_FRAME = "solid green: found, dashed red: missed, dotted yellow: false"
AROUND_M = 5  # of a miss or a phantom, as seen from above
INSTANT_PX = 420
CROWD, SHOWN_OF_CROWD = 200, 20  # boxes: more would bury the one that a close-up is about

Drawn = tuple[list[Image.Image], str, str]  # panels, caption and key


class ViewShapes:
    """A view's objects at the instants of some frames."""

    def __init__(self, view: ViewAnalysis, frames: Ints) -> None:
        self.view, self.instant_of = view, instants_of_frames(view)
        self.around = Surroundings.of(view) if view.protocol.space is Space.GROUND else None
        self._is_wanted: Mask = np.isin(self.instant_of, self.instant_of[frames])
        self.by_pen = {
            drawing.FALSE: Shapes.on_frames(view.false_positives, self._is_wanted),
            drawing.FOUND: Shapes.on_frames(view.records, self._is_wanted, "pred"),
            drawing.MISSED: Shapes.on_frames(view.misses, self._is_wanted),
        }

    @cached_property
    def labels(self) -> Shapes:
        return Shapes.on_frames(self.view.outcomes.labels, self._is_wanted)

    def at(self, shapes: Shapes, frame: int) -> Shapes:
        """Those of the frame's instant."""
        return shapes[self.instant_of[shapes.frames] == self.instant_of[frame]]

    def seen_from(self, shapes: Shapes, frame: int) -> Boxes3D:
        if self.around is None:
            return shapes.solids
        return self.around.moved(shapes.solids, shapes.frames, np.full(len(shapes), frame))

    def layers(self, frame: int) -> list[drawing.Layer]:
        """The false, the found and the missed of the frame's instant, in that frame."""
        return [
            (self.seen_from(self.at(shapes, frame), frame), pen)
            for pen, shapes in self.by_pen.items()
        ]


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


def _nearest(distances: Floats) -> tuple[Mask, str]:
    """Which boxes a close-up shows, and what its key says if those are not all."""
    if len(distances) <= CROWD:
        return np.ones(len(distances), bool), ""
    is_shown = np.argsort(np.argsort(distances, kind="stable")) < SHOWN_OF_CROWD
    return is_shown, f". The nearest {SHOWN_OF_CROWD} of {len(distances):,} boxes"


def _around(layers: list[drawing.Layer], solid: Boxes3D) -> tuple[list[drawing.Layer], str]:
    centers_m = [boxes.center_m for boxes, _ in layers]
    is_shown, remark = _nearest(np.linalg.norm(np.vstack(centers_m) - solid.center_m, axis=1))
    by_layer = np.split(is_shown, np.cumsum(list(map(len, centers_m)))[:-1])
    return [(boxes[rows], pen) for (boxes, pen), rows in zip(layers, by_layer, strict=True)], remark


def _name_both(canvas: drawing.Canvas, box: Floats, *names: tuple[str, drawing.Pen]) -> None:
    """One above the other, over the box, or in it if the picture ends there."""
    line = drawing.CAPTION_LINE_PX / canvas.scale[1]
    bottom = max(box[1], canvas.view[1] + len(names) * line)
    for place, (text, pen) in enumerate(reversed(names)):
        canvas.text(np.array([box[0], bottom - place * line]), text, pen.colour)


@dataclass(frozen=True)
class Painter:
    """Of the pictures on one frame."""

    shapes: ViewShapes
    shot: Shot
    image: Pixels | None

    @property
    def view(self) -> ViewAnalysis:
        return self.shapes.view

    @cached_property
    def layers(self) -> list[drawing.Layer]:
        return self.shapes.layers(self.shot.index)

    def draw(self, choice: Choice) -> Drawn:
        if choice.kind == FRAMES:
            return self.instant(self.shapes.around) if self.shapes.around else self.whole_frame()
        return self.unmatched(choice) if choice.kind in (MISSED, FALSE) else self.error_3d(choice)

    def boxes(self, pen: drawing.Pen) -> Floats:
        shapes = self.shapes.by_pen[pen]
        boxes: Floats = shapes.boxes[shapes.frames == self.shot.index]
        return boxes

    def solids(self, canvas: drawing.Canvas, layers: list[drawing.Layer], width: int = 2) -> None:
        for boxes, pen in layers:
            canvas.solids(boxes, self.shot.camera, pen, width)

    def error_3d(self, choice: Choice) -> Drawn:
        cases, case = choice.cases, choice.cases[0]
        labels, predictions = (Shapes.of_rows(cases, side) for side in ("gt", "pred"))
        layers = [(labels.solids, drawing.LABEL), (predictions.solids, drawing.PREDICTION)]
        if self.image is None:
            panels = [drawing.birds_eye(layers, drawing.PANEL_PX)]
        else:
            canvas = drawing.close_up(self.image, self.shot.row, labels.boxes)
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
        return panels, f"{case['cls_name']} at {distance_m(self.view, case):.0f} m: {error}", KEY_3D

    def unmatched(self, choice: Choice) -> Drawn:
        shape = Shapes.of_rows(choice.cases)
        box, solid = shape.boxes, shape.solids
        pen = drawing.MISSED if choice.kind == MISSED else drawing.FALSE
        width_px, height_px = drawing.PANEL_PX
        if not solid.known[0]:
            width_px += drawing.BIRDS_EYE_PX[0]
        canvas = drawing.close_up(self.image, self.shot.row, box, (width_px, height_px))
        panels, layers = [canvas.image], [(solid, pen)]
        other = self.confused_with(choice, shape)
        if other and other.solid.known.any():
            layers.append((other.solid, other.pen))
        if self.shapes.around:
            around, remark = _around(self.layers, solid)
            self.solids(canvas, around, width=1)
            self.solids(canvas, layers[1:])
            self.solids(canvas, layers[:1], width=3)
            panels.append(drawing.birds_eye(layers, others=around, margin_m=AROUND_M))
        else:
            found = self.boxes(drawing.FOUND)
            is_shown, remark = _nearest(np.abs(found - box).sum(axis=1))
            canvas.boxes(found[is_shown], drawing.FOUND, width=1)
            canvas.boxes(box, pen, width=3)
            if other:
                canvas.boxes(other.boxes, other.pen)
            if solid.known[0]:
                panels.append(drawing.birds_eye(layers))
        if other:
            sides = ("label", "model") if choice.kind == MISSED else ("model", "label")
            _name_both(
                canvas,
                box[0],
                (f"{sides[0]}: {choice.cases[0]['cls_name']}", pen),
                (f"{sides[1]}: {other.cls_name}", other.pen),
            )
        return panels, self.unmatched_caption(choice, shape, other), KEY_FRAME + remark

    def unmatched_caption(self, choice: Choice, shape: Shapes, other: _Confused | None) -> str:
        case = choice.cases[0]
        caption = case["cls_name"]
        if shape.solids.known[0]:
            caption += f" at {distance_m(self.view, case):.0f} m"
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

    def confused_with(self, choice: Choice, shape: Shapes) -> _Confused | None:
        """The match tables name its class, so it is the closest box of that class."""
        outcomes, is_label = self.view.outcomes, choice.kind == MISSED
        source = outcomes.labels if is_label else outcomes.unmatched
        cls_id = int(source["confused_cls_id"].loc[choice.ids[0]])
        if cls_id < 0:
            return None
        others = self.shapes.by_pen[drawing.FALSE] if is_label else self.shapes.labels
        others = self.shapes.at(others[others.cls_ids == cls_id], self.shot.index)
        solids = self.shapes.seen_from(others, self.shot.index)
        if self.shapes.around:
            offsets_m = solids.center_m - shape.solids.center_m
            apart = np.hypot(offsets_m[:, 0], offsets_m[:, 2])
        else:
            apart = -_overlaps(others.boxes, shape.boxes)
        closest = np.argsort(apart, kind="stable")[:1]
        pen = drawing.FALSE
        if not is_label:
            is_found = others[closest].flags(outcomes.labels, "found_at_conf").any()
            pen = drawing.FOUND if is_found else drawing.MISSED
        cls_name = outcomes.taxonomy.names[cls_id]
        return _Confused(cls_name, others.boxes[closest], solids[closest], pen)

    def whole_frame(self) -> Drawn:
        canvas = drawing.whole_frame(self.image, self.shot.row)
        canvas.box(self.view.outcomes.windows[self.shot.index], drawing.WINDOW, width=1)
        by_pen = {pen: self.boxes(pen) for pen in self.shapes.by_pen}
        for pen, boxes in by_pen.items():
            canvas.boxes(boxes, pen)
        return [canvas.image], _tally(*map(len, by_pen.values())), KEY_FRAME

    def instant(self, around: Surroundings) -> Drawn:
        """The camera with the most errors, and all cameras from above."""
        width_px = drawing.FRAME_WIDTH_PX - INSTANT_PX
        canvas = drawing.whole_frame(self.image, self.shot.row, width_px)
        self.solids(canvas, self.layers, width=1)
        front = int(around.front[self.shot.index])
        layers = self.shapes.layers(front)
        above = drawing.birds_eye(layers, (INSTANT_PX, INSTANT_PX), with_camera=True)
        caption = _tally(*(len(boxes.yaw_rad) for boxes, _ in layers))
        instant_of = around.instants.of_frame
        if (count := (instant_of == instant_of[front]).sum()) > 1:
            shown, ahead = self.view.outcomes.frames["camera"].iloc[[self.shot.index, front]]
            caption += f" in {count} cameras. Left: {shown}. From above, {ahead} looks up"
        return [canvas.image, above], caption, KEY_FRAME


def _tally(false: int, found: int, missed: int) -> str:
    return f"{found} found, {missed} missed, {false} false"
