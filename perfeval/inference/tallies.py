"""How many detections a model gave for each crop, and why some of them are not scored.

A shard's table holds these counts as rows among its detections, so that they are cached with them.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.core.settings.models import InferenceSettings


class Kind(StrEnum):
    GIVEN = "given"  # every crop that was run has one, even of 0
    NOT_FINITE = "not_finite"
    BELOW_FLOOR = "below_floor"
    SUPPRESSED = "suppressed"
    OVER_CAP = "over_cap"
    OUTSIDE_WINDOW = "outside_window"


class Tally(NamedTuple):
    frame_name: str
    roi: str
    tally: str  # a Kind
    tallied: int
    confidence: float  # none of them has a higher one


TALLIES = {
    "frame_name": "str",
    "roi": "str",
    "tally": "str",
    "tallied": "float64",
    "confidence": "float64",
}


def tally_table(tallies: Iterable[Tally]) -> pd.DataFrame:
    return pd.DataFrame(list(tallies), columns=list(Tally._fields)).astype(TALLIES)


def cut_at_floor(table: pd.DataFrame, floor: float) -> pd.DataFrame:
    """Each detection below it becomes a tally of one."""
    below = table["tally"].isna() & (table["confidence"] < floor)
    return table.assign(
        tally=table["tally"].mask(below, Kind.BELOW_FLOOR.value),
        tallied=table["tallied"].mask(below, 1),
    )


def account_of(tallies: pd.DataFrame, config: InferenceSettings, model_name: str) -> Account:
    """A model's faint detections are many, so a loss only warns if it may have passed `conf`."""
    counts = tallies.groupby("tally")["tallied"].sum()
    given = counts.get(Kind.GIVEN, 0)
    if given and counts.get(Kind.NOT_FINITE, 0) == given:
        raise InputError(
            f"box_sanity: every detection of {model_name} has a box or a score that is not finite."
            " Check its weights, and run it with half=false."
        )
    reasons = {
        Kind.NOT_FINITE: (
            "the model gave them a box or a score that is not finite",
            "Check its weights, and run it with half=false.",
        ),
        Kind.BELOW_FLOOR: (f"they score below {config.score_floor:g}, the lowest threshold", ""),
        Kind.SUPPRESSED: (
            f"a better one of their class overlaps them by more than nms.iou={config.nms.iou:g}",
            "To score a model that needs no suppression as it is, set nms.iou=1.",
        ),
        Kind.OVER_CAP: (
            f"their crop has more than nms.max_det={config.nms.max_det}",
            "Raise nms.max_det.",
        ),
        Kind.OUTSIDE_WINDOW: (
            "they have no area inside their crop",
            "Check that the model gives x1, y1, x2, y2 in the pixels of the crop.",
        ),
    }
    conf = tallies["roi"].map({name: config.operating_conf(name) for name in config.roi})
    faint = tallies["confidence"] < conf
    account = Account()
    account.take_in("predictions", "rows", given)
    for kind, (why, cure) in reasons.items():
        of_kind = tallies["tally"] == kind.value
        harmful = of_kind & ~faint
        account.leave_out(
            "predictions",
            "rows",
            kind.value,
            counts.get(kind, 0),
            why,
            tallies["frame_name"][harmful if harmful.any() else of_kind].unique(),
            cure if harmful.any() else "",
        )
    return account
