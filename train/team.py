"""The processes that train one network together, each on a device of its own."""

import multiprocessing
import os
import pickle
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import Tensor, distributed
from torch.multiprocessing.spawn import ProcessExitedException, spawn
from ultralytics.utils.torch_utils import parse_device

from perfeval.core.errors import InputError, StorageError
from perfeval.core.settings.commands import TrainConfig
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.io.console import show_log

# The others wait while the leader validates. A member that dies ends them all at once.
LONGEST_WAIT = timedelta(hours=24)


@dataclass(frozen=True)
class Member:
    device: torch.device
    rank: int = 0
    team_size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone validates, saves and logs."""
        return self.rank == 0

    def total(self, values: Tensor | float) -> Tensor:
        """The sum over the team, without a gradient. Every member must ask, in the same order."""
        summed = torch.as_tensor(values, dtype=torch.float32, device=self.device).detach().clone()
        if self.team_size > 1:
            distributed.all_reduce(summed)
        return summed


def training_devices(config: TrainConfig) -> list[torch.device]:
    first, processes = torch_device(config.device), config.mono3d.cpu_processes
    if first.type == "cpu":
        devices = [first] * processes
    elif processes > 1:
        raise InputError(
            f"mono3d.cpu_processes={processes} needs device=cpu. List GPUs as in device=0,1."
        )
    elif first.type == "cuda" and len(numbers := parse_device(config.device or "").split(",")) > 1:
        devices = [torch.device("cuda", int(number)) for number in numbers]
    else:
        devices = [first]
    if first.type == "cuda" and len(set(devices)) < len(devices):
        raise InputError(f"device={config.device} names a GPU twice. Name each once.")
    if config.batch < len(devices):
        raise InputError(
            f"batch={config.batch} is shared by {len(devices)} devices, and leaves one of them"
            " nothing. Raise it."
        )
    return devices


def work_together(devices: list[torch.device], work: Callable[[Member], None]) -> None:
    if len(devices) == 1:
        work(Member(devices[0]))
        return
    threads = max(torch.get_num_threads() // len(devices), 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # As a file: handed to `spawn`, tensors would be shared, and each member needs its own.
        (folder / "work").write_bytes(cloudpickle.dumps(work))
        try:
            _run_members(devices, threads, folder)
        except Exception as error:
            # Its partners fail too, and may be noticed first.
            for refusal in sorted(folder.glob("*.refusal")):
                raise pickle.loads(refusal.read_bytes()) from None
            if not isinstance(error, ProcessExitedException):
                raise
            raise InputError(
                f"A training process was ended from outside ({error}). If memory ran out, start"
                " again with a lower batch or fewer workers. Otherwise go on with resume=."
            ) from error


def _run_members(devices: list[torch.device], threads: int, folder: Path) -> None:
    team = spawn(_join, (devices, threads, folder), len(devices), join=False)
    try:
        while not team.join():
            pass
    finally:
        # A signal may reach this process alone. Python would then wait at its exit while they
        # train to the end.
        for process in team.processes:
            process.kill()
        for process in team.processes:
            process.join()


def _join(rank: int, devices: list[torch.device], threads: int, folder: Path) -> None:
    threading.Thread(
        target=_exit_with, args=[multiprocessing.parent_process()], daemon=True
    ).start()
    member = Member(devices[rank], rank, len(devices))
    torch.set_num_threads(threads)
    if member.leads:
        show_log()
    if on_gpu := member.device.type == "cuda":
        torch.cuda.set_device(member.device)
    distributed.init_process_group(
        "nccl" if on_gpu else "gloo",
        store=distributed.FileStore(str(folder / "meeting"), len(devices)),
        timeout=LONGEST_WAIT,
        world_size=len(devices),
        rank=rank,
    )
    try:
        pickle.loads((folder / "work").read_bytes())(member)
    except (InputError, StorageError, OSError) as error:
        (written := folder / str(rank)).write_bytes(pickle.dumps(error))
        written.rename(written.with_suffix(".refusal"))
        raise
    distributed.destroy_process_group()


def _exit_with(parent: Any) -> None:
    """A killed training must not go on writing into the folder that `resume` takes up."""
    parent.join()
    os._exit(1)
