from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfeval.core.geometry.boxes import Boxes3D, axis_error_deg
from perfeval.core.geometry.cameras import Cameras, clipped_boxes, corner_boxes
from perfeval.core.geometry.edges import bottom_edge_points_m, select_edges
from perfeval.core.geometry.faces import IS_SIDE_FACE, visible_faces
from perfeval.core.geometry.windows import iou_matrix, scaled_windows
from perfeval.core.settings.models import EdgeSettings
from perfeval.core.tables import FRAMES, cameras_of, conform

CAMERA = Cameras.at_origin(np.array([1000.0, 1000, 800, 450]), np.array([1600.0, 900]))
LIMITS = EdgeSettings(16, 0.15, 0.5)


def box(x, z, yaw, size=(4, 2, 1.5), y=0.75):
    return Boxes3D(np.array([[x, y, z]], float), np.array([size], float), np.array([yaw], float))


def test_cameras_project_as_opencv_does_and_back():
    rng = np.random.default_rng(0)
    turns = rng.normal(size=(2, 3))
    cameras = Cameras(
        np.array([[1000.0, 900, 800, 450], [700, 720, 600, 180]]),
        np.array([[1600.0, 900], [1242, 375]]),
        rng.normal(size=(2, 3)),
        np.array([cv2.Rodrigues(turn)[0] for turn in turns]),
    )
    points_m = rng.uniform([-5, -2, 3], [5, 2, 40], (2, 7, 3))
    pixels = cameras.project(points_m)
    assert cameras.unproject(pixels, points_m[..., 2]) == pytest.approx(points_m)
    for row, turn in enumerate(turns):
        camera = cameras[[row]]
        world_m = camera.into_world(points_m[row])
        origin_m = camera.from_world(np.zeros((1, 3)))
        theirs, _ = cv2.projectPoints(world_m, -turn, origin_m, camera.matrices[0], None)
        assert pixels[row] == pytest.approx(theirs[:, 0])
        assert camera.project(camera.from_world(world_m)) == pytest.approx(theirs[:, 0])


def test_a_camera_knows_its_windows_and_its_sides():
    window = np.array([[400.0, 225, 1300, 675]])
    assert CAMERA.side_slopes(window).tolist() == [[-0.4, 0.5]]
    crop = CAMERA.cropped(window)
    assert crop.project(np.array([[0.0, 0, 5]])).tolist() == [[400, 225]]
    points_m = np.array([[-4.0, 99, 10], [-4.1, 0, 10], [4.9, 0, 10], [5, 0, 10], [0, 0, -10]])
    assert crop.between_sides(points_m).tolist() == [True, False, True, False, False]


def test_a_line_ends_where_it_leaves_the_view():
    starts_m = np.array([[[0.0, 0, 10], [0, 0, -1]]])
    ends_m = np.array([[[20.0, 0, 10], [1, 0, -9]]])
    lines = CAMERA.visible_lines(starts_m, ends_m, 0.1)
    assert lines == pytest.approx(np.array([[[800, 450], [1600, 450]]]))


def test_a_frame_may_lack_calibration_and_pose():
    cameras = cameras_of(conform(pd.DataFrame({"width": [640], "height": [480]}), FRAMES))
    assert not cameras.calibrated[0]
    assert not cameras.posed[0]
    assert cameras.with_guessed_calibration().intrinsics.tolist() == [[640, 640, 320, 240]]


def test_a_bus_across_the_camera_plane_keeps_its_visible_part():
    # From z = -4 to 8, x = 3 to 5, y = -1.5 to 1.5. Its near side leaves the image at z = 3.75.
    bus = box(4, 2, -np.pi / 2, (12, 2, 3), y=0)
    found = clipped_boxes(bus.center_m, bus.size_m, bus.axes, CAMERA, 0.1)
    assert found[0] == pytest.approx([800 + 3000 / 8, 450 - 1500 / 3.75, 1600, 450 + 1500 / 3.75])
    assert np.isnan(corner_boxes(bus.corners_m, CAMERA, 0.1)).all()


