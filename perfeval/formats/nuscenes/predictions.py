"""nuScenes submission JSON, of the detection or the tracking challenge."""

import re
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.core.tables import CENTER, POSE_POSITION, SIZE, columns_of, conform, floats, positions
from perfeval.core.world_boxes import (
    ROTATION,
    VELOCITY,
    WORLD_BOXES,
    geometry_columns,
    into_cameras,
)
from perfeval.formats.nuscenes.tables import Quaternion, Vector
from perfeval.formats.prediction_source import Found, PredictionSource, leave_out_other_frames
from perfeval.io.textfiles import decode_json, opening_bytes, read_text, refuse_first

SAMPLES_PER_STEP = 200
MAX_MEDIAN_RANGE_M = 200  # beyond any sensor: such boxes were left in the car's own frame
# Python writes an unknown velocity as NaN, which the devkit allows and JSON does not.
NAN = re.compile(r"NaN(?=\s*[,\]}])")


class Submission(msgspec.Struct):
    results: dict[str, msgspec.Raw]


class _Box(msgspec.Struct, gc=False):
    translation: Vector
    size: Vector
    rotation: Quaternion
    velocity: list[float | None] = []
    num_pts: float | None = None
    detection_name: str | None = None
    detection_score: float | None = None
    attribute_name: str | None = None
    tracking_name: str | None = None
    tracking_score: float | None = None
    tracking_id: str | int | None = None


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".json" and opening_bytes(path).startswith(b"{")


def read(source: PredictionSource) -> Found:
    """The boxes in the cameras and in the world. Its unknown frames are sample tokens."""
    path, dataset = source.path, source.dataset
    submission = decode_json(NAN.sub("null", read_text(path)), Submission, path)
    frames = dataset.frames
    if frames["sample_token"].isna().any():
        raise InputError(
            f"{path} is a nuScenes submission, but the data is {dataset.family}. Use data=nuscenes."
        )
    known = set(frames["sample_token"])
    tokens = [token for token in submission.results if token in known]
    starts = range(0, len(tokens) + 1, SAMPLES_PER_STEP)
    parts = [_table(submission, tokens[start : start + SAMPLES_PER_STEP], path) for start in starts]
    world = pd.concat(parts, ignore_index=True).rename_axis("box")
    for wrong, problem in (
        (
            world[["cls_name", "confidence"]].isna().any(axis=1),
            "give detection_name and detection_score",
        ),
        (~np.isfinite(world[[*CENTER, *SIZE, *ROTATION]]).all(axis=1), "the box is not finite"),
        (world[SIZE].le(0).any(axis=1), "a size is not positive. Give metres"),
        (world[ROTATION].eq(0).all(axis=1), "the rotation is all zeros. Give w, x, y, z"),
    ):
        refuse_first(wrong, f"box_sanity: {path}", problem)
    one_camera = frames.drop_duplicates("sample_token")
    car_m = floats(one_camera, POSE_POSITION)[
        positions(world["sample_token"], one_camera["sample_token"])
    ]
    range_m = np.linalg.norm(floats(world, CENTER) - car_m, axis=1)
    if len(world) and np.median(range_m) > MAX_MEDIAN_RANGE_M:
        raise InputError(
            f"box_sanity: {path}, box 0 and most others lie about {np.median(range_m):.0f} m from"
            " the car. Give translations in the world frame."
        )
    unknown = sorted(submission.results.keys() - known)
    counts = [len(decode_json(submission.results[t], list[msgspec.Raw], path)) for t in unknown]
    others = pd.Series(unknown, dtype="str").repeat(counts)
    account = Account()
    account.take_in("predictions", "files", 1)
    account.take_in("predictions", "rows", len(others))
    leave_out_other_frames(account, "rows", others, dataset.unchosen["sample_token"])
    rows = into_cameras(world, frames, source.projection, account, "predictions")
    unlisted = frames["frame_name"][~frames["sample_token"].isin(tokens)].tolist()
    return Found(rows, unknown, world=world, account=account, unlisted_frames=unlisted)


def _table(submission: Submission, tokens: list[str], path: Path) -> pd.DataFrame:
    samples = [decode_json(submission.results[token], list[_Box], path) for token in tokens]
    boxes = [box for sample in samples for box in sample]
    geometry = (
        np.array([getattr(box, field) for box in boxes], float).reshape(-1, width)
        for field, width in (("translation", 3), ("size", 3), ("rotation", 4))
    )
    velocity = np.array([(*box.velocity, None, None)[:2] for box in boxes], float).reshape(-1, 2)
    columns = {
        "sample_token": np.repeat(tokens, np.array([len(sample) for sample in samples], int)),
        "cls_name": [box.detection_name or box.tracking_name for box in boxes],
        "confidence": [
            b.tracking_score if b.detection_score is None else b.detection_score for b in boxes
        ],
        "num_points": np.array([box.num_pts for box in boxes], float),
        "attribute": [box.attribute_name or None for box in boxes],
        "track_id": [None if box.tracking_id is None else str(box.tracking_id) for box in boxes],
        **geometry_columns(*geometry),
        **columns_of(VELOCITY, velocity),
    }
    return conform(pd.DataFrame(columns), WORLD_BOXES)
