"""A checkpoint, and the frames on which its engines are held against it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import msgspec
import pandas as pd

from perfeval.core.cards import Card
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import EngineTrialConfig
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation import checks
from perfeval.evaluation.inputs import Inputs
from perfeval.inference.interface import Crop
from perfeval.inference.letterbox import STRIDE_PX
from perfeval.inference.models import Fetch, Model, model_of_detector
from perfeval.inference.options import USUAL_IMGSZ, Settings
from perfeval.inference.predicting import predict
from perfeval.inference.shards import Shard, batches
from perfeval.inference.ultralytics.description import Calibrated, Description
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.engines import Engine, is_exportable
from perfeval.inference.ultralytics.mono3d import Mono3DModel
from perfeval.inference.ultralytics.traits import Size, traits_of
from perfeval.inference.ultralytics.weights import load_network
from perfeval.pipeline.calibration import Calibration, calibration_for, evenly_spread
from perfeval.pipeline.inputs import assemble, labels_for, open_models


@dataclass(frozen=True)
class Trial:
    config: EngineTrialConfig  # with `data` resolved
    checkpoint: Path
    card: Card
    chosen: Dataset
    dataset: Dataset  # the `accuracy_frames` of it
    taxonomy: Taxonomy
    generated: checks.Check

    @property
    def input_px(self) -> Size:
        return self.card.input_px or (USUAL_IMGSZ, USUAL_IMGSZ)

    def at_size(self, imgsz: int) -> "Trial":
        card = msgspec.structs.replace(self.card, input_px=(imgsz, imgsz))
        return replace(self, config=replace(self.config, imgsz=imgsz), card=card)

    def in_pytorch(self, *, is_fixed: bool = False, half: bool = False) -> YoloDetector:
        settings = replace(Settings.of(self.config), half=half)
        detector = YoloDetector(load_network(self.checkpoint), settings)
        if is_fixed:
            detector.stride_px = None
        return detector

    def opened(self, engine: Engine, export: Path) -> YoloDetector:
        """As `ckpt=` opens it: all that it is run by comes from the file."""
        return YoloDetector(export, replace(Settings.of(self.config), imgsz=None, half=engine.half))

    def calibration(self) -> Calibration:
        if self.generated.status == "warn":
            raise InputError(
                "INT8 needs your training frames, and no data set was named. Add data=... and"
                " data.root=..."
            )
        return calibration_for(self.config, self.chosen, self.card.training)

    def export(
        self, engine: Engine, folder: Path, fixed_px: Size | None, calibration: Calibration | None
    ) -> tuple[Path, Description]:
        config, card, network = self.config, self.card, load_network(self.checkpoint)
        traits = traits_of(network, config.imgsz)
        description = Description(
            checkpoint=card.name,
            checkpoint_hash=card.hash,
            task="mono3d" if isinstance(network, Mono3DModel) else traits.task,
            classes=card.classes,
            precision=engine.precision,
            input_channels=network.yaml.get("channels", 3),
            input_px=fixed_px or self.input_px,
            is_fixed=fixed_px is not None,
            stride_px=max(int(network.stride.max()), STRIDE_PX),
            rois={
                name: {
                    "scale": roi.scale,
                    "window": roi.window,
                    "conf": config.operating_conf(name),
                }
                for name, roi in config.roi.items()
            },
            nms=asdict(config.nms),
            edge=asdict(config.edge),
            prior=traits.prior,
            edge_depth=traits.edge_depth,
            votes=traits.votes,
            training=card.training,
        )
        crops: Iterator[Crop] = iter(())
        if engine.is_int8 and calibration:
            frames = calibration.dataset.frames
            crops = self.crops(frames)
            description = msgspec.structs.replace(
                description,
                calibration=Calibrated(
                    calibration.dataset.name, len(frames), calibration.on_scored_frames
                ),
                training=card.training and calibration.added_to(card.training),
            )
        return engine.export(network, description, Settings.of(config), folder, crops), description

    def crops(self, frames: pd.DataFrame) -> Iterator[Crop]:
        windows = {name: roi_windows(frames, roi) for name, roi in self.config.roi.items()}
        return (crop for batch in batches(Shard(frames, windows), 1) for crop in batch)

    def predictions(self, detector: YoloDetector) -> Predictions:
        models, card = dict.fromkeys(self.config.roi, model_of_detector(detector)), self.card
        predictions = predict(models, self.dataset, replace(self.config, engine="local"))
        predictions.account.doubts += [f"{card.name} {doubt}" for doubt in card.doubts]
        origin = Origin(card.name, card.classes, [card], predictions.origin.frames)
        return replace(predictions, origin=origin)

    def scored(self, predictions: Predictions) -> Inputs:
        return assemble(self.config, self.dataset, self.taxonomy, predictions)


def one_checkpoint(config: EngineTrialConfig, fetch: Fetch, command: str) -> Model:
    is_named = config.ckpt or all(roi.ckpt for roi in config.roi.values())
    models = list(open_models(config, fetch=fetch).values()) if is_named else []
    locations = {model.location for model in models}
    if len(locations) != 1 or not isinstance(path := locations.pop(), Path) or path.suffix != ".pt":
        raise InputError(
            f"{command} needs one PyTorch checkpoint. Add ckpt=FILE.pt or ckpt=runs:/..."
        )
    if not is_exportable(path):
        raise InputError(f"{command} takes YOLO and mono3d checkpoints, and {path} is neither.")
    return models[0]


def trial_of(model: Model, given: EngineTrialConfig) -> Trial:
    config, chosen, taxonomy, generated = labels_for(given, {"": model})
    dataset = evenly_spread(chosen, given.accuracy_frames)
    # The demo's files do not say their size, but their cards do.
    if model.imgsz:
        config = replace(config, imgsz=model.imgsz)
    resolved = cast(EngineTrialConfig, config)
    return Trial(resolved, Path(model.location), model.card, chosen, dataset, taxonomy, generated)
