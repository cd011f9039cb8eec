import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.settings.commands import TrackConfig
from perfeval.evaluation.benchmarks.kitti_tracking import BENCHMARK, SEQUENCE_FRAMES, SPLITS
from perfeval.evaluation.resampling import ALONE, RESAMPLED, Resamples
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.tracking import track, tracking_benchmarks
from tests.support import perfeval

NO_3D = "-1 -1 -1 -1000 -1000 -1000 -10"
PERFECT = {"hota": 1, "deta": 1, "assa": 1, "mota": 1, "idf1": 1, "idsw": 0}


def line(frame, track_id, x=0, cls="Car", *, width=100, height=50, truncated=0, occluded=0):
    box = f"{x} 100 {x + width} {100 + height}"
    return f"{frame} {track_id} {cls} {truncated} {occluded} -10 {box} {NO_3D}"


def written(labels, results, folder="results"):
    """Each is a list of lines for one sequence, or a dict of such lists by their numbers."""
    for path, sequences, end in (("kitti/label_02", labels, ""), (folder, results, " 0.9")):
        shutil.rmtree(path, ignore_errors=True)
        Path(path).mkdir(parents=True)
        for number, lines in (sequences if isinstance(sequences, dict) else {0: sequences}).items():
            Path(path, f"{number:04d}.txt").write_text("".join(f"{each}{end}\n" for each in lines))
    return "data=kitti_tracking", "root=kitti", "split=all", f"predictions={folder}"


@cache
def config_of(*words):
    return typed("track", compose("track", split_arguments(list(words), TrackConfig)[1]))


def entered(*words):
    return entry_of(prepare(config_of(*words, "tracker=given")))


def scored(entry, resamples=None):
    resamples = resamples or Resamples.of_scenes(entry.dataset.frames["scene"].nunique())
    (score,) = BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)
    return score


def caveats(entry):
    return [str(caveat) for caveat in BENCHMARK.match(entry).caveats["kitti_tracking"]]


def test_a_switch_a_miss_and_a_false_box_on_paper():
    labels = [line(frame, 0) for frame in range(5)]
    results = [line(0, 1), line(1, 1), line(2, 1), line(3, 2), line(4, 3, x=500)]
    tree = scored(entered(*written(labels, results))).tree
    # Three matches share 3 of 5 frames with their track, and one shares 1 of 5.
    deta, assa = 4 / 6, (3 * 3 / 5 + 1 / 5) / 4
    expected = {"deta": deta, "assa": assa, "mota": 1 - 3 / 5, "idf1": 6 / 10, "idsw": 1}
    assert tree["car"] == pytest.approx({"hota": np.sqrt(deta * assa), **expected})
    assert tree["pedestrian"] == dict.fromkeys(PERFECT)


def test_an_iou_without_matches_adds_zero_to_hota_deta_and_assa():
    tree = scored(entered(*written([line(0, 0)], [line(0, 1, width=60)]))).tree
    assert tree["car"] == pytest.approx(PERFECT | dict.fromkeys(["hota", "deta", "assa"], 12 / 19))


def test_what_is_excused_and_what_is_not():
    labels = [
        line(0, 0, height=20, occluded=2, truncated=0.9),  # it counts
        line(0, 1, 150, "Van"),
        line(0, 2, 300, truncated=1),
        line(0, 3, 450, occluded=3),
        line(0, -1, 600, "DontCare"),
        line(0, -1, 0, "DontCare"),  # a match inside it stays
        line(0, 4, 750, "Truck"),
        line(1, 5, 0, "Pedestrian"),
        line(1, 6, 150, "Person"),
    ]
    excused = [
        *(line(0, n, x) for n, x in enumerate([150, 300, 450, 649], 1)),
        line(0, 5, 900, height=25),
        line(0, 6, 900, "Van"),
        line(0, -1, 900),
        line(1, 7, 150, "Pedestrian"),
    ]
    results = [line(0, 0, height=20), line(1, 8, 0, "Pedestrian"), *excused]
    assert scored(entered(*written(labels, results))).tree == {
        "car": PERFECT,
        "pedestrian": PERFECT,
    }

    # A second box on the van, one only half in the region, one on the truck, and a higher one.
    false = [line(0, 11, 151), line(0, 12, 650), line(0, 13, 750), line(0, 14, 900, height=26)]
    assert scored(entered(*written(labels, results + false))).tree["car"]["mota"] == 1 - 4


@pytest.mark.parametrize(("between", "switches"), [([], 0), ([line(1, 9, 500)], 1)])
def test_a_match_is_preferred_until_a_frame_with_tracks_lacks_it(between, switches):
    labels = [line(frame, 0) for frame in range(3)]
    results = [line(0, 1), *between, line(2, 1, x=20), line(2, 2)]
    assert scored(entered(*written(labels, results))).tree["car"]["idsw"] == switches


def test_boxes_are_not_clamped_and_the_users_settings_change_nothing():
    words = written([line(0, 0, width=40)], [line(0, 1, x=-60)])
    settings = "conf=0.95", "roi.roi0.scale=0.5", "ignore.max_difficulty=0", "iou=0.1"
    tree = scored(entered(*words, *settings)).tree["car"]
    assert (tree["mota"], tree["deta"]) == (-1, pytest.approx(8 / 19))


