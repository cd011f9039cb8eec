import numpy as np
import pytest

from perfeval.inference.mono3d_votes import voted

KEPT = [0, 0, 100, 100, 1.0]


def mean_of(*anchors, kept=KEPT):
    """An anchor is a box, an output, and its scores for two classes. `kept` is of the first."""
    table = np.array(anchors, float).reshape(-1, 7)
    return voted(np.array([kept]), np.array([0]), table[:, :5], table[:, 5:])[0].tolist()


def test_scores_weight_the_boxes_and_the_outputs():
    mean = mean_of([*KEPT, 0.6, 0], [0, 0, 100, 120, 5, 0.2, 0.9])
    assert mean == pytest.approx([0, 0, 100, 105, 2])


@pytest.mark.parametrize(
    "other",
    [
        [0, 0, 100, 69, 5, 0.5, 0],
        [0, 0, 100, 100, 5, 0.04, 0.9],
        [0, 0, 100, 100, np.nan, 0.5, 0],
    ],
    ids=["apart", "of another class", "not finite"],
)
def test_these_have_no_vote(other):
    assert mean_of([*KEPT, 0.6, 0], other) == pytest.approx(KEPT)


def test_a_box_without_voters_stays():
    assert mean_of() == KEPT


def test_voters_do_not_hide_a_nan():
    assert np.isnan(mean_of([*KEPT, 0.6, 0], kept=[0, 0, 100, 100, np.nan])[4])
