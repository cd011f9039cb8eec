"""How detections are matched to labels, and what is measured. docs/metrics.md defines the keys."""

from dataclasses import dataclass, field
from math import ceil

from perfeval.core.errors import listing
from perfeval.core.settings.keys import (
    DISTANCE,
    FINITE,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    ZERO_TO_ONE,
    Rule,
    key,
    one_of,
    require,
)
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.settings.operating import TargetSettings

RESERVED_ROI_NAMES = ("fused", "inputs", "nuscenes", "training", "weights")
MIN_RESAMPLES = 20
EXPORTS = Rule("a list out of kitti, nuscenes", lambda names: set(names) <= {"kitti", "nuscenes"})
AXIS_ERROR = Rule("from 0 to 90", lambda angle_deg: 0 <= angle_deg <= 90)
WINDOW = Rule(
    "[x1,y1,x2,y2] in pixels, with x1 < x2 and y1 < y2, and x2 and y2 above 0",
    lambda box: len(box) == 4 and max(box[0], 0) < box[2] and max(box[1], 0) < box[3],
)


@dataclass(frozen=True)
class Roi:
    focus_range_m: float = field(metadata={"rule": POSITIVE})
    scale: float | None = key(None, SHARE)
    window: list[int] | None = key(None, WINDOW)  # takes the place of scale
    ckpt: str | None = None
    conf: float | None = key(None, FINITE)

    def check_together(self, prefix: str) -> None:
        is_placed = self.scale is not None or self.window is not None
        require(is_placed, f"{prefix}scale", self.scale, "in (0, 1] unless a window is given")


@dataclass(frozen=True)
class RoiSettings:
    roi: dict[str, Roi] = key({}, Rule("at least one ROI", bool))  # conf/roi has the defaults
    conf: float = key(0.25, FINITE)  # scores may be logits

    def check_together(self, prefix: str) -> None:
        for name in self.roi:
            # The name becomes a folder and a part of every metric key.
            require(
                name.isascii() and name.isidentifier() and name not in RESERVED_ROI_NAMES,
                f"{prefix}roi",
                name,
                f"made of letters, digits and _, and not {listing(RESERVED_ROI_NAMES)}",
            )

    def operating_conf(self, roi_name: str) -> float:
        roi_conf = self.roi[roi_name].conf if roi_name in self.roi else None
        return self.conf if roi_conf is None else roi_conf


@dataclass(frozen=True)
class FusionSettings:
    iou: float = key(0.5, ZERO_TO_ONE)
    border_px: float = key(2.0, NOT_NEGATIVE)


@dataclass(frozen=True)
class OverlapSettings:
    """Matching in the image."""

    iou: float = key(0.5, SHARE, measure=True)
    # A false positive that overlaps every label less is "background".
    background_iou: float = key(0.1, SHARE)
    fused: bool = key(False, measure=True)  # also score the detections of all ROIs merged
    fusion: FusionSettings = key(FusionSettings())
    focus_max_lateral_m: float = key(5.0, POSITIVE)
    focus_max_difficulty: int = key(0, NOT_NEGATIVE)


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

    def check_together(self, prefix: str) -> None:
        require(
            self.match != "center" or self.match_distance_m + self.match_distance_share > 0,
            f"{prefix}match_distance_m",
            self.match_distance_m,
            "above 0 where match_distance_share is 0",
        )


@dataclass(frozen=True)
class ErrorSettings:
    """Which 3D errors are bad cases, and where direct and edge yaw are compared."""

    yaw_compare_max_lateral_dist_m: float = key(30.0, POSITIVE, measure=True)
    yaw_compare_max_depth_m: float = key(50.0, POSITIVE)
    compare_tie_tolerance: float = key(1e-6, NOT_NEGATIVE, measure=True)
    yaw_bad_threshold_deg: float = key(5.0, AXIS_ERROR, measure=True)
    horizontal_bad_threshold_m: float = key(0.5, NOT_NEGATIVE, measure=True)  # lateral (x)
    vertical_bad_threshold_m: float = key(0.5, NOT_NEGATIVE, measure=True)  # depth (z)
    height_bad_threshold_m: float = key(0.5, NOT_NEGATIVE, measure=True)  # y


@dataclass(frozen=True)
class PathSettings:
    """What is in the car's path, and what is critical there. docs/path.md defines the keys."""

    half_width_m: float = key(1.5, DISTANCE, measure=True)
    length_m: float = key(50.0, POSITIVE, measure=True)
    ttc_s: float = key(3.0, NOT_NEGATIVE, measure=True)
    near_m: float = key(10.0, DISTANCE, measure=True)
    # False detections this close in consecutive frames are one phantom.
    phantom_distance_m: float = key(3.0, DISTANCE, measure=True)
    max_gap_s: float = key(5.0, POSITIVE, measure=True)  # a longer one is a pause in the recording
    camera: str | None = key(None, measure=True)  # the front one; null: by names and travel
    events_shown: int = key(8, NOT_NEGATIVE)  # in the report, for each view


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
    min_scenes: int = key(10, NOT_NEGATIVE)  # for a verdict

    def check_together(self, prefix: str) -> None:
        # With fewer, not one resample is expected outside the interval.
        least = max(MIN_RESAMPLES, ceil(round(1 / (1 - self.level), 6)))
        require(
            self.resamples == 0 or self.resamples >= least,
            f"{prefix}resamples",
            self.resamples,
            f"0 for no intervals, or {least} or more at {prefix}level={self.level}",
        )


@dataclass(frozen=True)
class BenchmarkSettings:
    official: bool = True  # the scores of the benchmarks that fit the data
    benchmarks: list[str] = key([])  # more of them, by name; a run fails where it cannot give one
    export: list[str] = key([], EXPORTS)  # writes the predictions as that benchmark takes them
    verify: str | None = key(None, one_of("devkit"))  # runs nuScenes' own scoring beside ours


@dataclass(frozen=True)
class ScoringSettings(
    TargetSettings,
    SliceSettings,
    ErrorSettings,
    GroundSettings,
    OverlapSettings,
    RoiSettings,
    LabelSettings,
):
    """All that turns labels and predictions into figures. A run stores these."""

    bootstrap: BootstrapSettings = key(BootstrapSettings())
    path: PathSettings = key(PathSettings())
