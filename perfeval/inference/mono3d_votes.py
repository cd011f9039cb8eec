"""The anchors that found one object vote on its 3D box.

Depth hangs on the height of the 2D box, and the mean of their boxes is steadier than the one that
NMS keeps.
"""

import numpy as np

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.windows import iou_matrix

# Not the run's settings: a 3D box must not change with the lowest score that is asked for.
MIN_SCORE, MIN_IOU = 0.05, 0.7


def voted(kept: Floats, cls_ids: Ints, anchors: Floats, scores: Floats) -> Floats:
    """`kept`, each row replaced by the mean of its voters, which their scores weight.

    A row of `kept` and `anchors` is x1, y1, x2, y2 and the 3D outputs. `scores` is (anchors,
    classes). A row without voters, or with a NaN of its own, stays as it is.
    """
    finite = np.isfinite(anchors).all(axis=1)
    anchors, weights = anchors[finite], scores[finite].T[cls_ids]
    overlaps = iou_matrix(kept[:, :4], anchors[:, :4]) > MIN_IOU
    weights = np.where(overlaps & (weights >= MIN_SCORE), weights, 0)
    total = weights.sum(axis=1, keepdims=True)
    is_voted_on = (total > 0) & np.isfinite(kept).all(axis=1, keepdims=True)
    means: Floats = np.divide(weights @ anchors, total, out=kept.copy(), where=is_voted_on)
    return means
