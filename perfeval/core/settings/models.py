"""Where predictions come from, and how a model or a tracker is run."""

from dataclasses import dataclass
from typing import Any

from perfeval.core.settings.keys import ONE_OR_MORE, SHARE, Rule, key, one_of
from perfeval.core.settings.scoring import RoiSettings


@dataclass(frozen=True)
class PredictionSettings:
    """One of the first three is given."""

    ckpt: str | None = None
    detector: dict[str, Any] = key({})  # the user's own class: detector._target_=package.Class
    predictions: str | None = None
    prediction_classes: str | None = None  # names for the class ids of COCO JSON and YOLO text
    allow_leakage: bool = False


@dataclass(frozen=True)
class NmsSettings:
    iou: float = key(0.7, SHARE)
    max_det: int = key(300, ONE_OR_MORE)
    multi_label: bool = False


@dataclass(frozen=True)
class EdgeSettings:
    min_length_px: float = 16.0
    max_rms_m: float = 0.15
    min_visibility: float = 0.5


@dataclass(frozen=True)
class RaySettings:
    address: str | None = None  # null: $RAY_ADDRESS, else a cluster on this machine
    cpus_per_worker: float = 1.0
    gpus_per_worker: float | None = None  # null: 1 if the cluster has GPUs and device is not cpu


@dataclass(frozen=True)
class InferenceSettings(RoiSettings):
    imgsz: int | None = key(None, Rule("32 or more", lambda size: size >= 32))  # null: the model's
    device: str | None = None
    batch: int = key(8, ONE_OR_MORE)
    half: bool = False
    cache: bool = True
    engine: str = key("local", one_of("local", "ray"))
    ray: RaySettings = key(RaySettings())
    nms: NmsSettings = key(NmsSettings())
    edge: EdgeSettings = key(EdgeSettings())
    threshold_search_conf: float = 0.001

    @property
    def score_floor(self) -> float:
        """Models run at this confidence, and every threshold then filters their output."""
        lowest = min(self.threshold_search_conf, self.conf, *map(self.operating_conf, self.roi))
        return min(max(lowest, 0.0), 1.0)


@dataclass(frozen=True)
class ByteTrackSettings:
    low_conf: float = 0.1  # its second pass takes detections from here up to conf
    match_cost: float = 0.8


@dataclass(frozen=True)
class WorldTrackerSettings:
    lateral_noise_m: float = 0.3
    bearing_noise_rad: float = 0.004
    depth_noise_share: float = 0.04  # of a predicted depth
    height_noise_share: float = 0.1  # of a depth guessed from the class's height
    width_noise_share: float = 0.1  # of a 2D box's width, for where its object's centre is
    # The spread of a new track's velocity, and what is added where there are no ego poses.
    speed_mps: dict[str, float] = key({"face_3d": 5.0, "complete_3d": 1.5, "2d_only": 5.0})
    ego_speed_mps: float = 10.0
    acceleration_per_s: float = 0.3  # the share of that spread by which it drifts in a second
    # Costs, in squared standard deviations.
    overlap_cost: float = 4.0
    class_change_cost: float = 10.0
    new_track_cost: float = 25.0


@dataclass(frozen=True)
class TrackerSettings:
    tracker: str = key("world", one_of("world", "bytetrack", "given"))
    track_3d: bool = True  # false: use only the 2D boxes of the predictions
    max_lost_s: float = 2.0  # how long a track survives without a detection
    bytetrack: ByteTrackSettings = key(ByteTrackSettings())
    world: WorldTrackerSettings = key(WorldTrackerSettings())
