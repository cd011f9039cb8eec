"""tracks.csv, and what a reader has to know of it."""

import pandas as pd

from perfeval.core.messages import Message
from perfeval.core.tables import identities, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.track_steps import Tracks

COUNTS = "longest_gap_frames", "flickers", "heading_flips"


def tracks_table(outcomes: Outcomes, tracks: Tracks) -> pd.DataFrame:
    """Its index is the `track` of the steps."""
    rows = tracks.histories
    first_label = ints(rows, "first_label")
    frame = ints(outcomes.labels, "sample_index")[first_label]
    places = ["scene"] if outcomes.protocol.space is Space.GROUND else ["scene", "camera"]
    class_names = pd.array(outcomes.taxonomy.names, "str")
    names = {
        **{name: outcomes.frames[name].array.take(frame) for name in places},
        "track_id": outcomes.labels["track_id"].array.take(first_label),
        "cls_name": class_names.take(ints(outcomes.labels, "cls_id")[first_label]),
    }
    figures = rows.drop(columns=["scene_id", "first_label"]).astype(dict.fromkeys(COUNTS, "Int64"))
    return pd.concat([pd.DataFrame(names, rows.index), figures], axis=1).assign(
        first_frame_name=outcomes.frames["frame_name"].array.take(frame)
    )


def track_notes(outcomes: Outcomes, tracks: Tracks) -> list[Message]:
    """What is missing for a figure, and which labels are in no track."""
    labels = outcomes.labels
    if labels.empty:
        return []
    if tracks.without_id == len(labels):
        has_ids = identities(labels).notna().any()
        return [_note("tracks.no_scenes" if has_ids else "tracks.no_ids")]
    notes = [
        _note(key, warns=True, count=count, total=len(labels))
        for key, count in (
            ("tracks.some_without_id", tracks.without_id),
            ("tracks.ambiguous", tracks.ambiguous),
        )
        if count
    ]
    if untimed := int(tracks.histories["flickers"].isna().sum()):
        total = len(tracks.histories)
        notes.append(_note("tracks.untimed", warns=untimed < total, count=untimed, total=total))
    if labels["range_m"].isna().all():
        notes.append(_note("tracks.labels_2d"))
    elif not outcomes.has_3d:
        notes.append(_note("tracks.model_2d"))
    return notes


def _note(key: str, warns: bool = False, **values: int) -> Message:
    return Message(key, values, warns)
