"""Times forward plus backward of an MPM step, with taichi_lite and, if it is installed, Taichi.

The state has an axis for time. taichi_lite also steps it in place, for as many steps and for ten
times as many. Each runs in a process of its own, whose peak resident memory is reported too. If
the gradients differ, the exit status is 1.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import resident

Result = dict[str, Any]
GROWTH = 10


def read_options(command_line: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--side", type=int, default=180, help="particles along each axis")
    parser.add_argument("--cells", type=int, default=128, help="grid cells along each axis")
    parser.add_argument("--steps", type=int, default=32, help="on one tape")
    parser.add_argument("--samples", type=int, default=7)
    parser.add_argument("--in-place", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args(command_line)


def measure_here(options: argparse.Namespace, package: str, output: str) -> None:
    ti = importlib.import_module(package)
    # Taichi warns at each call of a plain function in a kernel, here one that only picks indices.
    warnings.filterwarnings("ignore", ".*Calling non-taichi function")
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False, offline_cache=False)
    build = importlib.import_module("autodiff_mpm").build
    run, result = build(ti, options.side, options.cells, options.steps, options.in_place)
    run()
    times = []
    for _ in range(options.samples):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) / options.steps)
    np.savez(output, seconds=statistics.median(times), peak=resident.peak(), gradient=result())


def measure(package: str, command_line: Sequence[str]) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.npz")
        command = [sys.executable, __file__, *command_line, "--child", package, str(output)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(output) as saved:
            return dict(saved)


def describe(label: str, result: Result) -> str:
    milliseconds, mebibytes = 1e3 * result["seconds"], result["peak"] / 2**20
    return f"{label:12}{milliseconds:8.2f} ms a step{mebibytes:8.0f} MiB at peak"


def gradients_agree(result: Result, expected: Result) -> bool:
    difference = np.linalg.norm(result["gradient"] - expected["gradient"])
    error = difference / np.linalg.norm(expected["gradient"])
    agree = bool(error < 1e-3)
    print(f"{'' if agree else 'WRONG: '}The gradients differ by {error:.1e} of their norm")
    return agree


def compare_with_taichi(ours: Result, command_line: Sequence[str]) -> bool:
    theirs = measure("taichi", command_line)
    print(describe("taichi", theirs))
    print(
        f"{theirs['seconds'] / ours['seconds']:.2f}x as fast as Taichi, in "
        f"{ours['peak'] / theirs['peak']:.2f}x the memory"
    )
    return gradients_agree(ours, theirs)


def compare_in_place(with_time_axis: Result, steps: int, command_line: Sequence[str]) -> bool:
    print("The same with taichi_lite, stepped in place")
    results = []
    for count in (steps, GROWTH * steps):
        results.append(measure("taichi_lite", [*command_line, "--in-place", f"--steps={count}"]))
        print(describe(f"{count} steps", results[-1]))
    short, long = results
    print(
        f"{GROWTH}x the steps take {GROWTH * long['seconds'] / short['seconds']:.2f}x the time, in "
        f"{long['peak'] / short['peak']:.2f}x the memory"
    )
    return gradients_agree(short, with_time_axis)


def main(command_line: Sequence[str]) -> int:
    options = read_options(command_line)
    if options.child:
        measure_here(options, *options.child)
        return 0
    print(
        f"MPM, forward plus backward: {options.side**2} particles, "
        f"{options.cells}^2 cells, {options.steps} steps"
    )
    ours = measure("taichi_lite", command_line)
    print(describe("taichi_lite", ours))
    right = not importlib.util.find_spec("taichi") or compare_with_taichi(ours, command_line)
    right &= compare_in_place(ours, options.steps, command_line)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
