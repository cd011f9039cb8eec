"""All that uses Ultralytics, which is kept offline and off the user's settings.

It reads these switches as it is imported, and this file runs before any module of the package.
"""

import os
import shutil
import sys
from pathlib import Path

import matplotlib
from filelock import FileLock

from perfeval.io.paths import cache_dir

_folder = cache_dir("ultralytics")
os.environ.update(YOLO_CONFIG_DIR=str(_folder), YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# OpenVINO has no switch for it, but falls back to a silent stub when this import fails.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

with FileLock(_folder / "settings.lock"):
    import torch  # noqa: F401  Once it has its threads, Ultralytics cannot limit them to one.
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR

    # A program that imported Ultralytics before us has its own settings, and they stay as they are.
    if USER_CONFIG_DIR.is_relative_to(_folder):
        if _switched_on := [key for key, value in SETTINGS.items() if value is True]:
            SETTINGS.update(dict.fromkeys(_switched_on, False))  # telemetry and other trackers
        _font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        for _name in ("Arial.ttf", "Arial.Unicode.ttf"):  # which it would download
            if not (USER_CONFIG_DIR / _name).exists():
                shutil.copy(_font, USER_CONFIG_DIR / _name)
