"""The plots of one view."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.confusion import confusion_matrix
from perfeval.evaluation.precision import RECALL_LEVELS
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.chart_lines import DOTTED, Stroke
from perfeval.reporting.charts import SMALL_PX, Axis, Chart, Margins, Series, widest_px
from perfeval.reporting.class_counts import labels_by_class
from perfeval.reporting.error_plots import write_error_plots
from perfeval.reporting.palette import BLUES, GREY

MAX_PLOTTED_CLASSES = 24
CLASS_NAME_PX = 12


def write_plots(view: ViewAnalysis, folder: Path) -> dict[str, Path]:
    """Those that there is something to show for, by name."""
    protocol = view.protocol
    paths = _curves(view, folder / f"{protocol.prefix}confidence_curves")
    for prefix, title in (("", "all objects"), ("focused_", "easy objects")):
        if summary := view.summary.get(f"{prefix}classification_summary{protocol.suffix}"):
            paths[f"{prefix}confusion"] = path = folder / f"{prefix}confusion_matrix_normalized.png"
            _confusion(summary, f"{title_of(view)}: {title}").save(path)
    return paths | write_error_plots(view, folder)


def _curves(view: ViewAnalysis, folder: Path) -> dict[str, Path]:
    curves, names = view.outcomes.curves, view.outcomes.taxonomy.names
    counts = labels_by_class(view)[curves.cls_ids]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MAX_PLOTTED_CLASSES])
    of_all = "mean of all" if len(shown) == len(counts) else f"mean of all {len(counts):,}"
    labels = [*(names[curves.cls_ids[row]] for row in shown), of_all]
    strokes = [
        *(Stroke.numbered(number, 1.7) for number in range(len(shown))),
        Stroke("black", 3.4),
    ]
    drawn = {
        "PR_curve": ("recall", RECALL_LEVELS, "precision", curves.precision_by_recall),
        "F1_curve": ("confidence", curves.confidence, "F1", curves.f1),
        "P_curve": ("confidence", curves.confidence, "precision", curves.precision),
        "R_curve": ("confidence", curves.confidence, "recall", curves.recall),
    }
    paths, best = {name: folder / f"{name}.png" for name in drawn}, curves.recommended_confidence
    margins = Margins(right_px=widest_px(labels, SMALL_PX) + 66)
    size_px = max(704, margins.right_px + 484), max(418, 60 + 17 * len(labels))
    for name, (x_name, x, y_name, y) in drawn.items():
        mean = pd.DataFrame(y, columns=range(len(x))).mean().to_numpy(float)
        series = [
            Series(label, x, values, stroke)
            for label, values, stroke in zip(labels, [*y[shown], mean], strokes, strict=True)
        ]
        chart, slack = Chart(size_px, margins=margins), 0.03 * (np.ptp(x) or 1)
        axes = Axis(x_name, x[0] - slack, x[-1] + slack), Axis(y_name, 0, 1.02)
        panel = chart.panel(*axes, f"{title_of(view)}: {y_name} against {x_name}")
        panel.legend(series, beside=True)
        if x_name == "confidence" and best is not None:
            panel.lines([*series, Series("", [best, best], [0, 1.02], Stroke(GREY, dashes=DOTTED))])
            panel.text(best + slack / 3, 0.99, "recommended", GREY, SMALL_PX, "lt")
        else:
            panel.lines(series)
        chart.save(paths[name])
    return paths


def _confusion(summary: dict[str, Any], title: str) -> Chart:
    counts = confusion_matrix(summary)
    sizes = counts.sum(axis=0) + counts.sum(axis=1)
    largest = np.argsort(-sizes[:-1], kind="stable")[:MAX_PLOTTED_CLASSES]
    shown = np.append(np.sort(largest[sizes[largest] > 0]), len(sizes) - 1)
    shares = counts[np.ix_(shown, shown)] / np.maximum(counts[shown].sum(axis=1, keepdims=True), 1)
    names, labelled = [summary["classes"][index] for index in shown], "labelled"
    if (present := np.count_nonzero(sizes[:-1])) > MAX_PLOTTED_CLASSES:
        labelled += f" (the {MAX_PLOTTED_CLASSES} commonest of {present:,} classes)"
    text_px = widest_px(names, CLASS_NAME_PX)
    margins = Margins(left_px=text_px + 44, bottom_px=round(0.71 * text_px) + 50)
    size_px = max(704, margins.left_px + 470), max(594, margins.bottom_px + 396)
    chart = Chart(size_px, margins=margins)
    axes = Axis("predicted", 0, len(names), ticks=[]), Axis(labelled, len(names), 0, ticks=[])
    panel = chart.panel(*axes, f"{title}, as shares of each row")
    panel.cells(shares, BLUES)
    panel.name_cells(names, CLASS_NAME_PX)
    share_px = min(13.5, 170 / len(names))
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        colour = "white" if share > 0.55 else "black"
        panel.text(column + 0.5, row + 0.5, f"{share:.2f}", colour, share_px)
    return chart
