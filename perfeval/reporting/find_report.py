"""What `find` writes: the chosen objects, their frames, those frames' labels, and pictures."""

import logging
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.comparison.stored_images import absent_images
from perfeval.comparison.stored_objects import ObjectFiles, StoredObjects
from perfeval.core.errors import listing
from perfeval.core.tables import ints
from perfeval.evaluation.conditions import Condition
from perfeval.formats.coco.export import image_root, marked_labels
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.object_pictures import PENS, FrameObjects
from perfeval.reporting.page import Block, Cell, Code, Gallery, Page, Picture, Table, Tile
from perfeval.reporting.picture_names import file_safe
from perfeval.store.folder import write_json, write_summary

log = logging.getLogger(__name__)

FACETS = {"outcome": "outcome", "cls_name": "class"}


@dataclass(frozen=True)
class Selection:
    run: str  # as the user named it
    stored: StoredObjects
    files: ObjectFiles
    where: str
    conf: float | None
    objects: pd.DataFrame  # all of the view
    holds: "pd.Series[bool]"  # null where the condition needs a value that is unknown

    @classmethod
    def of(
        cls, run: str, stored: StoredObjects, view: str | None, where: str, conf: float | None
    ) -> "Selection":
        files = stored.files(view, conf)
        objects = files.objects()
        condition = Condition.parsed("where", where, list(objects.columns))
        return cls(run, stored, files, where, conf, objects, condition(objects[condition.columns]))

    @cached_property
    def chosen(self) -> pd.DataFrame:
        return self.objects[self.holds.to_numpy(bool, na_value=False)]

    @cached_property
    def frames(self) -> pd.DataFrame:
        return self.stored.frames.iloc[np.unique(ints(self.chosen, "sample_index"))]

    @property
    def counts(self) -> dict[str, int]:
        by_outcome = self.chosen["outcome"].value_counts()
        return {
            "objects": len(self.chosen),
            **{outcome: int(by_outcome.get(outcome, 0)) for outcome in reversed(PENS)},
            "frames": len(self.frames),
            "scenes": self.frames["scene"].nunique(),
            "objects_in_view": len(self.objects),
            "unknown": int(self.holds.isna().sum()),
        }

    @cached_property
    def warnings(self) -> list[str]:
        return [
            *absent_images(self.frames, self.stored.frames),
            *_read_as_scenes(self.frames["frame_name"], self.stored.frames),
        ]

    @property
    def answer(self) -> str:
        counts = self.counts
        text = (
            f"{counts['objects']:,} of the {counts['objects_in_view']:,} objects in the view"
            f" {self.files.view} fit the condition"
        )
        if counts["objects"]:
            text += f", in {counts['frames']:,} of {len(self.stored.frames):,} frames"
        if counts["unknown"]:
            text += f". {counts['unknown']:,} more lack a value that it needs, and are not chosen"
        return f"{text}."


def find_command(
    run: str, view: str, where: str, conf: float | None = None, image_root: str | None = None
) -> str:
    keys = {"run": run, "view": view, "conf": conf, "image_root": image_root}
    words = [f"{key}={value}" for key, value in keys.items() if value is not None]
    if re.fullmatch('"[^"]*"', where):  # a column's quotes, which would pass for Hydra's
        where = f"({where})"
    # Conditions are full of single quotes, which read better inside double ones.
    is_plain = not set(where) & set('"$`\\!')
    condition = f'where="{where}"' if is_plain else shlex.quote(f"where={where}")
    return f"perfeval find {shlex.join(words)} {condition}"


def write_selection(
    selection: Selection, out: Path, pictures: int, seed: int = 0, run_id: str | None = None
) -> None:
    asked = {"view": selection.files.view, "where": selection.where, "conf": selection.conf}
    content = {"run": selection.run, **asked, **selection.counts, "warnings": selection.warnings}
    write_summary(out, "find", run_id, content)
    for warning in selection.warnings:
        log.warning("%s", warning)
    write_csv(out / "objects.csv", selection.chosen)
    (out / "frames.txt").write_text(_split_file(selection), encoding="utf-8")
    coco = _coco(selection)
    write_json(out / "labels.coco.json", coco)
    drawn = _pictures(selection, out / "pictures", pictures, seed)
    _page(selection, coco, drawn).write(out / "report.html")


def _read_as_scenes(names: pd.Series, every_frame: pd.DataFrame) -> list[str]:
    others = every_frame[every_frame["scene"].isin(names) & ~every_frame["frame_name"].isin(names)]
    if others.empty:
        return []
    return [
        f"frames.txt: {listing(others['scene'].unique(), 3)} names both a frame and a scene, so"
        f" data.split_file takes {len(others):,} more frames from it. Give scenes other names than"
        " frames."
    ]


