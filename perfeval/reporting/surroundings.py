"""The objects of all cameras at one instant, brought into one camera's frame to be drawn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.footprints import Footprints, in_camera
from perfeval.core.tables import CENTER, SIZE, floats
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.instants import Instants
from perfeval.evaluation.spaces import Space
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


def instants_of_frames(view: ViewAnalysis) -> Ints:
    """In an ROI, each frame stands alone."""
    if view.protocol.space is Space.GROUND:
        return Surroundings.of(view).instants.of_frame
    return np.arange(len(view.outcomes.frames))
