"""The types of the keys that single commands add. Their defaults are in conf/."""

from dataclasses import dataclass
from typing import Any

from perfeval.core.config import AnalyzeConfig, BootstrapConfig, RunConfig, require
from perfeval.core.errors import InputError, listing

TRACKERS = ("world", "bytetrack", "given")
ENGINES = ("pytorch_fp32", "pytorch_fp16", "onnx", "openvino", "tensorrt_fp16")


@dataclass
class BaselineConfig(AnalyzeConfig):
    default_ckpt: str


@dataclass
class Mono3DConfig:
    lr: float
    weight_decay: float
    loss: dict[str, float]
    average_steps: int
    zoom: float
    shift: float
    flip: float
    colour: float
    piece_px: list[int] | None
    whole_epochs: int
    val_every: int

    def __post_init__(self) -> None:
        piece = self.piece_px or [32, 32]
        fits = len(piece) == 2 and all(side > 0 and side % 32 == 0 for side in piece)
        require(fits, "mono3d.piece_px", piece, "[width,height] in multiples of 32")
        for key in ("lr", "average_steps", "zoom", "val_every"):
            require(getattr(self, key) > 0, f"mono3d.{key}", getattr(self, key), "above 0")


@dataclass
class TrainConfig(AnalyzeConfig):
    model: str
    init: str
    train_split_file: str | None
    epochs: int
    patience: int
    workers: int
    ultralytics: dict[str, Any]
    mono3d: Mono3DConfig
    plain_weights: bool
    register: str | None
    alias: str | None
    resume: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.epochs > 0, "epochs", self.epochs, "1 or more")
        require(
            self.split in (None, "val", "test"), "split", self.split, "val or test, to validate on"
        )
        require(
            bool(self.register or not self.alias), "alias", self.alias, "given with register=NAME"
        )
        if (
            self.ckpt
            or self.predictions
            or self.detector
            or any(roi.ckpt for roi in self.roi.values())
        ):
            raise InputError("train starts from model=..., or for mono3d init=..., not from ckpt.")


@dataclass
class ByteTrackConfig:
    low_conf: float
    match_cost: float


@dataclass
class WorldTrackerConfig:
    lateral_noise_m: float
    bearing_noise_rad: float
    depth_noise_share: float
    height_noise_share: float
    width_noise_share: float
    speed_mps: dict[str, float]
    ego_speed_mps: float
    acceleration_per_s: float
    overlap_cost: float
    class_change_cost: float
    new_track_cost: float


@dataclass
class TrackConfig(AnalyzeConfig):
    tracker: str
    track_3d: bool
    max_lost_s: float
    bytetrack: ByteTrackConfig
    world: WorldTrackerConfig
    switch_pictures: int
    clip_frames: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.tracker in TRACKERS, "tracker", self.tracker, f"one of {listing(TRACKERS)}")


@dataclass
class LatencyConfig(AnalyzeConfig):
    engines: list[str]
    warmup: int
    runs: int
    budgets_hz: list[float]
    accuracy_frames: int

    def __post_init__(self) -> None:
        super().__post_init__()
        known = bool(self.engines) and set(self.engines) <= set(ENGINES)
        require(known, "engines", self.engines, f"a list out of {listing(ENGINES)}")
        for key in ("runs", "accuracy_frames"):
            require(getattr(self, key) > 0, key, getattr(self, key), "1 or more")
        require(self.imgsz % 32 == 0, "imgsz", self.imgsz, "a multiple of 32")
        require(all(rate > 0 for rate in self.budgets_hz), "budgets_hz", self.budgets_hz, "above 0")


@dataclass
class CompareConfig(RunConfig):
    a: str
    b: str
    gate: str | None
    bootstrap: BootstrapConfig
    pictures: int


@dataclass
class DemoStoryConfig(RunConfig):
    baseline: str
    fine_tuned: str
    scenes: int
    frames_per_scene: int
    device: str | None
