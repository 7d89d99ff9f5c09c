"""Sorts and prefix sums as the steps of a graph, which runs as it is or from a saved module."""

import json

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.algorithms import argsort, parallel_sort, prefix_sum

from ..aot.test_files import edit_manifest
from ..support.sort_keys import DISTRIBUTIONS


def array(name, dtype, ndim=1):
    return ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, dtype, ndim)


def graph_of(function, *args, **options):
    builder = ti.graph.GraphBuilder()
    builder.dispatch(function, *args, **options)
    return builder.compile()


def saved(graph, folder, **fields):
    module = ti.aot.Module()
    module.add_graph("steps", graph)
    for name, field in fields.items():
        module.add_field(name, field)
    module.save(folder)
    return ti.aot.load(folder)


@pytest.fixture(params=["built", "saved"])
def prepare(request, tmp_path):
    return (lambda g: g) if request.param == "built" else lambda g: saved(g, tmp_path).steps


def test_one_graph_sorts_any_length_and_strides(prepare, arch):
    graph = prepare(graph_of(parallel_sort, array("keys", ti.f16), array("values", ti.i64)))
    for length in (0, 1, 50, 50, 5000, *([100_000] * (arch == ti.cpu))):
        for step in (1, -2):
            keys = DISTRIBUTIONS["with extremes"](np.random.default_rng(0), length, np.float16)
            keys, values = keys[::step], np.arange(length)[::step]
            expected = values[np.argsort(keys, kind="stable")]
            graph.run({"keys": keys, "values": values})
            np.testing.assert_array_equal(values, expected)


def test_rows_of_any_shape_move_with_their_keys(prepare):
    values = [array("points", ti.math.vec3), array("rows", ti.u1, 2)]
    graph = prepare(graph_of(parallel_sort, array("keys", ti.u8), values))
    rng = np.random.default_rng(0)
    keys, points = rng.integers(0, 9, 300, np.uint8), rng.random((300, 3), np.float32)
    given = {"keys": keys, "points": points, "rows": rng.random((300, 5)) < 0.5}
    expected = {name: each[np.argsort(keys, kind="stable")] for name, each in given.items()}
    graph.run(given)
    np.testing.assert_equal(given, expected)


def test_orders_and_sums_in_a_repeated_sequence(prepare):
    keys, order, sums = array("keys", ti.i16), array("order", ti.i32), array("sums", ti.i64)
    builder = ti.graph.GraphBuilder()
    builder.dispatch(argsort, keys, out=order)
    builder.dispatch(prefix_sum, order, exclusive=True, out=sums)
    again = builder.create_sequential()
    again.dispatch(prefix_sum, sums, out=sums)
    builder.append(again)
    builder.append(again)
    given = {"keys": np.int16([5, -1, 5, 0]), "order": np.zeros(4, "i4"), "sums": np.zeros(4, "i8")}
    given["keys"].flags.writeable = False
    prepare(builder.compile()).run(given)
    assert given["order"].tolist() == [1, 3, 0, 2]
    assert given["sums"].tolist() == np.cumsum(np.cumsum([0, 1, 4, 4])).tolist()


