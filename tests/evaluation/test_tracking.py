from pathlib import Path

import motmetrics
import numpy as np
import pandas as pd
import pytest

from perfeval import InputError
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.settings.commands import TrackConfig
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.tracking import track
from tests.support import TINY_DEMO, flat, perfeval, write_tables

SIDES = "data.cameras=[CAM_FRONT_LEFT,CAM_BACK_RIGHT]"


def tracked(*words):
    config = typed("track", compose("track", split_arguments(list(words), TrackConfig)[1]))
    return track(prepare(config), config)


def figures(scored):
    return scored.measures[0].figures


def check(result, name):
    return next(check for check in result.checks if check.name == name)


def sequence(count):
    return {
        "frame_name": [f"f{n}" for n in range(count)],
        "scene": "s",
        "time": np.arange(count) / 2,
    }


def test_the_published_scores_of_two_mot_sequences():
    def rows(name):
        tables = []
        for scene in ("TUD-Campus", "TUD-Stadtmitte"):
            frame, track_id, x, y, width, height = np.loadtxt(
                Path(motmetrics.__file__).parent / f"data/{scene}/{name}.txt", delimiter=","
            ).T[:6]
            boxes = {
                "x1": x + 200,
                "y1": y + 200,
                "x2": x + width + 200,
                "y2": y + height + 200,
            }  # none is clipped
            tables.append(
                pd.DataFrame(
                    {
                        "frame_name": [f"{scene}-{n:03.0f}" for n in frame],
                        "scene": scene,
                        "time": frame,
                        "track_id": track_id,
                        "cls_name": "pedestrian",
                        **boxes,
                    }
                )
            )
        return pd.concat(tables, ignore_index=True)

    labels = rows("gt")
    frames = labels[["frame_name", "scene", "time"]].drop_duplicates()
    result = tracked(*write_tables(labels, rows("test"), frames), "tracker=given")
    scenes = [measure.figures for measure in result.scored.measures if measure.kind == "scene"]
    assert [(round(100 * scene["mota"], 1), round(100 * scene["idf1"], 1)) for scene in scenes] == [
        (52.6, 55.8),
        (56.4, 64.5),
    ]
    # From trackeval 1.3.0, which needs NumPy 2 and so cannot be installed beside perfeval.
    assert [scene["hota"] for scene in (*scenes, figures(result.scored))] == pytest.approx(
        [0.3913974378451139, 0.3978490169927877, 0.3999570912884786], abs=1e-9
    )
    events = result.scored.events["event"].value_counts()
    assert (
        [events["switch"], events["fragmentation"]]
        == [figures(result.scored)[key] for key in ("num_switches", "num_fragmentations")]
        == [14, 13]
    )


def test_a_switch_a_gap_and_an_ignored_region_by_hand():
    labels = [flat(frame=f"f{n}", track_id="car") for n in range(4)] + [
        flat((0, 0, 99, 99), ignored_region=True)
    ]
    found = [
        flat(frame="f0", track_id=7),
        flat(frame="f2", track_id=8),
        flat(frame="f3", track_id=8, cls="bus"),
        flat((0, 0, 50, 50), track_id=9),
    ]
    summary = perfeval(
        "track",
        *write_tables(labels, found, sequence(4)),
        "tracker=given",
        "taxonomy=nuscenes10",
        "out=out",
    )
    wanted = {
        "mota": 0.5,
        "motp": 1,
        "idf1": 4 / 7,
        "hota": np.sqrt((1 / 4 + 2 * 2 / 4) / 4),
        "num_false_positives": 0,
    }
    assert {key: summary["overall"][key] for key in wanted} == pytest.approx(wanted)
    assert summary["class"]["car"]["num_misses"] == 2
    events = pd.read_csv("out/identity_events.csv")
    assert events[["event", "frame_name", "before_frame_name"]].to_numpy().tolist() == [
        ["switch", "f2", "f0"],
        ["fragmentation", "f2", "f0"],
    ]
    assert (
        "3,8,701.0000,401.0000,200.0000,100.0000,0.9000,-1,-1,-1"
        in next(Path("out/tracks").glob("*.txt")).read_text()
    )


def test_ids_that_are_only_ranks_are_noticed():
    counts = [3, 1, 2, 4, 2]
    labels = [
        flat((100 * k, 0, 100 * k + 50, 50), f"f{n}", track_id=f"{n}-{k}")
        for n, count in enumerate(counts)
        for k in range(count)
    ]
    ranks = [box | {"track_id": int(box["track_id"][-1]) + 1} for box in labels]
    for found, status in ((ranks, "warn"), (labels, "pass")):
        result = tracked(*write_tables(labels, found, sequence(5)), "tracker=given")
        assert check(result, "track_resets").status == status


