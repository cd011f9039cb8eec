"""Classes, buckets and slices by the names that a reader would use."""

import re

from perfeval.evaluation.metric import Metric
from perfeval.evaluation.registry import benchmark_headlines
from perfeval.reporting.plain_words import KINDS, bucket_title, value_title
from perfeval.reporting.terms import Terms

# The names of the others say what they are.
WITH_KIND = {
    "range": "distance",
    "distance_bin": "distance",
    "bbox_diag_bin": "box diagonal",
    "face_visibility": "sides in sight:",
}
SELF_NAMED = ("class", "condition", "slice", "class_group", "cut_status")


def subset_name(kind: str, name: str) -> str:
    if kind == "benchmark":
        return name.replace("/", ", ")
    if kind in SELF_NAMED and (kind, name) != ("cut_status", "unknown"):
        return value_title(kind, name)
    if kind in ("range", "distance_bin", "bbox_diag_bin"):
        name = bucket_title(name)
    return f"{WITH_KIND.get(kind, kind.replace('_', ' '))} {value_title(kind, name)}"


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
