"""Evidence. Its unit is the point: about a factor of e in the odds that a label is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask

MISSING, CLASS, BOX, SPURIOUS = KINDS = "missing", "class", "box", "spurious"
RUNS, FRAMES, GEOMETRY = SOURCES = "runs", "frames", "geometry"
WORTH_SAYING = 0.5  # points


@dataclass(frozen=True)
class Sign:
    """One reason, for every candidate of a kind."""

    source: str
    points: Floats  # 0 where it says nothing, and negative where it speaks for the labels
    text: Callable[[int], str]  # of a candidate
    is_origin: Mask | None = None  # where it made the candidate: there it is said, and said first


def judged(
    kind: str,
    candidates: pd.DataFrame,
    signs: Sequence[Sign],
    doubt: float | Floats,
    min_score: float,
) -> pd.DataFrame:
    """The candidates whose points, less the `doubt` that their kind must overcome, are enough."""
    points = np.array([sign.points for sign in signs]).reshape(len(signs), len(candidates)).T
    score = points.sum(axis=1) - doubt
    rows = np.flatnonzero((score >= min_score) & (points >= WORTH_SAYING).any(axis=1))
    by_source = {
        f"{source}_points": points[rows][:, [sign.source == source for sign in signs]].sum(axis=1)
        for source in SOURCES
    }
    reasons = pd.array([_reason(signs, points[row], row) for row in rows], "str")
    return candidates.iloc[rows].assign(kind=kind, score=score[rows], reason=reasons, **by_source)


def _reason(signs: Sequence[Sign], points: Floats, row: int) -> str:
    is_origin = [sign.is_origin is not None and sign.is_origin[row] for sign in signs]
    points = np.where(is_origin, np.inf, points)
    order = np.argsort(-np.abs(points), kind="stable")
    pro, contra = (
        " ".join(signs[sign].text(row) for sign in order if side * points[sign] >= WORTH_SAYING)
        for side in (1, -1)
    )
    return f"{pro} Against: {contra}" if contra else pro
