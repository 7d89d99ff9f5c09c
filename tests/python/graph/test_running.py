"""A run does what the same calls would do, or refuses before it launches anything."""

import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

from .kernels import FLOATS, A, X, Y, add, carry, graph_of, ndarray_of, scale


def test_each_run_takes_new_arguments_of_any_size():
    graph = graph_of((scale, A, X), (add, X, Y), (scale, A, X), (add, Y, X))
    for size, a in ((3, 2), (1000, -1.5), (0, 1)):
        x, y = ti.ndarray(ti.f32, size), np.ones(size, np.float32)
        x.from_numpy(start := np.arange(size, dtype=np.float32))
        assert graph.run({"y": y, "x": x, "a": a, "for another graph": None}) is None
        assert_array_equal(y, 1 + a * start)
        assert_array_equal(x.to_numpy(), a * a * start + y)


@pytest.mark.parametrize("dtype", [ti.u1, ti.i8, ti.u16, ti.i64, ti.u64, ti.f16, ti.f64])
def test_a_scalar_keeps_its_type(dtype):
    @ti.kernel
    def store(value: dtype, out: ti.types.ndarray()) -> dtype:
        out[None] = value
        return value

    out = ti.ndarray(dtype, ())
    kind = out.to_numpy().dtype
    value = {"b": True, "f": 0.1}.get(kind.kind) or np.iinfo(kind).max
    arguments = Arg(ArgKind.SCALAR, "value", dtype), Arg(ArgKind.NDARRAY, "out", dtype, 0)
    graph_of((store, *arguments)).run({"value": value, "out": out})
    assert out.to_numpy() == kind.type(value)


@pytest.mark.parametrize("form", ["matrix", "entries", "lists", "numpy"])
@pytest.mark.parametrize("kernel_profiler", [False, True])
def test_a_matrix_may_come_in_any_form(form, kernel_profiler, init):
    init(kernel_profiler=kernel_profiler)
    matrix = ti.types.matrix(2, 3, ti.f32)

    @ti.kernel
    def store(m: matrix, out: ti.types.ndarray()):
        out[None] = m

    rows, out = [[1, 2, 3], [4, 5, 6]], ti.ndarray(matrix, ())
    forms = {"matrix": matrix, "entries": lambda m: ti.Vector(m[0] + m[1]), "numpy": np.array}
    graph = graph_of(
        (store, Arg(ArgKind.MATRIX, "m", matrix), Arg(ArgKind.NDARRAY, "o", matrix, 0))
    )
    graph.run({"m": forms.get(form, list)(rows), "o": out})
    assert out.to_numpy().tolist() == rows


def test_overlapping_and_strided_arrays_get_code_that_suits_them():
    graph = graph_of((carry, X, Y))
    x, y = np.zeros(100, np.float32), np.zeros(200, np.float32)
    graph.run({"x": x, "y": y[::-2]})
    assert y.tolist() == [0, 1] * 99 + [0, 0]
    graph.run({"x": x, "y": x})
    assert_array_equal(x, np.arange(100))
    own = ti.ndarray(ti.f32, 100)
    graph_of((carry, X, X)).run({"x": own})
    assert_array_equal(own.to_numpy(), np.arange(100))


@pytest.mark.backend("cpu")
def test_an_array_may_have_more_than_2_to_the_31_elements():
    @ti.kernel
    def measure(x: FLOATS, y: FLOATS):
        y[0] = x.shape[0]

    y = np.zeros(1, np.float32)
    graph_of((measure, X, Y)).run({"x": np.broadcast_to(np.float32(0), 2**32), "y": y})
    assert y[0] == 2**32


def test_the_argument_says_what_a_numpy_array_s_elements_are(init):
    @ti.kernel
    def swap(points: ti.types.ndarray()):
        for i in points:
            points[i] = points[i].yx

    graph = graph_of((swap, Arg(ArgKind.NDARRAY, "points", ti.math.vec2, 1)))
    points = np.float32([[1, 2], [3, 4]])
    graph.run({"points": points})
    assert points.tolist() == [[2, 1], [4, 3]]
    init(kernel_profiler=True)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="ti.ndarray here, or be annotated with"):
        graph.run({"points": points})


