"""Any Ultralytics data set, as boxes. One that `convert` wrote keeps its 3D labels."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import EXAMPLES, Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.geometry.windows import from_center_size
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import BOX_2D, IMAGE_SIZE, columns_of
from perfeval.formats.data_yaml import DataYaml, find_data_yaml, read_data_yaml, yaml_doubts
from perfeval.formats.registry import YOLO_BOXES
from perfeval.formats.taxonomies import taxonomy_of_names
from perfeval.formats.yolo.export import MANIFEST, read_converted
from perfeval.formats.yolo.label_file import Label, read_label_file
from perfeval.formats.yolo.rows import BOX_VALUES, into_pixels
from perfeval.formats.yolo.split_files import SplitFiles, split_files
from perfeval.io.images import is_sound, read_size

MIN_SIDE_PX = 10  # Ultralytics takes a smaller image for corrupt
CORNERS = 4


def read_yolo(root: Path, config: SourceSettings, split: str) -> Dataset:
    yaml_path = find_data_yaml(root)
    account = Account()
    if (yaml_path.parent / MANIFEST).is_file():
        if converted := read_converted(yaml_path, split):
            return converted
        account.doubts.append(
            f"{root} changed after `convert` wrote it, so only its 2D labels are used. Convert it"
            " again to get back its 3D labels, scenes and conditions."
        )

    spec = read_data_yaml(yaml_path)
    account.doubts += yaml_doubts(spec)
    files = split_files(spec, split, account)
    if not files.label_files:
        raise EmptySplitError(f"split={split} has no images in {yaml_path}. Choose another split.")
    names = _frame_names(sorted(files.label_files))
    sizes = _image_sizes(list(names), spec, account)
    labels = _read_labels(files, list(sizes), spec, account)

    frames = pd.DataFrame(
        # train/0001.jpg and val/0001.jpg are different scenes.
        [
            (names[image], str(image), *sizes[image], "/".join([*image.parts[-3:-1], image.stem]))
            for image in labels
        ],
        columns=["frame_name", "image_path", *IMAGE_SIZE, "scene"],
    )
    objects = into_pixels(_objects(labels, names), frames)
    refuse_bad_boxes(objects, frames, str(yaml_path), YOLO_BOXES)
    return Dataset(
        family="yolo",
        source=str(yaml_path),
        split=split,
        frames=frames,
        objects=objects,
        taxonomy=taxonomy_of_names(list(spec.class_names.values())),
        unreadable_frames=len(names) - len(frames),
        account=account,
    )


def _frame_names(images: list[Path]) -> dict[Path, str]:
    """An image's stem. Where that is shared, its folders and then its extension are added."""
    depth = len(Path(os.path.commonpath([image.parent for image in images])).parts)
    stems = Counter(image.stem for image in images)
    twins = Counter(image.with_suffix("") for image in images)
    names = {}
    for image in images:
        folders = image.parts[depth:-1] if stems[image.stem] > 1 else ()
        last = image.name if twins[image.with_suffix("")] > 1 else image.stem
        names[image] = "/".join([*folders, last])
    return names


def _image_sizes(
    images: list[Path], spec: DataYaml, account: Account
) -> dict[Path, tuple[int, int]]:
    """Of those that can be scored."""
    sizes, missing, corrupt = {}, [], []
    for image in images:
        if not os.path.exists(image):
            missing.append(image)
        elif (size := read_size(image)) and min(size) >= MIN_SIDE_PX and is_sound(image):
            sizes[image] = size
        else:
            corrupt.append(image)
    damaged = f"damaged, of an unknown format or under {MIN_SIDE_PX} px"
    if not sizes:
        cause = f"{missing[0]} does not exist" if missing else f"{corrupt[0]} is {damaged}"
        raise InputError(f"No image of {spec.file} can be read: {cause}. Correct or replace it.")
    why, cure = "the image does not exist", "Correct the list or the link that names it."
    account.leave_out("frames", "rows", "missing_image", len(missing), why, missing, cure)
    why, cure = f"the image is {damaged}", "Replace or remove it."
    account.leave_out("frames", "rows", "corrupt_image", len(corrupt), why, corrupt, cure)
    return sizes


