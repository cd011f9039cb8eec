"""The manual's commands: those of the task pages are run, and all others' keys are checked."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from string import Template
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest

from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.cli.sweep_plan import plan_sweep, with_rois_first
from tests.evaluation.kitti_entries import CALIBRATION, line
from tests.formats.json_sets import box, image, write_coco, write_image
from tests.support import CHECKOUT, environment, perfeval, random_drive, write_tables

TASKS = CHECKOUT / "docs/tasks"
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The words after `perfeval`, in shell blocks and in a CI job's steps."""
    code = "".join(text for language, text in blocks(page) if language in ("sh", "yaml"))
    variables = dict(re.findall(r'^([A-Z]+)="([^"]*)"$', code, re.MULTILINE))
    code = Template(code.replace("\\\n", "")).safe_substitute(
        {name: " ".join(words.replace("\\", "").split()) for name, words in variables.items()}
    )
    found = re.findall(r"^(?: *- run: |\w+=\S+ )?perfeval (.*)", code, re.MULTILINE)
    return [shlex.split(re.sub(r"<[a-z ]+>", "id", text), comments=True) for text in found]


def follow(name):
    """Saves the files that the page prints, and runs its commands in order."""
    page = TASKS / f"{name}.md"
    for _, text in blocks(page):
        if printed := re.match(r"# (\S+\.(?:yaml|csv))\n(.*)", text, re.DOTALL):
            Path(printed[1]).parent.mkdir(exist_ok=True)
            Path(printed[1]).write_text(printed[2])
    for words in commands(page):
        if words[0] == "explore":
            assert "pedestrian" in explored(words)
        else:
            perfeval(*words)
    named = re.findall(r"`(\w+/[\w/]+\.(?:html|csv|yaml|tex|md))`", page.read_text())
    assert [path for path in named if not Path(path).is_file()] == []


def explored(words):
    command = [sys.executable, "-m", "perfeval", *words, "browser=false", "port=0"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            with build_opener(ProxyHandler({})).open(server.stdout.readline().strip()) as answer:
                return answer.read().decode()
        finally:
            server.send_signal(signal.SIGTERM)


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture
def my_data():
    """The new model finds all that the first does, and the labels that it missed."""
    frames, labels, predictions = random_drive(3, scenes=10, frames_per_scene=1)
    picture = write_image("picture.jpg", (1600, 900))
    write_tables(labels, predictions, frames.assign(image_path=picture), folder="my_data")
    Path("my_data/predictions.csv").rename("predictions.csv")
    labels.assign(confidence=0.9).to_csv("new_predictions.csv", index=False)
    return frames


def test_score_predictions(my_data):
    follow("score-predictions")
    assert summary("change")["deltas"]["roi0/map50_2d"]["verdict"] == "better"


def test_bring_your_data():
    write_coco("export/instances.json", [image(1, "a.jpg")], [box(1)])
    follow("bring-your-data")
    (car,) = pd.read_parquet("scored/3d/objects.parquet").itertuples()
    # 21.5 m ahead of the car and 2 m to its right, from a camera 1.5 m ahead and 1.6 m up.
    assert (car.x, car.y, car.z) == pytest.approx((2, 1.6 - 0.75, 20))
    assert (car.outcome, car.colour, car.center_error_m) == ("found", "red", pytest.approx(0.5))


def test_choose_thresholds(my_data):
    Path("tuning.txt").write_text("\n".join(my_data["scene"][:5]))
    Path("held_out.txt").write_text("\n".join(my_data["scene"][5:]))
    follow("choose-thresholds")
    chosen, applied = (summary(f"{run}/roi0")["class_conf"] for run in ("tuned", "checked"))
    assert chosen
    assert applied == chosen


def test_gate_a_pull_request(my_data):
    follow("gate-a-pull-request")
    assert "near pedestrians" in Path("verdict/summary.md").read_text()
    perfeval("compare", "a=candidate", "b=released", "gate=gate.yaml", status=3)


def test_find_weak_spots(my_data):
    follow("find-weak-spots")
    objects = pd.read_parquet("first/roi0/objects.parquet")
    missed = objects.query("outcome == 'missed' and cls_name == 'pedestrian'")
    converted = {path.stem for path in Path("hard_yolo/labels").rglob("*.txt")}
    assert converted == set(missed["frame_name"]) != set()


def test_publish_a_table():
    names = [f"{number:06d}" for number in range(50)]
    texts = {
        "kitti/training/label_2": line(),
        "kitti/training/calib": [CALIBRATION],
        "our_results": line(confidence=0.9),
        "their_results": line(confidence=0.9, z=25),
    }
    for folder, fields in texts.items():
        Path(folder).mkdir(parents=True)
        for name in names:
            text = " ".join(str(field) for field in fields if field is not None)
            Path(folder, f"{name}.txt").write_text(text)
    Path("kitti/ImageSets").mkdir()
    Path("kitti/ImageSets/val.txt").write_text("\n".join(names))
    scenes = pd.DataFrame({"frame_name": names, "scene": [f"drive{n // 5}" for n in range(50)]})
    scenes.to_csv("scenes.csv", index=False)
    follow("publish-a-table")
    ranking = pd.read_csv("ranked/ranking.csv")
    assert ranking["value"].tolist() == [100, 0]
    assert ranking["verdict"].tolist() == ["leader", "worse"]


def test_every_task_page_is_followed():
    tested = {name.removeprefix("test_").replace("_", "-") for name in globals()}
    assert {page.stem for page in TASKS.glob("*.md")} - tested == set()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.parent != TASKS and commands(page)],
    ids=lambda p: p.name,
)
def test_the_reference_pages_commands_have_valid_keys(page):
    for command, *words in commands(page):
        needs_plugin = re.search("hydra/(launcher|sweeper)=(?!joblib)", " ".join(words))
        if command in ("cache", "upload", "explore") or needs_plugin:
            continue
        options, overrides = split_arguments(words, COMMANDS[command].schema)
        if "-m" in options:
            assert plan_sweep(command, options, with_rois_first(overrides)).jobs > 1
        else:
            typed(command, compose(command, overrides))


def headings(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, linked = [], set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = (page.parent / target).resolve() if target else page.resolve()
            linked.add(path)
            if not path.exists() or (anchor and anchor not in headings(path)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []
    assert [page.name for page in PAGES[1:] if page.resolve() not in linked] == []
