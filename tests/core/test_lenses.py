from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from perfeval.core.geometry.boxes import BOX_EDGES, Boxes3D, corners_of
from perfeval.core.geometry.cameras import Cameras, clipped_boxes, corner_boxes, cut_boxes
from perfeval.core.geometry.lenses import Lens

IMAGE_PX = np.array([1280.0, 960])
WIDE, NARROW = (330.0, 335, 645, 470), (900.0, 910, 630, 490)
FISHEYE = Lens(True, 0.05, -0.02, 0.004, -0.0004)
BARREL = Lens(False, -0.28, 0.09, -0.01, 0, 0.002, -0.001)
TURNING = Lens(False, -0.4)  # at x / z = 0.913, which is inside the image
RIGS = {
    "fisheye": (FISHEYE, WIDE),
    "circular": (Lens(True, image_circle_deg=190), (300.0, 300, 640, 480)),
    "barrel": (BARREL, NARROW),
    "rational": (Lens(False, 0.3, 0.05, 0.2, 0.1, -0.003, 0.004, 0.02, 0.01), NARROW),
    "turning": (TURNING, NARROW),
}
rigs = pytest.mark.parametrize(("lens", "intrinsics"), RIGS.values(), ids=RIGS)


def camera_with(lens, intrinsics, count=1):
    camera = Cameras.at_origin(np.array(intrinsics), IMAGE_PX)
    return replace(camera, lenses=np.array([astuple(lens)], float))[[0] * count]


def by_opencv(points, lens, intrinsics):
    fx, fy, cx, cy = intrinsics
    matrix, zero = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.zeros(3)
    flat = np.ascontiguousarray(points).reshape(-1, 1, 3)
    if lens.is_fisheye:
        terms = np.array([lens.k1, lens.k2, lens.k3, lens.k4])
        pixels = cv2.fisheye.projectPoints(flat, zero, zero, matrix, terms)[0]
    else:
        terms = np.array([lens.k1, lens.k2, lens.p1, lens.p2, lens.k3, lens.k4, lens.k5, lens.k6])
        pixels = cv2.projectPoints(flat, zero, zero, matrix, terms)[0]
    return pixels.reshape(*points.shape[:-1], 2)


def rays_at(angle_rad, azimuth_rad):
    aside = np.sin(angle_rad)
    parts = aside * np.cos(azimuth_rad), aside * np.sin(azimuth_rad), np.cos(angle_rad)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def by_formula(rays, lens, intrinsics):
    """A fisheye's polynomial also holds beyond 90 degrees, where OpenCV does not go."""
    if not lens.is_fisheye:
        return by_opencv(rays, lens, intrinsics)
    aside = np.hypot(rays[..., :1], rays[..., 1:2])
    angle = np.arctan2(aside, rays[..., 2:])
    radius = angle * np.polyval([lens.k4, lens.k3, lens.k2, lens.k1, 1], angle**2)
    return rays[..., :2] / aside * radius * intrinsics[:2] + intrinsics[2:]


def random_boxes(seed, count, reach_m):
    rng = np.random.default_rng(seed)
    center_m = rng.uniform([-1, -0.5, -0.4], [1, 0.5, 1], (count, 3)) * reach_m
    return center_m, rng.uniform(0.8, 6, (count, 3)), Rotation.random(count, rng).as_matrix()


@rigs
def test_points_land_where_opencv_puts_them_and_come_back(lens, intrinsics):
    rng = np.random.default_rng(0)
    angle_rad = rng.uniform(0, 0.98 * min(lens.reach_rad, 1.5 if lens.is_fisheye else 1), 500)
    points_m = rays_at(angle_rad, rng.uniform(0, 7, 500)) * rng.uniform(1, 50, (500, 1))
    camera = camera_with(lens, intrinsics)
    pixels = camera.project(points_m)
    assert pixels == pytest.approx(by_opencv(points_m, lens, intrinsics), abs=1e-7)
    assert camera.unproject(pixels, points_m[:, 2]) == pytest.approx(points_m, abs=1e-6)
    assert camera.project(np.array([[0.0, 0, 5]]))[0] == pytest.approx(intrinsics[2:])


def test_a_fisheye_sees_behind_itself():
    camera = camera_with(FISHEYE, WIDE)
    rays = rays_at(np.radians([89.0, 90, 95, 104]), np.array([0, 0.1, 3, 3.3]))
    pixels = camera.project(rays * 7)
    assert pixels == pytest.approx(by_formula(rays, FISHEYE, WIDE))
    assert ((pixels > 0) & (pixels < IMAGE_PX)).all()
    assert camera.rays(pixels) == pytest.approx(rays, abs=1e-9)
    assert camera.unproject(pixels[2:], rays[2:, 2] * 7) == pytest.approx(rays[2:] * 7)
    assert np.isnan(camera.unproject(pixels[2:], np.ones(2))).all()


