"""What enters KITTI's benchmarks: lines as written, rows of tables and models, and exports."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from perfeval import Detections, InputError, analyze
from perfeval.core.kitti_lines import with_placeholders
from perfeval.evaluation.benchmarks.kitti import BENCHMARK
from perfeval.evaluation.benchmarks.kitti_rows import kitti_labels, kitti_results
from perfeval.evaluation.resampling import Resamples
from perfeval.formats.kitti.export import write_results
from perfeval.formats.table.predictions import write_predictions
from perfeval.store.benchmark_matches import read_benchmark_matches, write_benchmark_matches
from tests.evaluation.kitti_entries import NO_3D, draws_of, entry, line, scored, write_kitti
from tests.evaluation.kitti_plainly import Line
from tests.support import car, flat, write_tables

NO_RESULTS = with_placeholders(pd.DataFrame(columns=["confidence"]))
BEYOND = line(confidence=0.5, x1=-20.5, alpha=1.25)
FRAMES = [
    ([line(), line("DontCare", alpha=-10, **NO_3D), line(), line("van")], [BEYOND, BEYOND]),
    ([line("Pedestrian", occluded=2, truncated=0.4)], [line("PEDESTRIAN", -3), line("Car", 2)]),
]


def lines_of(rows):
    return [Line(*row) for row in rows.filter(Line._fields).itertuples(index=False)]


def store(entered):
    frames = entered.dataset.frames["frame_name"].tolist()
    write_predictions(Path("kept.parquet"), entered.predictions, frames, {})


def export(entered, folder="exported"):
    write_results(Path(folder), kitti_results(entered), entered.dataset.frames["frame_name"])


def test_lines_enter_as_written_whatever_the_settings():
    words = write_kitti(FRAMES)
    Path("found/000001.txt").rename("found/1.txt")
    Path("merged.yaml").write_text(
        "classes: {thing: {}}\nmapping: {Car: thing, Van: thing, Pedestrian: thing}"
    )
    entered = entry(*words, "taxonomy=merged.yaml", "ignore.max_difficulty=0", "conf=0.9")
    labels, results = kitti_labels(entered), kitti_results(entered)
    assert lines_of(labels) == [*FRAMES[0][0][:3], line("Van"), *FRAMES[1][0]]
    assert lines_of(results) == [BEYOND, BEYOND, line("Pedestrian", -3), line("Car", 2)]
    assert results["sample_index"].tolist() == [0, 0, 1, 1]

    dataset = entered.dataset.keep_frames(entered.dataset.frames["frame_name"] == "000001")
    assert kitti_labels(replace(entered, dataset=dataset))["sample_index"].tolist() == [0]
    assert lines_of(kitti_results(replace(entered, dataset=dataset))) == lines_of(results[2:])


def test_the_labels_as_predictions_are_whole_whatever_is_ignored():
    entered = entry(*write_kitti(FRAMES), "predictions=ground_truth", "ignore.max_difficulty=0")
    assert kitti_results(entered)["cls_name"].tolist() == ["Car", "Car", "Van", "Pedestrian"]


def test_stored_predictions_keep_their_lines_unless_they_are_changed():
    words = write_kitti(FRAMES)
    first = entry(*words)
    store(first)
    again = entry(*words, "predictions=kept.parquet")
    pd.testing.assert_frame_equal(kitti_results(again), kitti_results(first))
    assert not again.predictions.account.doubts

    pq.write_table(pq.read_table("kept.parquet").slice(0, 1), "kept.parquet")
    changed = entry(*words, "predictions=kept.parquet")
    assert kitti_results(changed)["x1"].tolist() == [0]
    assert "kept.parquet was changed" in changed.predictions.account.doubts[0]

    store(first)
    Path("kept_kitti.parquet").unlink()
    alone = entry(*words, "predictions=kept.parquet")
    assert "kept_kitti.parquet is not beside" in alone.predictions.account.doubts[0]


def test_stored_matches_give_the_same_draws():
    tables = BENCHMARK.match(entry(*write_kitti([*FRAMES, ([], [line("Cyclist", 1)])]))).tables
    write_benchmark_matches(Path(), {"kitti": tables})
    resamples = Resamples.of_scenes(3, 20)
    stored = draws_of(read_benchmark_matches(Path())["kitti"], resamples)
    np.testing.assert_equal(stored, draws_of(tables, resamples))


def test_our_tables_turn_back_into_camera_0():
    first = entry(*write_kitti([([line(x=20, truncated=0.2)], [line("Car", 1, x=20, yaw=1)])]))
    entered = replace(
        first,
        dataset=replace(first.dataset, as_written=None),
        predictions=replace(first.predictions, as_written=None),
    )
    assert entered.dataset.objects["x"][0] > 20.05
    (label,), (result,) = lines_of(kitti_labels(entered)), lines_of(kitti_results(entered))
    assert label == pytest.approx(line(x=20, truncated=0.2, alpha=-np.pi / 4))
    unknown = {"truncated": -1, "occluded": -1}
    assert result == pytest.approx(line("Car", 1, x=20, yaw=1, alpha=1 - np.pi / 4, **unknown))


def test_other_data_is_scored_when_asked_for_and_says_so():
    labels = [car(), flat(cls="Person", truncated=80), flat(ignored_region=True)]
    words = *write_tables(labels, [car(), flat(cls="Person")]), "roi=whole"
    assert kitti_labels(entry(*words))["cls_name"].tolist() == ["Car", "Pedestrian", "DontCare"]
    assert not BENCHMARK.is_for(entry(*words).dataset)
    summary = analyze(*words, "benchmarks=[kitti]", "bootstrap.resamples=0").summary
    assert summary["kitti"]["Car"]["3d"]["easy"]["ap11"] == pytest.approx(100 / 11)
    assert summary["kitti"]["Pedestrian"]["2d"]["easy"]["ap11"] == pytest.approx(100 / 11)
    caveats = summary["benchmarks"]["kitti"]["caveats"]
    assert caveats[0] == "the data is not KITTI's"
    assert caveats[-1] == "the labels lack truncation, occlusion, some 3D boxes"


def test_without_its_classes_it_names_what_is_missing():
    entered = entry(*write_tables([flat(), flat(cls="bus")], [flat(cls="bus")]))
    assert BENCHMARK.lacks(entered).startswith("predictions of Car, Pedestrian or Cyclist")
    entered = entry(*write_tables([flat(cls="bus")], [flat(cls="bus")]))
    assert BENCHMARK.lacks(entered).startswith("labels of Car")


class NoisyDetector:
    """Finds the labels roughly, under names of its own."""

    class_names = ["vehicle", "person", "traffic light"]

    def __init__(self, objects):
        self.objects = objects[objects["cls_name"].isin(["Car", "Pedestrian", "Van"])]

    def detect(self, crops):
        return [self._found(crop) for crop in crops]

    def _found(self, crop):
        rows = self.objects[self.objects["frame_name"] == crop.frame_name]
        rng = np.random.default_rng(int(crop.frame_name))
        boxes = rows[["x1", "y1", "x2", "y2"]].to_numpy() - np.tile(crop.window[:2], 2)
        solids = rows[["x", "y", "z", "length", "width", "height", "yaw"]].to_numpy()
        return Detections(
            boxes + rng.uniform(-2, 2, boxes.shape),
            rng.uniform(0.1, 1, len(rows)),
            rows["cls_name"].map({"Car": 0, "Pedestrian": 1, "Van": 2}).to_numpy(int),
            solids + rng.normal(0, 0.07, solids.shape),
        )


def test_a_models_results_read_back_with_the_same_score(kitti, caplog):
    Path("mine.yaml").write_text(
        "classes: {vehicle: {group: face_3d}, person: {group: complete_3d}}\n"
        "mapping: {Car: vehicle, Van: vehicle, Pedestrian: person}"
    )
    words = *kitti, "taxonomy=mine.yaml"
    detector = NoisyDetector(entry(*kitti, "predictions=ground_truth").dataset.objects)
    entered = entry(*words, detector=detector)
    assert entered.predictions.rows["roi"].nunique() == 2
    assert len(kitti_results(entered)) == len(detector.objects)
    found, caveats = scored(entered)
    assert 20 < found["kitti", "Car", "3d", "hard", "ap40"] < 95
    assert "the model saw only a window of each image" not in caveats

    export(entered)
    assert "'traffic light' as traffic_light" in caplog.text
    assert len(list(Path("exported").iterdir())) == len(entered.dataset.frames)
    np.testing.assert_equal(scored(entry(*words, "predictions=exported"))[0], found)

    narrow = replace(entered.config, roi={"roi1": entered.config.roi["roi1"]})
    origin = msgspec.structs.replace(entered.predictions.origin, score_floor=0.25)
    cut_off = replace(entered.predictions, origin=origin)
    assert scored(replace(entered, config=narrow, predictions=cut_off))[1][-2:] == [
        "the model saw only a window of each image",
        "scores under 0.25 were cut off",
    ]


def test_2d_rows_get_placeholders_and_every_frame_a_file():
    labels = [flat(frame="a b"), flat(frame="empty"), flat(frame="odd")]
    odd = [flat(frame="odd", cls=name) for name in ("7", "#1, big")]
    export(entry(*write_tables(labels, [flat(frame="a b"), *odd])))
    texts = {path.name: path.read_text() for path in Path("exported").iterdir()}
    assert texts["a b.txt"] == "Car -1 -1 -10 700 400 900 500 -1 -1 -1 -1000 -1000 -1000 -10 0.9\n"
    assert texts["empty.txt"] == ""
    assert [each.split()[0] for each in texts["odd.txt"].splitlines()] == ["class_7", "_1_big"]


def test_sequences_are_written_with_their_tracks():
    solid = " ".join(map(str, line()[:-1]))
    texts = {
        "label_02/0003.txt": f"0 1 {solid}\n2 1 {solid.replace('Car', 'Person')}",
        "label_02/0004.txt": f"0 1 {solid}",
        "found/0003.txt": f"0 7 {solid} 0.25\n2 -1 {solid} -1.5\n",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    entered = entry("data=kitti_tracking", "root=.", "split=all", "predictions=found")
    assert kitti_labels(entered)["cls_name"].tolist() == ["Car", "Person", "Car"]
    export(entered)
    written = {path.name: path.read_text() for path in Path("exported").iterdir()}
    assert written == {"0003.txt": texts["found/0003.txt"], "0004.txt": ""}


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        *(([name], "cannot name one") for name in ("front/a", ".a", "classes", "a" * 260, "")),
        (["a", "A"], "ignores letter case"),
    ],
)
def test_frames_that_cannot_name_a_file_are_refused(names, problem):
    with pytest.raises(InputError, match=problem):
        write_results(Path("exported"), NO_RESULTS, names)
    assert not list(Path().iterdir())


def test_nothing_is_written_over():
    write_results(Path("exported"), NO_RESULTS, ["a"])
    with pytest.raises(InputError, match="is not empty"):
        write_results(Path("exported"), NO_RESULTS, ["b"])
