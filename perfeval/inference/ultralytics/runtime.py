"""Import this before Ultralytics: it keeps that library offline and off the user's settings."""

import os
import shutil
import sys
from pathlib import Path

import matplotlib
from filelock import FileLock

from perfeval.core.errors import InputError
from perfeval.io.paths import cache_dir

_folder = cache_dir("ultralytics")
os.environ.update(YOLO_CONFIG_DIR=str(_folder), YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# OpenVINO has no switch for it, but falls back to a silent stub when this import fails.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

with FileLock(_folder / "settings.lock"):
    import torch
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR, downloads
    from ultralytics.utils.torch_utils import select_device

    # A program that imported Ultralytics before us has its own settings, and they stay as they are.
    if USER_CONFIG_DIR.is_relative_to(_folder):
        if _switched_on := [key for key, value in SETTINGS.items() if value is True]:
            SETTINGS.update(dict.fromkeys(_switched_on, False))  # telemetry and other trackers
        _font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        for _name in ("Arial.ttf", "Arial.Unicode.ttf"):  # which it would download
            if not (USER_CONFIG_DIR / _name).exists():
                shutil.copy(_font, USER_CONFIG_DIR / _name)


def torch_device(name: str | None) -> torch.device:
    threads = torch.get_num_threads()
    try:
        device: torch.device = select_device(name or "", verbose=False)
    except ValueError as error:
        raise InputError(
            f"device={name} is not available here. Use device=cpu, or a GPU's number."
        ) from error
    torch.set_num_threads(threads)  # it leaves a core idle, which is half of a small machine
    return device


def released_weights(name: str, key: str) -> Path:
    """One of Ultralytics' published checkpoints, downloaded once because it was asked for."""
    file_name = name if name.endswith(".pt") else f"{name}.pt"
    if file_name not in downloads.GITHUB_ASSETS_NAMES:
        raise InputError(
            f"{key}={name} is no file here and no Ultralytics model, such as yolov8s.pt."
            " Correct the name."
        )
    path = cache_dir("weights") / file_name
    with FileLock(f"{path}.lock"):
        try:
            if not path.exists():
                downloads.attempt_download_asset(path, retry=0)
            return path.resolve(strict=True)
        except OSError as error:
            raise InputError(
                f"{key}={name} could not be downloaded from GitHub. Put the file at {path},"
                " or give its path."
            ) from error
