"""Every detection of a model is scored or counted."""

import numpy as np
import pytest

from perfeval import Detections, InputError
from perfeval.api import configured
from perfeval.pipeline.inputs import prepare
from tests.support import TINY_DEMO

FRAMES = 6


class Fixed:
    class_names = ["car"]

    def __init__(self, *found):
        self.found, self.fingerprint = found, str(found)

    def detect(self, crops):
        boxes = [[x, 100, x + 50, 200] for x, _ in self.found]
        scores = [score for _, score in self.found]
        return [Detections(boxes, scores, [0] * len(boxes)) for _ in crops]


def predictions_of(detector, *overrides):
    return prepare(configured(*TINY_DEMO, "roi=whole", *overrides), detector).predictions


def test_each_loss_has_its_reason_also_from_the_cache():
    detector = Fixed(
        (100, 0.9), (101, 0.8), (2000, 0.7), (np.inf, 0.6), (300, np.nan), (400, 5e-4), (500, 1e-4)
    )
    first, cached = (predictions_of(detector, "nms.max_det=3") for _ in range(2))
    assert first.account == cached.account
    assert first.rows["x1"].tolist() == [100] * FRAMES
    assert first.account.read["predictions", "rows"] == 7 * FRAMES
    assert {entry.reason: (entry.count, bool(entry.cure)) for entry in first.account.left_out} == {
        "not_finite": (2 * FRAMES, True),
        "suppressed": (FRAMES, True),
        "outside_window": (FRAMES, True),
        "over_cap": (FRAMES, False),  # far below conf
        "below_floor": (FRAMES, False),
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_account_adds_up(seed):
    rng = np.random.default_rng(seed)
    scores = rng.choice([np.nan, 1e-4, 0.1, 0.5, 0.9], 60)
    detector = Fixed(*zip(rng.uniform(-200, 1500, 60), scores, strict=True))
    found = predictions_of(detector, "nms.max_det=35")
    assert found.account.read["predictions", "rows"] == 60 * FRAMES
    assert found.account.kept("predictions", "rows") == len(found.rows) > 0


def test_logits_all_count():
    found = predictions_of(Fixed((100, 2.0), (200, 0.0), (300, -3.0)), "conf=-1")
    assert found.rows["confidence"].tolist() == [2, 0, -3] * FRAMES
    assert found.origin.score_floor is None
    assert not found.account.left_out


def test_a_model_that_finds_nothing_was_still_run():
    found = predictions_of(Fixed())
    assert len(found.origin.frames) == FRAMES
    assert found.rows.empty
    assert not found.account.warnings


def test_a_model_that_gives_only_nan_is_refused():
    with pytest.raises(InputError, match=r"every detection of Fixed .* not finite"):
        predictions_of(Fixed((100, np.nan)))