def test_a_tensor_is_written_in_place_and_autograd_is_not_misled():
    torch = pytest.importorskip("torch")
    graph = graph_of((add, X, Y), (scale, A, Y))
    x, y = torch.arange(3.0), torch.ones(3)
    graph.run({"x": x, "y": y, "a": 2})
    assert y.tolist() == [2, 4, 6]
    assert (x._version, y._version > 0) == (0, True)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="cuts PyTorch's autograd graph"):
        graph.run({"x": 2 * x.requires_grad_(), "y": y, "a": 2})


def test_torch_compile_leaves_a_run_alone():
    torch = pytest.importorskip("torch")
    graph = graph_of((scale, A, X))

    @torch.compile(backend="eager")
    def step(x):
        y = x + 1
        graph.run({"x": y, "a": 3})
        return y - 1

    assert step(torch.arange(2.0)).tolist() == [2, 5]


@pytest.mark.parametrize("kernel_profiler", [False, True])
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"a": "2"}, "'a' of Graph.run.* must be f32"),
        ({"y": 1.0}, "'y' of Graph.run.* must be a ti.ndarray"),
        ({"y": np.zeros(2)}, "y with dtype=f32 but got an ndarray with dtype=f64"),
        ({"y": np.zeros((2, 2), np.float32)}, "y with ndim=1 but got an ndarray with ndim=2"),
        ({"y": np.broadcast_to(np.float32(0), 2)}, "'y' of Graph.run.* is read-only"),
        ({"y": None, "why": 1}, "missing the argument 'y'; it has no argument 'why'"),
    ],
)
def test_a_bad_argument_launches_nothing(change, problem, kernel_profiler, init):
    init(kernel_profiler=kernel_profiler)
    graph, x = graph_of((scale, A, X), (add, X, Y)), ndarray_of([1, 2])
    given = {"a": 2, "x": x, "y": ti.ndarray(ti.f32, 2)} | change
    with pytest.raises(ti.TaichiRuntimeTypeError, match=problem):
        graph.run({name: value for name, value in given.items() if value is not None})
    assert x.to_numpy().tolist() == [1, 2]


def test_the_arguments_come_in_a_dict():
    with pytest.raises(ti.TaichiRuntimeTypeError, match="takes a dict"):
        graph_of((scale, A, X)).run([2.0, np.ones(2, np.float32)])


def test_kernels_may_use_dense_and_sparse_fields():
    marks, count = ti.field(ti.f32), ti.field(ti.i32, ())
    blocks = ti.root.pointer(ti.i, 64)
    blocks.dense(ti.i, 4).place(marks)

    @ti.kernel
    def mark(x: FLOATS):
        for i in x:
            marks[int(x[i])] = 1

    @ti.kernel
    def sweep():
        for _ in marks:
            count[None] += 1
        for block in blocks:
            ti.deactivate(blocks, block)

    graph = graph_of((mark, X), (sweep,), (mark, Y), (sweep,), (sweep,))
    graph.run({"x": ndarray_of([0, 1, 200]), "y": ndarray_of([77])})
    assert count[None] == 12


def test_a_graph_does_not_outlive_a_destroyed_field():
    fields, x = ti.FieldsBuilder(), ti.field(ti.f32)
    fields.dense(ti.i, 4).place(x)
    tree = fields.finalize()

    @ti.kernel
    def fill():
        x.fill(1)

    graph = graph_of((fill,))
    graph.run({})
    tree.destroy()
    with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
        graph.run({})


def test_a_graph_follows_a_tree_that_gains_gradients():
    x = ti.field(ti.f32)
    blocks = ti.root.pointer(ti.i, 4)
    blocks.dense(ti.i, 2).place(x)

    @ti.kernel
    def clear():
        for block in blocks:
            ti.deactivate(blocks, block)

    graph = graph_of((clear,))
    graph.run({})
    ti.root.lazy_grad()
    x[1] = x.grad[1] = 5
    graph.run({})
    x[0] = 1
    assert x.grad[1] == 0


