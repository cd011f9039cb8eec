"""Tracks over time: on paper, and against a plain loop over the table of objects."""

import json
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from perfeval import analyze, api
from perfeval.comparison.comparing import compare
from perfeval.comparison.gate import Rule
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.metrics.over_time import METRICS
from perfeval.evaluation.objects import objects_table
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import Filter
from perfeval.evaluation.subsets import Resampled, Subset
from perfeval.evaluation.track_steps import Tracks
from perfeval.evaluation.track_table import track_notes, tracks_table
from perfeval.pipeline.analysis import describe
from perfeval.pipeline.inputs import prepare
from perfeval.reporting.comparison_report import write_comparison
from perfeval.reporting.page import Gallery
from perfeval.reporting.timelines import over_time_section
from perfeval.store.folder import write_summary
from perfeval.store.scored_run import store_inputs
from tests.evaluation.test_view_3d import on_the_seam, two_cameras
from tests.reporting.page_parts import totals_of
from tests.support import car, flat, write_tables

VIEWS = "3d", "roi0"
configured = cache(api.configured)
GAPS = ["longest_gap_frames", "longest_gap_s", "flickers"]


def drive(*stories, scene="s", times=None, start_m=50.0):
    """A track for each story: x is found, . missed, i ignored, and a space not labelled.

    Each comes 2 m nearer with every frame, and frames are 0.5 s apart.
    """
    count = max(map(len, stories))
    names = [f"{scene}{n:02d}" for n in range(count)]
    times = 0.5 * np.arange(count) if times is None else times
    frames = pd.DataFrame({"frame_name": names, "scene": scene, "time_s": times})
    labels, found = [], []
    for number, story in enumerate(stories):
        box = 100 + 250 * number, 400, 300 + 250 * number, 500
        for n, mark in enumerate(story):
            place = {"frame": names[n], "box": box, "x": 10.0 * number, "z": start_m - 2 * n}
            if mark != " ":
                labels.append(car(**place, track_id=f"t{number}", num_points=int(mark != "i")))
            if mark == "x":
                found.append(car(**place))
    # A model needs a box, and this one is too unsure to count.
    found.append(car(frame=names[0], x=-30.0, box=(0, 0, 50, 50), confidence=0.01))
    return pd.DataFrame(labels), pd.DataFrame(found), frames


def together(*drives):
    return tuple(pd.concat(tables, ignore_index=True) for tables in zip(*drives, strict=True))


def words_for(tables):
    labels, found, frames = tables
    write_tables(labels, found, frames.iloc[::-1])
    tables = "data=table", "root=data", "predictions=data/predictions.csv"
    return *tables, "taxonomy=nuscenes10", "roi=whole", "ignore.no_points=true"


def matched(*words):
    """Each view's outcomes. That takes a fraction of a whole analysis."""
    inputs = prepare(configured(*words), None, Path)
    protocols, _ = views_of(inputs)
    matches = match_all(inputs, protocols)
    return {view.name: outcomes_of(view, matches[view.name], inputs) for view in protocols}


def scored(tables):
    return matched(*words_for(tables))


def cells(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def rows(views, columns, view="3d"):
    return cells(tracks_table(views[view], Tracks.of(views[view]))[columns])


def measured(outcomes, resample_count=0):
    resamples = Resamples.of_scenes(outcomes.frames["scene"].nunique(), resample_count)
    return measure(Subset(Resampled(outcomes, resamples), Filter()), Level.OVERALL, "", "", METRICS)


def figures(views, view="roi0"):
    return measured(views[view]).figures


def notes(views):
    return [str(note) for note in track_notes(views["roi0"], Tracks.of(views["roi0"]))]


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    tables = drive("..xx.x...x", "xxxxxx....", "..........", "ii.x.ii.xx", "x.   .x  x", " xx")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("stories"))
        return analyze(*words_for(tables))


