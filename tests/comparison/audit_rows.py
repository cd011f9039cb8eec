"""Boxes in a row of frames, for the tests of `audit`."""

from tests.support import flat

NAMES = [f"f{number:02d}" for number in range(40)]
HERE, THERE = (100, 400, 200, 500), (1000, 400, 1100, 500)


def row(box=HERE, names=NAMES, **more):
    """One object in each frame."""
    return [flat(box, name, **more) for name in names]


def moved(boxes, by_px=4):
    return [box | {"x1": box["x1"] + by_px, "x2": box["x2"] + by_px} for box in boxes]
