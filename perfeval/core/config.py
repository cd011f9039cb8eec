"""The types of the keys that choose and score data. Their defaults are in conf/."""

from dataclasses import dataclass
from typing import Any

from perfeval.core.errors import InputError, listing

SPLITS = ("train", "val", "test", "all")
RESERVED_ROI_NAMES = ("fused", "inputs", "nuscenes", "training", "weights")


def require(holds: bool, key: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{key}={value} is not valid: it must be {rule}.")


@dataclass
class DemoConfig:
    seed: int
    train_scenes: int
    val_scenes: int
    frames_per_scene: int

    def __post_init__(self) -> None:
        require(self.seed >= 0, "data.demo.seed", self.seed, "0 or more")
        for key in ("train_scenes", "val_scenes", "frames_per_scene"):
            require(getattr(self, key) > 0, f"data.demo.{key}", getattr(self, key), "1 or more")


@dataclass
class DataConfig:
    name: str
    root: str | None
    version: str | None
    cameras: list[str]
    scenes: list[str] | None
    conditions: list[str] | None
    split_file: str | None
    tags: str | None
    labels: str
    frames: str
    image_size: list[int]
    demo: DemoConfig

    def __post_init__(self) -> None:
        size = self.image_size
        require(len(size) == 2 and min(size) > 0, "data.image_size", size, "[width,height]")
        require(bool(self.cameras), "data.cameras", self.cameras, "a list of at least one camera")


@dataclass
class RoiConfig:
    focus_range_m: float
    scale: float | None = None
    window: list[int] | None = None
    ckpt: str | None = None
    conf: float | None = None


@dataclass
class IgnoreConfig:
    no_points: bool
    max_difficulty: int | None
    max_range_m: float | None
    unmapped: bool
    min_inside_share: float
    min_covered_share: float


@dataclass
class NmsConfig:
    iou: float
    max_det: int
    multi_label: bool

    def __post_init__(self) -> None:
        require(0 < self.iou <= 1, "nms.iou", self.iou, "above 0 and at most 1")
        require(self.max_det > 0, "nms.max_det", self.max_det, "1 or more")


@dataclass
class EdgeConfig:
    min_length_px: float
    max_rms_m: float
    min_visibility: float


@dataclass
class BinsConfig:
    distance_m: list[float]
    bbox_diag_px: list[float]
    slice_range_m: list[float]
    lateral_limit_m: float

    def __post_init__(self) -> None:
        for key in ("distance_m", "bbox_diag_px", "slice_range_m"):
            edges = getattr(self, key)
            rising = bool(edges) and edges == sorted(set(edges))
            require(rising, f"bins.{key}", edges, "a list of rising bin edges")


@dataclass
class IndicativeConfig:
    slice_objects: int
    slice_scenes: int
    class_objects: int


@dataclass
class VisualsConfig:
    enabled: bool
    worst: int
    overall: int
    per_class: int
    frames: int
    error_bins: int
    yaw_bin_deg: float
    position_bin_m: float

    def __post_init__(self) -> None:
        for key in ("worst", "overall", "per_class", "frames"):
            require(getattr(self, key) >= 0, f"visuals.{key}", getattr(self, key), "0 or more")
        for key in ("error_bins", "yaw_bin_deg", "position_bin_m"):
            require(getattr(self, key) > 0, f"visuals.{key}", getattr(self, key), "above 0")


@dataclass
class BootstrapConfig:
    resamples: int
    level: float
    min_scenes: int

    def __post_init__(self) -> None:
        require(self.resamples >= 0, "bootstrap.resamples", self.resamples, "0 or more")
        require(0 < self.level < 1, "bootstrap.level", self.level, "between 0 and 1")


@dataclass
class FusionConfig:
    iou: float
    border_px: float


@dataclass
class RayConfig:
    address: str | None
    cpus_per_worker: float
    gpus_per_worker: float | None


@dataclass
class RunConfig:
    """The keys that every command has."""

    seed: int
    out: str | None
    run_name: str | None
    parent_run: str | None

    def __post_init__(self) -> None:
        require(self.seed >= 0, "seed", self.seed, "0 or more")


@dataclass
class LabelConfig(RunConfig):
    """Which labels are read, and what their attributes mean."""

    data: DataConfig
    split: str | None
    taxonomy: str | None
    box_policy: str
    min_box_px: float
    near_plane_m: float
    visible_face_max_angle_deg: float
    ignore: IgnoreConfig
    bins: BinsConfig
    indicative: IndicativeConfig

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.split in (None, *SPLITS), "split", self.split, "one of " + ", ".join(SPLITS))
        policy = self.box_policy
        require(policy in ("clipped", "corners"), "box_policy", policy, "clipped or corners")
        require(self.near_plane_m > 0, "near_plane_m", self.near_plane_m, "above 0")


