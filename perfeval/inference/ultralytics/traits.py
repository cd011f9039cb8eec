"""How a checkpoint or an export has to be run. Reading that takes no device and no runtime."""

from ast import literal_eval
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from ultralytics.nn.autobackend import check_class_names
from ultralytics.nn.backends.base import BaseBackend
from ultralytics.nn.modules import RTDETRDecoder
from ultralytics.nn.tasks import DetectionModel

from perfeval.core.cards import TRAINING_ATTRIBUTE, Card, read_training
from perfeval.core.errors import InputError, first_line
from perfeval.core.installing import require_extra
from perfeval.inference.letterbox import whole_strides_px
from perfeval.inference.options import USUAL_IMGSZ
from perfeval.inference.ultralytics.description import description_in
from perfeval.inference.ultralytics.weights import (
    EDGE_DEPTH_ATTRIBUTE,
    IMGSZ_ATTRIBUTE,
    PRIOR_ATTRIBUTE,
    VOTES_ATTRIBUTE,
    load_network,
    task_of,
)

TASKS_WITH_BOXES = ("detect", "segment", "pose", "obb")
EXPORT_AGAIN = "Export it again with Ultralytics, or run it as detector=."

Size = tuple[int, int]  # width and height


@dataclass(frozen=True)
class Traits:
    card: Card  # without a name and a hash
    task: str
    is_rtdetr: bool
    fixed: bool  # it takes one input size only
    prior: dict[str, Any] | None = None  # mono3d's, as plain data
    edge_depth: str = "z"  # mono3d's; a file that does not say is of format 1
    votes: bool = False  # mono3d's
    precision: str | None = None  # what perfeval exported it for


def network_or_export(path: Path) -> DetectionModel | Path:
    return load_network(path) if path.suffix.lower() == ".pt" else path


def traits_of(model: DetectionModel | Path, imgsz: int | None) -> Traits:
    """`imgsz` is the user's, if there is one."""
    if isinstance(model, Path):
        return _of_export(model, imgsz)
    task, is_rtdetr = task_of(model), isinstance(model.model[-1], RTDETRDecoder)
    trained_px = _size(getattr(model, IMGSZ_ATTRIBUTE, None))
    card = _card(model.names, task, is_rtdetr, _size(imgsz) or trained_px)
    training = read_training(getattr(model, TRAINING_ATTRIBUTE, None), "the checkpoint")
    card = msgspec.structs.replace(card, training=training)
    prior = getattr(model, PRIOR_ATTRIBUTE, None)
    edge_depth = getattr(model, EDGE_DEPTH_ATTRIBUTE, "z")
    votes = getattr(model, VOTES_ATTRIBUTE, False)
    return Traits(card, task, is_rtdetr, False, prior, edge_depth, votes)


def _of_export(path: Path, imgsz: int | None) -> Traits:
    graph = _onnx_graph(path) if path.suffix.lower() == ".onnx" else None
    metadata = BaseBackend.read_metadata(path)
    described = description_in(metadata, path)
    names, arguments, exported_at = (
        _value(metadata, key, path) for key in ("names", "args", "imgsz")
    )
    if not names:
        raise InputError(
            f"ckpt: {path} is no .pt, and no export that names its classes. {EXPORT_AGAIN}"
        )
    task = metadata.get("task", "detect")
    if task not in TASKS_WITH_BOXES:
        raise InputError(f"ckpt: {path} is for the task {task}. Give a detector.")
    if "head" not in metadata and "detr" in metadata.get("description", "").lower():
        raise InputError(
            f"ckpt: {path} is an RT-DETR export that does not say how its output is laid out."
            f" {EXPORT_AGAIN}"
        )
    arguments = arguments or {}
    exported_px, fixed = _size(exported_at), not arguments.get("dynamic")
    if graph is not None:
        sides_px = [side.dim_value for side in graph.input[0].type.tensor_type.shape.dim[2:]]
        fixed = len(sides_px) == 2 and all(sides_px)
        exported_px = _size(sides_px) if fixed else exported_px
    if described and not fixed:  # Ultralytics rounds it up to the stride
        exported_px = described.input_px
    is_rtdetr = metadata.get("head") == RTDETRDecoder.__name__
    asked_px = _size(imgsz)
    input_px = (exported_px or asked_px) if fixed else (asked_px or exported_px)
    card = _card(names, task, is_rtdetr, input_px)
    if input_px and asked_px and input_px != asked_px:
        card.doubts.append(
            f"takes only {input_px[0]} x {input_px[1]}, so imgsz={imgsz} has no effect."
            " Export it again at that size."
        )
    if arguments.get("nms"):
        floor = arguments.get("conf") if graph is None else _score_floor(graph)
        card = msgspec.structs.replace(card, has_nms=True, score_floor=floor)
    if described is None:
        return Traits(card, task, is_rtdetr, fixed)
    card = msgspec.structs.replace(card, training=described.training)
    of_mono3d = described.prior, described.edge_depth, described.votes
    return Traits(card, task, is_rtdetr, fixed, *of_mono3d, described.precision)


def _card(names: Any, task: str, is_rtdetr: bool, input_px: Size | None) -> Card:
    doubts = []
    if input_px is None:
        input_px = USUAL_IMGSZ, USUAL_IMGSZ
        doubts.append(
            f"does not say what size it was trained at, and is run at {USUAL_IMGSZ}. Give imgsz."
        )
    if is_rtdetr:  # it is stretched, and so has no padding to fill the last stride
        input_px = whole_strides_px(input_px[0]), whole_strides_px(input_px[1])
    if task == "obb":
        doubts.append(
            "gives rotated boxes, and the upright box around each one is scored."
            " Labels that are tighter than that need a detector of upright boxes."
        )
    classes = [name for _, name in sorted(check_class_names(names).items())]
    return Card("", None, classes, input_px=input_px, doubts=doubts)


def _size(imgsz: int | list[int] | None) -> Size | None:
    """Ultralytics gives one side, or the height and the width."""
    if not imgsz:
        return None
    height, width = np.broadcast_to(imgsz, 2)
    return int(width), int(height)


def _value(metadata: dict[str, Any], key: str, path: Path) -> Any:
    """ONNX keeps each as text."""
    value = metadata.get(key)
    try:
        return literal_eval(value) if isinstance(value, str) else value
    except (SyntaxError, ValueError) as error:
        raise InputError(f"ckpt: the {key} in {path} cannot be read. {EXPORT_AGAIN}") from error


def _onnx_graph(path: Path) -> Any:
    require_extra("onnx", "onnx", f"ckpt={path}")
    import onnx

    try:
        graph = onnx.load(path, load_external_data=False).graph
    except Exception as error:  # protobuf's come through as they are
        raise InputError(
            f"ckpt: {path} cannot be loaded: {first_line(error)} Copy it again."
        ) from error
    if not graph.input:
        raise InputError(f"ckpt: {path} is empty. Copy it again.")
    return graph


def _score_floor(graph: Any) -> float | None:
    """The metadata lacks the export's `conf`. The graph has it, as the one `score > number`."""
    from onnx.numpy_helper import to_array

    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    compared = [node.input[1] for node in graph.node if node.op_type == "Greater"]
    bounds = [to_array(constants[name]) for name in compared if name in constants]
    # Through its shortest text, so that a float32 0.1 is not above conf=0.1.
    floors = {float(str(b.flat[0])) for b in bounds if b.size == 1 and b.dtype.kind == "f"}
    return floors.pop() if len(floors) == 1 else None
