"""Saves the sample module of a new format or ABI version.

    python -c "import runpy; runpy.run_path('save.py')" NEW_FOLDER

Run in that way, it records its own name in the module without the checkout's path.
The folders beside this script stand for modules in users' hands, so they are never saved again.
"""

import sys
from pathlib import Path

import taichi_lite as ti

ti.init(arch=ti.cpu)
bins = ti.Vector.field(2, ti.i64, 4, offset=-1)
squares = ti.field(ti.i16, 4)
squares.from_numpy([0, 1, 4, 9])
heights, peaks = ti.field(ti.i16), ti.field(ti.i32)
blocks = ti.root.pointer(ti.i, 8)
blocks.bitmasked(ti.i, 4).place(heights, offset=-16)
ti.root.dynamic(ti.i, 6).place(peaks)
heights[-16], heights[3], heights[15] = 5, 0, 7
pair = ti.types.struct(count=ti.i32, weight=ti.i16)


@ti.kernel
def scatter(given: pair, shift: ti.i32 = 1) -> tuple[ti.i64, ti.i32]:
    for i in range(given.count):
        bins[i % 4 - shift].y += given.weight
    print("weight", given.weight)
    return bins[0].y, shift


@ti.kernel
def corner(x: ti.types.ndarray(ti.math.vec2, 2)):
    x[0, 1].y = x.shape[1]


@ti.kernel
def square(i: ti.i32) -> ti.i32:
    return squares[i]


@ti.kernel
def remove_peaks(above: ti.i32) -> tuple[ti.i32, ti.i32]:
    cells = 0
    for i in heights:
        cells += 1
        if heights[i] > above:
            peaks.append(i)
            ti.deactivate(blocks, (i + 16) // 4)
    return cells, peaks.length()


counts = ti.graph.Arg(ti.graph.ArgKind.NDARRAY, "counts", ti.u8, 1)
starts = ti.graph.Arg(ti.graph.ArgKind.NDARRAY, "starts", ti.i32, 1)
builder = ti.graph.GraphBuilder()
builder.dispatch(ti.algorithms.prefix_sum, counts, exclusive=True, out=starts)

for name, kernels in {"cpu": [scatter, corner, square], "cuda": [scatter, square]}.items():
    module = ti.aot.Module(getattr(ti, name))
    for kernel in [*kernels, remove_peaks]:
        module.add_kernel(kernel)
    module.add_graph("find_starts", builder.compile())
    module.add_field("bins", bins)
    module.add_field("peaks", peaks)
    directory = Path(sys.argv[1], name)
    directory.mkdir(parents=True)
    module.save(directory)
    (directory / "module.h").unlink()
