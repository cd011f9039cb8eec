"""In the page of `compare`: one object as run a saw it, beside the same as run b saw it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.pairing import Pair
from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.tables import BOX_2D, floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.reporting import drawing
from perfeval.reporting.case_painter import KEY_3D
from perfeval.reporting.change_tables import title_of
from perfeval.reporting.gallery_totals import range_names, totals_of
from perfeval.reporting.page import Block, Cell, Code, Gallery, Picture, Table
from perfeval.reporting.photos import Photos, Shot
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.saving import saving
from perfeval.reporting.shapes import Shapes, box_columns, rows_at
from perfeval.reporting.terms import Row, Terms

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
OF_LABEL = ["sample_index", "cls_id", "error_kind", "confused_cls_id"]
OF_RECORD = [
    *("sample_index", "cls_id", "confidence", "is_3d", "position_eligible"),
    *("z_signed_m", "x_abs_m", "yaw_abs_deg", *box_columns("gt"), *box_columns("pred")),
]


def regression_blocks(
    comparison: Comparison, config: CompareConfig, out: Path, has_command: bool
) -> Iterator[Block]:
    titles = {view: title_of(view, comparison) for view in comparison.pairs}
    rows = [
        [
            Cell(titles[view]),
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
    by_rank, photos = defaultdict(list), Photos(comparison.b.dataset.frames)
    with saving() as save:
        for (view, kind), of_cases in facets.items():
            cases = comparison.regressions[view][kind].iloc[: config.pictures]
            values = rows_at(of_cases, np.arange(len(cases)), of_cases.columns)
            for rank, (name, panels, caption) in enumerate(
                _drawn(comparison.pairs[view], cases, photos)
            ):
                path = out / view / "visuals" / kind / f"{rank:03d}_{file_safe(name)}.jpg"
                save([path], panels, [caption, f"left: a, right: b. {KEY_3D}"])
                caption = f"{titles[view]} · {name} · {caption}"
                by_rank[rank].append(Picture(path, caption, dict(values[rank])))
    if pictures := [picture for of_rank in by_rank.values() for picture in of_rank]:
        totals = pd.concat(map(totals_of, facets.values()), ignore_index=True)
        rest: list[str | Code] = [
            "The nearest of each view and change are drawn. In the comparison's folder, each"
            " view's lost.csv, gained.csv and error_grew_3d.csv have all."
        ]
        if has_command:
            command = shlex.join(["perfeval", "explore", config.a, config.b])
            rest += ["To look at any of them:", Code(command)]
        first = {"view": totals["view"].iloc[0]}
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


def _drawn(
    pair: Pair, cases: pd.DataFrame, photos: Photos
) -> Iterator[tuple[str, list[Image.Image], str]]:
    """Of each case: its frame's name, a panel for each run, and the caption."""
    distance, shots = pair.b.protocol.distance, photos.shots(ints(cases, "sample_index"))
    rows = rows_at(cases, np.arange(len(cases)), ["sample_index", "cls_name", distance])
    sides = [(side, _seen_by(side, cases.index.to_numpy())) for side in (pair.a, pair.b)]
    for rank, (case, box) in enumerate(zip(rows, floats(cases, BOX_2D), strict=True)):
        shot, panels, texts = shots[case["sample_index"]], [], []
        for outcomes, seen in sides:
            label, record = seen[rank]
            canvas = drawing.close_up(photos.image(shot), shot.row, box[None], PANEL_PX)
            panels.append(canvas.image)
            texts.append(
                _found(record, box, shot, canvas)
                if record
                else _missed(outcomes, label, box, canvas)
            )
        distance_m: float = case[distance]
        where = f" at {distance_m:.0f} m" if pd.notna(distance_m) else ""
        caption = f"{case['cls_name']}{where}. a: {texts[0]}; b: {texts[1]}"
        yield shot.row["frame_name"], panels, caption


def _seen_by(outcomes: Outcomes, label_rows: Ints) -> list[tuple[Row, Row | None]]:
    """Each label, and its record if it was found."""
    places = np.flatnonzero(np.isin(outcomes.records.index, label_rows))
    found = rows_at(outcomes.records, places, OF_RECORD)
    records = dict(zip(outcomes.records.index[places], found, strict=True))
    labels = rows_at(outcomes.labels, label_rows, OF_LABEL)
    return list(zip(labels, map(records.get, label_rows), strict=True))


def _missed(outcomes: Outcomes, label: Row, box: Floats, canvas: drawing.Canvas) -> str:
    """Draws the label, and the wrong detection that nearly found it. Says why it is a miss."""
    kind, names = label["error_kind"], outcomes.taxonomy.names
    canvas.box(box, drawing.MISSED, names[label["cls_id"]])
    cls_id = label["confused_cls_id"] if kind == "class" else label["cls_id"]
    if kind in ("class", "localisation"):
        wrong = outcomes.unmatched_arrays
        rows = np.flatnonzero(wrong["sample_index"] == label["sample_index"])
        rows = rows[wrong.equal("error_kind", kind)[rows] & (wrong["cls_id"][rows] == cls_id)]
        boxes = np.column_stack([wrong[name][rows] for name in BOX_2D])
        overlaps = iou_matrix(box[None], boxes)[0]
        if overlaps.max(initial=0) > 0:
            nearest = boxes[overlaps.argmax()]
            canvas.box(nearest, drawing.PREDICTION)
            canvas.text(nearest[[0, 3]], names[cls_id], drawing.PREDICTION.colour)
    return f"taken for {names[cls_id]}" if kind == "class" else WHY_MISSED.get(kind, "missed")


def _found(record: Row, box: Floats, shot: Shot, canvas: drawing.Canvas) -> str:
    """Draws the label and its detection. Says how far apart they are."""
    label, detection = (Shapes.of_rows([record], side) for side in ("gt", "pred"))
    if not (record["is_3d"] or record["position_eligible"]):
        canvas.box(box, drawing.LABEL)
        canvas.boxes(detection.boxes, drawing.PREDICTION)
        return f"found at confidence {record['confidence']:.2f}"
    layers = [(label.solids, drawing.LABEL), (detection.solids, drawing.PREDICTION)]
    for boxes, pen in layers:
        canvas.solids(boxes, shot.camera, pen)
    # A depth error cannot be seen from the camera.
    canvas.image.paste(drawing.birds_eye(layers, (100, 130)), (PANEL_PX[0] - 100, 0))
    text = f"depth {record['z_signed_m']:+z.1f} m, side {record['x_abs_m']:.1f} m"
    return f"{text}, yaw {record['yaw_abs_deg']:.0f}°" if record["is_3d"] else text
