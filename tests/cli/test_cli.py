import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from perfeval.api import configured
from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.formats.registry import LABEL_FORMATS
from perfeval.reporting.picture_names import file_safe
from tests.support import CHECKOUT, TINY_DEMO, environment, in_new_process, perfeval, store


@pytest.mark.parametrize("command", COMMANDS)
def test_every_config_composes(command):
    required = {"compare": ["a=x", "b=y"], "find": ["run=x", "where=night"]}.get(command, [])
    assert isinstance(typed(command, compose(command, required)), COMMANDS[command].schema)
    assert f"  {command}:\n" in (CHECKOUT / "MLproject").read_text()


def test_every_group_composes():
    for group in ("data", "roi"):
        for path in (CHECKOUT / "conf" / group).iterdir():
            assert configured(f"{group}={path.stem}").roi
    assert [configured(f"data={name}").data.name for name in LABEL_FORMATS] == list(LABEL_FORMATS)
    for name in ("kitti", "nuscenes"):
        preset = typed("train", compose("train", [f"experiment={name}_mono3d"]))
        assert (preset.model, preset.data.name, preset.mono3d.loss["size"]) == ("mono3d", name, 3)
    recipe = typed("train", compose("train", ["experiment=nuscenes_yolov8s"]))
    assert (recipe.data.version, recipe.box_policy, recipe.taxonomy) == (
        "v1.0-trainval",
        "corners",
        "nuscenes23",
    )
    assert (recipe.model, recipe.epochs, recipe.imgsz, recipe.batch, recipe.patience) == (
        "yolov8s",
        40,
        640,
        16,
        15,
    )


@pytest.mark.parametrize(
    "text", ["epoch=9 (best).pt", "2024_01", "~/模型 #1, [a].pt", "it's.pt", "C:\\a\\", "true"]
)
def test_text_stays_as_typed(text):
    assert configured(f"ckpt={text}").ckpt == configured("--ckpt", text).ckpt == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("epoch=9 (best).pt", "epoch=9 (best).pt"),
        ("模型.pt", "模型.pt"),
        ("0.5", 0.5),
        ("[1,2]", [1, 2]),
    ],
)
def test_a_detectors_own_keys_take_awkward_text_and_typed_values(text, value):
    assert configured(f"detector.weights={text}").detector == {"weights": value}


def test_two_long_chinese_names_fit_into_one_file_name():
    scene, camera = file_safe("车" * 70 + "07"), file_safe("前" * 70)
    Path(f"0001_{scene}_{camera}.txt").touch()
    assert scene == "车" * 32 + "07"


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("[0001, b c,]", ["0001", "b c"]),
        ("a,b", ["a", "b"]),
        ("[it's,Bob's]", ["it's", "Bob's"]),
        ("""['a, [1]', "epoch=9 (best)"]""", ["a, [1]", "epoch=9 (best)"]),
        ("[]", []),
    ],
)
def test_a_lists_items_stay_as_typed(text, items):
    _, overrides = split_arguments(["--runs", text], COMMANDS["rank"].schema)
    assert typed("rank", compose("rank", overrides)).runs == items


def test_lists_and_new_keys():
    config = configured(
        "--root",
        "a b",
        "data.scenes=[0001, 0006]",
        "roi.left.window=[0,0,9,9]",
        "roi.left.focus_range_m=5",
    )
    assert (config.data.root, config.data.scenes, config.roi["left"].window) == (
        "a b",
        ["0001", "0006"],
        [0, 0, 9, 9],
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["analyse"], "There is no command analyse"),
        (["analyze", "cnf=0.3"], "has no key cnf. Did you mean conf?"),
        (["analyze", "conf=high"], "conf"),
        (["analyze", "conf=0.1,0.2"], "Add -m"),
        (["analyze", "iou=5"], "iou=5.0 is not valid"),
        (["analyze", "data=waymo"], "data=waymo is not one of"),
        (["analyze", "best.pt"], "not of the form key=value"),
        (["analyze"], "Add ckpt=... or predictions=..."),
        (["analyze", "data=kitti", "predictions=ground_truth"], "Add data.root="),
        (["analyze", "detector._target_=no.Such"], "cannot be built"),
        (["rank"], "Add runs=[A,B,...] or experiment_name="),
        (["rank", "experiment_name=nowhere"], "There is no such experiment"),
        (["compare", "a=x"], "b is required"),
        (["compare", "a=.", "b=."], "has no summary.json"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(words, message, capsys):
    perfeval(*words, status=2)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_an_existing_folder_is_left_alone(capsys):
    Path("out").mkdir()
    Path("out/mine.txt").touch()
    perfeval("portrait", *TINY_DEMO, "out=out", status=2)
    assert "is not empty" in capsys.readouterr().err
    assert [path.name for path in Path("out").iterdir()] == ["mine.txt"]


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from perfeval.cli import main; main([]); print({'numpy', 'hydra'} &"
        " set(sys.modules))"
    )
    assert in_new_process("-c", code).stdout.endswith("set()\n")


def uncompiled(folder, names):
    """For copying the modules with their dates and compiled kernels, which saves compiling."""
    kept = ".py", ".nbi", ".nbc"
    return [name for name in names if Path(folder, name).is_file() and not name.endswith(kept)]


def test_the_demo_runs_from_a_wheel_outside_the_checkout():
    shutil.copytree(
        CHECKOUT,
        "source",
        ignore=shutil.ignore_patterns(".*", "__pycache__", "outputs", "mlruns", "build"),
    )
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "--no-build-isolation",
            "./source",
        ],
        check=True,
        env=environment(PYTHONPATH=""),
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    assert [path.name for path in Path("site").iterdir() if "-" not in path.name] == ["perfeval"]
    modules = {path.relative_to(CHECKOUT) for path in (CHECKOUT / "perfeval").rglob("*.py")}
    assert {path for path in modules if not Path("site", path).is_file()} == set()
    shutil.copytree(CHECKOUT / "perfeval", "site/perfeval", dirs_exist_ok=True, ignore=uncompiled)
    in_new_process(
        "-m",
        "perfeval",
        "demo",
        "scenes=10",
        "frames_per_scene=2",
        "out=out",
        PYTHONPATH=str(Path("site").absolute()),
    )

    runs = {
        name: store().get_run(run_id).data.metrics
        for name, run_id in json.loads(Path("out/summary.json").read_text())["runs"].items()
    }
    for roi in ("roi0", "roi1"):
        baseline, tuned = (
            {
                key: runs[name].get(f"{roi}/{key}")
                for key in ("map50_2d", "map50_shared", "yaw_mae_deg", "z_rel_median")
            }
            for name in ("baseline", "fine_tuned")
        )
        assert tuned["map50_2d"] >= max(0.6, baseline["map50_2d"] + 0.1)
        assert tuned["map50_shared"] > baseline["map50_shared"] > 0.3
        assert runs["fine_tuned"][f"{roi}/class_group/face_3d/yaw_mae_deg"] <= 10
        assert tuned["z_rel_median"] <= 0.06
        assert runs["comparison"][f"{roi}/map50_2d/low"] > 0
    assert runs["tracking"]["idf1"] > 0.6
