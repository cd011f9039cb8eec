"""The training of mono3d: its epochs, its checkpoints, and going on from them."""

import logging
import math
from dataclasses import dataclass, field

import pandas as pd
import torch
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import ModelEMA

from perfeval.core.cards import TRAINING_ATTRIBUTE
from perfeval.core.errors import InputError
from perfeval.inference.ultralytics.mono3d import Mono3DModel
from perfeval.inference.ultralytics.weights import (
    EDGE_DEPTH_ATTRIBUTE,
    IMGSZ_ATTRIBUTE,
    PRIOR_ATTRIBUTE,
    VOTES_ATTRIBUTE,
    load_network,
    read_checkpoint,
    save_plain,
)
from perfeval.io.console import progress

from .batches import Batches, loader_workers
from .diverging import diverged
from .job import Job
from .learner import Learner
from .samples import Windows, refuse_wide_lenses
from .team import Member, training_devices, work_together
from .validation import validate

log = logging.getLogger(__name__)

WARM_UP_SHARE, FINAL_LR_SHARE = 0.04, 0.01
AVERAGED_SHARE = 0.03  # of the steps so far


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


def weight_average(network: torch.nn.Module, most_steps: int) -> ModelEMA:
    """Ultralytics' own decay nears 0.9999, and so all but ignores the end of a short training."""
    average = ModelEMA(network)
    average.decay = lambda steps: 1 - 1 / min(1 + steps * AVERAGED_SHARE, most_steps)
    return average


class Trainer:
    """Refuses bad input when it is made, before anything is logged or written."""

    def __init__(self, job: Job, start: DetectionModel | None) -> None:
        """Without a `start` it resumes."""
        config = job.config
        if job.train.objects["yaw"].isna().all():
            raise InputError(
                f"model=mono3d needs 3D labels, and {job.train.source} has none. Train a 2D model."
            )
        if config.ultralytics:
            raise InputError("model=mono3d takes mono3d.* keys, not ultralytics.*.")
        refuse_wide_lenses(job.train, config)
        refuse_wide_lenses(job.val, config)
        self.job = job
        self.resumes = start is None
        self.devices = training_devices(config)
        last = job.folder / "last.pt"
        network = load_network(last) if start is None else with_3d_heads(start, job.taxonomy.names)
        setattr(network, TRAINING_ATTRIBUTE, job.training)
        setattr(network, IMGSZ_ATTRIBUTE, config.imgsz)
        if start is not None:
            setattr(network, EDGE_DEPTH_ATTRIBUTE, config.mono3d.edge_depth)
            setattr(network, PRIOR_ATTRIBUTE, job.prior)
            setattr(network, VOTES_ATTRIBUTE, True)
            if getattr(start, PRIOR_ATTRIBUTE, None) and not job.prior:
                log.warning("The prior of init= is not kept. Give mono3d.prior to fit one again.")
        keys = config.mono3d
        if (keys.piece_px or keys.paste) and keys.whole_epochs >= config.epochs:
            log.warning(
                "mono3d.whole_epochs=%d covers all epochs, so none takes pieces or pasted objects.",
                keys.whole_epochs,
            )
        edge_depth = getattr(network, EDGE_DEPTH_ATTRIBUTE)
        self.samples = Windows(job.train, job.taxonomy, config, edge_depth)
        network.model[-1].log_mean_size_m[:] = torch.tensor(self.samples.log_mean_sizes_m())
        self.network = network

    def fit(self) -> None:
        work_together(self.devices, self._fit_as)
        folder = self.job.folder
        for name in ("best.pt", "last.pt"):
            save_plain(folder / "weights" / name, load_network(folder / name))
        (folder / "weights").rename(self.job.weights)
        for name in ("best.pt", "last.pt"):
            (folder / name).unlink()

    def _fit_as(self, member: Member) -> None:
        _Epochs(self, member).run()


class _Epochs:
    """One member's way through them."""

    def __init__(self, trainer: Trainer, member: Member) -> None:
        self.job, self.member = trainer.job, member
        config = self.job.config
        self.last = self.job.folder / "last.pt"
        self.batches = Batches(trainer.samples, member, loader_workers(config.workers, member))
        self.learner = Learner(trainer.network, config.mono3d, member)
        self.average = weight_average(self.learner.network, config.mono3d.average_steps)
        self.sample_count, self.unreadable_frames = len(trainer.samples), 0
        self.done = Progress()
        if trainer.resumes:
            state = read_checkpoint(self.last)["resume"]
            self.learner.network.load_state_dict(state["network"])
            self.learner.optimizer.load_state_dict(state["optimizer"])
            self.average.updates = state["updates"]
            self.done = Progress(**state["progress"])

    def run(self) -> None:
        for epoch in range(len(self.done.history) + 1, self.job.config.epochs + 1):
            try:
                figures = self._train(epoch)
                stops = self.member.leads and self._conclude(epoch, figures)
            except FloatingPointError as error:
                raise diverged(epoch, self.last, "init", "mono3d.lr") from error
            if self.member.total(stops):
                break

    def _train(self, epoch: int) -> dict[str, float]:
        config, member, count = self.job.config, self.member, len(self.batches)
        steps, seen = [], 0
        self.learner.network.train()
        with progress(f"epoch {epoch} of {config.epochs}", count * member.leads) as advance:
            for number, share in enumerate(self.batches.of_epoch(epoch), 1):
                passed = (epoch - 1 + number / count) / config.epochs
                decay = max((1 + math.cos(math.pi * passed)) / 2, FINAL_LR_SHARE)
                lr = config.mono3d.lr * min(passed / WARM_UP_SHARE, decay)
                if readable := int(member.total(0 if share is None else len(share["img"]))):
                    seen += readable
                    self.learner.set_lr(lr)
                    steps.append(self.learner.step(share))
                    if member.leads:
                        self.average.update(self.learner.network)
                advance(1)
        if not steps:
            raise self.job.no_images()
        self._note_unreadable(self.sample_count - seen)
        means = {name: torch.stack([step[name] for step in steps]).mean() for name in steps[0]}
        losses = {f"train/{name}_loss": member.total(mean).item() for name, mean in means.items()}
        return {**losses, "lr": lr}

    def _note_unreadable(self, samples: int) -> None:
        frames = math.ceil(samples / len(self.job.config.roi))
        if self.member.leads and frames > self.unreadable_frames:
            self.unreadable_frames = frames
            self.job.warn_of_unreadable(frames)

    def _conclude(self, epoch: int, figures: dict[str, float]) -> bool:
        """Validates, saves and logs. True when patience has run out."""
        config, done, averaged = self.job.config, self.done, self.average.ema
        weights = [
            values for values in averaged.state_dict().values() if values.is_floating_point()
        ]
        if not all(values.half().isfinite().all() for values in weights):  # as they are saved
            raise FloatingPointError
        if validates := epoch % config.mono3d.val_every == 0 or epoch == config.epochs:
            figures = figures | validate(averaged, self.job)
            if figures["val/fitness"] >= done.best_fitness:
                done.best_fitness, done.best_epoch = figures["val/fitness"], epoch
                save_plain(self.job.folder / "best.pt", averaged)
        done.history.append({"epoch": epoch, **figures})
        state = {
            "network": self.learner.network.state_dict(),
            "optimizer": self.learner.optimizer.state_dict(),
            "updates": self.average.updates,
            "progress": vars(done),
        }
        save_plain(self.last, averaged, state)
        pd.DataFrame(done.history).to_csv(self.job.folder / "results.csv", index=False)
        self.job.log_epoch(figures, epoch)
        return validates and 0 < config.patience <= epoch - done.best_epoch
