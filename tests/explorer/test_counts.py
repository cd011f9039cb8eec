"""Every count on the page is a true total, and every click leads to just that many objects."""

import html
import io
import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval.explorer.address import Address
from perfeval.explorer.changes import paired
from perfeval.explorer.page import Page
from perfeval.explorer.table import OUTCOMES, Table
from tests.explorer.browsing import ODD_COLUMN, Shown, client_of, runs_of
from tests.support import perfeval


def objects_of(run, view="roi0"):
    return pd.read_parquet(run / view / "objects.parquet")


def keys_of(rows):
    return [
        f"{row.sample_index}-"
        + (f"d{row.pred_index}" if row.outcome == "false" else f"l{row.gt_index}")
        for row in rows.itertuples()
    ]


@pytest.mark.parametrize("view", ["roi0", "3d"])
def test_at_a_moved_confidence_the_counts_are_those_of_an_analysis_there(runs, view):
    client, totals = client_of(runs / "a"), []
    for keys, run in (({}, "a"), ({"conf": 0.6}, "a_unsure")):
        page = Shown(client, view=view, **keys)
        overall = json.loads((runs / run / view / "summary.json").read_text())["overall"]
        overall = {key.replace("_2d", ""): value for key, value in overall.items()}
        found, missed, false = (page.count(f"a-{name}") for name in OUTCOMES[:3])
        assert found == overall["matched_at_conf"]
        assert found + missed == overall["gt_total"]
        assert found + false == overall["pred_total_at_conf"]
        for rate in ("recall", "precision"):
            assert page.text(f"a-{rate}") == f"{100 * overall[f'{rate}_at_conf']:.1f} %"
        totals.append(found)
    assert totals[0] > totals[1] > 0
    moved = runs_of(runs / "a").sides(Address.of([("view", view), ("conf", "0.6")]))["a"]
    pd.testing.assert_frame_equal(moved.table.rows, objects_of(runs / "a_unsure", view))


def test_pages_hold_each_object_once_in_the_order_that_was_asked_for(runs):
    client, rows = client_of(runs / "a"), objects_of(runs / "a")
    rows = rows[rows["z"] < 45].sort_values("confidence", ascending=False, kind="stable")
    asked = {"where": "z < 45 -- near", "sort": "confidence", "order": "desc"}
    pages = [Shown(client, page=number, **asked) for number in (1, 2, 3, 99)]
    assert 96 < len(rows) <= 144
    assert rows["confidence"].isna().any()
    assert [key for page in pages[:3] for key in page.keys] == keys_of(rows)
    assert pages[3].keys == pages[2].keys
    assert pages[0].text("total").endswith(f"in {rows['frame_name'].nunique()} frames")
    last = pages[0].click(f"object-{pages[0].keys[-1]}")
    assert last.text("place") == f"48 of {len(rows)}"
    assert last.click("after").keys == pages[1].keys


def test_each_bar_s_condition_holds_for_just_the_objects_that_it_counts(runs, tmp_path):
    rows = objects_of(runs / "a")
    rows["single"] = rows["tenths"].astype("float32")
    rows["day"] = pd.to_datetime(rows["sample_index"].astype(int) % 3, unit="D")
    rows["far"] = rows["z"].where(rows["z"] < 70, np.inf)
    rows["clock"] = 1.5e9 + rows["time_s"] / 7
    rows.to_parquet(tmp_path / "objects.parquet")
    table = Table(tmp_path / "objects.parquet", rows)
    for name in (ODD_COLUMN, "order", "ninths", "tenths", "night", *rows.columns[-4:]):
        bins = table.bins(name)
        assert len(set(bins.of_row)) > 1
        for place in np.unique(bins.of_row):
            holds, _ = table.holds("where", bins.condition(place))
            assert (holds == (bins.of_row == place)).all(), bins.condition(place)


def test_a_click_gives_as_many_objects_as_it_showed(runs):
    page = Shown(client_of(runs / "a"), where="z < 60", chart=["cls_name", "frame_name"])
    cells, bars = page.ids("cell-"), page.ids("bar-1-")
    assert sum(page.count(cell) for cell in cells) == page.total
    assert "confused_with%20%3D" in "".join(map(page.href, cells))
    for name in [*cells, "a-missed"]:
        assert page.click(name).total == page.count(name)
    for bar in bars:
        clicked = page.click(bar)
        assert clicked.total == int(page.text(bar).split()[-1])
        assert [clicked.text(each) for each in bars] == [page.text(each) for each in bars]
    assert clicked.click(bar).total == page.total
    others = int(re.search(r"And (\d+) objects with 8 rarer values", page.html)[1])
    assert others + sum(int(page.text(bar).split()[-1]) for bar in page.ids("bar-2-")) == page.total


def test_a_rate_that_would_mislead_is_not_given(runs):
    client = client_of(runs / "a")
    sure, painted = (Shown(client, where=text) for text in ("confidence > 0.5", "ninths > 0.5"))
    assert "No recall or precision: confidence is a result" in sure.text("no-rate")
    assert "%" not in sure.text("a-recall") + painted.text("a-precision")
    assert "%" in painted.text("a-recall")
    whole = Shown(client)
    assert whole.click("a-missed").text("a-recall") == whole.text("a-recall")


