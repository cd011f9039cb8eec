"""A few figures of all frames, by the same `match` and `reduce` as the report's."""

from collections.abc import Iterator

import numpy as np

from perfeval.core.spooling import counted, parts_of
from perfeval.core.tables import floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import Figures, Measure, reduce
from perfeval.evaluation.metric import Level
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.protocols.ground import NAME as GROUND_VIEW
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples

OF_CLASS = "precision_2d_at_conf", "precision_at_conf"
OVERALL = (
    *OF_CLASS,
    "recall_2d_at_conf",
    "recall_at_conf",
    "map50_2d",
    "map",
    "z_abs_mae_m",
    "y_abs_mae_m",
    "yaw_mae_deg",
    "length_mae_m",
)


def detection_figures(inputs: Inputs, cls_name: str | None) -> Figures:
    """Of the first ROI and the view `3d`, by their keys in MLflow."""
    ground = [view for view in views_of(inputs)[0] if view.name == GROUND_VIEW]
    figures: Figures = {}
    for view in (_first_roi(inputs), *ground):
        for measure in _measures(inputs, view):
            is_overall = measure.level is Level.OVERALL
            if is_overall or measure.name == cls_name:
                figures |= {
                    metric_key(view.name, *measure.path, key): measure.figures[key]
                    for key in (OVERALL if is_overall else OF_CLASS)
                    if key in measure.draws
                }
            if cls_name is None or measure.name == cls_name:
                break
    return figures


def commonest_class(inputs: Inputs) -> str | None:
    """Among the detections that count in the first ROI."""
    rows = inputs.detections.rows
    roi, names = _first_roi(inputs), inputs.taxonomy.names
    counts = np.sum(
        [counted(ints(part, "cls_id")[roi.confident(part)], len(names)) for part in parts_of(rows)],
        axis=0,
    )
    return names[counts.argmax()] if counts.any() else None


def recommended_confidence(inputs: Inputs) -> float:
    """Or the lowest score, where no class has a curve."""
    best = next(_measures(inputs, _first_roi(inputs))).figures["recommended_confidence_2d"]
    return float(floats(inputs.detections.rows, "confidence").min() if best is None else best)


def _first_roi(inputs: Inputs) -> Protocol:
    return next(view for view in views_of(inputs)[0] if view.is_roi)


def _measures(inputs: Inputs, view: Protocol) -> Iterator[Measure]:
    observed = Resamples.of_scenes(inputs.dataset.frames["scene"].nunique())
    outcomes = outcomes_of(view, match_all(inputs, [view])[view.name], inputs)
    return reduce(outcomes, observed, inputs.config)
