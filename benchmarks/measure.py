"""Times the kernel workloads on one backend, beside PyTorch if it is installed.

Every answer is checked against NumPy's, and a wrong one makes the exit status 1.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import taichi_lite as ti
import with_taichi_lite
from taichi_lite import _runtime
from workloads import WORKLOADS, Inputs, Job


@dataclass(frozen=True)
class Timer:
    samples: int
    steps: int

    def seconds(self, step: Callable[[], object], wait: Callable[[], object]) -> float:
        """The median time of a step. Steps are queued in runs, so a GPU's latency is left out."""
        step()
        wait()
        times = []
        for _ in range(self.samples):
            start = time.perf_counter()
            for _ in range(self.steps):
                step()
            wait()
            times.append((time.perf_counter() - start) / self.steps)
        return statistics.median(times)


class Torch:
    def __init__(self, arch: str) -> None:
        self.module = importlib.import_module("torch")
        self.device = "cpu" if arch == "cpu" else f"cuda:{os.environ.get('TI_VISIBLE_DEVICE') or 0}"

    @staticmethod
    def find(arch: str) -> Torch | None:
        if importlib.util.find_spec("torch") is None:
            return None
        torch = Torch(arch)
        return torch if arch == "cpu" or torch.module.cuda.is_available() else None

    def job(self, name: str, inputs: Inputs) -> Job | None:
        prepare = getattr(importlib.import_module("with_torch"), name, None)
        if prepare is None:
            return None
        job: Job = prepare(**{key: self.resident(value) for key, value in inputs.items()})
        return job

    def resident(self, value: Any) -> Any:
        is_array = isinstance(value, np.ndarray)
        return self.module.from_numpy(value).to(self.device) if is_array else value

    def wait(self) -> None:
        if self.device != "cpu":
            self.module.cuda.synchronize(self.device)


def copy_bandwidth(timer: Timer, elements: int) -> float:
    """Bytes read and written in a second by the backend's own copy between two arrays."""
    source, target = ti.ndarray(ti.f32, elements), ti.ndarray(ti.f32, elements)
    source.fill(1.0)  # untouched host pages would all be one page of zeros
    return 8 * elements / timer.seconds(lambda: target.copy_from(source), ti.sync)


def measure(name: str, shrink: int, timer: Timer, torch: Torch | None) -> bool:
    """Prints the workload's row, and says whether every answer was right."""
    workload = WORKLOADS[name]
    size = max(workload.size // shrink, 1)
    inputs = workload.inputs(size)
    expected = workload.answer(**inputs)

    def checked_time(job: Job, wait: Callable[[], object]) -> float | None:
        seconds = timer.seconds(job.step, wait)
        return seconds if workload.accepts(job.result(), expected) else None

    times = [checked_time(getattr(with_taichi_lite, name)(**inputs), ti.sync)]
    if torch and (peer := torch.job(name, inputs)):
        times.append(checked_time(peer, torch.wait))
    cells = ["WRONG" if seconds is None else f"{seconds * 1e3:.4f}" for seconds in times]
    cells += ["-"] * (2 - len(cells))
    if workload.bytes_each and times[0]:
        bandwidth = workload.bytes_each * size / times[0]
        copy = copy_bandwidth(timer, size)
        cells.append(f"{bandwidth * 1e-9:.0f} GB/s, and a copy {copy * 1e-9:.0f}")
    print_row(name, *cells)
    return None not in times


def print_row(name: str, ours: str, theirs: str, remark: str = "") -> None:
    print(f"{name:16}{ours:>16}{theirs:>14}   {remark}".rstrip(), flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--shrink", type=positive, default=1, help="divides every size")
    parser.add_argument("--samples", type=positive, default=7, help="their median is reported")
    parser.add_argument("--steps", type=positive, default=20, help="in each sample")
    options = parser.parse_args(arguments)

    arch = getattr(ti, options.arch)
    ti.init(arch=arch, enable_fallback=False)
    runtime = _runtime.current()
    if runtime.options.arch != arch:
        parser.error(f"TI_ARCH overrides --arch {options.arch}; unset it")
    torch = Torch.find(options.arch)
    print(f"device: {runtime.core.device_name}")
    print(f"PyTorch: {torch.module.__version__ if torch else 'not installed for this backend'}")
    print_row("workload", "taichi_lite ms", "PyTorch ms", "bandwidth")
    timer = Timer(options.samples, options.steps)
    right = [measure(name, options.shrink, timer, torch) for name in options.only or WORKLOADS]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
