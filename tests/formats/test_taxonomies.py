from pathlib import Path
from unicodedata import normalize

import msgspec
import pandas as pd
import pytest
import yaml

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.core.taxonomy import ClassTraits, Taxonomy
from perfeval.evaluation.benchmarks.nuscenes_boxes import official_taxonomy
from perfeval.formats.loading import load_dataset
from perfeval.formats.taxonomies import load_taxonomy, save_taxonomy, taxonomy_of_names
from tests.support import car, flat, overall, score


def written(text, name="mine.yaml"):
    Path(name).write_text(text, encoding="utf-8")
    return load_taxonomy(name)


def test_case_and_unicode_form_do_not_part_labels_from_predictions():
    names = [("car", "CAR"), ("vélo", normalize("NFD", "Vélo")), ("Straßenbahn", "STRASSENBAHN")]
    labels, found = (
        [flat(frame=f"f{n}", cls=pair[side]) for n, pair in enumerate(names)] for side in (0, 1)
    )
    result = score(labels, found, "roi=whole")
    assert overall(result)["map50_2d"] == 1
    assert result.summary["unmapped"] == {"labels": {}, "predictions": {}}


def test_known_names_that_differ_only_in_case_stay_apart():
    kitti = load_taxonomy("kitti")
    names = pd.Series(["Person", "person", "PERSON", "pedestrian", "CAR", None], dtype="str")
    assert kitti.class_ids(names).tolist() == [4, 3, -1, 3, 0, -1]
    own_names = taxonomy_of_names(["Van", "VAN"])
    assert [own_names.target(name) for name in ("Van", "VAN", "van")] == ["Van", "VAN", None]


@pytest.mark.parametrize("name", ["nuscenes23", "nuscenes10", "coco6"])
def test_t4s_names_go_where_those_of_nuscenes_do(name):
    taxonomy = load_taxonomy(name)
    twins = {
        twin.removeprefix("human."): twin
        for twin in load_taxonomy("nuscenes23").names
        if twin.startswith("human.")
    }
    twins["vehicle.bus"] = "vehicle.bus.rigid"
    twins["movable_object.traffic_cone"] = "movable_object.trafficcone"
    assert taxonomy.target("pedestrian.adult")
    assert [*map(taxonomy.target, twins)] == [*map(taxonomy.target, twins.values())]


def test_a_files_mapping_merges_its_parents_class_with_all_of_its_names():
    mine = written("extends: nuscenes10\nmapping: {truck: car}")
    assert "truck" not in mine.classes
    assert {mine.target(name) for name in ("truck", "Truck", "vehicle.truck")} == {"car"}
    labels = [flat(cls="truck"), flat(frame="f1")]
    found = [flat(), flat(frame="f1", cls="truck")]
    assert overall(score(labels, found, "taxonomy=mine.yaml", "roi=whole"))["map50_2d"] == 1
    save_taxonomy(mine, Path("saved.yaml"))
    assert load_taxonomy("saved.yaml") == mine


def test_a_file_keeps_what_it_does_not_restate():
    written("extends: nuscenes10\nshared_classes: [bus, truck]", "parent.yaml")
    mine = written(
        "extends: parent.yaml\nclasses: {car: {height_m: 1.4}, person: {}}\nmapping: {bus: truck}"
    )
    assert mine.classes["car"] == ClassTraits("face_3d", moving=True, height_m=1.4)
    assert (mine.target("person"), "person" in mine.mapping) == ("person", False)
    assert mine.shared_classes == ["truck"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes: [car, van]\nmapping: {van: car}", "has van in its `classes`, and also maps"),
        ("extends: kitti\nmapping: {Van: Car, Truck: Van}", "refers to Van, which its `mapping`"),
        ("extends: kitti\nmapping: {auto: Auto}", "refers to Auto. Add each"),
        ("classes: {car: {moving: true, height_m: 0}}", "height_m of car is 0"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        written(text)


def test_a_stored_class_that_is_also_mapped_stays_a_class(caplog):
    ten = msgspec.to_builtins(load_taxonomy("nuscenes10"))
    stored = ten | {"mapping": ten["mapping"] | {"truck": "car"}}
    in_checkpoint = msgspec.convert(stored, Taxonomy)
    for taxonomy in (in_checkpoint, written(yaml.safe_dump(stored, sort_keys=False))):
        assert taxonomy.targets(["truck", "TRUCK", "vehicle.truck"]) == ["truck"]
    assert "stays a class" in caplog.text


def test_an_unknown_name_with_3d_labels_is_scored_in_3d():
    taxonomy = taxonomy_of_names(["Car", "lorry", "sign"], with_3d=["Car", "lorry"])
    groups = [traits.group for traits in taxonomy.classes.values()]
    assert groups == ["face_3d", "complete_3d", "2d_only"]
    save_taxonomy(taxonomy, Path("own.yaml"))
    result = score([car(cls="lorry")], [car(cls="lorry", z=21.0)], "taxonomy=own.yaml", "roi=whole")
    assert (overall(result)["matched_3d"], overall(result)["z_abs_mae_m"]) == (1, 1)


def test_the_official_classes_are_reached_through_the_users_but_not_merged_by_them():
    mine = written(
        "extends: nuscenes10\nclasses: [walker, two_wheeler]\nmapping: {auto: car, truck: car,"
        " vehicle.emergency.police: car, pedestrian: walker, bicycle: two_wheeler,"
        " motorcycle: two_wheeler}"
    )
    wanted = {"Auto": "car", "walker": "pedestrian", "truck": "truck", "bicycle": "bicycle"}
    wanted |= {"vehicle.emergency.police": None, "two_wheeler": None}
    official = official_taxonomy(mine, load_taxonomy)
    assert {name: official.target(name) for name in wanted} == wanted


def test_the_nuscenes_scores_go_by_the_users_taxonomy(mini):
    words = *mini, "data.scenes=[scene-0103]", "roi=whole", "bootstrap.resamples=0"
    labels = load_dataset(configured(*words)).objects.query("num_points > 0")
    found = labels[labels["cls_name"] == "vehicle.car"].assign(cls_name="auto", confidence=0.9)
    found = found.drop(columns=["difficulty", "num_points", "ignored_region"])
    pd.concat([found, found[:1].assign(cls_name="ufo")]).to_csv("found.csv", index=False)
    written("extends: nuscenes10\nmapping: {auto: car}")
    scores = analyze(*words, "taxonomy=mine.yaml", "predictions=found.csv").summary
    assert scores["nuscenes_camera_view"]["mean_dist_aps"]["car"] == pytest.approx(1)
    assert scores["nuscenes_camera_view"]["names_without_class"] == ["ufo"]
