"""One object as run a saw it, beside the same as run b saw it."""

from pathlib import Path

import pandas as pd
from PIL import Image

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.pairing import Pair
from perfeval.core.tables import BOX_2D, cameras_of, floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.reporting import drawing
from perfeval.reporting.case_pictures import KEY_3D, PREDICTED_BOX
from perfeval.reporting.page import Picture
from perfeval.reporting.picture_names import file_safe, range_name
from perfeval.reporting.surroundings import record_boxes

TITLES = {
    "lost": "Found by a, lost by b",
    "gained": "Found only by b",
    "error_grew_3d": "3D error grew",
}
PANEL_PX = 360, 300


def write_regression_pictures(comparison: Comparison, count: int, out: Path) -> list[Picture]:
    """The nearest of each kind and view come first."""
    pictures = []
    longest = max(
        (len(cases) for tables in comparison.regressions.values() for cases in tables.values()),
        default=0,
    )
    for rank in range(min(count, longest)):
        for view, tables in comparison.regressions.items():
            for kind, cases in tables.items():
                if rank < len(cases):
                    path = out / view / "visuals" / kind / f"{rank:03d}"
                    pictures.append(
                        _picture(comparison.pairs[view], kind, cases.iloc[[rank]], path)
                    )
    return pictures


def _picture(pair: Pair, kind: str, case: pd.DataFrame, numbered: Path) -> Picture:
    frame, protocol = pair.b.frames.iloc[case["sample_index"].item()], pair.b.protocol
    image = drawing.frame_image(frame)
    (left, in_a), (right, in_b) = (_side(side, case, frame, image) for side in (pair.a, pair.b))
    name, distance_m = case["cls_name"].item(), case[protocol.distance].item()
    where = f" at {distance_m:.0f} m" if pd.notna(distance_m) else ""
    caption = f"{name}{where}. a: {in_a}; b: {in_b}"
    path = numbered.with_name(f"{numbered.name}_{file_safe(frame['frame_name'])}.jpg")
    drawing.save_picture(path, [left, right], [caption, f"left: a, right: b. {KEY_3D}"])
    facets = {
        "view": protocol.name,
        "change": TITLES[kind],
        "class": name,
        "range": range_name(distance_m, protocol.settings.bins),
    }
    return Picture(path, f"{protocol.name} · {frame['frame_name']} · {caption}", facets)


def _side(
    outcomes: Outcomes, case: pd.DataFrame, frame: pd.Series, image: Image.Image | None
) -> tuple[Image.Image, str]:
    record = outcomes.records[outcomes.records.index == case.index[0]]
    canvas = drawing.close_up(image, frame, floats(case, BOX_2D), PANEL_PX)
    if record.empty:
        canvas.box(floats(case, BOX_2D)[0], drawing.MISSED)
        why = outcomes.labels["error_kind"].iloc[case.index[0]]
        return canvas.image, why if why == "missed" else f"missed ({why.replace('_', ' ')})"
    errors = record.iloc[0]
    if not (errors["is_3d"] or errors["position_eligible"]):
        canvas.box(floats(case, BOX_2D)[0], drawing.LABEL)
        canvas.box(floats(record, PREDICTED_BOX)[0], drawing.PREDICTION)
        return canvas.image, f"found at {errors['confidence']:.2f}"
    layers = [
        (record_boxes(record, "gt"), drawing.LABEL),
        (record_boxes(record, "pred"), drawing.PREDICTION),
    ]
    camera = cameras_of(outcomes.frames.iloc[ints(case, "sample_index")])
    for boxes, pen in layers:
        canvas.solids(boxes, camera, pen)
    # A depth error cannot be seen from the camera.
    canvas.image.paste(drawing.birds_eye(layers, (100, 130)), (PANEL_PX[0] - 100, 0))
    text = f"z {errors['z_signed_m']:+.1f} m, x {errors['x_abs_m']:.1f} m"
    return canvas.image, f"{text}, yaw {errors['yaw_abs_deg']:.0f}°" if errors["is_3d"] else text
