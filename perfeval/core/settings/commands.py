"""Each command's config: the settings that it inherits, and the keys that only it has."""

import re
from dataclasses import dataclass
from typing import Any

from perfeval.core.errors import InputError, listing
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.settings.keys import (
    FINITE,
    NOT_NEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    REQUIRED,
    Rule,
    each,
    key,
    one_of,
    require,
)
from perfeval.core.settings.labels import LabelSettings, SourceSettings
from perfeval.core.settings.models import InferenceSettings, PredictionSettings, TrackerSettings
from perfeval.core.settings.mono3d import Mono3DSettings
from perfeval.core.settings.operating import ThresholdSettings
from perfeval.core.settings.outputs import PictureSettings, RunSettings
from perfeval.core.settings.scoring import BenchmarkSettings, BootstrapSettings, ScoringSettings

# By format and precision. A format's first precision is its default.
EXPORT_ENGINES = {
    "onnx": {"fp32": "onnx", "int8": "onnx_int8"},
    "openvino": {"fp32": "openvino", "bf16": "openvino_bf16", "int8": "openvino_int8"},
    "tensorrt": {"fp16": "tensorrt_fp16"},
}
ENGINES = (
    *("pytorch_fp32", "pytorch_fp16"),
    *(name for names in EXPORT_ENGINES.values() for name in names.values()),
)
INPUT_SIZE = Rule(
    "a width and a height, each a multiple of 32",
    lambda sides_px: len(sides_px) == 2 and all(px > 0 and px % 32 == 0 for px in sides_px),
)
KNOWN_ENGINES = Rule(
    f"a list out of {listing(ENGINES)}", lambda names: set() < set(names) <= set(ENGINES)
)
# What MLflow's model registry takes. It would say so itself only after the training.
MODEL_NAME = Rule(
    "a name of at most 256 characters without / and :, and not blank, . or beginning with ..",
    lambda name: re.fullmatch(r"(?!\s+\Z|\.\Z|\.\.)[^/:]{0,256}", name) is not None,
)
ALIAS = Rule(
    "at most 255 letters, digits, _ and -, and neither latest nor a version such as v1, which"
    " MLflow reserves",
    lambda name: re.fullmatch(r"(?i)(?!latest\Z|v\d+\Z)[\w-]{0,255}", name) is not None,
)


@dataclass(frozen=True)
class PortraitConfig(LabelSettings, SourceSettings, RunSettings):
    pass


@dataclass(frozen=True)
class ConvertConfig(PortraitConfig):
    splits: list[str] = key(["train", "val"])  # those that the data set has; split= picks one


@dataclass(frozen=True)
class AnalyzeConfig(
    FindingSettings,
    BenchmarkSettings,
    ThresholdSettings,
    PictureSettings,
    ScoringSettings,
    InferenceSettings,
    PredictionSettings,
    PortraitConfig,
):
    portrait: bool = False


@dataclass(frozen=True)
class BaselineConfig(AnalyzeConfig):
    default_ckpt: str = "yolov8s.pt"  # when no ckpt, predictions or detector is given


@dataclass(frozen=True)
class TrainConfig(AnalyzeConfig):
    # An Ultralytics name, .pt or .yaml; narrow; timm/<a ResNet>; runs:/...; or mono3d.
    model: str = "yolov8s"
    init: str = "yolov8s"  # what mono3d starts from: any of those
    train_split_file: str | None = None  # data.split_file is for validation
    split: str | None = key(None, one_of("val", "test"))  # to validate on
    imgsz: int = key(640, Rule("32 or more", lambda size: size >= 32))
    epochs: int = key(40, ONE_OR_MORE)
    batch: int = key(16, ONE_OR_MORE)
    patience: int = key(15, NOT_NEGATIVE)
    workers: int = key(8, NOT_NEGATIVE)
    ultralytics: dict[str, Any] = key({})  # passed through to a 2D training
    mono3d: Mono3DSettings = key(Mono3DSettings())
    plain_weights: bool = False  # also write a 2D model as weights/plain.pt, which holds no code
    register: str | None = key(None, MODEL_NAME)  # a name in MLflow's model registry
    alias: str | None = key(None, ALIAS)
    resume: str | None = None  # the run id or output folder of a training that was cut off

    def check_together(self, prefix: str) -> None:
        is_named = bool(self.register or not self.alias)
        require(is_named, f"{prefix}alias", self.alias, "given with register=NAME")
        is_used = self.model == "mono3d" or not self.mono3d.prior
        require(is_used, f"{prefix}mono3d.prior", self.mono3d.prior, "given with model=mono3d")
        roi_ckpts = [roi.ckpt for roi in self.roi.values()]
        if any([self.ckpt, self.predictions, self.detector, *roi_ckpts]):
            raise InputError("train starts from model=..., or for mono3d init=..., not from ckpt.")