@pytest.mark.parametrize("view", VIEWS)
def test_each_story_on_paper(stories, view):
    table = stories.table("tracks", view)
    assert cells(table[["frames", "found_frames", "first_found_delay_s", *GAPS]]) == [
        [10, 4, 1.0, 3, 1.5, 2],
        [10, 6, 0.0, 4, 2.0, 0],  # misses at the end are a gap, but no flicker
        [10, 0, None, None, None, 0],
        [6, 3, 0.5, 2, 1.0, 1],  # ignored frames neither end a gap nor lengthen it
        [5, 3, 0.0, 2, 1.0, 1],  # nor do those without its label
        [2, 2, 0.0, 0, 0.0, 0],
    ]
    first_m = np.hypot([0, 10, np.nan, 30, 40, 50], [46, 50, 0, 44, 50, 48])
    nearest_m = np.hypot([0, 10, 20, 30, 40, np.nan], [34, 32, 32, 36, 40, 0])
    np.testing.assert_allclose(table["first_found_range_m"], first_m)
    np.testing.assert_allclose(table["nearest_miss_m"], nearest_m)
    assert table["missed_s"].tolist() == [3, 2, 5, 1.5, 1, 0]
    assert ("camera" in table) == (view == "roi0")
    wanted = {
        "track_total": 6,
        "never_found_rate": 1 / 6,
        "flickers_per_minute": 4 / (5 / 60),
        "median_first_found_delay_s": 0,
        "median_longest_gap_frames": 2,
        "median_longest_gap_s": 1,
        "median_flickers": 1,
        "median_nearest_miss_m": np.hypot(20, 32),
    }
    summary = stories.summary.get(view) or stories.summary["rois"][view]
    assert {key: summary["overall"][key] for key in wanted} == pytest.approx(wanted)
    assert summary["intervals"]["never_found_rate"] == {"low": None, "high": None}
    assert not any("track" in note for note in summary["notes"])


def test_the_lowest_missed_time_to_collision(stories):
    # It closes at 4 m/s, and is last missed with its centre at 34 m and its rear at 32 m.
    for view in VIEWS:
        lowest = cells(stories.table("tracks", view)[["lowest_missed_ttc_s"]])
        assert (lowest[0], lowest[-1]) == ([pytest.approx(8)], [None])
    labels, found, frames = drive("x..x")
    leaving = scored((labels, found, frames.assign(time_s=[3, 2, 1, 0])))
    assert rows(leaving, ["lowest_missed_ttc_s", "nearest_miss_m"]) == [[None, 46]]


def test_uneven_times_since_1970():
    times = 1.5e9 + np.array([0, 0.3, 0.4, 0.5, 0.6, 0.7, 2.0, 2.2])
    result = scored(drive(".x..x.x", "xxxxxxx.", times=times))
    # The gap of most frames lasts 0.2 s, and the longest 1.3 s. The last lasts the median.
    assert rows(result, ["first_found_delay_s", *GAPS]) == [[0.3, 2, 1.3, 2], [0, 1, 0.1, 0]]


def test_a_pause_in_the_recording_is_no_gap():
    result = scored(drive("xx.x", "x  x", times=[0, 0.5, 1, 60]))
    assert rows(result, GAPS) == [[1, 0.5, 1], [0, 0, 0]]
    assert figures(result)["flickers_per_minute"] == pytest.approx(1 / (2 / 60))


def test_jitter_is_the_change_of_the_signed_error():
    labels, found, frames = drive("xxx.xx x")
    found["z"] += [0.5, -0.5, -0.2, 1.5, 1.3, 0, 0]
    result = scored((labels, found, frames))
    # No change is taken across the miss, or across the frame without a label.
    for view in VIEWS:
        assert rows(result, ["depth_jitter_m"], view) == [[pytest.approx((1 + 0.3 + 0.2) / 3)]]

    labels["yaw"] = np.radians(179)
    found["yaw"] = np.radians([178, -179, 2, 88, 90, 0, 0])
    # The errors are -1, 2, 3 (back to front), then -91 and -89: changes of 3, 1 and 2 degrees.
    result = scored((labels, found, frames))
    for view in VIEWS:
        assert rows(result, ["yaw_jitter_deg", "heading_flips"], view) == [[pytest.approx(2), 1]]


@pytest.mark.parametrize("has_poses", [True, False])
def test_a_track_passes_from_one_camera_to_the_next(has_poses):
    frames = pd.concat(
        two_cameras(time_s=[n / 2, n / 2 + 0.02]).assign(frame_name=[f"a{n}", f"b{n}"])
        for n in range(6)
    )
    frames = frames if has_poses else frames.filter(regex="^(?!pose)")

    def seen(names, **more):
        return [on_the_seam(name[0], **more) | {"frame_name": name} for name in names.split()]

    labels = seen("a0 a1 a2 a3 b2 b3 b4 b5", track_id="7")
    result = scored((labels, seen("a1 b2 b5"), frames))
    columns = ["frames", "found_frames", "first_found_delay_s", *GAPS]
    assert rows(result, columns) == [[6, 3, 0.5, 2, 1.0, 1]]
    assert rows(result, ["camera", *columns], "roi0") == [
        ["A", 4, 1, 0.5, 2, 1.0, 0],
        ["B", 4, 2, 0.0, 2, 1.0, 1],
    ]


