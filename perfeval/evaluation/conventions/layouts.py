"""Faults of a table that a key cures: its boxes are in another frame, or have another origin."""

from collections.abc import Iterator
from dataclasses import replace

from perfeval.core.box_frames import FRAME_NAMES, BoxLayout, frames_with_car, has_only_mounts
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import CENTER
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import Sample, Side
from perfeval.evaluation.conventions.suspicion import BoxChange, Correction, Suspicion, of_boxes
from perfeval.evaluation.inputs import Inputs

CAUSES = {"camera": "camera_frame", "ego": "car_frame", "world": "world_frame"}


def layout_of(sample: Sample, side: Side) -> BoxLayout | None:
    """None unless that side is a table of the user's."""
    config = sample.inputs.config
    if not isinstance(config, AnalyzeConfig):
        return None
    if side == "labels" and config.data.name == "table":
        return BoxLayout(side, config.data.box_frame, config.data.box_origin)
    if side == "predictions" and sample.inputs.predictions.from_table:
        return BoxLayout(side, config.prediction_box_frame, config.prediction_box_origin)
    return None


def file_cameras(sample: Sample, side: Side) -> Cameras | None:
    """With their poses in the frame of that side's file, if z is up there."""
    if sample.is_submission(side):
        return sample.cameras
    layout = layout_of(sample, side)
    return _cameras(sample, layout) if layout and layout.has_z_up else None


def _cameras(sample: Sample, layout: BoxLayout) -> Cameras:
    dataset = sample.inputs.dataset
    return layout.cameras(frames_with_car(dataset) if layout.frame == "ego" else dataset.frames)


def other_box_frames(sample: Sample, side: Side) -> Iterator[tuple[BoxLayout, BoxChange]]:
    """Each other frame that the table could be said to be in, and what that does to its boxes."""
    given = layout_of(sample, side)
    if given is None or not sample.cameras.posed.any():
        return
    said = _cameras(sample, given)
    for name in FRAME_NAMES:
        # Without a world, the two frames are one.
        is_twin = name == "world" and has_only_mounts(sample.inputs.dataset.frames)
        layout = replace(given, frame=name)
        if name == given.frame or is_twin or not (meant := _cameras(sample, layout)).posed.any():
            continue

        def relaid(boxes: Boxes, layout: BoxLayout = layout, meant: Cameras = meant) -> Boxes:
            written = given.as_written(boxes.solid, said[boxes.frame])
            return replace(boxes, solid=layout.into_camera(written, meant[boxes.frame]))

        yield layout, relaid


def in_box_frame(
    sample: Sample, side: Side, layout: BoxLayout, evidence: str, change: BoxChange
) -> Suspicion:
    given = layout_of(sample, side) or BoxLayout(side)
    return Suspicion(
        CAUSES[layout.frame],
        side,
        [*CENTER, "yaw"],
        f"The 3D boxes of the {side} are in {FRAME_NAMES[layout.frame]}, and not in"
        f" {FRAME_NAMES[given.frame]}.",
        evidence,
        f"Use {layout.word('frame')}.",
        with_keys(layout, of_boxes(side, change)),
    )


def out_of_view(inputs: Inputs) -> list[Suspicion]:
    """Those boxes were left out as they were read, so no correction can be tried."""
    return [
        Suspicion(
            CAUSES.get(doubt.likely_frame or "", "out_of_view"),
            doubt.side,
            [*CENTER, "yaw"],
            doubt.problem,
            doubt.evidence,
            doubt.cure,
            None,
        )
        for doubt in inputs.account.misplaced
    ]


def with_keys(layout: BoxLayout, correction: Correction) -> Correction:
    """So that the next finding's cure is one for the table as it is then read."""

    def corrected(inputs: Inputs) -> Inputs:
        config = inputs.config
        assert isinstance(config, AnalyzeConfig), "`layout_of` tells"
        if layout.side == "labels":
            data = replace(config.data, box_frame=layout.frame, box_origin=layout.origin)
            config = replace(config, data=data)
        else:
            config = replace(
                config, prediction_box_frame=layout.frame, prediction_box_origin=layout.origin
            )
        return replace(correction(inputs), config=config)

    return corrected
