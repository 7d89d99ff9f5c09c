"""A `ti.graph` as a CUDA graph. Its first run is plain launches, and the second records it."""

import os
import tempfile
import threading

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind

from ..graph.kernels import FLOATS, A, X, Y, add, carry, graph_of, ndarray_of, scale
from .simulation import MIB, simulated, start, take_calls, used_memory

pytestmark = pytest.mark.backend("cuda")


@ti.kernel
def jitter(x: FLOATS):
    for i in x:
        x[i] += ti.floor(100 * ti.random())


@ti.kernel
def centre(x: FLOATS) -> ti.f32:
    """Its tasks pass a value on in memory that must start from zero."""
    total = 0.0
    for i in x:
        total += x[i]
    for i in x:
        x[i] -= ti.floor(total / x.shape[0])
    return total


@ti.kernel
def histogram(x: FLOATS, y: FLOATS):
    """Its shared memory depends on the size of `y`."""
    for i in x:
        y[int(abs(x[i])) % y.shape[0]] += 1


@ti.real_func
def sum_to(n: int) -> int:
    return 0 if n == 0 else sum_to(n - 1) + n


@ti.kernel
def show(x: FLOATS):
    print(x[0])


def ones(count):
    array = ti.ndarray(ti.f32, count)
    array.fill(1)
    return array


def launch_counts():
    calls = take_calls()
    names = "cuLaunchKernel", "cuGraphLaunch", "cuGraphExecKernelNodeSetParams_v2"
    return [calls[name] for name in names]


@pytest.mark.parametrize("is_saved", [False, True])
def test_runs_match_plain_calls_as_values_arrays_sizes_and_seeds_change(init, is_saved, tmp_path):
    steps = [(scale, A, X), (jitter, X), (centre, X), (histogram, X, Y), (jitter, Y), (centre, X)]
    # The factor, and which arrays are x and y. No run waits for the one before.
    runs = [(2, 0, 1)] * 3 + [(3, 0, 1), (3, 1, 0), (1, 2, 3), (1, 3, 2), (1, 0, 1), (1, 0, 1)]

    def outcome(as_graph):
        init(random_seed=5)
        graph = graph_of(*steps)
        if is_saved and as_graph:
            module = ti.aot.Module()
            module.add_graph("step", graph)
            module.save(tmp_path)
            graph = ti.aot.load(tmp_path).step
        arrays = [ones(count) for count in (5, 40, 3000, 9000)]
        for a, x, y in runs:
            values = {"a": a, "x": arrays[x], "y": arrays[y]}
            if as_graph:
                graph.run(values)
            for kernel, *arguments in [] if as_graph else steps:
                kernel(*(values[each.name] for each in arguments))
        return [array.to_numpy().tolist() for array in arrays]

    assert outcome(as_graph=True) == outcome(as_graph=False)


def test_runs_may_alternate_between_variants_and_pass_host_arrays():
    graph = graph_of((carry, X, Y), (scale, A, Y))
    for _ in range(3):
        for x, y in ((ones(4), ones(4)), (np.ones(8, np.float32)[::2], np.ones(4, np.float32))):
            graph.run({"a": 2, "x": x, "y": y})
            assert [y[i] for i in range(4)] == [2, 4, 4, 4]
            graph.run({"a": 2, "x": x, "y": x})
            assert [x[i] for i in range(4)] == [2, 4, 6, 8]


def test_prints_and_checks_keep_their_places_among_replayed_launches(init, capsys):
    @ti.kernel
    def require_small(x: FLOATS) -> int:
        """Unlike `assert`, it needs no `debug`, which would give every kernel checks."""
        return sum_to(int(x[0]))

    init(cuda_stack_limit=800)
    doubling = [(scale, A, X)] * 2
    graph, x = graph_of(*doubling, (show, X), (require_small, X), *doubling), ones(2)
    for _ in range(2):
        graph.run({"a": 2, "x": x})
    with pytest.raises(RecursionError):
        graph.run({"a": 2, "x": x})
    assert [float(word) for word in capsys.readouterr().out.split()] == [4, 64, 1024]
    assert x[1] == 1024


@pytest.mark.filterwarnings("ignore")
def test_arguments_that_are_too_many_for_a_parameter_reach_each_queued_launch():
    table = ti.types.matrix(24, 24, ti.f32)

    @ti.kernel
    def add_corner(values: table, x: FLOATS):
        x[0] += values[23, 23]

    graph = graph_of(*[(add_corner, Arg(ArgKind.MATRIX, "values", table), X)] * 2, (scale, A, X))
    x = ones(1)
    for value in (1, 2, 3):
        graph.run({"values": np.full((24, 24), value, np.float32), "a": 2, "x": x})
    assert x[0] == 52


def test_a_sparse_field_grows_between_replayed_launches():
    cells, total = ti.field(ti.i32), ti.field(ti.i32, ())
    ti.root.pointer(ti.i, 2**20).dense(ti.i, 2**10).place(cells)

    @ti.kernel
    def grow(first: ti.i32):
        for i in range(first, first + 2):
            cells[i << 10] = 1

    @ti.kernel
    def count():
        for i in cells:
            total[None] += cells[i]

    graph = graph_of((grow, Arg(ArgKind.SCALAR, "first", ti.i32)), (count,), (count,))
    for run in range(4):
        graph.run({"first": 2 * run})
    assert total[None] == 2 * (2 + 4 + 6 + 8)


