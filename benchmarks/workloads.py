"""The inputs of each workload, and its right answer as NumPy computes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A workload with its data in place. Every `step` does all the work and gives one answer."""

    step: Callable[[], object]
    result: Callable[[], Any]


@dataclass(frozen=True)
class Workload:
    size: int  # elements, pixels or particles
    make_inputs: Callable[[np.random.Generator, int], Inputs]
    answer: Callable[..., Any]
    tolerance: float = 1e-5  # on the error's 2-norm over the answer's; 0 means equal
    outliers: float = 0.0  # the share of elements left out, where rounding decides a branch
    streamed_bytes: int = 0  # read and written for each element, if memory alone bounds the time

    def inputs(self, size: int) -> Inputs:
        return self.make_inputs(np.random.default_rng(1), size)

    def accepts(self, result: Any, expected: Any) -> bool:
        result, expected = np.asarray(result), np.asarray(expected)
        if result.shape != expected.shape:
            return False
        if self.tolerance == 0:
            return bool(np.array_equal(result, expected))
        error = np.abs(result.astype(np.float64) - expected).ravel()
        if self.outliers:
            error = np.sort(error)[: math.ceil(error.size * (1 - self.outliers))]
        return bool(np.linalg.norm(error) <= self.tolerance * np.linalg.norm(expected.ravel()))


def uniform(random: np.random.Generator, low: float, high: float, *shape: int) -> Array:
    return low + (high - low) * random.random(shape, np.float32)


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


def raymarch(side: int) -> Array:
    axis = np.arange(side) / side - 0.5
    ray = np.stack([*np.meshgrid(axis, axis, indexing="ij"), np.ones((side, side))], axis=-1)
    ray /= np.linalg.norm(ray, axis=-1, keepdims=True)
    depth, live = np.zeros((side, side)), np.ones((side, side), bool)
    for _ in range(64):
        point = ray * depth[..., None]
        ball = np.linalg.norm(point - np.floor(point) - 0.5, axis=-1) - 0.2
        gap = np.minimum(ball, point[..., 1] + 1.0)
        live &= (gap >= 1e-3) & (depth <= 10.0)
        depth += gap * live
    return depth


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


WORKLOADS = {
    "triad": Workload(
        1 << 25,
        lambda random, n: {"b": uniform(random, 0, 1, n), "c": uniform(random, 0, 1, n)},
        lambda b, c: b + 3.0 * c,
        streamed_bytes=12,
    ),
    "negative_max": Workload(
        1 << 25,
        lambda random, n: {"x": -uniform(random, 1, 2, n)},
        lambda x: x.max(),
        tolerance=0,
        streamed_bytes=4,
    ),
    "histogram_i64": Workload(
        1 << 24,
        lambda random, n: {
            "index": random.integers(0, 4096, n, np.int32),
            "value": random.integers(-(1 << 40), 1 << 40, n),
            "bins": 4096,
        },
        histogram,
        tolerance=0,
    ),
    "binned_max": Workload(
        1 << 24,
        lambda random, n: {
            "index": random.integers(0, 65536, n, np.int32),
            "value": random.standard_normal(n, np.float32) - 3,
            "bins": 65536,
        },
        binned_max,
        tolerance=0,
    ),
    "stencil": Workload(
        1024**2,
        lambda random, n: {"u": uniform(random, 0, 1, math.isqrt(n), math.isqrt(n))},
        stencil,
    ),
    "mandelbrot": Workload(
        768**2, lambda _, n: {"side": math.isqrt(n), "limit": 200}, mandelbrot, outliers=0.01
    ),
    "nbody": Workload(
        4096**2,  # pairs
        lambda random, n: {"position": uniform(random, 0, 1, math.isqrt(n), 3)},
        nbody,
        tolerance=1e-4,
    ),
    "option_price": Workload(
        1 << 22,
        lambda random, n: {
            "spot": uniform(random, 5, 30, n),
            "strike": uniform(random, 5, 30, n),
            "years": uniform(random, 0.25, 5.25, n),
        },
        option_price,
    ),
    "raymarch": Workload(
        512**2, lambda _, n: {"side": math.isqrt(n)}, raymarch, tolerance=1e-4, outliers=0.01
    ),
    "particle_grid": Workload(
        1 << 18,
        lambda random, n: {
            "position": uniform(random, 0.1, 0.9, n, 2),
            "velocity": random.standard_normal((n, 2), np.float32),
            "side": 128,
        },
        particle_grid,
        tolerance=1e-4,
    ),
}
