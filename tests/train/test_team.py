import multiprocessing
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image

from perfeval import InputError
from tests.support import QUICK, TINY_DEMO, perfeval
from tests.train.trainers import interrupt_the_parent, save_gradients, tiny_trainer

CPU = torch.device("cpu")


def test_two_processes_give_the_gradients_of_one_on_the_joined_batch(tmp_path):
    from perfeval.train.team import work_together

    trainer = tiny_trainer(tmp_path, "mono3d.precision=fp32")
    # Even shares, uneven ones, and an empty one.
    batches = [[0, 7, 3, 10], [1, 8, 4], [2]]
    for devices in ([CPU, CPU], [CPU]):
        work_together(devices, partial(save_gradients, trainer, batches, tmp_path))
    alone = torch.load(tmp_path / "0 of 1.pt")
    for name in ("0 of 2.pt", "1 of 2.pt"):
        for ours, theirs in zip(torch.load(tmp_path / name), alone, strict=True):
            assert theirs[0].count_nonzero() == len(theirs[0])
            assert torch.allclose(ours[0], theirs[0], rtol=1e-4)
            for shared, joined in zip(ours[1], theirs[1], strict=True):
                assert (shared - joined).norm() <= 1e-3 * joined.norm()


def test_a_team_with_loader_workers_shares_the_batches_of_one_process(tmp_path):
    from perfeval.train.batches import Batches
    from perfeval.train.team import Member

    samples = tiny_trainer(tmp_path, "batch=11").samples
    assert len(samples) == 12
    alone = Batches(samples, Member(CPU), workers=0)
    first, second = (Batches(samples, Member(CPU, rank, 2), workers=1) for rank in (0, 1))
    for epoch in (1, 2):
        whole, even, odd = (list(each.of_epoch(epoch)) for each in (alone, first, second))
        assert torch.equal(whole[0]["img"][::2], even[0]["img"])
        assert torch.equal(whole[0]["img"][1::2], odd[0]["img"])
        assert torch.equal(whole[1]["img"], even[1]["img"])
        assert odd[1] is None


def test_bad_input_in_a_loader_worker_is_one_line(tmp_path):
    from perfeval.train.batches import Batches
    from perfeval.train.team import Member

    samples = tiny_trainer(tmp_path).samples
    Image.new("RGB", (64, 48)).save(tmp_path / "small.jpg")
    samples.paths[0] = str(tmp_path / "small.jpg")
    with pytest.raises(InputError, match=r"small\.jpg") as refusal:
        list(Batches(samples, Member(CPU), workers=1).of_epoch(1))
    assert "\n" not in str(refusal.value)


def test_an_interrupted_team_leaves_no_member_training():
    from perfeval.train.team import work_together

    before = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt):
        work_together([CPU, CPU], interrupt_the_parent)
    left = set(multiprocessing.active_children()) - before
    for process in left:
        process.kill()
    assert not left


def test_a_batch_must_reach_every_device(tmp_path):
    with pytest.raises(InputError, match="batch=1 is shared by 2 devices"):
        tiny_trainer(tmp_path, "batch=1", "mono3d.cpu_processes=2")


def test_a_loss_that_turns_nan_keeps_the_last_good_checkpoint(tmp_path):
    from dataclasses import replace

    from perfeval.inference.ultralytics.weights import read_checkpoint

    trainer = tiny_trainer(tmp_path, "epochs=3", "imgsz=128", "mono3d.val_every=3")

    def poison(_figures, _epoch):
        next(trainer.network.parameters()).data.fill_(torch.nan)

    trainer.job = replace(trainer.job, log_epoch=poison)
    with pytest.raises(InputError, match=r"NaN or infinite in epoch 2.*init=.*last\.pt"):
        trainer.fit()
    kept = read_checkpoint(tmp_path / "training/last.pt")
    assert len(kept["resume"]["progress"]["history"]) == 1
    assert all(values.isfinite().all() for values in kept["weights"].values())


@pytest.mark.parametrize(
    "words",
    [
        ["model=mono3d", "init=narrow", "mono3d.lr=1e30", "mono3d.cpu_processes=2"],
        ["model=demo:baseline", "ultralytics.cls=1e39", "ultralytics.plots=false"],
    ],
    ids=["a team", "2d"],
)
def test_a_training_that_diverges_at_once_says_so_and_leaves_no_weights(words, capfd):
    briefly = "epochs=2", "batch=2", "imgsz=128", "device=cpu", "out=out"
    perfeval("train", *TINY_DEMO, *QUICK, *briefly, *words, status=2)
    said = capfd.readouterr().err
    assert said.count("turned NaN or infinite in epoch 1. No epoch was finished.") == 1
    assert "Traceback" not in said
    assert not list(Path("out").rglob("last.pt"))
