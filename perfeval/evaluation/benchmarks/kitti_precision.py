"""The devkit's 41 thresholds and its AP at them, for every draw."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.evaluation.benchmarks.kitti_rules import RECALL_POINTS
from perfeval.evaluation.resampling import Draws, Resamples, Weights, ratio

POINTS_OF = {"ap40": slice(1, None), "ap11": slice(None, None, 4)}


@dataclass(frozen=True)
class RankedResults:
    """Of one class, by falling confidence."""

    scenes: Ints
    confidence: Floats
    resamples: Resamples
    weights_by_draw: Weights  # (draws, scenes)

    def thresholds(self, candidates: Mask, label_counts: Draws) -> "Thresholds":
        scenes = self.scenes[candidates]
        chosen = _threshold_rows(
            scenes, self.weights_by_draw, self.resamples.total(scenes), label_counts
        )
        # Results of equal confidence pass a threshold together. None passes -1, which is none.
        passing = np.searchsorted(-self.confidence, -self.confidence[candidates], side="right")
        stops = np.append(passing, 0)[chosen]
        return Thresholds(self, stops, np.argsort(stops, axis=None), label_counts)


@dataclass(frozen=True)
class Thresholds:
    results: RankedResults
    stops: Ints  # (draws, points): how many results pass. 0 where that recall is not reached
    order: Ints  # of the flattened stops
    label_counts: Draws

    def sums(self, changes: Floats) -> Floats:
        """(draws, points), over the results that pass."""
        scenes, weights = self.results.scenes, self.results.resamples.weights
        sums: Floats = _sums_until(scenes, changes, weights, self.stops.ravel(), self.order)
        return sums.reshape(self.stops.shape)

    def averages(self, gained: Floats, judged: Floats) -> dict[str, Draws]:
        """In percent. As in the devkit, a point at which no result is judged makes them NaN."""
        precision = np.where(self.stops > 0, ratio(gained, judged), 0)
        best_later = np.fmax.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        known = ~np.isnan(precision) & (self.label_counts > 0)[:, None]
        curves = np.where(known, np.clip(best_later, 0, 1), np.nan)  # sums of changes round
        return {name: 100 * curves[:, points].mean(axis=1) for name, points in POINTS_OF.items()}


@njit(cache=True, nogil=True)
def _threshold_rows(
    scenes: Ints, weights_by_draw: Weights, match_counts: Draws, label_counts: Draws
) -> Ints:
    """For each recall point, the next match whose recall is as near as that of the one after."""
    rows = np.full((len(weights_by_draw), RECALL_POINTS), -1)
    for draw in range(len(rows)):
        weights, matches, labels = (
            weights_by_draw[draw],
            int(match_counts[draw]),
            label_counts[draw],
        )
        recall, rank, row, passed = 0.0, 0, -1, 0
        for point in range(RECALL_POINTS):
            if rank == matches:
                break
            # From a little before it, in the devkit's arithmetic, whose rounding decides ties.
            rank = min(max(rank + 1, int(recall * labels) - 2), matches)
            while rank < matches and (rank + 1) / labels - recall < recall - rank / labels:
                rank += 1
            while passed < rank:
                row += 1
                passed += weights[scenes[row]]
            rows[draw, point] = row
            recall += 1 / (RECALL_POINTS - 1)
    return rows


@njit(cache=True, nogil=True)
def _sums_until(
    scenes: Ints, changes: Floats, weights: Weights, stops: Ints, order: Ints
) -> Floats:
    sums, running = np.empty(len(stops)), np.zeros(weights.shape[1])
    row = 0
    for place in order:
        while row < stops[place]:
            if changes[row] != 0:
                change, repeats = changes[row], weights[scenes[row]]
                for draw in range(len(running)):
                    running[draw] += change * repeats[draw]
            row += 1
        sums[place] = running[place // RECALL_POINTS]
    return sums
