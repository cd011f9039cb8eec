"""A confidence threshold for each class, in place of `conf`."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import floats, ints
from perfeval.core.taxonomy import Taxonomy

FORMAT_VERSION = 1


class Choice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How thresholds were chosen, so that a run can tell if it scores the same frames."""

    operating_point: str
    model: str  # with the start of its hash, if it has one
    matching: str
    family: str
    scenes: list[str]


class Thresholds(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    classes: dict[str, float] = {}  # for every view
    views: dict[str, dict[str, float]] = {}  # these go before `classes`
    chosen: Choice | None = None

    def of_view(self, name: str) -> dict[str, float]:
        return self.classes | self.views.get(name, {})


def conf_by_class(class_conf: Mapping[str, float], conf: float, taxonomy: Taxonomy) -> Floats:
    """By `cls_id`."""
    return np.array([class_conf.get(name, conf) for name in taxonomy.classes], float)


def reaching(detections: pd.DataFrame, by_class: Floats) -> Mask:
    """Those that reach their class's threshold. One without a class reaches none."""
    needed = np.append(by_class, np.inf)[ints(detections, "cls_id")]
    return floats(detections, "confidence") >= needed
