"""The nuScenes scores, under the devkit's names."""

from perfeval.evaluation.metric import HIGHER, LOWER, NEITHER, Level, Metric, Unit
from perfeval.evaluation.spaces import Space

METRICS = [
    Metric(*entry, spaces=(Space.NUSCENES,), levels=Level.OVERALL, shown=Level.OVERALL)
    for entry in (
        ("gt_total", "Objects", Unit.COUNT, NEITHER, "Labels that pass the devkit's filters."),
        ("mean_ap", "mAP", Unit.SCORE, HIGHER, "Over centre distances of 0.5, 1, 2 and 4 m."),
        ("nd_score", "NDS", Unit.SCORE, HIGHER, "Half mAP, and half the five errors."),
        ("trans_err", "mATE", Unit.METRES, LOWER, "Translation error."),
        ("scale_err", "mASE", Unit.SCORE, LOWER, "1 minus the IoU of the aligned boxes."),
        ("orient_err", "mAOE", Unit.RADIANS, LOWER, "Orientation error."),
        ("vel_err", "mAVE", Unit.METRES_PER_SECOND, LOWER, "Velocity error."),
        ("attr_err", "mAAE", Unit.SCORE, LOWER, "The share of wrong attributes."),
    )
]
