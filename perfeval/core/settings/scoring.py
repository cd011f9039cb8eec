"""How detections are matched to labels, and what is measured. docs/metrics.md defines the keys."""

from dataclasses import dataclass

from perfeval.core.errors import listing
from perfeval.core.settings.keys import (
    DISTANCE,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    Rule,
    key,
    one_of,
    require,
)
from perfeval.core.settings.labels import LabelSettings

RESERVED_ROI_NAMES = ("fused", "inputs", "nuscenes", "training", "weights")


@dataclass(frozen=True)
class Roi:
    focus_range_m: float
    scale: float | None = None
    window: list[int] | None = None
    ckpt: str | None = None
    conf: float | None = None


@dataclass(frozen=True)
class RoiSettings:
    roi: dict[str, Roi] = key({}, Rule("at least one ROI", bool))  # conf/roi has the defaults
    conf: float = key(0.25, Rule("a number", lambda conf: conf == conf))

    def __post_init__(self) -> None:
        for name, roi in self.roi.items():
            _check_roi(name, roi)

    def operating_conf(self, roi_name: str) -> float:
        roi_conf = self.roi[roi_name].conf if roi_name in self.roi else None
        return self.conf if roi_conf is None else roi_conf


@dataclass(frozen=True)
class FusionSettings:
    iou: float = 0.5
    border_px: float = 2.0


@dataclass(frozen=True)
class OverlapSettings:
    """Matching in the image."""

    iou: float = key(0.5, SHARE, measure=True)
    # A false positive that overlaps every label less is "background".
    background_iou: float = key(0.1, POSITIVE)
    fused: bool = key(False, measure=True)  # also score the detections of all ROIs merged
    fusion: FusionSettings = key(FusionSettings())
    focus_max_lateral_m: float = 5.0
    focus_max_difficulty: int = 0


@dataclass(frozen=True)
class GroundSettings:
    """Matching in metres: the view `3d`."""

    match: str = key("center", one_of("center", "iou_bev", "iou_3d", "none"), measure=True)
    match_distance_m: float = key(2.0, DISTANCE, measure=True)
    match_distance_share: float = key(0.0, DISTANCE, measure=True)  # of the label's range
    # A false positive further from every label, and not on one in the image, is "background".
    background_distance_m: float = key(4.0, DISTANCE)
    merge_distance_m: float = key(2.0, DISTANCE, measure=True)
    # Two cameras' labels this close are one object, whatever their track ids.
    merge_label_distance_m: float = key(0.1, DISTANCE, measure=True)
    # Without sample tokens, the frames of one instant lie this close in time.
    merge_time_s: float = key(0.05, DISTANCE, measure=True)


@dataclass(frozen=True)
class ErrorSettings:
    """Which 3D errors are bad cases, and where direct and edge yaw are compared."""

    yaw_compare_max_lateral_dist_m: float = key(30.0, POSITIVE, measure=True)
    yaw_compare_max_depth_m: float = 50.0
    compare_tie_tolerance: float = key(1e-6, measure=True)
    yaw_bad_threshold_deg: float = key(5.0, measure=True)
    horizontal_bad_threshold_m: float = key(0.5, measure=True)  # lateral (x)
    vertical_bad_threshold_m: float = key(0.5, measure=True)  # depth (z)
    height_bad_threshold_m: float = key(0.5, measure=True)  # y


@dataclass(frozen=True)
class SliceSettings:
    slices: dict[str, str] = key({})  # conditions on the table of objects, by name
    slice_by: list[str] = key([])  # columns of that table
    slice_bins: int = key(4, Rule("2 or more", lambda count: count >= 2))  # of a column of numbers
    slice_max_values: int = key(50, POSITIVE)  # of any other column


@dataclass(frozen=True)
class BootstrapSettings:
    resamples: int = key(1000, NOT_NEGATIVE)
    level: float = key(0.95, Rule("between 0 and 1", lambda level: 0 < level < 1))
    min_scenes: int = 10  # for a verdict


@dataclass(frozen=True)
class ScoringSettings(
    SliceSettings, ErrorSettings, GroundSettings, OverlapSettings, RoiSettings, LabelSettings
):
    """All that turns labels and predictions into figures. A run stores these."""

    bootstrap: BootstrapSettings = key(BootstrapSettings())


def _check_roi(name: str, roi: Roi) -> None:
    # The name becomes a folder and a part of every metric key.
    plain = name.isascii() and name.isidentifier() and name not in RESERVED_ROI_NAMES
    require(
        plain, "roi", name, f"made of letters, digits and _, and not {listing(RESERVED_ROI_NAMES)}"
    )
    if roi.window is None:
        fits = roi.scale is not None and 0 < roi.scale <= 1
        require(fits, f"roi.{name}.scale", roi.scale, "in (0, 1] unless a window is given")
    else:
        box = roi.window
        fits = len(box) == 4 and box[0] < box[2] and box[1] < box[3]
        require(fits, f"roi.{name}.window", box, "[x1,y1,x2,y2] in pixels, x1 < x2 and y1 < y2")
