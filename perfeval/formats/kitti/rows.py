"""The lines of KITTI's text files. Labels and results, objects and tracks share one format."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry.windows import clip_to
from perfeval.core.kitti_lines import (
    FIELDS_3D,
    NO_ANGLE,
    NO_LOCATION,
    with_placeholders,
)
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    CAMERA_OFFSET,
    CENTER,
    SIZE,
    floats,
    image_windows,
    positions,
)
from perfeval.io.textfiles import numbered_lines, parse_numbers

MAX_FRAME_NUMBER = 999_999  # file names have six digits
FIELDS_2D = ["truncated", "difficulty", "alpha", *BOX_2D]
NUMBER_FIELDS = [*FIELDS_2D, *FIELDS_3D, "confidence"]
TRACKING_LEAD = 2  # the frame and the track come before the class
OTHER_NO_LOCATIONS = (-1, -10, 0)  # in all of x, y and z, as the writers of 2D results have it
REGION = "dontcare"


def fields_of(line: str) -> list[str]:
    """Spaces part them, or commas or semicolons, which TrackEval also takes."""
    words = line.split()
    if ";" in line:
        return re.split(r"\s*;\s*", line.rstrip("; "))
    return re.split(r"\s*,\s*", line.rstrip(", ")) if words and "," in words[0] else words


def read_kitti_rows(
    files: dict[str, Path], account: Account, *, tracking: bool, scored: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The lines of each frame's or sequence's file: with nulls for placeholders, and as written.

    Both are still in camera 0. The first is indexed by file and line.
    """
    lead = TRACKING_LEAD if tracking else 0
    places, identities, numbers, counts = [], [], [], []
    for name, path in files.items():
        lines = [(number, fields_of(line)) for number, line in numbered_lines(path)]
        _refuse_wrong_counts(lines, path, tracking=tracking, scored=scored)
        for number, words in lines:
            frame_name, track_id = name, None
            if tracking:
                frame, track = parse_numbers(words[:lead], path, number)
                if not (
                    0 <= frame <= MAX_FRAME_NUMBER and frame.is_integer() and track.is_integer()
                ):
                    raise InputError(
                        f"{path}, line {number}: the frame or track number is wrong. Give whole"
                        " numbers."
                    )
                frame_name = f"{name}/{int(frame):06d}"
                track_id = str(int(track)) if track >= 0 else None
            values = words[lead + 1 :]
            counts.append(len(values))
            whole = len(values) >= len(FIELDS_2D + FIELDS_3D)
            values = values[: len(NUMBER_FIELDS if whole else FIELDS_2D)]
            absent = [np.nan] * (len(NUMBER_FIELDS) - len(values))
            numbers.append(parse_numbers(values, path, number) + absent)
            places.append(f"{path.name}:{number}")
            identities.append((frame_name, words[lead], track_id))

    index = pd.Index(places, name="line")
    rows = pd.DataFrame(numbers, index, NUMBER_FIELDS, float)
    rows[["frame_name", "cls_name", "track_id"]] = pd.DataFrame(identities, index, range(3), "str")
    account.take_in("predictions" if scored else "labels", "rows", len(rows))
    _doubt_unread_fields(pd.Series(np.array(counts, np.int64), index), account)
    if not scored:
        rows = rows.drop(columns="confidence")
    elif (unscored := np.array(counts, int) < len(NUMBER_FIELDS)).any():
        rows.loc[unscored, "confidence"] = 1.0
        account.doubts.append(
            f"{unscored.sum():,} KITTI results have no score, and count with confidence 1, as in"
            f" TrackEval ({listing(index[unscored], 3)}). For AP, add the score as field 18."
        )
    as_written = with_placeholders(rows.rename(columns={"difficulty": "occluded"}))
    return _without_placeholders(rows, account), as_written


def _refuse_wrong_counts(
    lines: list[tuple[int, list[str]]], path: Path, *, tracking: bool, scored: bool
) -> None:
    with_score = (TRACKING_LEAD if tracking else 0) + 1 + len(NUMBER_FIELDS)
    allowed = {with_score} if scored and not tracking else {with_score - 1, with_score}
    counts = {len(words) for _, words in lines}
    # TrackEval needs no more than the 2D box. One odd line among others is a damaged file.
    if tracking and len(counts) == 1 and min(counts) > TRACKING_LEAD + len(FIELDS_2D):
        return
    for number, words in lines:
        if len(words) not in allowed:
            wanted = (
                f"result has {with_score}, the last being its score"
                if scored
                else f"label has {with_score - 1}"
            )
            raise InputError(
                f"{path}, line {number}: {len(words)} fields, but a KITTI"
                f" {'tracking' if tracking else 'object'} {wanted}. Export it again."
            )


def _doubt_unread_fields(counts: pd.Series, account: Account) -> None:
    usual = [len(FIELDS_2D), len(NUMBER_FIELDS) - 1, len(NUMBER_FIELDS)]
    if len(odd := counts.index[~counts.isin(usual)]):
        account.doubts.append(
            f"{len(odd):,} KITTI lines have fields that are not read, after the score or in place"
            f" of a whole 3D box ({listing(odd, 3)}). Write KITTI's 18 fields."
        )


def _without_placeholders(rows: pd.DataFrame, account: Account) -> pd.DataFrame:
    center = rows[CENTER]
    placed = (center > NO_LOCATION).all(axis=1) | center.isna().any(axis=1)
    for placeholder in OTHER_NO_LOCATIONS:
        placed &= ~center.eq(placeholder).all(axis=1)
    shapeless = (rows["yaw"] == NO_ANGLE) | (rows[SIZE] <= 0).any(axis=1)
    in_part = placed & shapeless & (rows["z"] > 0) & (rows["cls_name"].str.lower() != REGION)
    if in_part.any():
        account.doubts.append(
            f"{in_part.sum():,} KITTI lines have a location but no size or no yaw, and count only"
            f" in 2D ({listing(rows.index[in_part], 3)}). Give the whole 3D box."
        )
    rows.loc[~placed | shapeless, BOX_3D] = np.nan
    return rows.assign(
        difficulty=rows["difficulty"].where(rows["difficulty"] >= 0),
        truncated=rows["truncated"].where(rows["truncated"] >= 0),
        alpha=rows["alpha"].where(rows["alpha"] != NO_ANGLE),
    )


def into_left_colour_camera(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """From a bottom centre in camera 0 to a centre in camera 2, with 2D boxes clamped."""
    row_frames = frames.iloc[positions(rows["frame_name"], frames["frame_name"])]
    rows = rows.copy()
    rows[CENTER] += np.nan_to_num(floats(row_frames, CAMERA_OFFSET))
    rows["y"] -= rows["height"] / 2
    boxes = floats(rows, BOX_2D)
    windows = image_windows(row_frames)
    # A tracker that clamps only one side of a box writes one that has left the image inverted.
    low, high = boxes[:, :2], boxes[:, 2:]
    outside = ((low >= windows[:, 2:] - 1) | (high <= 0)) & np.isfinite(low)
    boxes = np.hstack([np.where(outside, np.minimum(low, high), low), high])
    # Any other inverted box, or an infinite one, is left for the sanity check to refuse.
    sane = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    rows.loc[sane, BOX_2D] = clip_to(boxes[sane], windows[sane])[0]
    return rows
