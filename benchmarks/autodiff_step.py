"""Times forward plus backward of an MPM step, with taichi_lite and, if it is installed, Taichi.

Each runs in a process of its own, whose peak resident memory is reported too. If their gradients
differ, the exit status is 1.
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
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import resident

PACKAGES = "taichi_lite", "taichi"


def read_options(command_line: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--side", type=int, default=180, help="particles along each axis")
    parser.add_argument("--cells", type=int, default=128, help="grid cells along each axis")
    parser.add_argument("--steps", type=int, default=32, help="on one tape")
    parser.add_argument("--samples", type=int, default=7)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args(command_line)


def measure_here(options: argparse.Namespace, package: str, output: str) -> None:
    ti = importlib.import_module(package)
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False, offline_cache=False)
    build = importlib.import_module("autodiff_mpm").build
    run, result = build(ti, options.side, options.cells, options.steps)
    run()
    times = []
    for _ in range(options.samples):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) / options.steps)
    np.savez(output, seconds=statistics.median(times), peak=resident.peak(), gradient=result())


def measure(package: str, command_line: Sequence[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.npz")
        command = [sys.executable, __file__, *command_line, "--child", package, str(output)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(output) as saved:
            return dict(saved)


def main(command_line: Sequence[str]) -> int:
    options = read_options(command_line)
    if options.child:
        measure_here(options, *options.child)
        return 0
    print(
        f"MPM, forward plus backward: {options.side**2} particles, "
        f"{options.cells}^2 cells, {options.steps} steps"
    )
    results = {}
    for package in filter(importlib.util.find_spec, PACKAGES):
        result = results[package] = measure(package, command_line)
        print(
            f"{package:12}{1e3 * result['seconds']:8.2f} ms a step"
            f"{result['peak'] / 2**20:8.0f} MiB at peak"
        )
    if "taichi" not in results:
        return 0
    ours, theirs = (results[package] for package in PACKAGES)
    error = np.linalg.norm(ours["gradient"] - theirs["gradient"]) / np.linalg.norm(
        theirs["gradient"]
    )
    if not error < 1e-3:
        print(f"WRONG: the gradients differ by {error:.1e} of their norm")
        return 1
    print(
        f"{theirs['seconds'] / ours['seconds']:.2f}x as fast as Taichi, in "
        f"{ours['peak'] / theirs['peak']:.2f}x the memory; the gradients differ by {error:.1e}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
