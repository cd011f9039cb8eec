"""The overlap of rotated boxes, against shapely."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from perfeval.core.geometry.footprints import Footprints, bev_iou, volume_iou


def footprints(rows):
    """Each row is x, y, z, length, width, height and heading."""
    rows = np.array(rows, float).reshape(-1, 7)
    heading = np.column_stack([np.cos(rows[:, 6]), np.sin(rows[:, 6])])
    return Footprints(rows[:, :3], rows[:, 3:6], heading)


def polygon(x, y, _z, length, width, _height, heading):
    upright = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(upright, heading, (x, y), use_radians=True)


@pytest.mark.parametrize("on_a_grid", [False, True])
def test_overlaps_equal_shapelys(on_a_grid):
    rng = np.random.default_rng(0)
    low, high = [-2, -2, -1, 1, 1, 1, -4], [2, 2, 1, 6, 3, 3, 4]
    first, second = rng.uniform(low, high, (2, 1500, 7))
    if on_a_grid:  # so that corners and edges coincide
        first, second = (rows.round() * [1, 1, 1, 1, 1, 1, np.pi / 4] for rows in (first, second))
    pairs = [(polygon(*a), polygon(*b)) for a, b in zip(first, second, strict=True)]
    shared = np.array([shapely.intersection(a, b, grid_size=1e-10).area for a, b in pairs])
    areas = np.array([a.area + b.area for a, b in pairs])
    assert 0.3 < (shared > 0).mean() < 0.9
    boxes = footprints(first), footprints(second)
    assert bev_iou(*boxes) == pytest.approx(shared / (areas - shared), abs=1e-8)

    tops, bottoms = (
        [rows[:, 2] + sign * rows[:, 5] / 2 for rows in (first, second)] for sign in (1, -1)
    )
    volume = shared * np.maximum(np.minimum(*tops) - np.maximum(*bottoms), 0)
    volumes = first[:, 3:6].prod(axis=1) + second[:, 3:6].prod(axis=1)
    assert volume_iou(*boxes) == pytest.approx(volume / (volumes - volume), abs=1e-8)


@pytest.mark.parametrize("heading", [0, 0.3, np.pi / 2, -2.5])
@pytest.mark.parametrize(
    ("along_m", "across_m", "size_m", "turn", "iou"),
    [
        (0, 0, (4, 2), 0, 1),  # identical
        (0, 0, (4, 2), np.pi, 1),  # back to front
        (0, 0, (2, 4), np.pi / 2, 1),
        (4, 0, (4, 2), 0, 0),  # touching along an edge
        (4, 2, (4, 2), 0, 0),  # and at a corner
        (0, 0, (1, 1), 0.7, 1 / 8),  # nested
        (1, 0, (2, 2), 0, 1 / 2),  # nested, with three edges shared
        (0, 0, (4, 2), np.pi / 2, 1 / 3),  # a cross
    ],
)
def test_special_cases_far_from_the_origin(heading, along_m, across_m, size_m, turn, iou):
    cos, sin = np.cos(heading), np.sin(heading)
    x, y = 1800 + along_m * cos - across_m * sin, -950 + along_m * sin + across_m * cos
    rows = [1800, -950, 0, 4, 2, 1, heading], [x, y, 0, *size_m, 1, heading + turn]
    first, second = map(footprints, rows)
    a, b = (polygon(*row) for row in rows)
    shared = shapely.intersection(a, b, grid_size=1e-9).area
    assert shared / (a.area + b.area - shared) == pytest.approx(iou, abs=1e-7)
    assert [*bev_iou(first, second), *volume_iou(second, first)] == pytest.approx(
        [iou] * 2, abs=1e-9
    )
