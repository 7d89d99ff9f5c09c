"""Textures as the arguments of a graph."""

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

from .kernels import FLOATS, A, X, graph_of, scale

READ = Arg(ArgKind.TEXTURE, "read", ndim=1)
WRITTEN = Arg(ArgKind.RWTEXTURE, "written", ndim=1, fmt=ti.Format.r8u)


@ti.kernel
def paint(x: FLOATS, texture: ti.types.rw_texture(1, fmt=ti.Format.r8u)):
    for i in x:
        texture.store(ti.Vector([i]), ti.Vector([x[i], 0, 0, 0]))


@ti.kernel
def gather(texture: ti.types.texture(1), x: FLOATS):
    for i in x:
        x[i] += texture.fetch(ti.Vector([i]), 0).x


def texture_of(fmt, values):
    texture = ti.Texture(fmt, len(values))
    texture.from_numpy(np.float32(values))
    return texture


@pytest.mark.parametrize("is_saved", [False, True])
def test_kernels_write_and_read_textures_of_any_format(is_saved, tmp_path):
    graph = graph_of((gather, WRITTEN, X), (paint, X, WRITTEN), (gather, READ, X))
    if is_saved:
        module = ti.aot.Module()
        module.add_graph("graph", graph)
        module.save(tmp_path)
        graph = ti.aot.load(tmp_path).graph
    written, x = texture_of(ti.Format.r8u, [1, 2]), np.float32([10, 20])
    graph.run({"x": x, "written": written, "read": texture_of(ti.Format.rg32f, [[0.5, 9]] * 2)})
    assert (written.to_numpy().tolist(), x.tolist()) == ([[11], [22]], [11.5, 22.5])
    x = np.float32([1, 1])
    graph.run({"x": x, "written": written, "read": written})
    assert x.tolist() == [24, 46]
    with pytest.raises(ti.TaichiRuntimeTypeError, match="format mismatch for argument written"):
        graph.run({"x": x, "written": ti.Texture(ti.Format.r32f, 2), "read": written})
    assert x.tolist() == [24, 46]


@pytest.mark.parametrize(
    ("launch", "problem"),
    [
        ((paint, X, READ), "needs a ti.graph.Arg of ArgKind.RWTEXTURE"),
        ((gather, Arg(ArgKind.NDARRAY, "t", ti.f32, 2), X), "needs a ti.graph.Arg of ArgKind.TEXT"),
        ((scale, A, READ), "needs a ti.graph.Arg of ArgKind.NDARRAY"),
        ((gather, Arg(ArgKind.TEXTURE, "t", ndim=2), X), "dimension mismatch"),
        ((paint, X, Arg(ArgKind.RWTEXTURE, "t", ndim=1, fmt=ti.Format.r8)), "format mismatch"),
    ],
)
def test_a_texture_that_does_not_fit_its_kernel_is_refused(launch, problem):
    with pytest.raises(ti.TaichiCompilationError, match=problem):
        graph_of(launch)


def test_a_run_does_not_take_textures_and_arrays_for_each_other():
    graph, texture = graph_of((gather, READ, X)), ti.Texture(ti.Format.r32f, 2)
    x = np.zeros(2, np.float32)
    for read, array, problem in [
        (ti.ndarray(ti.f32, (2, 1)), x, "'read' of Graph.run.* must be a texture"),
        (ti.Texture(ti.Format.r32f, (2, 2)), x, "dimension mismatch for argument read"),
        (texture, texture, "'x' of Graph.run.* must be a ti.ndarray"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=problem):
            graph.run({"read": read, "x": array})
