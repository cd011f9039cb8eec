import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from perfeval import InputError, analyze
from perfeval.comparison.comparing import compare
from perfeval.comparison.gate import Rule, read_rules
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.reporting.comparison_answer import conclusion
from perfeval.store.folder import write_summary
from perfeval.store.matches import write_matches
from perfeval.store.scored_run import store_inputs
from tests.support import perfeval, random_drive, write_tables

FRAMES, LABELS, NOISY = random_drive(0, scenes=12, classes=("car", "barrier", "pedestrian"))
AT_NIGHT = LABELS["frame_name"].isin(FRAMES["frame_name"][FRAMES["night"]])


def stored(name, found, *more, labels=LABELS, frames=FRAMES):
    """As much of an output folder as `compare` reads."""
    words = write_tables(labels, found, frames)
    analysis = analyze(
        *words, "taxonomy=nuscenes10", "roi=whole", "bootstrap.resamples=0", *more
    )._analysis
    Path(name).mkdir()
    store_inputs(Path(name), analysis.inputs)
    for view in analysis.views.values():
        write_matches(Path(name, view.name), view.outcomes.matches)
    write_summary(Path(name), "analyze", None, analysis.summary)
    return Path(name)


def changes(a, b):
    return {
        delta.key: delta.change
        for delta in compare((a, b), [], BootstrapSettings(200, 0.95, 10), 0).deltas
    }


def conclusion_of(a, b, resamples=200):
    config = CompareConfig(a=str(a), b=str(b), bootstrap=BootstrapSettings(resamples))
    return conclusion(compare((a, b), [], config.bootstrap, 0), config)


def test_a_run_against_itself_is_zero_everywhere():
    found = changes(stored("a", NOISY), stored("b", NOISY.sample(frac=1, random_state=0)))
    assert {(change.delta, change.low or 0, change.high or 0) for change in found.values()} == {
        (0, 0, 0)
    }
    assert {change.verdict for change in found.values()} == {"same", None}
    assert found["roi0/gt_total"].low is None
    headline = found["roi0/map50_2d"]
    assert (headline.low, headline.high, headline.verdict) == (0, 0, "same")
    assert {
        "roi0/class/car/map50",
        "roi0/distance_bin/lt20m/recall_2d_at_conf",
        "roi0/condition/night/recall",
    } < found.keys()


def test_raising_conf_is_no_3d_improvement():
    # Each object has a tight, unsure box that is far off in 3D; half also have a sure, exact one.
    tight = LABELS.assign(confidence=0.3, z=LABELS["z"] + 3, yaw=LABELS["yaw"] + 0.3)
    both = pd.concat(
        [
            tight,
            LABELS[::2].assign(confidence=0.9, x2=LABELS["x2"] + 2),
            LABELS[1::4].assign(confidence=0.8, z=LABELS["z"] + 1),
        ]
    )
    found = changes(stored("a", both), stored("b", both, "conf=0.5"))
    assert found["roi0/recall_2d_at_conf"].verdict == "worse"
    assert {change.delta for key, change in found.items() if "_mae_" in key or "_bad_" in key} == {
        0
    }


def test_the_gain_splits_and_3d_is_compared_on_common_objects():
    known = LABELS[LABELS["cls_name"] != "barrier"]
    worse = LABELS.assign(z=LABELS["z"] + np.where(LABELS["cls_name"] == "barrier", 9, 1))
    found = changes(stored("a", known), stored("b", worse))
    assert [
        found[f"roi0/map50_{part}"].delta
        for part in ("2d", "from_new_classes", "from_shared_classes")
    ] == pytest.approx([1 / 3, 1 / 3, 0])
    assert found["roi0/map50_2d"].verdict == "better"
    assert (found["roi0/z_rel_median"].verdict, found["roi0/z_abs_mae_m"].delta) == (
        "worse",
        pytest.approx(1),
    )


@pytest.mark.parametrize(
    ("scenes", "has_interval", "reason"),
    [
        (1, False, "too few scenes: 1"),
        (4, False, "too few scenes: 4"),
        (9, True, "under 10 scenes in all"),
    ],
)
def test_few_scenes_give_no_verdict(scenes, has_interval, reason):
    frames, labels, found = random_drive(1, scenes)
    a, b = (
        stored(name, rows, labels=labels, frames=frames)
        for name, rows in (("a", found), ("b", labels))
    )
    change = changes(a, b)["roi0/map50_2d"]
    assert (change.verdict, change.no_verdict) == (None, reason)
    assert (change.low is not None) == has_interval
    assert conclusion_of(a, b).endswith(f"takes 10 scenes with labels, and the data has {scenes}.")


