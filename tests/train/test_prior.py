from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from perfeval import InputError
from perfeval.cli.configs import compose, typed
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.cameras import Cameras, clipped_boxes
from perfeval.core.settings.models import EdgeSettings
from perfeval.formats.loading import chosen_taxonomy, load_dataset
from perfeval.inference import mono3d_codec as codec
from perfeval.inference.mono3d_prior import (
    ClassPrior,
    CropPrior,
    Ground,
    Outlines,
    Prior,
    read_prior,
)
from tests.evaluation.kitti_entries import line, write_kitti
from tests.inference.tiny_models import predictions_of
from tests.support import AWAY, BOX, perfeval, write_tables
from tests.train.trainers import tiny_trainer

CAMERA = Cameras.at_origin(np.array([1000.0, 1000, 800, 450]), np.array([1600.0, 900]))
SIZE_M = np.array([4.0, 1.8, 1.5])
CAR = ClassPrior(4, 1.8, [0, 0, 0, 0, 0], 0.1)


def street(rng, cars=5):
    """Right-hand traffic, 1.6 m below a camera that pitches by 0.01 rad."""
    x_m, z_m = rng.choice([-3.5, 0, 3.5], cars), rng.uniform(15, 50, cars)
    size_m = SIZE_M * rng.normal(1, 0.08, (cars, 1))
    y_m = 1.6 + rng.normal(0, 0.01) * z_m - size_m[:, 2] / 2
    solids = Boxes3D(np.column_stack([x_m, y_m, z_m]), size_m, np.where(x_m < 0, -AWAY, AWAY))
    return solids, clipped_boxes(solids.center_m, size_m, solids.axes, CAMERA[[0] * cars], 0.1)


def fitted(frames):
    from perfeval.train.prior import fit_prior

    rng, tables = np.random.default_rng(0), []
    for number in range(frames):
        solids, boxes = street(rng)
        values = np.column_stack([boxes, solids.center_m, solids.size_m, solids.yaw_rad])
        table = pd.DataFrame(values, columns=[*BOX, *"xyz", "length", "width", "height", "yaw"])
        tables.append(table.assign(frame_name=f"f{number}", cls_name="car"))
    *data, _ = write_tables(pd.concat(tables), tables[0])
    config = typed("train", compose("train", [data[0], f"data.{data[1]}"]))
    dataset = load_dataset(config)
    return fit_prior(dataset, chosen_taxonomy(config, dataset), config)


def test_it_learns_a_planted_street_and_corrects_a_network_that_takes_all_cars_for_equal():
    prior = fitted(400)
    assert prior.ground.mean == pytest.approx([1.6, 0, 0], abs=0.03)
    assert prior.ground.spread[1] == pytest.approx(0.01, rel=0.25)

    rng, errors = np.random.default_rng(1), {"network": [], "prior": []}
    for _ in range(60):
        solids, boxes = street(rng)
        # The same picture: a car of the usual size at another depth.
        scale = SIZE_M[0] / solids.size_m[:, :1]
        taken = Boxes3D(solids.center_m * scale, solids.size_m * scale, solids.yaw_rad)
        outputs = np.nan_to_num(codec.encode(taken, boxes, CAMERA, np.ones(5, bool), 85))
        cues = {"network": None, "prior": CropPrior(prior, np.zeros(5, int), np.ones(5))}
        for name, cue in cues.items():
            found, _ = codec.decode(outputs, boxes, CAMERA, EdgeSettings(), cue)
            errors[name].append(np.abs(found.center_m[:, 2] - solids.center_m[:, 2]).mean())
    assert np.mean(errors["prior"]) < 0.6 * np.mean(errors["network"])


def depths_m(ground, bottoms, scores, cls_ids=None, whole=True):
    """Of points straight ahead that the network and their shape both put at 20 m."""
    count = len(bottoms)
    outlines = Outlines(*np.broadcast_arrays(0.0, bottoms, 0.05, 0.05, whole))
    cls_ids = np.zeros(count, int) if cls_ids is None else np.array(cls_ids)
    crop = CropPrior(Prior([CAR, None], ground), cls_ids, np.array(scores))
    return crop.depths_m(outlines, np.full(count, 20.0), np.zeros(count), np.zeros((count, 3)))


