import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pandas as pd
import pytest
import torch

from perfeval import InputError, analyze
from tests.inference.tiny_models import checkpoint
from tests.support import QUICK, TINY_DEMO, environment, in_new_process, overall, perfeval, store

BRIEFLY = (*TINY_DEMO, *QUICK, "batch=3", "imgsz=320", "device=cpu")


def killed_after_an_epoch(*words):
    command = [sys.executable, "-m", "perfeval", "train", *BRIEFLY, "epochs=4", "out=out", *words]
    home = Path("home").absolute()
    with subprocess.Popen(
        command,
        env=environment(HOME=str(home), XDG_CONFIG_HOME=str(home)),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any(line.startswith("epoch 2:") for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    assert not list(home.rglob("settings.json"))  # the user's Ultralytics settings
    return json.loads(Path("out/run.json").read_text())["run_id"]


def assert_served_as_analysed(model_uri):
    frame = pd.read_parquet("out/inputs/frames.parquet").iloc[0]
    wanted = pd.read_parquet("out/predictions.parquet")
    wanted = wanted[(wanted["frame_name"] == frame["frame_name"]) & (wanted["confidence"] >= 0.25)]
    image = {"image": Path(frame["image_path"]).read_bytes(), **frame[["fx", "fy", "cx", "cy"]]}
    boxes = mlflow.pyfunc.load_model(model_uri).predict([image])
    assert len(boxes) == len(wanted) > 0
    for name in ("confidence", "x1", "y2", "z"):
        assert boxes[name].astype(float).tolist() == pytest.approx(
            wanted[name].tolist(), rel=1e-3, abs=1e-2, nan_ok=True
        )
    named = torch.serialization.get_unsafe_globals_in_checkpoint("out/mlflow-model/data/best.pt")
    assert not [name for name in named if name.startswith(("perfeval", "train"))]


@pytest.mark.parametrize(
    "model",
    [
        ["model=mono3d", "init=demo:mono3d", "mono3d.lr=0.00001", "mono3d.cpu_processes=2"],
        ["model=demo:baseline", "taxonomy=coco6", "ultralytics.plots=false"],
    ],
    ids=["mono3d", "2d"],
)
def test_a_killed_training_resumes_into_its_run_and_its_checkpoint_knows_its_scenes(model, request):
    name = f"detector-{request.node.callspec.id}"
    runs_before = len(store().search_runs(["0"]))
    run_id = killed_after_an_epoch(*model, f"register={name}", "alias=latest_try")
    assert len(store().search_runs(["0"])) == runs_before + 1  # and none of Ultralytics' own
    assert not Path("out/weights").exists()
    perfeval("portrait", "data=kitti", status=2)
    assert store().get_run(run_id).info.status == "KILLED"

    perfeval("train", f"resume={run_id}")
    run = store().get_run(run_id)
    assert run.info.status == "FINISHED"
    losses = store().get_metric_history(run_id, "train/box_loss")
    assert {loss.step for loss in losses} == {1, 2, 3, 4}
    assert {file.path for file in store().list_artifacts(run_id, "weights")} == {
        "weights/best.pt",
        "weights/last.pt",
    }
    # With no data and no imgsz named, the checkpoint brings its own.
    for ckpt in (f"runs:/{run_id}", f"models:/{name}@latest_try"):
        result = analyze(f"ckpt={ckpt}", "roi=whole", "cache=false")
        assert overall(result)["map50_2d"] == pytest.approx(
            run.data.metrics["roi0/map50_2d"], abs=1e-3
        )
        assert overall(result)["map50_2d"] > 0.1
    assert_served_as_analysed(store().get_model_version_by_alias(name, "latest_try").source)
    with pytest.raises(InputError, match=r"scene_leakage.*2 of the scored scenes"):
        analyze(f"ckpt=runs:/{run_id}", "split=train")
    allowed = analyze(
        f"ckpt=runs:/{run_id}", "split=train", "allow_leakage=true", "imgsz=320", "roi=whole"
    )
    assert allowed.summary["checks"][2]["status"] == "fail"


def test_a_2d_checkpoint_is_an_ordinary_one_and_scores_as_in_yolo_val():
    data = *TINY_DEMO, "data.demo.val_scenes=6", "taxonomy=coco6"
    perfeval("convert", *data, "out=yolo")
    slowly = (
        "ultralytics.lr0=0.00001",
        "ultralytics.warmup_epochs=0",
        "ultralytics.mosaic=0",
        "ultralytics.plots=false",
    )
    summary = perfeval(
        "train", "model=demo:baseline", *data, *QUICK, *slowly, "epochs=1", "out=out"
    )
    code = (
        "from ultralytics import YOLO; print(YOLO('out/weights/best.pt').val(data='yolo/data.yaml',"
        " plots=False, project='val').box.map50)"
    )
    from perfeval.io.paths import cache_dir

    stock = in_new_process(
        "-c",
        f"import sys; sys.modules['perfeval'] = None; {code}",
        YOLO_CONFIG_DIR=str(cache_dir("ultralytics")),
        YOLO_OFFLINE="true",
    )
    theirs = float(stock.stdout.split()[-1])
    assert theirs > 0.3
    assert summary["rois"]["roi0"]["overall"]["map50_2d"] == pytest.approx(theirs, abs=0.02)


def test_a_wrong_ultralytics_argument_is_named(capsys):
    perfeval("train", "model=narrow", *TINY_DEMO, "ultralytics.mosiac=0", status=2)
    assert "mosiac" in capsys.readouterr().err


def test_a_segmentation_model_is_not_trained_on_boxes(capsys):
    perfeval("train", f"model={checkpoint('Segment')}", *TINY_DEMO, status=2)
    assert "is for the task segment" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("gpu", "mixed"), [("NVIDIA GeForce GTX 1660 Ti", False), ("NVIDIA A100-SXM4-40GB", True)]
)
def test_mixed_precision_is_off_on_the_gpus_that_give_nan(gpu, mixed, monkeypatch):
    from perfeval.train.yolo import check_amp_offline

    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: gpu)
    weights = SimpleNamespace(device=torch.device("cuda"))
    assert check_amp_offline(SimpleNamespace(parameters=lambda: iter([weights]))) is mixed


def test_the_first_worker_of_a_multi_gpu_training_prints_its_epochs():
    code = (
        "import logging; from perfeval.train.yolo import _prepare; _prepare(1, None);"
        " logging.getLogger('perfeval.runs').info('epoch 1')"
    )
    worker = in_new_process("-c", code, RANK="0", LOCAL_RANK="0", WORLD_SIZE="2")
    assert "epoch 1" in worker.stderr
