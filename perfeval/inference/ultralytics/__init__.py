"""All that uses Ultralytics, which is kept offline and off the user's settings.

It reads these switches as it is imported, and this file runs before any module of the package.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from filelock import FileLock

from perfeval.core.caller import after_call
from perfeval.io.paths import cache_dir

_folder = cache_dir("ultralytics")
os.environ.update(YOLO_CONFIG_DIR=str(_folder), YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# OpenVINO has no switch for it, but falls back to a silent stub when this import fails.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
# Its import sets both for the whole process.
after_call(partial(np.set_printoptions, **np.get_printoptions()))
after_call(cv2.setNumThreads, cv2.getNumThreads())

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