def test_threads_may_run_one_graph_on_arrays_of_their_own():
    graph = graph_of((add, X, Y), (scale, A, Y))
    arrays = [(ones(3 + k), ones(3 + k)) for k in range(4)]

    def work(x, y):
        for _ in range(50):
            graph.run({"a": 1, "x": x, "y": y})

    threads = [threading.Thread(target=work, args=pair) for pair in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [y.to_numpy().tolist() for _, y in arrays] == [[51] * (3 + k) for k in range(4)]


def test_arrays_may_be_freed_between_runs_and_a_kernel_of_the_graph_called_alone():
    graph, total = graph_of((centre, X), (add, X, Y)), np.zeros(6)
    y, other = ti.ndarray(ti.f32, 6), ones(1000)
    # Each x takes the memory of the one before the last.
    for count in (4, 4, 4, 6, 2, 6, 0, 5):
        values = np.arange(count, dtype=np.float32)
        x = ti.ndarray(ti.f32, count)
        x.from_numpy(values)
        graph.run({"x": x, "y": y})
        other.fill(count)
        assert centre(other) == 1000 * count
        total[:count] += values - (count - 1) // 2
    assert y.to_numpy().tolist() == total.tolist()


def test_a_graph_that_was_replayed_runs_again_after_a_reset(init):
    graph = graph_of((scale, A, X), (centre, X), (scale, A, X))
    for _ in range(2):
        x = ndarray_of([0, 2])
        for _ in range(3):
            graph.run({"a": 2, "x": x})
        assert x.to_numpy().tolist() == [-64, 64]
        graph.run({"a": 2, "x": x})
        init()


def test_a_replay_keeps_its_local_memory_when_a_later_kernel_needs_more():
    @ti.kernel
    def step_by_table(x: FLOATS):
        for i in x:
            table = ti.Vector.zero(ti.f32, 512)
            table[i] = x[i]
            table[i + 1] = 1
            x[i] = table[i] + table[(i + 513) % 512]

    @ti.kernel
    def add_sum(x: FLOATS):
        for i in x:
            x[i] += sum_to(i + 10)

    graph, x = graph_of(*[(step_by_table, X)] * 2), ones(2)
    for _ in range(2):
        for _ in range(3):
            graph.run({"x": x})
        add_sum(x)
    assert x.to_numpy().tolist() == [13 + 2 * 55, 13 + 2 * 66]


def test_kernels_that_do_nothing_may_be_replayed():
    @ti.kernel
    def idle():
        pass

    x = ones(1)
    graph = graph_of((idle,), (idle,), (show, X), (idle,), (scale, A, X))
    for _ in range(3):
        graph.run({"a": 2, "x": x})
    assert x[0] == 8


def test_a_graph_may_be_deleted_while_its_runs_are_queued():
    graph, x = graph_of((scale, A, X), (scale, A, X)), ones(2)
    for _ in range(4):
        graph.run({"a": 2, "x": x})
    del graph
    assert x[1] == 256


@simulated()
def test_a_run_is_one_call_and_updates_only_the_launches_that_changed():
    start()
    graph = graph_of(*[(add, X, Y)] * 7, (scale, A, X), (scale, A, Y))
    x, y, z = ones(4), ones(4), ones(4)
    counts = []
    for a, target in ((1, y), (1, y), (1, y), (2, y), (2, z)):
        graph.run({"a": a, "x": x, "y": target})
        counts.append(launch_counts())
    assert counts == [[9, 0, 0], [0, 1, 0], [0, 1, 0], [0, 1, 2], [0, 1, 8]]
    assert (x[0], y[0], z[0]) == (4, 58, 30)


@simulated()
def test_a_launch_that_waits_divides_the_graph_and_equal_parts_share_one():
    start()
    graph, x = graph_of(*[(scale, A, X), (scale, A, X), (show, X)] * 3), ones(4)
    graph.run({"a": 1, "x": x})
    assert take_calls()["cuGraphCreate"] == 1
    graph.run({"a": 1, "x": x})
    assert launch_counts() == [3, 3, 0]


@simulated()
def test_a_saved_graph_is_replayed():
    start()
    module, x = ti.aot.Module(), ones(4)
    module.add_graph("step", graph_of((scale, A, X), (scale, A, X)))
    with tempfile.TemporaryDirectory() as folder:
        module.save(folder)
        step = ti.aot.load(folder).step
        for _ in range(3):
            step.run({"a": 2, "x": x})
    assert (launch_counts(), x[0]) == ([2, 2, 0], 64)


@simulated(capability=75)
def test_a_driver_before_cuda_12_launches_the_kernels_one_by_one():
    for version, counts in ((10000, [6, 0, 0]), (11080, [6, 0, 0]), (12000, [2, 2, 0])):
        os.environ["PTX_SIMULATOR_DRIVER_VERSION"] = str(version)
        start()
        graph, x = graph_of((scale, A, X), (scale, A, X)), ones(4)
        for _ in range(3):
            graph.run({"a": 2, "x": x})
        assert (launch_counts(), x[0]) == (counts, 64)


@simulated(memory=64 * MIB)
def test_a_graph_that_outlives_a_reset_holds_no_memory():
    start()
    before = used_memory()
    graph, x = graph_of((centre, X), (scale, A, X)), ones(4)
    for _ in range(3):
        graph.run({"a": 2, "x": x})
    ones(MIB)  # it goes to the cache
    ti.reset()
    calls = take_calls()
    assert (calls["cuGraphExecDestroy"], calls["cuGraphDestroy"], used_memory()) == (1, 1, before)


@simulated()
def test_a_forked_child_is_refused_a_replay_and_may_delete_the_graph():
    start()
    graph, x = graph_of((scale, A, X), (scale, A, X)), ones(4)
    for _ in range(3):
        graph.run({"a": 2, "x": x})
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(ti.TaichiRuntimeError, match="forked child"):
                graph.run({"a": 2, "x": x})
            ti.reset()
            status = 0
        finally:
            os._exit(status)
    assert (os.waitpid(child, 0)[1], x[0]) == (0, 64)
