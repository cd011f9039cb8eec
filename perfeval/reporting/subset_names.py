"""Classes, buckets and slices by the names that a reader would use."""

import re

from perfeval.evaluation.metric import Metric
from perfeval.evaluation.registry import benchmark_headlines
from perfeval.reporting.terms import Terms

KINDS = {
    "class": "{}",
    "condition": "{}",
    "slice": "{}",
    "benchmark": "{}",
    "range": "range {}",
    "distance_bin": "range {}",
    "bbox_diag_bin": "box diagonal {}",
    "face_visibility": "vehicles, faces seen: {}",
    "cut_status": "vehicles, cut: {}",
}
NAMED = {
    ("cut_status", "cut"): "vehicles cut by the edge",
    ("cut_status", "non_cut"): "whole vehicles",
    ("cut_status", "n/a"): "all but vehicles",
    ("class_group", "face_3d"): "vehicles",
    ("class_group", "complete_3d"): "people, cycles and barriers",
    ("class_group", "2d_only"): "classes without 3D",
    ("condition", "clear"): "no rain",
    ("condition", "day_clear"): "day, no rain",
    ("condition", "day_rain"): "day, rain",
    ("condition", "night_clear"): "night, no rain",
    ("condition", "night_rain"): "night, rain",
}
WITH_UNITS = ("range", "distance_bin", "bbox_diag_bin")


def subset_name(kind: str, name: str) -> str:
    if kind in WITH_UNITS:
        name = re.sub(r"(?<=\d)(m|px)$", r" \1", name).replace("-", " to ")
        name = name.replace("<", "under ").replace(">=", "from ")
    elif kind == "face_visibility":
        name = name.replace("_", " ")
    elif kind == "benchmark":
        name = name.replace("/", ", ")
    if kind in KINDS:
        return NAMED.get((kind, name)) or KINDS[kind].format(name)
    return NAMED.get((kind, name)) or f"{kind} {name}"


def key_name(key: str, metric: Metric | None = None) -> str:
    """Such as `AP (Car, 3d)` for 3d/class/Car/ap. A key that names no metric stays as it is."""
    *place, last = key.split("/")
    if headline := benchmark_headlines().get(key):
        return f"{headline.title} ({place[0]})"
    if not (metric := metric or Terms().metric(last)):
        return key
    if len(place) in (2, 3) and place[-2] in KINDS:
        name = re.sub(r"^lt(?=\d)", "<", re.sub(r"^ge(?=\d)", ">=", place[-1]))
        place = [subset_name(place[-2], name), *place[:-2]]
    return f"{metric.title} ({', '.join(place)})" if place else metric.title
