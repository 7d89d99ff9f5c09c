"""What this machine can do at best, measured through NumPy and so without our compiler."""

from __future__ import annotations

import os
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np

CORES = len(os.sched_getaffinity(0))


def bandwidth(traffic: int) -> float:
    """Bytes read and written in a second, by all cores, in copies that move `traffic` in all."""
    repeats = max(2**30 // traffic, 1)

    def copy(pair: list[np.ndarray]) -> None:
        for _ in range(repeats):
            np.copyto(pair[0], pair[1])

    pairs = [[np.ones(traffic // (2 * CORES), np.uint8) for _ in range(2)] for _ in range(CORES)]
    with ThreadPoolExecutor(CORES) as pool:
        times = timeit.repeat(lambda: list(pool.map(copy, pairs)), number=1, repeat=5)
    return traffic * repeats / min(times)


def flop_rate() -> float:
    """Of a large f32 matrix product in BLAS."""
    side = 3072
    matrix = np.ones((side, side), np.float32)
    rate = 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=4))
    time.sleep(0.5)  # BLAS threads spin for a while after a call
    return float(rate)
