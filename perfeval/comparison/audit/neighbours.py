"""The frames before and after each frame, and the labels' tracks through them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.comparison.audit.labels import Labels, row_iou
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import BOX_2D, floats, identities, ints
from perfeval.evaluation.overlaps import overlapping_pairs
from perfeval.evaluation.pairs import UNMATCHED, picked

MAX_GAP_FRAMES = 3  # a track that is unlabelled for longer may have been out of sight


@dataclass(frozen=True)
class Neighbours:
    """Each pair is of before and after, with UNMATCHED where there is none."""

    labels: Labels
    frames: tuple[Ints, Ints]  # by frame
    track: Ints  # by label: its number within one scene and camera, or -1
    along: tuple[Ints, Ints]  # by label: its track's next label, in whatever frame

    @classmethod
    def of(cls, labels: Labels, neighbour_s: float) -> "Neighbours":
        frames, frame = labels.frames, ints(labels.rows, "sample_index")
        time_s = floats(frames, "time_s")
        sequences = frames.groupby(["scene", frames["camera"].fillna("")])
        sequence = np.asarray(sequences.ngroup(), np.int64)
        keys = pd.DataFrame({"sequence": sequence[frame], "id": identities(labels.rows)})
        track = np.asarray(keys.groupby(["sequence", "id"]).ngroup().fillna(-1), np.int64)
        # An id that two labels of one frame share is no identity.
        is_shared = pd.DataFrame({"track": track, "frame": frame}).duplicated().to_numpy()
        track = np.where(np.isin(track, track[is_shared]) | np.isnan(time_s[frame]), -1, track)
        along = _chained(track, time_s[frame], np.inf)
        return cls(labels, _chained(sequence, time_s, neighbour_s), track, along)

    @property
    def exist(self) -> bool:
        return bool((self.frames[0] != UNMATCHED).any())

    def are_inside(self, rows: pd.DataFrame) -> Mask:
        """Whether each has a frame on both sides."""
        return np.asarray(np.min(self.frames, axis=0)[ints(rows, "sample_index")] != UNMATCHED)

    def beside(self, rows: pd.DataFrame, among: pd.DataFrame, min_iou: float) -> list[Ints]:
        """On each side, the row of `among` of each one's class that is in its place."""
        found = []
        for side in self.frames:
            frame = side[ints(rows, "sample_index")]
            moved = rows[["cls_id", *BOX_2D]].assign(sample_index=frame.clip(0))
            pairs = overlapping_pairs(moved, among, len(side), min_iou)
            pair = pairs.closest(pairs.same_class & (frame != UNMATCHED)[pairs.detection])
            found.append(picked(pairs.label, pair, UNMATCHED))
        return found

    def steps(self) -> list[Ints]:
        """By label: its track's label in the very next frame, on each side."""
        frame = ints(self.labels.rows, "sample_index")
        return [
            np.where(picked(frame, label, -2) == side[frame], label, UNMATCHED)
            for label, side in zip(self.along, self.frames, strict=True)
        ]

    def between(self, first: Ints, last: Ints, frames: Ints) -> Floats:
        """The boxes in `frames`, on a straight way from each first label to the last."""
        time_s, frame = floats(self.labels.frames, "time_s"), ints(self.labels.rows, "sample_index")
        start_s, end_s = time_s[frame[first]], time_s[frame[last]]
        share = ((time_s[frames] - start_s) / (end_s - start_s))[:, None]
        return np.asarray((1 - share) * self.labels.boxes[first] + share * self.labels.boxes[last])

    def expected_boxes(self) -> Floats:
        """By label: where its two neighbours put it, or NaN."""
        (before, after), frame = self.steps(), ints(self.labels.rows, "sample_index")
        has_both = (before != UNMATCHED) & (after != UNMATCHED)
        boxes = np.full((len(frame), 4), np.nan)
        boxes[has_both] = self.between(before[has_both], after[has_both], frame[has_both])
        return boxes

    def jumps(self) -> Floats:
        """By label: 1 - IoU with where it is expected. A jump also shows, by half, in the labels
        beside it, so there it is 0."""
        misfit = 1 - row_iou(self.labels.boxes, self.expected_boxes())
        beside = np.fmax(*(picked(misfit, side, np.nan) for side in self.steps()))
        return np.where(beside > misfit, 0, misfit)

    def gaps(self) -> pd.DataFrame:
        """A box for each frame that a track skips."""
        rows, after = self.labels.rows, self.frames[1]
        first = np.flatnonzero(self.along[1] != UNMATCHED)
        last, frame = self.along[1][first], ints(rows, "sample_index")
        onward = [frame[first]]
        for _ in range(MAX_GAP_FRAMES + 1):
            onward.append(picked(after, onward[-1], UNMATCHED))
        way = np.column_stack(onward[1:])
        skipped = (way == frame[last][:, None]).argmax(axis=1)  # also 0 where it is not reached
        gap, step = np.nonzero(np.arange(MAX_GAP_FRAMES + 1) < skipped[:, None])
        boxes = self.between(first[gap], last[gap], way[gap, step])
        return pd.DataFrame(boxes, columns=BOX_2D).assign(
            sample_index=way[gap, step],
            cls_id=self.labels.cls_ids[first[gap]],
            track_id=rows["track_id"].array.take(first[gap]),
        )

    def track_counts(self, labels: Ints, cls_ids: Ints) -> Ints:
        """How many labels of each one's track have that class. 0 without a track."""
        class_count = len(self.labels.taxonomy.names)
        counts = np.zeros((self.track.max(initial=-1) + 2, class_count), np.int64)
        np.add.at(counts, (self.track, self.labels.cls_ids), self.track >= 0)
        return np.asarray(counts[self.track[labels], cls_ids])


def _chained(group: Ints, time_s: Floats, max_step_s: float) -> tuple[Ints, Ints]:
    order = np.lexsort((time_s, group))
    first, second = order[:-1], order[1:]
    step_s = time_s[second] - time_s[first]
    linked = (group[first] == group[second]) & (group[first] >= 0)
    linked &= (step_s > 0) & (step_s <= max_step_s)
    before, after = np.full((2, len(group)), UNMATCHED)
    before[second[linked]], after[first[linked]] = first[linked], second[linked]
    return before, after
