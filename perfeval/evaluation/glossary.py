"""What each figure is called where people read it, what it means, and which way is better."""

from dataclasses import dataclass

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class Term:
    title: str
    title_zh: str
    definition: str


TERMS = {
    "map50_2d": Term(
        "mAP50",
        "mAP50",
        "Average precision at IoU 0.5 as in pycocotools, over the classes that have labels.",
    ),
    "map50_95_2d": Term("mAP50-95", "mAP50-95", "The same, averaged over IoU 0.50 to 0.95."),
    "map50_shared": Term(
        "mAP50, shared classes",
        "mAP50（共有类别）",
        "Over the classes that a COCO model knows too.",
    ),
    "map50": Term("AP50", "AP50", "Average precision of this class at IoU 0.5."),
    "map50_95": Term(
        "AP50-95", "AP50-95", "Average precision of this class, averaged over IoU 0.50 to 0.95."
    ),
    "gt_total": Term(
        "Objects", "标注目标数", "Labelled objects that count: in the ROI and not ignored."
    ),
    "recall_2d_at_conf": Term(
        "Recall", "召回率", "The share of objects found at the operating confidence."
    ),
    "precision_2d_at_conf": Term(
        "Precision", "精确率", "The share of detections that are right at the operating confidence."
    ),
    "f1_2d_at_conf": Term(
        "F1", "F1", "The harmonic mean of precision and recall at the operating confidence."
    ),
    "recommended_confidence_2d": Term(
        "Recommended confidence", "推荐置信度阈值", "Where the mean F1 peaks on this very data."
    ),
    "matched_3d": Term(
        "3D matches", "3D 匹配数", "Found objects that have a 3D box on both sides."
    ),
    "yaw_mae_deg": Term(
        "Yaw error (°)",
        "偏航角误差（°）",
        "Mean error of the box's axis. A box turned back to front has none.",
    ),
    "yaw_p90_deg": Term(
        "Yaw error p90 (°)", "偏航角误差 P90（°）", "Nine in ten axis errors are smaller."
    ),
    "heading_flip_rate": Term(
        "Flipped", "朝向反转率", "The share of boxes that point more than 90° the wrong way."
    ),
    "z_abs_mae_m": Term(
        "Depth (z) error (m)",
        "深度（z）误差（m）",
        "Mean error of the facing side's centre, or of the box's. Cut vehicles are left out.",
    ),
    "z_rel_median": Term(
        "Relative depth error",
        "相对深度误差",
        "The median of the depth (z) error over the labelled depth.",
    ),
    "z_bias_m": Term(
        "Depth (z) bias (m)",
        "深度（z）偏差（m）",
        "Mean predicted minus labelled depth. Positive is too far.",
    ),
    "x_abs_mae_m": Term(
        "Lateral (x) error (m)", "横向（x）误差（m）", "Mean sideways error of the same point."
    ),
    "length_mae_m": Term("Length error (m)", "长度误差（m）", "Mean error of the box's length."),
    "yaw_compare_count": Term(
        "Yaws compared",
        "参与对比的目标数",
        "Matches near the camera's axis that have a confident edge.",
    ),
    "direct_regression_yaw_mae_deg": Term(
        "Direct yaw error (°)",
        "直接回归的偏航角误差（°）",
        "Mean error of the regressed yaw on those.",
    ),
    "edge_based_yaw_mae_deg": Term(
        "Edge yaw error (°)",
        "底边推算的偏航角误差（°）",
        "Mean error of the yaw rebuilt from a bottom edge.",
    ),
    "yaw_compare_edge_better_rate": Term(
        "Edge better", "底边推算更准的比例", "The share where the edge gives the smaller yaw error."
    ),
    "length_compare_count": Term(
        "Lengths compared", "参与长度对比的目标数", "Those whose confident edge is a side."
    ),
    "direct_regression_length_mae_m": Term(
        "Direct length error (m)",
        "直接回归的长度误差（m）",
        "Mean error of the regressed length on those.",
    ),
    "side_edge_length_mae_m": Term(
        "Edge length error (m)", "侧边推算的长度误差（m）", "Mean error of the side edge's length."
    ),
    "recall": Term("Recall", "召回率", "The share of objects found at the operating confidence."),
    "precision": Term(
        "Precision", "精确率", "The share of detections that are right at the operating confidence."
    ),
    "recall_agnostic": Term(
        "Recall, any class", "召回率（不分类别）", "Recall when the class need not agree."
    ),
    "precision_agnostic": Term(
        "Precision, any class", "精确率（不分类别）", "Precision when the class need not agree."
    ),
    "ap50": Term("AP50", "AP50", "Over the classes that this slice has."),
    "ap50_common": Term(
        "AP50, common classes",
        "AP50（各切片共有类别）",
        "Over the classes that its sister slices have too, so that they can be compared.",
    ),
    "recall_gap": Term("Recall gap", "召回率差距", "This slice's recall minus the overall one."),
    "map50_from_shared_classes": Term(
        "mAP50 from shared classes",
        "共有类别贡献的 mAP50",
        "The part of mAP50 that the shared classes add.",
    ),
    "map50_from_new_classes": Term(
        "mAP50 from new classes", "新增类别贡献的 mAP50", "The part that the other classes add."
    ),
    "mota": Term(
        "MOTA", "MOTA", "1 minus misses, false positives and identity switches per object."
    ),
    "motp": Term("MOTP", "MOTP", "The mean IoU of the matches."),
    "idf1": Term("IDF1", "IDF1", "F1 when each object may be followed by one track only."),
    "hota": Term(
        "HOTA",
        "HOTA",
        "The geometric mean of detection and association accuracy, over IoU 0.05 to 0.95.",
    ),
    "num_switches": Term(
        "Switches", "身份切换次数", "Times that an object passed to another track."
    ),
    "num_fragmentations": Term(
        "Fragmentations", "轨迹中断次数", "Times that an object was lost and found again."
    ),
    "mostly_tracked": Term(
        "Mostly tracked", "基本跟上的目标数", "Objects followed for at least 80 % of their frames."
    ),
    "mostly_lost": Term(
        "Mostly lost", "基本跟丢的目标数", "Objects followed for less than 20 % of their frames."
    ),
    "num_misses": Term("Misses", "漏检数", "Labelled boxes without a track."),
    "num_false_positives": Term("False positives", "误检数", "Track boxes without a label."),
    "num_objects": Term("Objects", "标注目标数", "Labelled boxes of the moving classes."),
}

