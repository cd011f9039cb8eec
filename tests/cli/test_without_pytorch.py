"""An environment from requirements-scoring.txt. scripts/test-scoring runs these in one."""

import re
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from perfeval.core import installing
from tests.support import CHECKOUT, QUICK, in_new_process, perfeval, random_drive, write_tables

ABSENT = ("torch", "torchvision", "ultralytics", "transformers", "nuscenes")


@pytest.mark.skipif(find_spec("torch") is not None, reason="PyTorch is installed")
@pytest.mark.parametrize(
    ("words", "purpose"),
    [
        (["analyze", "ckpt=best.pt"], "ckpt=best.pt"),
        (["analyze", "ckpt=hf:facebook/detr-resnet-50"], "ckpt=hf:facebook/detr-resnet-50"),
        (["baseline"], "ckpt=yolo"),
        (["track", "predictions=ground_truth", "tracker=bytetrack"], "tracker=bytetrack"),
        (["latency", "ckpt=best.pt"], "`perfeval latency`"),
        (["train"], "`perfeval train`"),
        (["demo"], "`perfeval demo`"),
    ],
)
def test_a_job_that_needs_it_gets_one_line_with_the_command(words, purpose, monkeypatch, capsys):
    monkeypatch.setattr(sys, "prefix", str(CHECKOUT / ".venv"))
    frames, labels, predictions = random_drive(0, scenes=1)
    data = write_tables(labels, predictions, frames)[:2]
    perfeval(*words, *(() if words == ["demo"] else data), status=2)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: {purpose}")
    assert line.endswith(f": {CHECKOUT.resolve()}/scripts/setup")


def test_the_command_installs_into_the_environment_that_runs(monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/envs/my env")
    monkeypatch.setattr(sys, "executable", "/envs/my env/python")
    pip = "'/envs/my env/python' -m pip install"
    assert installing.install_command("ray") == f"{pip} -e '{CHECKOUT.resolve()}[ray]'"
    monkeypatch.setattr(installing, "CHECKOUT", Path("site-packages"))
    assert installing.install_command() == f"{pip} perfeval"


def test_the_commands_on_files_of_predictions_import_none_of_it():
    frames, labels, predictions = random_drive(0, scenes=2)
    frames["time_s"] = frames.index / 10
    *data, found = write_tables(labels.assign(track_id=labels.index % 6), predictions, frames)
    jobs = [
        ["analyze", *data, found, "benchmarks=[coco]", *QUICK, "out=a"],
        ["track", *data, found, *QUICK],
        ["compare", "a=a", "b=a"],
        ["find", "run=a", "where=z < 20"],
        ["audit", "runs=[a]"],
        ["portrait", *data],
    ]
    script = (
        "import sys, perfeval.explorer.server\n"
        "from perfeval.cli.commands import convert, rank\n"
        "from perfeval.cli import main\n"
        f"print([main(words) for words in {jobs}], sys.modules.keys() & {ABSENT})"
    )
    assert in_new_process("-c", script).stdout.endswith(f"{[0] * len(jobs)} set()\n")


def test_the_scoring_requirements_hold_every_dependency_but_pytorchs():
    def names(lines):
        return {Requirement(line).name for line in lines}

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pinned = re.findall(r"(?m)^\w\S+", (CHECKOUT / "requirements-scoring.txt").read_text())
    assert names(project["dependencies"]) - names(pinned) == {
        "torch",
        "torchvision",
        "ultralytics-opencv-headless",
    }
