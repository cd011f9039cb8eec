import json
import re
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from PIL import Image

from perfeval.api import configured
from perfeval.core.cards import TRAINING_ATTRIBUTE, Training
from perfeval.core.errors import InputError
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import ExportConfig
from perfeval.core.tables import BOX_3D
from perfeval.formats.loading import load_dataset
from perfeval.inference.models import DEMO_WEIGHTS
from perfeval.inference.mono3d_prior import ClassPrior, Ground, Prior
from perfeval.inference.ultralytics.engines import ENGINES
from perfeval.inference.ultralytics.traits import traits_of
from perfeval.inference.ultralytics.weights import PRIOR_ATTRIBUTE, load_network, save_plain
from perfeval.pipeline.engine_trial import one_checkpoint, trial_of
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.model_export import largest_input_px
from tests.export.by_the_page import decode
from tests.inference.tiny_models import checkpoint, first_image, network, predictions_of
from tests.support import BOX, TINY_DEMO, perfeval, store

# Wide and tall crops, at a size that is no multiple of the stride.
ROIS = "roi.roi1.window=[500,100,1000,900]", "device=cpu"
IMGSZ = "imgsz=330"


def training(**data):
    config = configured(*TINY_DEMO)
    train = load_dataset(config, "train")
    scenes = {train.family: train.scene_names[:1]}
    return Training("a-run", train.taxonomy, scenes, train.digest, asdict(config.data) | data)


def mono3d(path, prior=None):
    model = load_network(DEMO_WEIGHTS / "mono3d.pt")
    setattr(model, TRAINING_ATTRIBUTE, msgspec.to_builtins(training()))
    setattr(model, PRIOR_ATTRIBUTE, prior)
    save_plain(Path(path), model)
    return path


def trial(ckpt, *words):
    config = msgspec.convert(asdict(configured(*TINY_DEMO, f"ckpt={ckpt}", *words)), ExportConfig)
    return trial_of(one_checkpoint(config, None, "export"), config)


def statuses(summary):
    return {check["name"]: check["status"] for check in summary["checks"]}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """No data set is named: it is the checkpoint's."""
    folder = tmp_path_factory.mktemp("exported")
    car = ClassPrior(4.5, 1.9, [0.4, 0.9, -0.2, 0.1, 0.1], 0.09)
    classes = [car if name == "vehicle.car" else None for name in training().taxonomy.names]
    prior = msgspec.to_builtins(
        Prior(classes, Ground([1.5, 0.003, -0.02], [0.2, 0.004, 0.02], 0.1))
    )
    ckpt = mono3d(folder / "best.pt", prior)
    perfeval("export", f"ckpt={ckpt}", IMGSZ, *ROIS, f"out={folder}/out")
    return folder


@pytest.fixture(scope="module")
def in_pytorch(exported):
    return prepare(configured(f"ckpt={exported}/best.pt", IMGSZ, *ROIS))


def test_the_agreement_is_logged_and_shown(exported, in_pytorch):
    summary = json.loads((exported / "out/summary.json").read_text())
    count = (in_pytorch.predictions.rows["confidence"] >= 0.25).sum()
    assert summary["frames"] == 6
    assert summary["pytorch_detections"] == summary["paired"] == count > 10
    assert summary["agreement"] == 1
    assert summary["difference"].keys() >= {"box_px", "score", "depth_m", "yaw_deg", "edge_yaw_deg"}
    assert 0 < summary["difference"]["box_px"]["max"] < 0.01
    for roi in summary["rois"].values():
        assert 0.1 < roi["map50_2d"] == pytest.approx(roi["pytorch"]["map50_2d"], abs=1e-3)
    assert statuses(summary)["export_agrees"] == "pass"
    logged = store().get_run(summary["run_id"]).data
    assert logged.metrics["pytorch/map50_2d"] == summary["pytorch"]["map50_2d"]
    assert logged.metrics["difference/depth_m/max"] == summary["difference"]["depth_m"]["max"]
    assert logged.tags["perfeval.training_run_id"] == "a-run"
    assert "On 6 frames, 100.0% of" in (exported / "out/report.html").read_text()


