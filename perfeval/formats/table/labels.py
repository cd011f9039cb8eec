"""In-house data as two tables: frames with calibration, and labels."""

from pathlib import Path

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, listing
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import (
    BOX_2D,
    FRAMES,
    IMAGE_SIZE,
    INTRINSICS,
    OBJECTS,
    conform_keeping_others,
)
from perfeval.formats.frame_names import resolve_names, without_extension
from perfeval.formats.selection import with_tags
from perfeval.formats.taxonomies import taxonomy_of_names
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import read_table, refuse_first

FRAME_ALIASES = {"image": "image_path", "time": "time_s", "tag": "tags"}


def read_table_dataset(root: Path, config: SourceSettings, split: str) -> Dataset:
    frames_path = existing_path(root / config.data.frames, "data.frames")
    labels_path = existing_path(root / config.data.labels, "data.labels")

    schema = {**FRAMES, "split": "str"}
    listed = read_table(
        frames_path, schema, ["frame_name", *IMAGE_SIZE], FRAME_ALIASES, keep_others=True
    )
    frames = conform_keeping_others(listed, schema)
    frames["frame_name"] = frames["frame_name"].map(without_extension).astype("str")
    calibrated = frames[INTRINSICS].notna()
    for wrong, problem in (
        (frames["frame_name"].duplicated(), "this frame_name is listed twice. Remove one"),
        (~frames[IMAGE_SIZE].gt(1).all(axis=1), "width and height must be in pixels"),
        (calibrated.any(axis=1) & ~calibrated.all(axis=1), "give all of fx, fy, cx, cy, or none"),
        (frames[["fx", "fy"]].le(0).any(axis=1), "fx and fy must be positive"),
    ):
        refuse_first(wrong, frames_path, problem)
    frames["image_path"] = frames["image_path"].map(
        lambda path: str(root / path.replace("\\", "/")), na_action="ignore"
    )

    objects = conform_keeping_others(
        read_table(labels_path, OBJECTS, ["frame_name", "cls_name", *BOX_2D], keep_others=True),
        OBJECTS,
    )
    objects["frame_name"] = resolve_names(objects["frame_name"], frames["frame_name"])
    unlisted = ~objects["frame_name"].isin(frames["frame_name"])
    refuse_first(unlisted, labels_path, f"its frame is not in {frames_path.name}. Add it there")
    refuse_bad_boxes(objects, frames, str(labels_path))
    uncalibrated = frames["frame_name"][frames["fx"].isna()]
    blind = objects["yaw"].notna() & objects["frame_name"].isin(uncalibrated)
    refuse_first(blind, labels_path, f"a 3D label needs fx, fy, cx, cy in {frames_path.name}")

    # Without a split column the tables are one set, whichever split is asked for.
    if split != "all" and "split" in listed:
        in_split = frames["split"].str.lower() == split
        if not in_split.any():
            raise EmptySplitError(
                f"split={split} is not in {frames_path}, which has"
                f" {listing(frames['split'].dropna().unique())}. Choose one of them, or split=all."
            )
        frames = frames[in_split]
    names = sorted(objects["cls_name"][~objects["ignored_region"]].unique())
    return Dataset(
        family="table",
        source=str(root),
        split=split if "split" in listed else "all",
        frames=with_tags(frames.drop(columns="split"), frames["tags"]),
        objects=objects,
        taxonomy=taxonomy_of_names(names),
    )
