"""The scenery of the `lighthouse` example: a tower on rocks, in an open sea at dusk."""

import itertools

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._sky import RADIUS, Sky
from taichi_lite.examples._surfaces import Surface, normals_of, revolve

TANK = np.array([2.6, 1.3, 1.7])  # the part of the sea that is simulated
DEPTH = 0.09
EYE = np.array([1.85, 0.46, 3.05])

TOWER_X, TOWER_Z = 1.7, 0.8
# Where each rock stands from the tower, its radius and its height.
ROCKS = [(0, 0, 0.2, 0.33), (0.13, 0.16, 0.16, 0.25), (0.24, -0.08, 0.18, 0.28)]
ROCKS += [(0.33, 0.32, 0.1, 0.19), (-0.04, 0.24, 0.11, 0.2), (0.48, 0.08, 0.12, 0.19)]
ROCKS += [(-0.1, -0.28, 0.16, 0.28)]
WHITE, RED, IRON, LAMP = (0.86, 0.8, 0.76), (0.74, 0.08, 0.1), (0.07, 0.06, 0.1), (3, 0.98, 0.42)
# From the foot up: a height, the radius there, and the colour from there on.
TOWER = [(0.24 + 0.11 * k, 0.1 - 0.008 * k, RED if k % 2 else WHITE) for k in range(6)]
TOWER += [(0.89, 0.053, WHITE), (0.925, 0.082, IRON), (0.935, 0.082, IRON), (0.936, 0.042, RED)]
TOWER += [(0.97, 0.042, LAMP), (1.035, 0.042, IRON), (1.036, 0.06, RED), (1.085, 0.007, IRON)]
TOWER += [(1.13, 0.0, IRON)]

DUSK: dict[float, tuple[float, float, float]] = {
    0: (1.25, 0.62, 0.36),
    3: (1.05, 0.45, 0.4),
    8: (0.5, 0.27, 0.46),
    14: (0.15, 0.16, 0.42),
    25: (0.03, 0.08, 0.27),
}
SKY = Sky(DUSK, sun=(0.1, 0.02, -1.0), glow=(0.5, 0.42, 0.16))
DEEP = np.array([0.0, 0.15, 0.34])


def seabed(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each rock is the space below a few random planes."""
    random = np.random.default_rng(3)
    height = np.zeros_like(x)
    for east, south, radius, top in ROCKS:
        rock = np.full_like(x, top)
        for face in range(13):
            angle, slope = 2.4 * face, random.uniform(0.5, 7)
            outward = (x - TOWER_X - east) * np.cos(angle) + (z - TOWER_Z - south) * np.sin(angle)
            rock = np.minimum(rock, 0.7 * top + slope * (0.75 * radius - outward))
        height = np.maximum(height, rock)
    return height


def clearance(points: np.ndarray) -> np.ndarray:
    """About how far each point is from the rocks and the tower. It is negative inside them."""
    x, y, z = np.moveaxis(points, -1, 0)
    heights, radii, _ = zip(*TOWER, strict=True)
    tower = np.hypot(x - TOWER_X, z - TOWER_Z) - np.interp(y, heights, radii, right=-1)
    return np.asarray(np.minimum(y - seabed(x, z), tower))


def rocks() -> Surface:
    z, x = np.meshgrid(np.linspace(-0.5, 0.5, 100), np.linspace(-0.3, 0.7, 100), indexing="ij")
    x, z = x + TOWER_X, z + TOWER_Z
    height = seabed(x, z)
    height *= 1 + 0.035 * np.sin(70 * x + 3 * np.sin(41 * z)) * np.sin(55 * z + 90 * height)
    colours = (0.02, 0.03, 0.08) + height[..., None] * (0.9, 0.6, 0.55)
    return Surface(np.dstack([x, height, z]), colours)


def tower() -> Surface:
    outline, colours = [], []
    for (low, low_radius, colour), (high, high_radius, _) in itertools.pairwise(TOWER):
        outline += [*np.linspace((low_radius, low), (high_radius, high - 1e-4), 5)]
        colours += [colour] * 5
    return Surface(revolve(outline, 40) + np.array([TOWER_X, 0, TOWER_Z]), colours)


def railings() -> ti.Field:
    """The two ends of each rail and post of the balcony, and of each bar of the lantern."""
    rings = revolve([(0.08, 0.935), (0.08, 0.955), (0.08, 0.975)], 18)
    bars = revolve([(0.043, 0.97), (0.043, 1.035)], 8)
    rails = np.stack([rings[:-1, 1:], rings[1:, 1:]], axis=2)
    ends = np.vstack([part.reshape(-1, 3) for part in (rails, rings[:, ::2], bars)])
    field = ti.Vector.field(3, ti.f32, len(ends))
    field.from_numpy(ends + np.array([TOWER_X, 0, TOWER_Z]))
    return field


def beams() -> Surface:
    """A halo and two shafts of light, painted on a clear sheet through the lamp."""
    across, up = np.meshgrid(np.linspace(-1, 1, 81) ** 3, np.linspace(-1, 1, 31), indexing="ij")
    x = 2.5 * across
    y = up * (0.16 + 0.12 * abs(x))
    shafts = 0.55 * np.exp(-((y / (0.025 + 0.1 * abs(x))) ** 4)) * (1 - abs(across)) ** 4
    halo = 0.7 * np.clip(1 - np.hypot(x, y) / 0.16, 0, 1) ** 2
    colours = np.dstack(np.broadcast_arrays(1.7, 1.2, 0.85, np.maximum(shafts, halo)))
    return Surface(np.dstack([TOWER_X + x, 1 + y, TOWER_Z + 0 * x]), colours)


def open_sea() -> Surface:
    """Still ripples that mirror the sky, as seen from `EYE`. They sink away inside the tank."""
    reach = np.geomspace(0.95 * RADIUS, 0.6, 110)
    reach[-1] = 0
    sea = revolve(np.transpose([reach, 0 * reach]), 220) + TANK * (0.5, 0, 0.5)
    random = np.random.default_rng(1)
    for wavenumber in np.geomspace(1.5, 25, 24):
        angle, start = random.normal(1.2, 0.6), random.uniform(0, 2 * np.pi)
        phase = wavenumber * sea @ (np.cos(angle), 0, np.sin(angle)) + start
        # Far out, the mesh is too coarse for the short ones.
        sea[..., 1] += 0.02 / wavenumber * np.sin(phase) / (1 + (wavenumber * reach / 50) ** 4)

    normal, view = normals_of(sea), (sea - EYE) / np.linalg.norm(sea - EYE, axis=-1)[..., None]
    facing = -(view * normal).sum(axis=-1, keepdims=True)
    mirror = 0.7 * (1 - abs(facing)) ** 9 * SKY.colour(view + 2 * facing * normal)
    outside = (abs(sea - TANK / 2) - TANK / 2)[..., ::2].max(axis=-1)
    sea[..., 1] += DEPTH * np.interp(outside, (-0.3, -0.05), (0.1, 1.15))
    colours = DEEP + mirror * np.interp(outside, (-0.2, 0.2), (0, 1))[..., None]
    colours *= np.interp(outside, (-0.3, 0), (0.4, 1))[..., None]
    return Surface(sea, colours)
