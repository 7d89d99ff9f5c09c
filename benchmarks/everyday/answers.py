"""The right answer to each everyday workload, as NumPy computes it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from answers import Array


def ranks_in_groups(keys: Array) -> Array:
    """For sorted keys, how many equal ones come before each."""
    return np.asarray(np.arange(len(keys)) - np.searchsorted(keys, keys))


def rows_by_key(keys: Array, values: Array, rows: int, width: int, padding: int) -> Array:
    """A table whose row k starts with the values that have the key k, in their order."""
    order = np.argsort(keys, kind="stable")
    table = np.full((rows, width), padding, np.int32)
    table[keys[order], ranks_in_groups(keys[order])] = values[order]
    return table


def close_pairs(position: Array, box: float, reach: float) -> Iterator[tuple[Array, Array]]:
    """Batches of the ordered pairs within reach in a periodic box, each point with itself too."""
    side = int(box / reach)
    assert side >= 3, "or one cell would be a neighbour twice"
    cell = (position * (side / box)).astype(np.int64) % side
    keys = np.ravel_multi_index(tuple(cell.T), (side,) * 3)
    members = rows_by_key(keys, np.arange(len(keys)), side**3, np.bincount(keys).max(), -1)
    for step in np.ndindex(3, 3, 3):
        others = members[np.ravel_multi_index(tuple((cell + step - 1).T), (side,) * 3, "wrap")]
        first, slot = np.nonzero(others >= 0)
        second = others[first, slot]
        offset = nearest_image(position[first] - position[second], box)
        is_close = np.einsum("pa,pa->p", offset, offset) < reach**2
        yield first[is_close], second[is_close]


def nearest_image(offset: Array, box: float) -> Array:
    return np.asarray(offset - box * np.round(offset / box))


def softmax(a: Array) -> Array:
    powers = np.exp(a.astype(np.float64))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def blur_u8(image: Array) -> Array:
    rows, columns = len(image) - 2, image.shape[1] - 2
    total = sum(image[p : p + rows, q : q + columns].astype(np.int32) for p, q in np.ndindex(3, 3))
    out = np.zeros_like(image)
    out[1:-1, 1:-1] = total // 9
    return out


def neighbours(position: Array, starts: Array, side: int) -> Array:
    """The density of smoothed particles whose radius is one cell."""
    position = position.astype(np.float64) * side
    density = np.zeros(len(position))
    # A box with room to spare has no pairs across its walls.
    for first, second in close_pairs(position, side + 3, 1):
        distance = np.linalg.norm(position[first] - position[second], axis=1)
        density += np.bincount(first, (1 - distance) ** 3, len(position))
    return density


def fill_cells(cell: Array, cells: int, capacity: int) -> Array:
    """Each cell's row of slots, sorted. Those that stay empty hold 0."""
    return np.sort(rows_by_key(cell, np.arange(len(cell)), cells, capacity, 0))


def primes(limit: int) -> int:
    is_prime = np.arange(limit) >= 2
    for factor in range(2, math.isqrt(limit) + 1):
        is_prime[factor * factor :: factor] = False
    return int(is_prime.sum())


def subsequence(a: Array, b: Array) -> Array:
    """The length of the longest common subsequence of each two prefixes."""
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i, letter in enumerate(a):
        from_above = np.maximum(table[i, :-1] + (b == letter), table[i, 1:])
        table[i + 1, 1:] = np.maximum.accumulate(from_above)
    return table


def springs(position: Array, ends: Array) -> Array:
    offset = position[ends[:, 0]].astype(np.float64) - position[ends[:, 1]]
    pull = offset * (1 - 0.5 / np.linalg.norm(offset, axis=1, keepdims=True))
    force = np.zeros(position.shape)
    np.subtract.at(force, ends[:, 0], pull)
    np.add.at(force, ends[:, 1], pull)
    return force


def blocked_stencil(u: Array) -> Array:
    around = np.asarray(sum(np.roll(u, step, axis) for axis in range(3) for step in (-1, 1)))
    return np.pad(around[1:-1, 1:-1, 1:-1], 1)


def lennard_jones(position: Array, box: float, cutoff: float, **_: Array) -> Array:
    """The force on each atom, in reduced units."""
    position = position.astype(np.float64)
    force = np.zeros_like(position)
    for first, second in close_pairs(position, box, cutoff):
        first, second = first[first != second], second[first != second]
        offset = nearest_image(position[first] - position[second], box)
        r = np.linalg.norm(offset, axis=1, keepdims=True)
        np.add.at(force, first, (48 * r**-14 - 24 * r**-8) * offset)
    return force
