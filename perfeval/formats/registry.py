"""Every format of labels and of predictions. A new one is its reader and an entry here.

The command line needs the names, so this imports nothing heavy: an entry names its functions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from perfeval.core.errors import InputError, listing
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.formats.plugins import LABELS, PREDICTIONS, Plugin, plugins

if TYPE_CHECKING:
    from perfeval.core.dataset import Dataset
    from perfeval.formats.prediction_source import Found, PredictionSource


# Keys of `data` that most formats settle for themselves.
OPTIONS = ("box_frame", "box_origin", "fps")
PRESETS = ("auto", "nuscenes_mini")  # what `data=` takes besides the formats


@dataclass(frozen=True)
class Format:
    """A format of labels: what `data=<name>` reads."""

    read: Callable[[Path, SourceSettings, str], "Dataset"]  # from the root, and for a split
    has_splits: bool = True  # without them it is one set, whose split is `all`
    has_class_ids: bool = False  # so that ids in predictions need no prediction_classes
    has_json_labels: bool = False  # which data.labels may name
    names_by_split: bool = False  # whether frames' names and ids may recur in another split
    root_variable: str | None = None  # of the environment, for where data.root is not given
    generate: Callable[[DataSettings, str], Path] | None = None  # makes the root of a split
    recognises: Callable[[Path, DataSettings], bool] | None = None  # a root, for `data=auto`
    options: tuple[str, ...] = ()  # those of OPTIONS that it heeds

    @property
    def default_split(self) -> str:
        return "val" if self.has_splits else "all"


@dataclass(frozen=True)
class PredictionFormat:
    """What `predictions=<file or folder>` reads."""

    recognises: Callable[[Path], bool]
    read: Callable[["PredictionSource"], "Found"]
    box_layout: str | None = None  # how it writes a 2D box: the advice for a bad one


def lazy(name: str) -> Callable[..., Any]:
    """The function `module:function` under perfeval.formats, imported when it is called."""
    return lambda *arguments: resolve_name(f"{__package__}.{name}")(*arguments)


TABLE_BOXES = "x1, y1, x2, y2 in pixels of the full image, not shares of it or x, y, w, h"
KITTI_BOXES = "left, top, right and bottom in pixels of the full image"
COCO_BOXES = "bbox as x, y, width, height in pixels of the full image"
SCALABEL_BOXES = "box2d as x1, y1, x2, y2 in pixels of the full image"
YOLO_BOXES = "the centre, width and height as shares of the image"

LABEL_FORMATS = {
    "demo": Format(
        lazy("generated.labels:read_generated"), generate=lazy("generated.writer:ensure_generated")
    ),
    "nuscenes": Format(
        lazy("nuscenes.labels:read_nuscenes"),
        root_variable="NUSCENES",
        recognises=lazy("recognition:holds_nuscenes"),
    ),
    "kitti": Format(lazy("kitti.labels:read_objects"), recognises=lazy("recognition:holds_kitti")),
    "kitti_tracking": Format(
        lazy("kitti.labels:read_sequences"),
        has_splits=False,
        recognises=lazy("recognition:holds_kitti_tracking"),
    ),
    "yolo": Format(
        lazy("yolo.labels:read_yolo"),
        has_class_ids=True,
        names_by_split=True,
        recognises=lazy("recognition:holds_yolo"),
    ),
    "table": Format(
        lazy("table.labels:read_table_dataset"),
        recognises=lazy("recognition:holds_table"),
        options=("box_frame", "box_origin"),
    ),
    "coco": Format(
        lazy("coco.labels:read_coco"),
        has_class_ids=True,
        has_json_labels=True,
        names_by_split=True,
        recognises=lazy("coco.labels:holds_coco"),
        options=("fps",),
    ),
    "bdd100k": Format(
        lazy("bdd100k.labels:read_bdd100k"),
        has_json_labels=True,
        names_by_split=True,
        recognises=lazy("bdd100k.labels:holds_bdd100k"),
        options=("fps",),
    ),
}

# From the general to the particular: the last that recognises a path reads it.
PREDICTION_FORMATS = {
    "table": PredictionFormat(Path.is_file, lazy("table.predictions:read"), TABLE_BOXES),
    "coco": PredictionFormat(
        lazy("coco.predictions:recognises"), lazy("coco.predictions:read"), COCO_BOXES
    ),
    "nuscenes": PredictionFormat(
        lazy("nuscenes.predictions:recognises"), lazy("nuscenes.predictions:read")
    ),
    "coco_annotations": PredictionFormat(
        lazy("coco.annotations:is_annotation_file"),
        lazy("coco.scored_annotations:read"),
        COCO_BOXES,
    ),
    "bdd100k": PredictionFormat(
        lazy("bdd100k.predictions:recognises"), lazy("bdd100k.predictions:read"), SCALABEL_BOXES
    ),
    "yolo": PredictionFormat(
        lazy("yolo.predictions:recognises"), lazy("yolo.predictions:read"), YOLO_BOXES
    ),
    "kitti": PredictionFormat(
        lazy("kitti.predictions:recognises"), lazy("kitti.predictions:read"), KITTI_BOXES
    ),
}


def label_formats() -> dict[str, Format]:
    """The built-in ones, and those of other packages."""
    found = plugins(LABELS, (*LABEL_FORMATS, *PRESETS))
    return LABEL_FORMATS | {name: _as_label_format(plugin) for name, plugin in found.items()}


def _as_label_format(plugin: Plugin) -> Format:
    return Format(
        partial(lazy("plugin_tables:read_labels"), plugin),
        recognises=lambda root, _: plugin.recognises(root),
    )


def label_format(name: str) -> Format:
    if entry := LABEL_FORMATS.get(name) or label_formats().get(name):
        return entry
    raise InputError(
        f"data.name={name} is not one of {listing(label_formats())}. If another package brings"
        " that format, install it."
    )


def prediction_format(path: Path) -> PredictionFormat:
    read = lazy("plugin_tables:read_predictions")
    formats = PREDICTION_FORMATS | {
        name: PredictionFormat(plugin.recognises, partial(read, plugin), TABLE_BOXES)
        for name, plugin in plugins(PREDICTIONS, tuple(PREDICTION_FORMATS)).items()
    }
    for entry in reversed(formats.values()):
        if entry.recognises(path):
            return entry
    raise InputError(
        f"predictions: {path} has no results in any of the formats {listing(formats)}."
        " Name their file or folder."
    )
