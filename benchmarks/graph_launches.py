"""Times a graph of 50 small kernels beside the same 50 calls, and beside Taichi's graph.

The launches repeat five kernels, each on the same arrays or each launch on arrays of its own.
Every answer is checked against NumPy's, and a wrong one makes the exit status 1.
"""

import argparse
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import packages
from tables import Figures, run_script

KERNELS, LAUNCHES, LENGTH = 5, 50, 16
ARRAY_COUNTS = {"on 2 arrays": 2, "on 11 arrays": 11}


def make_kernel(ti: Any, offset: int) -> Any:
    floats = ti.types.ndarray(ti.f32, 1)

    @ti.kernel
    def relax(a: ti.f32, x: floats, y: floats):
        for i in x:
            y[i] = a * x[i] + offset

    return relax


def median_seconds(step: Callable[[], object], wait: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.2:
        start = time.perf_counter()
        for _ in range(10):
            step()
        wait()
        times.append((time.perf_counter() - start) / 10)
    return statistics.median(times)


def trial(package: str, count: int) -> Figures:
    ti = packages.adopt(package)
    kernels = [make_kernel(ti, offset) for offset in range(KERNELS)]
    arrays = [ti.ndarray(ti.f32, LENGTH) for _ in range(count)]
    launches = [(k % KERNELS, k % count, (k + 1) % count) for k in range(LAUNCHES)]
    kind, builder = ti.graph.ArgKind, ti.graph.GraphBuilder()
    a = ti.graph.Arg(kind.SCALAR, "a", ti.f32)
    names = [ti.graph.Arg(kind.NDARRAY, str(k), ti.f32, ndim=1) for k in range(count)]
    for kernel, x, y in launches:
        builder.dispatch(kernels[kernel], a, names[x], names[y])
    graph, values = builder.compile(), {"a": 0.5} | {str(k): each for k, each in enumerate(arrays)}
    calls = [(kernels[kernel], arrays[x], arrays[y]) for kernel, x, y in launches]

    def call_each() -> None:
        for kernel, x, y in calls:
            kernel(0.5, x, y)

    expected = np.zeros((count, LENGTH), np.float32)
    for offset, x, y in launches:
        expected[y] = 0.5 * expected[x] + offset
    figures: Figures = {"right": True}
    for name, step in {"graph": lambda: graph.run(values), "calls": call_each}.items():
        for each in arrays:
            each.fill(0)
        step()
        figures["right"] &= np.allclose([each.to_numpy() for each in arrays], expected)
        figures[name] = median_seconds(step, ti.sync)
    return figures


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{f'microseconds for {LAUNCHES} launches':32}{'graph':>10}{'calls':>10}")
    right = True
    for package in filter(importlib.util.find_spec, (packages.OURS, "taichi")):
        for title, count in ARRAY_COUNTS.items():
            figures = run_script(Path(__file__).name, "trial", json.dumps([package, count]))
            times = "".join(f"{1e6 * figures.get(name, 0):10.1f}" for name in ("graph", "calls"))
            print(f"{f'{package}, {title}':32}{times if figures['right'] else 'WRONG':>20}")
            right = right and figures["right"]
    return 0 if right else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["trial"]:
        print(json.dumps(trial(*json.loads(sys.argv[2]))))
    else:
        sys.exit(main())
