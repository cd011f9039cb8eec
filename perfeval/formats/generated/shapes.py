"""What each kind of object looks like: a few cuboids with patches painted on their faces."""

from dataclasses import dataclass

Colour = tuple[int, int, int]
Span = tuple[float, float]

FRONT, REAR, LEFT, RIGHT, TOP = range(5)
GLASS, DARK, WHITE = (40, 60, 80), (28, 28, 30), (235, 235, 230)
HEADLIGHT, TAIL_LIGHT, ORANGE = (255, 250, 200), (255, 30, 25), (250, 110, 20)
SKIN, TROUSERS, HAIR = (215, 165, 130), (45, 50, 85), (55, 35, 25)


@dataclass(frozen=True)
class Patch:
    """A rectangle on some faces, in shares of the face's width and height."""

    faces: tuple[int, ...]
    across: Span
    up: Span
    colour: Colour
    glows: bool = False


@dataclass(frozen=True)
class Part:
    """A cuboid in shares of the object's length, width and height. No colour means its paint."""

    forward: Span
    left: Span
    up: Span
    colour: Colour | None = None
    patches: tuple[Patch, ...] = ()


@dataclass(frozen=True)
class Shape:
    size_m: tuple[float, float, float]
    parts: tuple[Part, ...]


WHOLE = (0.0, 1.0)
SIDES = (LEFT, RIGHT)


def _lamps(face: int, up: Span) -> tuple[Patch, ...]:
    colour = HEADLIGHT if face == FRONT else TAIL_LIGHT
    return tuple(Patch((face,), span, up, colour, True) for span in ((0.03, 0.27), (0.73, 0.97)))


def _wheels(height: float, *axles: Span) -> tuple[Part, ...]:
    return tuple(
        Part(axle, side, (0, height), DARK) for axle in axles for side in ((0, 0.16), (0.84, 1))
    )


def _arches(top: float, *axles: Span) -> tuple[Patch, ...]:
    return tuple(Patch(SIDES, axle, (0, top), DARK) for axle in axles)


CAR_AXLES, BUS_AXLES = ((0.1, 0.26), (0.74, 0.9)), ((0.15, 0.25), (0.75, 0.85))
CAR_BODY = (
    *_lamps(FRONT, (0.5, 0.85)),
    *_lamps(REAR, (0.55, 0.9)),
    Patch((FRONT,), (0.32, 0.68), (0.25, 0.8), DARK),
    Patch((REAR,), (0.39, 0.61), (0.25, 0.5), WHITE),
    Patch(SIDES, (0.94, 1), (0.5, 0.85), HEADLIGHT, True),
    Patch(SIDES, (0, 0.06), (0.55, 0.9), TAIL_LIGHT, True),
    *_arches(0.55, *CAR_AXLES),
)
CAR_CABIN = (Patch((FRONT, REAR, *SIDES), (0.08, 0.92), (0.08, 0.85), GLASS),)
BUS_BODY = (
    *_lamps(FRONT, (0.1, 0.2)),
    *_lamps(REAR, (0.15, 0.3)),
    Patch((FRONT,), (0.05, 0.95), (0.35, 0.85), GLASS),
    Patch((REAR,), (0.2, 0.8), (0.65, 0.88), GLASS),
    *(Patch(SIDES, (0.04 + 0.16 * n, 0.17 + 0.16 * n), (0.48, 0.85), GLASS) for n in range(5)),
    Patch(SIDES, (0.87, 0.97), (0.05, 0.85), GLASS),
    *_arches(0.2, *BUS_AXLES),
)
TRUCK_CAB = (
    *_lamps(FRONT, (0.12, 0.27)),
    Patch((FRONT, *SIDES), (0.1, 0.9), (0.55, 0.92), GLASS),
    Patch((FRONT,), (0.32, 0.68), (0.1, 0.45), DARK),
)
TRUCK_CARGO = (*_lamps(REAR, (0.02, 0.12)), Patch((REAR,), (0.48, 0.52), (0.05, 0.95), DARK))
TORSO = (Patch((FRONT,), (0.38, 0.62), WHOLE, WHITE), Patch((REAR,), (0.2, 0.8), (0.25, 0.9), DARK))
HEAD = (Patch((FRONT,), WHOLE, (0, 0.75), SKIN), Patch(SIDES, (0.5, 1), (0, 0.7), SKIN))
STRIPES = tuple(Patch((FRONT, REAR), (n / 5, (n + 1) / 5), (0.3, 1), ORANGE) for n in (0, 2, 4))

SHAPES = {
    "vehicle.car": Shape(
        (4.5, 1.9, 1.6),
        (
            *_wheels(0.16, *CAR_AXLES),
            Part(WHOLE, WHOLE, (0.16, 0.6), None, CAR_BODY),
            Part((0.08, 0.68), (0.06, 0.94), (0.6, 1), None, CAR_CABIN),
        ),
    ),
    "vehicle.bus.rigid": Shape(
        (11.0, 2.8, 3.3), (*_wheels(0.1, *BUS_AXLES), Part(WHOLE, WHOLE, (0.1, 1), None, BUS_BODY))
    ),
    "vehicle.truck": Shape(
        (7.0, 2.4, 2.9),
        (
            *_wheels(0.18, (0.12, 0.26), (0.8, 0.94)),
            Part((0.74, 1), WHOLE, (0.18, 0.8), None, TRUCK_CAB),
            Part((0, 0.72), WHOLE, (0.18, 1), (205, 205, 198), TRUCK_CARGO),
        ),
    ),
    "human.pedestrian.adult": Shape(
        (0.7, 0.7, 1.75),
        (
            Part((0.05, 0.45), (0.15, 0.47), (0, 0.47), TROUSERS),
            Part((0.55, 0.95), (0.53, 0.85), (0, 0.47), TROUSERS),
            Part((0.2, 0.8), (0.02, 0.98), (0.47, 0.85), None, TORSO),
            Part((0.32, 0.68), (0.33, 0.67), (0.85, 1), HAIR, HEAD),
        ),
    ),
    # As in nuScenes, a barrier is wider than it is long.
    "movable_object.barrier": Shape((0.5, 2.3, 1.0), (Part(WHOLE, WHOLE, WHOLE, WHITE, STRIPES),)),
    "movable_object.trafficcone": Shape(
        (0.45, 0.45, 0.85),
        tuple(
            Part((inset, 1 - inset), (inset, 1 - inset), up, colour)
            for inset, up, colour in (
                (0.0, (0, 0.08), ORANGE),
                (0.14, (0.08, 0.42), ORANGE),
                (0.25, (0.42, 0.68), WHITE),
                (0.36, (0.68, 1), ORANGE),
            )
        ),
    ),
}

BUILDING = (
    Part(
        WHOLE,
        WHOLE,
        WHOLE,
        None,
        tuple(
            Patch((FRONT, REAR, *SIDES), (0.1, 0.9), (n, n + 0.1), GLASS) for n in (0.25, 0.5, 0.75)
        ),
    ),
)
