"""The objects of all cameras at one instant, brought into one camera's frame to be drawn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.footprints import Footprints, in_camera
from perfeval.core.tables import CENTER, SIZE, boxes_3d, floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.instants import Instants
from perfeval.reporting import drawing
from perfeval.reporting.remembering import remembered


def record_boxes(records: pd.DataFrame, side: str) -> Boxes3D:
    center_m, size_m = (
        floats(records, [f"{side}_{name}_m" for name in names]) for names in (CENTER, SIZE)
    )
    return Boxes3D(center_m, size_m, np.radians(floats(records, f"{side}_yaw_deg")))


@dataclass(frozen=True)
class Surroundings:
    instants: Instants
    front: Ints  # by frame: the frame of its instant that looks most nearly ahead, by its name

    @staticmethod
    @remembered
    def of(view: ViewAnalysis) -> "Surroundings":
        frames = view.outcomes.frames
        instants = Instants.among(frames, view.outcomes.settings)
        codes, names = pd.factorize(frames["camera"].fillna(""), sort=True)
        is_front = np.asarray(names.str.contains("front", case=False))
        order = np.lexsort((codes, np.asarray(names.str.len())[codes], ~is_front[codes]))
        firsts = order[np.unique(instants.of_frame[order], return_index=True)[1]]
        return Surroundings(instants, firsts[instants.of_frame])

    @property
    def merges_cameras(self) -> bool:
        return self.instants.count < len(self.front)

    def moved(self, boxes: Boxes3D, from_frames: Ints, to_frames: Ints) -> Boxes3D:
        cameras = self.instants.ground.cameras
        return in_camera(Footprints.of(boxes, cameras[from_frames]), cameras[to_frames])

    def layers(self, view: ViewAnalysis, frame: int) -> list[drawing.Layer]:
        """The false, the found and the missed of the frame's instant, in that frame."""
        layers, instant_of = [], self.instants.of_frame
        for rows, pen in (
            (view.false_positives, drawing.FALSE),
            (view.records, drawing.FOUND),
            (view.misses, drawing.MISSED),
        ):
            rows = rows[instant_of[ints(rows, "sample_index")] == instant_of[frame]]
            boxes = record_boxes(rows, "pred") if pen is drawing.FOUND else boxes_3d(rows)
            moved = self.moved(boxes, ints(rows, "sample_index"), np.full(len(rows), frame))
            layers.append((moved, pen))
        return layers
