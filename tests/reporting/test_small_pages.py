"""The pages of latency and portrait, and the section on a training."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from perfeval.reporting.latency_report import answer
from perfeval.reporting.training_report import training_section
from tests.reporting.page_parts import rows_of, text_of
from tests.support import car, perfeval, write_tables


def test_latency_names_the_fastest_engine_and_judges_it_by_its_p99():
    def engine(mean_ms, p99_ms, lost):
        shares = {f"budget_share_{hz}hz": p99_ms * hz / 1000 for hz in (10, 20)}
        return {"all_rois_mean_ms": mean_ms, "map50_lost": lost, **shares}

    engines = {"pytorch_fp32": engine(90, 120, 0), "onnx": engine(40, 60, 0.004)}
    assert answer(SimpleNamespace(engines=engines), SimpleNamespace(budgets_hz=[10, 20])) == (
        "ONNX is the fastest, and takes 40.0 ms for a frame. It keeps up with 10 Hz. It is too"
        " slow for 20 Hz. Its mAP50 differs from PyTorch FP32's by -0.004."
    )


def test_a_portrait_answers_with_the_counts_of_its_csv():
    labels = [car(frame=f"f{n}") for n in range(3)] + [car(cls="bus", box=(0, 0, 90, 90))]
    perfeval("portrait", *write_tables(labels, labels)[:2], "out=out")
    text = text_of("out")
    assert "3 frames hold 4 objects. The largest class is car with 3, and the smallest bus" in text
    (path,) = Path("out").glob("*_portrait/classes.csv")
    for name, count in pd.read_csv(path).query("count > 0")[["cls_name", "count"]].to_numpy():
        assert [name, str(count)] in [row[:2] for row in rows_of("out")]
    assert "bbox" not in text
    assert "4 objects in 3 frames." in text
    assert "Scenes" not in text


def test_a_training_names_its_best_epoch_and_explains_each_curve():
    history = {"epoch": [1, 2, 3, 4], "train/box_loss": 1, "val/fitness": [None, 0.4, 0.4, 0.3]}
    pd.DataFrame(history | {"val/roi0/yaw_mae_deg": None}).to_csv("results.csv", index=False)
    told, pictures = training_section(Path())
    assert told.startswith("It ran 4 epochs. Epoch 3, the dotted line, has the highest fitness")
    assert [picture.path.name for picture in pictures] == ["losses.png", "accuracy.png"]
    assert all(picture.caption for picture in pictures)
