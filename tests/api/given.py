"""The DataFrames that the API's tests give."""

from tests.support import CAMERA, random_drive

WORDS = (
    *("roi=whole", "match=none", "findings=0"),
    *("visuals.enabled=false", "bootstrap.resamples=50"),
)


def tables():
    frames, labels, predictions = random_drive(0, scenes=12, frames_per_scene=1, classes=["car"])
    flat = ["frame_name", "cls_name", "x1", "y1", "x2", "y2"]
    return {
        "frames": frames.assign(**CAMERA),
        "labels": labels[flat],
        "predictions": predictions[[*flat, "confidence"]],
    }