@dataclass
class ConvertConfig(LabelConfig):
    splits: list[str]


@dataclass
class AnalyzeConfig(LabelConfig):
    ckpt: str | None
    detector: dict[str, Any]
    predictions: str | None
    prediction_classes: str | None
    imgsz: int
    device: str | None
    batch: int
    half: bool
    cache: bool
    engine: str
    ray: RayConfig
    nms: NmsConfig
    edge: EdgeConfig
    roi: dict[str, RoiConfig]
    conf: float
    iou: float
    threshold_search_conf: float
    background_iou: float
    bootstrap: BootstrapConfig
    fused: bool
    fusion: FusionConfig
    focus_max_lateral_m: float
    focus_max_difficulty: int
    yaw_compare_max_lateral_dist_m: float
    yaw_compare_max_depth_m: float
    compare_tie_tolerance: float
    yaw_bad_threshold_deg: float
    horizontal_bad_threshold_m: float
    vertical_bad_threshold_m: float
    height_bad_threshold_m: float
    error_bin_badcases: int
    error_bin_samples_per_bin: int
    visuals: VisualsConfig
    allow_leakage: bool
    official: bool
    portrait: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.iou <= 1, "iou", self.iou, "above 0 and at most 1")
        require(self.conf == self.conf, "conf", self.conf, "a number")
        require(self.imgsz >= 32, "imgsz", self.imgsz, "32 or more")
        require(self.batch > 0, "batch", self.batch, "1 or more")
        require(self.engine in ("local", "ray"), "engine", self.engine, "local or ray")
        for key in ("background_iou", "yaw_compare_max_lateral_dist_m"):
            require(getattr(self, key) > 0, key, getattr(self, key), "above 0")
        for key in ("error_bin_badcases", "error_bin_samples_per_bin"):
            require(getattr(self, key) >= 0, key, getattr(self, key), "0 or more")
        require(bool(self.roi), "roi", self.roi, "at least one ROI")
        for name, roi in self.roi.items():
            _check_roi(name, roi)

    def operating_conf(self, roi_name: str) -> float:
        own = self.roi[roi_name].conf if roi_name in self.roi else None
        return self.conf if own is None else own

    @property
    def score_floor(self) -> float:
        """Models run at this confidence, and every threshold then filters their output."""
        lowest = min(self.threshold_search_conf, self.conf, *map(self.operating_conf, self.roi))
        return min(max(lowest, 0.0), 1.0)


def _check_roi(name: str, roi: RoiConfig) -> None:
    # The name becomes a folder and a part of every metric key.
    plain = name.isascii() and name.isidentifier() and name not in RESERVED_ROI_NAMES
    require(
        plain, "roi", name, f"made of letters, digits and _, and not {listing(RESERVED_ROI_NAMES)}"
    )
    if roi.window is None:
        fits = roi.scale is not None and 0 < roi.scale <= 1
        require(fits, f"roi.{name}.scale", roi.scale, "in (0, 1] unless a window is given")
    else:
        box = roi.window
        fits = len(box) == 4 and box[0] < box[2] and box[1] < box[3]
        require(fits, f"roi.{name}.window", box, "[x1,y1,x2,y2] in pixels, x1 < x2 and y1 < y2")
