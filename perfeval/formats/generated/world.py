"""One scene: a gently curved road, the ego car on it, and the objects around it over time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats
from perfeval.formats.generated.shapes import SHAPES

KEYFRAME_RATE_HZ = 2
# Offsets to the left of the ego lane's centre.
ROAD_EDGES_M = (-5.25, 8.75)
LANE_MARKS_M = (-1.75, 1.75, 5.25)
CLEARANCE_M = 0.3
VEHICLE_SHARES = {"vehicle.car": 0.66, "vehicle.truck": 0.2, "vehicle.bus.rigid": 0.14}


@dataclass(frozen=True)
class Actor:
    """Placed in road coordinates: metres along the road, and to the left of the ego lane."""

    category: str
    size_m: Floats
    paint: Floats
    start_m: tuple[float, float]
    velocity_mps: tuple[float, float]
    heading_rad: float  # relative to the road

    def place_m(self, time_s: Floats) -> Floats:
        return np.array(self.start_m) + np.multiply.outer(time_s, self.velocity_mps)

    def collides(self, other: "Actor", times_s: Floats) -> bool:
        gap_m = np.abs(self.place_m(times_s) - other.place_m(times_s))
        return bool((gap_m < self._reach_m() + other._reach_m() + CLEARANCE_M).all(axis=1).any())

    def _reach_m(self) -> Floats:
        cos, sin = abs(np.cos(self.heading_rad)), abs(np.sin(self.heading_rad))
        return np.array([[cos, sin], [sin, cos]]) @ self.size_m[:2] / 2


@dataclass(frozen=True)
class Scene:
    night: bool
    rain: bool
    origin_m: Floats
    bearing_rad: float
    curvature_per_m: float
    ego: Actor
    actors: list[Actor]
    buildings: list[Actor]

    def to_world(self, place_m: Floats) -> Floats:
        """(..., 2) road coordinates to (..., 3) points on the ground."""
        along_m, left_m = place_m[..., 0], place_m[..., 1]
        turn_rad = self.curvature_per_m * along_m
        chord = along_m * np.sinc(turn_rad / (2 * np.pi)) * np.exp(0.5j * turn_rad)
        flat = (chord + 1j * left_m * np.exp(1j * turn_rad)) * np.exp(1j * self.bearing_rad)
        return np.stack([flat.real, flat.imag, np.zeros_like(along_m)], axis=-1) + self.origin_m

    def pose(self, actor: Actor, time_s: float) -> tuple[Floats, float]:
        """The ground point under the actor, and its heading, in the world."""
        place_m = actor.place_m(np.array(time_s))
        heading_rad = self.bearing_rad + self.curvature_per_m * place_m[0] + actor.heading_rad
        return self.to_world(place_m), float(heading_rad)


def make_scene(rng: np.random.Generator, number: int, duration_s: float) -> Scene:
    ego = Actor("ego", np.array([7.0, 2.0, 1.5]), np.zeros(3), (1, 0), (rng.uniform(4, 10), 0), 0)
    stretch_m = 85 + ego.velocity_mps[0] * duration_s
    times_s = np.arange(0, duration_s + 0.1, 0.1)
    placed = [ego]
    for actor in _candidates(rng, stretch_m, ego.velocity_mps[0]):
        if not any(actor.collides(other, times_s) for other in placed):
            placed.append(actor)
    return Scene(
        # In turn and not by chance, so that even six scenes hold every condition.
        night=number % 3 == 1,
        rain=number % 6 in (2, 4),
        origin_m=np.array([*rng.uniform(300, 1500, 2), 0]),
        bearing_rad=rng.uniform(-np.pi, np.pi),
        curvature_per_m=rng.uniform(-1, 1) / 300,
        ego=ego,
        actors=placed[1:],
        buildings=list(_buildings(rng, stretch_m + 60)),
    )


def _candidates(rng: np.random.Generator, stretch_m: float, ego_mps: float) -> Iterator[Actor]:
    def actor(
        category: str,
        left_m: float,
        heading_rad: float,
        speed_mps: float = 0,
        along_m: float | None = None,
    ) -> Actor:
        size_m = (
            np.array(SHAPES[category].size_m) * rng.uniform(0.95, 1.05) * rng.uniform(0.97, 1.03, 3)
        )
        paint = rng.uniform(40, 230) + rng.uniform(-70, 70, 3)
        start_m = rng.uniform(6, stretch_m) if along_m is None else along_m, left_m
        velocity_mps = speed_mps * np.cos(heading_rad), speed_mps * np.sin(heading_rad)
        return Actor(category, size_m, paint.clip(15, 245), start_m, velocity_mps, heading_rad)

    def vehicle() -> str:
        return str(rng.choice(list(VEHICLE_SHARES), p=list(VEHICLE_SHARES.values())))

    def count(per_100_m: float) -> range:
        return range(rng.poisson(per_100_m * stretch_m / 100))

    for _ in count(1.3):
        yield actor(vehicle(), rng.choice([0, -3.5, -3.5]), 0, ego_mps + rng.uniform(-3, 3))
    for _ in count(1.8):
        along_m = rng.uniform(10, 1.3 * stretch_m)
        yield actor(vehicle(), rng.choice([3.5, 7]), np.pi, rng.uniform(4, 9), along_m)
    for _ in count(1.0):
        yield actor("vehicle.car", -7, rng.normal(0, 0.08))
    for _ in count(2.6):
        left_m = rng.choice([-1, 1]) * rng.uniform(13, 21)
        yield actor(vehicle(), left_m, rng.uniform(-np.pi, np.pi))
    for _ in count(3.2):
        left_m = rng.choice(ROAD_EDGES_M) + rng.uniform(-3, 3)
        yield actor(
            "human.pedestrian.adult", left_m, rng.uniform(-np.pi, np.pi), rng.uniform(0, 1.4)
        )
    for category, step_m in (("movable_object.barrier", 5.0), ("movable_object.trafficcone", 4.0)):
        first_m, left_m = rng.uniform(15, stretch_m - 40), rng.choice([-5.9, 9.4])
        heading_rad = rng.uniform(-np.pi, np.pi)
        for n in range(rng.integers(1, 4)):
            yield actor(category, left_m + rng.normal(0, 0.3), heading_rad, 0, first_m + n * step_m)


def _buildings(rng: np.random.Generator, stretch_m: float) -> Iterator[Actor]:
    """Beyond the farthest parked vehicle, so that they hide nothing that is labelled."""
    for side in (-1, 1):
        for along_m in np.arange(0, stretch_m, 32.0):
            size_m = rng.uniform([14, 10, 7], [28, 16, 26])
            paint = rng.uniform(110, 200) + rng.uniform(-25, 25, 3)
            start_m = along_m, side * (rng.uniform(32, 42) + size_m[1] / 2)
            yield Actor("building", size_m, paint, start_m, (0, 0), 0)
