"""The only tests of the API that need PyTorch."""

import runpy
import sys
from importlib.util import find_spec

import mlflow
import pytest

from perfeval import analyze
from tests.api.given import WORDS
from tests.support import CHECKOUT, TINY_DEMO, store

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")


def test_the_example_logs_each_epoch_and_finds_the_last_better(monkeypatch, capsys):
    store().search_experiments()
    monkeypatch.setattr(sys, "argv", ["example", "--epochs", "3"])
    runpy.run_path(str(CHECKOUT / "examples/score_each_epoch.py"), run_name="__main__")
    run = mlflow.last_active_run()
    history = store().get_metric_history(run.info.run_id, "roi0/map50_2d")
    by_step = {metric.step: metric.value for metric in history}
    assert (list(by_step), run.info.status) == ([0, 1, 2], "FINISHED")
    assert by_step[0] + 0.1 < by_step[2]
    *epochs, conclusion = capsys.readouterr().out.splitlines()
    assert f"{by_step[2]:.3f}" in epochs[2]
    assert "better" in conclusion


def test_a_checkpoint_leaves_pytorchs_generator_and_threads():
    import torch

    before = torch.get_rng_state(), torch.get_num_threads()
    result = analyze(*TINY_DEMO, *WORDS, "ckpt=demo:mono3d", "device=cpu", "cache=false")
    assert result.summary["rois"]["roi0"]["overall"]["recall_2d_at_conf"] > 0
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (before[1], True)
