"""Which bad cases get a picture: a bounded, seeded sample."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.settings.outputs import PictureSettings, VisualSettings
from perfeval.core.tables import floats
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.bad_cases import BadCase, bad_case_kinds
from perfeval.reporting.class_counts import predicted_classes
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.shapes import box_columns, rows_at
from perfeval.reporting.surroundings import instants_of_frames
from perfeval.reporting.terms import Row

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
SHOWN_COLUMNS = [
    *("sample_index", "cls_id", "cls_name", "confidence", "error_kind", "range_m"),
    *("yaw_abs_deg", "heading_flipped", "x_abs_m", "z_abs_m", "z_signed_m"),
    *(name for side in ("", "gt", "pred") for name in box_columns(side)),
]


@dataclass(frozen=True)
class Choice:
    """Cases of one frame that share a picture."""

    kind: str
    folder: str
    rank: int  # galleries show the lowest first
    ids: tuple[int, ...]  # the cases' labels in the index of their table
    cases: list[Row]

    @property
    def sample_index(self) -> int:
        return int(self.cases[0]["sample_index"])


def stored_name(view: ViewAnalysis, kind: str) -> str:
    """What the kind is called in the view's folder."""
    return view.protocol.prefix + kind if kind in (MISSED, FALSE) else kind


def cases_of(view: ViewAnalysis, kind: str) -> pd.DataFrame:
    return view.tables[f"bad_cases_{stored_name(view, kind)}"]


def distance_column(view: ViewAnalysis, columns: Container[str]) -> str:
    name = view.protocol.distance
    return name if name in columns else f"gt_{name}_m"


def distance_m(view: ViewAnalysis, case: Row) -> float:
    return float(case[distance_column(view, case)])


def sample_cases(view: ViewAnalysis, kind: str, settings: PictureSettings) -> Iterator[Choice]:
    cases, sampled = cases_of(view, kind), list(_sample(view, kind, settings))
    places = np.array([place for *_, of_picture in sampled for place in of_picture], int)
    rows = rows_at(cases, places, [*SHOWN_COLUMNS, distance_column(view, cases.columns)])
    ids, start = cases.index[places].tolist(), 0
    for folder, rank, of_picture in sampled:
        shown = slice(start, start := start + len(of_picture))
        yield Choice(kind, folder, rank, tuple(ids[shown]), rows[shown])


def _sample(
    view: ViewAnalysis, kind: str, settings: PictureSettings
) -> Iterator[tuple[str, int, Ints]]:
    """Each picture's folder and rank, and the places of its cases in their table."""
    cases, visuals = cases_of(view, kind), settings.visuals
    rng = np.random.default_rng([settings.seed, KINDS.index(kind)])

    def drawn(rows: Ints, count: int) -> Ints:
        return np.sort(rng.choice(rows, min(count, len(rows)), replace=False))

    cls_ids, names = cases["cls_id"].to_numpy(), view.outcomes.taxonomy.names
    # A class that is never predicted is missed everywhere, and would crowd out the other misses.
    is_telling = predicted_classes(view)[cls_ids]
    telling = np.flatnonzero(is_telling) if is_telling.any() else np.arange(len(cases))
    groups = {"worst": telling[: visuals.worst], "overall": drawn(telling, visuals.overall)}
    counts = np.bincount(cls_ids)
    commonest = np.argsort(-counts, kind="stable")[: visuals.classes]
    for cls_id in np.sort(commonest[counts[commonest] > 0]).tolist():
        rows = drawn(np.flatnonzero(cls_ids == cls_id), visuals.per_class)
        groups[f"class/{cls_id}_{file_safe(names[cls_id])}"] = rows
    for folder, rows in groups.items():
        for rank, row in enumerate(rows[:, None], 0 if folder == "worst" else visuals.worst):
            yield folder, rank, row

    if bad_case := bad_case_kinds(view.outcomes.settings).get(kind):
        for name, rows in _error_bins(cases, bad_case, visuals).items():
            kept = drawn(rows, settings.error_bin_badcases)
            frames = cases["sample_index"].to_numpy()[kept]
            fullest = Counter(frames.tolist()).most_common(settings.error_bin_samples_per_bin)
            for rank, (frame, _) in enumerate(fullest, visuals.worst):
                yield f"error_bin/{name}", rank, kept[frames == frame]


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


def errors_by_frame(view: ViewAnalysis) -> Ints:
    """Misses and false detections."""
    misses, false = (
        np.bincount(rows["sample_index"].to_numpy(), minlength=len(view.outcomes.frames))
        for rows in (view.misses, view.false_positives)
    )
    return misses + false


def worst_frames(view: ViewAnalysis, count: int) -> Iterator[Choice]:
    """The instants with the most errors, each by its frame with the most."""
    by_frame, instant_of_frame = errors_by_frame(view), instants_of_frames(view)
    by_instant = np.bincount(instant_of_frame, by_frame)
    for rank, instant in enumerate(np.argsort(-by_instant, kind="stable")[:count]):
        if by_instant[instant]:
            frame = int(np.argmax(by_frame * (instant_of_frame == instant)))
            yield Choice(FRAMES, "", rank, (frame,), [{"sample_index": frame}])