def test_as_ckpt_it_gives_the_checkpoints_rows_and_knows_what_that_knew(exported, in_pytorch):
    ckpt = f"ckpt={exported}/out/model.onnx"
    inputs = prepare(configured(ckpt, *ROIS))
    found, wanted = (
        each.predictions.rows.query("confidence > 0.25").reset_index(drop=True)
        for each in (inputs, in_pytorch)
    )
    assert wanted[["z", "edge_yaw"]].notna().all(axis=None)
    pd.testing.assert_frame_equal(found, wanted, atol=0.01)
    assert inputs.predictions.origin.cards[0].training == training()
    with pytest.raises(InputError, match="scene_leakage"):
        prepare(configured(ckpt, "split=train"))


def test_the_page_alone_decodes_it(exported, in_pytorch):
    import onnxruntime

    session = onnxruntime.InferenceSession(exported / "out/model.onnx")
    model = json.loads((exported / "out/model.json").read_text())
    assert json.loads(session.get_modelmeta().custom_metadata_map["perfeval"]) == model

    def run(images):
        return session.run(["output0"], {"images": images})[0]

    frames, rows = in_pytorch.dataset.frames, in_pytorch.predictions.rows
    edges_seen = set()
    for name, roi in in_pytorch.config.roi.items():
        conf = model["rois"][name]["conf"]
        for frame, window in zip(frames.itertuples(), roi_windows(frames, roi), strict=True):
            rgb = np.asarray(Image.open(frame.image_path))
            intrinsics = frame.fx, frame.fy, frame.cx, frame.cy
            found = decode(run, model, rgb, window.astype(int), intrinsics, conf)
            is_here = (rows["frame_name"] == frame.frame_name) & (rows["roi"] == name)
            wanted = rows[is_here & (rows["confidence"] >= conf)]
            for ours, (_, row) in zip(found, wanted.iterrows(), strict=True):
                assert ours["cls_name"] == row["cls_name"]
                assert ours["confidence"] == pytest.approx(row["confidence"], abs=1e-4)
                assert ours["box"] == pytest.approx(row[BOX].tolist(), abs=0.01)
                assert ours["solid"] == pytest.approx(row[list(BOX_3D)].tolist(), abs=0.01)
                edge = pytest.approx((row["edge_yaw"], row["edge_length"]), abs=0.01, nan_ok=True)
                assert (ours["edge"], ours["edge_confident"]) == (edge, row["edge_confident"])
                edges_seen.add((pd.notna(row["edge_length"]), row["edge_confident"]))
    assert {side for side, _ in edges_seen} == {sure for _, sure in edges_seen} == {True, False}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "classes": 3}, "Upgrade perfeval"),
        ({"classes": 3}, "Export it again"),
    ],
)
def test_a_newer_or_damaged_description_is_refused(exported, changes, message):
    graph = onnx.load(exported / "out/model.onnx")
    (entry,) = (entry for entry in graph.metadata_props if entry.key == "perfeval")
    entry.value = json.dumps(json.loads(entry.value) | changes)
    onnx.save(graph, "changed.onnx")
    with pytest.raises(InputError, match=message):
        traits_of(Path("changed.onnx"), None)


@pytest.mark.parametrize("engine", ["onnx", "openvino"])
def test_the_prior_travels_in_an_export_as_latency_makes_it(engine):
    prior = {"ground": {"height_m": 1.65, "tilt": [1e-7, -0.25]}, "車": [[1, 2], None, "it's"]}
    made = trial(mono3d("./best.pt", prior), "imgsz=64")
    path, _ = made.export(ENGINES[engine], Path(), made.input_px, None)
    assert traits_of(path, None).prior == prior


