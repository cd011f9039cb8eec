"""The section on operating points: the threshold for each target, and the calibration."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from perfeval.core.settings.operating import F1, PRECISION, Target
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.operating_points import Reliability
from perfeval.reporting.analysis_tables import cut_note, title_of
from perfeval.reporting.chart_lines import DOTTED, Stroke
from perfeval.reporting.charts import Axis, Chart, Series
from perfeval.reporting.class_counts import predicted_classes
from perfeval.reporting.page import Block, Cell, Picture, Table
from perfeval.reporting.palette import GREY
from perfeval.reporting.table_rows import largest, most_rows
from perfeval.reporting.terms import BLANK, Row, Terms, is_blank, rows_of

MAX_PLOTTED_CLASSES, MIN_BIN_DETECTIONS, PANELS_PER_ROW = 4, 10, 3
MEANINGS = {F1: "The harmonic mean of precision and recall, at the confidence where it peaks."}


def operating_section(views: Sequence[ViewAnalysis], out: Path) -> list[Block]:
    blocks: list[Block] = [
        "The highest recall that keeps each target, and under it the confidence that gives it."
        " These are tuned on the very frames that they are scored on, so expect less on others."
        " Adding operating_point=precision:0.9 to the command writes such thresholds to a file,"
        " and thresholds=FILE applies them. A class that is never predicted has no row.",
        *(_table(view, most_rows(len(views))) for view in views),
    ]
    if not (calibrated := [view for view in views if view.operating_points.reliability]):
        return [*blocks, "There is no calibration error, since that takes scores from 0 to 1."]
    _draw_reliability(calibrated, out / "reliability.png")
    caption = (
        "How often detections of each confidence are right. A calibrated model lies on the"
        " diagonal. The classes are those with the most labels, and a"
        f" point takes {MIN_BIN_DETECTIONS} detections."
    )
    return [*blocks, [Picture(out / "reliability.png", caption, wide=True)]]


def _title(target: Target) -> str:
    if target.kind == F1:
        return "Best F1"
    if target.kind == PRECISION:
        return f"Recall at precision {target.limit:g}"
    return f"Recall at {target.limit:g} false per frame"


def _table(view: ViewAnalysis, most: int) -> Table:
    terms, protocol = Terms(view.protocol.space), view.protocol
    targets = [*protocol.settings.targets, Target(F1)]
    predicted = set(compress(view.outcomes.taxonomy.names, predicted_classes(view)))
    points = rows_of(view.tables["operating_points"])
    points = [row for row in points if row["gt_total"] and row["cls_name"] in predicted]
    shown = largest(points, most)
    has_errors = not all(is_blank(row["calibration_error"]) for row in shown)

    def cells(row: Row) -> Iterator[Cell]:
        yield from (Cell(row["cls_name"]), terms.figure("gt_total", row["gt_total"]))
        if protocol.class_conf:
            conf = protocol.class_conf.get(row["cls_name"], protocol.conf)
            note = "" if row["cls_name"] in protocol.class_conf else "the default"
            yield Cell(f"{conf:.4g}", note, conf, "number")
        for target in targets:
            value = row[target.name if target.kind == F1 else f"recall_at_{target.name}"]
            if is_blank(value):
                yield Cell(BLANK, "not reached", mark="number")
            else:
                yield Cell(
                    f"{value:.3f}", f"at {row[f'conf_at_{target.name}']:.4g}", value, "number"
                )
        if has_errors:
            yield terms.figure("calibration_error", row["calibration_error"])

    header = [terms.title("cls_name"), Cell("Objects")]
    if protocol.class_conf:
        header.append(Cell("Threshold in use"))
    header += (Cell(_title(target), MEANINGS.get(target.kind, "")) for target in targets)
    if has_errors:
        header.append(Cell("Calibration error", "The mean gap between confidence and precision."))
    left_out = cut_note(len(shown), len(points), f"{view.name}/operating_points.csv")
    return Table(header, [list(cells(row)) for row in shown], title_of(view), left_out)


def _draw_reliability(views: Sequence[ViewAnalysis], path: Path) -> None:
    columns = min(len(views), PANELS_PER_ROW)
    rows = -(-len(views) // columns)
    chart = Chart((max(407 * columns, 594), 429 * rows), columns, rows)
    axes = [Axis(title, -0.05, 1.05, ticks=[0, 0.5, 1]) for title in ("confidence", "precision")]
    diagonal = Series("", [0, 1], [0, 1], Stroke(GREY, dashes=DOTTED))
    for view in views:
        points = view.operating_points
        by_size = sorted(points.curves, key=lambda curve: -curve.label_count)
        names = [curve.cls_name for curve in by_size if curve.cls_name in points.reliability]
        series = [
            Series(name, *_points(points.reliability[name]), Stroke.numbered(number, has_dots=True))
            for number, name in enumerate(names[:MAX_PLOTTED_CLASSES])
        ]
        panel = chart.panel(axes[0], axes[1], title_of(view))
        panel.lines([diagonal, *series])
        panel.legend(series)
    chart.save(path)


def _points(bins: Reliability) -> tuple[np.ndarray, np.ndarray]:
    filled = bins.detections >= MIN_BIN_DETECTIONS
    sizes = bins.detections[filled]
    return bins.confidence_sum[filled] / sizes, bins.right[filled] / sizes
