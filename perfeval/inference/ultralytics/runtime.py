"""The device that a model runs on."""

import torch
from ultralytics.utils.torch_utils import select_device

from perfeval.core.errors import InputError


def torch_device(name: str | None) -> torch.device:
    threads = torch.get_num_threads()
    try:
        device: torch.device = select_device(name or "", verbose=False)
    except ValueError as error:
        raise InputError(
            f"device={name} is not available here. Use device=cpu, or a GPU's number."
        ) from error
    torch.set_num_threads(threads)  # it leaves a core idle, which is half of a small machine
    return device
