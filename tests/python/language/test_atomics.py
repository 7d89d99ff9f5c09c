"""Every atomic on every type, in each shape that the compiler lowers differently."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
UFUNCS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
ARITHMETIC = ["add", "sub", "mul", "min", "max"]
MATRIX = [*itertools.product(UFUNCS, INTEGERS), *itertools.product(ARITHMETIC, FLOATS)]
Array = ti.types.ndarray()
pytestmark = pytest.mark.filterwarnings("ignore:.*may lose precision")


def operands(rng, op, dtype, count):
    """Values whose result is exact in any order."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
        return values | 1 if op == "mul" else values
    if op in ("min", "max"):
        return rng.integers(-250, 0, count).astype(dtype)
    return rng.choice([-1, 1], count).astype(dtype)


def shapes_of(op, target):
    """A scatter, a reduction into element 1, and a scatter whose old values are kept."""
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def run(
        scattered: target,
        reduced: target,
        fetched: target,
        index: Array,
        value: Array,
        old: Array,
    ):
        for i in value:
            atomic(scattered[index[i]], value[i])
        for i in value:
            atomic(reduced[1], value[i])
        for i in value:
            old[i] = atomic(fetched[index[i]], value[i])

    return run


def field_of(array, dtype=None):
    field = ti.field(dtype or getattr(ti, f"{array.dtype.kind}{8 * array.itemsize}"), array.shape)
    field.from_numpy(array)
    return field


def check_operation(op, dtype, counts, field_dtype=None):
    rng = np.random.default_rng(7)
    run = shapes_of(op, ti.template())
    targets = [field_of(np.zeros(5, dtype), field_dtype) for _ in range(3)]
    for count in counts:
        start, value = operands(rng, op, dtype, 5), operands(rng, op, dtype, count)
        index = rng.integers(0, 5, count)
        want, want_reduced = start.copy(), start.copy()
        with np.errstate(over="ignore"):
            UFUNCS[op].at(want, index, value)
            UFUNCS[op].at(want_reduced, np.ones_like(index), value)
        for target in targets:
            target.from_numpy(start)
        run(*targets, index, value, np.empty_like(value))
        assert_array_equal([target.to_numpy() for target in targets], [want, want_reduced, want])


@pytest.mark.parametrize(("op", "dtype"), MATRIX)
def test_operation_on_type(schedule, arch, op, dtype):
    check_operation(op, dtype, [0, 1, 33, 20_011 if arch == ti.cpu else 1_301])


