"""The inputs of each workload, how its answer is judged, and the work that it needs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import answers
from answers import Array

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A workload with its data in place. Every `step` does all the work and gives one answer."""

    step: Callable[[], object]
    result: Callable[[], Any]


def into(out: Array, kernel: Callable[..., object], *arguments: Any) -> Job:
    """The job of a kernel that leaves its answer in its first argument."""
    return Job(lambda: kernel(out, *arguments), lambda: out)


@dataclass(frozen=True)
class Workload:
    size: int  # elements, pixels or particles
    make_inputs: Callable[[np.random.Generator, int], Inputs]
    answer: Callable[..., Any]
    tolerance: float = 1e-5  # on the error's 2-norm over the answer's; 0 means equal
    outliers: float = 0.0  # the share of elements left out, where rounding decides a branch
    # The least work that any version needs: each byte of input and output once, for each element,
    bytes_each: int = 0
    # and the f32 additions and multiplications, from the inputs. None where they are not the work.
    flops: Callable[..., float] | None = None

    def inputs(self, size: int) -> Inputs:
        return self.make_inputs(np.random.default_rng(1), size)

    def accepts(self, result: Any, expected: Any) -> bool:
        result, expected = np.asarray(result), np.asarray(expected)
        if result.shape != expected.shape:
            return False
        if self.tolerance == 0:
            return bool(np.array_equal(result, expected))
        # In blocks, since a result can take a quarter of the machine's memory.
        blocks = (np.array_split(each.ravel(), 16) for each in (result, expected))
        dtype = np.result_type(expected, "f")
        errors: Iterable[Array] = (
            np.abs(np.subtract(*pair, dtype=dtype)) for pair in zip(*blocks, strict=True)
        )
        if self.outliers:
            kept = math.ceil(result.size * (1 - self.outliers))
            errors = [np.sort(np.concatenate(list(errors)))[:kept]]
        error = math.hypot(*map(np.linalg.norm, errors))
        return bool(error <= self.tolerance * np.linalg.norm(expected.ravel()))


def uniform(random: np.random.Generator, low: float, high: float, *shape: int) -> Array:
    return low + (high - low) * random.random(shape, np.float32)


def sparse_matrix(random: np.random.Generator, rows: int) -> Inputs:
    """Rows of 1 to 31 entries within a band of 4,096 columns."""
    lengths = random.integers(1, 32, rows)
    row_of = np.repeat(np.arange(rows), lengths)
    return {
        "starts": np.concatenate([[0], lengths.cumsum()]).astype(np.int32),
        "columns": ((row_of + random.integers(0, 4096, row_of.size)) % rows).astype(np.int32),
        "entries": uniform(random, 0, 1, row_of.size),
        "x": uniform(random, 0, 1, rows),
    }


def offsets(random: np.random.Generator, rows: int, segments: int) -> Array:
    cuts = random.choice(np.arange(1, rows), segments - 1, replace=False)
    return np.concatenate([[0], np.sort(cuts), [rows]])


