"""The figures and events of the car's path, in a run, its report, `compare` and a gate."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from perfeval.comparison.comparing import compare
from perfeval.comparison.gate import Rule, Where
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.core.tables import BOX_3D
from perfeval.reporting.page import Page
from perfeval.reporting.path_report import path_section, write_path_visuals
from perfeval.reporting.summaries import Files, write_summaries
from tests.comparison.test_compare import stored
from tests.evaluation.drives import WORDS, Drive
from tests.support import score

FIGURES = ["critical_total", "critical_recall", "phantoms_in_path_per_minute"]


def eventful(scenes=("s",)):
    """Each scene is 6 frames at 2 Hz, so 3 s, at 10 m/s. Its first 2 frames are by night."""
    drive = Drive()
    for scene in scenes:
        for n in range(6):
            drive.frame(scene, n / 2, x=5 * n, night=n < 2)
            # Its time to collision is 3.5, 3, 2.5, 2, 1.5 and 1 s: the last four are critical.
            drive.label("stopped", 39, 0, found=n == 4)
            drive.label("parked", 39, 8, found=False)
            if n < 3:  # it stands on the road, and strays from the path in the second frame
                drive.phantom(28, (2, 3, 2)[n], confidence=0.5)
            if n in (0, 1, 2, 4):  # it rides 6 m in front of the camera, and comes back once
                drive.phantom(5 * n + 10, 0, cls="bus")
            drive.phantom(30, -20)
    return drive


def figures(result, view="3d"):
    overall = (result.summary["rois"].get(view) or result.summary[view])["overall"]
    return [overall[key] for key in FIGURES]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    with chdir(folder):
        result = eventful().scored(
            *("visuals.enabled=true", "path.events_shown=2", "slice_by=[critical]"),
            "slices.soon=in_path AND ttc_s < 2",
        )
    # Without the report's plots, which take seconds.
    analysis, out = result._analysis, folder / "out"
    pictures = write_path_visuals(analysis.views["3d"], analysis.inputs.config, out / "3d/visuals")
    write_summaries(analysis, {"3d": Files({}, [], pictures)}, out)
    sections = {"Path": list(path_section(analysis, {"3d": pictures}))}
    Page("", {}, sections).write(out / "report.html")
    return result, out


@pytest.mark.parametrize("view", ["3d", "roi0"])
def test_the_figures_and_the_events(run, view):
    assert figures(run[0], view) == [4, 0.25, 60]  # three phantoms in a twentieth of a minute
    events = run[0].table("critical_events", view)
    columns = ["kind", "cls_name", "frames", "start_s", "end_s", "time_s", "gap_m", "critical"]
    assert events[columns].round(2).to_numpy().tolist() == [
        ["miss", "car", 1, 2.5, 2.5, 2.5, 10, True],
        ["phantom", "car", 2, 0, 1, 1, 14.04, True],
        ["miss", "car", 2, 1, 1.5, 1.5, 20, True],
        ["phantom", "bus", 3, 0, 1, 0, 6, True],
        ["phantom", "bus", 1, 2, 2, 2, 6, True],
    ]
    closing_mps = (np.hypot(23, 3) - np.hypot(18, 2)) / 0.5
    assert events["ttc_s"][:3].tolist() == pytest.approx([1, np.hypot(14, 1) / closing_mps, 2])
    assert events["closing_speed_mps"][3:].tolist() == pytest.approx([0, np.nan], nan_ok=True)


def test_slices_take_the_columns(run):
    slices = run[0].table("slices", "3d").set_index(["kind", "slice"])
    assert slices.loc[("critical", "true"), ["gt_total", "recall"]].tolist() == [4, 0.25]
    assert slices.loc[("slice", "soon"), ["gt_total", "recall"]].tolist() == [2, 0.5]
    # These false detections have no speed, so nothing can say which of them belong.
    assert np.isnan(slices.loc[("slice", "soon"), "precision"])


def test_the_report_says_what_it_is_and_how_many_there_are(run):
    out = run[1]
    for name in ("report.html", "summary.md"):
        text = (out / name).read_text()
        assert "a geometric screen on the recorded drive, not a proof of safety" in text
        assert "Critical misses: 2. Phantoms in the path: 3. Here are 3 of the 5" in text
    assert "| 关键目标召回率 | 0.250 " in (out / "summary_zh.md").read_text()
    drawn = sorted(path.name[:8] for path in (out / "3d/visuals/critical_events").iterdir())
    assert drawn == ["001_miss", "002_phan", "004_phan"]


def test_a_false_detection_closes_by_its_track_or_by_its_velocity():
    drive = Drive()
    for t in range(2):
        drive.frame("s", t, x=10 * t)
        drive.label("parked", 39, 8)
        drive.found[-1] |= {"vx": 0.0, "vz": 0.0}
        drive.phantom(24 + 4 * t, 0, track_id="7")
        drive.phantom(40 - 5 * t, 0, cls="bus", vx=0.0, vz=-5.0)
        drive.phantom(48 + 20 * t, 0, cls="truck", vx=0.0, vz=20.0)
    result = drive.scored("slices.soon=ttc_s < 3", "match=none")
    false = result.table("objects").query("outcome == 'false' and time_s == 0")
    assert false.set_index("cls_name")["closing_speed_mps"].to_dict() == {
        "car": 6,
        "bus": 15,
        "truck": -10,
    }
    assert (result.table("critical_events")["cls_name"] == "car").sum() == 1
    # The truck has no time to collision, and that is known. Three detections are under 3 s.
    assert result.table("slices").iloc[-1]["precision"] == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("side", "columns", "wanted", "missing"),
    [
        ("labels", ["track_id"], [None, None, 60], "track_id in the labels"),
        ("labels", BOX_3D, [None, None, 60], "3D boxes in the labels"),
        ("frames", ["time_s"], [None, None, None], "scenes of frames with time_s"),
        ("found", BOX_3D, [4, 0.25, None], "3D boxes from the model"),
    ],
)
def test_one_line_says_what_is_missing(side, columns, wanted, missing):
    drive = eventful()
    tables = {name: pd.DataFrame(getattr(drive, name)) for name in ("labels", "found", "frames")}
    tables[side] = tables[side].drop(columns=columns)
    result = score(tables["labels"], tables["found"], *WORDS, "match=none", frames=tables["frames"])
    assert figures(result, "roi0") == wanted
    keys = ", ".join(key for key, value in zip(FIGURES, wanted, strict=True) if value is None)
    assert result.summary["path_notes"][0] == f"No value for {keys}. Missing: {missing}."


def test_a_users_column_keeps_its_name_and_its_meaning():
    drive = eventful()
    drive.labels = [row | {"Critical": row["track_id"] == "parked"} for row in drive.labels]
    frames = [row | {"in_path": "yes"} for row in drive.frames]
    words = "slices.theirs=critical AND in_path = 'yes'", "slices.ours=path_critical"
    result = drive.scored(*words, "match=none", frames=frames)
    assert result.table("slices").query("kind == 'slice'")["gt_total"].tolist() == [6, 4]
    assert result.table("objects").query("outcome != 'false'")["path_in_path"].sum() == 6
    assert figures(result, "roi0") == [4, 0.25, 60]
    assert "the path's is path_critical" in result.summary["path_notes"][-1]


def test_compare_and_gates_have_the_figures():
    drive = eventful([f"s{n}" for n in range(10)])
    labels, found = pd.DataFrame(drive.labels), pd.DataFrame(drive.found)
    folders = tuple(
        stored(name, rows, "official=false", "match=none", labels=labels, frames=drive.frames)
        for name, rows in (("a", labels.drop(columns="track_id")), ("b", found))
    )
    rate = "roi0/phantoms_in_path_per_minute"
    wanted = [
        (Rule("roi0/critical_recall", max_drop=0.1), 0.25),
        (Rule("roi0/critical_recall", where="ttc_s < 2", min=0.9), 0.5),
        (Rule("roi0/recall_2d_at_conf", where="critical", min=0.9), 0.25),
        (Rule(rate, where=Where(classes="bus"), max=1), 40),
        # Two phantoms in the one second of night, and not in all three seconds.
        (Rule(rate, where=Where(condition="night"), max=1), 120),
        (Rule(rate, where="night", max=1), 120),
        (Rule(rate, where="night AND coalesce(z, 0) > 15", max=1), 60),
        (Rule(rate, where="NOT (night OR cls_name = 'car')", max=1), 60),
        (Rule(rate, where="night OR cls_name = 'bus'", max=1), 60),
    ]
    comparison = compare(folders, [rule for rule, _ in wanted], BootstrapSettings(50), 0)
    assert [ruling.change.b for ruling in comparison.rulings] == pytest.approx(
        [value for _, value in wanted]
    )
    assert not any(ruling.passed for ruling in comparison.rulings)
    # Errors are compared on the objects that both found. Recall is still over all of them.
    changes = {delta.key: delta.change for delta in comparison.deltas}
    assert [(changes[f"roi0/{key}"].a, changes[f"roi0/{key}"].verdict) for key in FIGURES] == [
        (40, None),
        (1, "worse"),
        (0, "worse"),
    ]
