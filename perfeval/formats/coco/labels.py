"""COCO annotation files, as COCO itself, CVAT, Label Studio and Roboflow write them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset, Numbering
from perfeval.core.errors import EmptySplitError, InputError
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.tables import BOX_2D, OBJECTS, ints
from perfeval.formats.coco.annotations import Annotations, is_annotation_file, read_annotations
from perfeval.formats.coco.frames import frames_of
from perfeval.formats.image_places import note_absent_images
from perfeval.formats.json_columns import columns_of_fields, flags_of, under_free_names
from perfeval.formats.label_files import LabelSource, chosen_sources, named_labels, sources_under
from perfeval.formats.registry import COCO_BOXES
from perfeval.formats.taxonomies import taxonomy_of_names

Id = TypeVar("Id")
SEARCH_DEPTH = 2
IDENTITIES = ["track_id", "instance_id"]
# COCO's files for other tasks, which lie beside those of the boxes.
OTHER_TASKS = ("captions_", "image_info_", "panoptic_", "person_keypoints_", "stuff_")


def holds_coco(root: Path, data: DataSettings) -> bool:
    named = named_labels(root, data)
    return is_annotation_file(named) if named else bool(_search(root))


def _search(root: Path) -> list[LabelSource]:
    found = sources_under(root, is_annotation_file, SEARCH_DEPTH)
    return [source for source in found if not source.path.name.startswith(OTHER_TASKS)] or found


def read_coco(root: Path, config: SourceSettings, split: str) -> Dataset:
    account = Account()
    sources, split = chosen_sources(root, config.data, split, _search, account)
    if sources[0].path.is_dir():
        raise InputError(f"data.labels: {sources[0].path} is a folder. Name the JSON file.")
    files = {source: read_annotations(source.path, "labels", account) for source in sources}
    origin = str(sources[0].path if len(sources) == 1 else root)
    if not any(len(file.boxes) for file in files.values()):
        raise EmptySplitError(f"{origin} has no annotations. Choose a labelled split or file.")
    if all(file.boxes["iscrowd"].all() for file in files.values()):
        raise EmptySplitError(
            f"Every annotation of {origin} has iscrowd 1, which CVAT writes for masks, so none"
            " counts. Set it to 0 where one is a single object."
        )
    frames = frames_of(files, root, config.data.fps, account)
    account.take_in("frames", "rows", len(frames))
    objects = _objects(files, frames, account)

    names = (name for file in files.values() for name in file.class_names.values())
    regions = objects["cls_name"][objects["ignored_region"] & (objects["iscrowd"] == 0)]
    classless = set(regions.unique()) - set(objects["cls_name"].drop(regions.index).unique())
    class_ids = (pair for file in files.values() for pair in file.class_names.items())
    image_ids = zip(map(str, frames["image_id"]), frames["frame_name"], strict=True)
    dataset = Dataset(
        family="coco",
        source=origin,
        split=split,
        frames=frames,
        objects=objects,
        taxonomy=taxonomy_of_names(
            [name for name in dict.fromkeys(names) if name not in classless]
        ),
        account=account,
        numbering=Numbering(_unless_contested(class_ids), {**_unless_contested(image_ids)}),
    )
    return _of_known_size(dataset)


def _objects(
    files: dict[LabelSource, Annotations], frames: pd.DataFrame, account: Account
) -> pd.DataFrame:
    tables, first_row = [], 0
    for source, file in files.items():
        names = frames["frame_name"].array[first_row + ints(file.boxes, "image_row")]
        boxes = file.boxes.drop(columns="image_row").assign(frame_name=names)
        refuse_bad_boxes(boxes, frames, str(source.path), COCO_BOXES)
        tables.append(boxes)
        first_row += len(file.images)
    objects = pd.concat(tables, ignore_index=True)
    if objects["annotation_id"].dtype == object:  # numbers in one file, and text in another
        objects["annotation_id"] = objects["annotation_id"].astype("str")
    box_area_px = (objects["x2"] - objects["x1"]) * (objects["y2"] - objects["y1"])
    objects["area"] = objects["area"].fillna(box_area_px.round(6))

    users = columns_of_fields([each for file in files.values() for each in file.box_fields])
    # `find` marks a region of no class as a crowd too, so that other tools ignore it.
    is_region = flags_of(users, "ignored_region").fillna(False)
    objects["iscrowd"] = objects["iscrowd"].mask(is_region, 0)
    _doubt_fields(users, objects, account)
    objects["ignored_region"] = is_region | (objects["iscrowd"] == 1)
    objects["difficulty"] = flags_of(users, "occluded").astype(np.float64)
    identity = [name for name in IDENTITIES if name in users][:1]
    if identity:
        objects["track_id"] = users[identity[0]].astype("str")
    users = users.drop(columns=[*identity, "ignored_region"], errors="ignore")
    users = under_free_names(users, [*OBJECTS, *objects], "labels", account)
    return pd.concat([objects, users], axis=1)


def _doubt_fields(users: pd.DataFrame, objects: pd.DataFrame, account: Account) -> None:
    if marked := (flags_of(users, "ignore").fillna(False) & (objects["iscrowd"] == 0)).sum():
        account.doubts.append(
            f"{marked:,} labels have `ignore`, and count all the same, as in pycocotools. To have"
            " them ignored, set their iscrowd to 1."
        )
    if "occluded" in users and (masks := objects["iscrowd"][users["occluded"].notna()].sum()):
        account.doubts.append(
            f"{masks:,} labels with CVAT's attributes have iscrowd 1, and are ignored, as in"
            " pycocotools. CVAT writes that for every mask: set it to 0 where one is a single"
            " object."
        )
    if "score" in users and users["score"].nunique() > 1:
        account.doubts.append(
            "The labels have scores, as if a model made them. If so, they go into predictions=."
        )
    if flat := ((objects["area"] == 0) & (objects[BOX_2D[2]] > objects[BOX_2D[0]])).sum():
        account.doubts.append(
            f"{flat:,} labels have the area 0, so COCO's score takes them for small, as pycocotools"
            " does. Correct or remove their area."
        )


def _unless_contested(pairs: Iterable[tuple[Id, str]]) -> dict[Id, str]:
    """Empty where two files mean different things by one id."""
    names: dict[Id, str] = {}
    is_agreed = all(names.setdefault(key, name) == name for key, name in pairs)
    return names if is_agreed else {}


def _of_known_size(dataset: Dataset) -> Dataset:
    is_sized = dataset.frames["width"].notna()
    cure = "Give the images their width and height, or make data.root their folder."
    if not is_sized.any():
        raise InputError(f"No image of {dataset.source} has a size, or was found. {cure}")
    why = "the image has no size and was not found"
    dataset = dataset.keep_frames(is_sized, "unknown_size", why, cure)
    note_absent_images(dataset.frames, dataset.account)
    return dataset
