"""The tracks that one run finds later than the other, or loses for longer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.comparison.pairing import Pair
from perfeval.evaluation.track_steps import Tracks
from perfeval.evaluation.track_table import tracks_table

CHANGES = {
    "never_found": "never found",
    "found_later": "found later",
    "lost_longer": "lost for longer",
}
OF_LABELS = ["scene", "camera", "track_id", "cls_name", "frames", "first_frame_name"]
COMPARED = [
    "found_frames",
    "first_found_delay_s",
    "first_found_range_m",
    "longest_gap_frames",
    "longest_gap_s",
    "flickers",
    "nearest_miss_m",
    "lowest_missed_ttc_s",
]


@dataclass(frozen=True)
class TrackChanges:
    """Both runs have the same steps. The tables are indexed by their `track`."""

    a: Tracks
    b: Tracks
    worse: pd.DataFrame  # in b
    better: pd.DataFrame  # which is worse in a

    @classmethod
    def of(cls, pair: Pair) -> "TrackChanges":
        a, b = Tracks.of(pair.a), Tracks.of(pair.b)
        in_a, in_b = tracks_table(pair.a, a), tracks_table(pair.b, b)
        figures = pd.DataFrame(
            {
                f"{side}_{name}": rows[name]
                for name in COMPARED
                for side, rows in (("a", in_a), ("b", in_b))
            }
        )
        names = in_a.filter(OF_LABELS)
        worse, better = (
            changes.join(names).join(figures)[[*names, *changes, *figures]]
            for changes in (_setbacks(a, b, in_a, in_b), _setbacks(b, a, in_b, in_a))
        )
        return cls(a, b, worse, better)

    @property
    def counts(self) -> dict[str, int | None]:
        """A track may be both found later and lost for longer."""
        steps = self.a.steps
        counts: dict[str, int | None] = {
            "total": steps["track"].nunique(),
            "worse": len(self.worse),
            **{name: int(self.worse[name].sum()) for name in CHANGES},
            "better": len(self.better),
        }
        if steps.empty:
            return dict.fromkeys(counts)
        if steps["time_s"].isna().all():
            return counts | {"found_later": None, "lost_longer": None}
        return counts


def have_same_tracks(pair: Pair) -> bool:
    """Runs on the same labels may still give their frames other times."""
    a, b = (Tracks.of(side).steps[["track", "moment", "time_s"]] for side in (pair.a, pair.b))
    return a.shape == b.shape and np.allclose(a, b, 0, 1e-6, equal_nan=True)


def _setbacks(old: Tracks, new: Tracks, before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """The most frames lost first."""
    is_lost = old.steps["found"].to_numpy() & ~new.steps["found"].to_numpy()
    changes = pd.DataFrame(
        {
            "never_found": after["found_frames"] == 0,
            "found_later": after["first_found_delay_s"] > before["first_found_delay_s"],
            "lost_longer": after["longest_gap_s"] > before["longest_gap_s"],
            "frames_lost": np.bincount(old.steps["track"][is_lost], minlength=len(before)),
        }
    )
    # An earlier first find turns a delay into a gap. That is no setback if no frame was lost.
    is_setback = changes[list(CHANGES)].any(axis=1) & (changes["frames_lost"] > 0)
    return changes[is_setback].sort_values("frames_lost", ascending=False, kind="stable")
