"""Which bad cases get a picture: a bounded, seeded sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.settings.outputs import PictureSettings, VisualSettings
from perfeval.core.tables import floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.bad_cases import BadCase, bad_case_kinds
from perfeval.reporting.analysis_tables import predicted_classes
from perfeval.reporting.picture_names import file_safe

MISSED, FALSE, FRAMES = "false_negative", "false_positive", "frames"
KINDS = ("yaw", "horizontal", "vertical", MISSED, FALSE)
TITLES = {
    MISSED: "missed",
    FALSE: "false positive",
    "vertical": "depth",
    "horizontal": "lateral",
    "yaw": "yaw",
    FRAMES: "worst frame",
}


@dataclass(frozen=True)
class Choice:
    """Cases of one frame that share a picture."""

    kind: str
    folder: str
    rank: int  # galleries show the lowest first
    cases: pd.DataFrame

    @property
    def sample_index(self) -> int:
        return int(self.cases["sample_index"].iloc[0])


def stored_name(view: ViewAnalysis, kind: str) -> str:
    """What the kind is called in the view's folder."""
    return view.protocol.prefix + kind if kind in (MISSED, FALSE) else kind


def cases_of(view: ViewAnalysis, kind: str) -> pd.DataFrame:
    return view.tables[f"bad_cases_{stored_name(view, kind)}"]


def distance_column(view: ViewAnalysis, columns: pd.Index) -> str:
    name = view.protocol.distance
    return name if name in columns else f"gt_{name}_m"


def sample_cases(view: ViewAnalysis, kind: str, settings: PictureSettings) -> Iterator[Choice]:
    cases, visuals = cases_of(view, kind), settings.visuals
    rng = np.random.default_rng([settings.seed, KINDS.index(kind)])

    def drawn(rows: Any, count: int) -> np.ndarray:
        return np.sort(rng.choice(rows, min(count, len(rows)), replace=False))

    # A class that is never predicted is missed everywhere, and would crowd out the other misses.
    is_telling = predicted_classes(view)[ints(cases, "cls_id")]
    telling = np.flatnonzero(is_telling) if is_telling.any() else np.arange(len(cases))
    groups = {"worst": telling[: visuals.worst], "overall": drawn(telling, visuals.overall)}
    for cls_id, rows in cases.groupby("cls_id").indices.items():
        cls_name = file_safe(cases["cls_name"].iloc[rows[0]])
        groups[f"class/{cls_id}_{cls_name}"] = drawn(rows, visuals.per_class)
    for folder, rows in groups.items():
        for rank, row in enumerate(rows, 0 if folder == "worst" else visuals.worst):
            yield Choice(kind, folder, rank, cases.iloc[[row]])

    if bad_case := bad_case_kinds(view.outcomes.settings).get(kind):
        for name, rows in _error_bins(cases, bad_case, visuals).items():
            kept = cases.iloc[drawn(rows, settings.error_bin_badcases)]
            frames = kept["sample_index"].value_counts().index[: settings.error_bin_samples_per_bin]
            for rank, frame in enumerate(frames, visuals.worst):
                yield Choice(kind, f"error_bin/{name}", rank, kept[kept["sample_index"] == frame])


def _error_bins(cases: pd.DataFrame, kind: BadCase, visuals: VisualSettings) -> dict[str, Ints]:
    width, unit = visuals.position_bin_m, "m"
    if kind.name == "yaw":
        width, unit = visuals.yaw_bin_deg, "deg"
    last = kind.threshold // width + visuals.error_bins - 1
    bins, rows = np.minimum(floats(cases, kind.column) // width, last), {}
    for step in np.unique(bins):
        low, high = step * width, (step + 1) * width
        name = f"ge{low:g}{unit}" if step == last else f"{low:g}-{high:g}{unit}"
        rows[name] = np.flatnonzero(bins == step)
    return rows


def worst_frames(view: ViewAnalysis, instant_of_frame: Ints, count: int) -> Iterator[Choice]:
    """The instants with the most errors, each by its frame with the most."""
    wrong = np.concatenate([view.misses["sample_index"], view.false_positives["sample_index"]])
    by_frame = np.bincount(wrong, minlength=len(instant_of_frame))
    by_instant = np.bincount(instant_of_frame, by_frame)
    for rank, instant in enumerate(np.argsort(-by_instant, kind="stable")[:count]):
        if by_instant[instant]:
            frame = np.argmax(by_frame * (instant_of_frame == instant))
            yield Choice(FRAMES, "", rank, pd.DataFrame({"sample_index": [frame]}, [frame]))