@pytest.mark.parametrize("op", ARITHMETIC)
def test_operation_on_bfloat16(schedule, op):
    check_operation(op, "float32", [1, 33, 255], ti.bf16)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_exchange_loses_no_value(schedule, dtype):
    value = (np.arange(3_001) % 100).astype(dtype)
    cell, old = np.full(3, 101, dtype), np.zeros_like(value)

    @ti.kernel
    def swap(cell: Array, value: Array, old: Array):
        for i in value:
            old[i] = ti.atomic_exchange(cell[1], value[i])

    swap(cell, value, old)
    assert cell[0] == cell[2] == 101
    assert_array_equal(np.sort([*old, cell[1]]), np.sort([*value, 101]))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_compare_and_swap_has_one_winner_for_each_cell(schedule, dtype):
    cells, won = np.zeros(7, dtype), np.zeros(700, np.int32)

    @ti.kernel
    def claim(cells: Array, won: Array):
        for i in won:
            won[i] = ti.atomic_cas(cells[i % 7], 0, 1 + i // 7) == 0

    claim(cells, won)
    winners = np.flatnonzero(won)
    assert sorted(winners % 7) == list(range(7))
    assert_array_equal(cells[winners % 7], 1 + winners // 7)


def test_each_ticket_is_handed_out_once(schedule):
    counter, tickets = np.array([2**40]), np.empty(50_021, np.int64)

    @ti.kernel
    def draw(counter: Array, tickets: Array):
        for i in tickets:
            tickets[i] = ti.atomic_add(counter[0], 1)

    draw(counter, tickets)
    assert_array_equal(np.sort(tickets), 2**40 + np.arange(len(tickets)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["min", "max"])
def test_a_number_beats_nan_and_zeros_are_ordered(schedule, op, dtype):
    limits = np.finfo(dtype)
    sizes = [0.0, limits.smallest_subnormal, 1.0, limits.max, np.inf, np.nan]
    specials = [np.copysign(size, sign) for size in sizes for sign in (1, -1)]
    start, value = np.array(list(itertools.product(specials, repeat=2)), dtype).T.copy()
    pick = {"min": min, "max": max}[op]
    numbers = [[x for x in pair if not np.isnan(x)] for pair in zip(start, value, strict=True)]
    want = np.array(
        [pick(xs, key=lambda x: (x, not np.signbit(x)), default=np.nan) for xs in numbers], dtype
    )
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def update(plain: Array, scattered: Array, fetched: Array, value: Array, old: Array):
        n = value.shape[0]
        for i in range(n):
            atomic(plain[i], value[i])
        for i in range(50 * n):
            atomic(scattered[i % n], value[i % n])
        for i in range(3 * n):
            old[i] = atomic(fetched[i % n], value[i % n])

    @ti.kernel
    def reduce(reduced: Array, value: Array, k: int):
        for _ in range(37):
            atomic(reduced[k], value[k])

    results = [start.copy() for _ in range(4)]
    update(*results[:3], value, np.tile(value, 3))
    for k in range(len(start)):
        reduce(results[3], value, k)
    for result in results:
        assert_array_equal(result, want)
        assert_array_equal(np.signbit(result[want == 0]), np.signbit(want[want == 0]))


def test_float_max_of_negative_values_in_a_local(schedule):
    @ti.kernel
    def largest() -> ti.f32:
        best = -500.0
        for k in range(3, 40):
            ti.atomic_max(best, -ti.f32(k))
        return best

    assert largest() == -3.0


def test_sums_keep_subnormals_and_negative_zero(schedule):
    tiny = np.finfo(np.float32).smallest_subnormal
    value = np.tile(np.array([tiny, -0.0, 0.0], np.float32), 400)
    start = np.array([0.0, -0.0, tiny], np.float32)
    targets = [field_of(start) for _ in range(3)]
    shapes_of("add", ti.template())(*targets, np.arange(1200) % 3, value, np.empty_like(value))
    want = np.array([400 * tiny, -0.0, tiny], np.float32)
    assert targets[0].to_numpy().tobytes() == targets[2].to_numpy().tobytes() == want.tobytes()
    assert targets[1][1] == 400 * tiny


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_a_wrapping_sum_does_not_carry_into_a_neighbour(schedule, dtype):
    @ti.kernel
    def bump(counts: Array):
        for _ in range(70_001):
            counts[1] += ti.u8(1)

    counts = np.array([9, 0, 9], dtype)
    bump(counts)
    assert counts.tolist() == [9, 113 if counts.itemsize == 1 else 4465, 9]


def test_a_store_after_an_atomic_comes_after_it(schedule):
    total = ti.field(ti.f32, shape=())

    @ti.kernel
    def run(n: int):
        for _ in range(n):
            total[None] += 8.0
            total[None] = 0.5

    with pytest.warns(UserWarning, match="one after another"):
        run(1)
    assert total[None] == 0.5


def test_a_reduction_updated_twice_once_under_a_branch(schedule):
    @ti.kernel
    def score(n: int) -> int:
        total = 100
        for i in range(n):
            total += 2
            if i % 10 == 0:
                total -= 5
        return total

    assert score(1000) == 1600


def test_a_reduction_that_never_runs_does_not_touch_its_address(schedule):
    @ti.kernel
    def run(out: Array, k: int):
        for _ in range(1000):
            if k < out.shape[0]:
                out[k] += 1

    out = np.zeros(2, np.int32)
    run(out, 2**29)
    run(out, 1)
    assert out.tolist() == [0, 1000]


def test_copies_of_interleaved_fields_leave_their_neighbours_alone(schedule):
    mass, tag, peak = ti.field(ti.f32), ti.field(ti.u32), ti.field(ti.f32)
    ti.root.dense(ti.i, 11).place(mass, tag, peak)
    signalling_nan = 0x7F800001
    tag.fill(signalling_nan)

    @ti.kernel
    def run():
        for i in range(110_000):
            mass[i % 11] += 1.0
            ti.atomic_max(peak[i % 11], i)

    run()
    assert_array_equal(mass.to_numpy(), 10_000)
    assert_array_equal(tag.to_numpy(), signalling_nan)
    assert_array_equal(peak.to_numpy(), np.arange(109_989, 110_000))


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
@pytest.mark.parametrize("size", [2, 3, 4, 7])
def test_vectors_scattered_to_neighbouring_cells(schedule, dtype, size):
    rng = np.random.default_rng(size)
    index, value = rng.integers(-3, 18, 2_003), rng.integers(-9, 9, (2_003, size)).astype(dtype)
    cells = np.zeros((20, size), dtype)

    @ti.kernel
    def run(cells: Array, index: Array, value: Array):
        for p in index:
            if index[p] >= 0:
                for a, k in ti.static(ti.ndrange(3, size)):
                    flat = ti.i32(index[p]) * size + a * size + k
                    cells[flat] += value[p, k] * value[p, k] * (a + 1) - value[p, 0]
                cells[ti.i32(index[p]) * size] += 1

    run(cells.reshape(-1), index, value)
    want = np.zeros_like(cells)
    index, value = index[index >= 0], value[index >= 0]
    for a in range(3):
        np.add.at(want, index + a, value**2 * (a + 1) - value[:, :1])
    np.add.at(want[:, 0], index, 1)
    assert_array_equal(cells, want)


def test_a_large_sparse_target(schedule):
    index = np.random.default_rng(1).integers(0, 1 << 22, 40_000) // 4096 * 4096
    counts = np.zeros((1 << 22, 2), np.int32)

    @ti.kernel
    def run(counts: Array, index: Array):
        for i in index:
            counts[index[i], 0] += 1
            counts[index[i], 1] += 2

    run(counts, index)
    assert_array_equal(counts, np.bincount(index, minlength=1 << 22)[:, None] * [1, 2])


def test_overlapping_arguments_keep_every_update(schedule):
    @ti.kernel
    def run(first: Array, second: Array):
        for i in first:
            first[i] += 1
            second[i] += 10

    base = np.zeros(30_001, np.int32)
    run(base[:-1], base[1:])
    assert base.tolist() == [1, *[11] * 29_999, 10]


def test_an_array_that_overlaps_itself_keeps_every_update(schedule):
    @ti.kernel
    def run(x: Array):
        for i, j in x:
            x[i, j] += 1

    base = np.zeros(3, np.int32)
    run(np.lib.stride_tricks.as_strided(base, (3, 30_000), (4, 0)))
    assert base.tolist() == [30_000] * 3


def test_a_lock_taken_in_a_loop_does_not_deadlock_the_lanes(schedule):
    lock, total = ti.field(ti.i32, shape=()), ti.field(ti.i32, shape=())

    @ti.kernel
    def run():
        for _ in range(100):
            while ti.atomic_cas(lock[None], 0, 1) != 0:
                pass
            seen = ti.atomic_add(total[None], 1)
            ti.atomic_exchange(lock[None], seen < 0)

    run()
    assert (total[None], lock[None]) == (100, 0)


@pytest.mark.init(cpu_max_num_threads=4)
def test_each_atomic_gets_the_cheapest_lowering_that_is_safe():
    x, y = ti.field(ti.i32, shape=999), ti.field(ti.i32, shape=3000)

    @ti.kernel
    def run():
        for i in x:
            y[i] += 1
        for i in x:
            y[3 * i] += 1
            y[3 * i + 2] += 1
        for i in x:
            ti.atomic_min(y[0], x[i])
            ti.atomic_max(y[1], x[i])
        for i in x:
            y[i] += 1
            y[i + 1] += 1
        for i, j in ti.ndrange(9, 9):
            y[i + j] += 1
        for i in x:
            x[i] = ti.atomic_add(y[0], 1)
        for i in x:
            y[x[i]] += y[i]
        for i in x:
            y[x[i]] += 1
            ti.atomic_max(y[x[i]], 1)

    assert [{atomic.lowering for atomic in loop.atomics} for loop in ti.inspect(run).loops] == [
        *[{"plain"}] * 2,
        {"register_reduction"},
        *[{"thread_copy"}] * 2,
        *[{"hardware"}] * 3,
    ]


@pytest.mark.large
@pytest.mark.parametrize("op", ["min", "max"])
def test_special_values_in_a_large_target_that_threads_copy(schedule, op):
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def run(best: Array, index: Array, value: Array):
        for i in value:
            atomic(best[index[i]], value[i])

    # In the order in which they win.
    ladder = np.float32([np.nan, -np.inf, -2, -0.0, 0.0, 3, np.inf]) * (1 if op == "max" else -1)
    rng = np.random.default_rng(7)
    index = rng.integers(0, 10_000, 400_000)
    rung = rng.integers(0, index % len(ladder) + 1)
    best, highest = np.full(10_000, np.nan, np.float32), np.zeros(10_000, int)
    run(best, index, ladder[rung])
    np.maximum.at(highest, index, rung)
    assert_array_equal(best, ladder[highest])
    assert_array_equal(np.signbit(best[highest > 0]), np.signbit(ladder[highest[highest > 0]]))
