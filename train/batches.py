"""Samples in batches, each of which a team shares."""

import math
from collections.abc import Iterator

import joblib
import numpy as np
import torch

from perfeval.core.errors import InputError
from perfeval.core.geometry.windows import to_center_size
from perfeval.inference.letterbox import PADDING_GREY

from .samples import Sample, Windows
from .team import Member

Batch = dict[str, torch.Tensor]
CORES_PER_WORKER_ON_A_CPU = 8  # the network needs the others


def collate(batch: list[Sample | None]) -> Batch | None:
    """A batch as Ultralytics' loss reads it, with the 3D targets beside it."""
    samples = [sample for sample in batch if sample is not None]
    if not samples:
        return None
    height, width, _ = np.max([sample.image.shape for sample in samples], axis=0)
    images = np.full((len(samples), height, width, 3), PADDING_GREY, np.uint8)
    for padded, sample in zip(images, samples, strict=True):
        padded[: sample.image.shape[0], : sample.image.shape[1]] = sample.image
    boxes = to_center_size(np.concatenate([sample.boxes for sample in samples]))
    columns = {
        "batch_idx": np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        "cls": np.concatenate([sample.cls_ids for sample in samples]),
        "bboxes": boxes / [width, height, width, height],
        "solids": np.concatenate([sample.targets for sample in samples]),
    }
    tensors = {key: torch.tensor(values, dtype=torch.float32) for key, values in columns.items()}
    return {"img": torch.from_numpy(images), **tensors}


def loader_workers(asked: int, member: Member) -> int:
    """Of one member. `asked` is the most that it may have."""
    cores: int = joblib.cpu_count() // member.team_size
    return min(asked, cores // CORES_PER_WORKER_ON_A_CPU if member.device.type == "cpu" else cores)


class Batches:
    """A member's share of each batch, or None where that is empty.

    The batches are a function of seed and epoch alone. A resumed training therefore sees the same
    ones, and so does a team of any size.
    """

    def __init__(self, samples: Windows, member: Member, workers: int) -> None:
        self.order = _Order(len(samples), samples.config.batch, samples.config.seed, member)
        self.loader = torch.utils.data.DataLoader(
            _Collated(samples),
            batch_size=None,
            sampler=self.order,
            num_workers=workers,
            pin_memory=member.device.type == "cuda",
            persistent_workers=workers > 0,
        )

    def __len__(self) -> int:
        return len(self.order)

    def of_epoch(self, epoch: int) -> Iterator[Batch | None]:
        self.order.epoch = epoch
        for batch in self.loader:
            if isinstance(batch, InputError):
                raise batch
            yield batch


class _Collated(torch.utils.data.Dataset[Batch | InputError | None]):
    def __init__(self, samples: Windows) -> None:
        self.samples = samples

    def __getitem__(self, indices: list[int]) -> Batch | InputError | None:
        try:
            return collate([self.samples[index] for index in indices])
        except InputError as error:  # raised in a worker, its message would become a traceback
            return error


class _Order(torch.utils.data.Sampler[list[int]]):
    def __init__(self, count: int, batch: int, seed: int, member: Member) -> None:
        self.count, self.batch, self.seed, self.member, self.epoch = count, batch, seed, member, 0

    def __len__(self) -> int:
        return math.ceil(self.count / self.batch)

    def __iter__(self) -> Iterator[list[int]]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.count)
        for start in range(0, self.count, self.batch):
            whole = order[start : start + self.batch] + self.epoch * self.count
            yield whole[self.member.rank :: self.member.team_size].tolist()
