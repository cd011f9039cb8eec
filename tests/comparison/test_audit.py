"""Each kind of suspect and each reason, with its points worked out on paper."""

from dataclasses import replace
from math import log

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from perfeval.api import configured
from perfeval.comparison.audit.auditing import audit
from perfeval.comparison.audit.weights import fitted
from perfeval.comparison.audit.witnesses import trust_of
from perfeval.core.cards import Card
from perfeval.core.dataset import Dataset
from perfeval.core.geometry.cameras import clipped_boxes
from perfeval.core.mapping import map_detections, map_labels
from perfeval.core.predictions import LABELS_ORIGIN, Origin, Predictions
from perfeval.core.settings.audit import SuspectSettings
from perfeval.core.settings.scoring import Roi
from perfeval.core.tables import DETECTIONS, FRAMES, boxes_3d, cameras_of, conform
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.formats.taxonomies import load_taxonomy
from tests.comparison.audit_rows import HERE, NAMES, THERE, moved, row
from tests.support import BOX, CAMERA, car, flat

FAINTEST = log(0.02 / 0.98)  # the log odds of a box that is as good as none
TAXONOMY = load_taxonomy("nuscenes10")


@pytest.fixture(scope="module")
def audited():
    config = replace(configured("data=table"), roi={"left": Roi(50, window=[0, 0, 800, 900])})

    def audited(labels, *runs, timed=False, change=lambda inputs: inputs, **settings):
        frames = pd.DataFrame({"frame_name": NAMES, **CAMERA})
        if timed:
            frames = frames.assign(scene="drive", time_s=np.arange(len(NAMES)) / 10)
        dataset = Dataset("table", "here", "all", frames, pd.DataFrame(labels), TAXONOMY)
        named = {}
        for name, boxes in zip("abc", runs or [labels], strict=False):
            rows = conform(pd.DataFrame(boxes), DETECTIONS).fillna({"confidence": 0.9})
            origin = Origin(name if runs else LABELS_ORIGIN, [])
            mapped = (
                map_labels(dataset, TAXONOMY, config),
                map_detections(rows, dataset.frames, TAXONOMY),
            )
            inputs = Inputs(config, dataset, TAXONOMY, Predictions(rows, origin), *mapped, [])
            named[name] = change(inputs)
        return audit(named, SuspectSettings(**settings))

    return audited


def only(result, kind, score):
    (suspect,) = result.suspects.table.to_dict("records")
    assert (suspect["kind"], suspect["score"]) == (kind, pytest.approx(score, abs=1e-3))
    return suspect


def rate_of_alike(count, total, prior=0.5, traits=4):
    """Where all labels are alike, each trait's group leans by 5 labels on the one before."""
    for _ in range(traits):
        prior = (count + 5 * prior) / (total + 5)
    return prior


def solid(**changes):
    """A car whose 2D box is the image of its 3D box."""
    label = car(**changes)
    boxes, camera = (
        boxes_3d(pd.DataFrame([label])),
        cameras_of(conform(pd.DataFrame([CAMERA]), FRAMES)),
    )
    shown = clipped_boxes(boxes.center_m, boxes.size_m, boxes.axes, camera, 0.1)[0]
    return label | dict(zip(BOX, shown, strict=True))


def test_right_labels_have_no_suspect(audited):
    labels = row(track_id="1")
    assert audited(labels, labels, moved(labels), timed=True).suspects.table.empty


def test_trust_is_the_share_on_a_label_and_rises():
    confidence, is_labelled = (
        np.array([1.0, 1, 1, 2, 2, 3, 3]),
        np.array([0, 0, 0, 1, 1, 1, 0], bool),
    )
    # 1/4 at the bottom. Then 2/2 and 1/3 fall, so they are pooled into 3/5, between 2 and 3.
    trust = trust_of(confidence, is_labelled, np.array([1.0, 2, 3]))
    assert trust == pytest.approx([0.25, 0.25 + 0.35 / 1.5, 0.6])