WORKLOADS = {
    "triad": Workload(
        1 << 25,
        lambda random, n: {"b": uniform(random, 0, 1, n), "c": uniform(random, 0, 1, n)},
        lambda b, c: b + 3.0 * c,
        bytes_each=12,
    ),
    "negative_max": Workload(
        1 << 25,
        lambda random, n: {"x": -uniform(random, 1, 2, n)},
        lambda x: x.max(),
        tolerance=0,
        bytes_each=4,
    ),
    "histogram_i64": Workload(
        1 << 24,
        lambda random, n: {
            "index": random.integers(0, 4096, n, np.int32),
            "value": random.integers(-(1 << 40), 1 << 40, n),
            "bins": 4096,
        },
        answers.histogram,
        tolerance=0,
        bytes_each=12,
    ),
    "binned_max": Workload(
        1 << 24,
        lambda random, n: {
            "index": random.integers(0, 65536, n, np.int32),
            "value": random.standard_normal(n, np.float32) - 3,
            "bins": 65536,
        },
        answers.binned_max,
        tolerance=0,
        bytes_each=8,
    ),
    "stencil": Workload(
        1024**2,
        lambda random, n: {"u": uniform(random, 0, 1, math.isqrt(n), math.isqrt(n))},
        answers.stencil,
        bytes_each=8,
    ),
    "mandelbrot": Workload(
        768**2,
        lambda _, n: {"side": math.isqrt(n), "limit": 200},
        answers.mandelbrot,
        outliers=0.01,
        flops=lambda **inputs: 8 * answers.mandelbrot(**inputs).sum(),
    ),
    "nbody": Workload(
        4096**2,  # pairs
        lambda random, n: {"position": uniform(random, 0, 1, math.isqrt(n), 3)},
        answers.nbody,
        tolerance=1e-4,
        flops=lambda position: 16 * len(position) ** 2,
    ),
    "option_price": Workload(
        1 << 22,
        lambda random, n: {
            "spot": uniform(random, 5, 30, n),
            "strike": uniform(random, 5, 30, n),
            "years": uniform(random, 0.25, 5.25, n),
        },
        answers.option_price,
        bytes_each=16,
    ),
    "raymarch": Workload(
        512**2,
        lambda _, n: {"side": math.isqrt(n)},
        lambda side: answers.marched(side)[0],
        tolerance=1e-4,
        outliers=0.01,
        flops=lambda side: 17 * answers.marched(side)[1],
    ),
    "particle_grid": Workload(
        1 << 18,
        lambda random, n: {
            "position": uniform(random, 0.1, 0.9, n, 2),
            "velocity": random.standard_normal((n, 2), np.float32),
            "side": 128,
        },
        answers.particle_grid,
        tolerance=1e-4,
        bytes_each=24,
    ),
    "stencil_3d": Workload(
        256**3,
        lambda random, n: {"u": uniform(random, 0, 1, *[round(n ** (1 / 3))] * 3)},
        answers.stencil_3d,
        bytes_each=8,
    ),
    "sparse_product": Workload(1 << 19, sparse_matrix, answers.sparse_product, bytes_each=140),
    "life": Workload(
        2000**2,
        lambda random, n: {"cells": random.integers(0, 2, (math.isqrt(n),) * 2, np.int32)},
        answers.life,
        tolerance=0,
        bytes_each=8,
    ),
    "great_circle": Workload(
        1 << 21,
        lambda random, n: {
            "latitude": random.uniform(-1.5, 1.5, n),
            "longitude": random.uniform(-3, 3, n),
        },
        answers.great_circle,
        tolerance=1e-13,
        bytes_each=24,
    ),
    "mpm_3d": Workload(
        1 << 16,
        lambda random, n: {
            "position": uniform(random, 0.3, 0.7, n, 3),
            "velocity": random.standard_normal((n, 3), np.float32),
            "strain": np.eye(3, dtype=np.float32) + uniform(random, -0.2, 0.2, n, 3, 3),
            "side": 48,
        },
        answers.mpm_3d,
        tolerance=1e-3,
        bytes_each=72,
    ),
}

# The sizes are rows. Each is one call of the op library.
OPS = {
    "scatter_add_i64": Workload(
        1 << 24,
        lambda random, n: {
            "start": np.zeros(2, np.int64),
            "index": random.integers(0, 2, n),
            "src": random.integers(0, 1 << 36, n),
        },
        lambda **arrays: answers.reduce_at(np.add, **arrays),
        tolerance=0,
    ),
    "scatter_max_rows": Workload(
        1 << 20,
        lambda random, n: {
            "start": np.full((n // 21 + 1, 32), -1e30, np.float32),
            "index": random.integers(0, n // 21 + 1, n),
            "src": random.standard_normal((n, 32), np.float32),
        },
        lambda **arrays: answers.reduce_at(np.maximum, **arrays),
        tolerance=0,
    ),
    "scatter_nd": Workload(
        19_200,
        lambda random, n: {
            "start": uniform(random, 0, 1, n // 600 + 5, 128, 128, 256),
            "index": random.integers(1, 5, (n, 3)),
            "src": uniform(random, 0, 1, n, 256),
        },
        lambda start, index, src: answers.reduce_at(np.add, start, tuple(index.T), src),
    ),
    "segment_sum_f16": Workload(
        1 << 20,
        lambda random, n: {
            "src": uniform(random, 0, 1, n, 32).astype(np.float16),
            "indptr": offsets(random, n, n // 21 + 1),
        },
        lambda src, indptr: np.add.reduceat(src, indptr[:-1], dtype=np.float32),
        tolerance=5e-3,
    ),
    "gather_csr_f16": Workload(
        1 << 20,
        lambda random, n: {
            "src": uniform(random, 0, 1, n // 21 + 1, 32).astype(np.float16),
            "indptr": offsets(random, n, n // 21 + 1),
        },
        lambda src, indptr: np.repeat(src, np.diff(indptr), axis=0),
        tolerance=0,
    ),
}

# The cost of a call: so little data that moving it takes no time.
CALLS = {
    "launch": Workload(16, lambda random, n: {"x": uniform(random, 0, 1, n)}, lambda x: 2 * x),
    "small_scatter": dataclasses.replace(OPS["scatter_add_i64"], size=100),
    "small_gather": Workload(
        100,
        lambda random, n: {"src": uniform(random, 0, 1, n), "index": random.integers(0, n, n)},
        lambda src, index: src[index],
    ),
    "small_segments": Workload(
        100,
        lambda random, n: {
            "src": uniform(random, 0, 1, n),
            "indptr": offsets(random, n, n // 10 + 1),
        },
        lambda src, indptr: np.add.reduceat(src, indptr[:-1]),
    ),
}
