"""Each kind of checkpoint and export gives the boxes of Ultralytics' own `predict`."""

import zipfile
from pathlib import Path, PureWindowsPath

import onnx
import pytest
import torch

from perfeval import InputError
from perfeval.inference.ultralytics.runtime import same_threads
from perfeval.inference.ultralytics.weights import load_network, save_plain
from tests.inference.tiny_models import (
    assert_same_boxes,
    checkpoint,
    first_image,
    network,
    predictions_of,
)

AS_IT_IS = "nms.iou=1"  # RT-DETR's own predictor suppresses nothing


def theirs(path, **options):
    from ultralytics import YOLO

    with same_threads():
        (result,) = YOLO(path).predict(first_image(), conf=0.001, device="cpu", **options)
    found = result.boxes if result.obb is None else result.obb
    return found.xyxy, found.conf, [result.names[int(number)] for number in found.cls]


def exported(path, kind="onnx", **options):
    from ultralytics import YOLO

    with same_threads():
        return Path(YOLO(path).export(format=kind, device="cpu", **options))


def with_metadata(path, name, keys):
    model = onnx.load(path)
    onnx.helper.set_model_props(
        model, {p.key: p.value for p in model.metadata_props if p.key in keys}
    )
    onnx.save(model, name)
    return name


@pytest.mark.parametrize("head", ["Detect", "Segment", "Pose"])
def test_a_checkpoint_runs_at_the_size_it_was_trained_at(head):
    path = checkpoint(head, imgsz=96)
    found = predictions_of(path)
    assert_same_boxes(found, *theirs(path))
    assert found.origin.cards[0].input_px == (96, 96)
    assert found.rows["z"].isna().all()
    assert not found.account.doubts


def test_a_given_size_wins_and_the_cache_follows():
    path = checkpoint("Detect", imgsz=96)
    predictions_of(path)
    found = predictions_of(path, "imgsz=160")
    assert_same_boxes(found, *theirs(path, imgsz=160))
    assert found.origin.cards[0].input_px == (160, 160)


def test_plain_weights_keep_their_size_and_an_unknown_one_is_a_doubt():
    path = checkpoint("Detect", imgsz=96)
    save_plain(Path("plain.pt").absolute(), load_network(path))
    assert predictions_of("plain.pt").origin.cards[0].input_px == (96, 96)
    unknown = predictions_of(checkpoint("Detect", imgsz=None), "data.demo.val_scenes=1")
    assert unknown.origin.cards[0].input_px == (640, 640)
    assert "does not say what size" in unknown.account.doubts[0]


def test_rotated_boxes_are_scored_by_the_upright_box_around_them():
    path = checkpoint("OBB")
    found = predictions_of(path, AS_IT_IS)
    assert_same_boxes(found, *theirs(path, iou=1.0))
    assert "rotated boxes" in found.account.doubts[0]


def test_a_grey_model():
    path = checkpoint("Detect", channels=1)
    assert_same_boxes(predictions_of(path), *theirs(path))


def test_a_model_with_two_heads_uses_the_one_that_predict_does():
    model = network("Detect", end2end=True)
    model.end2end = True
    torch.save({"model": model, "train_args": {"imgsz": 96}}, "two.pt")
    assert_same_boxes(predictions_of("two.pt"), *theirs("two.pt"))


def test_rt_detr_and_its_export():
    path = checkpoint("RTDETRDecoder", imgsz=96)
    for model in (path, exported(path)):
        assert_same_boxes(predictions_of(model, AS_IT_IS), *theirs(model))
    rounded = predictions_of(path, AS_IT_IS, "imgsz=100")
    assert_same_boxes(rounded, *theirs(path, imgsz=100))
    assert rounded.origin.cards[0].input_px == (128, 128)


