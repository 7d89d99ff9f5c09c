"""The order that a parallel loop keeps with `fast_math=False` or with `cpu_max_num_threads=1`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.init(fast_math=False)
@pytest.mark.parametrize("form", ["table", "even", "unrolled"])
def test_one_iterations_updates_of_an_element_keep_their_order(schedule, form):
    @ti.kernel
    def run(a: Array, where: Array, out: Array):
        for i in range(a.shape[0]):
            if ti.static(form == "unrolled"):
                for j in ti.static(range(20)):
                    out[where[i]] += a[i, j]
            else:
                for j in range(a.shape[1]):
                    out[where[i] if ti.static(form == "table") else 2 * i] += a[i, j]

    # One at a time, each 1 is lost beside 2^24. Added up first, they would count.
    rows = 1000
    out = np.full(2 * rows, 2.0**24, np.float32)
    run(np.ones((rows, 20), np.float32), np.arange(rows, dtype=np.int32), out)
    assert_array_equal(out, 2.0**24)


@pytest.mark.init(fast_math=False)
def test_so_do_those_of_a_fixed_element_that_one_iteration_reaches(schedule):
    @ti.kernel
    def run(a: Array, out: Array):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[0] += a[i, j]
        for i in range(100):
            if i == 7:
                for j in range(a.shape[1]):
                    out[1] += a[0, j]

    out = np.full(2, 2.0**24, np.float32)
    run(np.ones((1, 20), np.float32), out)
    assert_array_equal(out, 2.0**24)


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1)
class TestOneThread:
    def test_iterations_run_in_order(self):
        table = ti.field(int, (20, 40), order="ji")

        @ti.kernel
        def run(rising: Array, falling: Array, a: Array, last: Array):
            for i in range(1, rising.shape[0]):
                rising[i] = rising[i - 1] + 1
            for i in range(falling.shape[0] - 2, -1, -1):
                falling[i] = falling[i + 1] + 1
            position = 0
            for i, j in table:
                table[i, j] = ti.atomic_add(position, 1)
            for i in a:
                last[a[i] % 4] = i
                last[(a[i] + 1) % 4] = -i

        rising, falling, last = (np.zeros(n, np.int32) for n in (100, 100, 4))
        run(rising, falling, np.arange(64, dtype=np.int32), last)
        assert_array_equal(rising, np.arange(100))
        assert_array_equal(falling, np.arange(100)[::-1])
        assert_array_equal(table.to_numpy().ravel(), np.arange(800))
        assert last.tolist() == [-63, 61, 62, 63]

    def test_a_float_sum_rounds_as_in_a_serial_loop(self):
        @ti.kernel
        def total(a: Array) -> float:
            s = 0.0
            for i in a:
                s += a[i]
            return s

        a = np.random.default_rng(0).random(10_000, np.float32)
        assert total(a) == np.cumsum(a)[-1]

    def test_overlapping_arguments_see_earlier_iterations(self):
        @ti.kernel
        def run(source: Array, target: Array):
            for i in target:
                target[i] = source[i] + 1

        a = np.zeros(100, np.int32)
        run(a[:-1], a[1:])
        assert_array_equal(a, np.arange(100))

    def test_independent_iterations_keep_their_lanes(self, init):
        @ti.kernel
        def run(a: Array, b: Array, total: Array):
            for i in range(1, a.shape[0]):
                b[i] += a[i - 1] + a[i]
                total[0] += a[i]
            for i in range(1, a.shape[0]):
                b[i] = b[i - 1]

        arrays = [np.zeros(100, np.int32) for _ in range(3)]
        assert [loop.lanes > 1 for loop in ti.inspect(run, *arrays).loops] == [True, False]
        init(cpu_lanes=0)
        assert [loop.lanes > 1 for loop in ti.inspect(run, *arrays).loops] == [True, True]

    def test_a_saved_kernel_runs_in_order_too(self, init, tmp_path):
        @ti.kernel
        def run(a: ti.types.ndarray(ti.i32, 1)):
            for i in range(1, a.shape[0]):
                a[i] = a[i - 1] + 1

        module = ti.aot.Module()
        module.add_kernel(run)
        module.save(tmp_path)
        init(cpu_max_num_threads=4)
        a = np.zeros(1_000_000, np.int32)
        ti.aot.load(tmp_path).run(a)
        assert_array_equal(a, np.arange(len(a)))
