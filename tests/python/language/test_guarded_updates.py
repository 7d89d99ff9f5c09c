"""Shared extremes and flags that a parallel loop tests before it assigns them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
pytestmark = pytest.mark.filterwarnings("error")
RUNS_IN_ORDER = "one after another"


@pytest.fixture
def numbers(arch):
    """Enough for several threads, and not a whole number of vectors."""
    return np.random.default_rng(0).permutation(100_003 if arch == ti.cpu else 503) - 100


def is_parallel(kernel, *arguments):
    return all("iterations may" not in loop.reason for loop in ti.inspect(kernel, *arguments).loops)


class TestExtremes:
    @pytest.mark.parametrize("order", [np.array, np.sort], ids=["shuffled", "rising"])
    def test_of_variables(self, schedule, numbers, order):
        @ti.kernel
        def run(a: Array) -> ti.types.vector(4, float):
            high, low, lowest_odd, highest_small = -1e9, 1e9, 1e9, -1e9
            for i in a:
                if a[i] > high:
                    high = a[i]
                low = a[i] if low >= a[i] else low
                if a[i] % 2 == 1 and abs(a[i]) < lowest_odd:
                    lowest_odd = abs(a[i])
                if highest_small < a[i] and a[i] < 50:
                    highest_small = a[i]
            return ti.Vector([high, low, lowest_odd, highest_small])

        a = order(numbers).astype(np.float32)
        assert run(a).to_list() == [a.max(), -100, 1, 49]
        assert is_parallel(run, a)

    def test_of_each_row_and_each_coordinate(self, schedule, numbers):
        corner = ti.Vector.field(3, ti.i64, ())

        @ti.kernel
        def run(a: Array, tops: Array):
            for i, j in a:
                if a[i, j] <= tops[i]:
                    continue
                tops[i] = a[i, j]
            for j in range(a.shape[1]):
                for k in range(3):
                    if a[k, j] < corner[None][k]:
                        corner[None][k] = a[k, j]

        a, tops = numbers[: len(numbers) // 3 * 3].reshape(3, -1), np.zeros(3, np.int64)
        run(a, tops)
        assert_array_equal(tops, a.max(1))
        assert_array_equal(corner.to_numpy(), np.minimum(a.min(1), 0))
        assert is_parallel(run, a, tops)

    @pytest.mark.backend("cpu")
    def test_a_row_updates_its_extreme_once(self, schedule):
        @ti.kernel
        def run(a: Array, tops: Array):
            for i, j in a:
                if a[i, j] > tops[i]:
                    tops[i] = a[i, j]

        a = np.arange(5 * 20_011, dtype=np.float32).reshape(5, -1)
        a[:, ::7] = a[4] = np.nan
        tops = np.float32([0, np.nan, 1e9, -np.inf, -np.inf])
        run(a, tops)
        assert_array_equal(tops, [np.nanmax(a[0]), np.nan, 1e9, np.nanmax(a[3]), -np.inf])
        assert "accumulate in a register" in str(ti.inspect(run, a, tops))

    def test_what_fails_the_comparison_changes_nothing(self, schedule):
        @ti.kernel
        def run(a: Array, start: float) -> float:
            low = start
            for i in a:
                if a[i] < low:
                    low = a[i]
            return low

        a = np.tile(np.float32([np.nan, -0.0, 1]), 50)
        assert np.isnan(run(a, np.nan))
        assert not np.signbit(run(a, 0.0))
        assert np.signbit(run(a, 2.0))

    def test_the_gradient_goes_to_the_first_winner(self):
        x, loss = ti.field(float, 40, needs_grad=True), ti.field(float, (), needs_grad=True)
        x.from_numpy(np.arange(40, dtype=np.float32) % 7)

        @ti.kernel
        def run():
            high = 0.0
            for i in x:
                if x[i] > high:
                    high = x[i]
            loss[None] = high * high

        with ti.ad.Tape(loss):
            run()
        assert_array_equal(x.grad.to_numpy(), 12 * (np.arange(40) == 6))


class TestFlags:
    @pytest.mark.parametrize("wanted", [7, -101])
    def test_that_spare_the_other_iterations_their_work(self, schedule, numbers, wanted):
        seen = ti.field(int, ())

        @ti.kernel
        def run(a: Array, wanted: int) -> ti.types.vector(4, int):
            moved, all_differ, any_equal, near = 0, True, 0, False
            for i in a:
                if moved == 0 and a[i] == wanted:
                    moved = 5
                all_differ = all_differ and a[i] != wanted
                any_equal = any_equal or a[i] == wanted
                for step in range(3):
                    if near:
                        break
                    if a[i] + step == wanted:
                        near = True
            for i in a:
                if seen[None]:
                    continue
                if a[i] == wanted:
                    seen[None] = 1
            return ti.Vector([moved, all_differ, any_equal, near])

        found = wanted in numbers
        assert run(numbers, wanted).to_list() == [5 * found, not found, found, found]
        assert seen[None] == found
        assert is_parallel(run, numbers, wanted)


class TestLoopsThatNeedTheirOrder:
    def test_a_flag_that_lets_one_iteration_through(self, schedule, numbers):
        @ti.kernel
        def run(a: Array) -> ti.i64:
            found, total = 0, ti.i64(0)
            for i in a:
                if found == 0 and a[i] > 0:
                    found = 1
                    total += a[i]
            return total

        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            assert run(numbers) == numbers[numbers > 0][0]

    def test_each_iteration_claims_the_next_flag(self, schedule):
        @ti.kernel
        def run(taken: Array):
            for _ in range(20):
                for slot in range(taken.shape[0]):
                    if taken[slot] == 0:
                        taken[slot] = 1
                        break

        taken = np.zeros(30, np.int32)
        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            run(taken)
        assert taken.tolist() == [1] * 20 + [0] * 10

    def test_a_comparison_with_an_earlier_value(self, schedule):
        @ti.kernel
        def run(a: Array) -> ti.i64:
            high = ti.i64(0)
            for i in range(a.shape[0]):
                before = high
                for j in range(a.shape[1]):
                    if a[i, j] > before:
                        high = a[i, j]
            return high

        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            assert run(np.array([[9, 2], [8, 3], [1, 0]])) == 3
