"""Runs the nuScenes devkit beside perfeval's own scores. No other module imports it."""

import io
import math
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from importlib import metadata, util
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.errors import InputError, first_line, listing
from perfeval.core.installing import require_extra
from perfeval.core.tables import CENTER
from perfeval.evaluation.benchmark import Entry, KeyPath, Score
from perfeval.evaluation.benchmarks.nuscenes import CAMERA_VIEW, FULL_CIRCLE
from perfeval.evaluation.benchmarks.nuscenes_boxes import MAX_BOXES_PER_SAMPLE, in_view, samples_of
from perfeval.evaluation.benchmarks.nuscenes_submission import submission_of
from perfeval.evaluation.keys import flattened
from perfeval.formats.nuscenes.export import write_submission

TRACKING = "nuscenes_tracking"
TOLERANCE = 1e-6
Values = dict[KeyPath, float]


def require_devkit() -> None:
    if sys.version_info >= (3, 13) and util.find_spec("nuscenes") is None:
        raise InputError(
            "verify=devkit needs the nuScenes devkit, which needs NumPy 1, and so Python 3.11 or"
            " 3.12. The scores themselves do not: leave verify out."
        )
    require_extra("nuscenes", "devkit", "verify=devkit", "the nuScenes devkit")


def verify_with_devkit(entry: Entry, scores: list[Score]) -> str:
    """One line on what agreed. A figure that differs is an InputError."""
    require_devkit()
    scores = [score for score in scores if score.key in (FULL_CIRCLE, CAMERA_VIEW, TRACKING)]
    if not scores:
        raise InputError(
            "verify=devkit has nothing to verify: the run has no nuScenes score. That takes data in"
            " nuScenes' tables, 3D predictions and official=true. Else leave out verify."
        )
    tracking = scores[0].key == TRACKING
    with _as_input_error(entry):
        database = load_database(Path(entry.dataset.source))
        labels, predictions, source = load_boxes(database, entry, tracking=tracking)
        labels, predictions = (filtered(database, boxes) for boxes in (labels, predictions))
        theirs = {
            score.key: _values(score.key, database, labels, predictions, entry) for score in scores
        }
    pairs = {
        score.key_of(path): (figure.value, theirs[score.key][path])
        for score in scores
        for path, figure in score.figures.items()
        if path in theirs[score.key]
    }
    differing = [
        f"{key} is {'null' if ours is None else f'{ours:.7g}'} here and {devkits:.7g} there"
        for key, (ours, devkits) in pairs.items()
        if not _agree(key, ours, devkits)
    ]
    devkit = f"nuScenes devkit {metadata.version('nuscenes-devkit')}"
    if differing:
        raise InputError(
            f"verify=devkit: {len(differing)} of {len(pairs)} figures differ from the {devkit}:"
            f" {listing(differing, 5)}. If no warning of the run explains it, report it as a bug."
        )
    return (
        f"The {devkit} agrees to {TOLERANCE:g} on {len(pairs)} figures of {listing(theirs)}. It"
        f" read {source}."
    )


def load_database(folder: Path) -> Any:
    from nuscenes import NuScenes

    return NuScenes(folder.name, str(folder.parent), verbose=False)


def load_boxes(database: Any, entry: Entry, *, tracking: bool = False) -> tuple[Any, Any, str]:
    """The devkit's labels and predictions of the scored samples, and what it read these from."""
    from nuscenes.eval.common import loaders
    from nuscenes.eval.detection.data_classes import DetectionBox
    from nuscenes.eval.tracking.data_classes import TrackingBox

    _config(tracking)  # which tells TrackingBox its classes
    kind = TrackingBox if tracking else DetectionBox
    samples = samples_of(entry.dataset.frames).sort_values(["scene_id", "time_s"])
    tokens = samples["sample_token"].tolist()
    labels = loaders.load_gt_of_sample_tokens(database, tokens, kind)

    def read(path: Path, boxes: pd.DataFrame) -> Any:
        # Detection breaks ties by the file's order, and tracks are interpolated in order of time.
        order = (
            tokens if tracking else list(dict.fromkeys([*boxes["sample_token"].unique(), *tokens]))
        )
        scored = [token for token in order if token in labels.boxes]
        return loaders.load_prediction_of_sample_tokens(
            str(path), MAX_BOXES_PER_SAMPLE, kind, scored
        )[0]

    source = "the predictions as perfeval exports them"
    given = Path(getattr(entry.config, "predictions", None) or "").expanduser()
    if entry.predictions.world is not None and given.suffix.lower() == ".json":
        try:
            return labels, read(given, entry.predictions.world), given.name
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            source += f", since it refuses {given.name} ({_reason(error)})"
    with tempfile.TemporaryDirectory() as folder:
        path, (boxes, _) = Path(folder, "submission.json"), submission_of(entry, tracking=tracking)
        write_submission(path, boxes, tokens, tracking=tracking)
        return labels, read(path, boxes), source


