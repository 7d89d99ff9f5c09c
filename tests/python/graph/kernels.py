"""The kernels and arguments that the tests of graphs share."""

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

FLOATS = ti.types.ndarray(ti.f32, 1)
X, Y = (Arg(ArgKind.NDARRAY, name, ti.f32, ndim=1) for name in "xy")
A = Arg(ArgKind.SCALAR, "a", ti.f32)


@ti.kernel
def scale(a: ti.f32, x: FLOATS):
    for i in x:
        x[i] *= a


@ti.kernel
def add(x: FLOATS, y: FLOATS):
    for i in x:
        y[i] += x[i]


@ti.kernel
def carry(x: FLOATS, y: FLOATS):
    """Its result depends on whether the two overlap."""
    ti.loop_config(serialize=True)
    for i in range(1, x.shape[0]):
        y[i] = x[i - 1] + 1


def graph_of(*launches):
    """Each is a kernel and then its arguments."""
    builder = ti.graph.GraphBuilder()
    for launch in launches:
        builder.dispatch(*launch)
    return builder.compile()


def ndarray_of(values, dtype=ti.f32, **options):
    array = ti.ndarray(dtype, len(values), **options)
    for index, value in enumerate(values):
        array[index] = value
    return array
