from dataclasses import replace

import pytest
from perfeval.train.yolo import _write_data

from perfeval import InputError
from perfeval.core.cards import TRAINING_ATTRIBUTE
from perfeval.inference.ultralytics.weights import load_network
from tests.support import QUICK, TINY_DEMO, perfeval
from tests.train.trainers import tiny_trainer

SHORT = *TINY_DEMO, *QUICK, "epochs=1", "imgsz=128", "device=cpu"


def test_the_seed_fixes_the_random_start(tmp_path):
    def first_layer(out):
        keys = "model=mono3d", "init=narrow", "mono3d.frozen_stride=2"
        perfeval("train", *SHORT, *keys, f"out={out}")
        return next(load_network(tmp_path / out / "weights/last.pt").parameters()).tolist()

    assert first_layer("one") == first_layer("again")


def test_frames_without_a_readable_image_are_counted_once(tmp_path, caplog):
    trainer = tiny_trainer(tmp_path, "epochs=2", "imgsz=128", "mono3d.val_every=2")
    (tmp_path / "broken.jpg").write_text("no image")
    trainer.samples.paths[:2] = [str(tmp_path / "broken.jpg"), None]
    setattr(trainer.network, TRAINING_ATTRIBUTE, None)
    trainer.fit()
    assert caplog.text.count("2 of the 6 training frames have no readable image") == 1


@pytest.mark.parametrize("lost", [2, 6])
def test_a_2d_training_counts_them_too_and_never_takes_the_val_frames_instead(
    tmp_path, caplog, lost
):
    job = tiny_trainer(tmp_path).job
    frames = job.train.frames.copy()
    frames.loc[frames.index[:lost], "image_path"] = str(tmp_path / "gone.jpg")
    job = replace(job, train=replace(job.train, frames=frames))
    if lost == len(frames):
        with pytest.raises(InputError, match="no training frame"):
            _write_data(job, tmp_path / "dataset")
    else:
        _write_data(job, tmp_path / "dataset")
        assert "2 of the 6 training frames have no readable image" in caplog.text


@pytest.mark.parametrize("key", ["mono3d.paste=2", "mono3d.piece_px=[64,64]"])
@pytest.mark.parametrize("epochs", [1, 2])
def test_keys_that_no_epoch_uses_are_named(tmp_path, caplog, key, epochs):
    tiny_trainer(tmp_path, key, f"epochs={epochs}")
    assert ("covers all epochs" in caplog.text) == (epochs == 1)


def test_a_2d_model_says_that_it_ignores_mono3d_keys(capsys):
    perfeval("train", *SHORT, "model=narrow", "mono3d.paste=2", "ultralytics.typo=1", status=2)
    assert "no effect on model=narrow" in capsys.readouterr().err
