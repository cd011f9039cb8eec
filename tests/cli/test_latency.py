from pathlib import Path

import pandas as pd
import pytest
import torch

from tests.inference.tiny_models import checkpoint
from tests.support import TINY_DEMO, perfeval


@pytest.mark.parametrize(
    ("ckpt", "exports"), [("demo:mono3d", ["onnx", "openvino"]), ("demo:baseline", ["onnx"])]
)
def test_exports_agree_with_pytorch_and_what_cannot_run_has_no_figure(ckpt, exports):
    engines = f"engines=[pytorch_fp32,{','.join(exports)},tensorrt_fp16]"
    summary = perfeval(
        "latency",
        f"ckpt={ckpt}",
        *TINY_DEMO,
        engines,
        "device=cpu",
        "warmup=1",
        "runs=4",
        "out=out",
    )
    assert list(summary["engines"]) == ["pytorch_fp32", *exports]
    assert list(summary["skipped"]) == ["tensorrt_fp16"]
    timings = pd.read_csv("out/timings.csv", index_col=["engine", "run"])
    for name, figures in summary["engines"].items():
        assert figures["agreement"] >= 0.97
        assert abs(figures["map50_lost"]) < 0.01 < figures["map50_2d"]
        assert figures["mean_ms"] == pytest.approx(timings.loc[name].to_numpy().sum() / 4)
        assert figures["budget_share_20hz"] == pytest.approx(figures["all_rois_p99_ms"] / 50)


def test_a_failing_engine_costs_only_its_own_figures_and_no_thread():
    from ultralytics.utils import NUM_THREADS

    # Ultralytics takes an export of under 0.1 MB for a failed one.
    path = checkpoint("Detect", imgsz=96, width=8)
    threads = torch.get_num_threads()
    unusual = NUM_THREADS + 1
    torch.set_num_threads(unusual)
    try:
        words = "engines=[onnx,pytorch_fp32]", "runs=2", "warmup=0", "accuracy_frames=1", "out=out"
        summary = perfeval("latency", f"ckpt={path}", *TINY_DEMO, "device=cpu", *words)
    finally:
        torch.set_num_threads(threads)
    assert list(summary["engines"]) == ["pytorch_fp32"]
    assert "too small" in summary["skipped"]["onnx"]
    assert summary["hardware"]["torch_threads"] == unusual
    assert "96 x 96" in Path("out/report.html").read_text()
