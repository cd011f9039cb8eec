"""What the server gives and refuses, and the command that starts it."""

import io
import json
import os
import shutil
import socket
import tarfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image, ImageColor

from perfeval.cli import main
from perfeval.cli.commands.explore import options_of
from perfeval.core.errors import InputError
from perfeval.explorer.address import Address
from perfeval.explorer.runs import Runs
from perfeval.explorer.server import app_of, listening
from perfeval.reporting.object_pictures import PENS
from perfeval.runs.artifacts import results_of
from tests.explorer.browsing import IMAGE_COLOUR, Shown, client_of, runs_of
from tests.support import CHECKOUT


def pixels_like(client, url, colour):
    response = client.get(url)
    assert response.mimetype == "image/jpeg"
    pixels = np.asarray(Image.open(io.BytesIO(response.data)), int)
    return (np.abs(pixels - colour).max(axis=2) < 20).mean()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"where": "rnge_m < 3"}, "Did you mean range_m?"),
        ({"where": "z <"}, "syntax error"),
        ({"where": "z + 1"}, "not true or false"),
        ({"where": "max(z) > 1"}, "not true or false"),
        ({"where": "z = 'far'"}, "Correct the condition"),
        ({"where": "true; COPY objects TO 'copy.csv'"}, "one expression"),
        ({"cell": "EXISTS (FROM read_text('notes.txt'))"}, "a query of its own"),
        ({"pick.z": "z < 1) OR (true"}, "syntax error"),
        ({"sort": "z; DROP VIEW objects"}, "there is no column"),
        ({"chart": "<b>"}, "there is no column <b>"),
        ({"view": "../b/roi0"}, "Choose from roi0, 3d"),
        ({"conf": "nan"}, "not a number"),
        ({"run": "b"}, "There is no run b"),
    ],
)
def test_a_bad_address_shows_its_message_and_no_count(runs, keys, message):
    page = Shown(client_of(runs / "a"), status=400, **keys)
    assert message in page.text("error")
    assert not page.ids("total")


def test_the_connection_reaches_no_other_file(runs):
    database = runs_of(runs / "a").sides(Address())["a"].table._database
    Path("notes.txt").write_text("mine")
    for query in ("FROM read_text('notes.txt')", "COPY objects TO 'copy.csv'"):
        with pytest.raises(duckdb.PermissionException):
            database.execute(query)
    with pytest.raises(duckdb.Error, match="locked"):
        database.execute("SET threads = 1")