def filtered(database: Any, boxes: Any) -> Any:
    from nuscenes.eval.common.loaders import add_center_dist, filter_eval_boxes

    if not boxes.all:  # the filter fails on that
        return boxes
    settings = _config(hasattr(boxes.all[0], "tracking_id"))
    return filter_eval_boxes(database, add_center_dist(database, boxes), settings.class_range)


def detection_values(labels: Any, predictions: Any) -> Values:
    from nuscenes.eval.detection.evaluate import DetectionEval

    evaluation = _without_files(DetectionEval, tracking=False)
    evaluation.gt_boxes, evaluation.pred_boxes = labels, predictions
    values = flattened(evaluation.evaluate()[0].serialize() | {"gt_total": len(labels.all)})
    # The devkit also gives a number for the error of what was never predicted.
    boxes = predictions.all
    is_unknown = {
        "vel_err": all(math.isnan(box.velocity[0]) for box in boxes),
        "attr_err": not any(box.attribute_name for box in boxes),
    }
    return {path: math.nan if is_unknown.get(path[-1]) else value for path, value in values}


def _values(key: str, database: Any, labels: Any, predictions: Any, entry: Entry) -> Values:
    if key == TRACKING:
        return _tracking_values(database, labels, predictions, entry)
    if key == CAMERA_VIEW:
        labels, predictions = (
            _seen(boxes, entry.dataset.frames) for boxes in (labels, predictions)
        )
    return detection_values(labels, predictions)


def _tracking_values(database: Any, labels: Any, predictions: Any, entry: Entry) -> Values:
    from nuscenes.eval.tracking.evaluate import TrackingEval
    from nuscenes.eval.tracking.loaders import create_tracks

    evaluation = _without_files(TrackingEval, tracking=True)
    # A split only adds the samples that were not scored, so name the one that has no labels.
    evaluation.tracks_gt = create_tracks(labels, database, "test", gt=True)
    evaluation.tracks_pred = create_tracks(predictions, database, "test", gt=False)
    if entry.predictions.world is None:  # a model's tracks count in the cameras' view
        for tracks in (evaluation.tracks_gt, evaluation.tracks_pred):
            _keep_tracks_in_view(tracks, database, entry.dataset.frames)
    metrics = evaluation.evaluate()[0].serialize()
    by_class = {f"class_{key}": values for key, values in metrics["label_metrics"].items()}
    return dict(flattened(metrics | by_class))


def _keep_tracks_in_view(tracks: Any, database: Any, frames: pd.DataFrame) -> None:
    for token, of_sample in frames.groupby("sample_token"):
        sample = database.get("sample", token)
        of_scene, time_us = tracks[sample["scene_token"]], sample["timestamp"]
        of_scene[time_us] = _in_view({str(token): of_scene[time_us]}, of_sample).get(str(token), [])


def _seen(boxes: Any, frames: pd.DataFrame) -> Any:
    seen = type(boxes)()
    seen.boxes.update(_in_view(boxes.boxes, frames))
    return seen


def _in_view(by_sample: Mapping[str, list[Any]], frames: pd.DataFrame) -> dict[str, list[Any]]:
    """The devkit has no such filter, so this one is perfeval's."""
    rows = [(token, *box.translation) for token, boxes in by_sample.items() for box in boxes]
    seen = iter(in_view(pd.DataFrame(rows, columns=["sample_token", *CENTER]), frames))
    return {token: [box for box in boxes if next(seen)] for token, boxes in by_sample.items()}


def _config(tracking: bool) -> Any:
    from nuscenes.eval.common.config import config_factory

    return config_factory("tracking_nips_2019" if tracking else "detection_cvpr_2019")


def _without_files(kind: Any, *, tracking: bool) -> Any:
    """The constructor would load a whole named split, and make folders for plots."""
    evaluation = kind.__new__(kind)
    vars(evaluation).update(
        cfg=_config(tracking), verbose=False, output_dir=None, render_classes=[]
    )
    return evaluation


def _agree(key: str, ours: float | None, devkits: float) -> bool:
    if ours is not None:
        return abs(ours - devkits) <= TOLERANCE
    # What cannot be computed is null here. There it is NaN, or in tracking a sum of nothing.
    return math.isnan(devkits) or (key.startswith(TRACKING) and devkits == 0)


@contextmanager
def _as_input_error(entry: Entry) -> Iterator[None]:
    try:
        with redirect_stderr(io.StringIO()):  # its progress bars cannot be turned off
            yield
    except InputError:
        raise
    except Exception as error:  # it raises plain Exceptions, too
        raise InputError(
            f"verify=devkit: the devkit fails on {entry.dataset.source} ({_reason(error)}). It"
            " needs nuScenes' own tables with LIDAR_TOP, and maps/. Else leave out verify."
        ) from error


def _reason(error: Exception) -> str:
    return f"{'no entry ' if isinstance(error, KeyError) else ''}{first_line(error).rstrip('.')}"