def test_an_id_holds_within_its_scene_and_class():
    labels, found, frames = together(drive("x.x", "..."), drive(".xx", scene="t"))
    labels.loc[labels["track_id"] == "t1", ["track_id", "cls_name"]] = "t0", "truck"
    result = scored((labels, found, frames))
    assert rows(result, ["scene", "track_id", "cls_name", "found_frames", "flickers"]) == [
        ["s", "t0", "car", 2, 1],
        ["s", "t0", "truck", 0, 0],
        ["t", "t0", "car", 2, 0],
    ]


def test_labels_that_cannot_be_followed_are_counted():
    labels, found, frames = together(drive("x.x", "xxx", "xx.", "x"), drive("x.x", scene="t"))
    ids = labels["track_id"].replace({"t2": "t1", "t3": None}).mask(labels.index >= 10)
    result = scored((labels.assign(track_id=ids), found, frames))
    for view in VIEWS:
        assert rows(result, ["scene", "track_id"], view) == [["s", "t0"]]
        # The scene without ids adds no minutes.
        assert figures(result, view)["flickers_per_minute"] == pytest.approx(1 / (1.5 / 60))
    without_id, ambiguous = notes(result)
    assert "4 of 13 labels have no track_id" in without_id
    assert "6 of 13 labels are left out" in ambiguous


@pytest.mark.parametrize("times", [[0, None, 1], [0, 1, 1], [0, 60, 120]])
def test_a_scene_without_an_order_has_only_the_figures_that_need_none(times):
    result = scored(together(drive("x.x"), drive("x.x", scene="t", times=times)))
    columns = ["found_frames", "nearest_miss_m", "first_found_range_m", *GAPS]
    assert rows(result, columns, "roi0") == [[2, 48, 50, 1, 0.5, 1], [2, 48, *[None] * 4]]
    assert figures(result)["flickers_per_minute"] == pytest.approx(1 / (1.5 / 60))
    assert "1 of 2 tracks have no delay" in notes(result)[0]


@pytest.mark.parametrize(
    ("table", "columns", "known", "note"),
    [
        (0, ["track_id"], [], "the labels have no track_id"),
        (2, ["scene"], [], "the frames have no scenes"),
        (2, ["time_s"], ["never", "miss"], "need a time_s"),
        (0, list(car().keys() - flat()), ["never", "flickers"], "the labels have no 3D boxes"),
        (1, list(car().keys() - flat()), ["never", "flickers", "miss"], "gives no 3D boxes"),
    ],
)
def test_what_is_missing_is_null_and_is_said(table, columns, known, note):
    tables = list(drive("xx.x"))
    tables[table] = tables[table].drop(columns=columns)
    result = scored(tables)
    keys = {
        "never": "never_found_rate",
        "flickers": "flickers_per_minute",
        "miss": "median_nearest_miss_m",
        "jitter": "median_depth_jitter_m",
    }
    assert [name for name, key in keys.items() if figures(result)[key] is not None] == known
    (said,) = notes(result)
    assert note in said


def test_the_worst_tracks_are_drawn(stories):
    *_, text, gallery = over_time_section(list(stories._analysis.views.values()), Path(), 1)
    assert isinstance(gallery, Gallery)
    assert "4 of the 6 tracks (in 3D); 4 of the 6 tracks (whole image)" in text
    assert [picture.caption.split(" in s")[0] for picture in gallery.pictures[:4]] == [
        "In 3D (3d) · found latest · car t0",
        "In 3D (3d) · lost longest · car t1",
        "In 3D (3d) · most flickers · car t3",
        "In 3D (3d) · never found · car t2",
    ]
    strokes = [path.get("d", "") for path in ElementTree.parse(gallery.pictures[0].path).iter()]
    assert [sum(each.count(mark) for each in strokes) for mark in ("h0", "m-2-2")] == [4, 6]


def stored(name, *stories, times=None):
    """Ten such scenes, and as much of an output folder as `compare` needs."""
    tables = together(*(drive(*stories, scene=f"s{n}_", times=times) for n in range(10)))
    inputs = prepare(configured(*words_for(tables), "match=none"), None, Path)
    Path(name).mkdir()
    store_inputs(Path(name), inputs)
    write_summary(Path(name), "analyze", None, describe(inputs) | {"checks": []})
    return Path(name)


