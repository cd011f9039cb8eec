"""The network: any YOLO architecture, with its `Detect` head swapped for one that has more."""

from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import initialize_weights

from perfeval.inference import mono3d_codec as codec

MIN_HIDDEN_CHANNELS = 64


class Mono3DHead(Detect):
    log_mean_size_m: Tensor

    def __init__(self, flat: Detect, channels: list[int]) -> None:
        super().__init__(flat.nc, flat.reg_max, ch=channels)
        for name in ("cv2", "cv3", "stride", "f", "i", "type", "np"):
            setattr(self, name, getattr(flat, name))
        hidden = max(MIN_HIDDEN_CHANNELS, channels[0])

        def head(outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(Conv(hidden, hidden, 1), nn.Conv2d(hidden, outputs, 1))
                for _ in channels
            )

        self.shared = nn.ModuleList(
            nn.Sequential(Conv(count, hidden, 1), Conv(hidden, hidden, 3)) for count in channels
        )
        self.box_head = head(codec.BOX_CHANNELS)
        self.edge_head = head(codec.CHANNELS - codec.BOX_CHANNELS)
        self.register_buffer("log_mean_size_m", torch.zeros(flat.nc, 3))

    def forward_head(self, x: list[Tensor], *args: Any, **kwargs: Any) -> dict[str, Any]:
        outputs = super().forward_head(x, *args, **kwargs)
        levels = []
        for level, features in enumerate(x):
            shared = self.shared[level](features)
            both = torch.cat([self.box_head[level](shared), self.edge_head[level](shared)], 1)
            levels.append(both.flatten(2))
        raw = torch.cat(levels, 2)
        # Size is learnt as a ratio to the class mean. Adding the mean here makes exports whole.
        mean = self.log_mean_size_m.T @ outputs["scores"].detach().softmax(1)
        size = codec.SIZE
        solids = torch.cat([raw[:, : size.start], raw[:, size] + mean, raw[:, size.stop :]], 1)
        return {**outputs, "solids": solids}

    def _inference(self, x: dict[str, Tensor]) -> Tensor:
        return torch.cat([super()._inference(x), x["solids"]], 1)


class Mono3DModel(DetectionModel):
    def __init__(self, architecture: dict[str, Any], nc: int, verbose: bool = False) -> None:
        super().__init__({**architecture, "end2end": False}, nc=nc, verbose=verbose)
        flat = self.model[-1]
        self.model[-1] = Mono3DHead(flat, [branch[0].conv.in_channels for branch in flat.cv2])
        initialize_weights(self)
