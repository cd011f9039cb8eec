"""Rows that are there twice, as after a file was joined to itself. Each would count twice."""

import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.geometry import Mask
from perfeval.core.tables import BOX_2D, CENTER, floats


def exact_copies(rows: pd.DataFrame) -> Mask:
    """The rows that equal an earlier one in every column. An ignored region never counts."""
    # Comparing every column is slow, so one number that copies share finds the candidates.
    numbers = [name for name in (*BOX_2D, *CENTER, "confidence") if name in rows]
    fingerprint = np.zeros(len(rows))
    for weight, name in enumerate(numbers, 2):
        fingerprint += np.sqrt(weight) * np.nan_to_num(floats(rows, name))
    copies = pd.Series(fingerprint).duplicated(keep=False).to_numpy(copy=True)
    if "ignored_region" in rows:
        copies &= ~rows["ignored_region"].to_numpy()
    copies[copies.copy()] = rows[copies].duplicated().to_numpy()
    return copies


def without_copies(rows: pd.DataFrame, side: Side, account: Account) -> pd.DataFrame:
    """Of labels or detections. The copies are entered into `account`."""
    copies = exact_copies(rows)
    account.leave_out(
        side,
        "rows",
        "exact_copy",
        int(copies.sum()),
        "each is an exact copy of another",
        described_boxes(rows[copies]),
        "Remove the copies.",
    )
    return rows[~copies] if copies.any() else rows


def described_boxes(rows: pd.DataFrame) -> "pd.Series[str]":
    return (rows["cls_name"] + " in " + rows["frame_name"]).drop_duplicates()