def drives(seed, count=6, kept=0.9):
    """Three objects a sequence, and tracks that are a little off and sometimes change their id."""
    rng, labels, results = np.random.default_rng(seed), {}, {}
    for number in range(count):
        boxes = [(frame, n, 300 * n + 3 * frame) for frame in range(8) for n in range(3)]
        classes = ["Car", "Car", "Pedestrian"]
        labels[number] = [line(*box, classes[box[1]]) for box in boxes]
        results[number] = [
            line(frame, n + 10 * (rng.random() < 0.1), x + rng.integers(12), classes[n])
            for frame, n, x in boxes
            if rng.random() < kept
        ]
    return labels, results


def test_a_resample_is_the_score_of_really_repeated_sequences():
    sides, resamples = drives(0), Resamples.of_scenes(6, 2)
    figures = scored(entered(*written(*sides)), resamples).figures
    for draw in (RESAMPLED.start, RESAMPLED.start + 1):
        chosen = np.repeat(range(6), resamples.weights[:, draw])
        repeated = ({n: side[number] for n, number in enumerate(chosen)} for side in sides)
        for path, figure in scored(entered(*written(*repeated))).figures.items():
            assert figures[path].draws[draw] == pytest.approx(figure.value)
    assert all(np.isnan(figure.draws[ALONE.stop - 1]) for figure in figures.values())


def test_caveats():
    numbers = SPLITS["TrackEval's val"]
    ends = {
        number: [
            line(SEQUENCE_FRAMES[number] - 1, n, 0, cls)
            for n, cls in enumerate(["Car", "Pedestrian"])
        ]
        for number in numbers
    }
    entry = entered(*written(ends, ends))
    assert caveats(entry) == []
    assert caveats(entered(*written([line(9, 0)], [line(9, -1)]))) == [
        "it is on 10 of the 8,008 frames of training",
        "there are no labels of Pedestrian",
        "nothing is predicted for Car",
    ]
    other = replace(entry, dataset=replace(entry.dataset, family="table"))
    assert caveats(other) == ["the data is not KITTI"]
    table = replace(entry.predictions, as_written=None, rows=entry.predictions.rows.copy())
    table.rows.loc[0, "track_id"] = None
    assert caveats(replace(entry, predictions=table)) == ["boxes without a track id are left out"]


def test_it_names_what_it_lacks():
    assert "labels of Car or" in BENCHMARK.lacks(
        entered(*written([line(0, 0, 0, "Van")], [line(0, 0, 0, "Van")]))
    )
    twice = entered(*written([line(0, 0)], [line(0, 1), line(0, 1)]))
    assert "predictions have two of Car with one id in 0000/000000" in BENCHMARK.lacks(twice)


def test_it_scores_our_own_trackers_output():
    labels, _ = drives(0, count=1)
    untracked = [" ".join([each.split()[0], "-1", *each.split()[2:]]) for each in labels[0]]
    words = *written(labels, untracked), "tracker=bytetrack"

    def benchmarked(*more):
        inputs = prepare(config_of(*words, *more))
        return tracking_benchmarks(track(inputs, inputs.config), inputs.config)

    found = benchmarked()
    for figures in found.scores[0].tree.values():
        assert (figures["mota"], figures["idf1"], figures["idsw"]) == (1, 1, 0)
        assert figures["hota"] > 0.9
    assert len(found.caveats["kitti_tracking"]) == 1
    assert "window" in str(benchmarked("roi.roi0.scale=0.5").caveats["kitti_tracking"][-1])


def test_a_gate_on_hota_fails_the_worse_tracker():
    runs = {
        name: perfeval(
            "track",
            *written(*drives(1, kept=kept), folder=f"{name}_results"),
            *("tracker=given", "visuals.enabled=false", "bootstrap.resamples=100", f"out={name}"),
        )["kitti_tracking"]["car"]["hota"]
        for name, kept in (("good", 0.95), ("poor", 0.5))
    }
    key = "kitti_tracking/car/hota"
    rule = {"metric": key, "max_drop": 0.05, "only_if_clear": True}
    Path("gate.yaml").write_text(json.dumps({"rules": [rule]}))
    worse = perfeval("compare", "a=good", "b=poor", "gate=gate.yaml", "out=worse", status=3)
    change = worse["deltas"][key]
    assert (change["a"], change["b"]) == pytest.approx((runs["good"], runs["poor"]))
    assert change["low"] < runs["poor"] - runs["good"] < change["high"] < -0.05


def test_ciwt_gets_trackevals_scores(real_data):
    shutil.unpack_archive(real_data / "predictions/kitti-tracks-ciwt.tar.xz", ".", filter="data")
    data = "data=kitti_tracking", f"root={real_data}/kitti-tracking", "split=all"
    entry = entered(*data, "predictions=kitti-tracks-ciwt")
    expected = json.loads((real_data / "expected-benchmarks.json").read_text())["kitti-tracks-ciwt"]
    tree = scored(entry).tree
    for name, figures in expected["kitti_tracking"].items():
        assert tree[name] == pytest.approx(figures, abs=1e-7)
    lengths = entry.dataset.frames["scene"].value_counts()
    assert lengths.tolist() == [SEQUENCE_FRAMES[int(name)] for name in lengths.index]