@pytest.mark.parametrize("profiled", [False, True])
def test_arrays_that_do_not_match_are_refused_before_any_launch(prepare, init, profiled):
    init(kernel_profiler=profiled)
    keys, values = array("keys", ti.u8), array("values", ti.u8)
    builder = ti.graph.GraphBuilder()
    builder.dispatch(prefix_sum, keys, out=keys)
    builder.dispatch(parallel_sort, keys, values)
    graph, memory = prepare(builder.compile()), np.uint8([200, 100, 1, 7, 8, 9])
    repeated = np.lib.stride_tricks.as_strided(memory[4:], (3,), (0,))
    for given, problem in [
        (memory[3:5], "has length 3, but 'values' that goes with it has length 2"),
        (memory[2:5], "'keys' of .* overlaps 'values'"),
        (repeated, "'values' of .* has elements that share memory"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=problem):
            graph.run({"keys": memory[:3], "values": given})
    graph.run({"keys": memory[:3], "values": memory[3:]})
    assert memory.tolist() == [44, 45, 200, 8, 9, 7]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_cell_list_in_fields(is_saved, tmp_path):
    length, cells = 200, 16
    particles = ti.Struct.field({"cell": ti.u8, "position": ti.math.vec2}, length, offset=-3)
    counts, starts = ti.field(ti.i32, cells), ti.field(ti.i32)
    ti.root.dense(ti.i, 4).dense(ti.i, 4).place(starts)

    @ti.kernel
    def count(points: ti.types.ndarray(ti.math.vec2, 1)):
        counts.fill(0)
        for i in points:
            cell = int(points[i].x * cells)
            particles[i - 3].position, particles[i - 3].cell = points[i], ti.u8(cell)
            counts[cell] += 1

    builder = ti.graph.GraphBuilder()
    builder.dispatch(count, array("points", ti.math.vec2))
    builder.dispatch(prefix_sum, counts, exclusive=True, out=starts)
    builder.dispatch(parallel_sort, particles.cell, [particles, array("ids", ti.i32)])
    graph = builder.compile()
    if is_saved:
        loaded = saved(graph, tmp_path, particles=particles, starts=starts)
        graph, particles, starts = loaded.steps, loaded.particles, loaded.starts
    points, ids = (
        np.random.default_rng(0).random((length, 2), np.float32),
        np.arange(length, dtype="i4"),
    )
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'ids' .* has length 5, but the field"):
        graph.run({"points": points, "ids": ids[:5]})
    graph.run({"points": points, "ids": ids})
    cell = (points[:, 0] * cells).astype(int)
    np.testing.assert_array_equal(ids, np.argsort(cell, kind="stable"))
    np.testing.assert_array_equal(particles.position.to_numpy(), points[ids])
    np.testing.assert_array_equal(starts.to_numpy(), np.searchsorted(cell[ids], range(cells)))


def test_a_tape_follows_the_steps_of_a_graph():
    x, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    x.from_numpy(np.float32([5, 9, 1]))

    @ti.kernel
    def total():
        for i in x:
            loss[None] += x[i]

    builder = ti.graph.GraphBuilder()
    builder.dispatch(parallel_sort, x)
    builder.dispatch(prefix_sum, x, out=x)
    builder.dispatch(total)
    with ti.ad.Tape(loss):
        builder.compile().run({})
    assert (loss[None], x.grad.to_numpy().tolist()) == (1 + 6 + 15, [2, 1, 3])


def test_a_graph_follows_a_new_runtime(init):
    graph, values = (
        graph_of(prefix_sum, array("x", ti.i32), out=array("x", ti.i32)),
        np.ones(3, "i4"),
    )
    graph.run({"x": values})
    init(arch=ti.cpu)
    graph.run({"x": values})
    assert values.tolist() == [1, 3, 6]


def test_mistakes_are_refused_by_dispatch():
    floats, builder = array("x", ti.f32), ti.graph.GraphBuilder()
    for problem, function, args, options in [
        ("missing .* 'out'", prefix_sum, [floats], {}),
        ("cannot be stored as i32", prefix_sum, [floats], {"out": array("y", ti.i32)}),
        ("i32 or i64", argsort, [floats], {"out": array("y", ti.u8)}),
        ("keys must be a one-dimensional", parallel_sort, [array("y", ti.f32, 2)], {}),
        ("takes one-dimensional fields", parallel_sort, [np.zeros(3)], {}),
        (r"lengths \[2, 3\]", parallel_sort, [ti.field(int, 3), ti.field(int, 2)], {}),
        ("by position", ti.kernel(graph_of_nothing), [], {"x": floats}),
    ]:
        with pytest.raises(ti.TaichiTypeError, match=problem):
            builder.dispatch(function, *args, **options)
    assert "0 launch" in repr(builder.compile())
    with pytest.raises(TypeError, match="dispatch it in a graph"):
        ti.aot.Module().add_kernel(parallel_sort)


def graph_of_nothing():
    pass


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"like": 5}, "not listed"),
        ({"like": -1}, "extents cannot be worked out"),
        ({"divisor": -1}, "extents cannot be worked out"),
        ({"extra": 2**62}, "extents cannot be worked out"),
    ],
)
def test_a_manifest_with_a_bad_temporary_is_refused(change, problem, tmp_path):
    saved(graph_of(prefix_sum, array("x", ti.i32), out=array("x", ti.i32)), tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_bytes())["format_version"] == 4
    edit_manifest(
        tmp_path,
        lambda root: root["module"]["graphs"][0]["temporaries"][0].update(change),
        seal=True,
    )
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        ti.aot.load(tmp_path)