def test_a_run_counts_by_how_often_its_boxes_are_labelled(audited):
    result = audited(row(), [*row(), flat(THERE, "f07")])
    suspect = only(result, "missing", log(41 / 2) - FAINTEST - 2)  # (40 + 1) of (41 + 2)
    assert [suspect[name] for name in ("frame_name", "cls_name", *BOX)] == ["f07", "car", *THERE]
    assert suspect["reason"] == "a sees car at 0.9, where 95% of its boxes have a label."
    assert "Only one model" in result.warnings[0]


def test_a_second_run_adds_half_and_its_silence_takes_away(audited):
    seeing, alone = [*row(), flat(THERE, "f07")], log(41 / 2) - FAINTEST
    agreed = audited(row(), seeing, moved(seeing))
    assert "b sees car" in only(agreed, "missing", 1.5 * alone - 2)["reason"]
    assert not agreed.warnings
    denied = audited(row(), seeing, moved(row()))
    suspect = only(denied, "missing", alone + log(rate_of_alike(0, 40, traits=2)) / 2 - 2)
    assert "Against: b sees nothing here, and finds 99%" in suspect["reason"]


def test_the_scale_of_scores_and_the_order_of_runs_play_no_part(audited):
    rng = np.random.default_rng(0)
    boxes = [*row(), *row(THERE, NAMES[:9])]
    a, b = ([box | {"confidence": rng.random()} for box in each] for each in (boxes, moved(boxes)))
    logits = [box | {"confidence": 30 * log(box["confidence"])} for box in b]
    tables = [audited(row(), *runs).suspects.table for runs in ((a, b), (a, logits), (logits, a))]
    assert len(tables[0]) == 9
    for table in tables[1:]:
        assert table[["frame_name", "score"]].equals(tables[0][["frame_name", "score"]])


@pytest.mark.parametrize("blind", ["class", "window", "frame"])
def test_a_run_says_nothing_of_what_it_could_not_see(audited, blind):
    def unlisted(inputs):
        origin = inputs.predictions.origin
        origin = structs.replace(origin, unlisted_frames=["f07"] * (origin.name == "b"))
        return replace(inputs, predictions=replace(inputs.predictions, origin=origin))

    people = row((300, 400, 340, 500), cls="pedestrian")
    labels = [*row(), *people]
    seeing = [*labels, flat(THERE, "f07")]
    other = {"class": people, "window": row(roi="left"), "frame": row()}[blind]
    more = {"change": unlisted} if blind == "frame" else {}
    result = audited(labels, seeing, moved(other), **more)
    assert "b " not in only(result, "missing", log(41 / 2) - FAINTEST - 2)["reason"]


def test_labels_that_no_run_could_see_are_counted_and_not_spurious(audited):
    labels = [*row(), flat(THERE, "f07"), flat((300, 400, 400, 500), cls="bus", frame="f01")]
    result = audited(labels, row(roi="left"))
    assert result.suspects.table.empty
    assert "No run predicts bus" in result.notes[0]
    assert result.notes[1].endswith("no run of their class saw: 1.")


def test_an_object_in_an_ignored_region_is_counted_and_listed_on_request(audited):
    labels = [*row(), flat((990, 390, 1300, 600), "f07", "DontCare", ignored_region=True)]
    result = audited(labels, seeing := [*row(), flat(THERE, "f07")])
    assert (len(result.suspects.table), result.suspects.in_regions) == (0, 1)
    assert "ignored region: 1." in result.notes[-1]
    listed = audited(labels, seeing, in_ignored_regions=True)
    # Nor does such a box count against its run.
    assert only(listed, "missing", log(41) - FAINTEST - 2)["reason"].endswith("ignored region.")


