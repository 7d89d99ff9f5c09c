"""Times forward plus backward of reductions over a graph's edges, beside PyTorch and torch_scatter.

The nodes' degrees follow a power law. Edges come in any order with an index, or sorted with an
indptr. PyTorch has several ways to write most cases, and is given its fastest and its smallest.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import resident
from packages import OURS
from tables import Figures, Table, run_script
from trial import seconds_for

PACKAGES = [OURS, "torch", "torch_scatter"]
REDUCTIONS = ["sum", "mean", "max", "softmax"]
LAYOUTS = ["index", "indptr"]
Way = Callable[[Tensor], Tensor]


class Graph:
    def __init__(self, nodes: int, edges: int, layout: str, device: str) -> None:
        """The k-th busiest node has k^(-2/3) of the busiest's edges: degrees have exponent 2.5."""
        random = np.random.default_rng(0)
        index = random.permutation(nodes)[(nodes * random.random(edges) ** 3).astype(np.int64)]
        if layout == "indptr":
            index.sort()
        self.nodes, self.layout = nodes, layout
        self.index = torch.from_numpy(index).to(device)
        self.indptr = torch.tensor([0, *np.bincount(index, minlength=nodes).cumsum()]).to(device)


def with_scatter_library(library: Any, graph: Graph, reduce: str) -> list[Way]:
    if reduce == "softmax":
        return [lambda x: library.scatter_softmax(x, graph.index, 0, graph.nodes)]
    if graph.layout == "indptr":
        return [lambda x: library.segment_csr(x, graph.indptr, reduce=reduce)]
    return [lambda x: library.scatter(x, graph.index, 0, dim_size=graph.nodes, reduce=reduce)]


def with_pytorch(graph: Graph, reduce: str) -> list[Way]:
    index = graph.index

    def zeros(x: Tensor) -> Tensor:
        return x.new_zeros(graph.nodes, *x.shape[1:])

    def by_rows(values: Tensor, x: Tensor) -> Tensor:
        return values.view(-1, *[1] * (x.ndim - 1))

    def reduced(x: Tensor, how: str) -> Tensor:
        spread = by_rows(index, x).expand_as(x)
        return zeros(x).scatter_reduce_(0, spread, x, how, include_self=False)

    def degrees(x: Tensor) -> Tensor:
        return by_rows(torch.bincount(index, minlength=graph.nodes).clamp_(min=1).to(x.dtype), x)

    def softmax(x: Tensor, total: Way) -> Tensor:
        terms = (x - reduced(x.detach(), "amax").index_select(0, index)).exp()
        return terms / total(terms).index_select(0, index)

    def segments(x: Tensor) -> Tensor:
        # Its mean and maximum of an empty segment are not 0.
        result = torch.segment_reduce(x, reduce, offsets=graph.indptr, unsafe=True)
        return result if reduce == "sum" else result.where(by_rows(graph.indptr.diff(), x) > 0, 0)

    sums: list[Way] = [
        lambda x: zeros(x).index_add_(0, index, x),
        lambda x: zeros(x).scatter_add_(0, by_rows(index, x).expand_as(x), x),
    ]
    ways: dict[str, list[Way]] = {
        "sum": sums,
        "mean": [lambda x: sums[0](x) / degrees(x), lambda x: sums[1](x) / degrees(x)],
        "max": [lambda x: reduced(x, "amax")],
        "softmax": [lambda x: softmax(x, sums[0]), lambda x: softmax(x, sums[1])],
    }
    return ways[reduce] + [segments] * (graph.layout == "indptr" and reduce != "softmax")


def stepper(way: Way, x: Tensor) -> Callable[[], tuple[Tensor, Tensor]]:
    torch.manual_seed(1)
    gradient = torch.randn_like(way(x))

    def step() -> tuple[Tensor, Tensor]:
        result = way(x)
        (of_x,) = torch.autograd.grad(result, x, gradient)
        if x.is_cuda:
            torch.cuda.synchronize()
        return result.detach(), of_x

    return step


def weigh(way: Way, x: Tensor) -> Figures:
    """What one step adds to the resident memory, at its peak."""
    step = stepper(way, x)
    step()
    resident.forget_peak()
    held = resident.now()
    step()
    return {"memory": resident.peak() - held}


def time_and_check(way: Way, x: Tensor, answer: Path) -> Figures:
    """The first package to use the file leaves its results there, as the answer for the others."""
    step = stepper(way, x)
    # Every seventh row is enough to tell, and keeps the file small.
    results = [each[::7].clone() for each in step()]
    if not answer.exists():
        torch.save(results, answer)
    # PyTorch shares the gradient of a tied maximum, and torch_scatter does not.
    pairs = zip(results, torch.load(answer), strict=True)
    right = all(bool((got - want).norm() <= 5e-3 * want.norm()) for got, want in pairs)
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 100):
        times.append(seconds_for(step))
    return {"seconds": statistics.median(times), "right": right}


def trial(package: str, layout: str, reduce: str, width: int, answer: str, **sizes: Any) -> Figures:
    """It gives the time or, with no file for the answer, the memory."""
    graph = Graph(sizes["nodes"], sizes["edges"], layout, sizes["device"])
    torch.manual_seed(0)
    shape = (sizes["edges"], width) if width > 1 else (sizes["edges"],)
    x = torch.randn(shape, device=sizes["device"], requires_grad=True)
    if package == "torch":
        ways = with_pytorch(graph, reduce)
    else:
        name = f"{OURS}.torch_scatter" if package == OURS else package
        if importlib.util.find_spec(name) is None:
            return {}
        ways = with_scatter_library(importlib.import_module(name), graph, reduce)
    figures = [time_and_check(way, x, Path(answer)) if answer else weigh(way, x) for way in ways]
    return {key: min(each[key] for each in figures) for key in figures[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 16, 128])
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--reductions", nargs="+", choices=REDUCTIONS, default=REDUCTIONS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trial:
        print(json.dumps(trial(**json.loads(options.trial))))
        return 0
    sizes = {key: getattr(options, key) for key in ("nodes", "edges", "device")}
    is_right = True
    for layout in options.layouts:
        table = Table(f"By {layout}", PACKAGES, rounds=1)
        for width in options.widths:
            for reduce in options.reductions:
                add_case(table, layout=layout, reduce=reduce, width=width, **sizes)
        table.summarise()
        is_right &= all(f.get("right", True) for row in table.rows.values() for f in row.values())
    return 0 if is_right else 1


def add_case(table: Table, **case: Any) -> None:
    def run(package: str, answer: str = "", **environment: str) -> Figures:
        arguments = json.dumps(case | {"package": package, "answer": answer})
        return run_script(Path(__file__).name, "--trial", arguments, **environment)

    def memory(_: Figures) -> str:
        if case["device"] != "cpu":
            return ""
        # Each array is then mapped on its own, so that holes in the heap count for nobody.
        weighed = [run(package, MALLOC_MMAP_THRESHOLD_="65536") for package in PACKAGES]
        ours, *peers = (each["memory"] / 2**20 for each in weighed if each)
        return f"{ours:7.1f} MiB, peers {min(peers):.1f}"

    with tempfile.TemporaryDirectory() as folder:
        answer = str(Path(folder, "answer.pt"))
        table.add(
            f"{case['reduce']}, width {case['width']}", lambda each: run(each, answer), memory
        )


if __name__ == "__main__":
    sys.exit(main())
