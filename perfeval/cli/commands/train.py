"""`train`: fine-tune, then analyse the best checkpoint in the same run."""

import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
from omegaconf import DictConfig, OmegaConf

from perfeval.cli.commands import analyze
from perfeval.cli.configs import schema
from perfeval.core.cards import TRAINING_ATTRIBUTE, Card, Training, read_training
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.rois import refuse_outside_windows, whole_image_roi
from perfeval.core.settings.commands import AnalyzeConfig, TrainConfig
from perfeval.core.settings.mono3d import Mono3DSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.checks import all_input, generated_data, scene_leakage
from perfeval.formats.loading import chosen_taxonomy, load_dataset, resolve_data
from perfeval.formats.taxonomies import built_in_taxonomies
from perfeval.inference.options import Settings
from perfeval.io.textfiles import decode_json, read_text
from perfeval.pipeline.analysis import analyse
from perfeval.pipeline.inputs import check_slices, given_thresholds, prepare
from perfeval.reporting.training_report import training_section
from perfeval.runs.artifacts import fetch_checkpoint, local_folder_of
from perfeval.runs.journal import Registration
from perfeval.runs.registry import check_name
from perfeval.runs.run import Run
from perfeval.store.folder import read_config, write_config, write_json

log = logging.getLogger(__name__)

CARD_FILE = "training.json"


def resumed(config: DictConfig) -> tuple[Path, DictConfig]:
    """The folder to go on in, and its own config. Only `device` can be changed."""
    out = local_folder_of(config.resume, "resume")
    if not (out / CARD_FILE).exists() or (out / "report.html").exists():
        raise InputError(f"resume: {out} holds no training that was cut off. Start a new one.")
    stored = read_config(out)
    if "mono3d" in stored:  # a training from before this key goes on as it began
        stored["mono3d"].setdefault("edge_depth", "z")
    merged = OmegaConf.merge(schema("train"), stored, {"device": config.device or stored["device"]})
    if config.device and config.device.lower() != "cpu":
        merged.mono3d.cpu_processes = 1
    log.info("Resuming with the keys in %s. Only device can be changed.", out / "config.yaml")
    return out, DictConfig(merged)


def run(config: TrainConfig, run: Run) -> None:
    from perfeval.train.job import Job
    from perfeval.train.mono3d import Trainer
    from perfeval.train.prior import fit_prior, prior_labels
    from perfeval.train.starting_points import seed_random_weights, starting_network
    from perfeval.train.yolo import arguments, train_yolo

    if config.register:
        check_name(run.store, config.register)
        run.journal.registration = Registration(config.register, config.alias)
    unnamed = config.data.name == "auto"
    is_3d = config.model == "mono3d"
    config = _with_absolute_paths(config)
    for_training = replace(config.data, split_file=config.train_split_file, scenes=None)
    train = load_dataset(replace(config, data=for_training), "train")
    val = load_dataset(config)
    if train.split == val.split == "all" and not config.allow_leakage:
        raise InputError(
            f"scene_leakage: {train.source} is one set, so it would be both trained on and scored."
            " List the scenes or frames of each side in train_split_file= and data.split_file=, or"
            " add allow_leakage=true."
        )
    taxonomy = chosen_taxonomy(config, train)
    refuse_outside_windows(val.frames, config)
    check_slices(config, val, taxonomy)
    given_thresholds(config, taxonomy)

    card_path = run.out / CARD_FILE
    checkpoints = (
        run.out / "weights/last.pt",
        run.out / "training/last.pt",
        run.out / "training/weights/last.pt",
    )
    resumes = any(path.exists() for path in checkpoints)
    for_prior = [prior_labels(config)] if config.mono3d.prior and not resumes else []
    account = sum((dataset.account for dataset in for_prior), train.account + val.account)
    analyze.log_checks([generated_data(train, unnamed), all_input(account)], run)
    if resumes:
        start = None
        training = decode_json(read_text(card_path), Training, card_path)
        if training.data_digest != train.digest:
            raise InputError(
                f"resume: the training split of {train.source} has changed. Start a new training."
            )
    else:
        key = "init" if is_3d else "model"
        if not is_3d and config.mono3d != Mono3DSettings():
            log.warning("The mono3d.* keys have no effect on model=%s.", config.model)
        seed_random_weights(config.seed)
        start = starting_network(getattr(config, key), key, fetch_checkpoint)
        earlier = read_training(getattr(start, TRAINING_ATTRIBUTE, None), "the first checkpoint")
        training = _training(run.id, train, for_prior, taxonomy, config, earlier)
    scene_leakage([Card("", None, [], training)], val, config.allow_leakage)

    job = Job(config, train, val, taxonomy, msgspec.to_builtins(training), run.out, run.curves)
    if for_prior:
        job = replace(job, prior=msgspec.to_builtins(fit_prior(for_prior[0], taxonomy, config)))
    arguments(config)
    trainer = Trainer(job, start) if is_3d and not job.weights.exists() else None
    run.describe(f"{config.model} on {train.name}", config)
    run.log_dataset(train, "training")
    run.journal.local_only = ["dataset"]
    write_config(run.out, config)
    write_json(card_path, training)
    run.journal.save(run.out)
    log.info("Training. If it is cut off: perfeval train resume=%s", run.stored_id or run.out)
    if trainer:
        trainer.fit()
    elif not job.weights.exists():
        train_yolo(job, start)
    shutil.rmtree(run.out / "dataset", ignore_errors=True)
    conf = config.operating_conf(whole_image_roi(val.frames, config) or "")
    run.log_model(job.weights / "best.pt", Settings.of(config), conf)

    inputs = prepare(_with_checkpoint(config, job.weights / "best.pt"))
    run.describe(
        f"{config.model} on {train.name}", {"ckpt_hash": inputs.predictions.origin.cards[0].hash}
    )
    run.log_dataset(inputs.dataset, "evaluation")
    analyze.report(analyse(inputs), run, {"Training": training_section(job.folder)})
    write_config(run.out, config)
    log.info("The checkpoint is runs:/%s", run.id)


def _with_absolute_paths(config: TrainConfig) -> TrainConfig:
    """So that the checkpoint finds its data set, and `resume` its inputs, from any folder."""

    def absolute(path: str | None) -> str | None:
        return path and str(Path(path).expanduser().absolute())

    data = resolve_data(config.data)
    is_built_in = config.taxonomy in built_in_taxonomies()
    return replace(
        config,
        data=replace(
            data,
            root=absolute(data.root),
            tags=absolute(data.tags),
            split_file=absolute(data.split_file),
        ),
        train_split_file=absolute(config.train_split_file),
        taxonomy=config.taxonomy if is_built_in else absolute(config.taxonomy),
        thresholds=absolute(config.thresholds),
        mono3d=replace(config.mono3d, prior=absolute(config.mono3d.prior)),
    )


def _training(
    run_id: str,
    train: Dataset,
    for_prior: list[Dataset],
    taxonomy: Taxonomy,
    config: TrainConfig,
    earlier: Training | None,
) -> Training:
    scenes = earlier.scenes if earlier else {}
    training = Training(run_id, taxonomy, scenes, train.digest, asdict(config.data))
    for learnt in (train, *for_prior):
        training = training.with_scenes(learnt.family, learnt.scene_names)
    return training


def _with_checkpoint(config: TrainConfig, path: Path) -> AnalyzeConfig:
    return msgspec.convert(asdict(config) | {"ckpt": str(path), "imgsz": None}, AnalyzeConfig)
