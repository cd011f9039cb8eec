"""How mono3d is trained."""

from dataclasses import dataclass

from perfeval.core.settings.keys import (
    NOT_NEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    ZERO_TO_ONE,
    Rule,
    key,
    named,
    one_of,
)

PIECE_SIZE = Rule(
    "[width,height] in multiples of 32",
    lambda size: len(size) in (0, 2) and all(side > 0 and side % 32 == 0 for side in size),
)
LOSS_WEIGHTS = {
    "center": 2.0,
    "depth": 0.25,
    "size": 3.0,
    "axis": 2.0,
    "heading": 1.0,
    "visibility": 0.5,
    "edge": 4.0,
}


@dataclass(frozen=True)
class Mono3DSettings:
    lr: float = key(0.001, POSITIVE)
    backbone_lr_share: float = key(1.0, ZERO_TO_ONE)  # less keeps what a backbone already knows
    frozen_stride: int = key(0, NOT_NEGATIVE)  # layers up to this stride are not trained
    weight_decay: float = key(0.02, NOT_NEGATIVE)
    loss: dict[str, float] = key(LOSS_WEIGHTS, named(LOSS_WEIGHTS, NOT_NEGATIVE))
    average_steps: int = key(2000, POSITIVE)  # the most that the saved weights are a mean of
    zoom: float = key(1.3, POSITIVE)  # windows are up to this many times larger or smaller
    shift: float = key(0.1, ZERO_TO_ONE)  # and move by up to this share of their size
    flip: float = key(0.5, ZERO_TO_ONE)
    colour: float = key(0.3, NOT_NEGATIVE)
    piece_px: list[int] | None = key(None, PIECE_SIZE)  # train on pieces: faster on a CPU
    background_share: float = key(0.0, ZERO_TO_ONE)  # of the pieces lie anywhere, not on an object
    paste: int = key(0, NOT_NEGATIVE)  # up to this many objects of other frames join each sample
    whole_epochs: int = key(1, NOT_NEGATIVE)  # this many last epochs take no pieces and no pasting
    edge_depth: str = key("ray", one_of("ray", "z"))  # what an edge's depths are measured along
    prior: str | None = None  # the root of more labels in the data's format; it needs no images
    val_every: int = key(1, POSITIVE)
    precision: str = key("auto", one_of("auto", "bf16", "fp32"))  # auto: bf16 where it is native
    cpu_processes: int = key(1, ONE_OR_MORE)  # that share each batch; for GPUs, give device=0,1