def test_a_2d_model_at_a_fixed_size_runs_in_fp32_in_openvino():
    import openvino  # only now, with its telemetry switched off

    words = "ckpt=demo:baseline", "format=openvino", "input_px=[320,192]", "accuracy_frames=2"
    summary = perfeval("export", *words, *TINY_DEMO, "device=cpu", "out=out")
    assert summary["frames"] == 2
    assert summary["difference"].keys() == {"box_px", "score"}
    assert summary["difference"]["score"]["max"] < 1e-4  # BF16 gives a hundred times that
    traits = traits_of(Path("out", summary["export"]), None)
    assert (traits.fixed, traits.card.input_px) == (True, (320, 192))

    # By the page too, with a crop of another shape than the input's.
    exact = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.compile_model("out/model_openvino_model/model.xml", "CPU", exact)
    model, window = json.loads(Path("out/model.json").read_text()), [300, 0, 1300, 900]
    rows = predictions_of("out/model_openvino_model", f"roi.roi0.window={window}").rows
    wanted = rows[(rows["frame_name"] == rows["frame_name"].min()) & (rows["confidence"] >= 0.05)]
    rgb = np.asarray(first_image())
    found = decode(lambda images: compiled(images)[0], model, rgb, window, [np.nan] * 4, 0.05)
    assert len(wanted)
    np.testing.assert_allclose([each["box"] for each in found], wanted[BOX], atol=0.01)


def test_int8_is_calibrated_on_the_checkpoints_training_scenes(exported):
    words = f"ckpt={exported}/best.pt", "format=openvino", "precision=int8", "imgsz=320"
    summary = perfeval("export", *words, "accuracy_frames=2", "device=cpu", "out=out")
    calibration = json.loads(Path("out/model.json").read_text())["calibration"]
    assert calibration == {"data": "demo-train", "frames": 3, "on_scored_frames": False}
    assert statuses(summary)["calibration"] == "pass"
    assert summary["size_bytes"] < (exported / "out/model.onnx").stat().st_size / 2
    assert summary["paired"] > 0.9 * summary["pytorch_detections"]
    assert 1e-4 < summary["difference"]["score"]["median"] < 0.05
    assert summary["difference"]["depth_m"]["median"] < 1
    assert traits_of(Path("out", summary["export"]), None).card.training == training()


def test_it_exports_far_from_its_data_and_without_a_shared_class(capsys):
    model = network("Detect")
    model.names = {0: "apple", 1: "pear", 2: "plum"}
    elsewhere = training(name="kitti", root=str(Path("gone").absolute()))
    setattr(model, TRAINING_ATTRIBUTE, msgspec.to_builtins(elsewhere))
    torch.save({"model": model, "train_args": {"imgsz": 96}}, "fruit.pt")
    words = "export", "ckpt=fruit.pt", *TINY_DEMO[1:], "accuracy_frames=1", "device=cpu"
    summary = perfeval(*words, "out=out")
    assert "gone does not exist" in capsys.readouterr().err
    assert "map50_2d" not in summary
    assert summary["agreement"] > 0.9
    warned = {name for name, status in statuses(summary).items() if status == "warn"}
    assert warned == {"generated_data", "class_space"}


def test_tensorrts_size_holds_each_roi():
    assert largest_input_px(trial("demo:baseline", "imgsz=320")) == (320, 192)
    assert largest_input_px(trial("demo:baseline", "imgsz=320", *ROIS)) == (320, 320)


@pytest.mark.skipif(torch.cuda.is_available(), reason="TensorRT may run here")
def test_a_missing_engine_is_named_with_its_cure(capsys):
    perfeval("export", "ckpt=demo:mono3d", "format=tensorrt", "out=out", status=2)
    assert re.search(r"TensorRT FP16 cannot be .*(\[tensorrt\]|CUDA)", capsys.readouterr().err)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("head", "word", "message"),
    [
        ("Detect", "precision=fp16", "fp32 or int8 with format=onnx"),
        ("Detect", "input_px=[640,360]", "each a multiple of 32"),
        ("Detect", "half=true", "precision="),
        ("Detect", "ckpt=null", "needs one PyTorch checkpoint"),
        ("Detect", "precision=int8", "no data set was named"),
        ("RTDETRDecoder", "format=onnx", "takes YOLO and mono3d"),
        # Ultralytics takes an export of under 0.1 MB for a failed one.
        ("Detect", "format=onnx", "cannot be exported to ONNX: .* too small"),
    ],
)
def test_what_cannot_be_exported_gets_one_message_and_leaves_nothing(head, word, message, capsys):
    path = checkpoint(head, width=8 if head == "Detect" else 32)
    before = path.read_bytes()
    words = f"ckpt={path}", *TINY_DEMO[1:], "accuracy_frames=1", "device=cpu", word
    perfeval("export", *words, "out=out", status=2)
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert path.read_bytes() == before
    assert list(Path().iterdir()) == [Path(path.name)]
