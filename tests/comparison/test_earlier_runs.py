"""A correction since format 1 is never a change: a stored run against the same one made today."""

import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from msgspec import structs

from perfeval import InputError, analyze
from perfeval.comparison.comparing import compare
from perfeval.comparison.format_1 import check_file_run, check_model_run, with_unknown_conditions
from perfeval.core.cards import Card
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.store.folder import read_summary, write_json, write_summary
from perfeval.store.scored_run import load_run, store_inputs
from tests.support import CHECKOUT, perfeval

TABLE = "data=table", "root=drives", "taxonomy=nuscenes10", "ignore.max_difficulty=2"
QUIET = "bootstrap.resamples=0", "visuals.enabled=false"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as files:
        kept = "drives/", "a.csv", "flat.csv", "without_3d/", "tracked/"
        files.extractall(folder, [f for f in files if f.name.startswith(kept)], filter="data")
    return folder


@pytest.fixture(autouse=True)
def released(archive, in_an_empty_folder):
    shutil.copytree(archive, ".", dirs_exist_ok=True)


def edit(path, change):
    content = yaml.safe_load(Path(path).read_text())
    change(content)
    Path(path).write_text(yaml.safe_dump(content, sort_keys=False))


def rename_predictions(**names):
    """In the user's file, and in what the stored run kept of it."""

    pd.read_csv("flat.csv").replace({"cls_name": names}).to_csv("flat.csv", index=False)
    stored = pq.read_table("without_3d/predictions.parquet")
    renamed = pa.Table.from_pandas(stored.to_pandas().replace({"cls_name": names}))
    pq.write_table(
        renamed.replace_schema_metadata(stored.schema.metadata), "without_3d/predictions.parquet"
    )


def today(*words, name="today"):
    """The stored command `without_3d`, and as much of its folder as `compare` reads."""
    analysis = analyze(*TABLE, *QUIET, "predictions=flat.csv", "fused=true", *words)._analysis
    Path(name).mkdir()
    store_inputs(Path(name), analysis.inputs)
    write_summary(Path(name), "analyze", None, analysis.summary)
    return name


def unchanged(a, b):
    comparison = compare((Path(a), Path(b)), [], BootstrapSettings(0), 0)
    changes = {delta.key: delta.change for delta in comparison.deltas}
    assert [key for key, change in changes.items() if change.a != change.b] == []
    assert any("earlier release" in note for note in comparison.notes)
    return changes


def test_names_that_have_a_mapping_only_now_count_for_both():
    rename_predictions(car="CAR", pedestrian="pedestrian.adult")
    changes = unchanged("without_3d", today())
    assert changes["roi0/class/car/map50"].a > 0
    assert changes["roi0/class/pedestrian/map50"].a > 0


def test_traits_and_shared_classes_that_the_taxonomy_has_gained_hold_for_both():
    def earlier(taxonomy):
        taxonomy["classes"]["car"]["group"], taxonomy["shared_classes"] = "2d_only", []

    edit("without_3d/inputs/taxonomy.yaml", earlier)
    assert unchanged(today(), "without_3d")["roi0/map50_shared"].b > 0


def test_a_class_that_is_merged_only_now_is_refused():
    edit("without_3d/inputs/taxonomy.yaml", lambda stored: stored["mapping"].update(truck="car"))
    assert load_run(Path("without_3d")).inputs.taxonomy.target("truck") == "truck"
    Path("nuscenes10.yaml").write_text("extends: nuscenes10\nmapping: {truck: car}")
    with pytest.raises(InputError, match=r"taxonomies differ.*make a again"):
        unchanged("without_3d", today("taxonomy=nuscenes10.yaml"))
    assert "truck" not in load_taxonomy("today/inputs/taxonomy.yaml").classes


def test_labels_that_were_scored_against_themselves_without_a_name_are_refused():
    folder = Path(today("predictions=ground_truth"))
    summary = read_summary(folder)
    write_json(folder / "summary.json", summary | {"unmapped": {"labels": {"CAR": 3}}})
    with pytest.raises(InputError, match=r"without CAR.*Make that run again"):
        load_run(folder)


