"""A trained checkpoint as an MLflow model: a folder that is made without any store."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from perfeval.core.errors import refuse_newer_format
from perfeval.core.release import VERSION
from perfeval.io.paths import written_atomically
from perfeval.runs.carried_code import copy_code
from perfeval.runs.store import where_mlflow_is

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.models import ModelSignature

    from perfeval.inference.options import Settings

FORMAT_VERSION, VERSION_KEY = 1, "perfeval_format_version"
FOLDER = "mlflow-model"  # which no ROI can be named
DESCRIPTION_FILE = "MLmodel"
LOADER = "perfeval.runs.model_loader"
# What the carried code imports. MLflow would load the model in a new process to find them.
REQUIREMENTS = (
    *("filelock", "matplotlib", "mlflow", "msgspec", "numba", "numpy", "opencv-python-headless"),
    *("pandas", "pillow", "platformdirs", "pyarrow", "torch", "torchvision"),
    "ultralytics-opencv-headless",
)


def write_model(out: Path, checkpoint: Path, settings: Settings, conf: float) -> None:
    """`conf` is the default of the model's one parameter."""
    # The machine that serves it is not the one that trained it, and the checkpoint has its imgsz.
    portable = replace(settings, imgsz=None, device=None, half=False)
    shutil.rmtree(out / FOLDER, ignore_errors=True)  # of a training that was cut off after this
    with written_atomically(out / FOLDER) as scratch:
        conf = min(max(float(conf), 0.0), 1.0)
        where_mlflow_is(partial(_save, scratch.absolute(), checkpoint.absolute(), portable, conf))


def refuse_newer_model(folder: Path, source: str) -> None:
    import yaml

    if (folder / DESCRIPTION_FILE).is_file():
        metadata = yaml.safe_load((folder / DESCRIPTION_FILE).read_bytes()).get("metadata") or {}
        refuse_newer_format(source, metadata.get(VERSION_KEY, 0), FORMAT_VERSION)


def _save(folder: Path, checkpoint: Path, settings: Settings, conf: float) -> None:
    from mlflow.pyfunc import save_model

    with tempfile.TemporaryDirectory() as code:
        loader = copy_code(LOADER, Path(code))
        save_model(
            str(folder),
            loader_module=loader,
            data_path=str(checkpoint),
            code_paths=[str(package) for package in Path(code).iterdir()],
            signature=_signature(conf),
            input_example=_example(),
            # PyPI has no local versions, such as 2.14.1+cpu.
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in REQUIREMENTS],
            model_config=asdict(settings),
            metadata={VERSION_KEY: FORMAT_VERSION, "perfeval_version": VERSION},
        )


def _signature(conf: float) -> ModelSignature:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    from perfeval.core.tables import BOX_2D, DETECTIONS
    from perfeval.inference.serving import IMAGE, NUMBERS, TEXTS

    # As `double`, MLflow would refuse cx=800 for being an integer. The model checks them itself.
    inputs = [
        ColSpec("binary", IMAGE),
        *(ColSpec(AnyType(), name, required=False) for name in NUMBERS),
        *(ColSpec("string", name, required=False) for name in TEXTS),
    ]
    types = {"str": "string", "float64": "double", "bool": "boolean"}
    filled = {"frame_name", "cls_name", "confidence", *BOX_2D, "roi", "edge_confident"}
    outputs = [ColSpec(types[kind], name, name in filled) for name, kind in DETECTIONS.items()]
    parameters = ParamSchema([ParamSpec("conf", "double", conf)])
    return ModelSignature(Schema(inputs), Schema(outputs), parameters)


def _example() -> pd.DataFrame:
    """Sky over a road. Whoever may see the model need not be allowed to see the data set."""
    import cv2
    import numpy as np
    import pandas as pd

    from perfeval.inference.serving import IMAGE

    sky_and_road_bgr = np.array([[(235, 205, 165)], [(95, 95, 95)]], np.uint8)
    png = cv2.imencode(".png", sky_and_road_bgr.repeat(45, axis=0).repeat(160, axis=1))[1]
    return pd.DataFrame([{IMAGE: png.tobytes(), "fx": 125.0, "fy": 125.0, "cx": 80.0, "cy": 45.0}])
