"""Graphs in saved modules. test_installed.py and the C++ tests run them from other languages."""

import json
import shutil

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

from ..aot.test_files import edit_manifest
from .kernels import FLOATS, A, X, Y, add, carry, graph_of, scale


def saved(directory, **graphs):
    module = ti.aot.Module()
    for name, graph in graphs.items():
        module.add_graph(name, graph)
    module.save(directory)
    return ti.aot.load(directory)


def test_a_loaded_graph_shares_the_module_s_fields(tmp_path, init):
    table, sums = ti.field(ti.f32, 2), ti.field(ti.f32)
    ti.root.pointer(ti.i, 8).place(sums)
    table.from_numpy(np.float32([10, 20]))

    @ti.kernel
    def deposit(x: ti.types.ndarray(), by: ti.math.vec2):
        for i in x:
            sums[4 * i] += table[i] * x[i] + by[i]

    by = Arg(ArgKind.MATRIX, "by", ti.math.vec2)
    module = ti.aot.Module()
    module.add_graph("step", graph_of(*[(scale, A, X), (deposit, X, by)] * 2))
    module.add_kernel(add)
    module.add_graph("nothing", graph_of())
    module.add_field("sums", sums)
    module.save(tmp_path)
    init()
    loaded, x = ti.aot.load(tmp_path), np.float32([1, 2])
    assert list(loaded) == ["add", "step", "nothing", "sums"]
    loaded.step.run({"x": x, "a": 2, "by": (1, 3)})
    loaded.nothing.run({})
    assert (x.tolist(), loaded.sums[0], loaded.sums[4]) == ([4, 8], 62, 246)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="but got an ndarray with dtype=f64"):
        loaded.step.run({"x": np.ones(2), "a": 2, "by": (1, 3)})
    graph_of((loaded.add, X, X), (scale, A, X)).run({"x": x, "a": 3})
    assert x.tolist() == [24, 48]
    init()
    with pytest.raises(ti.TaichiRuntimeError, match="loaded module was made before"):
        loaded.step.run({"x": x, "a": 2, "by": (1, 3)})


def test_a_loaded_graph_serves_overlapping_arrays_and_refuses_huge_ones_whole(tmp_path):
    loaded = saved(tmp_path, graph=graph_of((scale, A, Y), (carry, X, Y)))
    x = np.ones(50, np.float32)
    loaded.graph.run({"a": 2, "x": x, "y": x})
    assert x.tolist() == list(range(2, 52))
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"carry was saved without code.*2\^31"):
        loaded.graph.run({"a": 2, "x": np.broadcast_to(np.float32(0), 2**31), "y": x})
    assert x[0] == 2


def test_a_graph_is_saved_with_the_globals_that_it_runs_with(tmp_path):
    number = 1

    @ti.kernel
    def fill(x: FLOATS):
        x[0] = number

    graph, x = graph_of((fill, X)), np.zeros(1, np.float32)
    number = 2
    saved(tmp_path, graph=graph).graph.run({"x": x})
    assert x[0] == 1


def test_a_module_with_no_graph_does_not_mention_any(tmp_path):
    saved(tmp_path)
    assert "graph" not in (tmp_path / "manifest.json").read_text()


def test_what_cannot_be_added_leaves_the_module_as_it_was(tmp_path):
    loaded = saved(tmp_path / "first", graph=graph_of((scale, A, X)))
    module = ti.aot.Module()
    module.add_graph("taken", graph_of())
    for name, graph, problem in [
        ("taken", graph_of(), "already has a graph named 'taken'"),
        ("", graph_of(), "not empty"),
        ("nul", graph_of((add, X, Arg(ArgKind.NDARRAY, "\0", ti.f32, 1))), "holds no NUL"),
        ("builder", ti.graph.GraphBuilder(), r"needs what GraphBuilder.compile\(\) gives"),
        ("again", loaded.graph, "is from a saved module"),
    ]:
        with pytest.raises(TypeError, match=problem):
            module.add_graph(name, graph)
    module.save(tmp_path / "second")
    assert list(ti.aot.load(tmp_path / "second")) == ["taken"]


def dispatches(*launches):
    return {"dispatches": [{"kernel": kernel, "arguments": rest} for kernel, *rest in launches]}


DAMAGE = [
    (dispatches((2, 0, 1)), "launches a kernel that is not listed"),
    (dispatches((-1, 0, 1)), "launches a kernel that is not listed"),
    (dispatches((0, 0, 3)), "passes an argument that is not listed"),
    (dispatches((0, 0)), r"passes 1 argument\(s\) to scale\(\), which takes 2"),
    (dispatches((0, 0, 1), (1, 0, 2)), r"uses 'a' as f32, but add\(\) needs a 1-D array of f32"),
    (dispatches((0, 0, 1)), "passes 'y' to no kernel"),
    ({"arguments": ["a", "x", "x"]}, "has two arguments named 'x'"),
    ({"kernels": []}, "launches a kernel that is not listed"),
    ({"dispatches": 7}, "not a valid manifest"),
    ({"name": "other"}, "has the name of another graph"),
]


def test_an_inconsistent_graph_in_a_manifest_is_refused(tmp_path):
    saved(tmp_path / "good", graph=graph_of((scale, A, X), (add, X, Y)), other=graph_of())
    (graph, _) = json.loads((tmp_path / "good/manifest.json").read_text())["module"]["graphs"]
    lost_code = [graph["kernels"][0] | {"code": []}, graph["kernels"][1]]
    for change, problem in [*DAMAGE, ({"kernels": lost_code}, "has no .* code for scale")]:
        copy = shutil.copytree(tmp_path / "good", tmp_path / "bad", dirs_exist_ok=True)
        edit_manifest(copy, lambda m, c=change: m["module"]["graphs"][0].update(c), seal=True)
        with pytest.raises(ti.TaichiRuntimeError, match=problem):
            ti.aot.load(copy)
