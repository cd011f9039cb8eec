"""The training loop of mono3d. It is validated by the same code that `analyze` runs."""

import math
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import ModelEMA

from perfeval.core.cards import TRAINING_ATTRIBUTE
from perfeval.core.errors import InputError
from perfeval.inference.models import model_of_detector
from perfeval.inference.options import Settings
from perfeval.inference.predicting import predict
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.mono3d import Mono3DModel
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.weights import (
    IMGSZ_ATTRIBUTE,
    load_network,
    read_checkpoint,
    save_plain,
)
from perfeval.io.console import progress
from perfeval.pipeline.analysis import roi_figures
from perfeval.pipeline.inputs import assemble

from .job import Job
from .losses import Mono3DLoss
from .samples import Windows, collate, refuse_wide_lenses

VALIDATED = (
    "map50_2d",
    "map50_95_2d",
    "yaw_mae_deg",
    "heading_flip_rate",
    "z_rel_median",
    "edge_based_yaw_mae_deg",
)
MAX_GRADIENT_NORM = 10.0
WARM_UP_SHARE, FINAL_LR_SHARE = 0.04, 0.01


@dataclass
class Progress:
    history: list[dict[str, float]] = field(default_factory=list)  # a row per finished epoch
    best_fitness: float = -math.inf
    best_epoch: int = 0


def with_3d_heads(start: DetectionModel, class_names: list[str]) -> Mono3DModel:
    """Every weight whose shape still fits is kept."""
    if not isinstance(start.model[-1], Detect):
        raise InputError("init: mono3d needs a YOLO detector to start from, such as yolov8s.pt.")
    network = Mono3DModel(start.yaml, len(class_names))
    shapes = {name: values.shape for name, values in network.state_dict().items()}
    fitting = {
        name: values
        for name, values in start.state_dict().items()
        if shapes.get(name) == values.shape
    }
    network.load_state_dict(fitting, strict=False)
    network.names = dict(enumerate(class_names))
    return network


