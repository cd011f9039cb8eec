"""An epoch's figures, from the same code that `analyze` runs."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from perfeval.inference.models import model_of_detector
from perfeval.inference.options import Settings
from perfeval.inference.predicting import predict
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.mono3d import Mono3DModel
from perfeval.pipeline.analysis import roi_figures
from perfeval.pipeline.inputs import assemble

from .job import Job

VALIDATED = (
    "map50_2d",
    "map50_95_2d",
    "yaw_mae_deg",
    "heading_flip_rate",
    "z_rel_median",
    "edge_based_yaw_mae_deg",
)


def validate(network: Mono3DModel, job: Job) -> dict[str, float]:
    config = replace(job.config, engine="local", fused=False)
    model = model_of_detector(YoloDetector(deepcopy(network), Settings.of(config)))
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
