"""Statistics of the observed scenes and of bootstrap resamples of them, all at once.

A statistic is an array of *draws*: the observed value first, then one per resample. The figure
and its interval therefore come from the same code. NaN means "cannot be computed".
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from perfeval.core.geometry import Floats, Ints

Draws = Floats
Weights = NDArray[np.uint8]
ROWS_PER_BLOCK = 64


@dataclass(frozen=True)
class Resamples:
    weights: Weights  # (scenes, draws): how often each draw holds each scene

    @classmethod
    def of_scenes(cls, scene_count: int, resample_count: int = 0, seed: int = 0) -> "Resamples":
        if scene_count < 2:
            resample_count = 0
        rng = np.random.default_rng(seed)
        weights = np.ones((scene_count, 1 + resample_count), np.uint8)
        for draw in range(1, 1 + resample_count):
            chosen = rng.integers(scene_count, size=scene_count)
            weights[:, draw] = np.bincount(chosen, minlength=scene_count)
        return cls(weights)

    @property
    def observed(self) -> "Resamples":
        return Resamples(np.ascontiguousarray(self.weights[:, :1]))

    @property
    def unknown(self) -> Draws:
        return np.full(self.weights.shape[1], np.nan)

    def total(self, scenes: Ints, values: Floats | None = None) -> Draws:
        """The sum of the values, or else the number of rows."""
        per_scene = np.bincount(scenes, values, len(self.weights)).astype(np.float64)
        draws: Draws = weighted_sums(per_scene, self.weights)
        return draws

    def mean(self, scenes: Ints, values: Floats) -> Draws:
        return ratio(self.total(scenes, values), self.total(scenes))

    def quantile(self, scenes: Ints, values: Floats, share: float) -> Draws:
        """As `numpy.quantile` gives it when each row is repeated as often as its scene."""
        order = np.argsort(values)
        draws: Draws = _weighted_quantile(scenes[order], values[order], share, self.weights)
        return draws


def ratio(above: Draws, below: Draws) -> Draws:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def mean_of_classes(per_class: Floats) -> Draws:
    """The mean of (classes, draws) over the classes that have a value in the observed scenes.

    Where a resample lacks a class, its observed value stands in, so its absence moves nothing.
    """
    present = per_class[np.isfinite(per_class[:, 0])]
    if not len(present):
        return np.full(per_class.shape[1], np.nan)
    mean: Draws = np.where(np.isnan(present), present[:, :1], present).mean(axis=0)
    return mean


def observed(draws: Draws) -> float | None:
    return float(draws[0]) if np.isfinite(draws[0]) else None


def interval(draws: Draws, scene_count: int, level: float) -> tuple[float | None, float | None]:
    """The expanded percentile interval (Hesterberg, 2015). The plain one is too narrow for few."""
    resampled = np.sort(draws[1:][np.isfinite(draws[1:])])
    if scene_count < 2 or not len(resampled) or np.isnan(draws[0]):
        return None, None
    student = stdtrit(scene_count - 1, (1 - level) / 2)
    tail = ndtr(np.sqrt(scene_count / (scene_count - 1)) * student)
    places = np.array([tail, 1 - tail]) * (len(resampled) - 1)
    low, high = np.interp(places, np.arange(len(resampled)), resampled)
    return float(low), float(high)


@njit(cache=True, nogil=True)
def weighted_sums(per_scene: Floats, weights: Weights) -> Draws:
    sums = np.zeros(weights.shape[1])
    for scene in np.flatnonzero(per_scene):
        for draw in range(len(sums)):
            sums[draw] += per_scene[scene] * weights[scene, draw]
    return sums


@njit(cache=True, nogil=True)
def _weighted_quantile(scenes: Ints, rising: Floats, share: float, weights: Weights) -> Draws:
    # Running counts are kept for blocks of rows only, so that this loop is plain vector adds.
    block_count = -(-len(rising) // ROWS_PER_BLOCK)
    before = np.zeros((block_count + 1, weights.shape[1]), np.int32)
    running = np.zeros(weights.shape[1], np.int32)
    for row in range(len(rising)):
        repeats = weights[scenes[row]]
        for draw in range(len(running)):
            running[draw] += repeats[draw]
        if (row + 1) % ROWS_PER_BLOCK == 0 or row + 1 == len(rising):
            for draw in range(len(running)):
                before[row // ROWS_PER_BLOCK + 1, draw] = running[draw]

    quantiles = np.full(len(running), np.nan)
    for draw in np.flatnonzero(running):
        place = share * (running[draw] - 1)
        block = 0
        while before[block + 1, draw] <= int(place):
            block += 1
        row, passed = block * ROWS_PER_BLOCK - 1, before[block, draw]
        while passed <= int(place):
            row += 1
            passed += weights[scenes[row], draw]
        lower = rising[row]
        while passed <= np.ceil(place):
            row += 1
            passed += weights[scenes[row], draw]
        quantiles[draw] = lower + (place - int(place)) * (rising[row] - lower)
    return quantiles
