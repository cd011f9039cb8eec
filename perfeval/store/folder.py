"""What an output folder keeps of its inputs, so that `compare` needs neither model nor data set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import yaml

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, refuse_newer_format
from perfeval.core.mapping import map_detections, map_labels
from perfeval.core.predictions import Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.formats.table.predictions import FILE_NAME, stored_origin, write_predictions
from perfeval.formats.taxonomies import load_taxonomy, save_taxonomy
from perfeval.io.textfiles import decode_json, read_parquet, read_text

FORMAT_VERSION = 1  # of an output folder
FOLDER = "inputs"


def write_summary(out: Path, command: str, run_id: str | None, content: dict[str, Any]) -> None:
    write_json(
        out / "summary.json",
        {"format_version": FORMAT_VERSION, "run_id": run_id, "command": command, **content},
    )


def write_json(path: Path, content: object) -> None:
    """NaN becomes null."""
    encoded = msgspec.json.encode(content, enc_hook=lambda number: number.item())
    path.write_bytes(msgspec.json.format(encoded) + b"\n")


def read_summary(out: Path) -> dict[str, Any]:
    path = out / "summary.json"
    if not path.is_file():
        raise InputError(f"{out} has no summary.json. Name the output folder of a finished run.")
    summary = decode_json(read_text(path), dict[str, Any], path)
    refuse_newer_format(out, summary.get("format_version", 0), FORMAT_VERSION)
    return summary


def write_config(out: Path, config: Any) -> None:
    text = yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True)
    (out / "config.yaml").write_text(text, encoding="utf-8")


def read_config(out: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(read_text(out / "config.yaml")))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{out / 'config.yaml'} is damaged. Restore it.") from error


def store_inputs(out: Path, inputs: Inputs) -> None:
    frames = inputs.dataset.frames
    (out / FOLDER).mkdir(exist_ok=True)
    frames.to_parquet(out / FOLDER / "frames.parquet")
    inputs.dataset.objects.to_parquet(out / FOLDER / "labels.parquet")
    save_taxonomy(inputs.taxonomy, out / FOLDER / "taxonomy.yaml")
    windows = {name: roi_windows(frames, roi) for name, roi in inputs.config.roi.items()}
    write_predictions(out / FILE_NAME, inputs.predictions, frames["frame_name"].tolist(), windows)
    write_config(out, inputs.config)


def load_inputs(out: Path) -> Inputs:
    summary = read_summary(out)
    if not (out / FOLDER).is_dir():
        raise InputError(
            f"{out} is from `{summary.get('command')}`, which scores nothing. Name a run of"
            " analyze, baseline, train or track."
        )
    config = msgspec.convert(read_config(out), AnalyzeConfig)
    taxonomy = load_taxonomy(out / FOLDER / "taxonomy.yaml")
    tables = (read_parquet(out / FOLDER / f"{name}.parquet") for name in ("frames", "labels"))
    dataset = Dataset(
        summary["data"]["family"],
        str(out),
        summary["data"]["split"],
        next(tables),
        next(tables),
        taxonomy,
    )
    rows, origin = read_parquet(out / FILE_NAME), stored_origin(out / FILE_NAME)
    if origin is None:
        raise InputError(f"{out / FILE_NAME} was rewritten without its metadata. Restore it.")
    return Inputs(
        config,
        dataset,
        taxonomy,
        Predictions(rows.iloc[:0].copy(), origin),  # the mapped rows are all that is needed
        map_labels(dataset, taxonomy, config),
        map_detections(rows, dataset.frames, taxonomy),
        [Check(**check) for check in summary["checks"]],
    )
