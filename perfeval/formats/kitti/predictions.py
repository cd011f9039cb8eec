"""A folder of KITTI results: a file for each frame, or for each sequence."""

import re
from dataclasses import replace
from itertools import compress
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.kitti.rows import (
    TRACKING_LEAD,
    fields_of,
    into_left_colour_camera,
    read_kitti_rows,
)
from perfeval.formats.prediction_source import (
    Found,
    PredictionSource,
    first_fields,
    leave_out_files_elsewhere,
    leave_out_other_frames,
    result_files,
)

MIN_FIELDS = 8  # a class and a 2D box, so that a line with too few is still refused as KITTI's
FRAME_OF_SEQUENCE = r"[^/]+/\d{6}"
NUMBER = r"[-+.,\d]+([eE][-+]?\d+)?"


def recognises(path: Path) -> bool:
    """By the name of a class, where YOLO's long lines have only numbers."""
    words = fields_of(" ".join(first_fields(path)))
    if len(words) < MIN_FIELDS:
        return False
    return not all(re.fullmatch(NUMBER, words[place]) for place in (0, TRACKING_LEAD))


def read(source: PredictionSource) -> Found:
    """As the devkits do, it opens only the files of the chosen frames or sequences."""
    dataset, account = source.dataset, Account()
    frames = dataset.frames
    # The labels decide the layout: frame 7 of a sequence must not pass for the image 000007.
    tracking = bool(frames["frame_name"].str.fullmatch(FRAME_OF_SEQUENCE).all())
    chosen, unchosen = frames["frame_name"], dataset.unchosen["frame_name"]
    if tracking:
        chosen = chosen.str.replace("/.*", "", regex=True)
        unchosen = unchosen.str.replace("/.*", "", regex=True).fillna(dataset.unchosen["scene"])

    paths = result_files(source.path)
    stems = pd.Series([path.stem for path in paths], dtype="str")
    names = resolve_names(stems, pd.concat([chosen, unchosen.dropna()]), source.path)
    wanted = names.isin(chosen)
    files: dict[str, Path] = {}
    for name, path in compress(zip(names, paths, strict=True), wanted):
        if files.setdefault(name, path) != path:
            raise InputError(f"{files[name]} and {path.name} are both {name}. Remove one.")
    _count_files(source.path, paths, account)
    leave_out_other_frames(account, "files", names[~wanted], unchosen)
    unknown = [path.stem for path in compress(paths, ~wanted) if path.stat().st_size]

    rows, as_written = read_kitti_rows(files, account, tracking=tracking, scored=True)
    found = Found(rows, unknown, account=account, as_written=as_written).of_known_frames(dataset)
    rows = into_left_colour_camera(found.rows, frames)
    if len(empty := rows.index[(rows["x1"] == rows["x2"]) | (rows["y1"] == rows["y2"])]):
        found.account.doubts.append(
            f"{len(empty):,} KITTI results have no area within the image, and match no label in 2D"
            f" ({listing(empty, 3)}). Remove them, or check the size of the images."
        )
    unlisted = frames["frame_name"][~chosen.isin(list(files))]
    return replace(found, rows=rows, unlisted_frames=unlisted.tolist())


def _count_files(folder: Path, results: list[Path], account: Account) -> None:
    beside = {path for path in results[0].parent.glob("[!.]*") if path.is_file()}
    others = [path.name for path in sorted(beside.difference(results))]
    account.take_in("predictions", "files", len(results) + len(others))
    why, cure = "KITTI's results are named <frame>.txt", "Rename them, or move them away."
    account.leave_out("predictions", "files", "not_results", len(others), why, others, cure)
    leave_out_files_elsewhere(folder, {*results, *beside}, account)