def test_the_ground_by_hand():
    # The foot is 0.2 m below a road 2 m down. 10 % of depth is 0.2 m too, so each gives half.
    flat = Ground([2, 0, 0], [0, 0, 0], 0.2)
    assert depths_m(flat, [0.11], [0.9]) == pytest.approx(20 * np.exp(-0.05))
    assert depths_m(flat, [0.11], [0.9], whole=False) == pytest.approx(20)
    assert depths_m(flat, [0.11], [0.9], cls_ids=[1]) == pytest.approx(20)
    assert len(depths_m(flat, [], [])) == 0
    # A road that may be 0.2 m off takes a third, whether or not the box is sure.
    loose = Ground([2, 0, 0], [0.2, 0, 0], 0.2)
    for score in (0.9, 0.1):
        assert depths_m(loose, [0.11], [score]) == pytest.approx(20 * np.exp(-0.1 / 3))
    # Two such feet show that the road is low: it takes half. An unsure one has no say.
    assert depths_m(loose, [0.11, 0.11], [0.9, 0.9]) == pytest.approx(20 * np.exp(-0.1 / 4))
    assert depths_m(loose, [0.11, 0.11], [0.9, 0.1])[0] == pytest.approx(20 * np.exp(-0.1 / 3))


def test_too_few_labels_are_refused():
    with pytest.raises(InputError, match=r"no class .* has 100 labels"):
        fitted(19)


def test_scored_frames_among_the_priors_labels_are_leakage(capsys):
    for root, train in (("few", "000000"), ("many", "000001")):
        Path(root, "ImageSets").mkdir(parents=True)
        Path(root, "ImageSets/train.txt").write_text(train)
        Path(root, "ImageSets/val.txt").write_text("000001" if root == "few" else "000000")
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(root)
            write_kitti([([line()], []), ([line(z=30)], [])])
    words = "model=mono3d", "init=narrow", "data=kitti", "root=few", "mono3d.prior=many"
    perfeval("train", *words, status=2)
    assert "trained on 1 of the scored scenes: 000001" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("kitti", r"^mono3d.prior: split=train needs \S+train.txt. Name a folder [^.]+\.$"),
        ("demo", "data=demo is generated. Name your data set, or remove the key"),
    ],
)
def test_labels_that_cannot_be_read_get_a_cure_that_applies_to_the_prior(data, message):
    from perfeval.train.prior import prior_labels

    Path("labels/training/label_2").mkdir(parents=True)
    words = ["model=mono3d", f"data={data}", "mono3d.prior=labels"]
    with pytest.raises(InputError, match=message):
        prior_labels(typed("train", compose("train", words)))


def test_a_depth_does_not_depend_on_the_lowest_score_that_is_asked_for():
    from perfeval.inference.models import DEMO_WEIGHTS
    from perfeval.inference.ultralytics.weights import PRIOR_ATTRIBUTE, load_network, save_plain

    network = load_network(DEMO_WEIGHTS / "mono3d.pt")
    prior = Prior([CAR] * len(network.names), Ground([1.5, 0, 0], [0.2, 0.01, 0], 0.1))
    setattr(network, PRIOR_ATTRIBUTE, msgspec.to_builtins(prior))
    save_plain(Path("prior.pt"), network)
    whole = predictions_of("prior.pt").rows
    conf = float(whole["confidence"][whole["confidence"] > 0.25].median()) - 1e-4
    cut = predictions_of("prior.pt", f"conf={conf}", f"threshold_search_conf={conf}").rows
    assert len(cut) > 3
    assert cut["z"].tolist() == pytest.approx(whole["z"][whole["confidence"] >= conf].tolist())


def test_a_checkpoint_carries_its_prior_and_its_votes_in_format_2(tmp_path):
    from perfeval.train.mono3d import Trainer

    from perfeval.inference.ultralytics.traits import traits_of
    from perfeval.inference.ultralytics.weights import PLAIN_KEY, load_network, read_checkpoint

    prior = Prior([CAR], Ground([2, 0, 0], [0.2, 0, 0], 0.2))
    plain = tiny_trainer(tmp_path, "epochs=1", "imgsz=64", "roi=whole")
    job = replace(plain.job, prior=msgspec.to_builtins(prior), training=None)
    Trainer(job, plain.network).fit()
    assert read_checkpoint(job.weights / "best.pt")[PLAIN_KEY] == 2
    traits = traits_of(load_network(job.weights / "best.pt"), None)
    assert read_prior(traits.prior) == prior
    assert traits.votes
    with pytest.raises(InputError, match="Upgrade perfeval"):
        read_prior(job.prior | {"format_version": 2})
