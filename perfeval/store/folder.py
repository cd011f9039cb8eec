"""The files that every output folder has, and its version."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import yaml

from perfeval.core.errors import InputError, refuse_newer_format
from perfeval.io.textfiles import decode_json, read_text

FORMAT_VERSION = 2  # of an output folder
INPUTS_FOLDER = "inputs"
SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml is ten times as fast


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


def write_config(out: Path, config: Any, name: str = "config.yaml") -> None:
    text = yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True)
    (out / name).write_text(text, encoding="utf-8")


def read_config(out: Path, name: str = "config.yaml") -> dict[str, Any]:
    try:
        return dict(yaml.load(read_text(out / name), SAFE_LOADER))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{out / name} is damaged. Restore it.") from error
