"""Times sorts and prefix sums beside NumPy's and PyTorch's, and at ten times the size.

A sort moves an i32 with each key. The others sort stably, and then gather what they have not moved.
Each figure is the best of several runs. Every answer is checked against NumPy's or, on a GPU,
PyTorch's, and a wrong one makes the exit status 1.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taichi_lite as ti
from measure import Torch, positive
from taichi_lite import _runtime

DTYPES = ["int32", "int64", "float32", "float64"]
KEYS = ["random", "cell ids", "nearly sorted"]
SORTED_LENGTH, GROWTH_LENGTH = 2**24, 2**22
SUMMED_LENGTHS = [10**2, 10**3, 10**4, 10**5, 10**6, 2**24]
# More than a last-level cache holds.
EVICTING_BYTES = 2**28

Row = tuple[str, list[float | None], bool]


def make_keys(kind: str, dtype: str, length: int) -> NDArray[Any]:
    rng = np.random.default_rng(0)
    if kind == "cell ids":
        return rng.integers(0, length // 64 + 1, length).astype(dtype)
    if dtype.startswith("float"):
        keys = rng.standard_normal(length).astype(dtype)
    else:
        keys = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, length, np.dtype(dtype))
    if kind == "nearly sorted":
        keys.sort()
        places = rng.integers(0, length, length // 100)
        keys[places] = keys[places[::-1]]
    return keys


class Bench:
    """Arrays are NumPy's on the CPU, and tensors on a GPU."""

    def __init__(self, arch: str, samples: int) -> None:
        self.on_gpu, self.samples, self.torch = arch == "cuda", samples, Torch.find(arch)
        if self.on_gpu and not self.torch:
            sys.exit("error: needs PyTorch for CUDA")

    def resident(self, array: NDArray[Any]) -> Any:
        return self.torch.resident(array) if self.torch and self.on_gpu else array.copy()

    def wait(self) -> None:
        if self.torch:
            self.torch.wait()

    def seconds(
        self, step: Callable[[], object], prepare: Callable[[], object] = tuple, steps: int = 1
    ) -> float:
        """A step that takes long is timed only once or twice. `prepare` is not timed."""
        times: list[float] = []
        while len(times) <= self.samples and sum(times) < 1.5:
            prepare()
            self.wait()
            start = time.perf_counter()
            for _ in range(steps):
                step()
            self.wait()
            times.append(time.perf_counter() - start)
        return min(times) / steps

    def our_sort(self, keys: Any, places: Any, evict: Callable[[], object] = tuple) -> Any:
        """Gives the seconds, and the sorted keys and places."""
        pairs = [keys + 0, places + 0]

        def prepare() -> None:
            pairs[0][:], pairs[1][:] = keys, places
            evict()

        return self.seconds(lambda: ti.algorithms.parallel_sort(*pairs), prepare), *pairs

    def sorts(self, dtypes: Sequence[str], length: int) -> Iterator[Row]:
        places = self.resident(np.arange(length, dtype=np.int32))
        for dtype, kind in ((dtype, kind) for dtype in dtypes for kind in KEYS):
            keys = self.resident(make_keys(kind, dtype, length))
            ours, *result = self.our_sort(keys, places)
            expected: list[Any] = []

            def with_numpy() -> None:
                order = np.argsort(keys, kind="stable")
                expected[:] = keys[order], places[order]

            def with_torch(torch: Any) -> None:
                ordered, order = torch.sort(torch.as_tensor(keys), stable=True)
                moved = torch.as_tensor(places)[order]
                expected[:] = (ordered, moved) if self.on_gpu else expected

            numpy = None if self.on_gpu else self.seconds(with_numpy)
            peer = self.torch.module if self.torch else None
            torch = self.seconds(lambda: with_torch(peer)) if peer else None
            is_right = all(bool((a == b).all()) for a, b in zip(result, expected, strict=True))
            yield f"{dtype}, {kind}", [ours, numpy, torch], is_right

    def addends(self, dtype: str, length: int) -> Any:
        """Their sums are exact in every dtype."""
        return self.resident(np.random.default_rng(0).integers(-9, 10, length).astype(dtype))

    def sums(self, dtypes: Sequence[str], lengths: Sequence[int]) -> Iterator[Row]:
        for dtype, length in ((dtype, length) for dtype in dtypes for length in lengths):
            values, steps = self.addends(dtype, length), min(max(10**7 // length, 3), 200)
            ours = self.seconds(lambda: ti.algorithms.prefix_sum(values), steps=steps)
            numpy = torch = None
            if not self.on_gpu:
                numpy = self.seconds(lambda: np.cumsum(values, dtype=dtype), steps=steps)
            if self.torch:
                tensor = self.torch.module.as_tensor(values)
                torch = self.seconds(lambda: tensor.cumsum(0, dtype=tensor.dtype), steps=steps)
            is_right = bool((ti.algorithms.prefix_sum(values) == values.cumsum(0)).all())
            yield f"{dtype}, {length:,}", [ours, numpy, torch], is_right

    def growth(self, dtypes: Sequence[str], length: int, evicted_bytes: int) -> Iterator[Row]:
        """The caches are emptied before each run, since only the short input would fit in them."""
        filler = self.resident(np.zeros(evicted_bytes, np.uint8))

        def evict() -> None:
            filler[:] += 1

        def sort(dtype: str, kind: str, length: int) -> tuple[float, bool]:
            keys = self.resident(make_keys(kind, dtype, length))
            places = self.resident(np.arange(length, dtype=np.int32))
            seconds, ordered, order = self.our_sort(keys, places, evict)
            ties = ordered[1:] == ordered[:-1]
            is_stable = (ordered[1:] > ordered[:-1]) | (ties & (order[1:] > order[:-1]))
            return seconds, bool(is_stable.all() and (keys[order] == ordered).all())

        def scan(dtype: str, kind: str, length: int) -> tuple[float, bool]:
            values = self.addends(dtype, length)
            out = None if kind == "new sums" else values + 0
            seconds = self.seconds(lambda: ti.algorithms.prefix_sum(values, out=out), evict)
            sums = ti.algorithms.prefix_sum(values, out=out)
            return seconds, bool((sums == values.cumsum(0)).all())

        for dtype in dtypes:
            for kind, run in [
                *((kind, sort) for kind in KEYS),
                ("sums to out", scan),
                ("new sums", scan),
            ]:
                (short, right), (long, also_right) = (run(dtype, kind, k * length) for k in (1, 10))
                yield f"{dtype}, {kind}", [short, long], right and also_right


def show(title: str, columns: Sequence[str], rows: Iterator[Row], unit: float) -> bool:
    """The last column is the least of the other times over the first."""
    print(f"\n{title:34}" + "".join(f"{column:>12}" for column in columns))
    all_right = True
    for name, (first, *others), is_right in rows:
        cells = ["-" if each is None else f"{each / unit:.4g}" for each in (first, *others)]
        ratio = f"{min(filter(None, others)) / (first or 1):.1f}" if is_right else "WRONG"
        print(f"{name:34}" + "".join(f"{cell:>12}" for cell in (*cells, ratio)), flush=True)
        all_right = all_right and is_right
    return all_right


def main(arguments: Sequence[str] | None = None) -> int:
    tables = ["sorts", "sums", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--shrink", type=positive, default=1, help="divides every size")
    parser.add_argument("--samples", type=positive, default=5)
    options = parser.parse_args(arguments)

    def shrunk(size: int) -> int:
        return max(size // int(options.shrink), 2)

    ti.init(arch=getattr(ti, options.arch), enable_fallback=False)
    bench, dtypes = Bench(options.arch, options.samples), options.dtypes
    version = bench.torch.module.__version__ if bench.torch else "not installed"
    print(f"{_runtime.current().core.device_name}; NumPy {np.__version__}; PyTorch {version}")
    peers, right = ["ours", "NumPy", "PyTorch", "speed-up"], []
    if "sorts" in options.only:
        rows = bench.sorts(dtypes, shrunk(SORTED_LENGTH))
        right.append(show(f"ms to sort {shrunk(SORTED_LENGTH):,} pairs", peers, rows, 1e-3))
    if "sums" in options.only:
        rows = bench.sums(dtypes, sorted(set(map(shrunk, SUMMED_LENGTHS))))
        right.append(show("microseconds for a prefix sum", peers, rows, 1e-6))
    if "growth" in options.only:
        length = shrunk(GROWTH_LENGTH)
        rows = bench.growth(dtypes, length, shrunk(EVICTING_BYTES))
        right.append(
            show("ms at each length", [f"{length:,}", f"{10 * length:,}", "ratio"], rows, 1e-3)
        )
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