def test_without_resamples_the_conclusion_blames_no_scenes():
    told = conclusion_of(stored("a", NOISY), stored("b", LABELS), resamples=0)
    assert told == "No verdict: that takes resamples, and bootstrap.resamples is 0."


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.scenes=[s000]", "different frames"),
        ("taxonomy=coco6", "taxonomies differ"),
        ("roi=two", "b has roi0, roi1"),
        ("roi.roi0.scale=0.9", "the ROI roi0 is"),
        ("yaw_bad_threshold_deg=9", "yaw_bad_threshold_deg is 5.0 in a"),
        ("match=iou_bev", "match is center in a and iou_bev in b"),
    ],
)
def test_different_measures_are_refused(override, message):
    with pytest.raises(InputError, match=message):
        changes(stored("a", NOISY), stored("b", NOISY, override))


def test_the_last_digits_of_labels_do_not_keep_runs_apart():
    at_the_edge = LABELS.assign(x1=0.0)
    a = stored("a", NOISY, labels=at_the_edge)
    b = stored("b", NOISY, labels=at_the_edge.assign(x1=LABELS.index % 2 * 1e-13))
    assert changes(a, b)["3d/map"].delta == 0


def test_other_locations_are_refused():
    a, b = (stored(name, NOISY, frames=FRAMES.assign(location=name)) for name in "ab")
    with pytest.raises(InputError, match="differ in the column location"):
        changes(a, b)


def test_a_verdict_takes_enough_scenes_behind_the_figure_itself():
    in_one_scene = LABELS[LABELS["frame_name"] == "f0000"]
    found = changes(stored("a", in_one_scene), stored("b", in_one_scene.assign(z=LABELS["z"] + 1)))
    depth = found["roi0/z_abs_mae_m"]
    assert depth.delta == pytest.approx(1)
    assert (depth.low, depth.high, depth.verdict) == (None, None, None)
    for key in ("roi0/z_abs_mae_m", "roi0/precision_2d_at_conf"):
        assert (found[key].supporting_scenes, found[key].no_verdict) == (1, "too few scenes: 1")
    assert found["roi0/map50_2d"].verdict == "same"


def test_one_lost_object_of_a_rare_class_is_no_verdict_on_the_mean():
    labels = LABELS.assign(cls_name=LABELS["cls_name"].mask(LABELS.index == 0, "bus"))
    moved = labels.copy()
    moved.loc[0, ["y1", "y2"]] = [0, 20]
    a, b = stored("a", labels, labels=labels), stored("b", moved, labels=labels)
    mean = changes(a, b)["roi0/map50_2d"]
    assert (mean.delta, mean.verdict) == (pytest.approx(-1 / 4), "unclear")


def test_a_collapse_in_few_scenes_is_listed_without_a_verdict_and_breaks_the_gate():
    frames = FRAMES.assign(night=FRAMES["scene"] < "s003")
    by_day = LABELS[LABELS["frame_name"].isin(frames["frame_name"][~frames["night"]])]
    a, b = stored("a", LABELS, frames=frames), stored("b", by_day, frames=frames)
    rules = [
        Rule(f"roi0/condition/{light}/recall", max_drop=0, only_if_clear=True)
        for light in ("night", "day")
    ]
    comparison = compare((a, b), rules, BootstrapSettings(200), 0)
    night, day = comparison.rulings
    assert (night.passed, night.change.verdict) == (False, None)
    assert night.detail.endswith("as it has no verdict (too few scenes: 3)")
    assert (day.passed, day.change.verdict) == (True, "same")
    listed = {delta.key for delta in comparison.deltas if delta.looks_worse}
    assert rules[0].metric in listed
    assert rules[1].metric not in listed


def test_stored_matches_are_read_and_equal_those_made_anew(monkeypatch):
    a, b = stored("a", NOISY), stored("b", LABELS[::2])
    with monkeypatch.context() as patch:
        patch.delattr("perfeval.evaluation.match.match")
        from_stored = changes(a, b)
    for folder in Path().glob("*/*/matches"):
        shutil.rmtree(folder)
    assert changes(a, b) == from_stored
    assert from_stored["3d/recall_at_conf"].b == 0.5


def test_a_view_or_slice_that_one_run_lacks():
    flat = NOISY[["frame_name", "cls_name", "x1", "y1", "x2", "y2", "confidence"]]
    found = changes(stored("a", flat), stored("b", LABELS, "slices.dark=night"))
    assert (found["3d/map"].a, found["3d/map"].b, found["3d/map"].verdict) == (None, 1, None)
    assert found["roi0/slice/dark/recall"] == found["roi0/condition/night/recall"]