def test_a_finding_lists_its_errors_and_counts_all_its_objects(runs, tmp_path):
    run = shutil.copytree(runs / "a", tmp_path / "run")
    summary = json.loads((run / "summary.json").read_text())
    finding = {
        "view": "3d",
        "where": "z > 30",
        "error_where": "outcome = 'missed'",
        "text": "<Far>",
    }
    (run / "summary.json").write_text(json.dumps(summary | {"findings": [finding]}))
    page = Shown(client_of(run), conf=0.6, where="night")
    assert page.text("finding-1") == "3d <Far>"
    counts = objects_of(run, "3d").query("z > 30")["outcome"].value_counts()
    clicked = page.click("finding-1")
    assert (clicked.total, clicked.count("a-found")) == (counts["missed"], counts["found"])
    assert clicked.click("finding-1").total == len(objects_of(run, "3d"))


def test_what_changed_is_what_compare_lists(runs):
    perfeval("compare", f"a={runs / 'b'}", f"b={runs / 'a'}", "out=compared")
    page = Shown(client_of(runs / "b", runs / "a"))
    for change in ("lost", "gained"):
        listed = pd.read_csv(next(Path("compared").rglob(f"roi0/*{change}.csv")))
        clicked = page.click(f"change-{change}")
        assert page.count(f"change-{change}") == clicked.total == len(listed)
    assert set(clicked.keys) == {
        f"{int(row.frame_name[1:])}-l{row.gt_index}" for row in listed.itertuples()
    }
    assert len(listed) >= 3
    of_false = page.click("b-false")
    assert of_false.click("change-gained").total == of_false.count("change-gained") == len(listed)
    fixed = page.click("change-fixed_false")
    assert fixed.total == page.count("change-fixed_false") >= 9
    assert "objects of a" in fixed.text("total")
    assert page.count("change-new_false") + page.count("change-both_false") == page.count("b-false")


def test_false_detections_are_the_same_if_they_overlap_and_share_a_class(runs):
    false = objects_of(runs / "a").query("outcome == 'false'")[:1].assign(y1=0.0, y2=10.0, change=1)

    def boxes(*rows):
        parts = [false.assign(x1=x1, x2=x1 + 30.0, cls_name=name) for x1, name in rows]
        return pd.concat(parts, ignore_index=True)

    # Shifted by 10 of 30 px, the IoU is 20 / 40.
    a = boxes((0, "car"), (100, "car"), (200, "car"))
    pair = paired(a, boxes((200, "bus"), (111, "car"), (10, "car")), "roi0")
    assert pair.tables["a"]["pair_change"].tolist() == ["both_false", "fixed_false", "fixed_false"]
    assert pair.tables["b"]["pair_change"].tolist() == ["new_false", "new_false", "both_false"]
    assert pair.partners["b"].tolist() == [-1, -1, 0]
    assert pair.tables["b"]["change"].tolist() == [1, 1, 1]


def test_a_track_stays_in_its_scene_and_gives_each_run_s_outcome(runs):
    detail = Page(runs_of(runs / "a", runs / "b"), Address.of([("object", "6-l2")])).detail
    assert [step.key for step in detail.track] == [f"{frame}-l2" for frame in range(5, 10)]
    assert [step.title for step in detail.track][::2] == ["-0.50 s", "+0.50 s", "+1.50 s"]
    for name in "ab":
        rows = objects_of(runs / name).query("scene == 's001' and track_id == 't2'")
        assert [step.outcomes[name] for step in detail.track] == rows["outcome"].tolist()


def test_the_download_is_what_the_command_beside_it_writes(runs):
    client = client_of(runs / "a")
    page = (
        Shown(client, where="z < 40 -- near", conf=0.6, view="3d")
        .click("bar-1-2")
        .click("a-missed")
    )
    archive = zipfile.ZipFile(io.BytesIO(client.get(page.href("download")).data))
    command = re.search(r'id="command">(.*?)</pre>', page.html, re.S)[1]
    perfeval(*shlex.split(html.unescape(command))[1:], "out=found")
    for name in ("objects.csv", "frames.txt", "labels.coco.json"):
        assert archive.read(name) == Path("found", name).read_bytes()
    assert len(pd.read_csv("found/objects.csv")) == page.total > 0
    assert "report.html" in archive.namelist()


def test_a_filter_on_both_runs_exports_without_a_command(runs):
    client = client_of(runs / "a", runs / "b")
    page = Shown(client, where="z < 30").click("change-lost")
    archive = zipfile.ZipFile(io.BytesIO(client.get(page.href("download")).data))
    rows = pd.read_csv(archive.open("objects.csv"))
    assert (rows["a_outcome"] + rows["outcome"]).tolist() == ["foundmissed"] * page.total != []
    assert not page.ids("command")
