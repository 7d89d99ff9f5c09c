"""Plain code in which the iterations of a parallel loop meet at a variable or an element."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
pytestmark = pytest.mark.filterwarnings("error")
RUNS_IN_ORDER = "one after another"


@pytest.fixture
def count(arch):
    """Enough iterations for several threads, and not a whole number of vectors."""
    return 100_003 if arch == ti.cpu else 1_003


def small_integers(count, dtype=np.int32):
    return np.random.default_rng(0).integers(-9, 10, count).astype(dtype)


def keeps_lanes(kernel, *arguments):
    return all("one another" not in loop.reason for loop in ti.inspect(kernel, *arguments).loops)


class TestScratchVariables:
    def test_each_iteration_reads_what_it_assigned(self, schedule, count):
        @ti.kernel
        def run(a: Array, out: Array):
            scalar, vector = 0, ti.Vector([0, 0, 0])
            for i in a:
                if a[i] < -5:
                    continue
                if a[i] > 0:
                    scalar = a[i]
                else:
                    scalar = -a[i]
                vector = ti.Vector([0, 1, 2])
                vector[scalar % 3] += 10
                for _ in range(3):
                    scalar += vector[0]
                out[i] = scalar

        a, out = small_integers(count), np.zeros(count, np.int32)
        run(a, out)
        assert_array_equal(out, np.where(a < -5, 0, abs(a) + 30 * (a % 3 == 0)))
        assert keeps_lanes(run, a, out)

    def test_two_loops_may_use_one_struct(self, schedule, count):
        Pair = ti.types.struct(low=int, high=int)

        @ti.kernel
        def run(a: Array, out: Array):
            pair = Pair()
            for i in a:
                pair = Pair(a[i] - 1, a[i] + 1)
                out[i] = pair.low * pair.high
            for i in a:
                pair.low = out[i]
                out[i] = pair.low + 1

        a, out = small_integers(count), np.zeros(count, np.int32)
        run(a, out)
        assert_array_equal(out, a * a)

    @pytest.mark.parametrize("rows", [0, 1, 37])
    def test_it_ends_with_the_last_iterations_value(self, schedule, rows):
        @ti.kernel
        def run(a: Array) -> ti.types.vector(3, int):
            seen = ti.Vector([-1, -1, 7])
            for i, j in a:
                seen[0], seen[1] = i, j
                a[i, j] = seen[0] + seen[1]
            return seen

        assert run(np.zeros((rows, 19), np.int32)).to_list() == [rows - 1, 18 if rows else -1, 7]

    def test_an_iteration_that_assigns_nothing_leaves_it_alone(self, schedule, count):
        @ti.kernel
        def run(a: Array) -> int:
            found = -1
            for i in a:
                if a[i] != 0:
                    found = i
                    found += 1
                    a[i] = found
            return found

        a = np.zeros(count, np.int32)
        a[[5, 6, 700]] = 1
        assert run(a) in (6, 7, 701)
        assert a[[5, 6, 700]].tolist() == [6, 7, 701]

    def test_its_gradient_belongs_to_its_own_iteration(self):
        x, loss = ti.field(float, 50, needs_grad=True), ti.field(float, (), needs_grad=True)
        x.from_numpy(np.arange(50, dtype=np.float32))

        @ti.kernel
        def run():
            shifted = 0.0
            for i in x:
                shifted = x[i] + 1
                loss[None] += shifted * shifted

        with ti.ad.Tape(loss):
            run()
        assert_array_equal(x.grad.to_numpy(), 2 * np.arange(1, 51))


class TestReductions:
    def test_on_variables(self, schedule, count):
        @ti.func
        def plus(left, right):
            return left + right

        @ti.kernel
        def run(a: Array) -> ti.types.vector(8, float):
            total, mixed, high, low, any_zero = 0.0, 0, -100, 100.0, False
            narrow, pair = ti.i16(0), ti.Vector([0, 0])
            for i in a:
                total = plus(a[i], total)
                mixed = mixed + 2 * a[i] - 1
                high, low = max(high, a[i]), ti.min(a[i], low)
                any_zero = any_zero | (a[i] == 0)
                narrow = ti.cast(narrow + a[i], ti.i16)
                if a[i] > 0:
                    pair = pair + ti.Vector([1, a[i]])
            return ti.Vector([total, mixed, high, low, any_zero, narrow, pair[0], pair[1]])

        a = small_integers(count)
        expected = [a.sum(), 2 * a.sum() - count, 9, -9, 1, a.sum(), (a > 0).sum(), a[a > 0].sum()]
        assert run(a).to_list() == expected
        assert keeps_lanes(run, a)

    def test_on_elements_whose_index_ignores_an_axis(self, schedule, count):
        step, totals = ti.field(int, ()), ti.field(int, 4)
        step[None] = 2

        @ti.kernel
        def run(a: Array, rows: Array, columns: Array):
            for i, j in a:
                totals[step[None]] = totals[step[None]] + a[i, j]
                rows[i] = rows[i] + a[i, j]
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    columns[j] = max(columns[j], a[i, j] + i)

        a = small_integers(count // 50 * 50).reshape(-1, 50)
        rows, columns = np.zeros(len(a), np.int32), np.zeros(50, np.int32)
        run(a, rows, columns)
        assert totals.to_numpy().tolist() == [0, 0, a.sum(), 0]
        assert_array_equal(rows, a.sum(1))
        assert_array_equal(columns, (a + np.arange(len(a))[:, None]).max(0))

    def test_a_product_loses_no_factor(self, schedule, count):
        @ti.kernel
        def product(a: Array) -> ti.u64:
            p = ti.u64(1)
            for i in a:
                p *= a[i]
            return p

        a = 2 * np.arange(count, dtype=np.uint64) + 1
        assert product(a) == a.prod()

    @pytest.mark.parametrize("start", [0.0, 2.0**-100])
    def test_an_atomic_product_starts_from_its_element(self, schedule, start):
        @ti.kernel
        def product(a: Array, whole: Array, rows: Array):
            for i, j in a:
                ti.atomic_mul(whole[0], a[i, j])
            for i, j in a:
                ti.atomic_mul(rows[i], a[i, j] ** 2)

        whole, rows = np.full(1, start, np.float32), np.full(2, start, np.float32)
        product(np.full((2, 32), 8, np.float32), whole, rows)
        assert [*whole, *rows] == [start * 2.0**192] * 3

    @pytest.mark.parametrize("is_ragged", [False, True])
    def test_an_inner_loop_multiplies_in_order(self, schedule, is_ragged):
        @ti.kernel
        def product(a: Array, index: Array, bins: Array):
            for i in range(40):
                for j in range(index[i] % 2 * 2 if ti.static(is_ragged) else 0, 512):
                    bins[index[i]] *= a[i, j]

        bins = np.ones(40, np.float32)
        product(
            np.tile(np.float32([2**18, 2**-18]), (40, 256)), np.arange(40, dtype=np.int32), bins
        )
        assert_array_equal(bins, 1)

    def test_a_sum_of_halves_may_exceed_their_range_where_the_element_does_not(self, schedule):
        @ti.kernel
        def spend(costs: Array, left: Array):
            for i in costs:
                left[0] -= costs[i]

        left = np.float16([61440])
        spend(np.full(1536, 64, np.float16), left)
        assert left[0] == 61440 - 1536 * 64

    def test_no_partial_product_of_floats_overflows(self, schedule):
        @ti.kernel
        def product(a: Array, start: float, index: Array, bins: Array) -> float:
            p = start
            for i in a:
                p *= a[i]
            for i in index:
                bins[index[i]] *= 2.0**40
            return p

        bins, index = np.full(100, 2.0**-120, np.float32), np.arange(500, dtype=np.int32) % 100
        assert product(np.tile(np.float32([8, 0.125]), 500), 1, index, bins) == 1
        assert_array_equal(bins, 2.0**80)
        assert product(np.full(50, 16, np.float32), 2.0**-100, index[:0], bins) == 2.0**100

    def test_on_the_diagonal(self, schedule, count):
        @ti.kernel
        def traces(a: Array) -> ti.math.ivec2:
            flat, nested = 0, 0
            for i, j in a:
                if i == j:
                    flat = flat + a[i, j]
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    if i == j:
                        nested = nested + a[i, j]
            return [flat, nested]

        side = int(count**0.5) * 2
        assert traces(np.ones((side, side), np.int32)).to_list() == [side, side]

    def test_with_an_index_that_is_spelled_twice(self, schedule, count):
        @ti.func
        def bin_of(x):
            k = 0
            while x >= k + 1:
                k += 1
            return k

        @ti.kernel
        def run(a: Array, cell: Array, bins: Array):
            for i in a:
                bins[0, int(a[i])] = bins[0, int(a[i])] + 1
                cell[i] = int(a[i])
                bins[1, cell[i]] = bins[1, cell[i]] + 1
                bins[2, bin_of(a[i])] = bins[2, bin_of(a[i])] + 1

        a, bins = 4 * np.random.default_rng(0).random(count), np.zeros((3, 4), np.int32)
        run(a, np.zeros(count, np.int32), bins)
        assert_array_equal(bins, [np.bincount(a.astype(int))] * 3)

    def test_a_store_to_another_element_is_no_update(self, schedule):
        @ti.kernel
        def run(source: Array, target: Array, a: Array):
            for i in source:
                a[target[i]] = a[source[i]] + 1

        a, source = np.arange(80, dtype=np.int32), np.arange(40, dtype=np.int32)
        run(source, source + 40 * (source % 2), a)
        assert a.tolist() == [k + 1 - k % 2 for k in range(40)] + [
            k + 1 if k % 2 else k + 40 for k in range(40)
        ]

    def test_on_elements_that_the_data_picks(self, schedule, count):
        @ti.kernel
        def run(index: Array, counts: Array, grown: Array, shrunk: Array, halved: Array):
            for i in index:
                counts[index[i]] = counts[index[i]] + 1
                grown[index[i]] *= 2
                shrunk[index[i]] /= 2
                halved[index[i]] //= 2

        bins = count // 10
        index = np.random.default_rng(0).integers(bins, size=count, dtype=np.int32)
        index[:16] = 0
        arrays = np.zeros(bins, np.int32), np.ones(bins), np.ones(bins), np.full(bins, 2**62)
        run(index, *arrays)
        hits = np.bincount(index, minlength=bins)
        for got, expected in zip(arrays, [hits, 2.0**hits, 0.5**hits, 2**62 >> hits], strict=True):
            assert_array_equal(got, expected)

    def test_neighbours_that_scale_one_element(self, schedule, count):
        @ti.kernel
        def run(a: Array):
            for i in range(a.shape[0] - 1):
                a[i] *= 2
                a[i + 1] *= 3

        a = np.ones(count, np.float32)
        run(a)
        assert a.tolist() == [2] + [6] * (count - 2) + [3]

    def test_a_division_is_no_product_with_a_reciprocal(self):
        @ti.kernel
        def run(index: Array, a: Array):
            for i in index:
                a[index[i]] /= 41

        a = 41 * np.arange(200, dtype=np.float32)
        run(np.arange(200, dtype=np.int32)[::-1].copy(), a)
        assert_array_equal(a, np.arange(200))

    def test_an_element_of_its_own_needs_no_atomic(self):
        starts = ti.field(int, 5)

        @ti.kernel
        def run(flat: Array, grid: Array, n: int):
            for i, j in ti.ndrange(n, n):
                flat[i * n + j] *= 2
                if j == 0:
                    grid[i, 0] = -grid[i, 0]
                if i == n - 1 and grid[0, 1] > 0:
                    grid[n - 1, j] = 0.5 * grid[n - 1, j] + 1
            for i in range(n):
                for j in range(n):
                    flat[i * n + j] = flat[i * n + j] + 1
            for k in range(n * n):
                grid[k // n, k % n] /= 3
            for i in range(n):
                for k in ti.static(range(3)):
                    flat[3 * i + k] *= 2
            for i, j, k in ti.ndrange(n, (1, n - 1), n):
                flat[i * n * n + j * n + k] *= 2
            for i, j in ti.ndrange(n, n // 2):
                grid[i, 2 * j + i % 2] *= 2
            for i in range(n):
                for j in range(8 * i, 8 * i + 8):
                    flat[j] *= 2
            for i in range(n):
                for j in range(starts[i], starts[i + 1]):
                    flat[j] /= 2

        arguments = np.zeros(64, np.float32), np.zeros((4, 4), np.float32), 4
        loops = ti.inspect(run, *arguments).loops
        assert [loop.atomics for loop in loops] == [()] * 8
        assert not any("iterations may" in loop.reason for loop in loops)

    def test_windows_that_overlap_lose_no_update(self, schedule, count):
        @ti.kernel
        def run(a: Array, b: Array, n: int, width: int):
            for i, j in ti.ndrange(n, width + 1):
                a[i * width + j] *= 3
            for i in range(n):
                for j in range(2 * i, 2 * i + 3):
                    b[j] *= 3

        a, b = np.ones((2, 2 * count + 1), np.int32)
        run(a, b, count, 2)
        assert a.tolist() == b.tolist() == [3] + [3, 9] * (count - 1) + [3, 3]

    def test_an_update_waits_for_a_write_under_another_name(self):
        @ti.kernel
        def run(index: Array, a: Array, alias: Array):
            for i in index:
                before = a[index[i]]
                alias[index[i]] = 100
                a[index[i]] = before + 1

        a = np.arange(40, dtype=np.int32)
        run(a.copy(), a, a)
        assert_array_equal(a, np.arange(1, 41))


class TestOtherUpdates:
    def test_a_recurrence_runs_in_order_and_warns_at_its_line(self, schedule, count):
        @ti.kernel
        def run(a: Array) -> ti.u32:
            digest = ti.u32(0)
            for i in range(a.shape[0] - 1, -1, -1):
                digest = digest * 31 + a[i]
            return digest

        a = small_integers(count, np.uint32)
        with pytest.warns(UserWarning, match=f"'digest'.*{RUNS_IN_ORDER}") as caught:
            got = run(a)
        assert got == sum(int(x) * pow(31, k, 2**32) for k, x in enumerate(a)) % 2**32
        with open(caught[0].filename) as source:
            assert "digest * 31" in source.readlines()[caught[0].lineno - 1]
        assert not keeps_lanes(run, a)

    def test_a_search_for_the_first_maximum(self, schedule, count):
        @ti.kernel
        def run(a: Array) -> int:
            best, where = -100, -1
            for i, j in a:
                if a[i, j] > best:
                    best, where = a[i, j], 3 * i + j
            return where

        a = small_integers(count // 3 * 3).reshape(-1, 3)
        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            assert run(a) == a.argmax()

    def test_a_counter_that_is_read_and_then_raised(self, schedule, count):
        length = ti.field(int, ())

        @ti.kernel
        def run(a: Array, kept: Array):
            for i in a:
                if a[i] > 0:
                    kept[length[None]] = a[i]
                    length[None] += 1

        a, kept = small_integers(count), np.zeros(count, np.int32)
        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            run(a, kept)
        assert_array_equal(kept[: length[None]], a[a > 0])

    def test_a_quotient_loses_no_divisor(self, schedule):
        @ti.kernel
        def run(a: Array) -> ti.f64:
            q = ti.f64(2.0**64)
            for i in a:
                q /= a[i]
            return q

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert run(np.full(64, 2.0)) == 1

    @pytest.mark.parametrize("kind", ["field", "variable"])
    def test_a_work_array_that_inner_loops_fill_and_read(self, schedule, count, kind):
        shared = ti.field(int, 4)

        @ti.func
        def reverse_digits(work: ti.template(), number):
            for k in range(4):
                work[k] = number // 10**k % 10
            result = 0
            for k in range(4):
                result = 10 * result + work[k]
            return result

        @ti.kernel
        def run(out: Array):
            own = ti.Vector.zero(int, 4)
            for i in out:
                if ti.static(kind == "field"):
                    out[i] = reverse_digits(shared, i)
                else:
                    out[i] = reverse_digits(own, i)

        out = np.zeros(count, np.int32)
        # The variable is private, since its first loop surely fills it.
        with pytest.warns(UserWarning, match=RUNS_IN_ORDER) if kind == "field" else nullcontext():
            run(out)
        assert out.tolist() == [int(f"{i % 10_000:04}"[::-1]) for i in range(count)]

    def test_pooling_by_a_plain_comparison(self, schedule):
        @ti.kernel
        def run(a: Array, pooled: Array):
            for i, j in a:
                if a[i, j] > pooled[i // 2, j // 2]:
                    pooled[i // 2, j // 2] = a[i, j]

        a, pooled = small_integers(32 * 32).reshape(32, 32), np.full((16, 16), -99, np.int32)
        run(a, pooled)
        assert_array_equal(pooled, a.reshape(16, 2, 16, 2).max((1, 3)))
        assert keeps_lanes(run, a, pooled)

    @pytest.mark.backend("cpu")
    @pytest.mark.init(cpu_max_num_threads=1, cpu_lanes=8)
    def test_lanes_do_not_collide_at_an_element_that_the_data_picks(self):
        @ti.kernel
        def run(a: Array, lengths: Array, lists: Array):
            for i in a:
                lists[a[i], lengths[a[i]]] = i
                lengths[a[i]] += 1

        lists = np.zeros((2, 32), np.int32)
        run(np.arange(64, dtype=np.int32) % 2, np.zeros(2, np.int32), lists)
        assert_array_equal(lists.T.ravel(), np.arange(64))

    def test_a_counter_in_an_inner_loop_is_no_lock(self, schedule):
        @ti.kernel
        def run(out: Array) -> ti.u32:
            length, digest = 0, ti.u32(0)
            for i in range(100):
                digest = 3 * digest + 1
                for _ in range(2):
                    out[ti.atomic_add(length, 1)] = i
            return digest

        with pytest.warns(UserWarning, match=RUNS_IN_ORDER):
            assert run(np.zeros(200, np.int32)) == (3**100 - 1) // 2 % 2**32

    def test_a_look_before_an_atomic_stays_parallel(self, schedule, count):
        @ti.kernel
        def run(a: Array) -> int:
            best = -100
            for i in a:
                if a[i] > best:
                    ti.atomic_max(best, a[i])
            return best

        a = small_integers(count)
        assert run(a) == 9
        assert keeps_lanes(run, a)

    @pytest.mark.parametrize("decay", [1.0, 0.5])
    def test_the_gradient_of_a_recurrence(self, decay):
        x, loss = ti.field(float, 20, needs_grad=True), ti.field(float, (), needs_grad=True)

        @ti.kernel
        def run():
            s = 0.0
            for i in x:
                s = decay * s + x[i]
            loss[None] = s

        with warnings.catch_warnings(), ti.ad.Tape(loss):
            warnings.simplefilter("ignore")
            run()
        assert_allclose(x.grad.to_numpy(), decay ** np.arange(19, -1, -1))


@pytest.mark.parametrize("locks", [1, 2])
@pytest.mark.parametrize("release", ["atomic", "plain"])
def test_a_lock_protects_plain_data(schedule, count, release, locks):
    lock, state = ti.field(int, locks), ti.Vector.field(2, ti.u32, locks)

    @ti.kernel
    def run(n: int):
        for i in range(n * locks):
            k, is_done = i % locks, False
            while not is_done:
                if ti.atomic_exchange(lock[k], 1) == 0:
                    state[k] = ti.Vector([3 * state[k][0] + 1, state[k][1] + 1], ti.u32)
                    is_done = True
                    if ti.static(release == "atomic"):
                        ti.atomic_and(lock[k], 0)
                    else:
                        lock[k] = 0

    n = count // 5
    run(n)
    assert state.to_numpy().tolist() == [[(3**n - 1) // 2 % 2**32, n]] * locks
    # Under a single lock the loop runs in order, which needs no fence.
    assert ("fence" in ti.inspect(run, n).lowered_ir) == (locks > 1)


def test_an_update_outside_the_lock_loses_nothing_either(schedule, count):
    @ti.kernel
    def run(own: Array) -> ti.u32:
        digest = ti.u32(0)
        for i in own:
            digest = 3 * digest + 1
            while ti.atomic_or(own[i], 1) == 0:
                pass
        return digest

    assert run(np.zeros(count, np.int32)) == (3**count - 1) // 2 % 2**32
