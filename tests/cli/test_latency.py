import pandas as pd
import pytest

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
