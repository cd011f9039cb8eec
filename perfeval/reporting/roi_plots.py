"""The plots of one ROI."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.evaluation.analysis import RoiAnalysis
from perfeval.evaluation.precision import RECALL_LEVELS
from perfeval.reporting.plotting import BLUE, GREY, ORANGE, legend_beside, plot

MAX_PLOTTED_CLASSES = 24
CELL_M, MAP_DEPTH_M = 5, 80
MIN_BIN_RECORDS = 3


def write_plots(roi: RoiAnalysis, folder: Path) -> dict[str, Path]:
    """Those that there is something to show for, by name."""
    paths = _curves(roi, folder / "2d_confidence_curves")
    for prefix, title in (("", "all objects"), ("focused_", "easy objects")):
        paths[f"{prefix}confusion"] = path = folder / f"{prefix}confusion_matrix_normalized.png"
        _confusion(roi.summary[f"{prefix}classification_summary_2d"], f"{roi.name}: {title}", path)
    records = roi.records[roi.records["is_3d"]]
    compared = records[records["yaw_compare_eligible"] & records["edge_confident"]]
    for name, draw, rows in (
        ("error_by_position", _by_position, records),
        ("birds_eye_errors", _birds_eye, roi.outcomes.labels.dropna(subset="z")),
        ("direct_vs_edge", _direct_against_edge, compared),
    ):
        if len(rows):
            paths[name] = folder / f"{name}.png"
            draw(roi, rows, paths[name])
    return paths


def _curves(roi: RoiAnalysis, folder: Path) -> dict[str, Path]:
    curves, names = roi.outcomes.curves, roi.outcomes.taxonomy.names
    counts = np.bincount(roi.outcomes.labels["cls_id"], minlength=len(names))[curves.cls_ids]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MAX_PLOTTED_CLASSES])
    paths = {}
    for name, x_name, x, y_name, y in (
        ("PR_curve", "recall", RECALL_LEVELS, "precision", curves.precision_by_recall),
        ("F1_curve", "confidence", curves.confidence, "F1", curves.f1),
        ("P_curve", "confidence", curves.confidence, "precision", curves.precision),
        ("R_curve", "confidence", curves.confidence, "recall", curves.recall),
    ):
        paths[name] = folder / f"{name}.png"
        with plot(paths[name]) as axes:
            for row in shown:
                axes.plot(x, y[row], linewidth=1.1, label=names[curves.cls_ids[row]])
            axes.plot(
                x, pd.DataFrame(y, columns=range(len(x))).mean(), "k-", linewidth=2.2, label="mean"
            )
            if x_name == "confidence" and curves.recommended_confidence is not None:
                axes.axvline(
                    curves.recommended_confidence, color=GREY, linestyle=":", label="recommended"
                )
            axes.set(
                xlabel=x_name,
                ylabel=y_name,
                ylim=(0, 1.02),
                title=f"{roi.name}: {y_name} against {x_name}",
            )
            legend_beside(axes)
    return paths


def _confusion(summary: dict[str, Any], title: str, path: Path) -> None:
    counts = np.array(summary["matrix"])
    sizes = counts.sum(axis=0) + counts.sum(axis=1)
    largest = np.argsort(-sizes[:-1], kind="stable")[:MAX_PLOTTED_CLASSES]
    shown = np.append(np.sort(largest[sizes[largest] > 0]), len(sizes) - 1)
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    names = [summary["classes"][index] for index in shown]
    with plot(path, size=(6.4, 5.4)) as axes:
        axes.pcolormesh(*[range(len(names))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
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
                in_layout=False,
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


def _by_position(roi: RoiAnalysis, records: pd.DataFrame, path: Path) -> None:
    placed = records[records["position_eligible"]]
    with plot(path, 2, 2, (6.4, 5.2)) as panels:
        for axes, rows, by, error, y_label in (
            (panels[0], placed, "position_gt_z_m", "z_abs_m", "depth (z) error (m)"),
            (panels[1], placed, "position_gt_x_m", "x_abs_m", "lateral (x) error (m)"),
            (panels[2], records, "gt_depth_m", "yaw_abs_deg", "yaw error (°)"),
            (panels[3], records, "gt_x_m", "yaw_abs_deg", "yaw error (°)"),
        ):
            for group, colour in (("face_3d", BLUE), ("complete_3d", ORANGE)):
                own = rows[rows["class_group"] == group]
                _band(axes, own[by], own[error], CELL_M, colour, group)
            axes.set(
                xlabel="lateral offset (m)" if "_x_" in by else "depth (m)",
                ylabel=y_label,
                ylim=(0, None),
            )
        panels[0].legend()
        panels[0].figure.suptitle(
            f"{roi.name}: median error and its middle half", x=0.02, ha="left"
        )


def _birds_eye(roi: RoiAnalysis, labels: pd.DataFrame, path: Path) -> None:
    limit_m = roi.outcomes.config.bins.lateral_limit_m
    edges: Any = np.arange(0, MAP_DEPTH_M + 1, CELL_M), np.arange(-limit_m, limit_m + 1, CELL_M)
    placed = roi.records[roi.records["position_eligible"]]
    maps: list[tuple[Any, ...]] = [
        ("missed share", labels["z"], labels["x"], ~labels["found_at_conf"], 1)
    ]
    if len(placed):
        maps.append(
            (
                "mean depth (z) error (m)",
                placed["gt_z_m"],
                placed["gt_x_m"],
                placed["z_abs_m"],
                None,
            )
        )
    with plot(path, len(maps), size=(6.4, 4.2)) as panels:
        for axes, (title, z_m, x_m, values, top) in zip(np.atleast_1d(panels), maps, strict=True):
            counts, sums = (
                np.histogram2d(z_m, x_m, edges, weights=w)[0] for w in (None, values.astype(float))
            )
            mesh = axes.pcolormesh(
                edges[1],
                edges[0],
                sums / np.where(counts, counts, np.nan),
                cmap="YlOrRd",
                vmin=0,
                vmax=top,
            )
            axes.plot(0, 0, "k^", clip_on=False)
            axes.set(
                xlabel="lateral offset (m)",
                ylabel="depth (m)",
                aspect="equal",
                title=f"{roi.name}: {title}",
                facecolor="#f1f3f6",
            )
            axes.figure.colorbar(mesh, shrink=0.7)


def _direct_against_edge(roi: RoiAnalysis, compared: pd.DataFrame, path: Path) -> None:
    with plot(path, 2) as (by_offset, spread):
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
            title=f"{roi.name}: direct against edge",
        )
        by_offset.legend()
        widest_deg = compared[["yaw_abs_deg", "edge_visible_yaw_abs_deg"]].quantile(0.97).max()
        spread.set(xlabel="yaw error (°)", ylabel="share below", xlim=(0, max(widest_deg, 1)))
