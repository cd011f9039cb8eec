"""Static INT8 quantisation of an ONNX graph, by ONNX Runtime's tools."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

# ONNX Runtime stays in integers only if all that lies between two convolutions is quantised too.
BETWEEN_CONVOLUTIONS = ["Sigmoid", "Mul", "Add", "Concat", "Split", "MaxPool", "Resize"]


class _Reader(CalibrationDataReader):
    def __init__(self, name: str, images: Iterable[NDArray[np.float32]]) -> None:
        self.feeds = ({name: image} for image in images)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def quantise(
    source: Path, target: Path, images: Iterable[NDArray[np.float32]], *, only_inputs: bool
) -> None:
    """Each range is from the least to the most that `images` give.

    `only_inputs` rounds just what enters a convolution. That is closer to the checkpoint, and
    OpenVINO fuses what lies between.
    """
    graph = onnx.load(source).graph
    fused = {"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False}
    with _without_advice():
        quantize_static(
            source,
            target,
            _Reader(graph.input[0].name, images),
            op_types_to_quantize=["Conv"] if only_inputs else ["Conv", *BETWEEN_CONVOLUTIONS],
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=last_layers(graph),
            extra_options=fused if only_inputs else {},
        )


@contextmanager
def _without_advice() -> Iterator[None]:
    """It asks on the root logger for a simplified graph, which it has got."""
    root, handler = logging.getLogger(), logging.NullHandler()

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    root.addHandler(handler)  # without one, `logging.warning` would add its own for good
    root.addFilter(is_error)
    try:
        yield
    finally:
        root.removeFilter(is_error)
        root.removeHandler(handler)


def last_layers(graph: Any) -> list[str]:
    """The last learnt convolution of each branch, and all that follows it.

    One scale cannot hold pixels, scores and log depths together, and a step in log depth is metres.
    """
    makers = {name: node for node in graph.node for name in node.output}
    found: dict[str, None] = {}
    waiting = [output.name for output in graph.output]
    while waiting:
        node = makers.get(waiting.pop())
        if node is None or node.name in found:
            continue
        found[node.name] = None
        is_learnt = node.op_type == "Conv" and "/dfl/" not in node.name
        if not is_learnt and node.op_type != "Shape":  # the anchors read only the features' sizes
            waiting += node.input
    return list(found)
