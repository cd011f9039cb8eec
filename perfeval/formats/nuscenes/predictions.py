"""nuScenes submission JSON, of the detection or the tracking challenge."""

from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.core.tables import CENTER, POSE_POSITION, SIZE, floats, positions
from perfeval.core.world_boxes import ROTATION, into_cameras
from perfeval.formats.nuscenes.submission import read_submission
from perfeval.formats.prediction_source import Found, PredictionSource, leave_out_other_frames
from perfeval.io.textfiles import opening_bytes, refuse_first

MAX_MEDIAN_RANGE_M = 200  # beyond any sensor: such boxes were left in the car's own frame


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".json" and opening_bytes(path).startswith(b"{")


def read(source: PredictionSource) -> Found:
    """The boxes in the cameras and in the world. Its unknown frames are sample tokens."""
    path, dataset = source.path, source.dataset
    frames = dataset.frames
    known = set(frames["sample_token"].tolist())
    submission = read_submission(path, known)
    if frames["sample_token"].isna().any():
        raise InputError(
            f"{path} is a nuScenes submission, but the data is {dataset.family}. Use data=nuscenes."
        )
    world, counts = submission.boxes.rename_axis("box"), submission.box_counts
    _refuse_bad_boxes(world, path)
    _refuse_other_origin(world, frames, path)
    unknown = sorted(counts.keys() - known)
    others = pd.Series(unknown, dtype="str").repeat([counts[token] for token in unknown])
    account = Account()
    account.take_in("predictions", "files", 1)
    account.take_in("predictions", "rows", len(others))
    leave_out_other_frames(account, "rows", others, dataset.unchosen["sample_token"])
    rows = into_cameras(world, frames, source.projection, account, "predictions")
    unlisted = frames["frame_name"][positions(frames["sample_token"], list(counts)) < 0].tolist()
    return Found(rows, unknown, world=world, account=account, unlisted_frames=unlisted)


def _refuse_bad_boxes(world: pd.DataFrame, path: Path) -> None:
    unnamed = [world[name].isna() for name in ("cls_name", "confidence")]
    infinite = [~np.isfinite(world[name]) for name in (*CENTER, *SIZE, *ROTATION)]
    flat = [world[name] <= 0 for name in SIZE]
    zero = [world[name] == 0 for name in ROTATION]
    for wrong, problem in (
        (np.any(unnamed, axis=0), "give detection_name and detection_score"),
        (np.any(infinite, axis=0), "the box is not finite"),
        (np.any(flat, axis=0), "a size is not positive. Give metres"),
        (np.all(zero, axis=0), "the rotation is all zeros. Give w, x, y, z"),
    ):
        refuse_first(pd.Series(wrong, world.index), f"box_sanity: {path}", problem)


def _refuse_other_origin(world: pd.DataFrame, frames: pd.DataFrame, path: Path) -> None:
    one_camera = frames.drop_duplicates("sample_token")
    rows = positions(world["sample_token"], one_camera["sample_token"])
    squares_m2 = np.zeros(len(world))
    for axis, car_axis in zip(CENTER, POSE_POSITION, strict=True):
        squares_m2 += (floats(world, axis) - floats(one_camera, car_axis)[rows]) ** 2
    if len(world) and (median_m := np.median(np.sqrt(squares_m2))) > MAX_MEDIAN_RANGE_M:
        raise InputError(
            f"box_sanity: {path}, box 0 and most others lie about {median_m:.0f} m from"
            " the car. Give translations in the world frame."
        )
