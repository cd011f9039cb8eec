"""Models with random weights, and perfeval's boxes beside those of the model's own library."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

import perfeval.inference.ultralytics  # noqa: F401  It keeps that library offline.
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
from perfeval.pipeline.inputs import prepare
from tests.support import BOX, TINY_DEMO

NAMES = {1: "pedestrian", 0: "car", 2: "bus"}  # as a data.yaml may order them
HEAD_ARGUMENTS = {
    "Detect": [],
    "Segment": [43, 16],  # as many more channels as mono3d has
    "Pose": [[5, 3]],
    "OBB": [1],
    "RTDETRDecoder": [32, 20, 2, 2, 1, 32],
}


def network(head, width=32, **architecture):
    from ultralytics.nn import tasks

    kinds = {
        "Detect": tasks.DetectionModel,
        "Segment": tasks.SegmentationModel,
        "Pose": tasks.PoseModel,
        "OBB": tasks.OBBModel,
        "RTDETRDecoder": tasks.RTDETRDetectionModel,
    }
    architecture |= {
        "nc": len(NAMES),
        "reg_max": 2,
        "kpt_shape": [5, 3],
        "backbone": [[-1, 1, "Conv", [width, 3, 2]] for _ in range(5)],
        "head": [
            [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
            [[2, 5], 1, head, ["nc", *HEAD_ARGUMENTS[head]]],
        ],
    }
    torch.manual_seed(0)
    model = kinds[head](architecture, ch=architecture.get("channels", 3), verbose=False)
    model.names = NAMES
    if head == "Segment":  # `predict` drops a box whose mask is empty, which `val` does not
        model.model[-1].proto.cv3.bn.bias.data[:] = 10
        for branch in model.model[-1].cv4:
            branch[-1].bias.data[:] = 10
    return enliven(model, "6.cv3.", "_cv3.", "score_head")


def enliven(model, *class_layers):
    """Fresh weights give every image, and every place in it, nearly the same output."""
    for name, values in model.named_parameters():
        if values.ndim > 1 and ".dfl." not in name:
            torch.nn.init.kaiming_normal_(values)
        elif name.endswith("bias") and any(part in name for part in class_layers):
            torch.nn.init.zeros_(values)
    return model.eval()


def checkpoint(head, imgsz=96, name="tiny.pt", **architecture):
    path = Path(name).absolute()
    arguments = {"imgsz": imgsz, "task": "detect" if head == "RTDETRDecoder" else head.lower()}
    torch.save({"model": network(head, **architecture), "train_args": arguments}, path)
    return path


def first_image():
    return Image.open(load_dataset(configured(*TINY_DEMO)).frames["image_path"].iloc[0])


def predictions_of(ckpt, *overrides):
    config = configured(*TINY_DEMO, "roi=whole", "device=cpu", f"ckpt={ckpt}", *overrides)
    return prepare(config).predictions


def assert_same_boxes(predictions, boxes, scores, names):
    """In the first frame. perfeval clips boxes to the image, and drops those outside it."""
    rows = predictions.rows
    rows = rows[rows["frame_name"] == predictions.origin.frames[0]]
    boxes = np.clip(np.asarray(boxes), 0, first_image().size * 2)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert len(rows) == inside.sum() >= 5
    # Nearly equal scores may come in either order.
    agree = (
        (np.abs(rows[BOX].to_numpy()[:, None] - boxes[inside]).max(axis=2) < 0.1)
        & (np.abs(rows[["confidence"]].to_numpy() - np.asarray(scores)[inside]) < 1e-3)
        & (rows[["cls_name"]].to_numpy() == np.array(names)[inside])
    )
    assert agree.any(axis=0).all()
    assert agree.any(axis=1).all()
    assert predictions.account.kept("predictions", "rows") == len(predictions.rows)
