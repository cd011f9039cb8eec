"""Scores in percent, and a `conf` outside the range of the scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from perfeval.core.tables import floats
from perfeval.evaluation.conventions.rescoring import recommended_confidence
from perfeval.evaluation.conventions.sample import MIN_PAIRS, Sample
from perfeval.evaluation.conventions.suspicion import Suspicion
from perfeval.evaluation.inputs import Inputs

MAX_LOGIT = 30  # scores that reach higher, and are never negative, may be percentages
MIN_BEST_PERCENT = 5
CUT_WITHIN = 0.02  # of the scores' range: a file that was cut off at `conf` begins just above it


def other_score_range(sample: Sample) -> Suspicion | None:
    inputs = sample.inputs
    scores = floats(inputs.detections.rows, "confidence")
    if not len(scores) or inputs.thresholds:  # they have a check of their own
        return None
    keys = {
        "conf" if roi.conf is None else f"roi.{name}.conf": inputs.config.operating_conf(name)
        for name, roi in inputs.config.roi.items()
    }
    suspicions = (_of_conf(sample, key, conf) for key, conf in keys.items())
    return next(filter(None, suspicions), None)


def _of_conf(sample: Sample, key: str, conf: float) -> Suspicion | None:
    scores = floats(sample.inputs.detections.rows, "confidence")
    low, high = scores.min(), scores.max()
    evidence = (
        f"All {len(scores):,} scores lie between {low:.3g} and {high:.3g}, and"
        f" {np.mean(scores >= conf):.0%} reach {key}={conf:g}."
    )

    def suspicion(cause: str, problem: str, cure: str, new: Callable[[Inputs], float]) -> Suspicion:
        def corrected(inputs: Inputs) -> Inputs:
            return _with_conf(inputs, conf, new(inputs))

        return Suspicion(cause, "config", [key], problem, evidence, cure, corrected)

    may_be_percent = low >= 0 and high > MAX_LOGIT and 0 < conf < 1
    # Unbounded scores reach that high too, but their best threshold stays low.
    if may_be_percent and (conf < low or recommended_confidence(sample.inputs) > MIN_BEST_PERCENT):
        problem = f"The scores seem to be in percent, and {key}={conf:g} is a share"
        problem += " that lies below every score." if conf < low else "."
        cure = f"Divide confidence by 100, or set {key}={100 * conf:g}."
        found = suspicion("scores_in_percent", problem, cure, lambda _: 100 * conf)
        return replace(found, side="predictions", columns=["confidence"])
    if low >= 0 and high <= 1 < conf <= 100:
        problem = f"{key}={conf:g} is in percent, and lies above every score, so nothing counts."
        cure = f"Set {key}={conf / 100:g}."
        return suspicion("conf_in_percent", problem, cure, lambda _: conf / 100)
    # A model that finds nothing, such as an untrained one, is no better at another conf.
    if not sample.finds_objects:
        return None
    cure = f"Set {key} within the scores, such as to the report's recommended confidence."
    if conf > high:
        problem = f"{key}={conf:g} lies above every score, so nothing counts."
        return suspicion("conf_above_scores", problem, cure, recommended_confidence)
    keeps_all_on_purpose = conf == 0 or conf == -np.inf
    was_cut = sample.inputs.predictions.origin.score_floor or low - conf <= CUT_WITHIN * (
        high - low
    )
    if not keeps_all_on_purpose and not was_cut and low < high and len(scores) >= MIN_PAIRS:
        problem = f"{key}={conf:g} lies below every score, so it filters nothing."
        cure += f" To count every box on purpose, set {key}={0 if low >= 0 else low:g}."
        return suspicion("conf_below_scores", problem, cure, recommended_confidence)
    return None


def _with_conf(inputs: Inputs, old: float, new: float) -> Inputs:
    config = inputs.config
    rois = {
        name: replace(roi, conf=new) if roi.conf == old else roi for name, roi in config.roi.items()
    }
    conf = new if config.conf == old else config.conf
    return replace(inputs, config=replace(config, roi=rois, conf=conf))
