"""Objects and tracks through one sequence. Only pairs that meet are kept, never all of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.overlap import pair_iou
from perfeval.core.sequences import Sequences
from perfeval.evaluation.overlaps import boxes_2d

MAX_LOOSE_PAIRS = 1_000_000  # that `PairSums` holds before it adds them up


@dataclass(frozen=True)
class Sightings:
    """Boxes of one sequence, sorted by step."""

    row: Ints  # in their table
    step: Ints
    identity: Ints  # from 0, in the order of the track ids
    box_px: Floats

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Mask | Ints) -> "Sightings":
        return Sightings(*(values[chosen] for values in vars(self).values()))

    @property
    def identity_count(self) -> int:
        return int(self.identity.max(initial=-1)) + 1

    def by_identity(self) -> "Sightings":
        """Within each step."""
        return self[np.lexsort((self.identity, self.step))]

    def spans(self, steps: Ints) -> Iterator[slice]:
        """Where the boxes of each of these steps are."""
        bounds = (np.searchsorted(self.step, steps, side).tolist() for side in ("left", "right"))
        return map(slice, *bounds)


def sightings_of(boxes: pd.DataFrame, sequences: Sequences) -> Iterator[Sightings]:
    """Those of each sequence. Within a step they keep their order."""
    steps, box_px = sequences.steps_of(boxes), boxes_2d(boxes)
    identities = pd.factorize(boxes["track_id"], sort=True)[0]
    for rows in sequences.rows_of(boxes):
        rows = rows[np.argsort(steps[rows], kind="stable")]
        identity = np.unique(identities[rows], return_inverse=True)[1]
        yield Sightings(rows, steps[rows], identity, box_px[rows])


class Step(NamedTuple):
    """One frame: who is in it, and how much each label overlaps each track."""

    labelled: slice  # of the labels' sightings
    tracked: slice
    objects: Ints
    tracks: Ints
    iou: Floats


def steps_of(labels: Sightings, tracks: Sightings) -> Iterator[Step]:
    """Those that have both. Overlaps are worked out anew, which is cheaper than to keep them."""
    steps = np.intersect1d(labels.step, tracks.step)
    for labelled, tracked in zip(labels.spans(steps), tracks.spans(steps), strict=True):
        iou = ious(labels.box_px[labelled], tracks.box_px[tracked])
        yield Step(labelled, tracked, labels.identity[labelled], tracks.identity[tracked], iou)


@njit(cache=True, nogil=True)
def ious(first: Floats, second: Floats) -> Floats:
    """As `iou_matrix`, without its temporaries, which are nine times the result."""
    iou = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            iou[i, j] = pair_iou(first, i, second, j)
    return iou


class PairSums:
    """A sum for each object and track that met. A pair is `object * track_count + track`."""

    def __init__(self, track_count: int) -> None:
        self.track_count = track_count
        self._pairs, self._values = [np.empty(0, np.int64)], [np.empty(0)]
        self._loose = 0

    def pairs(self, step: Step, rows: Ints, columns: Ints) -> Ints:
        return step.objects[rows] * self.track_count + step.tracks[columns]

    def add(self, pairs: Ints, values: Floats) -> None:
        self._pairs.append(pairs)
        self._values.append(values)
        self._loose += len(pairs)
        if self._loose > max(MAX_LOOSE_PAIRS, len(self._pairs[0])):
            self.totals()

    def totals(self) -> tuple[Ints, Floats]:
        """The distinct pairs, rising, and their sums."""
        pairs, places = np.unique(np.concatenate(self._pairs), return_inverse=True)
        sums = np.bincount(places, np.concatenate(self._values)).astype(float)
        self._pairs, self._values, self._loose = [pairs], [sums], 0
        return pairs, sums


def identity_matches(labels: Sightings, tracks: Sightings, min_iou: float) -> float:
    """The most boxes that match if each object has one track, and each track one object."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    together = PairSums(tracks.identity_count)
    for step in steps_of(labels, tracks):
        pairs = together.pairs(step, *np.nonzero(step.iou >= min_iou))
        together.add(pairs, np.ones(len(pairs)))
    pairs, frames = together.totals()
    if not len(pairs):
        return 0.0
    # The solver leaves nobody out. So each has a stand-in to stay alone with, and the stand-ins of
    # a pair can take each other. It reads 0 as no link, so every link is worth 1 more.
    everyone = np.arange(labels.identity_count + tracks.identity_count)
    objects, partners = np.divmod(pairs, tracks.identity_count)
    partners += labels.identity_count
    rows, columns = np.r_[objects, partners, everyone], np.r_[partners, objects, everyone]
    worth = 1 + np.r_[frames, np.zeros(len(pairs) + len(everyone))]
    links = csr_array((worth, (rows.astype(np.int32), columns.astype(np.int32))))
    chosen = min_weight_full_bipartite_matching(links, maximize=True)
    return float(links[chosen].sum() - len(everyone))