class Trainer:
    def __init__(self, job: Job, start: DetectionModel | None) -> None:
        """Without a `start` it resumes."""
        config = job.config
        if job.train.objects["yaw"].isna().all():
            raise InputError(
                f"model=mono3d needs 3D labels, and {job.train.source} has none. Train a 2D model."
            )
        if config.ultralytics or "," in (config.device or ""):
            raise InputError(
                "model=mono3d trains on one device and takes mono3d.* keys, not ultralytics.*."
            )
        refuse_wide_lenses(job.train, config)
        refuse_wide_lenses(job.val, config)
        self.job = job
        self.device = torch_device(config.device)
        self.progress = Progress()
        self.samples = Windows(job.train, job.taxonomy, config)
        last = job.folder / "last.pt"
        network = load_network(last) if start is None else with_3d_heads(start, job.taxonomy.names)
        network.model[-1].log_mean_size_m[:] = torch.tensor(self.samples.log_mean_sizes_m())
        setattr(network, TRAINING_ATTRIBUTE, job.training)
        setattr(network, IMGSZ_ATTRIBUTE, config.imgsz)
        for name, values in network.named_parameters():
            values.requires_grad = ".dfl." not in name
        self.network: Any = network.to(self.device, memory_format=torch.channels_last)
        self.loss = Mono3DLoss(self.network, config.mono3d.loss)
        self.average = ModelEMA(network, tau=config.mono3d.average_steps)
        matrices = [values for values in network.parameters() if values.ndim > 1]
        vectors = [values for values in network.parameters() if values.ndim <= 1]
        groups = [
            {"params": matrices, "weight_decay": config.mono3d.weight_decay},
            {"params": vectors, "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, config.mono3d.lr, fused=True)
        if start is None:
            state = read_checkpoint(last)["resume"]
            self.network.load_state_dict(state["network"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.average.updates = state["updates"]
            self.progress = Progress(**state["progress"])

    def fit(self) -> None:
        config = self.job.config
        done = self.progress
        order = _EpochOrder(len(self.samples), config.seed)
        workers = 0 if self.device.type == "cpu" else config.workers  # they would take its cores
        loader = torch.utils.data.DataLoader(
            self.samples,
            config.batch,
            sampler=order,
            num_workers=workers,
            collate_fn=collate,
            pin_memory=self.device.type == "cuda",
            persistent_workers=workers > 0,
        )
        for epoch in range(len(done.history) + 1, config.epochs + 1):
            order.epoch = epoch
            figures = self._train_epoch(loader, epoch)
            if validates := epoch % config.mono3d.val_every == 0 or epoch == config.epochs:
                figures |= self._validate()
                if figures["val/fitness"] >= done.best_fitness:
                    done.best_fitness = figures["val/fitness"]
                    done.best_epoch = epoch
                    save_plain(self.job.folder / "best.pt", self.average.ema)
            done.history.append({"epoch": epoch, **figures})
            self._save()
            self.job.log_epoch(figures, epoch)
            if validates and 0 < config.patience <= epoch - done.best_epoch:
                break
        save_plain(self.job.folder / "weights" / "last.pt", self.average.ema)
        save_plain(
            self.job.folder / "weights" / "best.pt", load_network(self.job.folder / "best.pt")
        )
        (self.job.folder / "weights").rename(self.job.weights)
        for name in ("best.pt", "last.pt"):
            (self.job.folder / name).unlink()

    def step(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        batch = {key: values.to(self.device, non_blocking=True) for key, values in batch.items()}
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda"):
            outputs = self.network(batch["img"].permute(0, 3, 1, 2) / 255)
        # The loss places anchors in the features' precision, which must hold every pixel.
        outputs["feats"] = [features[:, :1].float() for features in outputs["feats"]]
        losses = self.loss(outputs, batch)
        self.optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.average.update(self.network)
        return {name: loss.detach() for name, loss in losses.items()}

    def _train_epoch(self, loader: Any, epoch: int) -> dict[str, float]:
        config = self.job.config
        steps = []
        self.network.train()
        with progress(f"epoch {epoch} of {config.epochs}", len(loader)) as advance:
            for number, batch in enumerate(loader, 1):
                passed = (epoch - 1 + number / len(loader)) / config.epochs
                decay = max((1 + math.cos(math.pi * passed)) / 2, FINAL_LR_SHARE)
                for group in self.optimizer.param_groups:
                    group["lr"] = lr = config.mono3d.lr * min(passed / WARM_UP_SHARE, decay)
                if batch is not None:
                    steps.append(self.step(batch))
                advance(1)
        if not steps:
            raise InputError(
                f"coverage: no training frame of {self.job.train.source} has a readable image."
            )
        means = {
            name: torch.stack([step[name] for step in steps]).mean().item() for name in steps[0]
        }
        return {**{f"train/{name}_loss": mean for name, mean in means.items()}, "lr": lr}

    def _validate(self) -> dict[str, float]:
        job = self.job
        config = replace(job.config, engine="local", fused=False)
        model = model_of_detector(YoloDetector(deepcopy(self.average.ema), Settings.of(config)))
        predictions = predict(dict.fromkeys(config.roi, model), job.val, config)
        inputs = assemble(replace(config, allow_leakage=True), job.val, job.taxonomy, predictions)
        figures: dict[str, float] = {}
        fitness = []
        for name, overall in roi_figures(inputs).items():
            figures |= {f"val/{name}/{key}": overall[key] for key in VALIDATED}
            # Each 3D error costs its share of its worst value, and all of it when nothing is found.
            errors = np.nan_to_num([overall["z_rel_median"], overall["yaw_mae_deg"] / 90], nan=1)
            fitness.append(np.nan_to_num(overall["map50_2d"]) * np.prod(1 - errors.clip(0, 1)))
        return {**figures, "val/fitness": float(np.mean(fitness))}

    def _save(self) -> None:
        state = {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "updates": self.average.updates,
            "progress": vars(self.progress),
        }
        save_plain(self.job.folder / "last.pt", self.average.ema, state)
        pd.DataFrame(self.progress.history).to_csv(self.job.folder / "results.csv", index=False)


class _EpochOrder(torch.utils.data.Sampler[int]):
    """A function of seed and epoch alone, so that a resumed training sees the same samples."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.seed, self.epoch = count, seed, 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Any:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.count)
        return iter((order + self.epoch * self.count).tolist())
