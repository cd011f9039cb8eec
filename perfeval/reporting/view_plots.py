"""The plots of one view."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.tables import CENTER, boxes_3d, floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.precision import RECALL_LEVELS
from perfeval.evaluation.spaces import Space
from perfeval.reporting.analysis_tables import predicted_classes, title_of
from perfeval.reporting.plain_words import value_title
from perfeval.reporting.plotting import (
    BLUE,
    GREY,
    LEGEND_PT,
    ORANGE,
    Margins,
    legend_beside,
    panels,
    plot,
    save_drawn,
    widest_in,
)
from perfeval.reporting.surroundings import Surroundings
from perfeval.reporting.terms import Terms

MAX_PLOTTED_CLASSES = 24
CELL_M, MAP_DEPTH_M, MAP_RADIUS_M = 5, 80, 60
MAP_WIDTH_IN = 2.4
MIN_BIN_RECORDS = 3
# Each panel's x and y among the records, and the metric that names its y.
ERROR_PANELS = {
    Space.IMAGE: (
        ("position_gt_z_m", "z_abs_m", "z_abs_mae_m"),
        ("position_gt_x_m", "x_abs_m", "x_abs_mae_m"),
        ("gt_depth_m", "yaw_abs_deg", "yaw_mae_deg"),
        ("gt_x_m", "yaw_abs_deg", "yaw_mae_deg"),
    ),
    Space.GROUND: (
        ("range_m", "z_abs_m", "z_abs_mae_m"),
        ("range_m", "x_abs_m", "x_abs_mae_m"),
        ("range_m", "yaw_abs_deg", "yaw_mae_deg"),
        ("range_m", "y_abs_m", "y_abs_mae_m"),
    ),
}
AXIS_TITLES = {
    **dict.fromkeys(["position_gt_z_m", "gt_depth_m"], "depth (m)"),
    **dict.fromkeys(["position_gt_x_m", "gt_x_m"], "lateral offset (m)"),
    "range_m": "range (m)",
}


def write_plots(view: ViewAnalysis, folder: Path) -> dict[str, Path]:
    """Those that there is something to show for, by name."""
    protocol, records = view.protocol, view.records
    paths = _curves(view, folder / f"{protocol.prefix}confidence_curves")
    for prefix, title in (("", "all objects"), ("focused_", "easy objects")):
        if summary := view.summary.get(f"{prefix}classification_summary{protocol.suffix}"):
            paths[f"{prefix}confusion"] = path = folder / f"{prefix}confusion_matrix_normalized.png"
            _confusion(summary, f"{title_of(view)}: {title}", path)
    drawn: list[tuple[str, Any, pd.DataFrame]]
    drawn = [("birds_eye_errors", _birds_eye, _mapped_labels(view))]
    if protocol.space is Space.IMAGE:
        records = records[records["is_3d"]]
        compared = records[records["yaw_compare_eligible"] & records["edge_confident"]]
        drawn.append(("direct_vs_edge", _direct_against_edge, compared))
    for name, draw, rows in (*drawn, ("error_by_position", _by_position, records)):
        if len(rows):
            paths[name] = folder / f"{name}.png"
            draw(view, rows, paths[name])
    return paths


def _mapped_labels(view: ViewAnalysis) -> pd.DataFrame:
    """A class that is never predicted is missed everywhere, and would hide where the rest are."""
    labels = view.outcomes.labels.dropna(subset="z")
    is_predicted = predicted_classes(view)[ints(labels, "cls_id")]
    return labels[is_predicted] if is_predicted.any() else labels


def map_caption(view: ViewAnalysis) -> str:
    placed, mapped = view.outcomes.labels["z"].notna().sum(), len(_mapped_labels(view))
    text = f"{title_of(view)}, from above in cells of {CELL_M} m. The triangle is the camera."
    if mapped < placed:
        text += (
            f" The {placed - mapped:,} objects of classes that are never predicted are left out."
        )
    return text


def _curves(view: ViewAnalysis, folder: Path) -> dict[str, Path]:
    curves, names = view.outcomes.curves, view.outcomes.taxonomy.names
    counts = np.bincount(view.outcomes.labels["cls_id"], minlength=len(names))[curves.cls_ids]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MAX_PLOTTED_CLASSES])
    labels = [*(names[curves.cls_ids[row]] for row in shown), "mean of all"]
    drawn = {
        "PR_curve": ("recall", RECALL_LEVELS, "precision", curves.precision_by_recall),
        "F1_curve": ("confidence", curves.confidence, "F1", curves.f1),
        "P_curve": ("confidence", curves.confidence, "precision", curves.precision),
        "R_curve": ("confidence", curves.confidence, "recall", curves.recall),
    }
    paths, best = {name: folder / f"{name}.png" for name in drawn}, curves.recommended_confidence
    margins = Margins(right_in=widest_in(labels, LEGEND_PT) + 0.6)
    size = max(6.4, margins.right_in + 4.4), max(3.8, 0.5 + 0.16 * len(labels))
    # One figure serves all four, since making it and its legend takes most of the time.
    with panels(1, 1, size, margins) as axes:
        lines = [axes.plot([], [], linewidth=1.1, label=label)[0] for label in labels]
        lines[-1].set(color="black", linestyle="-", linewidth=2.2)
        legend_beside(axes)
        figure, legend = axes.figure, axes.get_legend()
        figure.draw_artist(figure.patch)
        figure.draw_artist(legend)
        with_legend = figure.canvas.copy_from_bbox(figure.bbox)
        legend.remove()
        marks = (
            axes.axvline(best or 0, color=GREY, linestyle=":"),
            axes.text(best or 0, 0.99, " recommended", color=GREY, va="top", fontsize=LEGEND_PT),
        )
        for name, (x_name, x, y_name, y) in drawn.items():
            mean = pd.DataFrame(y, columns=range(len(x))).mean().to_numpy(float)
            for line, values in zip(lines, [*y[shown], mean], strict=True):
                line.set_data(x, values)
            for mark in marks:
                mark.set_visible(x_name == "confidence" and best is not None)
            slack = 0.03 * (np.ptp(x) or 1)
            axes.set(
                xlabel=x_name, xlim=(x[0] - slack, x[-1] + slack), ylabel=y_name, ylim=(0, 1.02)
            )
            axes.set_title(f"{title_of(view)}: {y_name} against {x_name}")
            figure.canvas.restore_region(with_legend)
            figure.draw_artist(axes)
            save_drawn(figure, paths[name])
    return paths


def _confusion(summary: dict[str, Any], title: str, path: Path) -> None:
    counts = np.array(summary["matrix"])
    sizes = counts.sum(axis=0) + counts.sum(axis=1)
    largest = np.argsort(-sizes[:-1], kind="stable")[:MAX_PLOTTED_CLASSES]
    shown = np.append(np.sort(largest[sizes[largest] > 0]), len(sizes) - 1)
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    names = [summary["classes"][index] for index in shown]
    text_in = widest_in(names, 8)
    margins = Margins(left_in=text_in + 0.4, bottom_in=0.71 * text_in + 0.45)
    size = max(6.4, margins.left_in + 4), max(5.4, margins.bottom_in + 3.6)
    with plot(path, size=size, margins=margins) as axes:
        axes.pcolormesh(*[range(len(names))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        axes.set(xticks=[], yticks=[])
        for place, name in enumerate(names):  # as ticks, they would take three times as long
            style = {"ha": "right", "va": "center", "fontsize": 8, "rotation_mode": "anchor"}
            axes.text(-0.012, place, name, transform=axes.get_yaxis_transform(), **style)
            axes.text(
                place, -0.02, name, transform=axes.get_xaxis_transform(), rotation=45, **style
            )
        axes.set(xlabel="predicted", ylabel="labelled", title=f"{title}, as shares of each row")
        axes.grid(False)
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            colour = "white" if share > 0.55 else "black"
            axes.text(
                column,
                row,
                f"{share:.2f}",
                ha="center",
                va="center",
                color=colour,
                fontsize=min(9, 100 / len(names)),
            )


def _band(
    axes: Any, x: pd.Series, y: pd.Series, width: float, colour: str, label: str = ""
) -> None:
    """The median in each bin, with its middle half shaded."""
    bins = y.groupby((x // width + 0.5) * width)
    enough = bins.size() >= MIN_BIN_RECORDS
    low, median, high = (bins.quantile(share)[enough] for share in (0.25, 0.5, 0.75))
    axes.plot(median.index, median, "o-", color=colour, markersize=3, label=label)
    axes.fill_between(median.index, low, high, color=colour, alpha=0.16, linewidth=0)


def _by_position(view: ViewAnalysis, records: pd.DataFrame, path: Path) -> None:
    terms = Terms(view.protocol.space)
    with plot(path, 2, 2, (6.4, 5.4), Margins(top_in=0.4)) as grid:
        for axes, (by, error, key) in zip(grid, ERROR_PANELS[view.protocol.space], strict=True):
            rows = records[records["is_3d" if error == "yaw_abs_deg" else "position_eligible"]]
            for group, colour in (("face_3d", BLUE), ("complete_3d", ORANGE)):
                of_group = rows[rows["class_group"] == group]
                name = value_title("class_group", group)
                _band(axes, of_group[by], of_group[error], CELL_M, colour, name)
            axes.set(xlabel=AXIS_TITLES[by], ylabel=terms.title(key).text, ylim=(0, None))
        grid[0].set_ylim(top=1.3 * grid[0].get_ylim()[1])  # room for the legend
        grid[0].legend(loc="upper left")
        title = f"{title_of(view)}: median error and its middle half"
        grid[0].figure.suptitle(title, x=0.02, ha="left")


def _birds_eye(view: ViewAnalysis, labels: pd.DataFrame, path: Path) -> None:
    """In the camera's frame. With merged cameras it is the front one's, and reaches all round."""
    limit_m, ahead = view.outcomes.settings.bins.lateral_limit_m, "depth (m)"
    center_m, depths_m = floats(labels, CENTER), (0, MAP_DEPTH_M)
    if view.protocol.space is Space.GROUND:
        around, frames = Surroundings.of(view), ints(labels, "sample_index")
        if around.instants.count < len(around.front):
            center_m = around.moved(boxes_3d(labels), frames, around.front[frames]).center_m
            cameras = view.outcomes.frames["camera"].iloc[around.front].unique()
            limit_m, ahead = MAP_RADIUS_M, f"ahead of {' or '.join(map(str, cameras))} (m)"
            depths_m = -MAP_RADIUS_M, MAP_RADIUS_M
    edges: Any = [
        np.arange(low_m, high_m + 1, CELL_M) for low_m, high_m in (depths_m, (-limit_m, limit_m))
    ]
    placed = view.records[view.records["position_eligible"]]
    maps: list[tuple[str, pd.Series, float | None]] = [
        ("share that is missed", ~labels["found_at_conf"], 1)
    ]
    if len(placed):
        maps.append(("mean depth error (m)", placed["z_abs_m"].reindex(labels.index), None))
    margins = Margins(right_in=0.65, top_in=0.65)
    height_in = MAP_WIDTH_IN * np.ptp(edges[0]) / np.ptp(edges[1])
    size = (
        len(maps) * (margins.left_in + MAP_WIDTH_IN + margins.right_in),
        margins.bottom_in + min(height_in, 6) + margins.top_in,
    )
    with plot(path, len(maps), size=size, margins=margins) as grid:
        for axes, (title, values, top) in zip(np.atleast_1d(grid), maps, strict=True):
            x_m, _, z_m = center_m[values.notna()].T
            counts, sums = (
                np.histogram2d(z_m, x_m, edges, weights=weights)[0]
                for weights in (None, values.dropna().astype(float))
            )
            means = sums / np.where(counts, counts, np.nan)
            mesh = axes.pcolormesh(edges[1], edges[0], means, cmap="YlOrRd", vmin=0, vmax=top)
            axes.plot(0, 0, "k^", clip_on=False)
            axes.set(
                xlabel="lateral offset (m)",
                ylabel=ahead,
                aspect="equal",
                title=title,
                facecolor="#f1f3f6",
            )
            axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0.15, 0.05, 0.7)))
        axes.figure.suptitle(title_of(view), x=0.02, ha="left")


def _direct_against_edge(view: ViewAnalysis, compared: pd.DataFrame, path: Path) -> None:
    with plot(path, 2, margins=Margins()) as (by_offset, spread):
        for column, colour, label in (
            ("yaw_abs_deg", BLUE, "direct"),
            ("edge_visible_yaw_abs_deg", ORANGE, "edge"),
        ):
            _band(by_offset, compared["gt_x_m"], compared[column], CELL_M, colour, label)
            spread.ecdf(compared[column], color=colour)
        by_offset.set(
            xlabel="lateral offset (m)",
            ylabel="median yaw error (°)",
            ylim=(0, None),
            title=f"{title_of(view)}: direct against edge",
        )
        by_offset.legend()
        widest_deg = compared[["yaw_abs_deg", "edge_visible_yaw_abs_deg"]].quantile(0.97).max()
        spread.set(xlabel="yaw error (°)", ylabel="share below", xlim=(0, max(widest_deg, 1)))
