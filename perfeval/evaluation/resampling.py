"""Statistics of the observed scenes and of bootstrap resamples of them, all at once.

A statistic is an array of *draws*: the observed value first, then those of some scenes alone,
then one per resample. The figure and its interval therefore come from the same code. NaN means
"cannot be computed".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints
from perfeval.core.spooling import steps

Draws = Floats
Weights = NDArray[np.uint8]
MAX_BLOCKS = 2048  # of rows, for each of which a quantile keeps a count in every draw
DRAWS_PER_STEP = 64  # single columns are slow to write
SCENES_ALONE = 50  # a sample of them if there are more, and empty draws if there are fewer
ALONE, RESAMPLED = slice(1, 1 + SCENES_ALONE), slice(1 + SCENES_ALONE, None)


@dataclass(frozen=True)
class Resamples:
    weights: Weights  # (scenes, draws): how often each draw holds each scene

    @classmethod
    def of_scenes(cls, scene_count: int, resample_count: int = 0, seed: int = 0) -> "Resamples":
        if scene_count < 2 or not resample_count:
            return cls(np.ones((scene_count, 1), np.uint8))
        rng = np.random.default_rng(seed)
        weights = np.zeros((scene_count, RESAMPLED.start + resample_count), np.uint8)
        weights[:, 0] = 1
        for draws in steps(resample_count, DRAWS_PER_STEP):
            repeats = np.empty((draws.stop - draws.start, scene_count), np.uint8)
            for of_draw in repeats:
                chosen = rng.integers(scene_count, size=scene_count)
                of_draw[:] = np.bincount(chosen, minlength=scene_count)
            weights[:, RESAMPLED][:, draws] = repeats.T
        alone = rng.permutation(scene_count)[:SCENES_ALONE]
        weights[alone, ALONE.start + np.arange(len(alone))] = 1
        return cls(weights)

    @property
    def observed(self) -> "Resamples":
        return Resamples(np.ascontiguousarray(self.weights[:, :1]))

    @cached_property
    def rows_per_byte(self) -> int:
        """So many rows' weights can be added up in bytes, which is fastest."""
        return 255 // max(int(self.weights.max(initial=0)), 1)

    @property
    def unknown(self) -> Draws:
        return self._unknown.copy()

    @cached_property
    def _unknown(self) -> Draws:
        return np.full(self.weights.shape[1], np.nan)

    def total(self, scenes: Ints, values: Floats | None = None) -> Draws:
        """The sum of the values, or else the number of rows."""
        if not len(scenes):  # most buckets of most classes
            return np.zeros(self.weights.shape[1])
        return self.total_of_scenes(np.bincount(scenes, values))

    def total_of_scenes(self, per_scene: Floats | Ints) -> Draws:
        """The last scenes may be left out."""
        draws: Draws = weighted_sums(per_scene.astype(np.float64, copy=False), self.weights)
        return draws

    def mean(self, scenes: Ints, values: Floats) -> Draws:
        return ratio(self.total(scenes, values), self.total(scenes))

    def quantile(self, scenes: Ints, values: Floats, share: float) -> Draws:
        """As `numpy.quantile` gives it when each row is repeated as often as its scene."""
        if not len(scenes):
            return self.unknown
        order = np.argsort(values)
        rows = scenes[order].astype(np.int32), values[order].astype(np.float64, copy=False)
        draws: Draws = _weighted_quantile(*rows, float(share), self.weights, self.rows_per_byte)
        return draws


def ratio(above: Draws, below: Draws) -> Draws:
    return above / np.where(below > 0, below, np.nan)


def mean_of_classes(per_class: Floats) -> Draws:
    """The mean of (classes, draws) over the classes that have a value in the observed scenes.

    A resample is averaged over the classes that it has, as a data set would be. Else a class of
    one scene would look certain. One scene lacks most classes, so there the observed stand in.
    """
    present = per_class[np.isfinite(per_class[:, 0])]
    known = np.isfinite(present)
    mean = ratio(np.where(known, present, 0).sum(axis=0), known.sum(axis=0))
    if len(present):
        alone = np.where(known[:, ALONE], present[:, ALONE], present[:, :1]).mean(axis=0)
        mean[ALONE] = np.where(known[:, ALONE].any(axis=0), alone, np.nan)
    return mean


def observed(draws: Draws) -> float | None:
    return float(draws[0]) if np.isfinite(draws[0]) else None


@njit(cache=True, nogil=True)
def weighted_sums(per_scene: Floats, weights: Weights) -> Draws:
    sums = np.zeros(weights.shape[1])
    for scene in np.flatnonzero(per_scene):
        for draw in range(len(sums)):
            sums[draw] += per_scene[scene] * weights[scene, draw]
    return sums


@njit(cache=True, nogil=True)
def sum_weights(scenes: Ints, weights: Weights, sums: Weights) -> None:
    """Of at most `rows_per_byte` rows. Four at a time save most of the writing."""
    sums[:] = 0
    rest = len(scenes) % 4
    for row in range(rest):
        repeats = weights[scenes[row]]
        for draw in range(len(sums)):
            sums[draw] += repeats[draw]
    for row in range(rest, len(scenes), 4):
        a, b = weights[scenes[row]], weights[scenes[row + 1]]
        c, d = weights[scenes[row + 2]], weights[scenes[row + 3]]
        for draw in range(len(sums)):
            sums[draw] += a[draw] + b[draw] + c[draw] + d[draw]


@njit(cache=True, nogil=True)
def _weighted_quantile(
    scenes: Ints, rising: Floats, share: float, weights: Weights, room: int
) -> Draws:
    # Running counts are kept for blocks of rows only, so that this loop is plain vector adds.
    block_rows = room * (len(rising) // (room * MAX_BLOCKS) + 1)
    block_count, count = -(-len(rising) // block_rows), weights.shape[1]
    before = np.empty((block_count, count), np.int32)
    running, sums = np.zeros(count, np.int32), np.empty(count, np.uint8)
    for start in range(0, len(rising), room):
        if start % block_rows == 0:
            for draw in range(count):
                before[start // block_rows, draw] = running[draw]
        sum_weights(scenes[start : start + room], weights, sums)
        for draw in range(count):
            running[draw] += sums[draw]

    quantiles = np.full(count, np.nan)
    for draw in range(count):
        if not running[draw]:
            continue
        place = share * (running[draw] - 1)
        block, beyond = 0, block_count
        while beyond - block > 1:
            middle = (block + beyond) // 2
            block, beyond = (middle, beyond) if before[middle, draw] <= place else (block, middle)
        row, passed = block * block_rows - 1, before[block, draw]
        while passed <= int(place):
            row += 1
            passed += weights[scenes[row], draw]
        lower = rising[row]
        while passed <= np.ceil(place):
            row += 1
            passed += weights[scenes[row], draw]
        quantiles[draw] = lower + (place - int(place)) * (rising[row] - lower)
    return quantiles
