"""What a reader has to know of the figures of the car's path."""

from collections.abc import Iterator

import numpy as np

from perfeval.core.messages import Message
from perfeval.core.tables import identities
from perfeval.evaluation.objects import path_names
from perfeval.evaluation.outcomes import Outcomes


def path_notes(views: list[Outcomes]) -> Iterator[Message]:
    """What is missing for the figures, what stands in, and what they leave out."""
    screen = views[0].screen
    inputs, drive = screen.inputs, screen.drive
    labels, frames = inputs.labels.rows, inputs.dataset.frames
    is_timed = np.isfinite(drive.time_s) & drive.is_in_sequence
    lacks = {
        "boxes": labels["yaw"].isna().all(),
        "identities": identities(labels).isna().all(),
        "times": not is_timed.any(),
        "front": not drive.has_path.any(),
        "model_boxes": not any(view.model_has_3d for view in views),
    }
    null = {
        "critical_total": not screen.knows_critical,
        "critical_recall": not screen.knows_critical,
        "phantoms_in_path_per_minute": lacks["times"] or lacks["front"] or lacks["model_boxes"],
    }
    if keys := [key for key, is_null in null.items() if is_null]:
        missing = [Message(f"path.lacks.{name}") for name, is_lacked in lacks.items() if is_lacked]
        yield Message(
            "path.null", {"keys": keys, "missing": missing or [Message("path.lacks.tracks")]}
        )
    if lacks["boxes"] and lacks["model_boxes"]:
        return
    counts = {"total": len(frames)}
    if straight := int(drive.is_straight.sum()):
        key = "path.straight" if straight == len(frames) else "path.partly_straight"
        yield Message(key, counts | {"frames": straight})
    if drive.has_path.any() and not drive.has_path.all():
        yield Message("path.no_front", counts | {"frames": int((~drive.has_path).sum())})
    if is_timed.any() and not is_timed.all():
        yield Message("path.untimed", counts | {"frames": int((~is_timed).sum())})
    for view in views:
        false = view.unmatched["in_path"][view.unmatched["false_at_conf"]]
        unknown = {
            "labels": int(view.labels["critical"].isna().sum()) if screen.knows_critical else 0,
            "detections": int(false.isna().sum()) if view.model_has_3d else 0,
        }
        for rows, count in unknown.items():
            if count and not lacks["front"]:
                yield Message(f"path.unknown_{rows}", {"view": view.protocol.name, "count": count})
    for name, shown in path_names(inputs).items():
        if shown != name:
            yield Message("path.renamed", {"name": name, "shown": shown})
