"""What this machine can do at best, measured through NumPy and so without our compiler."""

from __future__ import annotations

import os
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

CORES = len(os.sched_getaffinity(0))


def bandwidth(traffic: int) -> float:
    """Bytes in a second, by all cores, over this much memory: the better of copying and reading."""
    repeats = max(2**29 // traffic, 1)

    def copy(halves: NDArray[np.int32]) -> None:
        for _ in range(repeats):
            np.copyto(halves[0], halves[1])

    def read(halves: NDArray[np.int32]) -> None:
        for _ in range(repeats):
            halves.max()

    shares = [np.ones((2, traffic // (8 * CORES)), np.int32) for _ in range(CORES)]

    def seconds(work: Callable[[NDArray[np.int32]], None]) -> float:
        with ThreadPoolExecutor(CORES) as pool:
            return min(timeit.repeat(lambda: list(pool.map(work, shares)), number=1, repeat=9))

    return traffic * repeats / min(seconds(copy), seconds(read))


def flop_rate() -> float:
    """Of a large f32 matrix product in BLAS."""
    side = 3072
    matrix = np.ones((side, side), np.float32)
    rate = 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=4))
    time.sleep(0.5)  # BLAS threads spin for a while after a call
    return float(rate)