def test_compare_lists_the_tracks_that_got_worse():
    a = stored("a", "xxxxxx", "x.xxxx", "....xx", "....xx", ".xxxxx")
    b = stored("b", "..xxxx", "x...xx", "......", "x...xx", ".xxxxx")
    rules = [
        Rule("roi0/never_found_rate", where="z > 45", max=0.2),
        Rule("roi0/flickers_per_minute", where="scene = 's3_' AND track_id = 't1'", max=10),
    ]
    config = CompareConfig(a="a", b="b", pictures=1, bootstrap=BootstrapSettings(50))
    comparison = compare((a, b), rules, config.bootstrap, 0)
    Path("out").mkdir()
    write_comparison(comparison, config, Path("out"), "")
    summary = json.loads(Path("out/summary.json").read_text())
    # t3 has a longer gap only because b found it sooner.
    ways = dict.fromkeys(["never_found", "found_later", "lost_longer"], 10)
    assert summary["tracks"] == {"roi0": {"total": 50, "worse": 30, **ways, "better": 10}}
    worse = pd.read_csv("out/roi0/tracks_worse.csv").query("scene == 's0_'")
    columns = ["track_id", "b_first_found_delay_s", "a_longest_gap_s", "b_longest_gap_s"]
    assert cells(worse[columns]) == [["t0", 1, 0, 0], ["t1", 0, 0.5, 1.5], ["t2", None, 0, None]]
    assert "10 of the 30 in roi0/tracks_worse.csv" in Path("out/report.html").read_text()
    assert totals_of("out", "tracks that are worse in b")["count"].tolist() == [10, 10, 10]

    # With t2, which only a finds, a's median delay would be 0.5 s, and b would look sooner.
    delay = summary["deltas"]["roi0/median_first_found_delay_s"]
    assert (delay["a"], delay["b"]) == (0.25, 0.25)
    for key in ("never_found_rate", "flickers_per_minute", "median_longest_gap_s"):
        assert summary["deltas"][f"roi0/{key}"]["verdict"] == "worse"
    # In the first three frames a never finds two tracks, and b one. One scene lasts 3 s.
    never, flickers = comparison.rulings
    assert (never.passed, never.change.a, never.change.b) == (True, 0.4, 0.2)
    assert (flickers.passed, flickers.change.b) == (False, pytest.approx(20))


def test_tracks_on_other_times_are_not_compared():
    a, b = stored("a", ".x"), stored("b", ".x", times=[0, 1])
    comparison = compare((a, b), [], BootstrapSettings(0), 0)
    assert not comparison.tracks
    assert "The tracks of roi0 are not compared: the runs' times differ." in comparison.notes
    assert "roi0/median_first_found_delay_s" not in {delta.key for delta in comparison.deltas}


def plainly(objects):
    """For a track's rows in order, at 10 Hz."""
    found = (objects["outcome"] == "found").tolist()
    first = found.index(True) if any(found) else len(found)
    runs = [(hit, len(list(run))) for hit, run in groupby(found[first:])]
    times, errors = objects["time_s"].tolist(), objects["z_signed_m"].tolist()
    changes = [
        abs(after - before)
        for (early, before), (late, after) in pairwise(zip(times, errors, strict=True))
        if late - early < 0.11 and np.isfinite(after - before)
    ]
    gap = max((length for hit, length in runs if not hit), default=0)
    return {
        "found_frames": sum(found),
        "first_found_delay_s": times[first] - times[0] if any(found) else np.nan,
        "longest_gap_s": gap / 10 if any(found) else np.nan,
        "flickers": sum(hit for hit, _ in runs[1:]),
        "depth_jitter_m": np.mean(changes) if changes else np.nan,
        "nearest_miss_m": objects["range_m"][objects["outcome"] == "missed"].min(),
    }


def test_a_real_detector_against_a_plain_loop(real_data):
    outcomes = matched(
        "data=kitti_tracking",
        f"root={real_data}/kitti-tracking",
        f"predictions={real_data}/predictions/kitti-tracking-pointrcnn",
        *("conf=2", "roi=whole"),
    )["3d"]
    keys = ["scene", "cls_name", "track_id"]
    objects = objects_table(outcomes).query("outcome in ('found', 'missed')")
    tracks = objects.sort_values("time_s").groupby(keys)
    wanted = pd.DataFrame([plainly(track) for _, track in tracks])
    table = tracks_table(outcomes, Tracks.of(outcomes)).sort_values(keys)
    assert wanted["flickers"].sum() > 100
    np.testing.assert_allclose(table[wanted.columns].astype(float), wanted, atol=1e-6)
    overall = measured(outcomes, 50)
    jitter_m = overall.figures["median_depth_jitter_m"]
    assert jitter_m == pytest.approx(wanted["depth_jitter_m"].median())
    low, high = overall.interval("median_depth_jitter_m", 0.95)
    assert low < jitter_m < high
