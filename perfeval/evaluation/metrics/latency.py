"""What `latency` and `export` measure of each engine."""

from functools import partial

from perfeval.evaluation.metric import HIGHER, LOWER, Level, Metric, Unit
from perfeval.evaluation.spaces import Space

TIMED = {
    "": "",
    "preprocess_": "Preprocess",
    "network_": "Network",
    "postprocess_": "Postprocess",
    "all_rois_": "All ROIs",
}
_metric = partial(Metric, spaces=(Space.LATENCY,), levels=Level.OVERALL)

METRICS = [
    *(
        _metric(f"{prefix}{name}_ms", f"{title} {name}".strip(), Unit.MILLISECONDS, LOWER, "")
        for prefix, title in TIMED.items()
        for name in ("mean", "p50", "p99")
    ),
    _metric("fps", "FPS", Unit.RATE, HIGHER, "Crops a second."),
    _metric("all_rois_fps", "All ROIs FPS", Unit.RATE, HIGHER, "Frames a second."),
    _metric("map50_lost", "mAP50 lost", Unit.SCORE, LOWER, "Against PyTorch FP32."),
    _metric("depth_lost_m", "Depth error added", Unit.METRES, LOWER, "Against PyTorch FP32."),
    _metric("yaw_lost_deg", "Yaw error added", Unit.DEGREES, LOWER, "Against PyTorch FP32."),
    _metric("speedup", "Speed-up", Unit.RATE, HIGHER, "PyTorch FP32's mean time over its own."),
    _metric("agreement", "Agreement", Unit.SCORE, HIGHER, "With PyTorch FP32's detections."),
]
