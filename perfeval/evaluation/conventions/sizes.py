"""3D boxes in another unit, or with their height in another size's place. Told from 3D pairs."""

from collections.abc import Iterator

import numpy as np

from perfeval.core.geometry import Floats
from perfeval.core.tables import CENTER, SIZE
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import MIN_PAIRS, SIDES, Sample, Side, other_side
from perfeval.evaluation.conventions.suspicion import BoxChange, Suspicion, of_boxes

UNITS = {"centimetres": 100, "millimetres": 1000}
ORDERS = (2, 1, 0), (0, 2, 1), (1, 2, 0), (2, 0, 1)  # all that move the height
AGREEING_RATIO = 1.3
MIN_AGREEING_SHARE, MAX_AGREEING_BEFORE = 0.6, 0.2


def other_sizes(sample: Sample) -> Suspicion | None:
    pairs = sample.solid_pairs
    if len(pairs["labels"]) < MIN_PAIRS or _agreeing(*pairs.values()) > MAX_AGREEING_BEFORE:
        return None
    # A car is about as high as wide, so some of these orders also half explain a plain swap.
    swapped = _reordered((1, 0, 2), on_the_ground=False)(pairs["predictions"])
    fitting, misfit_if_swapped = [], np.median(_misfit(swapped, pairs["labels"]))
    for side in SIDES:
        boxes, partners = pairs[side], pairs[other_side(side)]
        for cause, columns, problem, cure, change in _changes(side):
            changed = change(boxes)
            share, misfit = _agreeing(changed, partners), np.median(_misfit(changed, partners))
            if share >= MIN_AGREEING_SHARE and misfit < misfit_if_swapped:
                evidence = (
                    f"In a sample of {len(boxes):,} pairs, {_agreeing(boxes, partners):.0%} agree"
                    f" in size, and {share:.0%} once corrected."
                )
                found = Suspicion(
                    cause, side, columns, problem, evidence, cure, of_boxes(side, change)
                )
                # Either side can be made like the other, but only the right cure fits the image.
                gain = changed.self_overlap(sample.cameras) - boxes.self_overlap(sample.cameras)
                fitting.append((gain, found))
    return max(fitting, key=lambda entry: entry[0])[1] if fitting else None


def _misfit(boxes: Boxes, partners: Boxes) -> Floats:
    misfit: Floats = np.abs(np.log(boxes.solid.size_m / partners.solid.size_m)).max(axis=1)
    return misfit


def _agreeing(boxes: Boxes, partners: Boxes) -> float:
    return float(np.mean(_misfit(boxes, partners) <= np.log(AGREEING_RATIO)))


def _changes(side: Side) -> Iterator[tuple[str, list[str], str, str, BoxChange]]:
    for unit, per_metre in UNITS.items():
        problem, cure = f"The 3D boxes of the {side} are in {unit}.", f"Divide them by {per_metre}."
        yield "length_unit", [*CENTER, *SIZE], problem, cure, _scaled(1 / per_metre)
    for order in ORDERS:
        moves = ", ".join(
            f"{SIZE[given]} holds the {SIZE[meant]}"
            for meant, given in enumerate(order)
            if given != meant
        )
        problem = f"The sizes of the {side} are in another order: {moves}."
        cure = "Put each in its own place. KITTI's files have height, width, length."
        for on_the_ground in (False, True):
            yield "size_order", SIZE, problem, cure, _reordered(order, on_the_ground)


def _scaled(factor: float) -> BoxChange:
    return lambda boxes: boxes.with_3d(
        center_m=boxes.solid.center_m * factor, size_m=boxes.solid.size_m * factor
    )


def _reordered(order: tuple[int, int, int], on_the_ground: bool) -> BoxChange:
    """A file that gives the bottom of a box has had its centre found from the wrong height."""

    def reordered(boxes: Boxes) -> Boxes:
        size_m, center_m = boxes.solid.size_m[:, order], boxes.solid.center_m.copy()
        if on_the_ground:
            center_m[:, 1] += (boxes.solid.size_m[:, 2] - size_m[:, 2]) / 2
        return boxes.with_3d(size_m=size_m, center_m=center_m)

    return reordered