HEADLINE_2D = (
    "map50_2d",
    "map50_95_2d",
    "map50_shared",
    "recall_2d_at_conf",
    "precision_2d_at_conf",
)
HEADLINE_3D = (
    "yaw_mae_deg",
    "yaw_p90_deg",
    "heading_flip_rate",
    "z_abs_mae_m",
    "z_rel_median",
    "x_abs_mae_m",
)
HEADLINE = (*HEADLINE_2D, *HEADLINE_3D)
HEADLINE_TRACKING = ("hota", "idf1", "mota", "num_switches")
EDGE_KEYS = (
    "yaw_compare_count",
    "direct_regression_yaw_mae_deg",
    "edge_based_yaw_mae_deg",
    "yaw_compare_edge_better_rate",
    "length_compare_count",
    "direct_regression_length_mae_m",
    "side_edge_length_mae_m",
)


def direction(key: str) -> int:
    """NEITHER for sizes, signed figures, and those at a confidence tuned on the scored data."""
    if key.endswith("_2d") and not key.startswith("map"):
        return NEITHER
    if key.startswith(
        (
            "map",
            "ap50",
            "recall",
            "precision",
            "f1",
            "mot",
            "idf1",
            "hota",
            "mostly_tracked",
            "matched_2d",
        )
    ):
        return HIGHER
    worse = (
        "_mae_",
        "_p90_",
        "_bad_",
        "_flip_",
        "z_rel",
        "false_",
        "num_switches",
        "num_frag",
        "num_misses",
        "mostly_lost",
    )
    return LOWER if any(part in key for part in worse) else NEITHER
