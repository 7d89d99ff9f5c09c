"""Times every op at one size and at ten times that: ten times the rows, and ten times the slots.

The smaller size already reads or writes more than the caches hold. The drop-in's ops are timed
forward plus backward, and only if PyTorch is installed. It needs 12 GB of memory.
"""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import taichi_lite as ti
import with_ops
from answers import Array
from trial import seconds_for
from workloads import OPS

Step = Callable[[], object]
Case = Callable[[int], Step]  # of the scale

LIMIT = 13
ROWS, WIDTH, ROWS_PER_SLOT = 1 << 20, 32, 21


def floats(*shape: int) -> Array:
    return np.random.default_rng(0).random(shape, np.float32)


def slots(scale: int) -> int:
    return ROWS * scale // ROWS_PER_SLOT


def index(scale: int) -> Array:
    return np.random.default_rng(1).integers(0, slots(scale), ROWS * scale)


def indptr(scale: int) -> Array:
    return np.concatenate([[0], np.bincount(index(scale), minlength=slots(scale)).cumsum()])


def workload(name: str) -> Case:
    def prepare(scale: int) -> Step:
        step: Step = getattr(with_ops, name)(**OPS[name].inputs(OPS[name].size * scale)).step
        return step

    return prepare


def scatter(reduce: str | None, **options: bool) -> Case:
    def prepare(scale: int) -> Step:
        start, at, src = floats(slots(scale), WIDTH), index(scale), floats(ROWS * scale, WIDTH)
        return lambda: ti.scatter(start, 0, at, src, reduce, **options)

    return prepare


def gather(scale: int) -> Step:
    table, at = floats(slots(scale), WIDTH), index(scale)
    return lambda: ti.gather(table, 0, at)


def gather_nd(scale: int) -> Step:
    table, at = floats(slots(scale), WIDTH), index(scale)[:, None]
    return lambda: ti.gather_nd(table, at)


def segment_coo(scale: int) -> Step:
    src, at = floats(ROWS * scale, WIDTH), np.sort(index(scale))
    return lambda: ti.segment_coo(src, at, reduce="max")


def trained(name: str, positions: Callable[[int], Array], **options: Any) -> Case:
    def prepare(scale: int) -> Step:
        torch: Any = importlib.import_module("torch")
        op = getattr(importlib.import_module("taichi_lite.torch_scatter"), name)
        x = torch.from_numpy(floats(ROWS * scale, WIDTH)).requires_grad_()
        at = torch.from_numpy(positions(scale))
        gradient = torch.ones_like(op(x, at, **options))
        return lambda: torch.autograd.grad(op(x, at, **options), x, gradient)

    return prepare


def cases() -> dict[str, Case]:
    found = {name: workload(name) for name in OPS} | {
        "scatter, assignment": scatter(None),
        "scatter, add": scatter("add"),
        "scatter, mean": scatter("mean"),
        "scatter, max and arg": scatter("max", return_arg=True),
        "gather": gather,
        "gather_nd": gather_nd,
        "segment_coo": segment_coo,
    }
    if importlib.util.find_spec("torch") is None:
        return found
    for reduce in ("sum", "mean", "max"):
        found[f"drop-in scatter, {reduce}"] = trained("scatter", index, dim=0, reduce=reduce)
        found[f"drop-in segment_csr, {reduce}"] = trained("segment_csr", indptr, reduce=reduce)
    for name in ("scatter_softmax", "scatter_logsumexp", "scatter_std"):
        found[f"drop-in {name}"] = trained(name, index, dim=0)
    return found


def best_times(case: Case, rounds: int) -> list[float]:
    """The sizes take turns, and each keeps the median of its best round."""
    steps = [case(1), case(10)]
    medians = [
        [
            statistics.median(seconds_for(step) for _ in range(calls))
            for step, calls in zip(steps, (9, 3), strict=True)
        ]
        for _ in range(rounds)
    ]
    return [min(each) for each in zip(*medians, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="cases whose names hold one of these"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ti.init(arch=ti.cpu)
    print(f"{'ms':32}{'1x':>10}{'10x':>10}{'ratio':>8}")
    ratios = {}
    for name, case in cases().items():
        if any(part in name for part in options.only):
            small, large = best_times(case, options.rounds)
            ratios[name] = large / small
            print(f"{name:32}{1e3 * small:10.2f}{1e3 * large:10.2f}{ratios[name]:8.1f}", flush=True)
    above = [name for name, ratio in ratios.items() if ratio > LIMIT]
    print(f"median {statistics.median(ratios.values()):.1f}, above {LIMIT}: {above or 'none'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
