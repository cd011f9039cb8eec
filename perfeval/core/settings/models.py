"""Where predictions come from, and how a model or a tracker is run."""

from dataclasses import dataclass
from typing import Any

from perfeval.core.settings.keys import (
    FINITE,
    NOT_NEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    SHARE,
    ZERO_TO_ONE,
    Rule,
    key,
    named,
    one_of,
    require,
)
from perfeval.core.settings.labels import BOX_FRAMES, BOX_ORIGINS
from perfeval.core.settings.scoring import RoiSettings

GPU_COUNT = Rule(
    "from 0 to 1, or a whole number",
    lambda count: 0 <= count <= 1 or (count > 1 and count % 1 == 0),
)
SPEEDS_MPS = {"face_3d": 5.0, "complete_3d": 1.5, "2d_only": 5.0}


@dataclass(frozen=True)
class PredictionSettings:
    """One of the first three is given."""

    ckpt: str | None = None
    detector: dict[str, Any] = key({})  # the user's own class: detector._target_=package.Class
    predictions: str | None = None
    prediction_classes: str | None = None  # names for the class ids of COCO JSON and YOLO text
    prediction_box_frame: str = key("camera", BOX_FRAMES)  # of a table's 3D boxes
    prediction_box_origin: str = key("center", BOX_ORIGINS)
    allow_leakage: bool = False

    def check_together(self, prefix: str) -> None:
        is_file = self.predictions not in (None, "ground_truth")
        for name, default in (
            ("prediction_box_frame", "camera"),
            ("prediction_box_origin", "center"),
        ):
            rule = f"{default} unless predictions= is a table, whose boxes it describes"
            require(
                is_file or getattr(self, name) == default, prefix + name, getattr(self, name), rule
            )


@dataclass(frozen=True)
class NmsSettings:
    iou: float = key(0.7, SHARE)
    max_det: int = key(300, ONE_OR_MORE)
    multi_label: bool = False


@dataclass(frozen=True)
class EdgeSettings:
    min_length_px: float = key(16.0, NOT_NEGATIVE)
    max_rms_m: float = key(0.15, NOT_NEGATIVE)
    min_visibility: float = key(0.5, ZERO_TO_ONE)
    max_length_error_share: float = key(0.1, NOT_NEGATIVE)  # against the box's length or width
    max_corner_error_deg: float = key(10.0, NOT_NEGATIVE)  # between a visible end and side


@dataclass(frozen=True)
class RaySettings:
    address: str | None = None  # null: $RAY_ADDRESS, else a cluster on this machine
    cpus_per_worker: float = key(1.0, NOT_NEGATIVE)
    # null: 1 if the cluster has GPUs and device is not cpu
    gpus_per_worker: float | None = key(None, GPU_COUNT)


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
    threshold_search_conf: float = key(0.001, FINITE)

    @property
    def score_floor(self) -> float:
        """Models run at this confidence, and every threshold then filters their output."""
        lowest = min(self.threshold_search_conf, self.conf, *map(self.operating_conf, self.roi))
        return min(max(lowest, 0.0), 1.0)


@dataclass(frozen=True)
class ByteTrackSettings:
    low_conf: float = key(0.1, FINITE)  # its second pass takes those from here up to conf
    match_cost: float = key(0.8, SHARE)


@dataclass(frozen=True)
class WorldTrackerSettings:
    lateral_noise_m: float = key(0.3, NOT_NEGATIVE)
    bearing_noise_rad: float = key(0.004, NOT_NEGATIVE)
    depth_noise_share: float = key(0.04, SHARE)  # of a predicted depth
    height_noise_share: float = key(0.1, SHARE)  # of a depth guessed from the class's height
    # Of a 2D box's width, for where its object's centre is.
    width_noise_share: float = key(0.1, ZERO_TO_ONE)
    # The spread of a new track's velocity, and what is added where there are no ego poses.
    speed_mps: dict[str, float] = key(SPEEDS_MPS, named(SPEEDS_MPS, NOT_NEGATIVE))
    ego_speed_mps: float = key(10.0, NOT_NEGATIVE)
    # The share of that spread by which it drifts in a second.
    acceleration_per_s: float = key(0.3, NOT_NEGATIVE)
    # Costs, in squared standard deviations.
    overlap_cost: float = key(4.0, NOT_NEGATIVE)
    class_change_cost: float = key(10.0, NOT_NEGATIVE)
    new_track_cost: float = key(25.0, POSITIVE)

    def check_together(self, prefix: str) -> None:
        require(
            self.lateral_noise_m + self.bearing_noise_rad > 0,
            f"{prefix}lateral_noise_m",
            self.lateral_noise_m,
            f"above 0 where {prefix}bearing_noise_rad is 0",
        )


@dataclass(frozen=True)
class TrackerSettings:
    tracker: str = key("world", one_of("world", "bytetrack", "given"))
    track_3d: bool = True  # false: use only the 2D boxes of the predictions
    max_lost_s: float = key(2.0, NOT_NEGATIVE)  # how long a track survives without a detection
    bytetrack: ByteTrackSettings = key(ByteTrackSettings())
    world: WorldTrackerSettings = key(WorldTrackerSettings())
