"""Plots of where a view's errors lie."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.spooling import steps
from perfeval.core.tables import BOX_3D, CENTER, boxes_3d, floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.spaces import Space
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.chart_lines import Stroke
from perfeval.reporting.charts import Axis, Chart, Margins, Series
from perfeval.reporting.class_counts import predicted_classes
from perfeval.reporting.palette import BLUE, HEAT, ORANGE
from perfeval.reporting.plain_words import value_title
from perfeval.reporting.surroundings import Surroundings
from perfeval.reporting.terms import Terms

CELL_M, MAP_DEPTH_M, MAP_RADIUS_M = 5, 80, 60
MAP_PX = 264, 660  # the most that a map takes
MAP_MARGINS = Margins(right_px=72, top_px=72)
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


def write_error_plots(view: ViewAnalysis, folder: Path) -> dict[str, Path]:
    """Those that there is something to show for, by name."""
    records = view.records
    plotted = np.ones(len(records), bool)
    drawn: list[tuple[str, Callable[[ViewAnalysis, Mask], Chart], Mask]]
    drawn = [("birds_eye_errors", _birds_eye, _is_mapped(view))]
    if view.protocol.space is Space.IMAGE:
        plotted = records["is_3d"].to_numpy()
        compared = (
            plotted & (records["yaw_compare_eligible"] & records["edge_confident"]).to_numpy()
        )
        drawn.append(("direct_vs_edge", _direct_against_edge, compared))
    paths = {}
    for name, draw, rows in (*drawn, ("error_by_position", _by_position, plotted)):
        if rows.any():
            paths[name] = folder / f"{name}.png"
            draw(view, rows).save(paths[name])
    return paths


def _is_mapped(view: ViewAnalysis) -> Mask:
    """A class that is never predicted is missed everywhere, and would hide where the rest are."""
    labels = view.outcomes.labels
    is_placed: Mask = labels["z"].notna().to_numpy()
    is_predicted = is_placed & predicted_classes(view)[labels["cls_id"].to_numpy()]
    return is_predicted if is_predicted.any() else is_placed


def map_caption(view: ViewAnalysis) -> str:
    placed, mapped = view.outcomes.labels["z"].notna().sum(), _is_mapped(view).sum()
    text = f"{title_of(view)}, from above in cells of {CELL_M} m. The triangle is the camera."
    if mapped < placed:
        text += (
            f" The {placed - mapped:,} objects of classes that are never predicted are left out."
        )
    return text


def median_by_place(name: str, place_m: Floats, errors: Floats, colour: str) -> Series:
    """The median in each bin, with its middle half shaded."""
    is_known = np.isfinite(place_m) & np.isfinite(errors)
    codes, bins = pd.factorize(np.floor(place_m[is_known] / CELL_M), sort=True)
    # Short integers are sorted in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(bins))), kind="stable")
    sizes, in_order = np.bincount(codes), errors[is_known][order]
    ends, filled = sizes.cumsum(), np.flatnonzero(sizes >= MIN_BIN_RECORDS)
    by_bin = (in_order[ends[each] - sizes[each] : ends[each]] for each in filled)
    low, median, high = np.reshape(list(map(_quartiles, by_bin)), (-1, 3)).T
    stroke = Stroke(colour, has_dots=True)
    return Series(name, (bins[filled] + 0.5) * CELL_M, median, stroke, (low, high))


def _quartiles(values: Floats) -> Floats:
    """As `np.quantile`, in a tenth of its time for a few values."""
    places = np.arange(len(values))
    return np.interp(np.array([0.25, 0.5, 0.75]) * places[-1], places, np.sort(values))


def _axes_of(
    series: list[Series], x_title: str, y_title: str, room: float = 1
) -> tuple[Axis, Axis]:
    bands = (values for each in series for values in each.band or [each.y])
    return Axis.around(x_title, (each.x for each in series)), Axis.from_zero(y_title, bands, room)


def _by_position(view: ViewAnalysis, plotted: Mask) -> Chart:
    terms, records = Terms(view.protocol.space), view.records
    groups = [
        (value_title("class_group", group), (records["class_group"] == group).to_numpy(), colour)
        for group, colour in (("face_3d", BLUE), ("complete_3d", ORANGE))
    ]
    chart = Chart((704, 594), 2, 2, Margins(top_px=44))
    chart.heading(f"{title_of(view)}: median error and its middle half")
    for number, (by, error, key) in enumerate(ERROR_PANELS[view.protocol.space]):
        is_eligible = records["is_3d" if error == "yaw_abs_deg" else "position_eligible"].to_numpy()
        place_m, errors, series = floats(records, by), floats(records, error), []
        for name, is_in_group, colour in groups:
            rows = plotted & is_eligible & is_in_group
            series.append(median_by_place(name, place_m[rows], errors[rows], colour))
        has_legend = number == 0
        titles = AXIS_TITLES[by], terms.title(key).text
        panel = chart.panel(*_axes_of(series, *titles, room=1.3 if has_legend else 1))
        panel.lines(series)
        panel.legend(series if has_legend else [])
    return chart


def _direct_against_edge(view: ViewAnalysis, compared: Mask) -> Chart:
    offset_m, shares = floats(view.records, "gt_x_m")[compared], np.linspace(0, 1, 1001)
    medians, spreads, widest_deg = [], [], 1.0
    for column, colour, name in (
        ("yaw_abs_deg", BLUE, "direct"),
        ("edge_visible_yaw_abs_deg", ORANGE, "edge"),
    ):
        errors_deg = floats(view.records, column)[compared]
        medians.append(median_by_place(name, offset_m, errors_deg, colour))
        below_deg = np.quantile(errors_deg, shares, method="inverted_cdf")
        spreads.append(Series(name, below_deg, shares, Stroke(colour)))
        widest_deg = max(widest_deg, float(np.quantile(errors_deg, 0.97)))
    chart = Chart((704, 418), 2)
    axes = _axes_of(medians, "lateral offset (m)", "median yaw error (°)", room=1.2)
    by_offset = chart.panel(*axes, f"{title_of(view)}: direct against edge")
    by_offset.lines(medians)
    by_offset.legend(medians)
    chart.panel(Axis("yaw error (°)", 0, widest_deg), Axis("share below", 0, 1)).lines(spreads)
    return chart


def _birds_eye(view: ViewAnalysis, is_mapped: Mask) -> Chart:
    """In the camera's frame. With merged cameras it is the front one's, and reaches all round."""
    limit_m, ahead = view.outcomes.settings.bins.lateral_limit_m, "depth (m)"
    depths_m, around = (0, MAP_DEPTH_M), None
    if view.protocol.space is Space.GROUND and Surroundings.of(view).merges_cameras:
        around = Surroundings.of(view)
        cameras = view.outcomes.frames["camera"].iloc[around.front].unique()
        limit_m, ahead = MAP_RADIUS_M, f"ahead of {_any_of(list(map(str, cameras)))} (m)"
        depths_m = -MAP_RADIUS_M, MAP_RADIUS_M
    x, z = (
        Axis(title, low_m, low_m + CELL_M * max(np.ceil((high_m + 1 - low_m) / CELL_M) - 1, 1))
        for title, (low_m, high_m) in (
            ("lateral offset (m)", (-limit_m, limit_m)),
            (ahead, depths_m),
        )
    )
    missed, depth_error_m = mean_errors_by_cell(view, is_mapped, x, z, around)
    maps = [("share that is missed", missed, 1.0)]
    if view.records["position_eligible"].any():
        highest_m = float(np.nan_to_num(depth_error_m).max())
        maps.append(("mean depth error (m)", depth_error_m, highest_m or 1))
    spans_m, margins = np.array([x.high - x.low, z.high - z.low]), MAP_MARGINS
    width_px, height_px = (spans_m * (MAP_PX / spans_m).min()).clip(12).round().astype(int).tolist()
    margins = Margins(right_px=margins.right_px + MAP_PX[0] - width_px, top_px=margins.top_px)
    size_px = (
        len(maps) * (margins.left_px + width_px + margins.right_px),
        margins.bottom_px + height_px + margins.top_px,
    )
    chart = Chart(size_px, len(maps), margins=margins)
    chart.heading(title_of(view))
    for title, means, highest in maps:
        panel = chart.panel(x, z, title, ground="#f1f3f6")
        panel.cells(means[::-1] / highest, HEAT)
        panel.triangle(0, 0)
        panel.colour_bar(highest, HEAT)
    return chart


def _any_of(cameras: list[str]) -> str:
    return " or ".join(cameras) if len(cameras) <= 2 else "the front camera"


def mean_errors_by_cell(
    view: ViewAnalysis, is_mapped: Mask, x: Axis, z: Axis, around: Surroundings | None
) -> tuple[Floats, Floats]:
    """The share that is missed and the depth error, by depth and offset. NaN in an empty cell."""
    labels, records = view.outcomes.labels, view.records
    depth_error_m, is_placed = np.full(len(labels), np.nan), records["position_eligible"].to_numpy()
    depth_error_m[records.index[is_placed]] = floats(records, "z_abs_m")[is_placed]
    errors = ~labels["found_at_conf"].to_numpy(), depth_error_m
    rows, columns = (round((axis.high - axis.low) / CELL_M) for axis in (z, x))
    counts, sums = np.zeros((2, len(errors), rows * columns))
    boxes = labels[["sample_index", *BOX_3D]]
    for step in steps(len(labels)):
        part = boxes.iloc[step]
        center_m = floats(part, CENTER)
        if around:
            frames = ints(part, "sample_index")
            center_m = around.moved(boxes_3d(part), frames, around.front[frames]).center_m
        cell = _cell(center_m[:, 2], z, rows) * columns + _cell(center_m[:, 0], x, columns)
        for number, values in enumerate(errors):
            counted = is_mapped[step] & ~np.isnan(cell + values[step])
            cells = cell[counted].astype(int)
            counts[number] += np.bincount(cells, minlength=rows * columns)
            sums[number] += np.bincount(cells, values[step][counted], rows * columns)
    missed, means_m = (sums / np.where(counts, counts, np.nan)).reshape(-1, rows, columns)
    return missed, means_m


def _cell(places_m: Floats, axis: Axis, count: int) -> Floats:
    """NaN off the map. Its far edge is on it."""
    cells = np.minimum(np.floor((places_m - axis.low) / CELL_M), count - 1)
    return np.where((places_m >= axis.low) & (places_m <= axis.high), cells, np.nan)
