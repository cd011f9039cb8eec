"""nuScenes, and the data sets that share its tables (Lyft, T4, the demo scenes)."""

import os
from functools import partial
from pathlib import Path

import pandas as pd

from perfeval.core.dataset import Dataset, WorldLabels
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.hashing import text_hash
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import (
    EGO_POSITION,
    FRAMES,
    IMAGE_SIZE,
    INTRINSICS,
    OBJECTS,
    columns_of,
    conform,
)
from perfeval.core.world_boxes import into_cameras
from perfeval.formats.nuscenes.index import build_index
from perfeval.formats.nuscenes.tables import TABLES
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.paths import cache_dir
from perfeval.io.table_cache import cached_tables
from perfeval.io.textfiles import decode_json, read_text

INDEX_FORMAT, PROJECTION_FORMAT = 1, 2  # of the cache's entries
SPLITS_FILE = "splits.json"  # the devkit's file of custom splits


def read_nuscenes(root: Path, config: SourceSettings, split: str) -> Dataset:
    folder = _table_folder(root, config.data.version)
    stamps = [
        (path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path in sorted(folder.glob("*.json"))
        if (stat := path.stat())
    ]
    index_key = text_hash(INDEX_FORMAT, str(folder), stamps)[:32]

    def index() -> list[pd.DataFrame]:
        entry = cache_dir("nuscenes") / index_key
        return cached_tables(entry, ["keyframes", "boxes"], partial(build_index, folder))

    def project() -> dict[str, pd.DataFrame]:
        keyframes, boxes = index()
        frames = _frames(keyframes, folder, config.data.cameras, split)
        return {"frames": frames, "objects": conform(into_cameras(boxes, frames, config), OBJECTS)}

    policy = PROJECTION_FORMAT, config.box_policy, config.near_plane_m, config.min_box_px
    key = text_hash(index_key, sorted(config.data.cameras), split, policy)[:32]
    frames, objects = cached_tables(cache_dir("nuscenes") / key, ["frames", "objects"], project)
    frames["image_path"] = f"{root}{os.sep}" + frames["image_path"]
    return Dataset(
        family="nuscenes",
        source=str(folder),
        split=split,
        frames=frames,
        objects=objects,
        taxonomy=load_taxonomy("nuscenes23"),
        world=lambda: _world_labels(*index()),
    )


def _table_folder(root: Path, version: str | None) -> Path:
    present = sorted(path.parent.name for path in root.glob("*/sample_data.json"))
    if not present:
        raise InputError(
            f"data.root: {root} has no nuScenes tables. Name the folder that holds samples/ and"
            " v1.0-trainval/ or v1.0-mini/."
        )
    version = version or ("v1.0-trainval" if "v1.0-trainval" in present else present[0])
    if version not in present:
        cure = "data=nuscenes_mini" if present == ["v1.0-mini"] else f"data.version={present[0]}"
        raise InputError(
            f"data.version: {root} has no {version}, only {listing(present)}. Use {cure}."
        )
    folder = root / version
    if missing := [f"{name}.json" for name in TABLES if not (folder / f"{name}.json").is_file()]:
        raise InputError(f"{folder} lacks {listing(missing)}. Extract the tables again.")
    return folder


def _split_scenes(folder: Path, split: str) -> list[str]:
    path = folder / SPLITS_FILE
    custom = decode_json(read_text(path), dict[str, list[str]], path) if path.exists() else {}
    if split in custom:
        return custom[split]
    from nuscenes.utils.splits import create_splits_scenes

    name = f"mini_{split}" if folder.name.endswith("mini") else split
    return list(create_splits_scenes().get(name, []))


def _frames(keyframes: pd.DataFrame, folder: Path, cameras: list[str], split: str) -> pd.DataFrame:
    frames = keyframes.dropna(subset=INTRINSICS)
    present = set(frames["camera"].unique())
    if unknown := sorted(set(cameras) - present):
        raise InputError(
            f"data.cameras: {folder} has no {listing(unknown)}."
            f" Choose from {listing(sorted(present))}."
        )
    frames = frames[frames["camera"].isin(cameras)].drop_duplicates(["sample_token", "camera"])
    if not (frames[IMAGE_SIZE] > 0).all(axis=None):
        raise InputError(f"{folder / 'sample_data.json'} lacks an image's width or height. Add it.")
    # T4 numbers its files within each camera's folder.
    names = pd.Series([Path(name).stem for name in frames["filename"]], frames.index, "str")
    if names.duplicated().any():
        names = frames["camera"] + "/" + names
    description = frames["description"].fillna("")
    frames = frames.assign(
        frame_name=names,
        image_path=frames["filename"],
        **columns_of(
            EGO_POSITION, _ego_positions(keyframes).loc[frames["sample_token"]].to_numpy()
        ),
        night=description.str.contains(r"\bnight\b", case=False),
        rain=description.str.contains(r"\brain\b", case=False),
    )
    if split != "all":
        in_split = frames["scene"].isin(_split_scenes(folder, split))
        if not in_split.any():
            raise EmptySplitError(
                f"split={split} has none of the scenes in {folder}"
                f" ({listing(frames['scene'].unique(), 4)}). Use split=all or data.split_file."
            )
        frames = frames[in_split]
    return conform(frames, FRAMES)


def _ego_positions(keyframes: pd.DataFrame) -> pd.DataFrame:
    """By sample. Official ranges are measured from the car at the time of the lidar sweep."""
    lidar_first = keyframes.sort_values("camera", key=lambda name: name != "LIDAR_TOP")
    return lidar_first.drop_duplicates("sample_token").set_index("sample_token")[EGO_POSITION]


def _world_labels(keyframes: pd.DataFrame, boxes: pd.DataFrame) -> WorldLabels:
    return WorldLabels(boxes, _ego_positions(keyframes).set_axis(["x", "y", "z"], axis=1))
