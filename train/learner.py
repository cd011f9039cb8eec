"""One member's network and optimizer, and a step of the two."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from perfeval.core.settings.mono3d import Mono3DSettings
from perfeval.inference import mono3d_codec as codec
from perfeval.inference.ultralytics.mono3d import Mono3DModel

from .batches import Batch, collate
from .losses import Mono3DLoss
from .samples import Sample
from .team import Member

MAX_GRADIENT_NORM = 10.0
BLANK = Sample(
    np.zeros((64, 64, 3), np.uint8),
    np.zeros(0, int),
    np.zeros((0, 4)),
    np.zeros((0, codec.CHANNELS)),
)


def is_mixed(precision: str, device: torch.device) -> bool:
    """Emulated, bfloat16 is slower than float32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def _up_to_stride(network: Mono3DModel, stride: int) -> set[torch.nn.Parameter]:
    """The weights of the backbone's layers whose output is at least that fine."""
    found: set[torch.nn.Parameter] = set()
    if not stride:
        return found
    image = torch.zeros(1, 3, 64, 64)

    def note(layer: torch.nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and output.shape[-1] * stride >= image.shape[-1]:
            found.update(layer.parameters(recurse=False))

    backbone = network.model[: len(network.yaml["backbone"])]
    hooks = [layer.register_forward_hook(note) for layer in backbone.modules()]
    was_training = network.training
    with torch.no_grad():
        network.eval()(image)
    network.train(was_training)
    for hook in hooks:
        hook.remove()
    return found


class Learner:
    def __init__(self, network: Mono3DModel, settings: Mono3DSettings, member: Member) -> None:
        frozen = _up_to_stride(network, settings.frozen_stride)
        for name, values in network.named_parameters():
            values.requires_grad = ".dfl." not in name and values not in frozen
        self.member = member
        self.mixed = is_mixed(settings.precision, member.device)
        self.network: Any = network.to(member.device, memory_format=torch.channels_last)
        self.forward = DistributedDataParallel(network) if member.team_size > 1 else network
        self.loss = Mono3DLoss(network, settings.loss, member.total)
        backbone = set(network.model[: len(network.yaml["backbone"])].parameters())
        groups = defaultdict(list)
        for values in network.parameters():
            share = settings.backbone_lr_share if values in backbone else 1.0
            groups[values.ndim <= 1, share].append(values)
        self.lr_shares = [share for _, share in groups]
        self.optimizer = torch.optim.AdamW(
            [
                {"params": part, "weight_decay": 0.0 if is_vector else settings.weight_decay}
                for (is_vector, _), part in groups.items()
            ],
            settings.lr,
            fused=True,
        )

    def set_lr(self, lr: float) -> None:
        for group, share in zip(self.optimizer.param_groups, self.lr_shares, strict=True):
            group["lr"] = lr * share

    def step(self, share: Batch | None) -> dict[str, torch.Tensor]:
        """This member's part of each loss. Raises FloatingPointError before it harms a weight."""
        losses = self.backward(share)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        if not norm.isfinite():
            raise FloatingPointError
        self.optimizer.step()
        return losses

    def backward(self, share: Batch | None) -> dict[str, torch.Tensor]:
        """Leaves the gradient of the whole batch in every member's network."""
        if share is not None:
            return self._backward(share, 1.0)
        # It still has to meet the others, so it takes a blank that counts for nothing.
        blank = collate([BLANK])
        assert blank is not None
        modules = self.network.modules()
        norms = [
            each for each in modules if isinstance(each, torch.nn.BatchNorm2d) and each.training
        ]
        for norm in norms:
            norm.eval()
        losses = self._backward(blank, 0.0)
        for norm in norms:
            norm.train()
        return losses

    def _backward(self, batch: Batch, weight: float) -> dict[str, torch.Tensor]:
        device = self.member.device
        batch = {key: values.to(device, non_blocking=True) for key, values in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed):
            outputs = self.forward(batch["img"].permute(0, 3, 1, 2) / 255)
        # The loss places anchors in the features' precision, which must hold every pixel.
        outputs["feats"] = [features[:, :1].float() for features in outputs["feats"]]
        losses = {name: weight * loss for name, loss in self.loss(outputs, batch).items()}
        self.optimizer.zero_grad()
        # DistributedDataParallel averages the gradients, and these parts are to be added.
        (self.member.team_size * torch.stack(list(losses.values())).sum()).backward()
        return {name: loss.detach() for name, loss in losses.items()}
