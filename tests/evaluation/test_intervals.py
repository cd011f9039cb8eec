"""What supports a figure, when it gets an interval, and how often that is right."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage import CLASSES, Population, coverage
from perfeval.comparison.deltas import change_of
from perfeval.core.messages import CHINESE
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.intervals import change_interval, figure_interval
from perfeval.evaluation.registry import metric_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import SceneSupport
from perfeval.reporting.analysis_tables import by_space
from tests.support import overall, random_drive, score

RECALL, YAW = (metric_of(key, Space.IMAGE) for key in ("recall_2d_at_conf", "yaw_mae_deg"))
WORDS = "roi=whole", "match=none", "bootstrap.resamples=100"


def mean_with_support(scenes, values, resample_count=200):
    resamples = Resamples.of_scenes(scenes.max() + 1, resample_count)
    return resamples.mean(scenes, np.asarray(values, float)), SceneSupport.of_rows(scenes)


def test_uneven_scenes_are_worth_fewer():
    even, uneven = (
        SceneSupport.of_sizes(np.array(sizes)) for sizes in ([7] * 5, [16, 0, *[1] * 4])
    )
    assert (even, even.shortfall) == (SceneSupport(35, 5, 5, 0.2), None)
    assert uneven == SceneSupport(20, 5, 1.54, 0.8)  # 20² / (16² + 4)
    assert str(uneven.shortfall) == "uneven scenes: worth 1.54"


def test_a_mean_over_classes_is_as_weak_as_its_classes():
    scenes, cls_ids = np.array([*range(10), 3]), np.array([0] * 10 + [4])
    support = SceneSupport.of_class_mean(scenes, cls_ids)
    assert (support.scenes, support.effective_scenes) == (10, 1.82)  # 2 / (1/10 + 1/1)
    assert support.largest_share == pytest.approx(0.55)


def test_on_equal_scenes_a_change_has_students_interval():
    gains = np.random.default_rng(0).normal(1, 2, 6)
    draws, support = mean_with_support(np.arange(6), gains, 20_000)
    wanted = stats.ttest_1samp(gains, 0).confidence_interval(0.9)
    assert change_interval(draws, YAW, support, 0.9) == pytest.approx(wanted, abs=0.02)


def test_a_perfect_share_is_not_certain():
    draws, support = mean_with_support(np.arange(30) % 10, np.ones(30))
    wanted = stats.binomtest(30, 30).proportion_ci(0.95)
    assert figure_interval(draws, RECALL, support, 0.95) == pytest.approx(wanted)


def test_an_interval_keeps_to_the_values_that_its_figure_can_take():
    scenes = np.arange(5)
    draws, support = mean_with_support(scenes, [0, 1, 0, 1, 1])
    assert figure_interval(draws, RECALL, support, 0.95) == (0, 1)
    draws, support = mean_with_support(scenes, [-2, 1, 0.5, 1, 1])
    low, high = figure_interval(draws, metric_of("mota", Space.TRACKS), support, 0.95)
    assert (low < 0, high) == (True, 1)


def test_gains_and_losses_that_cancel_are_not_the_same():
    scenes = np.arange(12)
    (a, support), (b, _) = (mean_with_support(scenes, scenes % 2 == side) for side in (0, 1))
    change = change_of(a, b, RECALL, support, 12, BootstrapSettings())
    assert (change.delta, change.verdict) == (0, "unclear")


def test_two_scenes_print_no_interval_and_say_why():
    frames, labels, found = random_drive(0, scenes=2)
    result = score(labels, found, *WORDS, frames=frames)
    view = result.summary["rois"]["roi0"]
    assert {end for ends in view["intervals"].values() for end in ends.values()} == {None}
    assert view["support"]["recall_2d_at_conf"] == {"scenes": 2, "effective_scenes": 2}
    for name in ("class_metrics", "slices", "weakest_slices"):
        assert result.table(name).filter(regex="_(low|high)$").isna().all(axis=None)
    views = list(result._analysis.views.values())
    assert by_space(views)[0].headline().rows[0][1].note == "too few scenes: 2"
    assert by_space(views, CHINESE)[0].headline().rows[0][1].note == "场景太少：2 个"


def test_each_figure_counts_its_own_scenes():
    frames, labels, _ = random_drive(0, scenes=12, classes=["car"])
    labels.loc[0, "cls_name"] = "bus"  # which the model never gives
    result = score(labels, labels[1:6], *WORDS, frames=frames)
    view = result.summary["rois"]["roi0"]
    assert {key for key, ends in view["intervals"].items() if ends["low"] is not None} == {
        "map50_2d",
        "map50_95_2d",
        "map50_shared",
        "recall_2d_at_conf",
    }
    assert view["support"]["map50_2d"]["effective_scenes"] == 12
    assert view["support"]["precision_2d_at_conf"]["scenes"] == 1
    table = by_space(result._analysis.views.values())[0].classes()[0]
    notes = {row[0].text.rpartition(".")[2]: row[2].note for row in table.rows}
    assert notes["bus"] == "too few scenes: 1"
    assert " to " in notes["car"]


@pytest.fixture
def uneven_drives():
    """40 drives of 1 to 42 frames, which differ in how much the model finds, and how well."""
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(1.5, 1, 40)).astype(int)
    frames, labels, found = random_drive(0, sizes.sum(), 1, classes=CLASSES)
    drive_of = pd.Series(np.repeat(np.arange(40), sizes), frames["frame_name"])
    drive = drive_of[found["frame_name"]].to_numpy()
    found["yaw"] += rng.normal(0, rng.uniform(0, 0.3, 40)[drive])
    found = found[rng.random(len(found)) < rng.uniform(0.5, 1, 40)[drive]]
    frames["scene"] = [f"s{number:02d}" for number in drive_of]
    return score(labels, found, "taxonomy=kitti", "roi=whole", "match=none", frames=frames)


def test_intervals_and_verdicts_hold_on_uneven_drives(uneven_drives):
    rng = np.random.default_rng(1)
    population = Population.of(uneven_drives._analysis.inputs, rng)
    figures, truth = overall(uneven_drives), population.true_values(population.model)
    assert [truth[name] for name in ("mAP50", "Recall", "Yaw error")] == pytest.approx(
        [figures[key] for key in ("map50_2d", "recall_2d_at_conf", "yaw_mae_deg")], abs=1e-3
    )
    shares = coverage(population, 20, 300, BootstrapSettings(100), rng)
    assert shares["has an interval"].min() >= 0.9
    assert shares["holds the true value"].min() >= 0.9
    assert shares["fewer cars: holds the true change"].min() >= 0.85
    assert shares["width"].drop("Yaw error").max() < 0.35
    assert 0.01 <= shares["equal models: better or worse"].mean() <= 0.07
    assert shares["fewer cars: worse"]["Recall"] >= 0.5  # only a third of the objects are cars