def test_a_fixed_export_has_its_size_with_or_without_metadata():
    path = exported(checkpoint("Pose"), imgsz=[64, 128])
    wanted = theirs(path)
    assert_same_boxes(predictions_of(path), *wanted)
    found = predictions_of(with_metadata(path, "bare.onnx", ["names", "task"]), "imgsz=320")
    assert_same_boxes(found, *wanted)
    assert found.origin.cards[0].input_px == (128, 64)
    assert "imgsz=320 has no effect" in found.account.doubts[0]
    with pytest.raises(InputError, match="no export that names its classes"):
        predictions_of(with_metadata(path, "nameless.onnx", []))
    with pytest.raises(InputError, match="is not Ultralytics' for 3 classes"):
        predictions_of(with_metadata(path, "foreign.onnx", ["names"]))


def test_a_dynamic_export_runs_at_the_size_it_was_exported_at():
    path = exported(checkpoint("Segment"), imgsz=128, dynamic=True)
    assert_same_boxes(predictions_of(path), *theirs(path, imgsz=128))
    assert_same_boxes(predictions_of(path, "imgsz=96"), *theirs(path, imgsz=96))


def test_an_export_with_nms_has_its_true_floor():
    path = exported(checkpoint("Detect"), nms=True, conf=0.3)
    found = predictions_of(path, "conf=0.3")
    assert_same_boxes(found, *theirs(path))
    assert found.origin.score_floor == 0.3
    assert "gives no detection below 0.3" in found.account.doubts[0]
    with pytest.raises(InputError, match=r"conf=0\.25 is below 0\.3"):
        predictions_of(path)


def test_a_floor_that_an_export_does_not_tell_is_unknown():
    found = predictions_of(exported(checkpoint("Detect"), "torchscript", nms=True))
    assert found.origin.score_floor is None
    assert f"Its lowest is {found.rows['confidence'].min():.3f}" in found.account.doubts[0]


def with_pickle_edited(path, *replacements):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    (name,) = (name for name in parts if name.endswith("data.pkl"))
    for before, after in replacements:
        assert before in parts[name]
        parts[name] = parts[name].replace(before, after)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_an_old_checkpoint_from_windows():
    model = network("Detect")
    from ultralytics.utils import IterableSimpleNamespace

    model.args = IterableSimpleNamespace(save_dir=PureWindowsPath("C:/runs"))
    del model.model[5].recompute_scale_factor
    torch.save({"model": model, "train_args": {"imgsz": 96}}, "old.pt")
    with_pickle_edited(
        "old.pt",
        (b"ultralytics.utils\n", b"ultralytics.yolo.utils\n"),
        (b"\nDetectionModel\n", b"\nYOLOv10DetectionModel\n"),
        (b"PureWindowsPath", b"WindowsPath"),
    )
    wanted = theirs("old.pt")
    assert_same_boxes(predictions_of(Path("old.pt").rename("it's old.pt")), *wanted)


def test_a_checkpoint_of_another_repository_is_not_called_cut_short():
    path = checkpoint("Detect")
    with_pickle_edited(path, (b"ultralytics.nn.tasks\n", b"models.yolo\n"))
    with pytest.raises(InputError, match="needs code that is not installed: No module named 'mod"):
        predictions_of(path)


def test_what_the_network_loses_is_counted():
    path = checkpoint("Detect")
    whole, capped = predictions_of(path), predictions_of(path, "nms.max_det=3")
    assert capped.account.read == whole.account.read
    assert len(capped.rows) <= 3 * 6 < len(whole.rows)
    assert any("Raise nms.max_det" in warning for warning in capped.account.warnings)

    model = network("Detect")
    model.model[-1].cv3[1][-1].bias.data[0] = torch.nan  # in the 6 x 4 cells of stride 16
    torch.save({"model": model, "train_args": {"imgsz": 96}}, "nan.pt")
    lost = {entry.reason: entry for entry in predictions_of("nan.pt").account.left_out}
    assert lost["not_finite"].count == 6 * 4 * 6
    assert "half=false" in lost["not_finite"].cure
