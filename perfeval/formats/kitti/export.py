"""Results as the folder of text files that KITTI's devkits read."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfeval.core.errors import InputError, listing
from perfeval.core.kitti_lines import FIELDS, NO_TRACK
from perfeval.core.taxonomy import folded
from perfeval.formats.kitti.predictions import FRAME_OF_SEQUENCE, NUMBER
from perfeval.formats.prediction_source import NAMES_FILE
from perfeval.io.paths import written_atomically

log = logging.getLogger(__name__)

MAX_FILE_NAME_BYTES = 255


def write_results(folder: Path, rows: pd.DataFrame, frame_names: Iterable[str]) -> None:
    """A file for each frame, or for each sequence where the frames are named as in KITTI tracking.

    `rows` are KITTI_LINES with `confidence`. Numbers keep all digits, so they read back the same.
    """
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the KITTI results.")
    frames = pd.Series(list(frame_names), dtype="str")
    if len(unknown := rows["frame_name"][~rows["frame_name"].isin(frames)].unique()):
        raise InputError(
            f"There are KITTI results for {listing(unknown, 3)}, which are not among the frames"
            " to write. Add those frames, or leave out their results."
        )
    fields = [_class_words(rows["cls_name"]), *(rows[name] for name in (*FIELDS, "confidence"))]
    stems, stem_of_row = frames, rows["frame_name"]
    if frames.str.fullmatch(FRAME_OF_SEQUENCE).all():
        stems, stem_of_row = (
            each.str.replace("/.*", "", regex=True) for each in (stems, stem_of_row)
        )
        fields = [rows["frame_name"].str[-6:].astype("int64"), rows["track_id"], *fields]
    elif (rows["track_id"] != NO_TRACK).any():
        log.warning(
            "The KITTI results have no track ids, as the frames are not named <sequence>/000000."
        )
    stems = stems.drop_duplicates()
    _refuse_odd_names(stems)

    words = (pa.array(field).cast(pa.string()) for field in fields)
    lines = np.array(pc.binary_join_element_wise(*words, " ").to_pylist(), object)
    rows_of = rows.groupby(stem_of_row.to_numpy()).indices
    folder.parent.mkdir(parents=True, exist_ok=True)
    with written_atomically(folder) as scratch:
        scratch.mkdir()
        for stem in stems:
            text = "".join(f"{line}\n" for line in lines[rows_of.get(stem, [])])
            (scratch / f"{stem}.txt").write_text(text, encoding="utf-8")


def _class_words(names: "pd.Series[str]") -> "pd.Series[str]":
    """Each as one field, which is neither a number nor the start of a comment."""
    words = {name: re.sub(r"[\s,;#]+", "_", name) for name in names.unique()}
    words = {n: f"class_{w}" if not w or re.fullmatch(NUMBER, w) else w for n, w in words.items()}
    if changed := [f"{name!r} as {word}" for name, word in words.items() if name != word]:
        log.warning(
            "A class in a KITTI line is one word, so the results have %s.", listing(changed)
        )
    return names.map(words).astype("str")


def _refuse_odd_names(stems: "pd.Series[str]") -> None:
    def is_odd(file_name: str) -> bool:
        is_hidden_or_nested = re.search(r"^\.|[/\\\x00]", file_name) is not None
        is_too_long = len(file_name.encode()) > MAX_FILE_NAME_BYTES
        return is_hidden_or_nested or is_too_long or file_name == NAMES_FILE

    if odd := [stem for stem in stems if is_odd(f"{stem}.txt")]:
        raise InputError(
            f"KITTI results are files named after their frames, and {listing(odd, 3)} cannot name"
            " one. Give the frames short names without a folder or a leading dot."
        )
    if len(twins := stems[stems.map(folded).duplicated(keep=False)]):
        raise InputError(
            f"The KITTI results of {listing(twins, 3)} would be one file on a disk that ignores"
            " letter case. Rename one of the frames."
        )
