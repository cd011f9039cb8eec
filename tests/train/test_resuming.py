from pathlib import Path

import pytest
import yaml

from perfeval.cli.commands.train import resumed
from perfeval.cli.configs import compose
from tests.evaluation.kitti_entries import line, write_kitti
from tests.support import perfeval


def resumed_config(stored, *words):
    Path("training.json").touch()
    Path("config.yaml").write_text(yaml.safe_dump({"model": "mono3d", "device": "cpu", **stored}))
    return resumed(compose("train", ["resume=.", *words]))[1]


@pytest.mark.parametrize(("device", "processes"), [("null", 2), ("cpu", 2), ("0", 1)])
def test_a_team_of_cpu_processes_may_go_on_on_a_gpu(device, processes):
    config = resumed_config({"mono3d": {"cpu_processes": 2}}, f"device={device}")
    assert config.mono3d.cpu_processes == processes


def test_a_training_of_format_1_says_that_its_edges_are_measured_along_z():
    assert resumed_config({"mono3d": {"lr": 0.1}}).mono3d.edge_depth == "z"
    assert resumed_config({"mono3d": {"edge_depth": "ray"}}).mono3d.edge_depth == "ray"


def test_its_files_and_its_prior_are_found_from_another_folder(monkeypatch, capsys):
    out = Path("out").absolute()
    Path("kitti").mkdir()
    monkeypatch.chdir("kitti")
    write_kitti([([line(z=20 + n / 10) for n in range(100)], []), ([line()], [])])
    Path("ImageSets").mkdir(exist_ok=True)
    Path("ImageSets/train.txt").write_text("000000")
    Path("scored.txt").write_text("000001")
    files = "train_split_file=ImageSets/train.txt", "data.split_file=scored.txt", "mono3d.prior=."
    Path("classes.yaml").write_text("extends: kitti")
    Path("limits.yaml").write_text("Car: 0.4")
    files += "taxonomy=classes.yaml", "thresholds=limits.yaml"
    # The frames have no images, so each attempt ends in its first epoch.
    words = "model=mono3d", "init=narrow", "data=kitti", "root=.", f"out={out}", *files
    perfeval("train", *words, status=2)
    monkeypatch.chdir(out)
    perfeval("train", "resume=.", status=2)
    assert capsys.readouterr().err.count("coverage: no training frame") == 2
