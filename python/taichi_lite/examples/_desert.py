"""The scenery of the `silk` example: a row of poles among dunes, under a high sun."""

import numpy as np
from numpy.typing import ArrayLike

from taichi_lite.examples._sky import RADIUS, Sky
from taichi_lite.examples._surfaces import Surface, normals_of, revolve

EYE = np.array([0.0, 1.05, 4.9])
SUN = np.array([-0.6, 0.78, -0.18])
POLE_HEIGHT = 3.3
SKY = Sky(
    {
        0: (1.0, 0.8, 0.62),
        3: (0.8, 0.77, 0.7),
        8: (0.33, 0.6, 0.7),
        16: (0.08, 0.34, 0.58),
        30: (0.02, 0.13, 0.38),
    },
    sun=SUN,
    glow=(0.5, 0.4, 0.2),
)
SUNLIT_SAND, SHADED_SAND = np.array([0.92, 0.56, 0.27]), np.array([0.36, 0.2, 0.26])


def ground(x: ArrayLike, z: ArrayLike) -> np.ndarray:
    """The height of the sand. The dunes have sharp crests, and grow with distance."""
    x, z = np.asarray(x), np.asarray(z)

    def ridges(phase: np.ndarray, rounding: float) -> np.ndarray:
        return np.asarray(1 - np.hypot(np.sin(phase + 0.35 * np.cos(2 * phase)), rounding))

    near = ridges(0.36 * x + 0.16 * z + 0.55 * np.sin(0.5 * z + 1) - 0.4, 0.07)
    far = ridges(0.11 * x + 0.05 * z + 0.6 * np.sin(0.13 * z) + 0.3, 0.1)
    far_height = np.interp(np.hypot(x, z), (9, 45), (0, 2.3)) * (1.2 + np.sin(0.17 * z + 0.07 * x))
    return np.asarray(0.6 * near + far_height * far - 0.3)


def dunes() -> Surface:
    """The mesh is finest in front of `EYE`. Its paint has the dunes' own shadows and the haze."""
    turn = np.linspace(1, -1, 240)[:, None]
    angle = 0.55 * turn + (np.pi - 0.55) * turn**15
    reach = np.concatenate([[0], np.geomspace(2.5, 0.9 * RADIUS, 190)])
    x, z = EYE[0] - reach * np.sin(angle), EYE[2] - reach * np.cos(angle)
    ripples = np.sin(13 * x + 7 * z + 2.2 * np.sin(2.1 * z + 0.7 * x) + np.sin(3.3 * x - 4 * z))
    points = np.dstack([x, ground(x, z) + 0.005 * ripples / (1 + (reach / 7) ** 6), z])

    sunlight = np.clip(3.2 * normals_of(points) @ SUN - 1.62, 0, 1.1)
    for distance in np.geomspace(0.2, 12, 12):
        x, y, z = np.moveaxis(points + distance * SUN, -1, 0)
        sunlight = np.minimum(sunlight, np.clip(8 * (y - ground(x, z)) / distance, 0, 2))
    sand = SHADED_SAND + sunlight[..., None] * (SUNLIT_SAND - SHADED_SAND)
    haze = 1 - np.exp(-reach / 170)[:, None]
    return Surface(points, sand + haze * ((0.95, 0.72, 0.62) - sand))


def pole() -> Surface:
    """Dark wood with a brass ball and spike. Its foot is at the origin."""
    shaft = [(0.024, -0.3), (0.016, POLE_HEIGHT)]
    angles = np.linspace(0.3, 2.8, 8)
    ball = np.transpose([np.sin(angles), 1 - np.cos(angles)]) * 0.045 + (0, POLE_HEIGHT)
    outline = [*shaft, *ball, (0, POLE_HEIGHT + 0.22)]
    return Surface(revolve(outline, 12), [(0.16, 0.08, 0.08)] * 2 + [(0.85, 0.55, 0.15)] * 9)
