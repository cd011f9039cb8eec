"""Fine-tuning a 2D detector with Ultralytics' own trainer."""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
import ultralytics.engine.trainer
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, temporary_modules
from ultralytics.utils import LOGGER, RANK, checks

from perfeval.core.cards import TRAINING_ATTRIBUTE
from perfeval.core.errors import InputError, first_line
from perfeval.core.settings.commands import TrainConfig
from perfeval.formats.yolo.export import MANIFEST, write_yolo
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.weights import (
    load_network,
    read_checkpoint,
    save_plain,
    task_of,
)
from perfeval.io.console import show_log
from perfeval.io.paths import written_atomically

from .diverging import diverged
from .job import Job

RESERVED_ARGUMENTS = {"data", "model", "project", "name", "save_dir", "exist_ok", "resume"}
NAN_RETRIES = 3  # Ultralytics' own number


def arguments(config: TrainConfig) -> dict[str, Any]:
    passed = config.ultralytics
    if taken := sorted(RESERVED_ARGUMENTS & passed.keys()):
        raise InputError(f"ultralytics.{taken[0]} is set by perfeval. Remove it.")
    # `optimizer=auto` would ignore a learning rate.
    optimizer = {"optimizer": "AdamW"} if "lr0" in passed else {}
    shared = {
        key: getattr(config, key)
        for key in ("epochs", "imgsz", "batch", "patience", "workers", "seed", "device")
    }
    try:
        get_cfg(overrides=shared | optimizer | passed)
    except (SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"ultralytics: {first_line(error)}") from error
    return shared | optimizer | passed


def train_yolo(job: Job, start: DetectionModel | None) -> None:
    """Without a `start` it resumes."""
    settings = arguments(job.config)
    if start is not None and (task := task_of(start)) != "detect":
        raise InputError(
            f"model={job.config.model} is for the task {task}, and the labels are upright boxes."
            " Start from a detector."
        )
    torch_device(job.config.device)
    data = job.out / "dataset"
    if not (data / MANIFEST).exists():
        _write_data(job, data)
    written = job.folder / "weights"
    if start is not None:
        first = data / "start.pt"
        torch.save({"model": start, "train_args": {}}, first)
        _fit(job, first, settings | {"data": str(data / "data.yaml")})
        first.unlink()
    elif read_checkpoint(written / "last.pt")["epoch"] + 1 in range(1, settings["epochs"]):
        _fit(job, written / "last.pt", {"resume": True, "device": job.config.device})
    shutil.move(written, job.weights)
    if job.config.plain_weights:
        save_plain(job.weights / "plain.pt", load_network(job.weights / "best.pt"))


def _write_data(job: Job, data: Path) -> None:
    with written_atomically(data) as scratch:
        kept = write_yolo({"train": job.train, "val": job.val}, job.taxonomy, job.config, scratch)
        if "train" not in kept:  # data.yaml would name the val frames instead
            raise job.no_images()
    if lost := len(job.train.frames) - len(kept["train"].frames):
        job.warn_of_unreadable(lost)


def _fit(job: Job, checkpoint: Path, settings: dict[str, Any]) -> None:
    model = YOLO(checkpoint)
    # Callbacks travel to the workers of a multi-GPU training, so they hold only what pickles.
    model.add_callback("on_pretrain_routine_start", partial(_prepare, torch.get_num_threads()))
    model.add_callback("on_pretrain_routine_end", partial(_sign, job.training))
    model.add_callback("on_train_epoch_end", _refuse_nan)
    model.add_callback("on_model_save", partial(_log_epoch, job.log_epoch))
    level = LOGGER.level
    LOGGER.setLevel(logging.WARNING)
    try:
        model.train(**settings, save_dir=str(job.folder))
    finally:
        LOGGER.setLevel(level)


def _prepare(threads: int, _trainer: Any) -> None:
    torch.set_num_threads(threads)
    if RANK == 0:  # the first worker of a multi-GPU training: a new process, which logs the epochs
        show_log()
    ultralytics.engine.trainer.check_amp = check_amp_offline


def check_amp_offline(model: torch.nn.Module) -> bool:
    """Ultralytics' check knows the GPUs that give NaN. Its trial run would download a model."""
    with temporary_modules(attributes={"ultralytics.YOLO": f"{__name__}._no_download"}):
        return bool(checks.check_amp(model))


def _no_download(weights: Path) -> NoReturn:
    raise ConnectionError(weights)


def _sign(training: dict[str, Any], trainer: Any) -> None:
    """The averaged model is the one that is saved."""
    if trainer.ema:
        setattr(trainer.ema.ema, TRAINING_ATTRIBUTE, training)


def _refuse_nan(trainer: Any) -> None:
    """Ultralytics tries again from the last epoch. Where it cannot, it saves zeros, or crashes."""
    gives_up = trainer.epoch == trainer.start_epoch or trainer.nan_recovery_attempts >= NAN_RETRIES
    if gives_up and not trainer.loss.isfinite():
        raise diverged(trainer.epoch + 1, trainer.last, "model", "ultralytics.lr0")


def _log_epoch(log_epoch: Any, trainer: Any) -> None:
    figures = {**trainer.label_loss_items(trainer.tloss), **trainer.metrics, **trainer.lr}
    names = {key: key.removesuffix("(B)").replace("metrics/", "val/") for key in figures}
    log_epoch({names[key]: float(value) for key, value in figures.items()}, trainer.epoch + 1)
