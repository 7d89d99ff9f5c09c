"""Keys that take a radix sort down each of its paths."""

import numpy as np


def random_bits(rng, length, dtype):
    """Among floats these are of every magnitude, and NaNs of both signs."""
    if dtype == np.bool_:
        return rng.random(length) < 0.5
    return rng.integers(0, 256, length * np.dtype(dtype).itemsize, np.uint8).view(dtype)


def _extremes(dtype):
    if np.dtype(dtype).kind != "f":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    limits = np.finfo(dtype)
    magnitudes = np.array([0, limits.smallest_subnormal, limits.max, np.inf, np.nan], dtype)
    return np.concatenate([magnitudes, -magnitudes])


def _of_bits(bits, dtype):
    return bits.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def _cells(rng, length, dtype):
    return rng.integers(0, min(length // 8 + 2, 60000), length).astype(dtype)


def _normal(rng, length, dtype):
    return (rng.standard_normal(length) * 1000).astype(np.int64).astype(dtype)


def _with_extremes(rng, length, dtype):
    keys = _normal(rng, length, dtype)
    chosen = rng.random(length) < 0.2
    keys[chosen] = rng.choice(_extremes(dtype), chosen.sum())
    return keys


def _nearly_sorted(rng, length, dtype):
    keys = np.sort(random_bits(rng, length, dtype))
    places = rng.integers(0, length, length // 100 + 1)
    keys[places] = keys[places[::-1]]
    return keys


def _jittered(reach, share):
    """Sorted keys with many ties, of which a share have drifted by up to `reach` places."""

    def make(rng, length, dtype):
        drift = rng.integers(-reach, reach + 1, length) * (rng.random(length) < share)
        return np.sort(_cells(rng, length, dtype))[np.argsort(np.arange(length) + drift)]

    return make


def _sorted_halves(rng, length, dtype):
    keys = _normal(rng, length, dtype)
    return np.concatenate([np.sort(keys[: -length // 2]), np.sort(keys[-length // 2 :])])


def _one_outlier(rng, length, dtype):
    keys = _cells(rng, length, dtype)
    keys[length // 3] = _extremes(dtype)[1]
    return keys


def _nested_clusters(rng, length, dtype):
    """At every scale, most keys tie in their top bits."""
    width = 8 * np.dtype(dtype).itemsize
    shifts = rng.integers(0, width, length).astype(np.uint64)
    return _of_bits(random_bits(rng, length, np.uint64) >> np.uint64(64 - width) >> shifts, dtype)


def _sparse_bits(rng, length, dtype):
    width = 8 * np.dtype(dtype).itemsize
    mask = np.uint64(sum(1 << bit for bit in range(0, width, 7)) | 1 << (width - 1))
    return _of_bits(random_bits(rng, length, np.uint64) & mask, dtype)


DISTRIBUTIONS = {
    "random bits": random_bits,
    "cells": _cells,
    "normal": _normal,
    "with extremes": _with_extremes,
    "only extremes": lambda rng, length, dtype: rng.choice(_extremes(dtype), length),
    "sorted": lambda *given: np.sort(_normal(*given)),
    "last is least": lambda *given: np.roll(np.sort(_normal(*given)), -1),
    "reversed": lambda *given: np.sort(_normal(*given))[::-1].copy(),
    "nearly sorted": _nearly_sorted,
    "slightly jittered": _jittered(12, 0.1),
    "rarely jittered": _jittered(520, 0.0002),
    "jittered": _jittered(30, 1),
    "sorted halves": _sorted_halves,
    "equal": lambda rng, length, dtype: np.ones(length, dtype),
    "periodic": lambda rng, length, dtype: (np.arange(length) % 1024).astype(dtype),
    "one outlier": _one_outlier,
    "nested clusters": _nested_clusters,
    "sparse bits": _sparse_bits,
}