def test_after_a_new_init_a_graph_compiles_again_and_checks_its_types(init):
    @ti.kernel
    def fill(a: float, x: FLOATS):
        x[0] = a

    graph, old = graph_of((fill, A, X)), ti.ndarray(ti.f32, 1)
    graph.run({"a": 1, "x": old})
    init()
    with pytest.raises(ti.TaichiRuntimeError, match="before the last ti.init"):
        graph.run({"a": 1, "x": old})
    graph.run({"a": 5, "x": (new := ti.ndarray(ti.f32, 1))})
    assert new[0] == 5
    init(default_fp=ti.f64)
    with pytest.raises(ti.TaichiCompilationError, match="annotated dtype"):
        graph.run({"a": 1, "x": ti.ndarray(ti.f32, 1)})


def test_a_graph_keeps_no_argument_alive():
    graph, x = graph_of((scale, A, X)), ndarray_of([1])
    graph.run({"a": 2, "x": x})
    references = weakref.ref(x), weakref.ref(graph)
    del x
    assert references[0]() is None
    del graph
    gc.collect()
    assert references[1]() is None


@pytest.mark.init(debug=True)
def test_prints_come_in_order_and_a_failed_assert_shows_its_line(capsys):
    @ti.kernel
    def report(x: FLOATS) -> ti.f32:  # its result makes a GPU wait
        print(int(x[0]))
        assert x[0] < 4, "too large"
        return 0

    x = np.ones(1, np.float32)
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)assert x\[0\] < 4.*too large"):
        graph_of(*[(report, X), (scale, A, X)] * 5).run({"a": 2, "x": x})
    assert capsys.readouterr().out == "1\n2\n4\n"
    assert x[0] == 4


def test_random_numbers_are_those_of_the_same_calls(init):
    @ti.kernel
    def draw(x: FLOATS):
        for i in x:
            x[i] = 2 * x[i] + ti.random()

    called, run = np.zeros((2, 50), np.float32)
    init(random_seed=7)
    for _ in range(4):
        draw(called)
    init(random_seed=7)
    graph = graph_of((draw, X), (draw, X))
    graph.run({"x": run})
    graph.run({"x": run})
    assert_array_equal(run, called)


@pytest.mark.init(kernel_profiler=True)
def test_the_profiler_sees_each_kernel():
    graph_of((scale, A, X), (add, X, X), (scale, A, X)).run({"a": 2, "x": ndarray_of([1])})
    counts = [ti.profiler.query_kernel_profiler_info(name).counter for name in ("scale", "add")]
    assert counts == [2, 1]


def test_threads_may_share_a_graph():
    graph, ones = graph_of((add, X, Y), (add, X, Y)), np.ones(8, np.float32)
    totals = np.zeros((4, 16), np.float32)

    def work(number):
        for _ in range(25):
            graph.run({"x": ones, "y": totals[number, :: 1 + number % 2][:8]})

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals.tolist() == [[50] * 8 + [0] * 8, [50, 0] * 8] * 2


INTERRUPTED = """
import signal, threading, time
import numpy as np
import taichi as ti
from taichi.graph import Arg, ArgKind, GraphBuilder

signal.signal(signal.SIGINT, signal.default_int_handler)
ti.init(arch=ti.cpu)

@ti.kernel
def spin(x: ti.types.ndarray(), n: ti.i64):
    x[0] += 1
    for i in range(n):
        x[1 + i % 3] += 1

def press():
    while not x[0]:
        time.sleep(0.001)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

builder, x = GraphBuilder(), np.zeros(4, np.float32)
for _ in range(3):
    builder.dispatch(spin, Arg(ArgKind.NDARRAY, "x", ti.f32, 1), Arg(ArgKind.SCALAR, "n", ti.i64))
graph = builder.compile()
threading.Thread(target=press).start()
try:
    graph.run({"x": x, "n": 2**60})
except KeyboardInterrupt:
    print(x[0])
graph.run({"x": x, "n": 1})
print(x[0])
"""


@pytest.mark.backend("cpu")
def test_ctrl_c_ends_the_whole_run_of_a_taichi_script(tmp_path):
    (tmp_path / "script.py").write_text(INTERRUPTED)
    command = [sys.executable, "-m", "taichi_lite", "run", tmp_path / "script.py"]
    assert subprocess.check_output(command, text=True, timeout=120).split() == ["1.0", "4.0"]
