"""Writing a YOLO data set with its 3D labels beside it, and reading those back."""

import os
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import yaml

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
    readable = [isinstance(path, str) and read_size(Path(path)) is not None for path in paths]
    kept = dataset.keep_frames(pd.Series(readable, paths.index))
    return replace(kept, unreadable_frames=dataset.unreadable_frames + readable.count(False))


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
    links = []
    for name, image, frame_lines in zip(
        frames["frame_name"], frames["image_path"], lines, strict=True
    ):
        stem = name.replace("/", "__").replace("\\", "__")
        links.append(f"images/{split}/{stem}{Path(image).suffix}")
        # A link for each file: Ultralytics loses the labels of a linked folder.
        os.symlink(image, out / links[-1])
        (out / "labels" / split / f"{stem}.txt").write_text("".join(frame_lines))
    frames.assign(image_path=links).to_parquet(out / TABLES_FOLDER / split / "frames.parquet")
    dataset.objects.to_parquet(out / TABLES_FOLDER / split / "labels.parquet")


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
    if split not in (*manifest.splits, "all"):
        raise EmptySplitError(f"split={split} is not in {root}. Choose {listing(manifest.splits)}.")
    folders = [root / TABLES_FOLDER / name for name in manifest.splits if split in (name, "all")]
    frames, objects = (
        pd.concat([read_parquet(folder / f"{table}.parquet") for folder in folders])
        for table in ("frames", "labels")
    )
    frames["image_path"] = f"{root}{os.sep}" + frames["image_path"]
    taxonomy = load_taxonomy(root / TABLES_FOLDER / "taxonomy.yaml")
    return Dataset(manifest.family, str(root), split, frames, objects, taxonomy)
