"""The whole analysis: every ROI, the official scores where they apply, and the checks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from perfeval.core.rois import roi_windows
from perfeval.core.tables import conform, image_windows
from perfeval.core.world_boxes import WORLD_BOXES, into_world
from perfeval.evaluation.analysis import RoiAnalysis, analyse_roi, roi_matchers
from perfeval.evaluation.benchmarks.nuscenes import (
    camera_view_scores,
    official_boxes,
    official_scores,
)
from perfeval.evaluation.checks import Check, sample_size
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import measure_all
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import range_slices
from perfeval.formats.taxonomies import load_taxonomy


@dataclass(frozen=True)
class Analysis:
    inputs: Inputs
    rois: dict[str, RoiAnalysis]
    official: dict[str, Any]
    checks: list[Check]

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "checks": [asdict(check) for check in self.checks],
            **describe(self.inputs),
            "rois": {name: roi.summary for name, roi in self.rois.items()},
            **self.official,
        }


def describe(inputs: Inputs) -> dict[str, Any]:
    dataset = inputs.dataset
    return {
        "model": inputs.predictions.origin.name,
        "taxonomy": inputs.taxonomy.name,
        "data": {
            "family": dataset.family,
            "split": dataset.split,
            "digest": dataset.digest,
            "frames": len(dataset.frames),
            "scenes": dataset.frames["scene"].nunique(),
        },
        "unmapped": {"labels": inputs.labels.unmapped, "predictions": inputs.detections.unmapped},
    }


def analyse(inputs: Inputs) -> Analysis:
    config, dataset = inputs.config, inputs.dataset
    resamples = Resamples.of_scenes(
        dataset.frames["scene"].nunique(), config.bootstrap.resamples, config.seed
    )
    matchers = roi_matchers(
        dataset, inputs.labels.rows, inputs.detections.rows, inputs.taxonomy, config
    )
    # The kernels release the GIL, so two ROIs take little longer than one.
    with ThreadPoolExecutor(2) as pool:
        done = pool.map(lambda name: analyse_roi(name, matchers[name](), resamples), matchers)
        rois = {roi.name: roi for roi in done}
    size = sample_size(dataset, {name: roi.tables for name, roi in rois.items()}, config)
    return Analysis(
        inputs, rois, _official(inputs) if config.official else {}, [*inputs.checks, size]
    )


def roi_figures(inputs: Inputs) -> dict[str, dict[str, float]]:
    """Each ROI's overall figures, without intervals. NaN is a figure that cannot be computed."""
    observed = Resamples.of_scenes(inputs.dataset.frames["scene"].nunique())
    matchers = roi_matchers(
        inputs.dataset, inputs.labels.rows, inputs.detections.rows, inputs.taxonomy, inputs.config
    )
    return {
        name: {
            key: float(draws[0]) for key, draws in measure_all(match(), observed)[0].draws.items()
        }
        for name, match in matchers.items()
    }


def _official(inputs: Inputs) -> dict[str, Any]:
    dataset, predictions, config = inputs.dataset, inputs.predictions, inputs.config
    frames, rows, predicted = dataset.frames, predictions.rows, predictions.world
    if dataset.world is None or dataset.generated:
        return {}
    if predicted is None:
        whole = [
            n
            for n, roi in config.roi.items()
            if (roi_windows(frames, roi) == image_windows(frames)).all()
        ]
        rows = rows[(rows["roi"].isna() | rows["roi"].isin(whole[:1])) & rows["yaw"].notna()]
        rows = rows[rows["frame_name"].isin(frames["frame_name"])]
        if rows.empty:
            return {}
        # The devkit breaks ties by position, and the order of a table's rows must change nothing.
        ordered = rows.sort_values(["frame_name", "x1", "y1", "x2", "y2", "z"])
        predicted = conform(into_world(ordered, frames), WORLD_BOXES)
    samples = list(frames["sample_token"].unique())
    boxes = official_boxes(dataset.world(), predicted, samples, load_taxonomy("nuscenes10"))
    scores = {"nuscenes": official_scores(boxes)} if predictions.world is not None else {}
    return {
        **scores,
        "nuscenes_camera_view": camera_view_scores(boxes, frames, range_slices(config.bins)),
    }