def _split_file(selection: Selection) -> str:
    names = selection.frames["frame_name"]
    # A # would start a comment, and a folder in front of a name is passed over.
    return "".join(f"./{name}\n" if name.startswith("#") else f"{name}\n" for name in names)


def _coco(selection: Selection) -> dict[str, Any]:
    every_label, keys = selection.stored.labels, ["frame_name", "gt_index"]
    in_frames = every_label["frame_name"].isin(selection.frames["frame_name"])
    labels, crowds = every_label[in_frames], selection.stored.crowds[in_frames].to_numpy(bool)
    places = pd.MultiIndex.from_arrays(
        [labels["frame_name"], labels.groupby("frame_name").cumcount()]
    )
    chosen = places.isin(pd.MultiIndex.from_frame(selection.chosen[keys].dropna()))
    # Those of the whole run, so that every selection from it has the same ids and root.
    names, root = sorted(every_label["cls_name"].unique()), image_root(selection.stored.frames)
    return marked_labels(selection.frames, labels, chosen, names, root, crowds)


def _pictures(selection: Selection, folder: Path, count: int, seed: int) -> list[Picture]:
    chosen, files = selection.chosen, selection.files
    sample = chosen.sample(min(count, len(chosen)), random_state=np.random.default_rng(seed))
    by_frame = sample.groupby("sample_index").groups
    sample_indices = np.array(list(by_frame), np.int64).tolist()
    records = files.records(sample_indices)
    objects = selection.objects[selection.objects["sample_index"].isin(sample_indices)]
    pictures = {}
    for sample_index in sample_indices:
        frame = FrameObjects.of(
            sample_index, selection.stored.frames, objects, records, not files.is_roi
        )
        for row in by_frame[sample_index]:
            name, number = sample["frame_name"].loc[row], chosen.index.searchsorted(row) + 1
            path = folder / f"{number:06d}_{file_safe(name)}.jpg"
            facets = {title: sample[column].loc[row] for column, title in FACETS.items()}
            pictures[row] = Picture(path, f"{name} · {frame.save(row, path)}", facets)
    return [pictures[row] for row in sample.index]  # so that the first few are a fair sample too


def _page(selection: Selection, coco: dict[str, Any], pictures: list[Picture]) -> Page:
    summary, counts = selection.stored.summary, selection.counts
    facts = {
        "Model": summary["model"],
        "Run": summary.get("run_id") or selection.run,
        "View": selection.files.view,
        "Confidence": "the run's own" if selection.conf is None else f"{selection.conf:g}",
        "Condition": selection.where,
    }
    title = f"Objects of {summary['model']}"
    if not counts["objects"]:
        return Page(title, facts, {}, answer=selection.answer)
    meanings = {
        "missed": ("Missed", "Labels that no detection found."),
        "false": ("False", "Detections that found no label."),
        "found": ("Found", "Labels that a detection found."),
        "ignored": ("Ignored", "Labels that count neither way."),
    }
    tiles = [
        Tile(name, f"{counts[outcome]:,}", meaning=meaning)
        for outcome, (name, meaning) in meanings.items()
        if counts[outcome]
    ]
    totals = selection.chosen.groupby(list(FACETS)).size().reset_index(name="count")
    explore = ["perfeval", "explore", selection.run]
    if selection.stored.image_root:
        explore.append(f"image_root={selection.stored.image_root}")
    rest: list[str | Code] = [
        "The pictures are a random sample. objects.csv has every object, and this draws any:",
        Code(shlex.join(explore)),
    ]
    gallery = Gallery(pictures, totals.rename(columns=FACETS), "objects", rest)
    shown: list[Block] = [gallery] if pictures else []
    sections = {"Pictures": shown, "Files": _files(selection, coco)}
    return Page(
        title, facts, sections, answer=selection.answer, tiles=tiles, warnings=selection.warnings
    )


def _files(selection: Selection, coco: dict[str, Any]) -> list[Block]:
    counts, root = selection.counts, coco["info"]["image_root"]
    labels = (
        f"All {len(coco['annotations']):,} labels of those frames. The"
        f" {counts['objects'] - counts['false']:,} chosen ones have the attribute chosen."
    )
    if counts["false"]:
        labels += " False detections are no labels, and are only in objects.csv."
    if root:
        labels += f" File names are relative to {root}."
    holds = {
        "objects.csv": f"All {counts['objects']:,} objects, with every column.",
        "frames.txt": f"Their {counts['frames']:,} frames, as data.split_file takes them.",
        "labels.coco.json": labels,
    }
    rows = [[Cell(name), Cell(text)] for name, text in holds.items()]
    return [
        Table([Cell("File"), Cell("Holds")], rows),
        "A model that is trained on these frames can no longer be scored on their scenes.",
    ]
