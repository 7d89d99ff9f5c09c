"""Compares everyday kernels with their twins in CUDA C++, as nvcc compiles those.

It counts the machine instructions of each main loop for one element, and the registers. That needs
a CUDA toolkit and nvdisasm, and runs on the PTX simulator if there is no GPU. With --time it also
runs both versions, and checks that they agree. The exit status is 1 if they do not.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import math
import os
import re
import shutil
import statistics
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import taichi_lite as ti
from cuda_kernels import LARGE, SMALL, Case, Sizes, cases
from machine_code import Assembler, run
from measure import Timer
from taichi_lite import _runtime

PROGRAMS = ("nvcc", "ptxas", "nvdisasm")
# Threads along the last axis, the one before it, and so on.
BLOCKS = {1: (256, 1, 1), 2: (64, 4, 1), 3: (64, 4, 1)}
# A twin is timed with each of these numbers of trips for a thread, and its best time counts.
TRIPS = (1, 4, 16, 64)
FEWEST_THREADS = 100_000


def find_program(name: str) -> Path | None:
    folders = [
        os.environ["PATH"],
        os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"),
        os.path.join(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin"),
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None


def compile_twins(nvcc: Path, sizes: Sizes, architecture: str) -> str:
    source = Path(__file__).with_suffix(".cu")
    constants = [f"-DSTENCIL_SIDE={sizes.side}", f"-DGRID_SIDE={sizes.grid_side}"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "twins.ptx")
        options = ["-O3", f"-arch={architecture}", "--ptx", f"--output-file={output}"]
        run(nvcc, *options, *constants, source)
        return output.read_text()


def twin_of(case: Case) -> str:
    return case.twin or case.kernel.__name__


class Twins:
    """Launches the twins through the driver, in the context that our runtime uses."""

    def __init__(self, ptx: str) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, self.module = ctypes.c_void_p(), ctypes.c_void_p()
        ordinal = int(os.environ.get("TI_VISIBLE_DEVICE") or 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), ordinal)
        self.call("cuCtxPushCurrent_v2", context)
        self.call("cuModuleLoadData", ctypes.byref(self.module), ptx.encode())

    def close(self) -> None:
        self.call("cuModuleUnload", self.module)
        self.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with status {status}")

    def launcher(self, case: Case, arrays: list[Any], trips: int) -> Callable[[], None]:
        function = ctypes.c_void_p()
        self.call(
            "cuModuleGetFunction", ctypes.byref(function), self.module, twin_of(case).encode()
        )
        sizes = case.extents if case.twin_sizes is None else case.twin_sizes
        values = [ctypes.c_void_p(each.__cuda_array_interface__["data"][0]) for each in arrays]
        numbers = [ctypes.c_int(size) for size in sizes]
        extents = [math.prod(case.extents)] if case.twin_is_flat else list(case.extents)
        block = BLOCKS[len(extents)]
        extents[0] = math.ceil(extents[0] / trips)
        axes = [*reversed(extents), 1, 1]
        grid = [math.ceil(extent / threads) for extent, threads in zip(axes, block, strict=False)]
        kept = [*values, *numbers]
        addresses = (ctypes.c_void_p * len(kept))(*map(ctypes.addressof, kept))

        def launch(_kept: object = kept) -> None:
            self.call("cuLaunchKernel", function, *grid, *block, 0, None, addresses, None)

        return launch


def on_device(case: Case, in_fields: bool) -> list[Any]:
    made = []
    for values, element in case.arrays:
        dtype = getattr(ti, values.dtype.name)
        if element:
            compound: Any = ti.types.vector if len(element) == 1 else ti.types.matrix
            dtype = compound(*element, dtype)
        shape = values.shape[: values.ndim - len(element)]
        made.append(ti.field(dtype, shape) if in_fields else ti.ndarray(dtype, shape))
        made[-1].from_numpy(values)
    return made


def time_both(case: Case, ours: list[Any], twins: Twins, timer: Timer) -> list[float]:
    """Our seconds and the twin's. Exits if the results differ."""
    theirs = on_device(case, in_fields=False)
    most = max(math.prod(case.extents) // FEWEST_THREADS, 1)
    launchers = [twins.launcher(case, theirs, trips) for trips in TRIPS if trips <= most]
    case.kernel(*ours)
    launchers[0]()
    got, want = (arrays[0].to_numpy().astype(np.float32) for arrays in (ours, theirs))
    if not np.abs(got - want).max() <= case.tolerance * np.abs(want).max():
        sys.exit(f"error: {twin_of(case)} and its twin give different results")
    return [
        timer.seconds(lambda: case.kernel(*ours), ti.sync),
        min(timer.seconds(launch, ti.sync) for launch in launchers),
    ]


def print_row(name: str, *cells: object) -> None:
    print(f"{name:18}" + "".join(f"{cell:>9}" for cell in cells), flush=True)


def ratio_cells(ours: float, theirs: float, digits: int) -> list[str]:
    return [f"{ours:.{digits}f}", f"{theirs:.{digits}f}", f"{ours / theirs:.2f}"]


def summarize(what: str, ratios: dict[str, float]) -> None:
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        mean = (
            f"{statistics.geometric_mean(ratios.values()):.2f} times nvcc's in the geometric mean"
        )
        print(f"{what}: {mean}, at most {ratios[worst]:.2f} ({worst})")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases(SMALL), metavar="KERNEL")
    parser.add_argument("--time", action="store_true", help="run both versions as well")
    parser.add_argument("--small", action="store_true", help="sizes that the simulator can run")
    parser.add_argument("--listing", action="store_true", help="print our machine code")
    options = parser.parse_args(arguments)

    nvcc, ptxas, nvdisasm = map(find_program, PROGRAMS)
    if not (nvcc and ptxas and nvdisasm):
        parser.error("needs nvcc, ptxas and nvdisasm: pip install --group cuda --group test")
    ti.init(arch=ti.cuda, enable_fallback=False)
    device = _runtime.current().core.device_name
    architecture = re.findall(r"sm_\d+", device)[-1]
    assembler = Assembler(ptxas, nvdisasm, architecture)
    sizes = SMALL if options.small else LARGE
    twin_ptx = compile_twins(nvcc, sizes, architecture)
    timer = Timer(1, 1) if options.small else Timer(samples=5, steps=10)

    print(f"device: {device}")
    print(f"{'':18}{'instructions an element':>27}{'registers':>18}{'spills':>9}", end="")
    print(f"{'microseconds':>27}" if options.time else "")
    heads = ["ours", "nvcc", "ratio"]
    print_row("kernel", *heads, *heads[:2], "ours", *(heads if options.time else []))
    counts: dict[str, float] = {}
    times: dict[str, float] = {}
    with contextlib.closing(Twins(twin_ptx)) as twins:
        for name in options.only or cases(sizes):
            case = cases(sizes)[name]()
            arrays = on_device(case, case.in_fields)
            cells: list[object] = ["-"] * 6
            if case.marker:
                ptx = ti.inspect(case.kernel, *arrays).assembly
                entry = re.findall(r"\.entry (parallel\d+)", ptx)[0]
                if options.listing:
                    print(assembler.listing(ptx, entry)[0])
                both = [assembler.assemble(ptx, entry), assembler.assemble(twin_ptx, twin_of(case))]
                ours, theirs = (code.per_element(case.marker, case.marks) for code in both)
                counts[name] = ours / theirs
                registers = [code.registers for code in both]
                cells = [*ratio_cells(ours, theirs, 1), *registers, both[0].spilled_bytes]
            if options.time:
                ours, theirs = time_both(case, arrays, twins, timer)
                times[name] = ours / theirs
                cells += ratio_cells(ours * 1e6, theirs * 1e6, 1)
            print_row(name, *cells)
    summarize("instructions", counts)
    summarize("time", times)
    return 0


if __name__ == "__main__":
    sys.exit(main())