@pytest.mark.parametrize(
    ("lens", "reach_deg", "folded_deg"),
    [
        (TURNING, np.degrees(np.arctan(1 / np.sqrt(3 * 0.4))), 56),
        (Lens(False, p2=0.05), np.degrees(np.arctan(1 / (6 * 0.05))), 81),
        (Lens(True, -0.2), np.degrees(1 / np.sqrt(3 * 0.2)), 88),
        (Lens(True, image_circle_deg=190), 95, 110),
        (BARREL, None, 170),
    ],
)
def test_nothing_folds_back_into_the_image(lens, reach_deg, folded_deg):
    ray = rays_at(np.radians([folded_deg]), np.pi)
    intrinsics = WIDE if lens.is_fisheye else NARROW
    folded = by_opencv(ray, lens, intrinsics)
    assert ((folded > 0) & (folded < IMAGE_PX)).all()
    camera = camera_with(lens, intrinsics)
    assert np.isnan(camera.project(ray)).all()
    small = ray * 40, np.full((1, 3), 0.5), np.eye(3)[None]
    assert np.isnan(clipped_boxes(*small, camera, 0.1)).all()
    assert np.isnan(corner_boxes(corners_of(*small), camera, 0.1)).all()
    if reach_deg:
        assert np.degrees(lens.reach_rad) == pytest.approx(reach_deg, abs=0.1)


def test_a_pixel_that_the_lens_does_not_light_has_no_ray():
    rays = camera_with(TURNING, NARROW).rays(np.array([(0.0, 0), (630, 100)]))
    assert np.isnan(rays).all(axis=1).tolist() == [True, False]


@rigs
def test_a_box_in_view_is_bounded_by_its_curved_edges(lens, intrinsics):
    center_m, size_m, axes = random_boxes(1, 120, 7 if lens.is_fisheye else 20)
    corners_m = corners_of(center_m, size_m, axes)
    ends_m = corners_m[:, BOX_EDGES[:, 0]], corners_m[:, BOX_EDGES[:, 1]]
    points_m = np.linspace(*ends_m, 120, axis=2).reshape(len(corners_m), -1, 3)
    pixels = by_formula(points_m, lens, intrinsics)
    range_m = np.linalg.norm(points_m, axis=2)
    whole = (np.arccos(points_m[..., 2] / range_m) < lens.reach_rad) & (range_m > 2)
    whole = (whole & ((pixels > 0) & (pixels < IMAGE_PX)).all(axis=2)).all(axis=1)
    assert whole.sum() >= 5
    expected = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])[whole]
    camera = camera_with(lens, intrinsics)
    clipped = clipped_boxes(center_m, size_m, axes, camera, 0.1)
    assert clipped[whole] == pytest.approx(expected, abs=0.06)
    assert corner_boxes(corners_m, camera, 0.1)[whole] == pytest.approx(expected, abs=0.06)
    if lens.is_fisheye:
        at_corners = camera.project(corners_m[whole])
        assert (expected[:, 2:] - at_corners.max(axis=1)).max() > 3


@rigs
def test_a_cut_box_is_bounded_by_the_rays_that_hit_it(lens, intrinsics):
    """Around the camera too, and with a near plane that is far enough to matter."""
    near_m, camera = 1.5, camera_with(lens, intrinsics)
    widest_rad = min(lens.reach_rad, 2.4 if lens.is_fisheye else 0.95)
    angle_rad, azimuth_rad = np.linspace(1e-9, widest_rad, 150), np.linspace(0, 2 * np.pi, 600)
    rays = rays_at(angle_rad[:, None], azimuth_rad).reshape(-1, 3)
    pixels = by_formula(rays, lens, intrinsics)
    shown = ((pixels >= 0) & (pixels <= IMAGE_PX)).all(axis=1)
    rays, pixels = rays[shown], pixels[shown]
    nearest_m = 0 if lens.is_fisheye else near_m / rays[:, 2]
    solids = random_boxes(2, 30, 4)
    boxes, compared = clipped_boxes(*solids, camera, near_m), 0
    for center_m, size_m, axes, box in zip(*solids, boxes, strict=True):
        planes_m = [(center_m @ axes + side * size_m / 2)[:, None] for side in (-1, 1)]
        low_m, high_m = planes_m / (rays @ axes).T
        enter_m, leave_m = np.minimum(low_m, high_m).max(0), np.maximum(low_m, high_m).min(0)
        hit = pixels[np.maximum(enter_m, nearest_m) <= leave_m]
        if len(hit) < 100:
            assert np.isnan(box).all() or min(box[2:] - box[:2]) < 150
            continue
        spare_px = np.append(hit.min(axis=0) - box[:2], box[2:] - hit.max(axis=0))
        # The rays are up to 9 pixels apart, and miss the tip of a sharp corner.
        assert spare_px.min() > -0.1
        assert spare_px.max() < 25
        compared += 1
    assert compared >= 10


