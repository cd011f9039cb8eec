"""Which keyframes of the index become frames, and what they are called."""

from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import FRAME_KEYS
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.nuscenes_splits import official_scenes
from perfeval.core.tables import (
    CONDITION_FLAGS,
    EGO_POSITION,
    FRAMES,
    IMAGE_SIZE,
    INTRINSICS,
    columns_of,
    conform,
)
from perfeval.io.textfiles import decode_json, read_text

SPLITS_FILE = "splits.json"  # the devkit's file of custom splits
NUSCENES_SCENE = r"scene-\d{4}"


def _split_scenes(folder: Path, split: str) -> list[str]:
    path = folder / SPLITS_FILE
    custom = decode_json(read_text(path), dict[str, list[str]], path) if path.exists() else {}
    if split in custom:
        return custom[split]
    name = f"mini_{split}" if folder.name.endswith("mini") else split
    return official_scenes(name)


def chosen_frames(
    keyframes: pd.DataFrame, folder: Path, cameras: list[str], split: str, account: Account
) -> tuple[pd.DataFrame, pd.DataFrame, "pd.Series[str]"]:
    """The chosen keyframes of cameras, the names of the others, and the samples of the split."""
    every = keyframes.dropna(subset=INTRINSICS)
    present = set(every["camera"].unique())
    if unknown := sorted(set(cameras) - present):
        raise InputError(
            f"data.cameras: {folder} has no {listing(unknown)}."
            f" Choose from {listing(sorted(present))}."
        )
    every = every.assign(frame_name=_frame_names(every, cameras), **_conditions(every))
    in_split = _in_split(every["scene"], folder, split, account)
    repeated = every[every["is_valid"]].duplicated(["sample_token", "camera"])
    frames = every
    account.take_in("frames", "rows", len(every))
    for reason, unwanted, why, cure in (
        ("other_split", ~in_split, f"the frame is not in split={split}", ""),
        ("other_camera", ~every["camera"].isin(cameras), "its camera is not in data.cameras", ""),
        (
            "invalid",
            ~every["is_valid"],
            "sample_data.json has is_valid: false for the frame",
            "Set it to true where the frame can be used.",
        ),
        (
            "second_keyframe",
            repeated,
            "the sample has an earlier keyframe of that camera",
            "Keep one keyframe for each sample and camera.",
        ),
    ):
        gone = unwanted.reindex(frames.index)
        account.leave_out(
            "frames", "rows", reason, gone.sum(), why, frames["frame_name"][gone], cure
        )
        frames = frames[~gone]
    if frames.empty:
        raise EmptySplitError(
            f"split={split} of {folder} has no valid frame of {listing(cameras)}. Choose others."
        )
    if not (frames[IMAGE_SIZE] > 0).all(axis=None):
        raise InputError(f"{folder / 'sample_data.json'} lacks an image's width or height. Add it.")
    if distorting := sorted(frames["camera"][frames["distorting"]].unique()):
        account.doubts.append(
            f"The camera_distortion of {listing(distorting)} is not applied: labels are projected"
            " through a pinhole. Score undistorted images."
        )
    ego_m = ego_positions(keyframes).loc[frames["sample_token"]].to_numpy()
    frames = frames.assign(image_path=frames["filename"], **columns_of(EGO_POSITION, ego_m))
    unchosen = conform(every.drop(frames.index), FRAME_KEYS)
    return conform(frames, FRAMES), unchosen, every["sample_token"][in_split]


def _frame_names(frames: pd.DataFrame, cameras: list[str]) -> "pd.Series[str]":
    """T4 numbers its files within each camera's folder, so there a name may need its camera."""
    stems = frames["filename"].str.replace(r"^.*/|\.[^./]*$", "", regex=True)
    chosen = frames["camera"].isin(cameras)
    firsts = chosen & ~frames.duplicated(["sample_token", "camera"])
    shared = stems[firsts].duplicated().any() | (~chosen & stems.duplicated(keep=False))
    return stems.mask(shared, frames["camera"] + "/" + stems)


def _conditions(frames: pd.DataFrame) -> dict[str, pd.Series]:
    """nuScenes names night and rain wherever they hold. Others do so only if they ever do."""
    description = frames["description"].fillna("")
    is_nuscenes = frames["scene"].str.fullmatch(NUSCENES_SCENE).all() and description.ne("").any()
    flags = {}
    for flag in CONDITION_FLAGS:
        holds = description.str.contains(rf"\b{flag}\b", case=False).astype("boolean")
        flags[flag] = holds if is_nuscenes or holds.any() else holds.mask(~holds)
    return flags


def _in_split(
    scenes: "pd.Series[str]", folder: Path, split: str, account: Account
) -> "pd.Series[bool]":
    wanted = list(scenes.unique()) if split == "all" else _split_scenes(folder, split)
    if not (in_split := scenes.isin(wanted)).any():
        raise EmptySplitError(
            f"split={split} has none of the scenes in {folder}"
            f" ({listing(scenes.unique(), 4)}). Use split=all or data.split_file."
        )
    if missing := sorted(set(wanted) - set(scenes.unique())):
        account.doubts.append(
            f"{folder} lacks {len(missing)} of the {len(set(wanted))} scenes of split={split}"
            f" ({listing(missing, 3)}), so the figures are of a part of it. Add them, or list"
            f" your own scenes in {SPLITS_FILE}."
        )
    return in_split


def ego_positions(keyframes: pd.DataFrame) -> pd.DataFrame:
    """By sample. Official ranges are measured from the car at the time of the lidar sweep."""
    return sample_keyframes(keyframes)[EGO_POSITION]


def sample_keyframes(keyframes: pd.DataFrame) -> pd.DataFrame:
    """By sample, the keyframe that stands for it: the lidar's, if there is one."""
    names = keyframes[["camera", "sample_token"]]
    lidar_first = names.sort_values("camera", key=lambda name: name != "LIDAR_TOP")
    firsts = lidar_first.drop_duplicates("sample_token").index
    return keyframes.loc[firsts].set_index("sample_token")
