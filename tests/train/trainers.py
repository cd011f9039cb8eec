import os
import signal
import threading

import torch

from perfeval.cli.configs import compose, typed
from perfeval.formats.loading import load_dataset
from tests.support import TINY_DEMO


def tiny_trainer(out, *words):
    from perfeval.train.job import Job
    from perfeval.train.mono3d import Trainer
    from perfeval.train.starting_points import starting_network

    words = *TINY_DEMO, "model=mono3d", "imgsz=256", "device=cpu", *words
    config = typed("train", compose("train", list(words)))
    dataset = load_dataset(config)
    job = Job(config, dataset, dataset, dataset.taxonomy, {}, out, print)
    return Trainer(job, starting_network("demo:baseline", "init"))


def save_gradients(trainer, batches, folder, member):
    """And the losses, of each batch of sample numbers. Batch normalisation is left aside."""
    from perfeval.train.batches import collate
    from perfeval.train.learner import Learner

    learner = Learner(trainer.network.train(), trainer.job.config.mono3d, member)
    for module in learner.network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eval()
    results = []
    for numbers in batches:
        share = collate([trainer.samples[n] for n in numbers[member.rank :: member.team_size]])
        losses = member.total(torch.stack(list(learner.backward(share).values())))
        trained = [values for values in learner.network.parameters() if values.requires_grad]
        results.append((losses, [values.grad.clone() for values in trained]))
    torch.save(results, folder / f"{member.rank} of {member.team_size}.pt")


def interrupt_the_parent(member):
    """As a scheduler or a notebook does, whose signal reaches no member."""
    if member.leads:
        os.kill(os.getppid(), signal.SIGINT)
    threading.Event().wait()