def test_other_hosts_sites_and_files_are_refused(runs):
    client = client_of(runs / "a")
    assert client.get("/", headers={"Host": "127.0.0.1:8765"}).status_code == 200
    for path in ("/", "/export", "/pictures/0-l0/a/frame.jpg", "/static/explore.js"):
        for host in ("other.example", "localhost.other.example"):
            assert client.get(path, headers={"Host": host}).status_code == 400
        assert client.get(path, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    for path in ("/summary.json", "/static/../server.py", "/static/..%2fserver.py"):
        assert client.get(path).status_code == 404
    for name in ("20-l0/a/frame", "-1-l0/a/frame", "0-l99/a/frame", "0-l0/b/frame", "0-l0/a/raw"):
        assert client.get(f"/pictures/{name}.jpg").status_code == 404
    assert client.post("/").status_code == 405


def test_objects_are_drawn_in_their_image_or_else_from_above_and_the_run_is_untouched(runs):
    def files():
        return {path: path.stat().st_mtime_ns for path in runs.rglob("*")}

    before, client = files(), client_of(runs / "a", runs / "b")
    lost = Shown(client, where="change = 'lost'", sort="sample_index", conf=0.3).keys
    green, red = (ImageColor.getrgb(PENS[name].colour) for name in ("found", "missed"))

    def share(key, run, kind, colour):
        return pixels_like(client, f"/pictures/{key}/{run}/{kind}.jpg?conf=0.3", colour)

    for kind in ("small", "close", "frame"):
        assert share(lost[0], "a", kind, IMAGE_COLOUR) > 0.8
    assert share(lost[-1], "a", "small", IMAGE_COLOUR) == 0
    for key, kind in ((lost[0], "close"), (lost[0], "above"), (lost[-1], "small")):
        assert share(key, "a", kind, green) > share(key, "b", kind, green)
        assert share(key, "a", kind, red) < share(key, "b", kind, red)
    only_in_b = Shown(client, where="change = 'new_false'", sort="sample_index", conf=0.3).keys[0]
    assert share(only_in_b, "a", "close", IMAGE_COLOUR) > 0.8
    assert "No such false detection" in Shown(client, object=only_in_b, conf=0.3).html
    assert "cannot be read here" in Shown(client, object=lost[-1]).html
    assert Shown(client, object="0-d999").text("object-title") == "No such object"
    assert files() == before


def test_a_run_opens_by_its_id(runs):
    run_id = json.loads((runs / "a/summary.json").read_text())["run_id"]
    with results_of(run_id, "run") as folder:
        page = Shown(client_of(folder), view="3d")
    assert page.total == len(pd.read_parquet(runs / "a/3d/objects.parquet"))


def test_two_runs_must_have_seen_the_same_and_other_scoring_is_said(runs):
    other = Path(shutil.copytree(runs / "b", "other"))
    path = other / "inputs/settings.yaml"
    settings = yaml.safe_load(path.read_text())
    assert not Shown(client_of(runs / "a", other)).ids("warning")
    settings["keys"]["iou"] = 0.7
    path.write_text(yaml.safe_dump(settings))
    assert "iou is 0.5 in a and 0.7 in b" in Shown(client_of(runs / "a", other)).text("warning-1")
    settings["keys"]["roi"]["roi0"]["window"] = [1, 0, 1600, 900]
    path.write_text(yaml.safe_dump(settings))
    with pytest.raises(InputError, match="the ROI roi0 is"):
        runs_of(runs / "a", other)
    frames = pd.read_parquet(other / "inputs/frames.parquet")
    frames = pd.concat([frames, frames[:1].assign(frame_name="unlabelled")], ignore_index=True)
    frames.to_parquet(other / "inputs/frames.parquet")
    with pytest.raises(InputError, match="only b has unlabelled"):
        runs_of(runs / "a", other)


def test_a_run_that_is_written_anew_is_not_mixed_with_the_old(runs):
    client = client_of(shutil.copytree(runs / "a", "run"))
    assert Shown(client).total
    os.utime("run/predictions.parquet")
    assert "Start perfeval explore again" in Shown(client, status=400).html


def test_images_that_have_moved_are_missed_and_can_be_named(runs):
    run = Path(shutil.copytree(runs / "a", "run")).absolute()
    frames = pd.read_parquet(run / "inputs/frames.parquet")
    frames.assign(image_path=f"{run}/old/image.png").to_parquet(run / "inputs/frames.parquet")
    assert f"If {run}/old has moved" in Shown(client_of(run)).text("warning-1")
    client = app_of(Runs([("run", run)], Path(), image_root=str(runs))).test_client()
    assert not Shown(client).ids("warning")
    assert "image_root=" in Shown(client).text("command")
    assert pixels_like(client, "/pictures/0-l0/a/frame.jpg", IMAGE_COLOUR) > 0.8


def test_folders_of_format_1_open(tmp_path):
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    client = client_of(tmp_path / "with_3d", tmp_path / "without_3d")
    page = Shown(client)
    for name, run in (("a", "with_3d"), ("b", "without_3d")):
        overall = json.loads(Path(run, "summary.json").read_text())["rois"]["roi0"]["overall"]
        assert page.text(f"{name}-recall") == f"{100 * overall['recall_2d_at_conf']:.1f} %"
    assert "Only a has this view" in page.html
    assert Shown(client_of(tmp_path / "with_3d"), view="3d").count("a-found") > 0
    assert Shown(client_of(tmp_path / "tracked")).count("a-found") > 0


def test_the_command_says_what_is_wrong(runs, capsys):
    other = shutil.copytree(runs / "b", "other")
    rows = pd.read_parquet(f"{other}/roi0/objects.parquet")
    rows.loc[0, "x1"] += 1
    rows.to_parquet(f"{other}/roi0/objects.parquet")
    Path("described").mkdir()
    Path("described/summary.json").write_text('{"command": "portrait"}')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for words, message in (
            ([], "Name one run, or two"),
            (["nowhere"], "does not exist"),
            (["described"], "`portrait`, which scores nothing"),
            ([runs / "a", other], "different labels: in the view roi0, 1 of 120 differ"),
            ([runs / "a", "view=roi9"], "Choose from roi0, 3d"),
            ([runs / "a", "conf=0.3"], "has no key conf"),
            ([runs / "a", "port=eighty"], "is no port"),
            ([runs / "a", f"port={port}"], f"port={port} is in use"),
        ):
            assert main(["explore", "browser=false", "port=0", *map(str, words)]) == 2
            assert message in capsys.readouterr().err
    assert main(["explore", "--help"]) == 0
    assert "browser=false" in capsys.readouterr().out
    assert options_of(["b=new", "a=old", "--port", "81"]).runs == ["old", "new"]


def test_it_listens_on_this_machine_alone_and_finds_a_free_port():
    with listening(None) as first, listening(None) as second:
        assert first.getsockname()[0] == "127.0.0.1"
        assert first.getsockname() != second.getsockname()
