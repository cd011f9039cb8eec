"""OpenCV's two lens models: where a ray lands on the plane that fx, fy, cx and cy turn into pixels.

A ray is written here as its *tilt*: (..., 2), towards its x and y, and as long as its angle from
the axis in radians. Unlike x / z, that goes on smoothly past 90 degrees.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from perfeval.core.geometry import Floats, Mask

WIDEST_PINHOLE_DEG, WIDEST_FISHEYE_DEG = 89.0, 135.0  # from the axis
PROFILE_STEP_DEG = 0.1
POINTS_PER_CALL = 20_000  # projectPoints also makes a Jacobian, of 240 bytes a point
NEWTON_STEPS, NUDGE_RAD = 12, 1e-7
EXACT, LANDED = 1e-12, 1e-7  # on the plane, where 1 is a focal length


@dataclass(frozen=True)
class Lens:
    is_fisheye: bool
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0  # of a pinhole: the first of the denominator
    p1: float = 0.0
    p2: float = 0.0
    k5: float = 0.0  # the rest of that denominator
    k6: float = 0.0
    image_circle_deg: float = 0.0  # from rim to rim, or 0 if it is not known

    @property
    def opencv_terms(self) -> Floats:
        if self.is_fisheye:
            return np.array([self.k1, self.k2, self.k3, self.k4], float)
        terms = self.k1, self.k2, self.p1, self.p2, self.k3, self.k4, self.k5, self.k6
        return np.array(terms, float)

    @property
    def widest_rad(self) -> float:
        """From the axis, whatever the coefficients are."""
        widest_deg = WIDEST_FISHEYE_DEG if self.is_fisheye else WIDEST_PINHOLE_DEG
        return float(np.radians(min(widest_deg, self.image_circle_deg / 2 or np.inf)))

    @property
    def reach_rad(self) -> float:
        """The field of view ends this far from the axis: at the latest where the model turns."""
        return float(self._profile[0][-1])

    @cached_property
    def _profile(self) -> tuple[Floats, Floats]:
        """Angles, and the rising radii where they land, on the side that turns back first."""
        count = int(np.degrees(self.widest_rad) / PROFILE_STEP_DEG) + 2
        angles_rad = np.linspace(0, self.widest_rad, count)
        azimuth_rad = np.arctan2(-self.p1, -self.p2)
        side = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad)])
        radii = self._landing(angles_rad[:, None] * side) @ side
        rising = np.append(np.diff(radii) > 0, False)
        end = max(int(rising.argmin()), 1) + 1
        return angles_rad[:end], radii[:end]

    def bend(self, points_m: Floats) -> tuple[Floats, Mask]:
        """Where (..., 3) points land, and which are in the field of view. Others go to its rim."""
        aside_m = np.hypot(points_m[..., 0], points_m[..., 1])
        angle_rad = np.arctan2(aside_m, points_m[..., 2])
        per_m = np.minimum(angle_rad, self.reach_rad) / np.where(aside_m > 0, aside_m, 1)
        seen = (angle_rad <= self.reach_rad + EXACT) & points_m.any(axis=-1)
        return self._landing(points_m[..., :2] * per_m[..., None]), seen

    def straighten(self, spots: Floats) -> tuple[Floats, Mask]:
        """The unit rays to (..., 2) spots, and which have one. Others get a ray of the rim.

        OpenCV's own inverse stops at 90 degrees, and does not tell when it has not converged.
        """
        angles_rad, radii = self._profile
        radius = np.linalg.norm(spots, axis=-1, keepdims=True)
        first = spots * np.interp(radius, radii, angles_rad) / np.where(radius > 0, radius, 1)
        tilt, miss = first, self._landing(first) - spots
        for _ in range(NEWTON_STEPS):
            if not (np.abs(miss) > EXACT).any():
                break
            (a, c), (b, d) = (
                np.moveaxis(self._landing(tilt + nudge) - spots - miss, -1, 0) / NUDGE_RAD
                for nudge in NUDGE_RAD * np.eye(2)
            )
            x, y = np.moveaxis(miss, -1, 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                tilt = (
                    tilt - np.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[..., None]
                )
                tilt *= np.minimum(self.reach_rad / np.linalg.norm(tilt, axis=-1)[..., None], 1)
            miss = self._landing(tilt) - spots
        landed = np.linalg.norm(miss, axis=-1) <= LANDED
        return rays_of(np.where(landed[..., None], tilt, first)), landed

    def _landing(self, tilt: Floats) -> Floats:
        angle_rad = np.hypot(tilt[..., 0], tilt[..., 1])[..., None]
        if not angle_rad.size:
            return tilt
        outward = tilt / np.where(angle_rad > 0, angle_rad, 1)
        if self.is_fisheye:
            # OpenCV takes tan(angle), which ends at 90 degrees. At half the angle, the same
            # polynomial has twice the focal length and each k times a power of four.
            halved = (np.tan(angle_rad / 2) * outward).reshape(-1, 1, 2)
            terms = self.opencv_terms * [4, 16, 64, 256]
            spots = cv2.fisheye.distortPoints(halved, np.diag([2.0, 2.0, 1.0]), terms)
            return np.asarray(spots, float).reshape(tilt.shape)
        points = np.ones((angle_rad.size, 3))
        points[:, :2] = (np.tan(angle_rad) * outward).reshape(-1, 2)
        parts = [
            cv2.projectPoints(part, np.zeros(3), np.zeros(3), np.eye(3), self.opencv_terms)[0]
            for part in np.array_split(points, len(points) // POINTS_PER_CALL + 1)
        ]
        return np.concatenate(parts, dtype=float).reshape(tilt.shape)


@lru_cache(maxsize=4096)
def lens_of(is_fisheye: float, *terms: float) -> Lens:
    """From its fields as numbers. Equal lenses are one object, which finds its reach once."""
    return Lens(bool(is_fisheye), *terms)


def rays_of(tilt: Floats) -> Floats:
    angle_rad = np.linalg.norm(tilt, axis=-1, keepdims=True)
    return np.concatenate([tilt * np.sinc(angle_rad / np.pi), np.cos(angle_rad)], axis=-1)