def test_a_lens_that_bends_nothing_gives_the_pinholes_boxes_and_cuts():
    solids = random_boxes(3, 1000, 8)
    corners_m, windows = corners_of(*solids), np.tile([200.0, 100, 1100, 800], (1000, 1))
    bent = camera_with(Lens(False, 1e-14), NARROW, 1000)
    plain = replace(bent, lenses=None)
    for boxes_of, given in ((clipped_boxes, solids), (corner_boxes, [corners_m])):
        expected = boxes_of(*given, plain, 0.5)
        np.testing.assert_allclose(boxes_of(*given, bent, 0.5), expected, atol=1e-5)
    cut = cut_boxes(corners_m, plain, windows, 0.5)
    assert 0 < cut.sum() < len(cut)
    assert (cut_boxes(corners_m, bent, windows, 0.5) == cut).all()


def test_each_row_goes_through_its_own_lens():
    solids = random_boxes(4, 90, 9)
    singles = [camera_with(FISHEYE, WIDE), camera_with(Lens(False), NARROW)]
    singles.append(camera_with(BARREL, NARROW))
    mixed = Cameras.at_origin(np.array([WIDE, NARROW, NARROW]), np.tile(IMAGE_PX, (3, 1)))
    mixed = replace(mixed, lenses=np.vstack([each.lenses for each in singles]))
    boxes = clipped_boxes(*solids, mixed[np.arange(90) % 3], 0.1)
    for row, single in enumerate(singles):
        expected = clipped_boxes(*(values[row::3] for values in solids), single[[0] * 30], 0.1)
        np.testing.assert_allclose(boxes[row::3], expected)


def test_a_vehicle_is_cut_where_an_edge_bulges_over_the_windows_side():
    camera = camera_with(Lens(True), (300.0, 300, 640, 480))
    # Its rightmost edge is upright at 45 degrees, and crosses the horizon at 300 * pi / 4.
    truck = Boxes3D(np.array([[2.0, 0, 4]]), np.array([[2.0, 2, 4]]), np.zeros(1)).corners_m
    right_px = 640 + 75 * np.pi
    assert camera.project(truck)[..., 0].max() < right_px - 10
    for x2, is_cut in ((right_px - 1, True), (right_px + 1, False)):
        assert cut_boxes(truck, camera, np.array([[0, 0, x2, 960]]), 0.1).tolist() == [is_cut]


def test_a_vehicle_beside_a_fisheye_is_cut_only_by_its_rim():
    car = Boxes3D(np.array([[8.0, 0, 0]]), np.array([[2.0, 4, 1.5]]), np.zeros(1)).corners_m
    whole = np.array([[0, 0, *IMAGE_PX]])
    for circle_deg, is_cut in ((220, False), (190, True)):  # its rear is at 106 degrees
        camera = camera_with(Lens(True, image_circle_deg=circle_deg), (300.0, 300, 640, 480))
        assert cut_boxes(car, camera, whole, 0.1).tolist() == [is_cut]


def test_a_mirrored_crop_shows_the_mirrored_scene():
    camera, point_m = camera_with(BARREL, NARROW), np.array([[3.0, -2, 7]])
    scale, shift_px = np.array([-0.5, 0.5]), np.array([600.0, -20])
    mirrored = camera.warped(scale, shift_px, IMAGE_PX / 2).project(point_m * [-1, 1, 1])
    assert mirrored == pytest.approx(camera.project(point_m) * scale + shift_px)


def test_a_line_that_passes_behind_a_fisheye_is_drawn_as_two_curves():
    camera = camera_with(Lens(True), (200.0, 200, 640, 480))
    ends_m = np.array([[[-9.0, 0.1, -1]], [[9, 0.1, -1]]])
    lines = camera.visible_lines(ends_m[:1], ends_m[1:], 0.1)
    assert np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1).max() < 6
    assert (np.linalg.norm(lines[1:, 0] - lines[:-1, 1], axis=1) > 1).sum() == 1
    assert np.abs(lines[..., 0] - 640).min() > 200 * np.pi / 2
