"""nuScenes, and the data sets that share its tables (Lyft, T4, the demo scenes)."""

import os
from functools import partial
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset, WorldLabels
from perfeval.core.errors import InputError, listing
from perfeval.core.hashing import text_hash
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import (
    EGO_POSITION,
    OBJECTS,
    conform,
    positions,
)
from perfeval.core.world_boxes import ROTATION, into_cameras
from perfeval.formats.nuscenes.frames import chosen_frames, sample_keyframes
from perfeval.formats.nuscenes.index import build_index
from perfeval.formats.nuscenes.tables import TABLES
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.paths import cache_dir
from perfeval.io.table_cache import account_as_table, account_of_table, cached_tables

INDEX_FORMAT, PROJECTION_FORMAT = 3, 3  # of the cache's entries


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
        return cached_tables(entry, ["keyframes", "boxes", "counts"], partial(build_index, folder))

    def project() -> dict[str, pd.DataFrame]:
        keyframes, boxes, counts = index()
        account = Account()
        frames, unchosen, in_split = chosen_frames(
            keyframes, folder, config.data.cameras, split, account
        )
        boxes = _boxes_of(frames, in_split, boxes, counts["annotations"].iloc[0], account)
        return {
            "frames": frames,
            "objects": conform(into_cameras(boxes, frames, config, account), OBJECTS),
            "unchosen": unchosen,
            "account": account_as_table(account),
        }

    policy = PROJECTION_FORMAT, config.box_policy, config.near_plane_m, config.min_box_px
    key = text_hash(index_key, sorted(config.data.cameras), split, policy)[:32]
    frames, objects, unchosen, account = cached_tables(
        cache_dir("nuscenes") / key, ["frames", "objects", "unchosen", "account"], project
    )
    frames["image_path"] = f"{root}{os.sep}" + frames["image_path"]
    return Dataset(
        family="nuscenes",
        source=str(folder),
        split=split,
        frames=frames,
        objects=objects,
        taxonomy=load_taxonomy("nuscenes23"),
        world=lambda: _world_labels(*index()[:2]),
        account=account_of_table(account),
        unchosen=unchosen,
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


def _boxes_of(
    frames: pd.DataFrame,
    split_samples: "pd.Series[str]",
    boxes: pd.DataFrame,
    annotations: int,
    account: Account,
) -> pd.DataFrame:
    """Those of the frames' samples. Projection takes them into the account, and this the rest."""
    in_split = positions(boxes["sample_token"], split_samples.drop_duplicates()) >= 0
    framed = positions(boxes["sample_token"], frames["sample_token"]) >= 0
    account.take_in("labels", "rows", annotations - framed.sum())
    account.leave_out(
        "labels",
        "rows",
        "repeated_token",
        annotations - len(boxes),
        "an earlier annotation has the same token",
        cure="Give each row of sample_annotation.json a token of its own.",
    )
    why = "the sample is not in the split"
    account.leave_out("labels", "rows", "other_split", (~in_split).sum(), why)
    why = "the sample has no valid frame of the chosen cameras"
    account.leave_out("labels", "rows", "no_frame", (in_split & ~framed).sum(), why)
    return boxes[framed]


def _world_labels(keyframes: pd.DataFrame, boxes: pd.DataFrame) -> WorldLabels:
    of_samples = sample_keyframes(keyframes)
    car = of_samples[EGO_POSITION].set_axis(["x", "y", "z"], axis=1)
    turn = {name: of_samples[f"ego_{name}"] for name in ROTATION}
    return WorldLabels(boxes, car.assign(time_s=of_samples["time_s"], **turn))