def _read_labels(
    files: SplitFiles, images: list[Path], spec: DataYaml, account: Account
) -> dict[Path, list[Label]]:
    """By image, without the images whose label file is corrupt."""
    labels: dict[Path, list[Label]] = {}
    flaws, repeats, flawed_rows = [], [], 0
    for image in images:
        if (path := files.label_files[image]) is None:
            labels[image] = []
            continue
        file = read_label_file(path, spec)
        account.take_in("labels", "rows", file.row_count)
        if file.flaw:
            flaws.append(file.flaw)
            flawed_rows += file.row_count
        else:
            labels[image] = file.labels
            repeats += [f"{path}:{line}" for line in file.repeated_lines]
    if flaws and not any(labels.values()):
        raise InputError(flaws[0])

    why, cure = "the label file is corrupt", "Ultralytics drops them too. Correct the files."
    account.leave_out("frames", "rows", "corrupt_labels", len(flaws), why, flaws, cure)
    account.leave_out("labels", "rows", "corrupt_labels", flawed_rows, "the file is corrupt")
    why, cure = "the file has the same row already", "Ultralytics drops them too. Remove them."
    account.leave_out("labels", "rows", "repeated_row", len(repeats), why, repeats, cure)
    account.take_in("labels", "columns", 1 + BOX_VALUES + spec.keypoint_values)
    why = "keypoints are not scored"
    account.leave_out("labels", "columns", "keypoints", spec.keypoint_values, why)
    _count_label_files(files, images, set(labels), account)
    account.doubts += _keypoint_doubts(labels, spec)
    return labels


def _count_label_files(
    files: SplitFiles, readable: list[Path], kept: set[Path], account: Account
) -> None:
    of_images = {path for path in files.label_files.values() if path}
    used = {files.label_files[image] for image in kept}
    stray = sorted(files.text_files - of_images)
    account.take_in("labels", "files", len(of_images) + len(stray))
    unused, why = sorted(of_images - used), "the frame is left out"
    account.leave_out("labels", "files", "frame_left_out", len(unused), why, unused)
    where = "The labels of images/a/b.jpg belong in labels/a/b.txt."
    why, cure = "no image of the split has that label file", f"{where} Move, rename or remove them."
    account.leave_out("labels", "files", "without_image", len(stray), why, stray, cure)
    if bare := [image for image in readable if files.label_files[image] is None]:
        account.doubts.append(
            f"{len(bare):,} of {len(kept):,} images have no label file ({listing(bare, EXAMPLES)}),"
            f" so every detection in them is false. {where} An empty file marks a background."
        )


def _keypoint_doubts(labels: dict[Path, list[Label]], spec: DataYaml) -> list[str]:
    """Outlines differ in length, and oriented boxes have four corners."""
    points = [label.polygon_points for rows in labels.values() for label in rows]
    if len(points) < 2 or len(set(points)) > 1 or points[0] in (0, CORNERS):
        return []
    return [
        f"Every label has {2 * points[0] + 1} fields, and is read as a polygon, as Ultralytics"
        f" does. If they are boxes with keypoints, give {spec.file} their kpt_shape. If they are"
        " boxes with other columns, remove those."
    ]


def _objects(labels: dict[Path, list[Label]], names: dict[Path, str]) -> pd.DataFrame:
    rows = [(image, label) for image, of_image in labels.items() for label in of_image]
    index = pd.Index([f"{image.stem}.txt:{label.line}" for image, label in rows], name="line")
    identities = [(names[image], label.cls_name) for image, label in rows]
    boxes = from_center_size(np.reshape([label.box for _, label in rows], (-1, BOX_VALUES)))
    table = pd.DataFrame(identities, index, ["frame_name", "cls_name"], "str")
    return table.assign(**columns_of(BOX_2D, boxes))
