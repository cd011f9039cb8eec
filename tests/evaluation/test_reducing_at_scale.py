"""Long tables, and many classes, slices and scenes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from perfeval.api import configured
from perfeval.core import spooling
from perfeval.core.errors import InputError
from perfeval.evaluation import close_pairs, confusion, describing, limits
from perfeval.evaluation.error_costs import error_costs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import measure, reduce
from perfeval.evaluation.metric import Level
from perfeval.evaluation.operating_points import OperatingPoints
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import Filter
from perfeval.evaluation.subsets import Resampled, Subset
from perfeval.pipeline.inputs import prepare
from tests.support import QUICK, random_drive, write_tables


def matched(frames, labels, predictions, *words):
    """The arguments of `outcomes_of` for the first ROI."""
    inputs = prepare(configured(*write_tables(labels, predictions, frames), *QUICK, *words))
    roi = next(view for view in views_of(inputs)[0] if view.is_roi)
    return roi, match_all(inputs, [roi])[roi.name], inputs


def results(roi, matches, inputs):
    outcomes, resamples = outcomes_of(roi, matches, inputs), Resamples.of_scenes(6, 20)
    near = Subset(Resampled(outcomes, resamples), Filter(within={"z": (0, 30)}))
    measures = [*reduce(outcomes, resamples, inputs.config), measure(near, Level.SLICE, "", "")]
    points = OperatingPoints.of(outcomes)
    draws = {(*each.path, key): each.draws[key] for each in measures for key in each.draws}
    return [
        *(outcomes.labels, outcomes.records, outcomes.unmatched, error_costs(outcomes)),
        *(points.table([]), points.curves_table(), pd.DataFrame(draws.values())),
        pd.DataFrame(confusion.focused_classification_summary(outcomes)["matrix"]),
    ]


def test_tables_in_scratch_files_and_short_steps_give_the_same(monkeypatch):
    given = matched(*random_drive(0, scenes=6), "slices.wide='x2 - x1 > 80'")
    whole = results(*given)
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0")
    monkeypatch.setattr(describing, "ROWS_PER_BAND", 20)
    monkeypatch.setattr(close_pairs, "ROWS_PER_GROUP", 20)
    for function in (spooling.steps, spooling.parts_of):
        monkeypatch.setattr(function, "__defaults__", (37,))
    for expected, in_steps in zip(whole, results(*given), strict=True):
        assert len(expected)
        pd.testing.assert_frame_equal(in_steps, expected, rtol=1e-12)


def test_a_level_without_a_wanted_metric_is_left_out():
    roi, matches, inputs = matched(*random_drive(0))
    arguments = outcomes_of(roi, matches, inputs), Resamples.of_scenes(4), inputs.config
    some = list(reduce(*arguments, wanted=lambda metric: metric.key == "map50"))
    assert [each.figures for each in some] == [
        {"map50": each.figures["map50"]} for each in reduce(*arguments) if each.kind == "class"
    ]


@pytest.fixture
def many_classes():
    frames, *boxes = random_drive(0, 50, 2, 8, [f"c{number}" for number in range(500)])
    tags = [f"t{number};t{number * 7 % 100}" for number in range(len(frames))]
    return matched(frames.assign(tags=tags), *boxes)


def test_memory_does_not_grow_with_classes_times_tags(many_classes):
    outcomes = outcomes_of(*many_classes)
    resamples, settings = Resamples.of_scenes(50, 1000), outcomes.inputs.config

    def slices():
        return reduce(outcomes, resamples, settings, lambda metric: metric.key == "ap50_common")

    next(slices())  # compiles the kernels
    tracemalloc.start()
    try:
        tags = sum(each.kind == "tag" for each in slices())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert tags == 100
    assert peak_bytes < 3 * 8 * len(outcomes.taxonomy.classes) * 1000  # not one such for each tag


def test_a_large_confusion_matrix_is_given_by_its_cells(many_classes, monkeypatch):
    outcomes = outcomes_of(*many_classes)
    dense = confusion.classification_summary(outcomes)
    monkeypatch.setattr(confusion, "MAX_MATRIX_CLASSES", 300)
    sparse = confusion.classification_summary(outcomes)
    assert sparse["matrix"] is None
    assert len(sparse["cells"]) == np.count_nonzero(dense["matrix"])
    assert confusion.confusion_matrix(sparse).tolist() == dense["matrix"]


def test_sizes_past_the_limits_are_refused():
    inputs = matched(*random_drive(0))[2]
    frames, taxonomy = inputs.dataset.frames, inputs.taxonomy
    limits.refuse_too_large(inputs.config, frames, taxonomy)

    def refusal(frames=frames, taxonomy=taxonomy, resamples=1000):
        settings = configured(f"bootstrap.resamples={resamples}")
        with pytest.raises(InputError) as error:
            limits.refuse_too_large(settings, frames, taxonomy)
        return str(error.value)

    classes = dict.fromkeys(map(str, range(5001)), taxonomy.classes["car"])
    assert "5,001 classes" in refusal(taxonomy=replace(taxonomy, classes=classes))
    long, names = frames.sample(20_000, replace=True, random_state=0), list(map(str, range(20_000)))
    assert "20,000 different tags" in refusal(long.assign(tags=names))
    assert "at most 50000." in refusal(long.assign(scene=names), resamples=50_001)
    assert "classes and 8 slices" in refusal(resamples=1_000_000)
