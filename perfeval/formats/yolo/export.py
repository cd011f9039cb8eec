"""Writing a YOLO data set with its 3D labels beside it, and reading those back."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import yaml

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing, refuse_newer_format
from perfeval.core.geometry.windows import area_px, clip_to, to_center_size
from perfeval.core.hashing import text_hash
from perfeval.core.mapping import map_labels
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.tables import BOX_2D, IMAGE_SIZE, floats, image_windows, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.taxonomies import load_taxonomy, save_taxonomy
from perfeval.io.images import read_size
from perfeval.io.paths import content_hash
from perfeval.io.textfiles import decode_json, read_parquet, read_text, text_files

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "perfeval.json"
TABLES_FOLDER = "labels_3d"


class Manifest(msgspec.Struct):
    format_version: int
    family: str
    splits: list[str]
    labels_hash: str


def write_yolo(
    splits: dict[str, Dataset], taxonomy: Taxonomy, config: LabelSettings, out: Path
) -> dict[str, Dataset]:
    """Returns what was written: frames without a readable image are left out."""
    written = {split: _with_images(dataset) for split, dataset in splits.items()}
    if not any(len(dataset.frames) for dataset in written.values()):
        source = next(iter(splits.values())).source
        raise InputError(f"coverage: no frame of {source} has a readable image. Add the images.")
    written = {split: dataset for split, dataset in written.items() if len(dataset.frames)}
    for split, dataset in written.items():
        _write_split(dataset, taxonomy, config, out, split)

    # Ultralytics insists on both keys; a single split has to serve as both.
    folders = dict.fromkeys(["train", "val"], f"images/{next(iter(written))}")
    folders |= {split: f"images/{split}" for split in written if split != "all"}
    spec = {**folders, "names": dict(enumerate(taxonomy.names))}
    (out / "data.yaml").write_text(yaml.safe_dump(spec, sort_keys=False), encoding="utf-8")
    save_taxonomy(taxonomy, out / TABLES_FOLDER / "taxonomy.yaml")
    family = next(iter(written.values())).family
    manifest = Manifest(FORMAT_VERSION, family, list(written), _labels_hash(out / "data.yaml"))
    (out / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    return written


def _with_images(dataset: Dataset) -> Dataset:
    paths = dataset.frames["image_path"]
    sizes = [read_size(Path(path)) if isinstance(path, str) else None for path in paths]
    dataset = _with_doubt_of_sizes(dataset, sizes)
    readable = [size is not None for size in sizes]
    if all(readable):
        return dataset
    lost = dataset.frames["frame_name"][~np.array(readable)]
    account = dataset.account + Account()
    why, cure = "the image cannot be read", "Add the images."
    account.leave_out("frames", "rows", "unreadable_image", len(lost), why, lost, cure)
    label_count = dataset.objects["frame_name"].isin(lost).sum()
    why = "the frame has no readable image"
    account.leave_out("labels", "rows", "unreadable_image", label_count, why)
    return replace(
        dataset,
        frames=dataset.frames[readable],
        unreadable_frames=dataset.unreadable_frames + len(lost),
        account=account,
    )


def _with_doubt_of_sizes(dataset: Dataset, sizes: list[tuple[int, int] | None]) -> Dataset:
    labelled = floats(dataset.frames, IMAGE_SIZE)
    others = [
        f"{name} is {size[0]} x {size[1]}, not {width:g} x {height:g}"
        for name, size, (width, height) in zip(
            dataset.frames["frame_name"], sizes, labelled, strict=True
        )
        if size and size != (width, height)
    ]
    if not others:
        return dataset
    account = dataset.account.copy()
    account.doubts.append(
        f"{len(others):,} images are not of the size that their labels are for"
        f" ({listing(others, 2)}). Their boxes are written as shares of the labels' size, which"
        " is wrong if an image was turned or cropped. Correct the sizes or the images."
    )
    return replace(dataset, account=account)


def _write_split(
    dataset: Dataset, taxonomy: Taxonomy, config: LabelSettings, out: Path, split: str
) -> None:
    frames = dataset.frames
    labels = map_labels(dataset, taxonomy, config).rows
    labels = labels[~labels["ignored"]]
    frame_rows = ints(labels, "sample_index")
    boxes, _ = clip_to(floats(labels, BOX_2D), image_windows(frames)[frame_rows])
    shares = to_center_size(boxes) / np.tile(floats(frames, IMAGE_SIZE)[frame_rows], 2)
    lines: list[list[str]] = [[] for _ in range(len(frames))]
    for row in np.flatnonzero(area_px(boxes) > 0):
        numbers = " ".join(f"{share:.6f}" for share in shares[row])
        lines[frame_rows[row]].append(f"{labels['cls_id'].iat[row]} {numbers}\n")

    for folder in ("images", "labels", TABLES_FOLDER):
        (out / folder / split).mkdir(parents=True)
    stems = _file_stems(frames["frame_name"], dataset.source)
    images = frames["image_path"].tolist()
    links = [
        f"images/{split}/{stem}{Path(image).suffix}"
        for stem, image in zip(stems, images, strict=True)
    ]
    _link_or_copy(images, [out / link for link in links])
    for stem, frame_lines in zip(stems, lines, strict=True):
        (out / "labels" / split / f"{stem}.txt").write_text("".join(frame_lines))
    frames.assign(image_path=links).to_parquet(out / TABLES_FOLDER / split / "frames.parquet")
    dataset.objects.to_parquet(out / TABLES_FOLDER / split / "labels.parquet")


def _file_stems(frame_names: "pd.Series[str]", source: str) -> list[str]:
    names: dict[str, str] = {}
    for name in frame_names:
        stem = name.replace("/", "__").replace("\\", "__")
        if names.setdefault(stem, name) != name:
            raise InputError(
                f"The frames {names[stem]} and {name} of {source} would both be written as {stem}."
                " Rename one."
            )
    return list(names)


def _link_or_copy(images: list[str], links: list[Path]) -> None:
    """A link for each file: Ultralytics loses the labels of a linked folder."""
    refusal = None
    for image, link in zip(images, links, strict=True):
        try:
            os.symlink(image, link)
        except FileExistsError as error:
            raise InputError(
                f"This disk takes {link} for another frame's file, as it ignores letter case."
                " Rename the frame."
            ) from error
        except OSError as error:  # FAT, many network shares, and Windows without developer mode
            shutil.copyfile(image, link)
            if refusal is None:
                refusal = error.strerror
                log.warning(
                    "%s allows no links (%s), so the images are copied.", link.parent, refusal
                )


def _labels_hash(yaml_path: Path) -> str:
    splits = sorted(path for path in (yaml_path.parent / "labels").glob("*") if path.is_dir())
    files = [yaml_path, *(path for split in splits for path in text_files(split))]
    return text_hash(*((path.name, content_hash(path)) for path in files))


def read_converted(yaml_path: Path, split: str) -> Dataset | None:
    """None if data.yaml or the 2D labels were edited, so that the 3D ones no longer fit them."""
    root = yaml_path.parent
    manifest = decode_json(read_text(root / MANIFEST), Manifest, root / MANIFEST)
    refuse_newer_format(root, manifest.format_version, FORMAT_VERSION)
    if manifest.labels_hash != _labels_hash(yaml_path):
        return None
    if manifest.splits == ["all"]:  # one set, as the data set that it was made from
        split = "all"
    if split not in (*manifest.splits, "all"):
        raise EmptySplitError(f"split={split} is not in {root}. Choose {listing(manifest.splits)}.")
    folders = [root / TABLES_FOLDER / name for name in manifest.splits if split in (name, "all")]
    frames, objects = (
        pd.concat([read_parquet(folder / f"{table}.parquet") for folder in folders])
        for table in ("frames", "labels")
    )
    frames["image_path"] = f"{root}{os.sep}" + frames["image_path"]
    taxonomy = load_taxonomy(root / TABLES_FOLDER / "taxonomy.yaml")
    account = Account()
    account.take_in("frames", "files", len(folders))
    account.take_in("labels", "files", len(folders))
    account.take_in("frames", "rows", len(frames))
    account.take_in("labels", "rows", len(objects))
    account.take_in("frames", "columns", len(frames.columns))
    account.take_in("labels", "columns", len(objects.columns))
    return Dataset(manifest.family, str(root), split, frames, objects, taxonomy, account=account)
