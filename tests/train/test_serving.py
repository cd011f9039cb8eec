"""The MLflow model that `train` logs, as someone without the checkout uses it."""

import ast
import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import cv2
import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException

from perfeval.core.errors import InputError
from perfeval.core.tables import BOX_2D, BOX_3D, DETECTIONS, INTRINSICS, conform
from perfeval.runs.artifacts import fetch_checkpoint
from tests.support import QUICK, TINY_DEMO, environment, flat, perfeval, store

MODEL = "models:/front@best"
CONF = 0.1
LENSES = {"bent": {"k1": -0.2, "p1": 0.002}, "fisheye": {"camera_model": "fisheye", "k1": 0.05}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Beside a server that is down, and then sent to a store."""
    folder = tmp_path_factory.mktemp("trained")
    words = "model=mono3d", "init=demo:mono3d", "epochs=1", "mono3d.lr=0.00001", "imgsz=320"
    words += "batch=3", f"conf={CONF}", "nms.iou=0.5", "register=front", "alias=best", "out=out"
    uri = f"sqlite:///{folder}/store.db"
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        perfeval("train", *TINY_DEMO, *QUICK, *words, status=1)
        assert os.listdir() == ["out"]
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        for _ in range(2):
            perfeval("upload", "out", f"to={uri}")
        yield SimpleNamespace(out=folder / "out", uri=uri)


@pytest.fixture(scope="module")
def frames(trained):
    """Two pinholes, two lenses, an image without calibration, and one that shows nothing."""
    demo = pd.read_parquet(trained.out / "inputs/frames.parquet")
    rows = demo[["image_path", "width", "height", *INTRINSICS]].to_dict("records")
    cv2.imwrite(black := str(trained.out.parent / "black.png"), np.zeros((4, 640, 3), np.uint8))
    named = {"first": rows[0], "second": rows[3]}
    named |= {name: rows[1] | lens for name, lens in LENSES.items()}
    named["blind"] = rows[4] | dict.fromkeys(INTRINSICS)
    named["empty"] = rows[0] | {"image_path": black, "width": 640, "height": 4}
    return pd.DataFrame([{"frame_name": name, **row} for name, row in named.items()])


@pytest.fixture(scope="module")
def images(frames):
    contents = [Path(path).read_bytes() for path in frames["image_path"]]
    return frames.drop(columns=["image_path", "width", "height"]).assign(image=contents)


@pytest.fixture(scope="module")
def analysed(trained, frames):
    """All that `analyze` finds in them, with the version as its `ckpt`."""
    (root := trained.out.parent / "table").mkdir()
    frames.to_csv(root / "frames.csv", index=False)
    pd.DataFrame([flat((10, 10, 90, 60), "first")]).to_csv(root / "labels.csv", index=False)
    out = trained.out.parent / "analysed"
    words = "data=table", f"root={root}", "taxonomy=coco6", "nms.iou=0.5", "batch=1", f"out={out}"
    perfeval("analyze", f"ckpt={MODEL}", *words, *QUICK)
    return pd.read_parquet(out / "predictions.parquet")


@pytest.fixture(scope="module")
def model(trained):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path[:])
        yield mlflow.pyfunc.load_model(store().get_model_version("front", "1").source)


@pytest.fixture(scope="module")
def without_perfeval(trained, tmp_path_factory):
    """The arguments of a process in a folder of its own, where `import perfeval` fails."""
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text("import sys; sys.modules['perfeval'] = None")
    return {"cwd": folder, "env": environment(PYTHONPATH=str(folder / "site"))}


def assert_same_boxes(served, analysed, conf):
    def in_order(table):
        table = table.astype({name: float for name, kind in DETECTIONS.items() if "float" in kind})
        return conform(table, DETECTIONS).sort_values(["frame_name", *BOX_2D], ignore_index=True)

    assert list(served) == list(analysed)
    wanted = analysed[analysed["confidence"] >= conf]
    pd.testing.assert_frame_equal(in_order(served), in_order(wanted), rtol=1e-4, atol=1e-3)


def test_the_loaded_model_gives_what_analyze_gives(images, analysed, without_perfeval):
    images.to_parquet(without_perfeval["cwd"] / "images.parquet")
    code = f"""
import mlflow, pandas
model = mlflow.pyfunc.load_model("{MODEL}")
model.predict(model.input_example)
model.predict(pandas.read_parquet("images.parquet")).to_parquet("boxes.parquet")
"""
    subprocess.run([sys.executable, "-c", code], check=True, **without_perfeval)
    boxes = pd.read_parquet(without_perfeval["cwd"] / "boxes.parquet")
    assert_same_boxes(boxes, analysed, CONF)
    has_3d = boxes[BOX_3D].notna().all(axis=1).groupby(boxes["frame_name"]).mean().to_dict()
    has_3d.pop("empty", None)  # a model may see things in it all the same
    assert has_3d == {"first": 1, "second": 1, "bent": 1, "fisheye": 1, "blind": 0}


def test_the_server_gives_what_analyze_gives_in_strict_json(images, analysed, without_perfeval):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = "models", "serve", "-m", MODEL, "--env-manager=local", "--host=127.0.0.1", f"-p{port}"
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *words], start_new_session=True, **without_perfeval
    )

    def post(**body):
        return requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)

    def boxes_of(answer):
        assert answer.ok, answer.text
        return pd.DataFrame(json.loads(answer.text, parse_constant=pytest.fail)["predictions"])

    encoded = images.assign(image=[base64.b64encode(image).decode() for image in images["image"]])
    records = [row.dropna().to_dict() for _, row in encoded.iterrows()]
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.3)
        answer = post(dataframe_records=records, params={"conf": 0.01})
        assert_same_boxes(boxes_of(answer), analysed, 0.01)
        first = analysed[analysed["frame_name"] == "first"]
        for body in ({"inputs": records[0]}, {"inputs": records[:1]}, {"instances": records[:1]}):
            assert_same_boxes(boxes_of(post(**body)), first, CONF)
        assert post(dataframe_records=records[:1], params={"conf": 1}).json() == {"predictions": []}
        refused = post(dataframe_records=[{"image": records[0]["image"], "fx": 500}])
        assert refused.status_code == 400
        assert refused.json()["message"].endswith(
            "lacks fy, cx, cy. Give fx, fy, cx and cy, or none."
        )
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_an_array_and_whole_numbers_serve_as_well_as_a_file(model, images):
    content = images["image"][0]
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    camera = images[INTRINSICS].iloc[0].round()
    wanted = model.predict({"image": content, **camera})
    boxes = model.predict([{"image": pixels, **camera.astype(int)}] * 2)
    assert pixels.flags.writeable
    assert boxes["frame_name"].unique().tolist() == ["0", "1"]
    pd.testing.assert_frame_equal(boxes[boxes["frame_name"] == "0"], wanted)
    nothing = model.predict({"image": content}, params={"conf": 1})
    assert (len(nothing), list(nothing)) == (0, model.metadata.get_output_schema().input_names())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": b"\xff\xd8 cut short"}, "Image 1 cannot be read"),
        ({"image": None}, "Image 1 cannot be read"),
        ({"image": __file__}, "not as a path"),
        ({"image": np.zeros((3, 90, 160), np.uint8)}, r"shape \(3, 90, 160\)"),
        ({"image": np.zeros((90, 160, 3))}, "array of float64"),
        ({"image": [[0, 0, 0]]}, "a dict for each image"),
        ({"cy": None}, "Image 1 lacks cy"),
        ({"fx": 0.8}, "Give them in pixels"),
        ({"fx": "wide"}, "fx of image 1 is 'wide'"),
        ({"k1": np.inf}, "k1 of image 1 is 'inf'"),
        ({"camera_model": "fisheye", "p1": 0.01}, "only k1 to k4"),
        ({"k1": 700}, "is not applied"),
        ({"k1": -0.2, **dict.fromkeys(INTRINSICS)}, "lens without fx"),
        ({"camera_model": "fisheye", "fx": 50, "fy": 50}, "too wide .* Send a crop"),
        ({"frame_name": "0"}, "frame_name 0 is given twice"),
    ],
)
def test_bad_input_is_named(model, changes, message):
    good = model.input_example.iloc[0].to_dict()
    with pytest.raises(MlflowException, match=message) as refusal:
        model.predict([good, good | changes])
    assert refusal.value.get_http_status_code() == 400


def test_a_confidence_in_percent_is_refused(model):
    with pytest.raises(MlflowException, match="from 0 to 1"):
        model.predict(model.input_example, params={"conf": 25})


def test_a_run_that_is_sent_twice_has_one_model_and_one_version(trained):
    (version,) = store().search_model_versions("name = 'front'")
    (logged,) = store().search_logged_models(["0"])
    (output,) = store().get_run(version.run_id).outputs.model_outputs
    assert (logged.status, logged.source_run_id) == ("READY", version.run_id)
    description = mlflow.models.Model.load(version.source)
    assert output.model_id == logged.model_id == description.model_id
    best = (trained.out / "weights/best.pt").read_bytes()
    for uri in (MODEL, logged.model_uri, f"runs:/{version.run_id}/model"):
        assert fetch_checkpoint(uri).read_bytes() == best


def test_a_version_of_the_first_release_is_a_ckpt_and_one_of_a_later_format_is_not(trained):
    run = store().get_run(store().get_model_version("front", "1").run_id).info
    store().create_registered_model("other")
    store().create_model_version("other", f"{run.artifact_uri}/weights", run.run_id)
    summary = perfeval("analyze", "ckpt=models:/other/1", *QUICK, "out=out")
    assert summary["rois"]["roi0"]["overall"]["map50_2d"] > 0

    later = Path(shutil.copytree(trained.out / "mlflow-model", "later"), "MLmodel").absolute()
    later.write_text(later.read_text().replace("format_version: 1", "format_version: 2"))
    store().create_model_version("other", str(later.parent))
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        fetch_checkpoint("models:/other/2")


def test_the_requirements_are_what_the_carried_code_imports_as_it_loads(trained):
    folder = trained.out / "mlflow-model"
    (package,) = (folder / "code").iterdir()
    imported = set()
    for path in package.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    foreign = {name.partition(".")[0] for name in imported} - {*sys.stdlib_module_names}
    providers = packages_distributions()
    lines = (folder / "requirements.txt").read_text().splitlines()
    required = {line.partition("==")[0] for line in lines}
    needed = {name.lower() for top in foreign - {package.name} for name in providers[top]}
    assert needed - {"mlflow-skinny", "mlflow-tracing"} == required