def test_a_part_of_a_label_and_a_box_in_the_sky_count_less(audited):
    alone = log(41 / 2) - FAINTEST - 2
    part = audited(row(), [*row(), flat((110, 410, 140, 440), "f07")])
    company = 1 - np.hypot(25 / 30, 3 * log(100 / 30)) / 5
    reason = only(part, "missing", alone - 3 + company)["reason"]
    assert "Against: It may be a part of the car" in reason
    standing = [flat((100, 450, 150 + n, 500 + n), name) for n, name in enumerate(NAMES)]
    for top_px, points in ((450, 0), (50, 4)):
        result = audited(standing, [*standing, flat((900, top_px, 960, top_px + 60), "f07")])
        reason = only(result, "missing", alone - points)["reason"]
        assert ("too large for its class at that height" in reason) == bool(points)


def test_a_labelled_neighbour_counts_for_it_unless_it_overlaps(audited):
    alone = log(41 / 2) - FAINTEST - 2
    beside = audited(row(), [*row(), flat((300, 400, 400, 500), "f07")])  # two heights away
    assert "A labelled car is close by" in only(beside, "missing", alone + 1 - 2 / 5)["reason"]
    across = audited(row(), [*row(), flat((150, 400, 250, 500), "f07")])  # an IoU of 1/3
    assert "part of the car" in only(across, "missing", alone + 1 - 0.5 / 5 - 3)["reason"]


def test_weights_are_the_log_odds_that_the_examples_show():
    # Without a sign 1 in 5 is labelled, with the first 4 in 5, and with the second 1 in 20.
    points = np.repeat([[0, 0], [2, 0], [0, 1]], 50_000, axis=0)
    is_labelled = np.tile(np.arange(50_000), 3) < np.repeat([10_000, 40_000, 2_500], 50_000)
    offset, weights = fitted(points[:100_000], is_labelled[:100_000], base=-1)
    assert (offset, *weights) == pytest.approx((log(1 / 4) + 1, log(16) / 2, 1), abs=0.005)
    assert fitted(points, is_labelled, base=-1)[1][1] == 0  # and not negative


def test_the_labels_show_whose_silence_counts(audited):
    """b finds every object, so a box that only a has is hardly one."""
    labels = row()
    a = [*labels, *row(THERE, NAMES[:19])]
    b = [*moved(labels), flat((600, 100, 700, 200), "f30")]
    # The 19 boxes of a and the one of b are examples enough, where 18 and one are not.
    tables = [audited(labels, run, b, min_score=-20).suspects.table for run in (a[:-1], a)]
    silence = log(rate_of_alike(0, 40, traits=2)) / 2
    fixed, learned = (table["score"][table["x1"] == THERE[0]].max() for table in tables)
    assert fixed == pytest.approx(log(41 / 19) - FAINTEST + silence - 2, abs=1e-3)
    assert learned < fixed - 1
    assert tables[1].query("kind == 'missing'")["reason"].str.match("[ab] sees car").all()


def test_a_gap_in_a_track_is_filled_without_any_model(audited):
    labels = [
        flat((10 * n + 9, 400, 10 * n + 109, 500), name, track_id="7")
        for n, name in enumerate(NAMES)
    ]
    result = audited(labels[:5] + labels[7:20] + labels[24:], timed=True)
    gaps = result.suspects.table  # four frames are too long a gap
    assert gaps[["kind", "frame_name", "x1", "score"]].to_numpy().tolist() == [
        ["missing", "f05", pytest.approx(59), 6 - 2],
        ["missing", "f06", pytest.approx(69), 6 - 2],
    ]
    assert gaps["reason"][0] == "Track 7 is labelled before and after, but not here."
    assert "No model is heard" in result.warnings[1]
    labels[5] |= {"track_id": "8"}
    assert "missing" not in set(audited(labels, timed=True).suspects.table["kind"])


