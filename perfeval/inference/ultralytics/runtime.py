"""The device that a model runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from ultralytics.utils.torch_utils import select_device

from perfeval.core.errors import InputError


@contextmanager
def same_threads() -> Iterator[None]:
    """Whenever Ultralytics picks a device it leaves a core idle: half of a small machine."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@same_threads()
def torch_device(name: str | None) -> torch.device:
    try:
        device: torch.device = select_device(name or "", verbose=False)
    except ValueError as error:
        raise InputError(
            f"device={name} is not available here. Use device=cpu, or a GPU's number."
        ) from error
    return device
