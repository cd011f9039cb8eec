"""One object as run a saw it, beside the same as run b saw it."""

from pathlib import Path

import pandas as pd
from PIL import Image

from perfeval.comparison.comparing import Comparison
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.outcomes import Outcomes
from perfeval.reporting import drawing
from perfeval.reporting.bad_cases import KEY_3D, file_safe, range_name, record_boxes
from perfeval.reporting.page import Picture

TITLES = {
    "lost": "Found by a, lost by b",
    "gained": "Found only by b",
    "error_grew_3d": "3D error grew",
}
PANEL_PX = 360, 300


def write_regression_pictures(comparison: Comparison, count: int, out: Path) -> list[Picture]:
    ranked = []
    for roi, tables in comparison.regressions.items():
        pair = comparison.pairs[roi]
        for kind, cases in tables.items():
            for rank in range(min(count, len(cases))):
                case = cases.iloc[[rank]]
                frame = pair.b.frames.iloc[case["sample_index"].item()]
                image = drawing.frame_image(frame)
                sides = [
                    _side(name, own, case, frame, image)
                    for name, own in (("a", pair.a), ("b", pair.b))
                ]
                name, depth_m = case["cls_name"].item(), case["z"].item()
                caption = f"{name}{f' at {depth_m:.0f} m' * pd.notna(depth_m)}. " + "; ".join(
                    text for _, text in sides
                )
                path = (
                    out
                    / roi
                    / "visuals"
                    / kind
                    / f"{rank:03d}_{file_safe(frame['frame_name'])}.jpg"
                )
                drawing.save_picture(
                    path, [panel for panel, _ in sides], [caption, f"left: a, right: b. {KEY_3D}"]
                )
                facets = {
                    "ROI": roi,
                    "change": TITLES[kind],
                    "class": name,
                    "range": range_name(depth_m, pair.a.config),
                }
                ranked.append(
                    (rank, Picture(path, f"{roi} · {frame['frame_name']} · {caption}", facets))
                )
    return [picture for _, picture in sorted(ranked, key=lambda own: own[0])]


def _side(
    name: str, outcomes: Outcomes, case: pd.DataFrame, frame: pd.Series, image: Image.Image | None
) -> tuple[Image.Image, str]:
    record = outcomes.records[outcomes.records.index == case.index[0]]
    canvas = drawing.close_up(image, frame, floats(case, BOX_2D), PANEL_PX)
    if record.empty:
        canvas.box(floats(case, BOX_2D)[0], drawing.MISSED)
        why = outcomes.labels["error_kind"].iloc[case.index[0]]
        return canvas.image, f"{name}: missed" + f" ({why.replace('_', ' ')})" * (why != "missed")
    if not record["is_3d"].item():
        canvas.box(floats(case, BOX_2D)[0], drawing.LABEL)
        canvas.box(floats(record, [f"pred_{edge}" for edge in BOX_2D])[0], drawing.PREDICTION)
        return canvas.image, f"{name}: found at {record['confidence'].item():.2f}"
    layers = [
        (record_boxes(record, "gt"), drawing.LABEL),
        (record_boxes(record, "pred"), drawing.PREDICTION),
    ]
    for boxes, pen in layers:
        canvas.solids(boxes, frame, pen)
    # A depth error cannot be seen from the camera.
    canvas.image.paste(drawing.birds_eye(layers, (100, 130)), (PANEL_PX[0] - 100, 0))
    errors = record.iloc[0]
    return (
        canvas.image,
        f"{name}: z {errors['z_signed_m']:+.1f} m, x {errors['x_abs_m']:.1f} m, yaw"
        f" {errors['yaw_abs_deg']:.0f}°",
    )
