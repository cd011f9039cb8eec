import pandas as pd
import pytest

from perfeval import InputError
from perfeval.core.rois import roi_windows
from perfeval.core.settings.scoring import Roi
from tests.support import flat, overall, score

FRAMES = pd.DataFrame(
    {"frame_name": ["large", "small"], "width": [1600, 800], "height": [900, 450]}
)


def test_a_window_is_cut_to_each_image_and_never_moved():
    windows = roi_windows(FRAMES, Roi(30, window=[700, -50, 2000, 600]))
    assert windows.tolist() == [[700, 0, 1600, 600], [700, 0, 800, 450]]
    labels = [flat((1000, 400, 1100, 500)), flat((1400, 400, 1500, 500))]
    result = score(labels, labels, "roi.roi1.window=[1300,300,1900,700]")
    assert overall(result, "roi1")["gt_total"] == 1


def test_a_window_beside_any_image_is_refused():
    with pytest.raises(InputError, match="wholly outside the frame small, of 800 x 450"):
        roi_windows(FRAMES, Roi(30, window=[800, 0, 1000, 100]))


def counts(result, view="fused"):
    return [overall(result, view)[f"{key}_at_conf"] for key in ("pred_total", "matched_2d")]


def test_fused_takes_each_rois_boxes_at_that_rois_conf():
    far, near, beside = flat((600, 440, 620, 460)), flat(), flat((0, 400, 200, 500))
    found = [
        far | {"roi": "roi1", "confidence": 0.15},
        near | {"roi": "roi0", "confidence": 0.3},
        near | {"roi": "roi1", "confidence": 0.5},
        beside | {"roi": "roi0", "confidence": 0.2},
    ]
    labels = [far, near]
    assert counts(score(labels, found, "fused=true", "roi.roi1.conf=0.1")) == [2, 2]
    # The zoom's surer box of the near car is rejected, and must not displace the other.
    assert counts(score(labels, found[1:], "fused=true", "roi.roi1.conf=0.6")) == [1, 1]
    both = "roi.roi0.conf=0.4", "roi.roi1.conf=0.6"
    assert counts(score(labels, found, "fused=true", *both)) == [0, 0]


def test_fused_takes_a_box_of_the_whole_image_if_any_roi_does():
    found = [flat(confidence=0.15), flat((0, 400, 200, 500), confidence=0.15)]
    result = score([flat()], found, "fused=true", "roi.roi1.conf=0.1")
    assert [counts(result, view) for view in ("roi0", "roi1", "fused")] == [[0, 0], [1, 1], [1, 1]]
