import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from perfeval import Detections, InputError, analyze
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
from perfeval.io.paths import cache_dir
from perfeval.pipeline.inputs import prepare
from tests.support import TINY_DEMO, CountingDetector, in_new_process, overall, perfeval


@pytest.fixture
def copied():
    shutil.copytree(Path(load_dataset(configured(*TINY_DEMO)).source).parent, "root")
    return "data=nuscenes", "root=root", "data.version=v1.0-demo"


@pytest.fixture
def detector(tmp_path):
    return CountingDetector(tmp_path / "calls")


def images():
    return sorted(Path("root/samples/CAM_FRONT").iterdir())


def test_a_detector_sees_crops_with_their_own_intrinsics():
    seen = {}

    class Recorder:
        class_names = ["car"]

        def detect(self, crops):
            seen.update({crop.roi: crop for crop in crops})
            found = Detections([[10, 20, 30, 40], [11, 20, 30, 40]], [0.5, 0.4], [0, 0])
            return [found for _ in crops]

    rows = prepare(configured(*TINY_DEMO), Recorder()).predictions.rows
    whole, zoom = seen["roi0"], seen["roi1"]
    x1, y1, x2, y2 = zoom.window
    assert np.array_equal(zoom.image, whole.image[y1:y2, x1:x2])
    assert (whole.intrinsics - zoom.intrinsics).tolist() == [[0, 0, x1], [0, 0, y1], [0, 0, 0]]
    assert len(rows) == 12  # the second box is suppressed
    assert rows.iloc[-1][["x1", "y1"]].tolist() == [x1 + 10, y1 + 20]


def test_the_cache_follows_content(copied, detector):
    def new_calls(*more, model=detector):
        before = len(detector.calls())
        prepare(configured(*copied, *more), model)
        return len(detector.calls()) - before

    known = set(cache_dir("predictions").glob("*/*.parquet"))
    assert new_calls() == 12
    assert new_calls("conf=0.6", "iou=0.3") == 0
    next(iter(set(cache_dir("predictions").glob("*/*.parquet")) - known)).write_bytes(b"damaged")
    assert new_calls() == 3
    shutil.copy(images()[1], images()[0])
    assert new_calls() == 6
    assert new_calls("roi.roi1.scale=0.4") == 6
    assert new_calls("nms.iou=0.5") == 12
    assert new_calls(model=CountingDetector(detector.log, "other weights")) == 12


def test_killed_inference_resumes_from_its_finished_shards(detector):
    with pytest.raises(KeyboardInterrupt):
        analyze(*TINY_DEMO, detector=CountingDetector(detector.log, fails_after=6))
    analyze(*TINY_DEMO, detector=detector)
    assert len(detector.calls()) == len(set(detector.calls())) == 12


def test_missing_and_corrupt_images_are_counted_and_the_table_reads_back(copied):
    first, second, *_ = images()
    first.unlink()
    second.write_bytes(second.read_bytes()[:9000])
    result = analyze(*copied, "ckpt=demo:mono3d", "visuals.enabled=false")
    assert result.summary["checks"][3]["detail"] == "4 of 6 frames are scored."
    assert result.summary["account"]["frames"]["rows"]["left_out"] == 2
    assert overall(result)["matched_3d"] > 10
    assert "nuscenes" not in result.summary
    assert result.summary["nuscenes_camera_view"]["mean_ap"] > 0.1
    result.write("out")
    again = analyze(*copied, "predictions=out/predictions.parquet").summary
    of_reading = dict.fromkeys(["account", "checks"])  # a file is read otherwise than a model
    assert again | of_reading == result.summary | of_reading
    for override, message in (
        ("roi.roi1.scale=0.4", "is not the window"),
        ("conf=0.0001", "cut off"),
    ):
        with pytest.raises(InputError, match=message):
            analyze(*copied, "predictions=out", override)


def test_a_resized_image_is_refused(copied, detector):
    Image.open(images()[0]).resize((640, 360)).save(images()[0])
    with pytest.raises(InputError, match="is 640 x 360, but its labels are for 1280 x 720"):
        analyze(*copied, detector=detector)


def test_each_roi_can_have_its_own_checkpoint_and_confidence():
    result = analyze(
        *TINY_DEMO, "ckpt=demo:baseline", "roi.roi1.ckpt=demo:mono3d", "roi.roi1.conf=0.5"
    )
    assert overall(result)["yaw_mae_deg"] is None
    assert overall(result, "roi1")["z_rel_median"] < 0.1
    assert result.table("records", "roi1")["confidence"].min() >= 0.5


@pytest.mark.parametrize(
    ("ckpt", "message"),
    [
        ("yolov8x9.pt", "no file here"),
        ("a/b.pt", "does not exist"),
        ("bad.pt", "not a checkpoint"),
        ("runs:/123", "There is no run 123"),
        ("hf:.", "cannot be loaded"),
    ],
)
def test_a_wrong_checkpoint_is_named(ckpt, message):
    Path("bad.pt").write_text("<html>")
    with pytest.raises(InputError, match=message):
        analyze(*TINY_DEMO, f"ckpt={ckpt}")


def test_a_transformers_detector_finds_real_objects(mini, real_data):
    frames = load_dataset(configured(*mini)).frames
    Path("two.txt").write_text(
        "\n".join(frames["frame_name"][[Path(path).exists() for path in frames["image_path"]]][:2])
    )
    result = analyze(
        *mini, "ckpt=hf:facebook/detr-resnet-50", "imgsz=640", "data.split_file=two.txt"
    )
    assert overall(result)["matched_2d_at_conf"] >= 8
    assert overall(result, "roi1")["matched_2d_at_conf"] >= 4


def test_a_file_of_predictions_never_imports_torch(mini, real_data):
    words = [
        "analyze",
        *mini,
        f"predictions={real_data}/predictions/nuscenes-camera-cc3dt.json",
        "roi=whole",
        "data.scenes=scene-0916",
    ]
    code = (
        f"import sys; from perfeval.cli import main; assert main({words}) == 0; print('torch' in"
        " sys.modules)"
    )
    assert in_new_process("-c", code).stdout.endswith("False\n")


@pytest.mark.parametrize("module", ["inference.ultralytics.bytetrack", "train.losses"])
def test_ultralytics_is_set_up_whichever_module_comes_first(module):
    code = f"import perfeval.{module}; from ultralytics.utils import SETTINGS as settings;"
    code += "print(settings.file, settings['sync'])"
    path, telemetry = in_new_process("-c", code).stdout.split()[-2:]
    assert Path(path).is_relative_to(cache_dir("ultralytics"))
    assert telemetry == "False"


def test_the_cache_can_be_seen_and_cleared(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PERFEVAL_CACHE", str(tmp_path))
    (cache_dir("predictions") / "entry").write_bytes(bytes(2_000_000))
    Path("mine.txt").touch()
    perfeval("cache")
    assert "2.0 MB  predictions" in capsys.readouterr().out
    perfeval("cache", "clear")
    assert not Path("predictions").exists()
    assert Path("mine.txt").exists()


def test_frames_without_a_readable_image_are_a_doubt(copied, detector):
    first, second, *_ = images()
    first.unlink()
    second.write_bytes(b"no image")
    (doubt,) = prepare(configured(*copied), detector).predictions.account.doubts
    assert "not run on 2 of the frames" in doubt
    assert first.name in doubt
    assert second.name in doubt
