"""In the page of `compare`: one object as run a saw it, beside the same as run b saw it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from PIL import Image

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.pairing import Pair
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.tables import BOX_2D, cameras_of, floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.io.images import Pixels
from perfeval.reporting import drawing
from perfeval.reporting.case_painter import KEY_3D
from perfeval.reporting.change_tables import title_of
from perfeval.reporting.gallery_totals import range_names, totals_of
from perfeval.reporting.object_pictures import PREDICTED_BOX
from perfeval.reporting.page import Block, Cell, Code, Gallery, Picture, Table
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.surroundings import record_boxes
from perfeval.reporting.terms import Terms

TITLES = {
    "lost": Cell("Found only by a", "At its operating confidence, b misses them."),
    "gained": Cell("Found only by b"),
    "error_grew_3d": Cell(
        "3D error grew",
        "Both find them, and b's error in yaw, depth or to the side is larger by more than its"
        " bad-case threshold.",
    ),
}
WHY_MISSED = {
    "low_confidence": "missed, as its confidence is too low",
    "localisation": "missed, as its box is too far off",
}
PANEL_PX = 360, 300


def regression_blocks(
    comparison: Comparison, config: CompareConfig, out: Path, has_command: bool
) -> Iterator[Block]:
    rows = [
        [
            Cell(title_of(view, comparison)),
            *(Terms().figure("count", counts[name]) for name in TITLES),
        ]
        for view, counts in comparison.object_counts.items()
    ]
    if not rows:
        return
    yield Table([Cell("View"), *TITLES.values()], rows, "Objects whose outcome changed")
    facets = {
        (view, kind): _facets(comparison.pairs[view], kind, cases)
        for view, tables in comparison.regressions.items()
        for kind, cases in tables.items()
        if len(cases)
    }
    pictures = []
    for rank in range(min(config.pictures, max(map(len, facets.values()), default=0))):
        for (view, kind), of_cases in facets.items():
            if rank < len(of_cases):
                case = comparison.regressions[view][kind].iloc[[rank]]
                numbered = out / view / "visuals" / kind / f"{rank:03d}"
                path, caption = _drawn(comparison.pairs[view], case, numbered)
                values = {str(name): str(value) for name, value in of_cases.iloc[rank].items()}
                pictures.append(Picture(path, f"{title_of(view, comparison)} · {caption}", values))
    if pictures:
        totals = pd.concat(map(totals_of, facets.values()), ignore_index=True)
        rest: list[str | Code] = [
            "The nearest of each view and change are drawn. In the comparison's folder, each"
            " view's lost.csv, gained.csv and error_grew_3d.csv have all."
        ]
        if has_command:
            command = shlex.join(["perfeval", "explore", config.a, config.b])
            rest += ["To look at any of them:", Code(command)]
        first = {"view": totals["view"].iloc[0]}
        titles = {view: title_of(view, comparison) for view in comparison.pairs}
        yield Gallery(pictures, totals, "changes", rest, one_of=first, labels={"view": titles})


def _facets(pair: Pair, kind: str, cases: pd.DataFrame) -> pd.DataFrame:
    protocol = pair.b.protocol
    return pd.DataFrame(
        {
            "view": protocol.name,
            "change": TITLES[kind].text,
            "class": cases["cls_name"],
            "range": range_names(cases[protocol.distance], protocol.settings.bins),
        }
    )


def _drawn(pair: Pair, case: pd.DataFrame, numbered: Path) -> tuple[Path, str]:
    frame, protocol = pair.b.frames.iloc[case["sample_index"].item()], pair.b.protocol
    image = drawing.frame_image(frame)
    (left, in_a), (right, in_b) = (_side(side, case, frame, image) for side in (pair.a, pair.b))
    name, distance_m = case["cls_name"].item(), case[protocol.distance].item()
    where = f" at {distance_m:.0f} m" if pd.notna(distance_m) else ""
    caption = f"{name}{where}. a: {in_a}; b: {in_b}"
    path = numbered.with_name(f"{numbered.name}_{file_safe(frame['frame_name'])}.jpg")
    drawing.save_picture(path, [left, right], [caption, f"left: a, right: b. {KEY_3D}"])
    return path, f"{frame['frame_name']} · {caption}"


def _missed(outcomes: Outcomes, case: pd.DataFrame, canvas: drawing.Canvas) -> str:
    """Draws the label, and the wrong detection that nearly found it. Says why it is a miss."""
    label, names = outcomes.labels.iloc[case.index[0]], outcomes.taxonomy.names
    kind, box = label["error_kind"], floats(case, BOX_2D)
    canvas.box(box[0], drawing.MISSED, names[label["cls_id"]])
    cls_id = label["confused_cls_id"] if kind == "class" else label["cls_id"]
    if kind in ("class", "localisation"):
        wrong = outcomes.unmatched[outcomes.unmatched["sample_index"] == label["sample_index"]]
        wrong = wrong[(wrong["error_kind"] == kind) & (wrong["cls_id"] == cls_id)]
        boxes = floats(wrong, BOX_2D)
        overlaps = iou_matrix(box, boxes)[0]
        if overlaps.max(initial=0) > 0:
            nearest = boxes[overlaps.argmax()]
            canvas.box(nearest, drawing.PREDICTION)
            canvas.text(nearest[[0, 3]], names[cls_id], drawing.PREDICTION.colour)
    return f"taken for {names[cls_id]}" if kind == "class" else WHY_MISSED.get(kind, "missed")


def _side(
    outcomes: Outcomes, case: pd.DataFrame, frame: pd.Series, image: Pixels | None
) -> tuple[Image.Image, str]:
    record = outcomes.records[outcomes.records.index == case.index[0]]
    canvas = drawing.close_up(image, frame, floats(case, BOX_2D), PANEL_PX)
    if record.empty:
        return canvas.image, _missed(outcomes, case, canvas)
    errors = record.iloc[0]
    if not (errors["is_3d"] or errors["position_eligible"]):
        canvas.box(floats(case, BOX_2D)[0], drawing.LABEL)
        canvas.box(floats(record, PREDICTED_BOX)[0], drawing.PREDICTION)
        return canvas.image, f"found at confidence {errors['confidence']:.2f}"
    layers = [
        (record_boxes(record, "gt"), drawing.LABEL),
        (record_boxes(record, "pred"), drawing.PREDICTION),
    ]
    camera = cameras_of(outcomes.frames.iloc[ints(case, "sample_index")])
    for boxes, pen in layers:
        canvas.solids(boxes, camera, pen)
    # A depth error cannot be seen from the camera.
    canvas.image.paste(drawing.birds_eye(layers, (100, 130)), (PANEL_PX[0] - 100, 0))
    text = f"depth {errors['z_signed_m']:+z.1f} m, side {errors['x_abs_m']:.1f} m"
    return canvas.image, f"{text}, yaw {errors['yaw_abs_deg']:.0f}°" if errors["is_3d"] else text
