from pathlib import Path

import pandas as pd
import pytest
import torch

from tests.inference.tiny_models import checkpoint
from tests.support import TINY_DEMO, perfeval


@pytest.mark.parametrize(
    ("ckpt", "export"), [("demo:mono3d", "openvino"), ("demo:baseline", "onnx")]
)
def test_exports_agree_with_pytorch_and_what_cannot_run_has_no_figure(ckpt, export):
    names = ["pytorch_fp32", export, f"{export}_int8"]
    engines = f"engines=[{','.join(names)},tensorrt_fp16]"
    words = "device=cpu", "imgsz=320", "warmup=1", "runs=4", "out=out"
    summary = perfeval("latency", f"ckpt={ckpt}", *TINY_DEMO, engines, *words)
    assert list(summary["engines"]) == names
    assert list(summary["skipped"]) == ["tensorrt_fp16"]
    timings = pd.read_csv("out/timings.csv", index_col=["engine", "run"])
    reference, in_float, in_int8 = summary["engines"].values()
    for name, figures in summary["engines"].items():
        assert figures["mean_ms"] == pytest.approx(timings.loc[name].to_numpy().sum() / 4)
        assert figures["budget_share_20hz"] == pytest.approx(figures["all_rois_p99_ms"] / 50)
        assert figures["speedup"] == pytest.approx(reference["mean_ms"] / figures["mean_ms"])
    assert in_float["agreement"] >= 0.97
    assert abs(in_float["map50_lost"]) < 0.01 < in_float["map50_2d"]
    assert (in_float["precision"], in_int8["precision"]) == ("fp32", "int8")
    assert in_int8["map50_2d"] > 0.7 * reference["map50_2d"]
    assert in_int8["map50_lost"] == pytest.approx(reference["map50_2d"] - in_int8["map50_2d"])
    is_3d = ckpt == "demo:mono3d"
    assert ("Depth lost" in Path("out/report.html").read_text()) == is_3d
    if is_3d:
        for error, lost in (("z_abs_mae_m", "depth_lost_m"), ("yaw_mae_deg", "yaw_lost_deg")):
            assert abs(in_float[lost]) < 1e-3
            assert 0 != in_int8[lost] == pytest.approx(in_int8[error] - reference[error])


def test_without_training_frames_only_int8_is_skipped():
    words = "engines=[pytorch_fp32,onnx_int8]", "split=train", "warmup=0", "runs=1"
    ckpt = f"ckpt={checkpoint('Detect')}"
    summary = perfeval("latency", ckpt, *TINY_DEMO, *words, "accuracy_frames=1", "out=out")
    assert list(summary["engines"]) == ["pytorch_fp32"]
    assert "needs training frames" in summary["skipped"]["onnx_int8"]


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
