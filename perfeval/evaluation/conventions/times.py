"""Times that are not seconds."""

from dataclasses import replace

import numpy as np

from perfeval.core.geometry import Ints
from perfeval.core.tables import floats
from perfeval.evaluation.conventions.boxes import best_overlaps
from perfeval.evaluation.conventions.sample import Sample, labels_in
from perfeval.evaluation.conventions.sequences import NO_FRAME, next_in_time
from perfeval.evaluation.conventions.suspicion import Suspicion
from perfeval.evaluation.inputs import Inputs

UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}  # per second
MIN_GAP_S, MAX_GAP_S = 0.004, 5.0  # between the frames of a video
MAX_SPARSE_GAP_S = 90.0  # between stills of one drive, which share no objects
LASTING_IOU, MIN_LASTING_SHARE = 0.3, 0.4


def other_time_unit(sample: Sample) -> Suspicion | None:
    frames = sample.inputs.dataset.frames
    following, times = next_in_time(frames), floats(frames, "time_s")
    gaps = (times[following] - times)[following != NO_FRAME]
    if not len(gaps) or MIN_GAP_S <= (gap := float(np.median(gaps))) <= MAX_GAP_S:
        return None
    evidence = f"The median gap between a camera's frames is {gap:g}"
    if gap <= MAX_SPARSE_GAP_S and gap > MAX_GAP_S:
        lasting = _lasting_share(sample, following)
        if lasting < MIN_LASTING_SHARE:
            return None
        evidence += f", yet {lasting:.0%} of a sample of labels are still in place a frame later"
    unit = next(
        (name for name, per_s in UNITS.items() if MIN_GAP_S <= gap / per_s <= MAX_GAP_S), ""
    )
    if not unit:
        problem, cure = "The frames' times are not seconds.", "Give time_s in seconds."
        return Suspicion("time_unit", "frames", ["time_s"], problem, f"{evidence}.", cure, None)

    def in_seconds(inputs: Inputs) -> Inputs:
        timed = inputs.dataset.frames.assign(time_s=times / UNITS[unit])
        return replace(inputs, dataset=replace(inputs.dataset, frames=timed))

    return Suspicion(
        "time_unit",
        "frames",
        ["time_s"],
        f"The frames' times are not seconds, but seem to be {unit}. Tracking goes by them, and so"
        " does merging cameras.",
        f"{evidence}. In {unit} that is {UNITS[unit] / gap:.3g} Hz.",
        f"Divide time_s by {UNITS[unit]:,.0f}.",
        in_seconds,
    )


def _lasting_share(sample: Sample, following: Ints) -> float:
    labels = replace(sample.labels, frame=following[sample.labels.frame])
    labels = labels[labels.frame != NO_FRAME]
    iou = best_overlaps(labels, labels_in(sample.inputs, labels.frame))[1]
    return float(np.mean(iou >= LASTING_IOU)) if len(labels) else 0.0
