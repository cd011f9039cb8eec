"""The device that a model runs on, and its precision there."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from ultralytics.nn.autobackend import AutoBackend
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


def hold_precision(backend: AutoBackend, path: Path, precision: str | None) -> None:
    """Left alone, OpenVINO computes in BF16 on a CPU that has it, and does not say so."""
    if backend.format != "openvino":
        return
    runner, hint = backend.backend, "bf16" if precision == "bf16" else "f32"
    config = runner.compile_model.keywords["config"] | {"INFERENCE_PRECISION_HINT": hint}
    runner.compile_model = partial(runner.compile_model, config=config)
    graph = path if path.is_file() else next(path.glob("*.xml"))
    runner.ov_compiled_model = runner.compile_model(str(graph))


def has_bf16() -> bool:
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
