"""KITTI's files as its devkits and TrackEval take them."""

from pathlib import Path

import pytest

from perfeval import InputError
from perfeval.formats.kitti.predictions import recognises
from tests.formats.reading import conditions, left_out, read

CALIBRATION = "P2: 700 0 600 0 0 700 180 0 0 0 1 0"
FLAT = "Car 0 0 0.2 300 150 380 210"
SOLID = f"{FLAT} 1.4 1.7 4.2 -6 1.6 17 0.3"
OBJECTS = "data=kitti", "root=.", "split=all", "predictions=found"
TRACKS = "data=kitti_tracking", "root=.", "predictions=found"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def objects():
    for name in ("000004", "000005"):
        write({f"label_2/{name}.txt": SOLID, f"calib/{name}.txt": CALIBRATION})


@pytest.fixture
def sequence():
    write({"label_02/0003.txt": f"0 1 {SOLID}\n1 1 {SOLID}", "calib/0003.txt": CALIBRATION})


@pytest.mark.parametrize("place", ["-1 -1 -1 -1", "-1000 -1000 -1000 -10", "0 0 0 0"])
def test_a_placeholder_location_is_no_3d_box(objects, place):
    write({"found/000004.txt": f"{FLAT} 1.4 1.7 4.2 {place} 0.8\n{FLAT} 1 1 1 -1 -1 9 -1 0.7"})
    _, predictions = read(*OBJECTS)
    assert predictions.rows["z"].fillna(0).tolist() == [0, 9]
    assert not predictions.account.warnings


def test_each_file_of_results_is_read_or_named(objects):
    line = f"{SOLID} 0.8"
    write({"found/000004.TXT": line, "found/000005.txt": line, "found/stats_car.txt": "1 0.9"})
    write({"found/000006.csv": line, "ImageSets/val.txt": "4"})
    dataset, predictions = read(*OBJECTS, "split=val")
    assert (len(predictions.rows), predictions.account.kept("predictions", "files")) == (1, 1)
    wanted = {"not_chosen": 1, "unknown_frame": 1, "not_results": 1}
    assert left_out(predictions.account, "predictions", "files") == wanted
    assert left_out(dataset.account, "labels", "files") == {"other_split": 1}
    assert conditions(dataset) == {}


def test_two_files_for_one_frame_and_objects_without_a_score_are_refused(objects):
    write({"found/000004.txt": SOLID, "found/4.txt": SOLID})
    with pytest.raises(InputError, match=r"4\.txt are both 000004"):
        read(*OBJECTS)
    Path("found/4.txt").unlink()
    with pytest.raises(InputError, match="15 fields"):
        read(*OBJECTS)


@pytest.mark.parametrize(
    ("line", "confidence", "depth_m", "warnings"),
    [
        (f"1 5 {SOLID} 0.4", 0.4, 17, 0),
        (f"1 5 {SOLID} 0.4".replace(" ", ", "), 0.4, 17, 0),
        (f"1 5 {SOLID} 0.4 77", 0.4, 17, 1),
        (f"1 5 {SOLID}", 1, 17, 1),
        (f"1 5 {FLAT}", 1, 0, 1),
    ],
)
def test_tracks_are_read_as_trackeval_reads_them(sequence, line, confidence, depth_m, warnings):
    write({"found/data/0003.txt": line})
    _, predictions = read(*TRACKS)
    row = predictions.rows[["frame_name", "track_id", "x2", "confidence", "z"]].fillna({"z": 0})
    assert row.to_numpy().tolist() == [["0003/000001", "5", 380, confidence, depth_m]]
    assert len(predictions.account.warnings) == warnings


def test_a_track_that_has_left_the_image_is_kept_and_named(sequence):
    write({"found/0003.txt": f"0 5 {SOLID} 0.4".replace("300 150 380", "1260 150 1242")})
    _, predictions = read(*TRACKS)
    assert predictions.rows[["x1", "x2"]].to_numpy().tolist() == [[1242, 1242]]
    assert "no area within the image" in predictions.account.warnings[0]


def test_a_track_that_is_cut_short_is_refused(sequence):
    write({"found/0003.txt": f"0 5 {SOLID} 0.4\n1 5 {FLAT} 1.4"})
    with pytest.raises(InputError, match="line 2: 11 fields"):
        read(*TRACKS)


def test_trackevals_folder_gives_its_lengths_and_regions_without_calibration():
    region = "0 -1 dontcare -1 -1 -10 5 5 50 50 -1000 -1000 -1000 -10 -1 -1 -1"
    write(
        {
            "label_02/0003.txt": f"0 1 {SOLID}\n{region}",
            "evaluate_tracking.seqmap.training": "0003 empty 000000 000006",
            "found/0003.txt": f"5 2 {SOLID} 0.4",
        }
    )
    dataset, predictions = read(*TRACKS)
    assert (len(dataset.frames), len(predictions.rows)) == (6, 1)
    assert dataset.objects["ignored_region"].tolist() == [False, True]
    (warning,) = dataset.account.warnings
    assert "1 3D labels are scored only in 2D" in warning


def test_labels_beyond_the_assumed_image_are_named(objects):
    write({"found/000004.txt": f"{SOLID} 0.8"})
    dataset, _ = read(*OBJECTS, "data.image_size=[320,240]")
    assert "2 labels of frames without an image reach beyond" in dataset.account.warnings[0]


def test_a_yolo_polygon_is_not_taken_for_kitti():
    write({"found/a.txt": "2 0.1 0.1 0.5 0.1 0.5 0.4 1e-3 0.4 0.9"})
    assert not recognises(Path("found"))
