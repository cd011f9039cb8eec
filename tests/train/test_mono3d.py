import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfeval.core.geometry.boxes import Boxes3D, heading_error_deg
from perfeval.core.geometry.cameras import Cameras, clipped_boxes
from perfeval.core.settings.models import EdgeSettings
from perfeval.inference import mono3d_codec as codec
from tests.train.trainers import tiny_trainer

CAMERA = Cameras.at_origin(np.array([1000.0, 1000, 790, 460]), np.array([1600.0, 900]))
INPUT_PX = np.array([640.0, 360])


def projected(solid, camera):
    return clipped_boxes(solid.center_m, solid.size_m, solid.axes, camera, 0.1)


@given(
    st.floats(-3, 3),
    st.floats(20, 40),
    st.floats(-3.1, 3.1),
    st.floats(0, 400),
    st.floats(0, 400),
    st.booleans(),
    st.sampled_from(["ray", "z"]),
)
def test_targets_decode_to_the_same_box_under_crop_scale_and_flip(
    x, z, yaw, left, right, mirrored, along
):
    from perfeval.train.samples import Warp

    solid = Boxes3D(np.array([[x, 0.7, z]]), np.array([[4.5, 1.9, 1.6]]), np.array([yaw]))
    warp = Warp.onto(np.array([left, left / 2, 1600 - right, 900 - right / 2]), INPUT_PX, mirrored)
    boxes = warp.boxes(projected(solid, CAMERA))
    seen, camera = warp.solids(solid), warp.camera(CAMERA, INPUT_PX)
    assert boxes == pytest.approx(projected(seen, camera))

    outputs = np.nan_to_num(codec.encode(seen, boxes, camera, np.array([True]), 85, along))
    outputs[:, codec.VISIBILITY] = outputs[:, codec.VISIBILITY] * 20 - 10
    decoded, edges = codec.decode(outputs, boxes, camera, EdgeSettings(1, 0.15, 0.5), None, along)
    assert decoded.center_m[0] == pytest.approx([-x if mirrored else x, 0.7, z], abs=1e-6)
    assert decoded.size_m == pytest.approx(solid.size_m)
    assert heading_error_deg(
        np.append(decoded.yaw_rad, edges.yaw_rad), seen.yaw_rad
    ) == pytest.approx(0, abs=1e-5)
    assert edges.confident[0]


def test_an_edges_depths_do_not_depend_on_where_in_the_image_it_is():
    ray_rad = np.array([-0.4, 0, 0.3])
    center_m = np.column_stack([25 * np.sin(ray_rad), [0.7] * 3, 25 * np.cos(ray_rad)])
    solids = Boxes3D(center_m, np.tile([4.5, 1.9, 1.6], (3, 1)), 1 + ray_rad)
    boxes = projected(solids, CAMERA[[0] * 3])
    for along, is_same in (("ray", True), ("z", False)):
        targets = codec.encode(solids, boxes, CAMERA, np.ones(3, bool), 85, along)
        assert (np.ptp(targets[:, codec.POINTS][:, 2::3], axis=0).max() < 1e-9) == is_same


@pytest.mark.parametrize("mirrored", [False, True])
def test_pixels_move_with_their_boxes(mirrored):
    from perfeval.train.samples import Warp

    image = np.zeros((90, 160, 3), np.uint8)
    image[30:50, 40:70] = 255
    warp = Warp.onto(np.array([20.0, 10, 100, 70]), np.array([160.0, 120]), mirrored)
    rows, columns = np.nonzero(warp.image(image, np.array([160.0, 120]))[..., 0] > 127)
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == warp.boxes(
        np.array([[40.0, 30, 70, 50]])
    )[0].tolist()


def test_the_loss_falls_on_one_batch(tmp_path):
    from perfeval.train.batches import collate
    from perfeval.train.learner import Learner
    from perfeval.train.team import Member

    trainer = tiny_trainer(tmp_path)
    settings = trainer.job.config.mono3d
    learner = Learner(trainer.network.train(), settings, Member(*trainer.devices))
    batch = collate([trainer.samples[0], trainer.samples[7]])
    first, *_, last = (learner.step(batch) for _ in range(30))
    for name in ("center", "depth", "axis", "heading", "edge", "visibility", "cls"):
        assert last[name] < 0.8 * first[name], name


def test_a_timm_backbone_keeps_its_features():
    import timm
    import torch
    from perfeval.train.starting_points import starting_network

    ours = starting_network("timm/resnet18.a1_in1k", "init").model[0].m.eval()
    source = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    image = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    mean, spread = (
        torch.tensor(source.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
    )
    ours[1].eps = source.bn1.eps
    # Away from the border, where the two pad with different greys.
    assert torch.allclose(
        ours[:2](image)[..., 2:-2, 2:-2],
        source.bn1(source.conv1((image - mean) / spread))[..., 2:-2, 2:-2],
        atol=1e-3,
    )
    assert torch.equal(ours[7][1].conv2.weight, source.layer4[1].conv2.weight)


@pytest.mark.parametrize("most_steps", [50, 2000])
def test_the_saved_weights_follow_a_short_training_to_its_end(most_steps):
    import torch
    from perfeval.train.mono3d import weight_average

    network = torch.nn.Linear(1, 1)
    average = weight_average(network, most_steps)
    for step in range(1, 3001):
        network.bias.data.fill_(step)
        average.update(network)
    # A ramp's average lags by the span: that many steps, or about 3 % of all.
    assert 3000 - average.ema.bias.item() == pytest.approx(min(most_steps, 90), rel=0.05)


@pytest.mark.parametrize(("stride", "frozen_layers"), [(0, 0), (4, 3), (8, 5), (32, 10)])
def test_layers_up_to_the_frozen_stride_keep_their_weights(tmp_path, stride, frozen_layers):
    import torch
    from perfeval.train.batches import collate
    from perfeval.train.learner import Learner
    from perfeval.train.team import Member

    trainer = tiny_trainer(tmp_path, f"mono3d.frozen_stride={stride}")
    layers = trainer.network.train().model
    kept = [*layers[:10], layers[12], layers[15]]  # the backbone, and the neck at strides 16 and 8

    def weights():
        return [torch.cat([values.flatten() for values in each.parameters()]) for each in kept]

    before = weights()
    learner = Learner(trainer.network, trainer.job.config.mono3d, Member(*trainer.devices))
    learner.step(collate([trainer.samples[0], trainer.samples[7]]))
    same = [torch.equal(old, new) for old, new in zip(before, weights(), strict=True)]
    assert same == [number < frozen_layers for number in range(len(kept))]
