"""The user's slices: by a condition, and by each value of a column of the table of objects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Ints, Mask
from perfeval.core.settings.scoring import SliceSettings
from perfeval.core.spooling import Stack, parts_of, steps
from perfeval.evaluation.conditions import Condition, refuse_column
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.objects import (
    RESULTS,
    column_names,
    detections_as_objects,
    frame_columns,
    labels_as_objects,
    path_names,
)
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import FALSE
from perfeval.evaluation.selections import SliceGroup, named_bins
from perfeval.evaluation.subsets import Selection

NAMED, UNKNOWN = "slice", "unknown"
# These already stand between a view and a name in the keys of metrics.
TAKEN_KINDS = ("class", "condition", "tag", "range", "interval", NAMED)
ALWAYS_SLICED = ("camera", "location")

Test = Callable[[pd.DataFrame], "pd.Series[bool]"]


class ObjectColumns:
    """Some columns of the table of objects, made once for all the slices that read them."""

    def __init__(self, outcomes: Outcomes, names: list[str]) -> None:
        of_path = path_names(outcomes.inputs)
        # What does not close has no time to collision, and that is known of it.
        self.told_by = {of_path["ttc_s"]: [of_path["closing_speed_mps"], of_path["gap_m"]]}
        names = sorted({*names, *(told for name in names for told in self.told_by.get(name, []))})
        self.outcomes, self.names = outcomes, names
        self.labels = labels_as_objects(outcomes, outcomes.labels, names)
        self.unmatched = detections_as_objects(outcomes, outcomes.unmatched, names)
        self.of_frames = list(frame_columns(outcomes.inputs))

    @cached_property
    def wrong(self) -> tuple[Ints, pd.DataFrame]:
        """The detections that lower AP: those that are false, and outrank a hit of their class."""
        ranking = self.outcomes.ranking
        last_hits = np.zeros(ranking.class_count, np.int64)
        np.maximum.at(last_hits, ranking.cls_ids[ranking.hits.rows], ranking.hits.rows)

        def lowers_ap(step: slice) -> Mask:
            is_above = np.arange(step.start, step.stop) < last_hits[ranking.cls_ids[step]]
            return is_above & (ranking.verdicts(step) == FALSE)

        rows, objects = Stack(), Stack()
        for part in self.outcomes.described(ranking.mask(lowers_ap)):
            rows.add(pd.DataFrame({"row": part.index.to_numpy(np.int32)}))
            objects.add(detections_as_objects(self.outcomes, part, self.names))
        return rows.table()["row"].to_numpy(), objects.table()


@dataclass(frozen=True)
class ObjectSelection(Selection):
    columns: ObjectColumns
    reads: list[str]
    test: Test

    def of_labels(self, outcomes: Outcomes) -> Mask:
        return self.test(self.columns.labels[self.reads]).to_numpy(bool, na_value=False)

    def of_unmatched(self, outcomes: Outcomes) -> Mask | None:
        return self._placed(self.columns.unmatched)

    def of_detections(self, outcomes: Outcomes) -> Mask | None:
        if self.of_unmatched(outcomes) is None:
            return None
        rows, objects = self.columns.wrong
        if (placed := self._placed(objects)) is None:
            return None
        belongs = np.zeros(outcomes.ranking.count, bool)
        for step in steps(len(rows)):
            belongs[rows[step]] = placed[step]
        return belongs

    def of_frames(self, outcomes: Outcomes) -> Mask | None:
        of_frames = [name for name in self.reads if name in self.columns.of_frames]
        frames = frame_columns(outcomes.inputs)[of_frames]
        if of_frames == self.reads:
            return self.test(frames).to_numpy(bool, na_value=False)
        if not of_frames or not isinstance(self.test, Condition):
            return None
        return self.test.only_on(of_frames)(frames).to_numpy(bool, na_value=False)

    def _placed(self, objects: pd.DataFrame) -> Mask | None:
        # What is not known of a frame is not known of its labels either, so both stay out alike.
        of_object = [name for name in self.reads if name not in self.columns.of_frames]
        of_object = [told for name in of_object for told in self.columns.told_by.get(name, [name])]
        # `IS TRUE` and `coalesce` would place a detection by what it cannot have.
        if len(objects) and any(objects[name].isna().all() for name in of_object):
            return None
        placed = []
        for part in parts_of(objects):
            holds = self.test(part[self.reads])
            if (part[of_object].isna().any(axis=1).to_numpy() & holds.isna().to_numpy()).any():
                return None
            placed.append(holds.to_numpy(bool, na_value=False))
        return np.concatenate(placed)


class UnknownSelection(ObjectSelection):
    def _placed(self, objects: pd.DataFrame) -> Mask | None:
        """That a detection lacks a value does not put it with the labels that lack one."""
        lacking = self.test(objects[self.reads]).to_numpy(bool)
        return None if lacking.any() and self.reads[0] not in self.columns.of_frames else lacking


def refuse_results(condition: Condition, cure: str) -> None:
    """Among the objects with some result, a rate or a mean error says nothing of the model."""
    if results := sorted(RESULTS & set(condition.columns)):
        raise InputError(
            f"{condition.key}: {results[0]} is a result, and would choose the objects by how the"
            f" model did on them. {cure}."
        )


def selected_by(condition: Condition, outcomes: Outcomes) -> Selection:
    return ObjectSelection(ObjectColumns(outcomes, condition.columns), condition.columns, condition)


def users_slices(outcomes: Outcomes, settings: SliceSettings) -> Iterator[SliceGroup]:
    if not settings.slices and not settings.slice_by:
        return
    known = column_names(outcomes.inputs)
    conditions = {
        name: Condition.parsed(f"slices.{name}", text, known)
        for name, text in settings.slices.items()
    }
    for condition in conditions.values():
        refuse_results(condition, "Slice by what the objects are")
    sliced = _sliced_columns(settings.slice_by, known)
    read = {name for condition in conditions.values() for name in condition.columns}
    columns = ObjectColumns(outcomes, sorted({*read, *sliced}))
    for name in sliced:
        yield name, _by_value(columns, name, outcomes.inputs, settings)
    for name, condition in conditions.items():
        yield NAMED, {name: ObjectSelection(columns, condition.columns, condition)}


def _sliced_columns(given: list[str], known: list[str]) -> list[str]:
    names = list(dict.fromkeys(name if name in known else name.lower() for name in given))
    for name in names:
        if name not in known:
            refuse_column("slice_by", name, known)
        if name in RESULTS:
            raise InputError(
                f"slice_by: {name} is a result, which missed objects lack or share. Slice by what"
                " the objects are."
            )
        if name in TAKEN_KINDS:
            raise InputError(
                f"slice_by: the keys <view>/{name}/... are taken. Rename that column, or write a"
                " condition for each value: slices.NAME=..."
            )
    return [name for name in names if name not in ALWAYS_SLICED]


def _by_value(
    columns: ObjectColumns, name: str, inputs: Inputs, settings: SliceSettings
) -> dict[str, Selection]:
    """The values come from labels and frames alone, so that all models get the same slices."""
    values = frame_columns(inputs)[name] if name in columns.of_frames else columns.labels[name]
    distinct = sorted(values.dropna().unique())
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    tests: dict[str, Callable[[pd.Series], pd.Series]]
    if is_number and len(distinct) > settings.slice_bins:
        bins = named_bins(_round_edges(values, settings.slice_bins), "", digits=15)
        tests = {text: partial(_within, limits) for text, limits in bins.items()}
    elif len(distinct) > settings.slice_max_values:
        raise InputError(
            f"slice_by: {name} has {len(distinct):,} values, and slice_max_values is"
            f" {settings.slice_max_values}. Raise that, or write conditions: slices.NAME=..."
        )
    else:
        tests = {_value_name(value): partial(_equal, value) for value in distinct}
    slices: dict[str, Selection] = {
        text: ObjectSelection(columns, [name], partial(_unless_null, name, test))
        for text, test in tests.items()
    }
    if values.isna().any():
        text = UNKNOWN
        while text in slices:
            text += "_"
        slices[text] = UnknownSelection(columns, [name], lambda objects: objects[name].isna())
    return slices


def _round_edges(values: pd.Series, count: int) -> list[float]:
    """Near the quantiles, in steps of a tenth or so of the values' spread."""
    numbers = values.dropna().to_numpy(float)
    numbers = numbers[np.isfinite(numbers)]
    spread = np.ptp(np.quantile(numbers, [0.1, 0.9])) or np.ptp(numbers)
    edges = np.quantile(numbers, np.arange(1, count) / count)
    if (numbers == np.round(numbers)).all():
        edges, spread = np.ceil(edges), max(spread, 10)
    edges = np.round(edges, 1 - int(np.floor(np.log10(spread)))) + 0.0
    return sorted(set(edges[edges > numbers.min()].tolist())) or [float(np.unique(numbers)[1])]


def _value_name(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, float) else str(value) or "none"


def _within(limits: tuple[float, float], values: pd.Series) -> pd.Series:
    return values.between(*limits, inclusive="both" if limits[1] == np.inf else "left")


def _equal(value: object, values: pd.Series) -> pd.Series:
    return values == value


def _unless_null(
    name: str, test: Callable[[pd.Series], pd.Series], objects: pd.DataFrame
) -> "pd.Series[bool]":
    return test(objects[name]).astype("boolean").mask(objects[name].isna())