def test_labels_without_identities_still_speak_for_their_neighbours(audited):
    result = audited(row(names=NAMES[:7] + NAMES[8:]), row(), timed=True)
    suspect = only(result, "missing", log(40 / 2) - FAINTEST + 4 - 2)
    assert "label in the frame before and in the one after" in suspect["reason"]
    assert suspect["frames_points"] == 4


def test_a_class_that_a_run_rarely_disputes(audited):
    buses = row(THERE, cls="bus")
    result = audited([*row(), *buses], [*row(names=NAMES[1:]), flat(HERE, "f00", "bus"), *buses])
    suspect = only(result, "class", 41 / 43 * (log(41 / 2) + 2) - 2.5)
    assert (suspect["cls_name"], suspect["other_cls_name"]) == ("car", "bus")
    assert suspect["reason"] == "a sees bus at 0.9, and is as sure of that on 1 of 40 car labels."
    # A run that knows no buses calls them all cars, and that means nothing.
    assert audited([*row(), *buses], [*row(), *row(THERE)]).suspects.table.empty


def test_a_class_that_differs_from_its_tracks(audited):
    labels = row(track_id="7")
    labels[9] |= {"cls_name": "truck"}
    suspect = only(audited(labels, timed=True), "class", 8 * 39 / 41 - 2.5)
    assert suspect["reason"] == "Its track has 39 car and 1 truck labels."


def test_a_size_that_fits_another_class(audited):
    person = {"x": 5.0, "length": 0.6, "width": 0.6, "height": 1.7}
    labels = [solid(frame=name) for name in NAMES]
    labels += [solid(frame=name, cls="pedestrian", **person) for name in NAMES]
    labels[-1] |= {"cls_name": "car"}
    sigmas = log(4 / 0.6) / 0.05
    suspect = only(audited(labels), "class", min(2.5 * log((4 + sigmas**2) / 8), 12) / 2 - 2.5)
    assert suspect["reason"] == "Its size, 0.6 x 0.6 x 1.7 m, fits pedestrian better than car."


def test_a_class_of_all_sizes_is_no_better_fit(audited):
    labels = [solid(frame=name) for name in NAMES]
    for name, factor in zip(NAMES, np.geomspace(0.25, 4, len(NAMES)), strict=True):
        size = {"length": 4 * factor, "width": 1.5 * factor, "height": 1.5 * factor}
        labels.append(solid(frame=name, cls="barrier", z=60.0, **size))
    labels[0] = solid(frame="f00", length=9.0)
    assert "class" not in set(audited(labels).suspects.table["kind"])


def test_a_box_that_the_runs_have_elsewhere(audited):
    labels = [*moved(row(names=NAMES[:1]), 40), *row(names=NAMES[1:])]
    trust = 40 / 42  # one of its 40 boxes is off the label
    suspect = only(audited(labels, row()), "box", trust * log(40) - 2)
    assert [suspect[f"other_{name}"] for name in BOX] == list(HERE)
    assert "only 0.43; about 1 in 40" in suspect["reason"]
    both = audited(labels, row(), moved(row(), -4))
    assert "each other by 0.92" in only(both, "box", trust * (2 * log(40) + 2) - 2)["reason"]
    # Where another run fits the label, it is rather the first that is off.
    assert audited(labels, row(), moved(labels)).suspects.table.empty


def test_a_box_that_is_off_in_depth_alone(audited):
    boxes = [solid(frame=name) for name in NAMES]
    result = audited([solid(frame="f00", z=21.5), *boxes[1:]], boxes)
    assert "is 1.5 m from it" in only(result, "box", 41 / 42 * log(40 / 2) - 2)["reason"]


def test_a_box_that_jumps_off_its_track(audited):
    labels = row(track_id="7")
    labels[9:10] = moved(labels[9:10], 60)  # its neighbours seem off too, by 30 px
    suspect = only(audited(labels, timed=True), "box", log(38) - 2)
    assert (suspect["frame_name"], suspect["other_x1"]) == ("f09", 100)
    assert suspect["reason"].endswith("between its neighbours by only 0.25.")