def test_fused_is_made_anew_with_each_rois_conf():
    edit("without_3d/config.yaml", lambda config: config["roi"]["roi0"].update(conf=0.7))
    changes = unchanged("without_3d", today("roi.roi0.conf=0.7"))
    roi0, fused = (changes[f"{view}/pred_total_at_conf"].a for view in ("roi0", "fused"))
    assert roi0 < fused < (pd.read_csv("flat.csv")["confidence"] >= 0.25).sum() * 0.8


def test_a_window_that_was_moved_compares_only_with_the_one_that_was_scored():
    window = [1000, 300, 1800, 700]
    edit("without_3d/config.yaml", lambda config: config["roi"]["roi1"].update(window=window))
    with pytest.raises(InputError, match=r"roi1 is \[1000.0, .* in a and \[800.0, .*make b again"):
        unchanged(today("roi.roi1.window=[1000,300,1800,700]"), "without_3d")
    unchanged("without_3d", today("roi.roi1.window=[800,300,1600,700]", name="moved"))


def test_settings_that_are_refused_today_still_open():
    def nonsense(config):
        config["ignore"] |= {"min_covered_share": 0.0, "max_range_m": float("nan")}
        config["bootstrap"]["resamples"] = 1
        config["roi"]["roi1"]["window"] = [2000, 1000, 2400, 1200]

    edit("without_3d/config.yaml", nonsense)
    assert unchanged("without_3d", "without_3d")["roi0/precision_2d_at_conf"].a == 1


def test_a_tracking_run_is_counted_again():
    summary = perfeval("track", *TABLE, *QUIET, "predictions=a.csv", "out=today")
    stored = pd.read_csv("tracked/tracking_metrics.csv")["num_false_positives"][0]
    assert summary["overall"]["num_false_positives"] < stored  # some tracks are on cones
    assert unchanged("tracked", "today")["mota"].a == pytest.approx(summary["overall"]["mota"])


def test_a_stored_false_becomes_unknown_only_where_the_newer_run_does_not_know():
    stored = pd.DataFrame({"frame_name": [*"abcd"], "night": [False, False, True, False]})
    newer = stored.assign(night=pd.array([None, False, None, True], "boolean"))
    found = with_unknown_conditions(stored.assign(rain=False), newer.assign(rain=newer["night"]))
    assert found["night"].equals(pd.Series([None, False, True, False], dtype="boolean"))
    assert found["rain"].isna().tolist() == [True, False, True, False]


def changed(run, version, rows=None, **origin):
    """The stored run, as if it were of that format and had those predictions."""
    inputs = run.inputs
    predictions = replace(
        inputs.predictions, origin=structs.replace(inputs.predictions.origin, **origin)
    )
    detections = inputs.detections if rows is None else replace(inputs.detections, rows=rows)
    inputs = replace(inputs, predictions=predictions, detections=detections)
    return replace(run, format_version=version, inputs=inputs)


def test_a_file_that_format_1_may_have_misread_gets_a_note():
    run = load_run(Path("without_3d"))
    rows, newer = run.inputs.detections.rows, changed(run, 2)
    assert not list(check_file_run(run, newer))
    for stored, sign in (
        (changed(run, 1, rows[1:]), "rows, and today's gives"),
        (changed(run, 1, rows.assign(confidence=7.0)), "as if they were track ids"),
        (changed(run, 1, unknown_frames=3), "3 frames that the data set does not have"),
    ):
        (note,) = check_file_run(stored, newer)
        assert sign in note
        assert not list(check_file_run(replace(stored, format_version=2), newer))


def test_a_model_that_format_1_ran_differently_is_refused_or_gets_a_note():
    run, card = load_run(Path("without_3d")), Card("best.pt", "abc", ["car"])
    stored = changed(run, 1, cards=[card])
    assert not list(check_model_run(stored, changed(run, 2, cards=[card])))
    with pytest.raises(InputError, match="Make that run again"):
        list(
            check_model_run(stored, changed(run, 2, cards=[structs.replace(card, classes=["bus"])]))
        )
    from_the_hub = changed(run, 1, cards=[structs.replace(card, name="hf:detr", hash="other")])
    (note,) = check_model_run(from_the_hub, changed(run, 2, cards=[card]))
    assert "may not be its own size" in note
