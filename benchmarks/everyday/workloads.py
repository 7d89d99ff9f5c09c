"""The inputs of each everyday workload, and how its answer is judged."""

from __future__ import annotations

import math

import numpy as np

from answers import Array
from everyday import answers
from workloads import Inputs, Workload, uniform

LIQUID_DENSITY = 0.8442  # atoms in a unit cube, near the triple point of the Lennard-Jones fluid
CUTOFF = 2.5
SKIN = 0.3  # how far past the cutoff a Verlet list reaches


def square(random: np.random.Generator, elements: int) -> Array:
    return uniform(random, 0, 1, *[math.isqrt(elements)] * 2)


def tall_matrix(random: np.random.Generator, elements: int) -> Inputs:
    columns = max(math.isqrt(elements // 4), 1)
    return {"a": uniform(random, 0, 1, 4 * columns, columns)}


def wide_picture(random: np.random.Generator, pixels: int) -> Inputs:
    rows = max(math.isqrt(pixels * 9 // 16), 3)
    return {"image": random.integers(0, 256, (rows, rows * 16 // 9, 3), np.uint8)}


def sorted_particles(random: np.random.Generator, count: int) -> Inputs:
    """Points in the unit cube, about five to a cell, and where each cell's points start."""
    side = max(round((count / 4.75) ** (1 / 3)), 1)
    position = uniform(random, 0, 1, count, 3)
    keys = np.ravel_multi_index(tuple((position * side).astype(np.int32).T), (side,) * 3, "clip")
    order = np.argsort(keys)
    starts = np.searchsorted(keys[order], np.arange(side**3 + 1)).astype(np.int32)
    return {"position": position[order], "starts": starts, "side": side}


def spring_mesh(random: np.random.Generator, points: int) -> Inputs:
    """Each point has springs to two of the next thousand."""
    first = np.repeat(np.arange(points, dtype=np.int32), 2)
    second = (first + random.integers(1, min(points, 1000), first.size, np.int32)) % points
    return {"position": uniform(random, 0, 1, points, 3), "ends": np.stack([first, second], 1)}


def liquid(random: np.random.Generator, atoms: int) -> Inputs:
    """A shaken face-centred cubic lattice in a periodic box of at least three cells a side."""
    side = max(round((atoms / 4) ** (1 / 3)), 6)
    spacing = (4 / LIQUID_DENSITY) ** (1 / 3)
    corners = np.indices((side,) * 3).reshape(3, -1).T
    basis = np.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]]) + 0.25
    sites = (corners[:, None] + basis).reshape(-1, 3) * spacing
    position = (sites + random.uniform(-0.15, 0.15, sites.shape)).astype(np.float32)
    return {"position": position, "box": side * spacing, "cutoff": CUTOFF}


def listed_liquid(random: np.random.Generator, atoms: int) -> Inputs:
    """The same, with a row of neighbours for each atom, and the length of each row."""
    inputs = liquid(random, atoms)
    count = len(inputs["position"])
    pairs = answers.close_pairs(inputs["position"], inputs["box"], CUTOFF + SKIN)
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    first, second = first[first != second], second[first != second]
    return inputs | {
        "lists": answers.rows_by_key(first, second, count, 128, 0),
        "lengths": np.bincount(first, minlength=count).astype(np.int32),
    }


EVERYDAY = {
    "matmul": Workload(
        512**2,
        lambda random, n: {"a": square(random, n), "b": square(random, n)},
        lambda a, b: a.astype(np.float64) @ b,
        flops=lambda a, b: 2 * len(a) ** 3,
    ),
    "matvec": Workload(
        2048**2,
        lambda random, n: {"a": square(random, n), "x": uniform(random, 0, 1, math.isqrt(n))},
        lambda a, x: a.astype(np.float64) @ x,
        bytes_each=4,
    ),
    "softmax": Workload(
        4096 * 1000,
        lambda random, n: {"a": random.standard_normal((max(n // 1000, 1), 1000), np.float32)},
        answers.softmax,
        bytes_each=8,
    ),
    "column_sums": Workload(
        4096 * 1024, tall_matrix, lambda a: a.sum(axis=0, dtype=np.float64), bytes_each=4
    ),
    "row_sums": Workload(
        4096 * 1024, tall_matrix, lambda a: a.sum(axis=1, dtype=np.float64), bytes_each=4
    ),
    "transpose": Workload(
        2048**2,
        lambda random, n: {"a": square(random, n)},
        lambda a: a.T,
        tolerance=0,
        bytes_each=8,
    ),
    "blur_u8": Workload(1080 * 1920, wide_picture, answers.blur_u8, tolerance=0, bytes_each=6),
    "neighbours": Workload(1 << 16, sorted_particles, answers.neighbours),
    "fill_cells": Workload(
        1 << 20,
        lambda random, n: {
            "cell": random.integers(0, max(n // 64, 1), n, np.int32),
            "cells": max(n // 64, 1),
            "capacity": 160,
        },
        answers.fill_cells,
        tolerance=0,
    ),
    "compact": Workload(
        1 << 22,
        lambda random, n: {"a": uniform(random, 0, 1, n)},
        lambda a: np.sort(a[a > 0.5]),
        tolerance=0,
        bytes_each=6,
    ),
    "primes": Workload(500_000, lambda _, n: {"limit": n}, answers.primes, tolerance=0),
    "subsequence": Workload(
        3000**2,
        lambda random, n: {
            "a": random.integers(0, 20, math.isqrt(n), np.int32),
            "b": random.integers(0, 20, math.isqrt(n), np.int32),
        },
        answers.subsequence,
        tolerance=0,
    ),
    "springs": Workload(1 << 20, spring_mesh, answers.springs, bytes_each=40),
    "blocked_stencil": Workload(
        128**3,
        lambda random, n: {"u": uniform(random, 0, 1, *[8 * max(round(n ** (1 / 3) / 8), 1)] * 3)},
        answers.blocked_stencil,
        bytes_each=8,
    ),
}

# The sizes are atoms. Rounding decides whether a pair at the cutoff counts.
PAIR_FORCES = {
    "lennard_jones_cells": Workload(32_000, liquid, answers.lennard_jones, tolerance=1e-4),
    "lennard_jones_verlet": Workload(32_000, listed_liquid, answers.lennard_jones, tolerance=1e-4),
}
