"""One measurement of one package, in a process of its own. It prints its figures as JSON."""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import packages
import resident
from everyday.workloads import EVERYDAY, PAIR_FORCES
from simulations import EXAMPLES, GALLERY
from workloads import CALLS, OPS, WORKLOADS, Inputs, Job

Figures = dict[str, Any]
COMPARED_STEPS = 3


def seconds_for(step: Callable[[], object], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls


def agrees_with_first(result: np.ndarray, answer: Path, rtol: float, atol: float = 1e-8) -> bool:
    """The first package to use the file leaves its result there, as the answer for the others."""
    if not answer.exists():
        np.save(answer, result)
    return bool(np.allclose(result, np.load(answer), rtol, atol))


def prepare(package: str, name: str, inputs: Inputs, threads: int, tensors: bool) -> Job | None:
    modules = [f"with_{package}"]
    if package in packages.COMPATIBLE:
        packages.adopt(package, **({"cpu_max_num_threads": threads} if threads else {}))
        modules = ["with_taichi_lite"] + ["with_ops"] * (package == packages.OURS)
    if name in EVERYDAY | PAIR_FORCES:
        modules = [] if package == "torch" else [f"everyday.{modules[0]}"]
    if tensors or package == "torch":
        tensor = importlib.import_module("torch").from_numpy
        inputs = {k: tensor(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()}
    for module in modules:
        if make := getattr(importlib.import_module(module), name, None):
            job: Job = make(**inputs)
            return job
    return None


def workload(
    package: str, name: str, scale: float = 1, threads: int = 0, tensors: bool = False
) -> Figures:
    """No figures means that the package has no version of it."""
    chosen = (EVERYDAY | PAIR_FORCES | WORKLOADS | OPS | CALLS)[name]
    inputs = chosen.inputs(max(int(chosen.size * scale), 1))
    job = prepare(package, name, inputs, threads, tensors)
    if job is None:
        return {}
    resident.forget_peak()
    held = resident.now()
    first = seconds_for(job.step)
    calls = 1000 if name in CALLS else 1
    times: list[float] = []
    while len(times) < 5 or (sum(times) * calls < 0.5 and len(times) < 300):
        times.append(seconds_for(job.step, calls))
    seconds = statistics.median(times)
    figures = {"seconds": seconds, "compile": first - seconds, "memory": resident.peak() - held}
    return figures | {"right": chosen.accepts(job.result(), chosen.answer(**inputs))}


def unrolled(package: str, taps: int) -> Figures:
    """Its time is that of the first call, which is all but entirely the compiler's."""
    packages.adopt(package)
    x = np.random.default_rng(1).random(256 + taps, np.float32)
    job: Job = importlib.import_module("with_taichi_lite").unrolled(x, taps)
    seconds = seconds_for(job.step)
    windows = np.lib.stride_tricks.sliding_window_view(x, taps)[:256]
    expected = np.where(windows > 0.5, windows, 0) @ (1 / (1 + np.arange(taps)))
    return {"seconds": seconds, "right": bool(np.allclose(job.result(), expected, rtol=1e-3))}


def simulation(package: str, name: str, examples: str, folder: str) -> Figures:
    """The first package to use the folder leaves its start and its answer there for the others."""
    chosen = (EXAMPLES if examples else GALLERY)[name]
    advance, fields = chosen.load(packages.adopt(package), name, Path(examples))
    start, answer = Path(folder, "start.npz"), Path(folder, "answer.npy")
    if not start.exists():
        np.savez(start, **{key: field.to_numpy() for key, field in fields.items()})
    for key, array in np.load(start).items():
        fields[key].from_numpy(array)
    first, *later = (seconds_for(advance) for _ in range(COMPARED_STEPS))
    result = fields[chosen.field].to_numpy()
    if not answer.exists():
        np.save(answer, result)
    error = chosen.error(result, np.load(answer))
    seconds = statistics.median(seconds_for(advance) for _ in range(chosen.steps))
    figures = {"seconds": seconds, "compile": first - min(later), "error": error}
    return figures | {"right": error <= chosen.tolerance}


if __name__ == "__main__":
    trial: Any = {"workload": workload, "unrolled": unrolled, "simulation": simulation}[sys.argv[1]]
    print(json.dumps(trial(**json.loads(sys.argv[2]))))
