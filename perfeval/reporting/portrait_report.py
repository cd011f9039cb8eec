"""The folder `<split>_portrait`, and sample pictures of a converted data set."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.portrait import ATTRIBUTES, QUANTITIES, Portrait
from perfeval.reporting import drawing
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import Block, Picture
from perfeval.reporting.plotting import BLUE, GREY, plot
from perfeval.reporting.terms import Terms
from perfeval.reporting.view_plots import MAX_PLOTTED_CLASSES
from perfeval.store.folder import FORMAT_VERSION, write_json

SAMPLE_PICTURES = 6


def write_portrait(portrait: Portrait, out: Path) -> list[Block]:
    summary, tables = portrait.summary, portrait.tables
    folder = out / f"{summary['split']}_portrait"
    write_csvs(folder, tables)
    write_json(folder / "summary.json", {"format_version": FORMAT_VERSION, **summary})
    classes, conditions = tables["classes"], tables["conditions"]
    return [
        _overview(summary),
        Terms().table(classes[classes["count"] > 0]),
        Terms().table(conditions[conditions["frames"] > 0]),
        [Picture(path) for path in _plots(portrait, folder)] if summary["objects"] else [],
    ]


def _overview(summary: dict[str, Any]) -> str:
    sentences = [
        f"{summary['objects']:,} objects in {summary['frames']:,} frames of {summary['scenes']:,}"
        " scenes."
    ]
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


def _plots(portrait: Portrait, folder: Path) -> list[Path]:
    objects = portrait.objects
    classes = portrait.tables["classes"]
    largest = classes[classes["count"] > 0].nlargest(MAX_PLOTTED_CLASSES, "count").iloc[::-1]
    names = list(largest["cls_name"])
    paths = [folder / "class_counts.png", folder / "objects_per_frame.png"]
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
    for quantity in (name for name in QUANTITIES if objects[name].notna().any()):
        paths.append(folder / f"{quantity}.png")
        with plot(paths[-1], size=size) as axes:
            values = [objects[quantity][objects["cls_name"] == name].dropna() for name in names]
            axes.boxplot(
                values, tick_labels=names, orientation="horizontal", showfliers=False, whis=(5, 95)
            )
            axes.set(title=f"{quantity}: 5, 25, 50, 75 and 95 %")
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
                    label=str(value),
                )
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
            axes.set(title=f"{attribute}, as shares of each class")
    return paths


def write_samples(portrait: Portrait, frames: pd.DataFrame, out: Path) -> list[Picture]:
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
    return pictures
