"""The output folder of `export`, beside the export itself."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.inference.ultralytics.description import Description
from perfeval.pipeline.agreement import PAIRING_IOU
from perfeval.pipeline.model_export import DESCRIPTION_FILE, Export
from perfeval.reporting.latency_report import ACCURACY, TERMS, changes_in_3d
from perfeval.reporting.page import Block, Cell, Code, Page, Table, Tile
from perfeval.store.folder import write_config, write_summary

DIFFERENCES = {
    "box_px": "2D box, its farthest side (px)",
    "score": "Score",
    "depth_m": "Depth (m)",
    "size_m": "Length, width or height (m)",
    "yaw_deg": "Yaw (°)",
    "edge_yaw_deg": "Edge yaw (°)",
    "edge_length_m": "Edge length (m)",
}
STATISTICS = {"median": "Median", "p99": "p99", "max": "Largest"}
LOSS_OF = {"map50_2d": "map50_lost", "z_abs_mae_m": "depth_lost_m", "yaw_mae_deg": "yaw_lost_deg"}


def write_export(export: Export, out: Path, run_id: str) -> None:
    trial, description, figures = export.plan.trial, export.description, export.figures
    content = {
        "export": export.path.name,
        "precision": description.precision,
        "size_bytes": size_bytes(export.path),
        "checks": [asdict(check) for check in export.checks],
        **figures,
    }
    write_summary(out, "export", run_id, content)
    write_config(out, trial.config)
    sections: dict[str, list[Block]] = {
        "Detection by detection": _differences(export),
        "Against the labels": [accuracy_table(export)] if "rois" in figures else [],
        "Using the export": [
            Code(f"perfeval analyze {shlex.quote(f'ckpt={export.path}')}"),
            _contents_table(description),
            f"{DESCRIPTION_FILE} has all of this. docs/export.md says how to decode the output.",
        ],
    }
    dataset = trial.dataset
    facts = {
        "File": f"{export.path.name}, {size_bytes(export.path) / 1e6:,.1f} MB",
        "Precision": description.precision.upper(),
        "Data": f"{dataset.name} (generated)" if dataset.generated else dataset.name,
        "Frames": f"{figures['frames']:,} of {len(trial.chosen.frames):,}",
        "Run": run_id,
    }
    Page(
        f"{description.checkpoint} as {export.plan.engine.title}",
        facts,
        sections,
        export.checks,
        answer=answer(export),
        tiles=list(_tiles(export)),
        tiles_note=f"The export on {figures['frames']:,} frames, as the mean over the ROIs.",
        gists={
            "Detection by detection": "How far its boxes are from PyTorch's.",
            "Against the labels": "The accuracy of both, in each ROI.",
            "Using the export": "What goes in, and what comes out.",
        },
        unfolded=("Detection by detection", "Against the labels"),
    ).write(out / "report.html")


def size_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def answer(export: Export) -> str:
    figures = export.figures
    frames = f"{figures['frames']:,} frames"
    if figures["agreement"] is None:
        return f"The export runs, but PyTorch finds nothing in {frames} to compare it with."
    told = [
        f"On {frames}, {figures['agreement']:.1%} of PyTorch's {figures['pytorch_detections']:,}"
        " detections come back nearly unchanged."
    ]
    if pd.notna(map50 := figures.get("map50_2d")):
        told.append(
            f"Its mAP50 is {map50:.3f}, and PyTorch's {figures['pytorch']['map50_2d']:.3f}."
        )
    return " ".join([*told, changes_in_3d(figures)]).strip()


def _tiles(export: Export) -> Iterator[Tile]:
    figures = export.figures
    for key in (*LOSS_OF, "agreement"):
        if pd.notna(figures.get(key)):
            beside = (
                f"PyTorch {TERMS.number(key, figures['pytorch'][key])}" if key in LOSS_OF else ""
            )
            yield Tile(
                ACCURACY[key].text, TERMS.number(key, figures[key]), beside, ACCURACY[key].note
            )


def _differences(export: Export) -> list[Block]:
    figures = export.figures
    told = (
        f"At conf={export.plan.trial.config.conf:g}, PyTorch gives"
        f" {figures['pytorch_detections']:,} detections and the export {figures['detections']:,}."
        f" {figures['paired']:,} of PyTorch's have a partner of their class with IoU {PAIRING_IOU}"
        " or more."
    )
    if pd.notna(same := figures["edge_confident_agreement"]):
        told += f" {same:.1%} of the pairs agree on whether the edge is confident."
    return [told, differences_table(export)] if figures["difference"] else [told]


def differences_table(export: Export) -> Table:
    rows = [
        [Cell(DIFFERENCES[name]), *(_fine(gaps[key]) for key in STATISTICS)]
        for name, gaps in export.figures["difference"].items()
    ]
    return Table([Cell("Difference in"), *map(Cell, STATISTICS.values())], rows)


def _fine(value: float) -> Cell:
    return Cell(f"{value:z,.4f}", number=value, mark="number")


def accuracy_table(export: Export) -> Table:
    rows = [
        [
            Cell(f"{ACCURACY[key].text}, {name}"),
            *map(_fine, (roi["pytorch"][key], roi[key], roi[lost])),
        ]
        for key, lost in LOSS_OF.items()
        for name, roi in export.figures["rois"].items()
        if pd.notna(roi[lost])
    ]
    lost = Cell("Lost", "Positive where the export is the worse.")
    return Table([Cell("Figure"), Cell("PyTorch"), Cell("Export"), lost], rows)


def _contents_table(description: Description) -> Table:
    size = "{} x {} pixels".format(*description.input_px)
    stride = f"a multiple of {description.stride_px}"
    parts = {
        "Input": f"Fitted into {size}, and padded to {'that' if description.is_fixed else stride}",
        "Task": description.task,
        "Classes": ", ".join(description.classes),
        "Training run": description.training.run_id if description.training else "not known",
    }
    return Table([Cell("Part"), Cell("Is")], [[Cell(k), Cell(v)] for k, v in parts.items()])