def walking(box, cls, track_id):
    return [flat(box, f"f{n}", cls, track_id=track_id) for n in range(3)]


@pytest.mark.parametrize("tracker", ["given", "world"])
def test_a_track_on_a_label_that_is_not_moving_is_neither_right_nor_wrong(tracker):
    labels = walking((100, 300, 160, 500), "human.pedestrian.adult", 1)
    labels += walking((900, 400, 940, 500), "human.pedestrian.child", 2)
    found = [label | {"cls_name": "pedestrian"} for label in labels]
    words = write_tables(labels, found, sequence(3))
    result = tracked(*words, "taxonomy=nuscenes23", f"tracker={tracker}")
    for measure in result.scored.measures:
        assert [measure.figures[key] for key in ("mota", "idf1", "num_objects")] == [1, 1, 3]
    said = check(result, "moving_classes")
    assert said.status == "warn"
    assert "human.pedestrian.child (3)" in said.detail


def test_a_label_that_is_not_moving_excuses_one_track_and_only_one_that_matches_it():
    barrier = 800, 400, 1400, 520
    labels = walking((100, 300, 160, 500), "pedestrian", 1) + walking(barrier, "barrier", 2)
    found = labels[:3] + walking(barrier, "car", 2) + walking(barrier, "car", 3)
    found += walking((900, 410, 940, 510), "pedestrian", 4) + walking(barrier, "barrier", 5)
    words = write_tables(labels, found, sequence(3))
    result = tracked(*words, "taxonomy=nuscenes10", "tracker=given")
    assert figures(result.scored)["num_false_positives"] == 6
    assert "not tracked: barrier (3)" in check(result, "moving_classes").detail


def test_class_names_in_lower_case_are_tracked():
    labels = walking((100, 300, 160, 500), "Pedestrian", 1) + walking((500, 0, 700, 99), "Car", 2)
    found = [label | {"cls_name": label["cls_name"].lower()} for label in labels]
    result = tracked(*write_tables(labels, found, sequence(3)), "taxonomy=kitti", "tracker=given")
    assert figures(result.scored)["mota"] == 1
    assert check(result, "moving_classes").status == "pass"


def test_frames_without_identities_are_refused():
    with pytest.raises(InputError, match="track needs a track_id on every label"):
        tracked(*write_tables([flat()], [flat()]))


def test_the_world_tracker_on_real_drives(mini, real_data):
    camera = *mini, f"predictions={real_data}/predictions/nuscenes-camera-cc3dt.json", "conf=0.893"
    result = tracked(*camera)
    assert figures(result.ceiling)["num_objects"] == 1310
    assert figures(result.ceiling)["idf1"] >= 0.97
    assert figures(result.scored)["idf1"] >= 0.50
    assert figures(tracked(*camera, "track_3d=false").ceiling)["idf1"] >= 0.93
    alone = figures(tracked(*camera, "data.scenes=[scene-0916]").scored)
    assert alone == next(
        measure.figures for measure in result.scored.measures if measure.name == "scene-0916"
    )
    ours, theirs = tracked(*camera, SIDES), tracked(*camera, SIDES, "tracker=bytetrack")
    assert figures(ours.scored)["idf1"] > figures(theirs.scored)["idf1"] + 0.1 > 0.2


def test_without_poses_it_works_in_the_camera_frame(real_data):
    result = tracked(
        "data=kitti_tracking",
        f"root={real_data}/kitti-tracking",
        "data.scenes=[0001]",
        "predictions=ground_truth",
    )
    assert result.space == "camera"
    assert figures(result.scored)["idf1"] > 0.97


def test_two_tracking_runs_compare():
    for name in ("bytetrack", "world"):
        perfeval(
            "track",
            *TINY_DEMO,
            "predictions=ground_truth",
            f"tracker={name}",
            f"out={name}",
            "visuals.enabled=false",
        )
    change = perfeval("compare", "a=bytetrack", "b=world", "out=out")["deltas"]["idf1"]
    assert (change["low"], change["no_verdict"]) == (None, "too few scenes: 2")
    assert change["delta"] == pytest.approx(change["b"] - change["a"])
    assert change["delta"] > 0.05
