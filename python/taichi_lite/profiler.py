"""What fields hold, and how long kernels take to compile and to run.

Launches are timed only after `ti.init(kernel_profiler=True)`, and without their compilation.
"""

from __future__ import annotations

import collections
import typing as _typing
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from taichi_lite import _runtime
from taichi_lite._base import unsupported as _unsupported
from taichi_lite._storage.memory_report import node_memory as _node_memory

__all__ = [
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "get_kernel_profiler_total_time",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_kernel_profiler_info",
]

_TRACING, _CODE = "tracing", "code generation"
_SHOWN_PASSES = 5


class _Statistics(NamedTuple):
    """Times are in milliseconds."""

    counter: int
    min: float
    avg: float
    max: float


def _launches() -> list[tuple[str, float]]:
    profile = _runtime.current().profile
    if profile is None:
        warnings.warn("the profiler is off; use ti.init(kernel_profiler=True)", stacklevel=3)
        return []
    return profile.launches


def _statistics(seconds: list[float]) -> _Statistics:
    if not seconds:
        return _Statistics(0, 0.0, 0.0, 0.0)
    mean = sum(seconds) / len(seconds)
    return _Statistics(len(seconds), 1e3 * min(seconds), 1e3 * mean, 1e3 * max(seconds))


def query_kernel_profiler_info(name: str) -> _Statistics:
    """The `counter` of launches of that kernel, and their `min`, `avg` and `max` milliseconds."""
    return _statistics([seconds for kernel, seconds in _launches() if kernel == name])


def get_kernel_profiler_total_time() -> float:
    """Seconds spent in all kernels."""
    return sum((seconds for _, seconds in _launches()), 0.0)


def clear_kernel_profiler_info() -> None:
    """Forgets the times of all the launches so far."""
    _launches().clear()


def print_kernel_profiler_info(mode: str = "count") -> None:
    """Prints a line for each kernel, slowest first, or with "trace" a line for each launch."""
    if mode not in ("count", "trace"):
        raise ValueError(f"mode must be 'count' or 'trace', not {mode!r}")
    launches = list(_launches())
    total = sum(seconds for _, seconds in launches)
    print(f"Kernel profiler ({mode}) on {_runtime.current().core.device_name}")
    if mode == "trace":
        print(f"{'ms':>10}  kernel")
        for name, seconds in launches:
            print(f"{1e3 * seconds:10.3f}  {name}")
    else:
        by_kernel = collections.defaultdict(list)
        for name, seconds in launches:
            by_kernel[name].append(seconds)
        print("  share   total s    count    min ms    avg ms    max ms  kernel")
        for name, times in sorted(by_kernel.items(), key=lambda item: -sum(item[1])):
            count, *spread = _statistics(times)
            columns = "".join(f"{milliseconds:10.3f}" for milliseconds in spread)
            print(f"{sum(times) / total:7.1%}{sum(times):10.3f}{count:9}{columns}  {name}")
    print(f"Total: {total:.3f} s in {len(launches)} launches")


def print_scoped_profiler_info() -> None:
    """Prints where the time went in compiling each kernel since `ti.init`, slowest first."""
    kernels: dict[str, dict[str, tuple[int, float]]] = collections.defaultdict(dict)
    for kernel, stage, count, seconds in _runtime.current().core.compile_times():
        kernels[kernel][stage] = count, seconds
    totals = {name: sum(s for _, s in stages.values()) for name, stages in kernels.items()}
    print(f"Scoped profiler\n{'ms':>10}{'count':>7}  kernel and stage")
    for name in sorted(totals, key=totals.__getitem__, reverse=True):
        print(f"{1e3 * totals[name]:10.3f}{'':7}  {name}")
        for label, count, seconds in _stages(kernels[name]):
            print(f"{1e3 * seconds:10.3f}{count:7}    {label}")
    print(f"Total: {sum(totals.values()):.3f} s for {len(kernels)} kernels")


def _stages(times: dict[str, tuple[int, float]]) -> Iterator[tuple[str, int, float]]:
    """The label, count and seconds of each line, in the order of compilation."""
    passes = {name: each for name, each in times.items() if name not in (_TRACING, _CODE)}
    if _TRACING in times:
        yield _TRACING, *times[_TRACING]
    if passes:
        yield "passes", max(n for n, _ in passes.values()), sum(s for _, s in passes.values())
    for name in sorted(passes, key=lambda name: -passes[name][1])[:_SHOWN_PASSES]:
        yield f"  {name}", *passes[name]
    if _CODE in times:
        yield _CODE, *times[_CODE]


def clear_scoped_profiler_info() -> None:
    """Forgets the times of the compilations so far."""
    _runtime.current().core.clear_compile_times()


def print_memory_profiler_info() -> None:
    """Prints each node of each layout tree, with its active cells and the memory that it holds."""
    nodes = list(_node_memory())
    print(f"{'MiB':>10} {'active cells':>14} {'of':>20}  node")
    for node in nodes:
        name = f"{'  ' * node.depth}{node.kind} {' x '.join(map(str, node.extents))}"
        fields = f" ({', '.join(node.fields)})" if node.fields else ""
        print(f"{node.bytes / 2**20:10.3f} {node.active_cells:14} {node.cells:20}  {name}{fields}")
    print(f"{sum(node.bytes for node in nodes) / 2**20:10.3f} in all")


if not _typing.TYPE_CHECKING:  # a checker would then accept any name

    def __getattr__(name: str) -> object:
        raise _unsupported.missing_attribute(__name__, name)
