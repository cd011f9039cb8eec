import json
import tarfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.evaluation.benchmarks.coco import BENCHMARK, TWELVE
from perfeval.evaluation.resampling import ALONE, RESAMPLED, Resamples
from perfeval.pipeline.benchmarks import benchmark_scores, entry_of
from perfeval.pipeline.inputs import prepare
from perfeval.store.benchmark_matches import read_benchmark_matches, write_benchmark_matches
from tests.support import BOX, QUICK, flat, write_tables

CLASSES = ["bus", "car", "pedestrian", "truck"]
XYWH = ["x", "y", "w", "h"]


@cache
def config_of(*overrides):
    return configured("data=table", "root=data", "predictions=data/predictions.csv", *overrides)


def entered(labels, predictions, *overrides, frames=None):
    write_tables(labels, predictions, frames)
    return entry_of(prepare(config_of(*overrides)))


def scored(entry, resamples=None):
    resamples = resamples or Resamples.of_scenes(entry.dataset.frames["scene"].nunique())
    (score,) = BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)
    return score


def caveats(entry):
    return [str(caveat) for caveat in BENCHMARK.match(entry).caveats["coco"]]


def twelve(score, draw=0):
    return [score.figures[key,].draws[draw] for key in TWELVE]


def cornered(rows):
    corners = {"x1": rows["x"], "y1": rows["y"], "x2": rows["x"] + rows["w"]}
    return rows.assign(**corners, y2=rows["y"] + rows["h"]).drop(columns=XYWH)


