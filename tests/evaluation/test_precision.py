"""AP and what errors cost, against pycocotools, Ultralytics and hotcoco."""

import numpy as np
import pandas as pd
import pytest

from perfeval import analyze
from perfeval.evaluation.curves import _peak, _smoothed
from perfeval.evaluation.precision import TRUE, unpacked_verdicts
from tests.support import BOX, TINY_DEMO, flat, overall, score

CLASSES = ["bus", "car", "person"]


def random_case(seed, ties=True, ignored=True):
    """Crowded frames, some without labels and some without detections."""
    rng = np.random.default_rng(seed)

    def boxes(count, frames):
        corner = rng.uniform(100, 400, (count, 2))
        table = pd.DataFrame(
            np.hstack([corner, corner + rng.uniform(30, 150, (count, 2))]), columns=BOX
        )
        return table.assign(
            frame_name=[f"f{n}" for n in rng.choice(frames, count)],
            cls_name=rng.choice(CLASSES, count),
        )

    labels = boxes(70, range(8)).assign(difficulty=rng.choice([0, 3], 70, p=[0.85, 0.15]) * ignored)
    labels["ignored_region"] = (rng.random(70) < 0.08) & ignored
    near = labels.sample(120, replace=True, random_state=seed).query("frame_name != 'f0'")
    near[BOX] += rng.normal(0, 7, (len(near), 4)).clip(-14, 14)
    near["cls_name"] = near["cls_name"].where(rng.random(len(near)) < 0.85, "car")
    found = pd.concat([near[[*BOX, "frame_name", "cls_name"]], boxes(60, range(1, 10))])
    return labels, found.assign(confidence=rng.random(len(found)).round(1 if ties else 9))


def as_coco(labels, found):
    def entry(row, cls):
        box = [row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1]
        return {
            "image_id": int(row.frame_name[1:]),
            "category_id": CLASSES.index(cls) + 1,
            "bbox": box,
            "area": box[2] * box[3],
        }

    annotations = [
        entry(row, cls) | {"iscrowd": int(row.ignored_region or row.difficulty > 2)}
        for row in labels.itertuples()
        for cls in (CLASSES if row.ignored_region else [row.cls_name])
    ]
    truth = {
        "images": [{"id": n, "width": 1600, "height": 900} for n in range(10)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(CLASSES, 1)],
        "annotations": [box | {"id": n} for n, box in enumerate(annotations, 1)],
    }
    return truth, [
        entry(row, row.cls_name) | {"score": row.confidence}
        for row in found.sort_values(BOX).itertuples()
    ]


@pytest.mark.parametrize("seed", range(8))
def test_ap_equals_pycocotools(seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels, found = random_case(seed)
    truth = COCO()
    truth.dataset, results = as_coco(labels, found)
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.params.maxDets = [10_000]
    reference.evaluate()
    reference.accumulate()
    wanted = reference.eval["precision"][..., 0, 0].mean(axis=1)
    result = score(labels, found, "ignore.max_difficulty=2", "roi=whole")
    assert result.table("class_metrics")["map50"].to_numpy() == pytest.approx(wanted[0], abs=1e-9)
    assert result.table("class_metrics")["map50_95"].to_numpy() == pytest.approx(
        wanted.mean(axis=0), abs=1e-9
    )
    assert overall(result)["map50_95_2d"] == pytest.approx(wanted.mean(), abs=1e-9)


def test_the_ultralytics_integral_and_smoothing_equal_its_own():
    import perfeval.inference.ultralytics  # noqa: F401

    # isort: split
    from ultralytics.utils.metrics import ap_per_class, smooth

    result = score(*random_case(1, ties=False, ignored=False), "roi=whole")
    outcomes = result._analysis.views["roi0"].outcomes
    detections = outcomes.detections
    verdicts = unpacked_verdicts(detections["ap_verdicts"].to_numpy(), outcomes.protocol.criteria)
    hits, classes = verdicts.T == TRUE, outcomes.labels["cls_id"].to_numpy()
    ap = ap_per_class(
        hits, detections["confidence"].to_numpy(), detections["cls_id"].to_numpy(), classes
    )[5]
    assert overall(result)["map50_ultralytics"] == pytest.approx(ap[:, 0].mean(), abs=1e-9)
    f1 = outcomes.curves.f1.mean(axis=0)
    assert _smoothed(f1) == pytest.approx(smooth(f1, 0.1))


@pytest.mark.parametrize("seed", range(3))
def test_error_costs_equal_hotcocos(seed):
    import hotcoco

    labels, found = random_case(seed, ties=False, ignored=False)
    content, results = as_coco(labels, found)
    truth = hotcoco.COCO(content)
    reference = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
    reference.evaluate()
    theirs = reference.tide_errors()
    names = {
        "class": "Cls",
        "localisation": "Loc",
        "both": "Both",
        "duplicate": "Dupe",
        "background": "Bkg",
        "missed": "Miss",
    }
    costs = (
        score(labels, found, "roi=whole")
        .table("error_costs")
        .query("cls_name.isna()")
        .set_index("error_kind")
    )
    assert costs["count"].to_dict() == {
        ours: theirs["counts"][name] for ours, name in names.items()
    }
    assert costs["ap50_cost"].to_dict() == pytest.approx(
        {ours: theirs["delta_ap"][name] for ours, name in names.items()}, abs=1e-9
    )


def test_the_integrals_by_hand():
    # Right, wrong, right, of three labels: precision 1 up to recall 1/3, then 2/3 up to 2/3.
    labels = [flat(frame=name) for name in "abc"]
    found = [
        flat(frame="a", confidence=9),
        flat((0, 0, 9, 9), "a", confidence=2),
        flat(frame="b", confidence=-3),
    ]
    figures = overall(score(labels, found))
    assert figures["map50_2d"] == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert figures["map50_voc"] == pytest.approx((1 + 2 / 3) / 3)
    # The scores are logits. F1 is 2/3 at the lowest, 0.4 up to 2, and 0.5 from there.
    assert figures["recommended_confidence_2d"] == -3
    assert (figures["pred_total"], figures["pred_total_at_conf"]) == (3, 2)
    assert (figures["f1_2d"], figures["f1_2d_at_conf"]) == pytest.approx((2 / 3, 0.4))


def test_labels_score_one_against_themselves():
    result = analyze(*TINY_DEMO, "predictions=ground_truth")
    for roi in ("roi0", "roi1"):
        figures = overall(result, roi)
        assert [figures[key] for key in ("map50_2d", "map50_95_2d", "f1_2d", "f1_2d_at_conf")] == [
            1
        ] * 4
        assert figures["map50_ultralytics"] == pytest.approx(0.995)
        assert figures["yaw_mae_deg"] == figures["center_error_mae_m"] == 0


@pytest.mark.parametrize("plateau", [0.1, 0.3, 1 / 3, 0.7])
def test_of_equal_peaks_of_f1_the_first_is_recommended(plateau):
    """Every window of 101 steps that holds the whole bump has the same mean."""
    f1 = np.full(1000, plateau)
    f1[500:510] += np.linspace(0.01, 0.2, 10)
    assert _peak(f1) == 509 - 50
