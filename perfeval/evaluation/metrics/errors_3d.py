"""How far the found objects are off in 3D."""

from collections.abc import Iterator
from dataclasses import replace

from perfeval.evaluation.bad_cases import bad_case_kinds
from perfeval.evaluation.metric import (
    GROUND,
    IMAGE,
    IN_DETAIL,
    LOWER,
    NEITHER,
    Level,
    Metric,
    Statistic,
    Unit,
    count,
    mean,
    quantile,
)
from perfeval.evaluation.resampling import Draws, ratio
from perfeval.evaluation.subsets import Subset, Support

OVERALL_AND_BUCKETS = Level.OVERALL | Level.BUCKET


def _in_both(metric: Metric, title: str, meaning: str) -> Iterator[Metric]:
    """In an image it is along the camera's axes, and on the ground along the line of sight."""
    yield replace(metric, spaces=IMAGE)
    yield replace(metric, spaces=GROUND, title=title, meaning=meaning)


def _bad_cases(
    kind: str, support: Support, count_key: str, rate_key: str, error: str
) -> Iterator[Metric]:
    def bad_count(subset: Subset) -> Draws:
        case, rows = bad_case_kinds(subset.outcomes.settings)[kind], getattr(subset, support)
        return rows.count_among(case.exceeded_by(rows.values(case.column)))

    def bad_rate(subset: Subset) -> Draws:
        return ratio(bad_count(subset), getattr(subset, support).count)

    meaning = f"matches whose {error} error is over its threshold."
    counted, rated = Statistic(bad_count, support), Statistic(bad_rate, support)
    yield Metric(count_key, f"Bad {error} cases", Unit.COUNT, LOWER, f"The {meaning}", counted)
    yield Metric(
        rate_key,
        f"Bad {error} rate",
        Unit.SCORE,
        LOWER,
        f"The share of {meaning}",
        rated,
        swept=True,
    )


DEPTH = Metric(
    "z_abs_mae_m",
    "Depth (z) error",
    Unit.METRES,
    LOWER,
    "Mean error of the facing side's centre, or of the box's. Cut vehicles are left out.",
    mean("placed", "z_abs_m"),
    shown=IN_DETAIL,
    followed=IN_DETAIL,
)
LATERAL = Metric(
    "x_abs_mae_m",
    "Lateral (x) error",
    Unit.METRES,
    LOWER,
    "Mean sideways error of the same point.",
    mean("placed", "x_abs_m"),
    shown=OVERALL_AND_BUCKETS,
)

METRICS = [
    Metric(
        "matched_3d",
        "3D matches",
        Unit.COUNT,
        NEITHER,
        "Found objects that have a 3D box on both sides, and a class with a heading.",
        count("solid"),
    ),
    Metric(
        "matched_pos",
        "Position matches",
        Unit.COUNT,
        NEITHER,
        "Found objects that have a position error.",
        count("placed"),
    ),
    Metric(
        "mean_confidence",
        "Mean confidence",
        Unit.SCORE,
        NEITHER,
        "Of the 3D matches.",
        mean("solid", "confidence"),
    ),
    *_in_both(
        Metric(
            "mean_match_iou",
            "Mean IoU",
            Unit.SCORE,
            NEITHER,
            "The overlap of the 3D matches' 2D boxes.",
            mean("solid", "match_iou"),
        ),
        "Mean IoU",
        "The overlap of the 3D matches' volumes.",
    ),
    Metric(
        "yaw_mae_deg",
        "Yaw error",
        Unit.DEGREES,
        LOWER,
        "Mean error of the box's axis. A box turned back to front has none.",
        mean("solid", "yaw_abs_deg"),
        shown=IN_DETAIL,
        followed=IN_DETAIL,
    ),
    Metric(
        "yaw_p90_deg",
        "Yaw error p90",
        Unit.DEGREES,
        LOWER,
        "Nine in ten axis errors are smaller.",
        quantile("solid", "yaw_abs_deg", 0.9),
        shown=Level.OVERALL,
    ),
    Metric(
        "heading_flip_rate",
        "Flipped",
        Unit.SCORE,
        LOWER,
        "The share of boxes that point more than 90° the wrong way.",
        mean("solid", "heading_flipped"),
        shown=IN_DETAIL,
    ),
    *(
        Metric(
            f"{side}_mae_m",
            f"{side.title()} error",
            Unit.METRES,
            LOWER,
            f"Mean error of the box's {side}.",
            mean("solid", f"{side}_abs_m"),
        )
        for side in ("length", "width", "height")
    ),
    *_in_both(DEPTH, "Depth error", "Mean error of the centre, along the line of sight."),
    *_in_both(
        Metric(
            "z_rel_median",
            "Relative depth error",
            Unit.SCORE,
            LOWER,
            "The median of the depth (z) error over the labelled depth.",
            quantile("placed", "z_rel", 0.5),
            shown=OVERALL_AND_BUCKETS,
        ),
        "Relative depth error",
        "The median of the depth error over the distance from the camera.",
    ),
    *_in_both(LATERAL, "Lateral error", "Mean error of the centre, across the line of sight."),
    Metric(
        "y_abs_mae_m",
        "Elevation error",
        Unit.METRES,
        LOWER,
        "Mean error of the same point, up or down.",
        mean("placed", "y_abs_m"),
    ),
    Metric(
        "center_error_mae_m",
        "Position error",
        Unit.METRES,
        LOWER,
        "Mean distance between the predicted and the labelled point.",
        mean("placed", "center_error_m"),
    ),
    Metric(
        "z_bias_m",
        "Depth bias",
        Unit.METRES,
        NEITHER,
        "Mean predicted minus labelled depth. Positive is too far.",
        mean("placed", "z_signed_m"),
    ),
    Metric(
        "velocity_mae_mps",
        "Velocity error",
        Unit.METRES_PER_SECOND,
        LOWER,
        "Mean length of the difference between the two velocities on the ground.",
        mean("moving", "velocity_error_mps"),
        GROUND,
        shown=Level.OVERALL | Level.CLASS,
        followed=Level.CLASS,
    ),
    # The same two, under the names that they have on a bird's-eye view.
    *(
        replace(metric, key=key, spaces=IMAGE, shown=Level(0), followed=Level(0))
        for metric, key in ((LATERAL, "horizontal_abs_mae_m"), (DEPTH, "vertical_abs_mae_m"))
    ),
    *_bad_cases("yaw", "solid", "yaw_bad_count", "yaw_bad_rate", "yaw"),
    *_bad_cases("horizontal", "placed", "x_bad_count", "horizontal_bad_rate", "lateral"),
    *_bad_cases("vertical", "placed", "z_bad_count", "vertical_bad_rate", "depth"),
    *_bad_cases("height", "placed", "y_bad_count", "y_bad_rate", "elevation"),
]