def random_images(seed, image_count=8):
    """On a coarse grid, so that overlaps tie or meet a threshold, and areas a size's edge."""
    rng = np.random.default_rng(seed)
    frames = pd.DataFrame({"frame_name": [f"f{n}" for n in range(image_count)]})
    frames = frames.assign(scene=frames.index // 2, image_id=rng.permutation(image_count) + 1)

    def boxes(count, names, classes):
        places = (rng.integers(0, 8, (count, 2)) * 8 + 100.1).round(1)
        sides = rng.choice([16, 32, 40, 64, 96, 128], (count, 1)) + rng.choice([0, 8], (count, 2))
        return pd.DataFrame(np.hstack([places, sides]), columns=XYWH).assign(
            frame_name=rng.choice(names, count), cls_name=rng.choice(classes, count)
        )

    labels = boxes(90, frames["frame_name"][1:], CLASSES).drop_duplicates()
    labels = labels.assign(
        area=labels["w"] * labels["h"] * rng.choice([1, 0.6], len(labels)),
        iscrowd=((rng.random(len(labels)) < 0.15) | (labels["cls_name"] == "truck")).astype(int),
    )
    near = labels[labels["cls_name"] != "bus"].sample(120, replace=True, random_state=seed)
    near = near.drop(columns=["area", "iscrowd"])
    near[XYWH] = (near[XYWH] + rng.choice([-4, 0, 0, 4], (len(near), 4))).round(1)
    parts = near, boxes(60, frames["frame_name"][:-1], CLASSES[1:]), boxes(130, ["f1"], ["car"])
    found = pd.concat(parts, ignore_index=True)
    found = found.assign(confidence=rng.uniform(0, 1, len(found)).round(1)).drop_duplicates()
    return frames, labels, found.sample(frac=1, random_state=seed).reset_index(drop=True)


def by_pycocotools(frames, labels, found):
    """The twelve, and each class's AP."""
    image_ids = dict(zip(frames["frame_name"], frames["image_id"], strict=True))

    def listed(rows):
        return [
            {
                **row,
                "id": n,
                "image_id": image_ids[row["frame_name"]],
                "category_id": CLASSES.index(row["cls_name"]),
                "bbox": [row[name] for name in XYWH],
                "score": row.get("confidence"),
            }
            for n, row in enumerate(rows.to_dict("records"), 1)
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image_id} for image_id in image_ids.values()],
        "categories": [{"id": n} for n in range(len(CLASSES))],
        "annotations": listed(labels),
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(listed(found)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    by_class = evaluation.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    class_aps = {name: ap for name, ap in zip(CLASSES, by_class, strict=True) if ap >= 0}
    return np.where(evaluation.stats < 0, np.nan, evaluation.stats), class_aps


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_pycocotools_with_crowds_areas_caps_and_ties(seed):
    frames, labels, found = random_images(seed)
    if seed == 0:  # some sizes then have no label
        labels = labels[labels["area"] < 32**2]
    if seed == 1:  # the names then order the images
        frames["image_id"] = frames.index
    given = frames.drop(columns="image_id") if seed == 1 else frames
    score = scored(entered(cornered(labels), cornered(found), frames=given))
    expected, class_aps = by_pycocotools(frames, labels, found)
    assert np.isnan(expected).any() == (seed == 0)
    np.testing.assert_allclose(twelve(score), expected, rtol=0, atol=1e-12)
    assert score.tree["class_AP"] == pytest.approx(class_aps, abs=1e-12)


def test_a_resample_is_the_score_of_really_repeated_scenes():
    frames, labels, found = random_images(7)
    resamples = Resamples.of_scenes(4, 3)
    score = scored(entered(cornered(labels), cornered(found), frames=frames), resamples)
    # Equal scores keep their observed order, so that the copies of a detection follow each other.
    ranked = found.merge(frames).sort_values(["confidence", "image_id"], ascending=[False, True])
    found = ranked[found.columns].assign(confidence=np.linspace(1, 0, len(found)))
    for draw in range(RESAMPLED.start, RESAMPLED.start + 3):
        repeats = resamples.weights[frames["scene"], draw]
        copies = frames.loc[frames.index.repeat(repeats), ["frame_name"]].reset_index(drop=True)
        copies = copies.assign(image_id=copies.index)
        repeated = (
            rows.assign(frame_name=rows["image_id"])
            for rows in (copies, labels.merge(copies), found.merge(copies))
        )
        assert repeats.max() > 1
        np.testing.assert_allclose(twelve(score, draw), by_pycocotools(*repeated)[0], atol=1e-12)
    assert np.isnan(twelve(score, ALONE.stop - 1)).all()  # it holds no scene


def test_without_cocos_columns_what_is_ignored_is_a_crowd():
    labels = [
        flat((0, 0, 20, 20)),
        flat((100, 0, 200, 100), difficulty=3),
        flat((300, 0, 400, 100), cls="DontCare", ignored_region=True),
        flat((500, 0, 600, 100), cls="bus"),
    ]
    found = [
        flat((110, 10, 130, 30), confidence=0.9),
        flat((140, 10, 160, 30), confidence=0.8),
        flat((310, 10, 330, 30), confidence=0.7),
        flat((0, 0, 20, 20), confidence=0.6),
        flat((110, 10, 130, 30), cls="bus", confidence=0.9),  # a car's crowd does not excuse it
        flat((310, 10, 330, 30), cls="bus", confidence=0.8),
        flat((500, 0, 600, 100), cls="bus", confidence=0.7),
    ]
    tree = scored(entered(labels, found, "ignore.max_difficulty=2")).tree
    assert tree["class_AP"] == {"bus": pytest.approx(0.5), "car": pytest.approx(1)}
    assert [tree[key] for key in ("APs", "APm", "APl", "AR1", "AR10")] == [1, None, 1, 0, 1]

    # With the column, the hard car counts: half the cars are found, by the third box that counts.
    told = [{**label, "iscrowd": 0} for label in labels]
    tree = scored(entered(told, found, "ignore.max_difficulty=2")).tree
    assert tree["class_AP"]["car"] == pytest.approx(51 / 101 / 3)


def test_only_crowds_give_null_and_no_detections_give_zero():
    entry = entered([flat(iscrowd=1)], [flat()])
    assert scored(entry).tree == dict.fromkeys(TWELVE)

    entry = entered([flat()], [flat()])
    nothing = replace(entry.predictions, rows=entry.predictions.rows[:0])
    entry = replace(entry, predictions=nothing)
    assert [scored(entry).tree[key] for key in ("AP", "APs", "APl", "AR1")] == [0, None, 0, 0]
    assert "nothing is predicted for car" in caveats(entry)


def test_a_models_rows_of_the_whole_image_count_and_a_window_is_told():
    found = [flat(roi="roi0", confidence=0.1), flat((0, 0, 200, 200), roi="roi1")]
    entry = entered([flat()], found)
    assert (scored(entry).tree["AP"], caveats(entry)) == (
        1,
        ["the data does not have its 80 classes"],
    )
    assert "window" in caveats(entered([flat()], found, "roi.roi0.scale=0.5"))[-1]


def test_cocos_own_split_has_no_caveat_and_a_part_has():
    names = ["person", *(f"thing {n}" for n in range(78)), "toothbrush"]
    labels = [flat(cls=name, area=100, iscrowd=0) for name in names]
    found = [flat(cls=name) for name in names]
    entry = entered(labels, found, frames={"frame_name": [f"f{n}" for n in range(5000)]})
    assert caveats(entry) == []
    objects, frames = entry.dataset.objects.drop(columns="area"), entry.dataset.frames[:10]
    assert caveats(
        replace(entry, dataset=replace(entry.dataset, frames=frames, objects=objects))
    ) == [
        "these 10 frames are none of its usual splits (val2017, val2014)",
        "the labels lack area",
    ]
    assert "exact copies of a box count once" in caveats(entered(labels, found * 2))


@pytest.mark.parametrize("column", [{"area": "downtown"}, {"area": -1}, {"iscrowd": 2}])
def test_a_column_that_is_not_cocos_is_named(column):
    entry = entered([flat(**column)], [flat()], "benchmarks=[coco]")
    with pytest.raises(InputError, match=f"labels' column {next(iter(column))}, which has"):
        benchmark_scores(entry, entry.config, Resamples.of_scenes(1))


def test_it_appears_by_itself_on_labels_with_iscrowd_and_its_stored_tables_give_it_again():
    frames, labels, found = random_images(8, image_count=12)
    words = write_tables(cornered(labels), cornered(found), frames)
    result = analyze(*words, *QUICK, "conf=0.9", "ignore.unmapped=true")
    summary, (expected, _) = result.summary, by_pycocotools(frames, labels, found)
    assert [summary["coco"][key] for key in TWELVE] == pytest.approx(expected, abs=1e-12)
    interval = summary["benchmarks"]["coco"]["intervals"]["AP"]
    assert interval["low"] < summary["coco"]["AP"] < interval["high"]
    entry = entered(cornered(labels), cornered(found), frames=frames)
    write_benchmark_matches(Path("out"), {"coco": BENCHMARK.match(entry).tables})
    (again,) = BENCHMARK.reduce(read_benchmark_matches(Path("out"))["coco"], Resamples.of_scenes(6))
    assert twelve(again) == pytest.approx(expected, abs=1e-12)
    assert not BENCHMARK.is_for(entered([flat()], [flat()]).dataset)


def unpacked(archive, *names):
    with tarfile.open(archive) as opened:
        return [json.load(opened.extractfile(name)) for name in names]


def assert_as_published(score, real_data, name):
    expected = json.loads(Path(real_data, "expected-benchmarks.json").read_text())[name]["coco"]
    assert {key: score.tree[key] for key in TWELVE} == pytest.approx(expected, abs=1e-9)


def test_cocos_own_labels(real_data):
    stem = "coco/instances_val2014"
    truth, results = unpacked(
        real_data / "coco.tar.xz", f"{stem}_100.json", f"{stem}_fakebbox100_results.json"
    )
    frames = pd.DataFrame(truth["images"]).rename(columns={"file_name": "frame_name"})
    names = {category["id"]: category["name"] for category in truth["categories"]}

    def table(entries, columns):
        rows = pd.DataFrame(entries).rename(columns={"score": "confidence"})
        boxes = cornered(pd.DataFrame(rows["bbox"].tolist(), columns=XYWH))
        return boxes.join(rows[columns]).assign(
            frame_name=rows["image_id"].map(frames.set_index("id")["frame_name"]),
            cls_name=rows["category_id"].map(names),
        )

    labels, found = table(truth["annotations"], ["area", "iscrowd"]), table(results, ["confidence"])
    entry = entered(labels, found, frames=frames[["frame_name", "width", "height"]])
    assert_as_published(scored(entry), real_data, "coco")


def test_a_real_detector_on_a_video_of_bdd100k(real_data):
    truth, results = unpacked(
        real_data / "bdd100k/labels.tar.xz",
        *(f"bdd100k/video/{name}.json" for name in ("track_sample_anns", "bbox_predictions")),
    )

    def table(frames, more):
        rows = pd.DataFrame(
            {"frame_name": frame["name"], "cls_name": box["category"], **box["box2d"], **more(box)}
            for frame in frames
            for box in frame["labels"]
        )
        rows[BOX[2:]] += 1  # Scalabel's last pixel belongs to the box
        return rows

    labels = table(truth, lambda box: {"iscrowd": box["attributes"]["crowd"]})
    found = table(results, lambda box: {"confidence": box["score"]})
    frames = {"frame_name": [frame["name"] for frame in truth], "width": 1280, "height": 720}
    assert_as_published(scored(entered(labels, found, frames=frames)), real_data, "bdd100k-video")
