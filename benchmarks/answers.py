"""The right answer to each workload, as NumPy computes it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def histogram(index: Array, value: Array, bins: int) -> Array:
    totals = np.zeros(bins, np.int64)
    np.add.at(totals, index, value)
    return totals


def binned_max(index: Array, value: Array, bins: int) -> Array:
    best = np.full(bins, -1e30, np.float32)
    np.maximum.at(best, index, value)
    return best


def stencil(u: Array) -> Array:
    out = u.copy()
    out[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return out


def mandelbrot(side: int, limit: int) -> Array:
    axis = np.arange(side) * (2.5 / side)
    c = (axis[:, None] - 2.0) + 1j * (axis[None, :] - 1.25)
    z, count = np.zeros_like(c), np.zeros((side, side))
    for _ in range(limit):
        live = z.real**2 + z.imag**2 < 4.0
        z = np.where(live, z * z + c, z)
        count += live
    return count


def nbody(position: Array) -> Array:
    position = position.astype(np.float64)
    force = np.empty_like(position)
    for body, here in enumerate(position):
        offset = position - here
        force[body] = ((offset * offset).sum(axis=1) + 0.01) ** -1.5 @ offset
    return force


def option_price(spot: Array, strike: Array, years: Array) -> Array:
    spot, strike, years = (array.astype(np.float64) for array in (spot, strike, years))
    spread = 0.3 * np.sqrt(years)
    d = (np.log(spot / strike) + 0.065 * years) / spread
    discounted = strike * np.exp(-0.02 * years)
    price: Array = spot / (1 + np.exp(-1.702 * d)) - discounted / (1 + np.exp(1.702 * (spread - d)))
    return price


def marched(side: int) -> tuple[Array, int]:
    """Each ray's depth, and the steps that all the rays take."""
    axis = np.arange(side) / side - 0.5
    ray = np.stack([*np.meshgrid(axis, axis, indexing="ij"), np.ones((side, side))], axis=-1)
    ray /= np.linalg.norm(ray, axis=-1, keepdims=True)
    depth, live = np.zeros((side, side)), np.ones((side, side), bool)
    steps = 0
    for _ in range(64):
        steps += int(live.sum())
        point = ray * depth[..., None]
        ball = np.linalg.norm(point - np.floor(point) - 0.5, axis=-1) - 0.2
        gap = np.minimum(ball, point[..., 1] + 1.0)
        live &= (gap >= 1e-3) & (depth <= 10.0)
        depth += gap * live
    return depth, steps


def particle_grid(position: Array, velocity: Array, side: int) -> Array:
    """Particles to grid, normalise, and grid to particles, with quadratic B-spline weights."""
    cell = position.astype(np.float64) * side
    base = np.floor(cell - 0.5).astype(np.int64)
    f = cell - base
    spline = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    taps = [
        ((base[:, 0] + a, base[:, 1] + b), spline[a][:, 0] * spline[b][:, 1])
        for a, b in np.ndindex(3, 3)
    ]
    mass, momentum = np.zeros((side, side)), np.zeros((side, side, 2))
    for node, weight in taps:
        np.add.at(mass, node, weight)
        np.add.at(momentum, node, weight[:, None] * velocity)
    speed = momentum / np.where(mass > 0, mass, 1)[..., None]
    return np.asarray(sum(weight[:, None] * speed[node] for node, weight in taps))


def stencil_3d(u: Array) -> Array:
    out = u.copy()
    neighbours = sum(np.roll(u, step, axis) for axis in range(3) for step in (-1, 1))
    out[1:-1, 1:-1, 1:-1] = (0.4 * u + 0.1 * neighbours)[1:-1, 1:-1, 1:-1]
    return out


def sparse_product(starts: Array, columns: Array, entries: Array, x: Array) -> Array:
    return np.add.reduceat(entries.astype(np.float64) * x[columns], starts[:-1])


def life(cells: Array) -> Array:
    block = sum(np.roll(cells, (a - 1, b - 1), (0, 1)) for a, b in np.ndindex(3, 3))
    return np.asarray((block == 3) | ((block == 4) & (cells == 1)), np.int32)


def great_circle(latitude: Array, longitude: Array) -> Array:
    """The angle from the point at latitude 0.9 and longitude 0."""
    across = np.cos(0.9) * np.cos(latitude) * np.sin(longitude / 2) ** 2
    return np.asarray(2 * np.arcsin(np.sqrt(np.sin((latitude - 0.9) / 2) ** 2 + across)))


def mpm_3d(position: Array, velocity: Array, strain: Array, side: int) -> Array:
    """The new velocities after one step of a corotated elastic solid."""
    left, stretch, right = np.linalg.svd(strain.astype(np.float64))
    volume = stretch.prod(axis=1)[:, None, None]
    stress = (strain - left @ right) @ strain.transpose(0, 2, 1) + volume * (volume - 1) * np.eye(3)
    cell = position.astype(np.float64) * side
    base = np.floor(cell - 0.5).astype(np.int64)
    f = cell - base
    spline = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    taps = [
        (tuple((base + at).T), spline[at[0]][:, 0] * spline[at[1]][:, 1] * spline[at[2]][:, 2], at)
        for at in np.ndindex(3, 3, 3)
    ]
    mass, momentum = np.zeros((side,) * 3), np.zeros((side,) * 3 + (3,))
    for node, weight, at in taps:
        push = np.einsum("pij,pj->pi", stress, at - f)
        np.add.at(mass, node, weight)
        np.add.at(momentum, node, weight[:, None] * (velocity - push))
    speed = momentum / np.where(mass > 0, mass, 1)[..., None]
    return np.asarray(sum(weight[:, None] * speed[node] for node, weight, _ in taps))


def reduce_at(reduction: np.ufunc, start: Array, index: Any, src: Array) -> Array:
    out = start.copy()
    reduction.at(out, index, src)
    return out
