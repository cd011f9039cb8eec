from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from perfeval import InputError
from perfeval.cli.configs import compose, typed
from perfeval.formats.loading import load_dataset
from tests.evaluation.kitti_entries import NO_3D, line, write_kitti

STILL = "mono3d.zoom=1", "mono3d.shift=0", "mono3d.flip=0", "mono3d.colour=0"
# Frame 1 has 1.5 times the focal length, so the rays of 300, 100, 400, 160 meet it here.
CAMERAS = "700 0 600 0 0 700 180 0 0 0 1 0", "1050 0 640 0 0 1050 200 0 0 0 1 0"
PASTED_BOX = [190, 80, 340, 170]
CAR = line(x=-7, y=-0.6, yaw=0.4)
FIRST_EPOCH, LAST_EPOCH = 2, 4  # the index of frame 0 in them


def samples_of(donors, hosts, *words):
    """Frame 0 is grey with a white car, and frame 1 is black."""
    from perfeval.train.samples import Windows

    write_kitti([(donors, []), (hosts, [])])
    Path("image_2").mkdir(exist_ok=True)
    images = np.zeros((2, 384, 1280, 3), np.uint8)
    images[0], images[0, 100:160, 300:400] = 100, 255
    for number, (image, camera) in enumerate(zip(images, CAMERAS, strict=True)):
        Image.fromarray(image).save(f"image_2/{number:06d}.png")
        Path(f"calib/{number:06d}.txt").write_text(f"P2: {camera}")
    keys = (
        "model=mono3d",
        "data=kitti",
        "data.root=.",
        "roi=whole",
        "imgsz=1280",
        "epochs=2",
        *STILL,
    )
    config = typed("train", compose("train", [*keys, "mono3d.paste=3", *words]))
    dataset = load_dataset(config, "all")
    return Windows(dataset, dataset.taxonomy, config, "ray")


@pytest.mark.parametrize("flip", [0, 1])
def test_an_object_keeps_its_rays_and_its_3d_targets_before_another_camera(flip):
    samples = samples_of([CAR], [], f"mono3d.flip={flip}")
    own, pasted = samples[FIRST_EPOCH], samples[FIRST_EPOCH + 1]
    box = [1280 - 340, 80, 1280 - 190, 170] if flip else PASTED_BOX
    assert pasted.boxes.tolist() == [pytest.approx(box)]
    rows, columns = np.nonzero(pasted.image[..., 0] > 177)
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == box
    assert np.isfinite(own.targets).sum() > 20
    assert pasted.targets == pytest.approx(own.targets, nan_ok=True)
    assert pasted.cls_ids.tolist() == own.cls_ids.tolist()


def test_no_seam_lies_on_the_box():
    row = samples_of([CAR], [])[FIRST_EPOCH + 1].image[120, :, 0].astype(int)
    assert row[188] == 100
    assert row[: 190 - 32].max() == 0
    assert 0 < np.diff(row[:189]).max() < 20


@pytest.mark.parametrize("cls_name", ["Van", "DontCare"])
def test_nothing_is_pasted_over_a_label(cls_name):
    host = line(cls_name, x1=330, x2=420)
    sample = samples_of([CAR], [host])[FIRST_EPOCH + 1]
    assert len(sample.boxes) == (cls_name == "Van")
    assert not sample.image.any()


def test_the_last_epoch_has_the_frames_as_they_are():
    sample = samples_of([CAR], [])[LAST_EPOCH + 1]
    assert not len(sample.boxes)
    assert not sample.image.any()


def test_a_piece_takes_only_whole_objects():
    samples = samples_of([CAR], [], "mono3d.piece_px=[320,192]", "epochs=99")
    boxes = np.concatenate([samples[index].boxes for index in range(3, 120, 2)])
    assert len(boxes)
    assert np.allclose(boxes[:, 2:] - boxes[:, :2], [150, 90])


@pytest.mark.parametrize(("count", "expected"), [(1, 1), (3, 2)])
def test_paste_is_the_most_that_join_a_sample(count, expected):
    samples = samples_of([CAR, line(x1=700, x2=800)], [], f"mono3d.paste={count}")
    assert len(samples[FIRST_EPOCH + 1].boxes) == expected


@pytest.mark.parametrize(("z_m", "expected"), [(5, 0), (60, 1)], ids=["in front", "behind"])
def test_an_object_that_a_large_one_hides_is_not_pasted(z_m, expected):
    truck = line("Truck", x1=0, y1=0, x2=600, y2=380, z=z_m)
    samples = samples_of([CAR, truck, line(x1=700, x2=800)], [])
    assert len(samples[FIRST_EPOCH + 1].boxes) == 1 + expected


@pytest.mark.parametrize(
    "donors",
    [
        [CAR, line(x1=350, x2=450)],
        [line(x1=0, x2=100)],
        [line(**NO_3D)],
        [line("DontCare")],
    ],
    ids=["neighbours", "cut", "2d", "ignored"],
)
def test_labels_of_which_none_can_be_pasted_are_refused(donors):
    with pytest.raises(InputError, match="paste needs 3D labels that stand apart"):
        samples_of(donors, [line("Van", x1=0, x2=50)])