@dataclass(frozen=True)
class TrackConfig(TrackerSettings, AnalyzeConfig):
    switch_pictures: int = key(12, NOT_NEGATIVE)
    clip_frames: int = key(40, NOT_NEGATIVE)

    def check_together(self, prefix: str) -> None:
        require(
            self.tracker != "given" or self.predictions is not None,
            f"{prefix}tracker",
            self.tracker,
            "world or bytetrack without predictions=FILE, since a model gives no track ids",
        )


@dataclass(frozen=True)
class EngineTrialConfig(AnalyzeConfig):
    """Of the commands that hold exports against their checkpoint."""

    accuracy_frames: int = key(100, ONE_OR_MORE)  # evenly spread; each engine's mAP is on them
    calibration_frames: int = key(100, ONE_OR_MORE)  # of the training split, for INT8
    train_split_file: str | None = None  # data.split_file is for the scored frames

    def check_together(self, prefix: str) -> None:
        if self.operating_point or self.thresholds:
            raise InputError("Engines are compared at one conf. Give conf, and no thresholds.")


@dataclass(frozen=True)
class LatencyConfig(EngineTrialConfig):
    imgsz: int | None = key(None, Rule("a multiple of 32", lambda px: px > 0 and px % 32 == 0))
    engines: list[str] = key(list(ENGINES), KNOWN_ENGINES)
    warmup: int = key(20, NOT_NEGATIVE)
    runs: int = key(200, ONE_OR_MORE)
    budgets_hz: list[float] = key([10.0, 20.0], each(POSITIVE))


@dataclass(frozen=True)
class ExportConfig(EngineTrialConfig):
    format: str = key("onnx", one_of(*EXPORT_ENGINES))
    precision: str | None = None  # null: fp32, and for tensorrt fp16
    input_px: list[int] | None = key(None, INPUT_SIZE)  # null: any size, but for tensorrt

    @property
    def export_engine(self) -> str:
        engines = EXPORT_ENGINES[self.format]
        return engines[self.precision or next(iter(engines))]

    def check_together(self, prefix: str) -> None:
        offered = EXPORT_ENGINES[self.format]
        choices = f"{' or '.join(offered)} with format={self.format}"
        require(self.precision in (None, *offered), f"{prefix}precision", self.precision, choices)
        require(not self.half, f"{prefix}half", self.half, "false: an export has precision=")


@dataclass(frozen=True)
class CompareConfig(FindingSettings, RunSettings):
    a: str = REQUIRED  # a run id or output folder: the reference
    b: str = REQUIRED  # the candidate
    gate: str | None = None  # a YAML file of rules
    thresholds: str | None = None  # a YAML file for both runs, in place of their own thresholds
    bootstrap: BootstrapSettings = key(BootstrapSettings())
    pictures: int = key(8, NOT_NEGATIVE)  # of each kind of regression, per view


@dataclass(frozen=True)
class RankConfig(RunSettings):
    runs: list[str] = key([])  # run ids, output folders, or patterns such as sweep/job*
    experiment_name: str | None = None  # adds that MLflow experiment's finished, scored runs
    by: str | None = None  # a metric key; null: mAP in the first view that all have, or HOTA
    bootstrap: BootstrapSettings = key(BootstrapSettings())


@dataclass(frozen=True)
class FindConfig(RunSettings):
    run: str = REQUIRED  # a run id or output folder
    where: str = REQUIRED  # a condition on its objects
    view: str | None = None  # null: its first ROI
    conf: float | None = key(None, FINITE)  # null: the run's own confidence or thresholds
    pictures: int = key(200, NOT_NEGATIVE)  # of more objects, a seeded sample is drawn
    image_root: str | None = None  # where the run's images are now, if they have moved


@dataclass(frozen=True)
class DemoConfig(RunSettings):
    baseline: str = "demo:baseline"
    fine_tuned: str = "demo:mono3d"
    scenes: int = key(12, ONE_OR_MORE)
    frames_per_scene: int = key(10, ONE_OR_MORE)
    device: str | None = None