def test_a_2d_box_that_is_not_where_its_3d_box_is(audited):
    labels = [solid(frame=name) for name in NAMES]
    labels[:1] = moved(labels[:1], (labels[0]["x2"] - labels[0]["x1"]) / 2)
    sigmas = (1 - 1 / 3) / 0.05
    suspect = only(audited(labels), "box", 2.5 * log((4 + sigmas**2) / 8) - 2)
    assert suspect["reason"] == "Its 2D box overlaps the image of its 3D box by only 0.33."


def test_a_label_that_no_run_sees(audited):
    labels, silence = [*row(), flat(THERE, "f07")], log(41)
    suspect = only(audited(labels, row()), "spurious", silence - 2)
    assert suspect["reason"] == "a sees nothing here, and finds 99% of such labels."
    # A label that is alone in its height is held against the rest of its class, not against itself.
    small = audited([*row(), flat((1000, 400, 1030, 430), "f07")], row())
    only(small, "spurious", -log(rate_of_alike(0, 40, traits=1)) - 2)
    only(audited(labels, row(), moved(row())), "spurious", 2 * silence - 2)
    table = audited([*row(), *moved(row()[:1], 30)], row(), min_score=-2).suspects.table
    assert table["reason"][0].startswith("a has no box of its own for it")
    assert "spurious" not in set(audited(labels, row(), moved(labels)).suspects.table["kind"])
    assert audited([*row(), flat((0, 400, 20, 500), "f07")], row()).suspects.table.empty  # a sliver
    # Silence means nothing where the run misses all such labels.
    assert audited([*row(), *row((1000, 440, 1010, 450))], row()).suspects.table.empty


def test_a_label_of_one_frame_and_one_that_is_found_next_door(audited):
    labels = [*row(track_id="1"), flat(THERE, "f07", track_id="2")]
    suspect = only(audited(labels, timed=True), "spurious", log(41) - 2)
    assert suspect["reason"] == "Its track has no other label."
    (reason,) = audited([*row(), flat(THERE, "f07")], timed=True).suspects.table["reason"]
    assert reason == "It has no label in the frame before, nor in the one after."
    flickering = row(names=NAMES[:7] + NAMES[8:])
    result = audited(labels[:-1], flickering, timed=True, min_score=-1.5)
    suspect = only(result, "spurious", log(40) - 3 * 40 / 41 - 2)
    assert "Against: A run finds it in a neighbouring frame." in suspect["reason"]


def test_the_second_label_of_one_object_and_one_of_an_odd_shape(audited):
    labels = [solid(frame="f00"), solid(frame="f00", z=20.3), solid(frame="f00", z=24.5)]
    assert "same space" in only(audited(labels), "spurious", 6 - 2)["reason"]
    odd = audited([*row(), flat((1000, 400, 1010, 500), "f07")])
    assert only(odd, "spurious", 4 / 2 - 2)["reason"] == "It is too narrow for its class."


def test_one_model_twice_is_heard_once(audited):
    def of_one_checkpoint(inputs):
        origin = structs.replace(inputs.predictions.origin, cards=[Card("m", "1234", [])])
        leak = Check("scene_leakage", "fail", "")
        return replace(
            inputs, predictions=replace(inputs.predictions, origin=origin), checks=[leak]
        )

    seeing = [*row(), flat(THERE, "f07")]
    rescored = audited(row(), seeing, [box | {"confidence": 7.0} for box in seeing])
    resized = audited(row(), seeing, moved(seeing), change=of_one_checkpoint)
    for result, why in ((rescored, "100% of the boxes"), (resized, "the same checkpoint")):
        only(result, "missing", log(41 / 2) - FAINTEST - 2)
        assert result.warnings[0].startswith("b is left out: it is the same model as a")
        assert why in result.warnings[0]
    assert "a was trained on some of these scenes" in resized.warnings[-1]
