"""nuScenes detection against the devkit, and its draws against scenes that are really repeated."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.nuscenes_data import write_data
from perfeval.api import configured
from perfeval.core.errors import InputError
from perfeval.core.nuscenes_splits import SPLITS, official_scenes
from perfeval.evaluation.benchmarks.nuscenes import BENCHMARK
from perfeval.evaluation.benchmarks.nuscenes_boxes import passes_filters, world_boxes
from perfeval.evaluation.benchmarks.nuscenes_caveats import shared_caveats
from perfeval.evaluation.benchmarks.nuscenes_submission import submission_of
from perfeval.evaluation.resampling import SCENES_ALONE, Resamples
from perfeval.formats.nuscenes.export import write_submission
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.devkit import verify_with_devkit
from perfeval.pipeline.inputs import prepare
from perfeval.store.benchmark_matches import read_benchmark_matches, write_benchmark_matches
from tests.support import SIX_CAMERAS, needs_devkit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def entered(*words):
    return entry_of(prepare(configured(*words)))


def generated(folder, seeds=(0, 1, 2), boxes=70, **more):
    return write_data(Path(folder).absolute(), seeds, [3] * len(seeds), 25, boxes, **more)


def scores_of(entry, weights=None):
    resamples = Resamples.of_scenes(entry.dataset.frames["scene"].nunique())
    if weights is not None:
        resamples = Resamples(np.array(weights, np.uint8).T.copy())
    return BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)


def draws_of(scores, draw=0):
    return {s.key_of(path): f.draws[draw] for s in scores for path, f in s.figures.items()}


def caveats_of(entry):
    return {key: list(map(str, found)) for key, found in BENCHMARK.match(entry).caveats.items()}


def rewrite(words, change):
    path = Path(words[-1].removeprefix("predictions="))
    submission = json.loads(path.read_text())
    for token, boxes in submission["results"].items():
        submission["results"][token] = change(boxes)
    path.write_text(json.dumps(submission))
    return words


def as_a_model(entry):
    """Boxes in the cameras alone, without attributes."""
    return replace(entry, predictions=replace(entry.predictions, world=None))


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("drives"))


@pytest.fixture(scope="module")
def entry(words):
    return entered(*words)


@needs_devkit
def test_the_scene_lists_are_the_devkits():
    from nuscenes.utils.splits import create_splits_scenes

    wanted = {split: sorted(scenes) for split, scenes in create_splits_scenes().items()}
    assert {split: official_scenes(split) for split in SPLITS} == wanted


@pytest.mark.parametrize(("seed", "decimals"), [(3, 12), (7, 1)])
@needs_devkit
def test_random_submissions_score_as_in_the_devkit(seed, decimals):
    entry = entered(*generated("data", (seed, seed + 1), 50, score_decimals=decimals))
    boxes = world_boxes(entry)
    for side in (boxes.labels, boxes.predictions):
        assert (passes_filters(side, boxes.racks) != passes_filters(side, boxes.racks[:0])).any()
        assert 0 < side["vx"].isna().mean() < 1
        assert 0 < side["attribute"].isna().mean() < 1
    line = verify_with_devkit(entry, scores_of(entry))
    assert "on 216 figures of nuscenes, nuscenes_camera_view. It read submission.json." in line


@needs_devkit
def test_no_velocity_no_attribute_and_boxes_without_points():
    def bare(boxes):
        unknown = {"velocity": [np.nan] * 2, "attribute_name": ""}
        return [box | unknown | {"num_pts": n % 3} for n, box in enumerate(boxes)]

    words = rewrite(generated("data", [4]), bare)
    entry = entered(*words)
    scores = scores_of(entry)
    assert "It read submission.json" in verify_with_devkit(entry, scores)
    tree = scores[0].tree
    assert tree["tp_errors"]["vel_err"] is tree["label_tp_errors"]["car"]["attr_err"] is None
    write_submission(Path("again.json"), *submission_of(entry))
    assert scores_of(entered(*words, "predictions=again.json"))[0].tree == tree


def test_a_band_scores_as_if_nothing_lay_outside_it(entry):
    band = scores_of(entry)[1].tree["range_bands"]["20-40m"]
    world, boxes = entry.dataset.world(), world_boxes(entry)
    labels, predictions = (
        side[side["range_m"].between(20, 40, "left")] for side in (boxes.labels, boxes.predictions)
    )
    world = replace(world, boxes=pd.concat([labels, boxes.racks]))
    alone = replace(
        entry,
        dataset=replace(entry.dataset, world=lambda: world),
        predictions=replace(entry.predictions, world=predictions),
    )
    view = scores_of(alone)[1].tree
    aps = {
        k: v for k, v in view["mean_dist_aps"].items() if k not in view["classes_without_labels"]
    }
    assert (band["gt_total"], band["mean_dist_aps"]) == (view["gt_total"], pytest.approx(aps))
    assert 0 < band["mean_ap"] == pytest.approx(np.mean(list(aps.values())))


@pytest.mark.parametrize(("decimals", "tolerance"), [(12, 1e-9), (2, 0.01)])
def test_a_draw_is_the_score_of_repeated_scenes(decimals, tolerance):
    """Copies of a box follow one another. Among equal scores, real ones would take turns."""
    weights = [[1, 1, 1], *[[0, 0, 0]] * SCENES_ALONE, [3, 0, 2]]
    scores = scores_of(entered(*generated("data", score_decimals=decimals)), weights)
    repeated = entered(*generated("repeated", [0, 0, 0, 2, 2], score_decimals=decimals))
    ours, wanted = draws_of(scores, -1), draws_of(scores_of(repeated))
    keys = list(wanted) if decimals == 12 else list(BENCHMARK.headlines)
    assert [ours[key] for key in keys] == pytest.approx(
        [wanted[key] for key in keys], abs=tolerance, nan_ok=True
    )
    assert np.isnan(list(draws_of(scores, 1).values())).all()


def test_stored_matches_give_the_same_scores(entry):
    write_benchmark_matches(Path(), {"nuscenes": BENCHMARK.match(entry).tables})
    stored = BENCHMARK.reduce(read_benchmark_matches(Path())["nuscenes"], Resamples.of_scenes(3))
    assert [score.tree for score in stored] == [score.tree for score in scores_of(entry)]


def test_no_prediction_of_any_class_scores_nothing(entry):
    world = entry.predictions.world.assign(cls_name="ufo")
    entry = replace(entry, predictions=replace(entry.predictions, world=world))
    around, view = (score.tree for score in scores_of(entry))
    assert (around["nd_score"], around["tp_errors"]["trans_err"]) == (0, 1)
    assert view["names_without_class"] == ["ufo"]
    assert caveats_of(entry)["nuscenes"][-1].startswith("nothing is predicted for car, truck")


@needs_devkit
def test_only_the_500_most_confident_boxes_count():
    entry = entered(*write_data(Path("data").absolute(), [1], [1], objects=8, boxes=520))
    assert "only the 500 most confident boxes of a sample count" in caveats_of(entry)["nuscenes"]
    assert "since it refuses submission.json" in verify_with_devkit(entry, scores_of(entry))
    best = entry.predictions.world["confidence"].nlargest(500).sort_index()
    assert world_boxes(entry).predictions["confidence"].tolist() == best.tolist()


@pytest.mark.parametrize(
    ("cameras", "keys"),
    [
        ("data.cameras=[CAM_FRONT,CAM_BACK]", ["nuscenes_camera_view"]),
        (SIX_CAMERAS, ["nuscenes", "nuscenes_camera_view"]),
    ],
)
@needs_devkit
def test_a_models_submission_reads_back_to_the_same_score(cameras, keys):
    words = *generated("data", [1], score_decimals=1), cameras
    entry = as_a_model(entered(*words))
    scores = scores_of(entry)
    assert [score.key for score in scores] == keys
    assert "as perfeval exports them" in verify_with_devkit(entry, scores[:1])
    write_submission(Path("exported.json"), *submission_of(entry))
    again = scores_of(entered(*words, "predictions=exported.json"))[-len(keys) :]
    assert [score.tree for score in again] == [score.tree for score in scores]
    assert scores[0].tree["mean_ap"] > 0.05


@needs_devkit
def test_the_devkit_accepts_an_export_for_a_whole_split(real_data, mini):
    from nuscenes import NuScenes
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval
    from nuscenes.eval.tracking.evaluate import TrackingEval

    entry = entered(*mini, "predictions=ground_truth", "data.scenes=[scene-0103]", "roi=whole")
    boxes, _ = submission_of(entry)
    tokens = entry.dataset.world().ego_positions.index.tolist()  # also those without a box
    write_submission(Path("boxes.json"), boxes, tokens)
    root = str(real_data / "nuscenes-mini-val")
    database, settings = NuScenes("v1.0-mini", root, False), config_factory("detection_cvpr_2019")
    accepted = DetectionEval(database, settings, "boxes.json", "mini_val", "out", False)
    assert len(accepted.pred_boxes.all) > 100

    boxes, _ = submission_of(entry, tracking=True)
    write_submission(Path("tracks.json"), boxes, tokens, tracking=True)
    settings = config_factory("tracking_nips_2019")
    tracks = TrackingEval(settings, "tracks.json", "mini_val", "out", "v1.0-mini", root, False)
    ids = {box.tracking_id for s in tracks.tracks_pred.values() for t in s.values() for box in t}
    assert len(ids) > 10
    assert ids <= set(boxes["track_id"])


def test_an_export_names_what_it_lacks(entry):
    with pytest.raises(InputError, match="needs a track_id"):
        write_submission(Path("tracks.json"), *submission_of(entry, tracking=True), tracking=True)
    flat = replace(entry.predictions, world=None, rows=entry.predictions.rows.assign(yaw=np.nan))
    with pytest.raises(InputError, match="3D boxes"):
        submission_of(replace(entry, predictions=flat))


def test_caveats_tell_the_data_the_split_and_the_cameras(entry):
    assert caveats_of(entry)["nuscenes_camera_view"][:2] == [
        "only boxes in the view of CAM_FRONT count",
        "the data is not nuScenes",
    ]
    boxes = world_boxes(entry)

    def of(scenes, samples):
        names = [f"f{n}" for n in range(samples)]
        frames = pd.DataFrame({"frame_name": names, "sample_token": names})
        dataset = replace(entry.dataset, frames=frames.assign(scene=np.resize(scenes, samples)))
        return list(map(str, shared_caveats(replace(entry, dataset=dataset), boxes)))

    assert of(official_scenes("val"), 6019) == []
    assert of(official_scenes("mini_val"), 81) == ["it is on 81 of the 6,019 samples of val"]
    assert "none of its usual splits" in of(official_scenes("mini_train"), 323)[0]


@needs_devkit
def test_verification_can_fail(monkeypatch):
    entry = entered(*generated("data", [0], boxes=20))
    (score, _) = scores_of(entry)
    nds, speed = score.figures["nd_score",], score.figures["tp_errors", "vel_err"]
    wrong = {
        ("nd_score",): replace(nds, draws=nds.draws + 2e-6),
        ("tp_errors", "vel_err"): replace(speed, draws=speed.draws * np.nan),
    }
    with pytest.raises(InputError, match=r"2 of 108 .* nuscenes/nd_score is .*vel_err is null"):
        verify_with_devkit(entry, [replace(score, figures=score.figures | wrong)])
    with pytest.raises(InputError, match="nothing to verify"):
        verify_with_devkit(entry, [replace(score, key="coco")])
    Path("data/map.png").unlink()
    with pytest.raises(InputError, match=r"the devkit fails on .*map.png does not exist"):
        verify_with_devkit(entry, [score])
    monkeypatch.setitem(sys.modules, "nuscenes", None)
    with pytest.raises(InputError, match=r"pip install -e .*\[devkit\]"):
        verify_with_devkit(entry, [score])