def test_a_gate_takes_a_condition_as_text():
    near = LABELS["z"] < 20
    a, b = stored("a", LABELS), stored("b", LABELS[~(near & AT_NIGHT)])

    def rulings(*rules):
        Path("gate.yaml").write_text(yaml.safe_dump({"rules": list(rules)}))
        return compare((a, b), read_rules(Path("gate.yaml")), BootstrapSettings(20), 0).rulings

    dark, mapped, light, empty = rulings(
        {"metric": "3d/recall", "where": "night AND z < 20", "max_drop": 0.1},
        {"metric": "roi0/recall", "where": {"max_range_m": 20}, "max_drop": 0.1},
        {"metric": "3d/map", "where": "NOT night", "min": 1},
        {"metric": "3d/recall", "where": "z > 999", "min": 0},
    )
    assert [ruling.passed for ruling in (dark, mapped, light, empty)] == [False, False, True, False]
    assert (dark.change.delta, mapped.change.b) == pytest.approx((-1, 1 - AT_NIGHT[near].mean()))
    with pytest.raises(InputError, match=r"there is no column nihgt\. Did you mean night"):
        rulings({"metric": "3d/recall", "where": "nihgt", "min": 0})


def test_phantoms_where_nothing_is_labelled_are_shown_and_can_be_gated():
    far = LABELS[LABELS["z"] > 30]
    phantoms = far[:5].assign(x=0.0, z=10.0, confidence=0.99)
    a, b = stored("a", far, labels=far), stored("b", pd.concat([far, phantoms]), labels=far)
    assert changes(a, b)["3d/distance_bin/lt20m/false_positives_at_conf"].delta == 5
    Path("gate.yaml").write_text(
        "rules: [{metric: 3d/false_positives_at_conf, where: z < 20 AND confidence > 0.95, max: 5}]"
    )
    (ruling,) = compare((a, b), read_rules(Path("gate.yaml")), BootstrapSettings(0), 0).rulings
    assert (ruling.passed, ruling.change.b) == (True, 5)
    Path("gate.yaml").write_text("rules: [{metric: 3d/recall, where: confidence > 0.3, min: 1}]")
    with pytest.raises(InputError, match="confidence is a result"):
        compare((a, b), read_rules(Path("gate.yaml")), BootstrapSettings(0), 0)


def test_the_gate_and_the_regressions():
    dark_and_near = AT_NIGHT & (LABELS["cls_name"] == "pedestrian") & (LABELS["z"] < 20)
    stored("a", LABELS[1:])
    stored(
        "b", LABELS[~dark_and_near].assign(yaw=LABELS["yaw"] + np.radians(7) * (LABELS["z"] > 40))
    )
    Path("gate.yaml").write_text(
        """
rules:
  - name: dark
    metric: roi0/recall
    where: {class: pedestrian, condition: night, max_range_m: 20}
    max_drop: 0.02
  - {metric: roi0/ap50, where: {condition: day}, max_drop: 0}
  - {metric: roi0/yaw_p90_deg, max: 8}
  - {metric: roi0/yaw_p90_deg, max_rise: 6}
  - {metric: roi0/map50_2d, min: 0.999}
  - {metric: roi0/recall_2d_at_conf, max_drop: 0.02, only_if_clear: true}
  - {metric: roi0/edge_based_yaw_mae_deg, max: 90}
"""
    )
    summary = perfeval("compare", "a=a", "b=b", "gate=gate.yaml", "out=out", status=3)
    rules = summary["gate"]["rules"]
    assert [rule["passed"] for rule in rules] == [False, True, True, False, False, True, False]
    assert rules[0]["change"]["delta"] == -1
    assert "absent" in rules[-1]["detail"]
    assert "| dark | FAIL |" in Path("out/summary.md").read_text()
    lost, gained, grew = (
        pd.read_csv(f"out/roi0/{name}.csv") for name in ("lost", "gained", "error_grew_3d")
    )
    assert lost["z"].tolist() == pytest.approx(sorted(LABELS["z"][dark_and_near]))
    assert (len(gained), len(grew)) == (1, (LABELS["z"][1:] > 40).sum())
    assert len(list(Path("out/roi0/visuals/lost").iterdir())) == min(len(lost), 8)


@pytest.mark.parametrize(
    "text",
    [
        "rules: []",
        "rules: [{metric: a}]",
        "rules: [{metric: a, max_dorp: 1}]",
        "rules: [{metric: a, max: nan}]",
    ],
)
def test_a_gate_that_could_not_fail_is_refused(text):
    Path("gate.yaml").write_text(text)
    with pytest.raises(InputError, match=r"gate\.yaml"):
        read_rules(Path("gate.yaml"))
