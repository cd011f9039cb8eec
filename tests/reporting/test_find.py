"""`find`, checked with DuckDB, pycocotools and perfeval's own readers."""

import json
import shlex
import shutil
import tarfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO

from perfeval import analyze
from perfeval.comparison.stored_objects import StoredObjects
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.find_report import Selection, find_command, write_selection
from perfeval.runs.artifacts import results_of
from tests.reporting.page_parts import text_of, totals_of
from tests.support import BOX, CHECKOUT, QUICK, flat, perfeval, random_drive, store, write_tables

ODD_COLUMN, ODD_TEXT = '=paint,"job"', 'it\'s "a=b, c" \\ $HOME ${x} [1] <b>'
WHERE = "outcome IN ('missed', 'false') AND cls_name = 'bus' AND z < 45"
FEW = *QUICK[:2], "bootstrap.resamples=0"
OUTCOMES = ["found", "missed", "false", "ignored"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`run`, and `found` in it. Its labels are in no order, and some are not scored."""
    home, rng = tmp_path_factory.mktemp("find"), np.random.default_rng(0)
    frames, labels, predictions = random_drive(5, scenes=4, frames_per_scene=4)
    names = list(frames["frame_name"])
    more = [flat((0, 0, 90, 60), name, "DontCare", ignored_region=True) for name in names]
    more += [flat((100, 0, 190, 60), name, "tram") for name in names]
    labels = pd.concat([labels, pd.DataFrame(more)]).sample(frac=1, random_state=0)
    labels[BOX] = labels[BOX].round(2)
    labels["ignored_region"] = labels["ignored_region"].eq(True)
    labels["track_id"] = [f"t{n}" for n in range(len(labels))]
    labels[ODD_COLUMN] = rng.choice(["red", "=1+1", ODD_TEXT, None], len(labels))
    labels["doors"] = rng.integers(2, 6, len(labels))
    frames["speed_mps"] = rng.uniform(0, 20, len(frames)).round(1)
    frames["time_s"] = np.arange(len(frames)) / 2
    frames["image_path"] = [f"{home}/images/{n // 4}/{n % 4}.png" for n in range(len(frames))]
    for path in map(Path, frames["image_path"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("1", (1600, 900)).save(path)
    for rows in (frames, labels, predictions):
        rows["frame_name"] = rows["frame_name"].replace("f0002", "#2")
    words = write_tables(labels, predictions, frames, home / "data")
    (home / "classes.yaml").write_text("classes: {car: {moving: true}, bus: {}, pedestrian: {}}")
    words += (f"taxonomy={home}/classes.yaml",)
    (home / "words.json").write_text(json.dumps(words))
    perfeval("analyze", *words, *FEW, f"out={home}/run")
    find(home / "run", WHERE, "pictures=3", out=home / "found")
    return home


def find(run, where, *more, out="found", status=0):
    return perfeval("find", f"run={run}", f"where={where}", *more, f"out={out}", status=status)


def by_duckdb(run, where="true", view="roi0"):
    with duckdb.connect() as database:
        return database.sql(f"FROM '{run}/{view}/objects.parquet' WHERE {where}").df()


def boxes_of(rows):
    return sorted(
        zip(rows["frame_name"], rows["cls_name"], *rows[BOX].round(2).T.values, strict=True)
    )


def written(run, where, view=None, conf=None):
    """Without the command, which takes a second."""
    selection = Selection.of(str(run), StoredObjects(Path(run), Path()), view, where, conf)
    write_selection(selection, Path(), 1)
    return selection


def test_the_objects_and_counts_are_duckdb_s(home):
    expected = by_duckdb(home / "run", WHERE)
    summary = json.loads((home / "found/summary.json").read_text())
    counts = {name: (expected["outcome"] == name).sum() for name in OUTCOMES}
    counts |= {
        "objects": len(expected),
        "frames": expected["frame_name"].nunique(),
        "scenes": expected["scene"].nunique(),
        "objects_in_view": len(by_duckdb(home / "run")),
        "unknown": len(by_duckdb(home / "run", f"({WHERE}) IS NULL")),
    }
    assert min(counts["missed"], counts["false"]) > 1
    assert {name: summary[name] for name in counts} == counts
    assert store().get_run(summary["run_id"]).data.metrics.items() >= counts.items()
    rows = pd.read_csv(home / "found/objects.csv")
    assert boxes_of(rows) == boxes_of(expected)
    assert list(rows) == [f"'{name}" if name == ODD_COLUMN else name for name in expected]


def test_the_page_gives_the_totals_beside_its_sample(home):
    expected, text = by_duckdb(home / "run", WHERE), text_of(home / "found")
    totals = totals_of(home / "found", "objects").set_index(["outcome", "class"])["count"]
    assert totals.to_dict() == expected.groupby(["outcome", "cls_name"]).size().to_dict()
    assert f"{len(expected)} of the {len(by_duckdb(home / 'run'))} objects" in text
    assert f"in {expected['frame_name'].nunique()} of 16 frames" in text
    assert f"The {(expected['outcome'] != 'false').sum()} chosen ones" in text
    rows, pictures = pd.read_csv(home / "found/objects.csv"), list(home.glob("found/pictures/*"))
    assert len(pictures) == 3 < len(rows)
    for path in pictures:  # named by their row of objects.csv
        number, _, frame = path.stem.partition("_")
        assert frame == rows["frame_name"][int(number) - 1].replace("#", "_")


def test_the_frames_read_back_as_a_split_file(home):
    expected = set(by_duckdb(home / "run", WHERE)["frame_name"])
    words = json.loads((home / "words.json").read_text())
    again = analyze(*words, *FEW, f"data.split_file={home}/found/frames.txt").table("objects")
    assert "#2" in expected
    assert set(again["frame_name"]) == expected


def test_a_frame_that_would_read_back_as_a_scene_is_named(home, caplog):
    stored = StoredObjects(home / "run", Path())
    stored.frames.loc[:3, "scene"] = "f0001"
    write_selection(Selection.of("run", stored, None, "frame_name = 'f0001'", None), Path(), 0)
    assert "f0001 names both a frame and a scene, so data.split_file takes 3 more" in caplog.text


@pytest.mark.parametrize(("view", "where"), [("roi0", WHERE), ("3d", "doors = 2 AND night")])
def test_pycocotools_finds_all_labels_of_the_frames_and_the_chosen_ones_marked(home, view, where):
    written(home / "run", where, view)
    coco, expected = COCO("labels.coco.json"), by_duckdb(home / "run", where, view)
    read = pd.DataFrame(
        flat(
            np.add(each["bbox"], [0, 0, *each["bbox"][:2]]),
            coco.imgs[each["image_id"]]["frame_name"],
            coco.cats[each["category_id"]]["name"],
            crowd=each["iscrowd"],
            **each["attributes"],
        )
        for each in coco.loadAnns(coco.getAnnIds())
    )
    labels = pd.read_csv(home / "data/labels.csv")
    assert boxes_of(read) == boxes_of(labels[labels["frame_name"].isin(expected["frame_name"])])
    assert boxes_of(read[read["chosen"]]) == boxes_of(expected.query("outcome != 'false'")) != []
    assert set(read["cls_name"][read["crowd"] == 1]) == {"DontCare"}
    assert "tram" in set(read["cls_name"])
    root = coco.dataset["info"]["image_root"]
    assert all(Path(root, image["file_name"]).is_file() for image in coco.imgs.values())


def test_the_labels_read_back_as_coco_and_score_as_they_did(home):
    _, _, *words = json.loads((home / "words.json").read_text())
    words += "data=coco", f"root={home}/found/labels.coco.json"
    perfeval("analyze", *words, *FEW, "out=again")
    again, before = by_duckdb("again"), by_duckdb(home / "run")
    before = before[before["frame_name"].isin(by_duckdb(home / "run", WHERE)["frame_name"])]
    for outcome in OUTCOMES:
        ours, theirs = (rows[rows["outcome"] == outcome] for rows in (again, before))
        assert boxes_of(ours) == boxes_of(theirs) != []
    kept = ["frame_name", "scene", "night", "time_s", "track_id"]
    pd.testing.assert_frame_equal(again[kept], before[kept].reset_index(drop=True))
    chosen = by_duckdb(home / "run", f"{WHERE} AND outcome != 'false'")
    assert boxes_of(by_duckdb("again", "chosen")) == boxes_of(chosen)
    assert (
        pd.read_parquet("again/inputs/frames.parquet")["image_path"]
        .map(Path)
        .map(Path.is_file)
        .all()
    )


def test_another_confidence_gives_the_objects_of_an_analysis_there(home):
    words = json.loads((home / "words.json").read_text())
    strict = analyze(*words, *FEW, "conf=0.7").table("objects", "3d")
    find(home / "run", WHERE, "conf=0.7", "view=3d", "pictures=1")
    expected = boxes_of(duckdb.from_df(strict).filter(WHERE).df())
    assert boxes_of(pd.read_csv("found/objects.csv")) == expected
    assert expected != boxes_of(by_duckdb(home / "run", WHERE, "3d"))


def test_a_run_s_id_gives_what_its_folder_does(home):
    run_id = json.loads((home / "run/summary.json").read_text())["run_id"]
    with results_of(run_id, "run") as folder:
        stored = StoredObjects(folder, Path())
        assert list(stored.views) == ["roi0", "3d"]
        for view in stored.views:
            original = pd.read_parquet(home / "run" / view / "objects.parquet")
            assert {ODD_COLUMN, "doors", "speed_mps"} < set(original)
            pd.testing.assert_frame_equal(stored.files(view).objects(), original, check_exact=True)
    find(run_id, WHERE, "pictures=3")
    pictures = [path.relative_to(home / "found") for path in home.glob("found/pictures/*")]
    for name in ("objects.csv", "frames.txt", "labels.coco.json", *pictures):
        assert Path("found", name).read_bytes() == (home / "found" / name).read_bytes()


def test_images_that_have_moved_are_missed_and_can_be_named(home, capsys):
    new_place = Path(shutil.move(home / "images", "moved [1]")).absolute()
    try:
        lost = find(home / "run", WHERE, "pictures=0", out="lost")
        find(home / "run", WHERE, "image_root=lost", out="wrong", status=2)
        command = find_command(str(home / "run"), "roi0", WHERE, image_root=str(new_place))
        found = perfeval(*shlex.split(command)[1:], "pictures=3", "out=found")
    finally:
        shutil.move(new_place, home / "images")
    (warning,) = lost["warnings"]
    assert f"for {lost['frames']} of the {lost['frames']} frames" in warning
    assert warning in text_of("lost")
    assert f"now holds what was in {home}/images" in " ".join(capsys.readouterr().err.split())
    assert found["warnings"] == []
    assert COCO("found/labels.coco.json").dataset["info"]["image_root"] == str(new_place)
    for path in home.glob("found/pictures/*"):
        assert Path("found/pictures", path.name).read_bytes() == path.read_bytes()


def test_a_run_of_track_has_the_objects_of_an_analysis(home):
    words = json.loads((home / "words.json").read_text())
    quick = "roi=whole", "bootstrap.resamples=0", "switch_pictures=0", "clip_frames=0"
    perfeval("track", *words, *quick, "out=tracked")
    assert boxes_of(written("tracked", WHERE).chosen) == boxes_of(by_duckdb(home / "run", WHERE))


def test_a_run_of_format_1_has_the_counts_that_it_stored():
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as archive:
        archive.extractall(filter="data")
    overall = json.loads(Path("with_3d/summary.json").read_text())["rois"]["roi1"]["overall"]
    counts = written("with_3d", "outcome != 'ignored'", "roi1").counts
    assert counts["found"] + counts["missed"] == overall["gt_total"]
    assert counts["found"] / overall["gt_total"] == pytest.approx(overall["recall_2d_at_conf"])
    marked = [each["attributes"]["chosen"] for each in COCO("labels.coco.json").anns.values()]
    assert sum(marked) == overall["gt_total"]


def test_a_condition_passes_whole_through_the_command_line(home):
    column, text = ODD_COLUMN.replace('"', '""'), ODD_TEXT.replace("'", "''")
    where = f"\"{column}\" IN ('{text}', '=1+1') AND doors >= 3"
    command = find_command(str(home / "run"), "roi0", where)
    summary = perfeval(*shlex.split(command)[1:], "pictures=0", "out=found")
    assert summary["where"] == where
    assert summary["objects"] == len(by_duckdb(home / "run", where))
    assert summary["unknown"] == len(by_duckdb(home / "run", f"({where}) IS NULL")) > 0
    assert set(pd.read_csv("found/objects.csv")[f"'{ODD_COLUMN}"]) == {ODD_TEXT, "'=1+1"}
    assert where in text_of("found")
    assert f"{summary['unknown']} more lack a value" in text_of("found")


def test_a_column_in_quotes_keeps_them_on_the_command_line():
    assert shlex.split(find_command("run", "roi0", '"is-parked"'))[-1] == 'where=("is-parked")'


def test_no_match_is_an_answer_with_empty_files(home, capsys):
    assert find(home / "run", "cls_name = 'Bus'")["objects"] == 0
    assert capsys.readouterr().out.startswith("0 of the ")
    assert "cls_name" in pd.read_csv("found/objects.csv")
    assert Path("found/frames.txt").read_text() == ""
    assert COCO("found/labels.coco.json").getImgIds() == []


@pytest.mark.parametrize(
    ("run", "words", "message"),
    [
        ("run", ["rnge_m < 3"], "Did you mean range_m?"),
        ("run", ["true", "view=roi7"], "Choose from roi0, 3d"),
        ("found", ["true"], "`find`, which scores nothing"),
    ],
)
def test_bad_input_gets_its_cause(home, capsys, run, words, message):
    find(home / run, *words, status=2)
    assert message in capsys.readouterr().err


def test_a_csv_keeps_any_name_and_list_as_text():
    path = Path("table.csv")
    write_csv(path, pd.DataFrame({"a": [1], "@b": ["-x"]}))
    assert path.read_text() == "a,'@b\n1,\"'-x\"\n"
    lists = [["=a", "b"], np.array([1, 2]), None, {"k": 1}]
    write_csv(path, pd.DataFrame({'a,"b"\n': lists, "c": range(4)}))
    read = pd.read_csv(path, keep_default_na=False)
    assert read['a,"b"\n'].tolist() == ['["=a","b"]', "[1,2]", "", '{"k":1}']
