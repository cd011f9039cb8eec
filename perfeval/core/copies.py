"""Rows that are there twice, as after a file was joined to itself. Each would count twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import in_steps, steps, taken
from perfeval.core.tables import BOX_2D, CENTER, floats

ROWS_PER_SHARE, MOST_SHARES = 1_000_000, 256
NULL_AS = -1e3


def exact_copies(rows: pd.DataFrame) -> Mask:
    """The rows that equal an earlier one in every column. An ignored region never counts."""
    copies = np.zeros(len(rows), bool)
    for alike in _candidates(rows):
        if "ignored_region" in rows:
            alike = alike[~rows["ignored_region"].to_numpy()[alike]]
        if len(alike):
            copies[alike] = rows.take(alike).duplicated().to_numpy()
    return copies


def _candidates(rows: pd.DataFrame) -> Iterator[Ints]:
    """Comparing every column is slow, so one number that copies share finds the candidates.

    A long table is searched in shares, and that number also says which share a row is in.
    """
    numbers = [name for name in (*BOX_2D, *CENTER, "confidence") if name in rows]
    share_count = min(len(rows) // ROWS_PER_SHARE + 1, MOST_SHARES)

    def marks_of(part: pd.DataFrame) -> pd.DataFrame:
        total = np.zeros(len(part))
        for weight, name in enumerate(numbers, 2):
            total += np.sqrt(weight) * np.fmax(floats(part, name), NULL_AS)
        fingerprint = pd.util.hash_array(total)
        share = (fingerprint % np.uint64(share_count)).astype(np.uint8)
        return pd.DataFrame({"fingerprint": fingerprint, "share": share}, copy=False)

    marks = in_steps(rows[numbers], marks_of)
    for share in range(share_count):
        members = np.flatnonzero(marks["share"].to_numpy() == share)
        fingerprints = pd.Series(marks["fingerprint"].to_numpy()[members], copy=False)
        yield members[fingerprints.duplicated(keep=False).to_numpy()]


def without_copies(rows: pd.DataFrame, side: Side, account: Account) -> pd.DataFrame:
    """Of labels or detections, newly numbered. The copies are entered into `account`."""
    copies = exact_copies(rows)
    leave_out_copies(rows, copies, side, account)
    return taken(rows, ~copies) if copies.any() else rows.reset_index(drop=True)


def leave_out_copies(rows: pd.DataFrame, copies: Mask, side: Side, account: Account) -> None:
    why, examples = "each is an exact copy of another", described_boxes(rows, copies)
    count = np.count_nonzero(copies)
    account.leave_out(side, "rows", "exact_copy", count, why, examples, "Remove the copies.")


def described_boxes(rows: pd.DataFrame, chosen: Mask) -> Iterator[str]:
    """Each class in each frame once."""
    told: set[str] = set()
    for step in steps(len(rows)):
        boxes = rows[["cls_name", "frame_name"]].iloc[step][chosen[step]]
        texts = (boxes["cls_name"] + " in " + boxes["frame_name"]).unique().tolist()
        yield from (text for text in texts if text not in told)
        told.update(texts)
