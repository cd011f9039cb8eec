"""How much each sign counts for a class, as the labels under audit show it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from perfeval.comparison.audit.shapes import MIN_LABELS
from perfeval.comparison.audit.signs import Sign
from perfeval.core.geometry import Floats, Ints, Mask

WEIGHT_SPREAD = 0.5  # how far from 1 a weight is expected to lie


def weighed(
    signs: Sequence[Sign], cls_ids: Ints, is_labelled: Mask, is_example: Mask, base: float
) -> tuple[list[Sign], Floats]:
    """The signs with their points scaled, and each row's offset.

    With both, `base` plus the points is the log odds that a row of its class is labelled. A class
    with too few examples of either sort keeps its points.
    """
    points = np.column_stack([sign.points for sign in signs]).astype(float)
    offsets = np.zeros(len(points))
    for cls_id in np.unique(cls_ids):
        of_class = cls_ids == cls_id
        examples = of_class & is_example
        if np.bincount(is_labelled[examples], minlength=2).min() >= MIN_LABELS:
            offsets[of_class], weights = fitted(points[examples], is_labelled[examples], base)
            points[of_class] *= weights
    return [replace(sign, points=each) for sign, each in zip(signs, points.T, strict=True)], offsets


def fitted(points: Floats, is_labelled: Mask, base: float) -> tuple[float, Floats]:
    """The offset and weights of a logistic regression that leans towards 0 and 1.

    No weight is negative, so a reason never comes to mean its opposite.
    """
    design = np.column_stack([np.ones(len(points)), points])
    expected = np.append(0.0, np.ones(points.shape[1]))

    def cost(weights: Floats) -> tuple[float, Floats]:
        log_odds, sigmas = base + design @ weights, (weights - expected) / WEIGHT_SPREAD
        misfit = np.logaddexp(0, log_odds) - is_labelled * log_odds
        slope = design.T @ (expit(log_odds) - is_labelled) + sigmas / WEIGHT_SPREAD
        return misfit.sum() + sigmas @ sigmas / 2, slope

    bounds = [(None, None), *[(0, None)] * points.shape[1]]
    best = minimize(cost, expected, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return float(best[0]), best[1:]
