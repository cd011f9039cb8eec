"""Ultralytics' detection loss, and 3D losses on the anchors that it assigns."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from ultralytics.cfg import get_cfg
from ultralytics.utils.loss import v8DetectionLoss

from perfeval.inference import mono3d_codec as codec
from perfeval.inference.ultralytics.mono3d import Mono3DModel

MIN_LOG_SPREAD = -4.0  # about 2 % of the depth; below it the gradient would drown the others


class Mono3DLoss:
    """Of a share of a batch. `total` adds up all shares' counts, so their losses add up too."""

    def __init__(
        self, network: Mono3DModel, weights: dict[str, float], total: Callable[[Tensor], Tensor]
    ) -> None:
        self.weights, self.total = weights, total
        network.args = get_cfg()  # the weights of the 2D losses
        self.flat = v8DetectionLoss(network)
        self.flat.assigner.register_forward_hook(self._note_divisor)

    def _note_divisor(self, _assigner: object, _inputs: object, assigned: list[Tensor]) -> None:
        """Ultralytics divides by the sum of the target scores, and does not return it."""
        _labels, _boxes, scores, *_ = assigned
        self.score_sum = scores.sum()

    def __call__(self, outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = outputs | {key: outputs[key].float() for key in ("boxes", "scores", "solids")}
        (positive, place_in_image, *_), flat, _ = self.flat.get_assigned_targets_and_loss(
            outputs, batch
        )
        flat = flat * self.score_sum.clamp(min=1) / self.total(self.score_sum).clamp(min=1)
        images, anchors = positive.bool().nonzero(as_tuple=True)
        first_of_image = torch.searchsorted(batch["batch_idx"], images.float())
        wanted = batch["solids"][first_of_image + place_in_image[images, anchors].long()]
        known, wanted = wanted.isfinite(), wanted.nan_to_num()
        given = outputs["solids"][images, :, anchors]
        errors, counts = (given - wanted).abs(), self.total(known.sum(0))

        def mean(values: Tensor, channels: slice) -> Tensor:
            return (values * known[:, channels]).sum() / counts[channels].sum().clamp(min=1)

        plain = {
            "center": codec.CENTER,
            "size": codec.SIZE,
            "axis": codec.AXIS,
            "edge": codec.POINTS,
        }
        losses = {name: mean(errors[:, channels], channels) for name, channels in plain.items()}
        # A Laplace likelihood: objects whose depth cannot be told, such as hidden ones, weigh less.
        log_spread = given[:, codec.DEPTH_SPREAD].clamp(min=MIN_LOG_SPREAD)
        losses["depth"] = mean(errors[:, codec.DEPTH] / log_spread.exp() + log_spread, codec.DEPTH)
        # Its length along the true heading is the log-odds of front against rear.
        log_odds = (given * wanted)[:, codec.HEADING].sum(1, keepdim=True)
        losses["heading"] = mean(softplus(-log_odds), codec.HEADING)
        seen = given[:, codec.VISIBILITY], wanted[:, codec.VISIBILITY]
        losses["visibility"] = mean(
            binary_cross_entropy_with_logits(*seen, reduction="none"), codec.VISIBILITY
        )
        weighted = {name: self.weights[name] * loss for name, loss in losses.items()}
        return dict(zip(("box", "cls", "dfl"), flat, strict=True)) | weighted
