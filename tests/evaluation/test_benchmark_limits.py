"""A run that is too large for a benchmark, and one whose tables lie in scratch files."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.nuscenes_data import write_data
from perfeval.api import configured
from perfeval.core.errors import InputError
from perfeval.evaluation.benchmarks.nuscenes import NuScenesDetection
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import benchmark_scores, entry_of, refuse_oversized
from perfeval.pipeline.inputs import prepare


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("drives"), [0, 1], [2, 2], 25, 70)


def scores_of(entry, **settings):
    return benchmark_scores(entry, replace(entry.config, **settings), Resamples.of_scenes(2))


def test_past_its_limit_a_score_is_left_out_or_refused_if_named(words, monkeypatch):
    entry = entry_of(prepare(configured(*words)))
    count = len(entry.dataset.objects) + 4 * 70
    named = replace(entry.config, benchmarks=["nuscenes"])
    monkeypatch.setattr(NuScenesDetection, "max_boxes", count)
    refuse_oversized(entry, named)
    assert scores_of(entry).scores

    monkeypatch.setattr(NuScenesDetection, "max_boxes", count - 1)
    refuse_oversized(entry, entry.config)
    found, reason = scores_of(entry), f"at most {count - 1} labels and detections"
    assert not found.scores
    assert reason in str(*found.absent)
    with pytest.raises(InputError, match=reason):
        refuse_oversized(entry, named)
    with pytest.raises(InputError, match=reason):
        scores_of(entry, benchmarks=["nuscenes"])


@pytest.mark.parametrize("is_submission", [True, False])
def test_tables_in_scratch_files_give_the_same_scores(words, monkeypatch, is_submission):
    def figures():
        entry = entry_of(prepare(configured(*words)))
        if not is_submission:
            entry = replace(entry, predictions=replace(entry.predictions, world=None))
        scores = scores_of(entry, benchmarks=["coco", "kitti", "nuscenes"]).scores
        return {s.key_of(path): f.draws[0] for s in scores for path, f in s.figures.items()}

    held = figures()
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0")
    np.testing.assert_equal(figures(), held)
    assert held["nuscenes_camera_view/mean_ap"] > 0