@pytest.mark.parametrize(
    ("x", "faces"),
    [(0, [0, 1, 0, 0]), (2.7, [0, 1, 0, 0]), (2.8, [0, 1, 1, 0]), (-5, [0, 1, 0, 1])],
)
def test_a_side_shows_from_five_degrees(x, faces):
    # The side's centre is at x - 1, and 20 m * tan(5 degrees) is 1.75 m.
    assert visible_faces(box(x, 20, -np.pi / 2), 85)[0].tolist() == faces


def test_windows_round_halves_to_even_and_stay_inside():
    sizes = np.array([[1242.0, 375], [1600, 900]])
    centres = np.array([[609.0, 172.5], [1500, np.nan]])
    assert scaled_windows(sizes, centres, 0.5).tolist() == [
        [298, 78, 919, 266],
        [800, 225, 1600, 675],
    ]


def test_iou():
    boxes = np.array([[0.0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 5, 5]])
    assert iou_matrix(boxes[:1], boxes)[0] == pytest.approx([1, 1 / 3, 0])


def edges_of(solid, direct_yaw, bend_m=0.0, stretch=1.0, end_turn_rad=0.0):
    points_m = bottom_edge_points_m(replace(solid, size_m=solid.size_m * stretch), 5)
    turned = replace(solid, yaw_rad=solid.yaw_rad + end_turn_rad)
    if end_turn_rad:
        points_m[:, ~IS_SIDE_FACE] = bottom_edge_points_m(turned, 5)[:, ~IS_SIDE_FACE]
    points_m[:, :, 2, [0, 2]] += bend_m
    points = np.concatenate([CAMERA.project(points_m), points_m[..., 2:]], axis=3)
    visible = visible_faces(solid, 85).astype(float)
    direct = replace(solid, yaw_rad=np.array([direct_yaw]))
    return select_edges(points, visible, IS_SIDE_FACE, direct, CAMERA, LIMITS)


@pytest.mark.parametrize(
    ("fault", "confident"),
    [
        ({"stretch": 0.92}, True),
        ({"stretch": 0.88}, False),
        ({"stretch": 1.12}, False),
        ({"end_turn_rad": np.radians(9)}, True),
        ({"end_turn_rad": np.radians(-11)}, False),
    ],
)
def test_an_edge_that_does_not_fit_its_box_is_not_confident(fault, confident):
    found = edges_of(box(0, 20, 0.7), 0.7, **fault)
    assert found.confident[0] == confident
    assert found.yaw_rad[0] == pytest.approx(0.7)


@given(st.floats(-6, 6), st.floats(15, 40), st.floats(-3.1, 3.1))
def test_exact_edge_points_give_exact_yaw_and_length(x, z, yaw):
    found = edges_of(box(x, z, yaw), yaw + 0.4)
    assert found.confident[0]
    assert found.yaw_rad[0] == pytest.approx(yaw, abs=1e-6)
    assert np.isnan(found.length_m[0]) or found.length_m[0] == pytest.approx(4)


def test_a_side_gives_the_length_and_an_end_does_not():
    assert edges_of(box(0, 20, 0), 0).length_m[0] == pytest.approx(4)
    assert np.isnan(edges_of(box(0, 20, np.pi / 2), 1).length_m[0])


@pytest.mark.parametrize(
    ("solid", "bend_m"),
    [(box(0, 130, np.pi / 2), 0), (box(0, 5, 0, y=2), 0), (box(0, 20, 0), 0.5)],
    ids=["short", "below the window", "bent"],
)
def test_a_poor_edge_is_not_confident_but_still_has_a_yaw(solid, bend_m):
    found = edges_of(solid, solid.yaw_rad[0], bend_m)
    assert not found.confident[0]
    assert axis_error_deg(found.yaw_rad, solid.yaw_rad)[0] < 5
