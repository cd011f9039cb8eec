"""The path's columns, on scenes that are worked out on paper."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from shapely import LineString, Point, Polygon
from shapely.ops import substring

from perfeval import InputError
from perfeval.core.geometry.footprints import Footprints
from perfeval.evaluation.lines import Lines, corners_on_ground_m, gaps_m
from tests.evaluation.drives import Drive

COLUMNS = ["in_path", "gap_m", "closing_speed_mps", "ttc_s", "critical"]
RADIUS_M, NORTH = 20, np.pi / 2


def on_the_bend(arc_m, radius_m=RADIUS_M):
    angle = arc_m / RADIUS_M
    return radius_m * np.sin(angle), RADIUS_M - radius_m * np.cos(angle), angle


def paper_drive():
    drive = Drive()
    for t in range(4):  # at 10 m/s
        drive.frame("lane", t, x=10 * t)
        drive.label("closing", 34 + 2 * t, 0)
        drive.label("away", 11 + 15 * t, 0)
        drive.label("grazing", 45, 2.5)
        drive.label("beside", 45, -2.6)
    for t, y in enumerate((-9, -5, 0, 3.4, 9)):  # our car stands, and its poses shake
        drive.frame("standing", t, x=0.004 * (-1) ** t)
        drive.label("crossing", 12, y, NORTH)
        drive.label("waiting", 30, 0)
    for t in range(41):
        drive.frame("bend", t / 10, *on_the_bend(t))
        if t < 2:
            drive.label("round_the_bend", *on_the_bend(25))
            drive.label("straight_on", 25, 0)
    for t in (0, 0.1, 0.5, 1.5, 1.7):  # it brakes in front of us
        drive.frame("uneven", 1.5e9 + t, x=10 * t)
        drive.label("braking", 30 + 10 * t - 2 * t**2, 0)
    for t, x in enumerate((0, 10, 20)):
        # The left camera fires 40 ms earlier, and so 0.4 m further back.
        drive.frame("passing", t - 0.04, x - 0.4, camera="front_left", turn=1.0)
        if t < 2:
            drive.label("merging", x + (12, 12)[t], (9, 5)[t])
        drive.frame("passing", t, x)
        if t > 0:
            drive.label("merging", x + (12, 11)[t - 1], (5, 0)[t - 1])
    drive.frame("alone", 0)
    drive.label("near", 9, 0)
    drive.label("far", 30, 0)
    drive.label("aside", 30, 10)
    return drive


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("paper")):
        return paper_drive().scored(
            "roi.strip.focus_range_m=50", "roi.strip.window=[190,0,290,900]"
        )


def track(result, name, view=None):
    view = view or ("3d" if "3d" in result.summary else "roi0")
    rows = result.table("objects", view).query("track_id == @name").sort_values("time_s")
    return {
        column: [None if pd.isna(value) else value for value in rows[column]] for column in COLUMNS
    }


def test_a_car_closing_in_the_lane(paper):
    # The camera is 2 m ahead of the car, and the rear 2 m behind the centre.
    assert track(paper, "closing") == {
        "in_path": [True] * 4,
        "gap_m": [30, 22, 14, 6],
        "closing_speed_mps": [8] * 4,
        "ttc_s": [3.75, 2.75, 1.75, 0.75],
        "critical": [False, True, True, True],
    }


def test_a_car_that_pulls_away_is_critical_only_while_it_is_near(paper):
    assert track(paper, "away") == {
        "in_path": [True] * 4,
        "gap_m": [7, 12, 17, 22],
        "closing_speed_mps": [-5] * 4,
        "ttc_s": [None] * 4,
        "critical": [True, False, False, False],
    }


def test_the_footprint_counts_and_not_the_centre(paper):
    assert track(paper, "grazing")["in_path"] == [True] * 4  # its side is 1.5 m from the line
    beside = track(paper, "beside")
    assert beside["in_path"] == beside["critical"] == [False] * 4
    assert beside["ttc_s"][-1] < 3


def test_a_car_that_crosses_while_ours_stands(paper):
    crossing = track(paper, "crossing")
    assert crossing["in_path"] == crossing["critical"] == [False, False, True, True, False]
    assert crossing["gap_m"][2] == pytest.approx(9, abs=0.01)
    # Its range is 15, 13, 12, 12.47 and 15 m.
    assert crossing["closing_speed_mps"] == pytest.approx([2, 1.5, 0.264, -1.5, -2.53], abs=0.01)
    waiting = track(paper, "waiting")
    assert (waiting["in_path"], waiting["critical"]) == ([True] * 5, [False] * 5)


def test_the_path_follows_a_bend(paper):
    assert track(paper, "round_the_bend")["in_path"] == [True, True]
    assert track(paper, "straight_on")["in_path"] == [False, False]
    chords_m = [2 * RADIUS_M * np.sin(arc_m / RADIUS_M / 2) for arc_m in (25, 24)]
    speeds_mps = track(paper, "round_the_bend")["closing_speed_mps"]
    assert speeds_mps == pytest.approx([(chords_m[0] - chords_m[1]) * 10] * 2)


def test_uneven_frame_times(paper):
    # The range is 30 - 2 t^2, so it falls at 4 t. The first and last have one neighbour only.
    speeds_mps = track(paper, "braking")["closing_speed_mps"]
    assert speeds_mps == pytest.approx([0.2, 0.4, 2, 6, 6.4], abs=1e-3)


def test_a_track_passes_from_one_camera_to_the_next(paper):
    # From the car, when the front camera fires, its range is 15, 13 and 11 m.
    once, per_camera = track(paper, "merging"), track(paper, "merging", "roi0")
    assert once["closing_speed_mps"] == [2, 2, 2]
    assert once["gap_m"] == pytest.approx([np.hypot(8, 8), np.hypot(8, 4), 7])
    assert (once["critical"], once["ttc_s"][2]) == ([False, False, True], 3.5)
    assert per_camera == {name: [a, b, b, c] for name, (a, b, c) in once.items()}


def test_what_is_not_known_is_null(paper):
    critical = [track(paper, name)["critical"] for name in ("near", "far", "aside")]
    assert critical == [[True], [None], [False]]
    assert "may be critical, and are not counted (1)" in " ".join(paper.summary["path_notes"])


def test_every_view_has_the_same_columns(paper):
    whole, strip = (paper.table("objects", view) for view in ("roi0", "strip"))
    assert {"ignored", "found"} == set(strip["outcome"])
    pd.testing.assert_frame_equal(whole[COLUMNS], strip[COLUMNS])


def test_without_poses_the_path_is_straight_ahead_of_the_front_camera():
    drive = paper_drive()
    result = drive.scored("match=none", frames=drive.without("pose_", "ego_"))
    assert track(result, "round_the_bend")["in_path"] == [False, False]
    assert track(result, "straight_on")["in_path"] == [True, True]
    assert track(result, "closing")["ttc_s"] == [3.75, 2.75, 1.75, 0.75]
    assert track(result, "merging")["in_path"] == [None, None, False, True]
    notes = " ".join(result.summary["path_notes"])
    assert "taken to be straight ahead" in notes
    assert "3 of the 62 frames have no path" in notes


def test_the_front_camera_is_found_by_travel_and_ids_may_be_each_cameras_own():
    drive = Drive()
    for scene, speed_mps in (("moving", 10), ("parked", 0)):
        for t in range(2):
            drive.frame(scene, t, speed_mps * t, camera="cam0", turn=np.pi)
            drive.label(f"{scene}_1", speed_mps * t - 20 + 3 * t, 0)
            drive.frame(scene, t, speed_mps * t, camera="cam1")
            drive.label(f"{scene}_1", 40, 0)
    for t in range(2):  # only a camera that looks left
        drive.frame("sideways", t, 10 * t, camera="cam2", turn=NORTH)
        drive.label("ahead", 40, 0)
        drive.label("left", 12, 30)
    result = drive.scored("match=none")
    moving = track(result, "moving_1")
    assert sorted(zip(moving["in_path"], moving["closing_speed_mps"], strict=True)) == [
        *[(False, 3)] * 2,
        *[(True, 10)] * 2,
    ]
    assert track(result, "parked_1")["in_path"] == [None] * 4
    assert track(result, "ahead")["in_path"] + track(result, "left")["in_path"] == [1, 1, 0, 0]
    told = drive.scored("path.camera=cam1", "match=none")
    assert sorted(track(told, "parked_1")["in_path"]) == [0, 0, 1, 1]
    with pytest.raises(InputError, match=r"path\.camera=cam7 .*cam0"):
        drive.scored("path.camera=cam7")


def test_lines_and_gaps_against_shapely():
    rng, count = np.random.default_rng(0), 1500
    turns = np.cumsum(rng.normal(0, 0.3, 30))
    heading = np.column_stack([np.cos(turns), np.sin(turns)])
    route_m = np.cumsum(heading * rng.uniform(0.6, 8, (30, 1)), axis=0)
    stretch = np.arange(30) // 20
    lines = Lines.along(route_m, stretch, heading, route_m, np.arange(30), 25.0)
    line, yaw = rng.integers(30, size=count), rng.uniform(-3, 3, count)
    center_m = route_m[line] + heading[line] * rng.uniform(-5, 30, (count, 1))
    boxes = Footprints(
        np.pad(center_m + rng.normal(0, 3, (count, 2)), ((0, 0), (0, 1))),
        rng.uniform(0.3, 9, (count, 3)),
        np.column_stack([np.cos(yaw), np.sin(yaw)]),
    )
    near, gaps = [], []
    for row, corners_m in zip(line, corners_on_ground_m(boxes), strict=True):
        last = 19 if row < 20 else 29
        onward = LineString([*route_m[row : last + 1], route_m[last] + 99 * heading[last]])
        near.append(Polygon(corners_m).distance(substring(onward, 0, 25)) <= 1.5)
        gaps.append(Polygon(corners_m).distance(Point(route_m[row])))
    assert 0.2 < np.mean(near) < 0.8
    assert lines.near(boxes, line, 1.5).tolist() == near
    assert gaps_m(boxes, route_m[line]) == pytest.approx(gaps)


@pytest.mark.parametrize(
    ("positions_m", "label_m", "in_path"),
    [
        ([0, 4, 7, 9, 10, 10, 9.8], 20, True),  # it rolls back at a stop
        ([0, 2, 4, 5, 5, 4, 3], 12, True),
        ([0, -1, -2, -3, -4, -5, -6], 12, False),
    ],
)
def test_only_a_car_that_has_really_reversed_goes_on_backwards(positions_m, label_m, in_path):
    drive = Drive()
    for step, x_m in enumerate(positions_m):
        drive.frame("s", step / 2, x=x_m)
        drive.label("a", label_m, 0)
    assert set(drive.scored("path.camera=front").table("objects", "3d")["in_path"]) == {in_path}


def test_no_identity_a_pause_and_a_repeated_time_invent_nothing():
    drive = Drive()
    for scene, times_s in (("paused", [0, 0.5, 1, 61, 61.5]), ("repeats", [0, 0.5, 0.5, 1])):
        for step, time_s in enumerate(times_s):
            drive.frame(scene, time_s, x=step)
            drive.label("a", 30, 0, found=step >= 3)
            drive.label("-1", 20 + 20 * (step % 2), 8)
    result = drive.scored()
    objects, tracks = result.table("objects", "3d"), result.table("tracks", "3d")
    has_speed = (objects["track_id"] == "a") & (objects["scene"] == "paused")
    assert (objects["closing_speed_mps"].notna() == has_speed).all()
    assert (objects["gap_m"] == objects["z"] - 2)[objects["track_id"] == "a"].all()
    assert tracks["track_id"].tolist() == ["a", "a"]
    assert tracks["first_found_delay_s"][0] == 1.5
    assert "a time repeats" in " ".join(result.summary["path_notes"])
