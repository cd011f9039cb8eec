"""Files in a format of labels, where they stand for predictions."""

from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.io.textfiles import refuse_first


def with_confidence(
    rows: pd.DataFrame, is_crowd: "pd.Series[bool]", path: Path, account: Account
) -> pd.DataFrame:
    """Boxes without any score are a second labelling, whose crowds are no detections."""
    unscored = rows["confidence"].isna()
    if rows.empty or not unscored.all():
        refuse_first(unscored, path, "it has no score, but other boxes do. Give it one")
        return rows
    account.doubts.append(
        f"No box of {path.name} has a score, so all get the confidence 1. Precision and recall"
        " hold, but AP needs a ranking: give each box its score."
    )
    account.leave_out("predictions", "rows", "crowd", is_crowd.sum(), "a crowd is no detection")
    return rows[~is_crowd.to_numpy()].assign(confidence=1.0)
