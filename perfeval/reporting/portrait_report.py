"""The folder `<split>_portrait`, and sample pictures of a converted data set."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.portrait import ATTRIBUTES, QUANTITIES, Portrait
from perfeval.reporting import drawing
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import Block, Cell, Gallery, Picture, Table
from perfeval.reporting.palette import BLUE, GREY
from perfeval.reporting.plain_words import counted, value_title
from perfeval.reporting.plotting import STYLE, Margins, plot, widest_in
from perfeval.reporting.subset_names import subset_name
from perfeval.reporting.terms import Terms
from perfeval.reporting.view_plots import MAX_PLOTTED_CLASSES
from perfeval.store.folder import FORMAT_VERSION, write_json

SAMPLE_PICTURES = 6
QUANTITY_TITLES = {
    "depth_m": Cell("Depth (m)", "Along the camera's axis. This and the next columns are medians."),
    "lateral_m": Cell("To the side (m)", "Right of the camera's axis."),
    "bbox_diag_px": Cell("Box diagonal (px)", "The median, in the image."),
    "length_m": Cell("Length (m)"),
    "width_m": Cell("Width (m)"),
    "height_m": Cell("Height (m)"),
    "yaw_deg": Cell("Yaw (°)"),
}
ATTRIBUTE_TITLES = {
    "cut_status": "Whether the image's edge cuts a vehicle",
    "face_visibility": "Which faces of a vehicle are seen",
    "difficulty": "Difficulty, where 0 is easiest",
}
CLASS_COLUMNS = {
    "cls_name": Cell("Class"),
    "count": Cell("Objects"),
    "frames": Cell("Frames"),
    "scenes": Cell("Scenes"),
    "too_rare": Cell("Too rare", "It has too few objects to be learnt or scored well."),
    **{f"median_{name}": QUANTITY_TITLES[name] for name in QUANTITIES[:-1]},
}
CONDITION_COLUMNS = {
    "slice": Cell("Frames of"),
    **{name: Cell(name.title()) for name in ("scenes", "frames", "objects")},
}


def write_portrait(portrait: Portrait, out: Path) -> list[Block]:
    summary, tables = portrait.summary, portrait.tables
    folder = out / f"{summary['split']}_portrait"
    write_csvs(folder, tables)
    write_json(folder / "summary.json", {"format_version": FORMAT_VERSION, **summary})
    classes, conditions = tables["classes"], tables["conditions"]
    conditions = conditions[conditions["frames"] > 0]
    names = map(subset_name, conditions["kind"], conditions["slice"])
    if not portrait.has_scenes:
        classes, conditions = classes.assign(scenes=None), conditions.assign(scenes=None)
    return [
        _overview(summary, portrait.has_scenes),
        _table(classes[classes["count"] > 0], CLASS_COLUMNS, "Classes"),
        _table(conditions.assign(slice=list(names)), CONDITION_COLUMNS, "Conditions"),
        _plots(portrait, folder) if summary["objects"] else [],
    ]


def _table(rows: pd.DataFrame, columns: dict[str, Cell], title: str) -> Table:
    keys = [key for key in columns if rows[key].notna().any()]
    return replace(Terms().table(rows, keys, title), header=[columns[key] for key in keys])


def _overview(summary: dict[str, Any], has_scenes: bool) -> str:
    objects, frames, scenes = (
        counted(summary[f"{noun}s"], noun) for noun in ("object", "frame", "scene")
    )
    sentences = [f"{objects} in {frames}{f' of {scenes}' if has_scenes else ''}."]
    if summary["rare_classes"]:
        sentences.append(f"Too rare to learn or score: {', '.join(summary['rare_classes'])}.")
    if summary["unmapped"]:
        unmapped = ", ".join(f"{name} ({count:,})" for name, count in summary["unmapped"].items())
        sentences.append(f"Left out, having no mapping: {unmapped}.")
    if summary["unreadable_frames"]:
        sentences.append(
            f"{summary['unreadable_frames']:,} more frames have no readable image or labels."
        )
    return " ".join(sentences)


def _plots(portrait: Portrait, folder: Path) -> list[Picture]:
    objects = portrait.objects
    classes = portrait.tables["classes"]
    largest = classes[classes["count"] > 0].nlargest(MAX_PLOTTED_CLASSES, "count").iloc[::-1]
    names = list(largest["cls_name"])
    paths = [folder / "class_counts.png", folder / "objects_per_frame.png"]
    captions: dict[Path, str] = {}
    size = 6.4, max(3.2, 1 + 0.24 * len(names))
    with plot(paths[0], size=size) as axes:
        bars = axes.barh(
            names, largest["count"], color=[GREY if rare else BLUE for rare in largest["too_rare"]]
        )
        axes.bar_label(bars, padding=2)
        axes.set(title="Objects per class; grey is too rare", xmargin=0.12)
    with plot(paths[1], size=size) as axes:
        axes.bar(*portrait.tables["objects_per_frame"].to_numpy().T)
        axes.set(xlabel="objects", ylabel="frames", title="Objects per frame")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    margins = Margins(left_in=widest_in(names, STYLE["font.size"]) + 0.2, bottom_in=0.35)
    rows_by_class = objects.groupby("cls_name", observed=True).indices
    for quantity in (name for name in QUANTITIES if objects[name].notna().any()):
        paths.append(folder / f"{quantity}.png")
        with plot(paths[-1], size=size, margins=margins) as axes:
            values = [objects[quantity].iloc[rows_by_class[name]].dropna() for name in names]
            axes.boxplot(
                values, tick_labels=names, orientation="horizontal", showfliers=False, whis=(5, 95)
            )
            axes.set(title=QUANTITY_TITLES[quantity].text)
        captions[paths[-1]] = "The median, the middle half, and whiskers from 5 to 95 %."
    for attribute in (name for name in ATTRIBUTES if objects[name].notna().any()):
        paths.append(folder / f"{attribute}.png")
        shares = (
            pd.crosstab(objects["cls_name"], objects[attribute], normalize="index")
            .reindex(names)
            .dropna()
        )
        with plot(paths[-1], size=size) as axes:
            for value, share in shares.items():
                axes.barh(
                    list(shares.index),
                    share,
                    left=shares.cumsum(axis=1)[value] - share,
                    label=value_title(attribute, str(value).removesuffix(".0")),
                )
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
            axes.set(title=ATTRIBUTE_TITLES[attribute], xlabel="share of the class")
    labelled = (classes["count"] > 0).sum()
    part = f"The {len(names)} largest of {labelled} classes." if len(names) < labelled else ""
    return [
        Picture(path, f"{captions.get(path, '')} {'' if path == paths[1] else part}".strip())
        for path in paths
    ]


def write_samples(portrait: Portrait, frames: pd.DataFrame, out: Path) -> Gallery:
    pictures = []
    objects = portrait.objects
    for number in np.unique(np.linspace(0, len(frames) - 1, SAMPLE_PICTURES).astype(int)):
        frame = frames.iloc[number]
        labels = objects[objects["sample_index"] == number]
        canvas = drawing.whole_frame(drawing.frame_image(frame), frame)
        for box, name in zip(floats(labels, BOX_2D), labels["cls_name"], strict=True):
            canvas.box(box, drawing.LABEL, name.rpartition(".")[2])
        path = out / "visuals" / f"{portrait.summary['split']}_{number:06d}.jpg"
        drawing.save_picture(path, [canvas.image], [f"{len(labels)} labels"])
        pictures.append(Picture(path, frame["frame_name"]))
    rest = "They are evenly spread. The folders images and labels have all."
    return Gallery(pictures, pd.DataFrame({"count": [len(frames)]}), "frames", [rest], "As written")
