"""The atomics that the CPU makes a vector, a row or a pool at a time, or with no lock at all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.memory import guarded_copy

pytestmark = [pytest.mark.backend("cpu"), pytest.mark.init(cpu_max_num_threads=4)]

Array = ti.types.ndarray()
SETTINGS = [
    {},
    {"cpu_lanes": 1},
    {"cpu_lanes": 4, "cpu_target": "x86-64"},
    {"cpu_lanes": 8},
    {"cpu_lanes": 32},
    {"cpu_lanes": 16, "cpu_max_num_threads": 1},
    {"debug": True},
    {"fast_math": False},
]
everywhere = pytest.mark.parametrize("setting", SETTINGS, ids=str)
REDUCTIONS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
TYPES = [np.uint8, np.int16, np.int32, np.uint64, np.float16, np.float32, np.float64]
TYPED_REDUCTIONS = [
    *[("add", dtype) for dtype in TYPES],
    *[(op, np.int32) for op in REDUCTIONS if op != "add"],
    ("min", np.float32),
    ("max", np.float64),
    ("max", np.uint8),
]


def small_numbers(shape, dtype=np.int32):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(3).integers(0, 8, shape).astype(dtype)


def guarded(array):
    return guarded_copy(array, at_end=True)


def reasons(kernel, *arguments):
    loops = ti.inspect(kernel, *arguments).loops
    return " ".join(atomic.reason for loop in loops for atomic in loop.atomics)


@pytest.mark.parametrize(("op", "dtype"), TYPED_REDUCTIONS)
def test_reductions_of_rows_and_columns(op, dtype):
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def run(a: Array, rows: Array, columns: Array):
        for i, j in a:
            atomic(rows[i], a[i, j])
            atomic(columns[j], a[i, j])

    for shape in [(1, 1), (70, 3), (5, 16), (201, 117)]:
        a = small_numbers(shape, dtype) | 1 if op == "mul" else small_numbers(shape, dtype)
        rows, columns = (guarded(np.full(length, 5, dtype)) for length in shape)
        run(a, rows, columns)
        assert_array_equal(rows, REDUCTIONS[op].reduce(a, 1, dtype, initial=5))
        assert_array_equal(columns, REDUCTIONS[op].reduce(a, 0, dtype, initial=5))
    assert "accumulate in a register" in reasons(run, a, rows, columns)
    assert "a vector at a time" in reasons(run, a, rows, columns)


@everywhere
def test_masked_reductions_of_vectors_along_any_axis(init, setting):
    init(**setting)
    Triples = ti.types.ndarray(ti.math.ivec3)

    @ti.kernel
    def run(a: Triples, planes: Triples, tops: Triples, middles: Triples, mirrored: Array):
        for i, j, k in a:
            if a[i, j, k].x != 3:
                planes[i] += a[i, j, k]
                ti.atomic_max(tops[k], a[i, j, k])
                middles[j, k].y += a[i, j, k].y
                mirrored[a.shape[2] - k] += 1
                mirrored[a.shape[2] - 1 - k] += 2

    a = small_numbers((40, 31, 53, 3))
    is_kept = a[..., :1] != 3
    kept, counts = a * is_kept, is_kept.sum((0, 1, 3))[::-1]
    shapes = [(40, 3), (53, 3), (31, 53, 3), 54]
    planes, tops, middles, mirrored = (guarded(np.zeros(s, np.int32)) for s in shapes)
    run(a, planes, tops, middles, mirrored)
    assert_array_equal(planes, kept.sum((1, 2)))
    assert_array_equal(tops, kept.max((0, 1)))
    assert_array_equal(middles, kept.sum(0) * [0, 1, 0])
    assert_array_equal(mirrored, np.r_[0, counts] + np.r_[2 * counts, 0])


@everywhere
def test_addresses_that_are_read_and_stay_fixed_in_a_loop(init, setting):
    init(**setting)

    @ti.kernel
    def run(a: Array, label: Array, totals: Array, sums: Array, again: Array):
        for i, j in a:
            if label[i] >= 0:
                totals[label[i]] += a[i, j]
                sums[label[i], j] += a[i, j]
        for i in label:
            for j in range(a.shape[1] * (label[i] >= 0)):
                again[label[i]] += a[i, j]

    a, label = small_numbers((1500, 37), np.float32), small_numbers(1500)
    label[label == 7] = -(2**28)
    totals, again = np.zeros((2, 7), np.float32)
    sums = np.zeros((7, 37), np.float32)
    run(a, label, totals, sums, again)
    expected = np.array([a[label == k].sum(0) for k in range(7)])
    assert_array_equal(sums, expected)
    assert_array_equal([totals, again], [expected.sum(1)] * 2)


@everywhere
def test_sums_over_short_rows_and_long_ones(init, setting):
    init(**setting)

    @ti.kernel
    def run(a: Array, label: Array, rows: Array, columns: Array, sums: Array):
        for i, j, k in ti.ndrange(a.shape[0], a.shape[1], (1, a.shape[2])):
            rows[i, j] += a[i, j, k]
            ti.atomic_max(columns[k], a[i, j, k] + i)
        for i, j, k in a:
            sums[label[i], k] += a[i, j, k]

    for length in [0, 1, 2, 4, 5, 33, 34]:
        a, label = guarded(small_numbers((203, 19, length))), small_numbers(203)
        shapes = [(203, 19), length, (8, length)]
        rows, columns, sums = (guarded(np.zeros(shape, np.int32)) for shape in shapes)
        run(a, label, rows, columns, sums)
        assert_array_equal(rows, a[..., 1:].sum(2))
        assert_array_equal(columns[1:], (a.T + np.arange(203)).max((1, 2))[1:])
        assert_array_equal(sums, [a[label == k].sum((0, 1)) for k in range(8)])
    assert len(ti.inspect(run, a, label, rows, columns, sums).loops) == 4


@pytest.mark.parametrize("length", [3, 10, 32])
def test_short_rows_of_a_field_need_no_atomics(length):
    a, rows = ti.field(ti.f32, (301, length)), ti.field(ti.f32, 301)

    @ti.kernel
    def run():
        for i, j in a:
            rows[i] += a[i, j]

    a.from_numpy(small_numbers(a.shape, np.float32))
    run()
    assert_array_equal(rows.to_numpy(), a.to_numpy().sum(1))
    (loop,) = ti.inspect(run).loops
    assert [atomic.lowering for atomic in loop.atomics] == ["plain"]


@everywhere
def test_columns_whose_updates_allow_no_copy(init, setting):
    init(**setting)

    @ti.kernel
    def run(a: Array, statistics: Array):
        for j, i in ti.ndrange(a.shape[1], a.shape[0]):
            statistics[2, j] += a[i, j]
        for i, j in a:
            ti.atomic_min(statistics[0, j], a[i, j] - i)
            ti.atomic_max(statistics[1, j], a[i, j] + i)
            if a[i, j] > 1:
                statistics[3, j] += 1

    a, i = small_numbers((1201, 75), np.float32), np.arange(1201)[:, None]
    statistics = guarded(np.zeros((4, 75), np.float32))
    run(a, statistics)
    assert_array_equal(statistics, [(a - i).min(0), (a + i).max(0), a.sum(0), (a > 1).sum(0)])


def test_column_sums_leave_the_fields_between_them_alone():
    a = small_numbers((900, 45))
    sums, marks = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.dense(ti.i, 45).place(sums, marks)

    @ti.kernel
    def run(a: Array):
        for i, j in a:
            sums[j] += a[i, j]
            if i == 800:
                marks[j] = j

    run(a)
    assert_array_equal(sums.to_numpy(), a.sum(0))
    assert_array_equal(marks.to_numpy(), np.arange(45))


def test_sums_into_strided_and_aliased_arguments():
    @ti.kernel
    def run(a: Array, rows: Array, columns: Array):
        for i, j in a:
            rows[i] += a[i, j]
            columns[j] += a[i, j]

    a, both = small_numbers((301, 301)), np.zeros((301, 2), np.int32)
    run(a.T, both[:, 0], both[:, 1])
    assert_array_equal(both.T, [a.sum(0), a.sum(1)])
    shared = np.zeros(301, np.int32)
    run(a, shared, shared)
    assert_array_equal(shared, a.sum(0) + a.sum(1))


@everywhere
@pytest.mark.parametrize("pool", [(2, 2), (3, 5), (4, 1), (1, 16), (20, 40)], ids=str)
def test_pooling(init, setting, pool):
    init(**setting)
    height, width = pool

    @ti.kernel
    def run(a: Array, sums: Array, tops: Array):
        for i, j in a:
            sums[i // height, j // width] += a[i, j] * (j % width + 1)
            ti.atomic_max(tops[j // width], a[i, j] + i)

    for shape in [(0, 0), (1, 1), (60, 80), (131, 203)]:
        a = guarded(small_numbers(shape))
        i, j = np.indices(shape)
        expected = np.zeros((-(-shape[0] // height), -(-shape[1] // width)), np.int32)
        highest = np.zeros(expected.shape[1], np.int32)
        sums, tops = guarded(expected), guarded(highest)
        np.add.at(expected, (i // height, j // width), a * (j % width + 1))
        np.maximum.at(highest, j // width, a + i)
        run(a, sums, tops)
        assert_array_equal(sums, expected)
        assert_array_equal(tops, highest)


def test_small_pools_need_no_atomics():
    fine, coarse = ti.field(ti.f32, (12, 9, 70)), ti.field(ti.f32, (4, 3, 24))

    @ti.kernel
    def run():
        for cell in ti.grouped(fine):
            coarse[cell // 3] += fine[cell]

    a = small_numbers(fine.shape, np.float32)
    fine.from_numpy(a)
    run()
    padded = np.pad(a, [(0, 0), (0, 0), (0, 2)])
    assert_array_equal(coarse.to_numpy(), padded.reshape(4, 3, 3, 3, 24, 3).sum((1, 3, 5)))
    assert [atomic.lowering for atomic in ti.inspect(run).loops[0].atomics] == ["plain"]


@pytest.mark.parametrize("dtype", [np.bool_, *TYPES])
def test_compaction_of_each_type(dtype):
    @ti.kernel
    def run(a: Array, keeps: Array, kept: Array, sources: Array) -> int:
        count = 0
        for i in a:
            if keeps[i]:
                place = ti.atomic_add(count, 1)
                kept[place] = a[i]
                sources[place] = i
        return count

    rng = np.random.default_rng(1)
    a = rng.integers(0, 256, 50_003 * np.dtype(dtype).itemsize, np.uint8)
    a = a > 99 if dtype == np.bool_ else a.view(dtype)
    for share in [0.01, 0.5, 1]:
        keeps = rng.random(len(a)) < share
        kept = guarded(np.zeros(keeps.sum(), dtype))
        sources = guarded(np.zeros(keeps.sum(), np.int32))
        assert run(a, keeps, kept, sources) == keeps.sum()
        assert_array_equal(np.sort(sources), np.flatnonzero(keeps))
        assert kept.tobytes() == a[sources].tobytes()
    assert "share one update" in reasons(run, a, keeps, kept, sources)


@everywhere
@pytest.mark.parametrize("counter_type", [ti.i32, ti.i64], ids=str)
def test_compaction_of_vectors_into_a_list_that_fills_up(init, setting, counter_type):
    init(**setting)
    count = ti.field(counter_type, ())

    @ti.kernel
    def run(a: Array, kept: ti.types.ndarray(ti.math.ivec3), backwards: Array):
        for i in a:
            if a[i] > 2:
                place = ti.atomic_add(count[None], 1)
                if place < kept.shape[0]:
                    kept[place] = [i, a[i], 7]
                    backwards[kept.shape[0] - 1 - place, 1] = i

    a = small_numbers(30_001)
    kept, backwards = (guarded(np.full((9001, n), -1, np.int32)) for n in (3, 2))
    count[None] = 5
    run(a, kept, backwards)
    assert count[None] == 5 + (a > 2).sum()
    assert (kept[:5] == -1).all()
    sources = kept[5:, 0]
    assert len(set(sources)) == len(sources)
    assert (a[sources] > 2).all()
    assert_array_equal(kept[5:, 1:].T, [a[sources], [7] * len(sources)])
    assert_array_equal(backwards[::-1].T, [[-1] * 9001, kept[:, 0]])


@everywhere
def test_counters_that_hand_out_several_places(init, setting):
    init(**setting)

    @ti.kernel
    def run(a: Array, counts: Array, repeated: Array, twice: Array, pairs: Array):
        for i in a:
            first = ti.atomic_add(counts[0], a[i])
            for k in range(a[i]):
                repeated[first + k] = i
        for i in a:
            first = ti.atomic_add(counts[1], 2)
            twice[first] = i
            twice[first + 1] = -i
        for i in a:
            for k in range(a[i]):
                if (i + k) % 3 == 0:
                    pairs[ti.atomic_sub(counts[2], 1) - 1] = 8 * i + k

    a = small_numbers(20_011)
    i, k = np.indices((len(a), 8))
    expected = np.flatnonzero((k < a[:, None]) & ((i + k) % 3 == 0))
    counts = np.int32([0, 0, len(expected)])
    lengths = [a.sum(), 2 * len(a), len(expected)]
    repeated, twice, pairs = (guarded(np.full(n, -1, np.int32)) for n in lengths)
    run(a, counts, repeated, twice, pairs)
    assert_array_equal(counts, [a.sum(), 2 * len(a), 0])
    assert_array_equal(np.sort(repeated), np.repeat(np.arange(len(a)), a))
    assert_array_equal(np.sort(twice[::2]), np.arange(len(a)))
    assert_array_equal(twice[1::2], -twice[::2])
    assert_array_equal(np.sort(pairs), expected)


@everywhere
@pytest.mark.parametrize("work", [0, 300])
def test_cells_are_filled_by_one_thread_or_by_many(init, setting, work):
    init(**setting)

    @ti.kernel
    def run(cell: Array, count: Array, members: Array, head: Array, link: Array, noise: Array):
        for i in cell:
            members[cell[i], ti.atomic_add(count[cell[i]], 1)] = i
            link[i] = ti.atomic_exchange(head[cell[i]], i)
            for _ in range(work):
                noise[i] = ti.sin(noise[i])

    cell = small_numbers(5003)
    count, head = np.zeros(8, np.int32), np.full(8, -1, np.int32)
    members, link = np.full((8, 800), -1, np.int32), np.zeros_like(cell)
    arguments = cell, count, members, head, link, np.ones(len(cell), np.float32)
    run(*arguments)
    assert_array_equal(count, np.bincount(cell))
    for k in range(8):
        assert_array_equal(np.sort(members[k, : count[k]]), np.flatnonzero(cell == k))
        chain = np.r_[head[k], link[cell == k]]
        assert_array_equal(np.sort(chain), np.r_[-1, np.flatnonzero(cell == k)])
    if "cpu_max_num_threads" not in setting:
        assert "one thread runs the loop with plain updates" in reasons(run, *arguments)


def check_runs(op, dtype):
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def run(segment: Array, a: Array, totals: Array):
        for i in a:
            if segment[i] % 50 != 7:
                atomic(totals[segment[i]], a[i])

    rng = np.random.default_rng(2)
    lengths = np.r_[rng.integers(0, 60, 900), rng.integers(0, 3, 900), rng.integers(0, 12, 900)]
    # An element comes back after a short run of another, within one vector.
    segment = np.repeat(np.arange(len(lengths)) // 6 * 2 + np.arange(len(lengths)) % 2, lengths)
    a = small_numbers(len(segment), dtype)
    a = a | 1 if op == "mul" else a
    expected = np.full(segment.max() + 1, 5, dtype)
    totals, counts = guarded(expected), segment % 50 != 7
    REDUCTIONS[op].at(expected, segment[counts], a[counts])
    run(guarded(segment.astype(np.int32)), guarded(a), totals)
    assert_array_equal(totals, expected)
    return reasons(run, segment.astype(np.int32), a, totals)


@pytest.mark.init(cpu_lanes=16)
@pytest.mark.parametrize(("op", "dtype"), TYPED_REDUCTIONS)
def test_runs_of_equal_indices(op, dtype):
    assert ("they are combined first" in check_runs(op, dtype)) == (dtype != np.float16)


@everywhere
def test_runs_of_equal_indices_on_each_schedule(init, setting):
    init(**setting)
    check_runs("add", np.float32)


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("op", ["min", "max"])
def test_rare_zeros_and_nans_among_the_extremes_of_many_bins(init, op, dtype, lanes):
    init(cpu_lanes=lanes)
    atomic = getattr(ti, f"atomic_{op}")

    @ti.kernel
    def run(best: Array, index: Array, value: Array):
        for i in value:
            atomic(best[index[i]], value[i])

    # In the order in which they win.
    ladder = dtype([np.nan, -np.inf, -2, -0.0, 0.0, 3]) * dtype(1 if op == "max" else -1)
    rng = np.random.default_rng(7)
    index = rng.integers(0, 9000, 100_000, np.int32)
    rung = rng.choice(6, len(index), p=[0.02, 0.3, 0.6, 0.03, 0.03, 0.02])
    highest = rng.integers(0, 5, 9000)
    best = ladder[highest]
    run(best, index, ladder[rung])
    np.maximum.at(highest, index, rung)
    assert_array_equal(best, ladder[highest])
    assert_array_equal(np.signbit(best[highest > 0]), np.signbit(ladder[highest[highest > 0]]))


@pytest.mark.parametrize("lanes", [1, 16])
def test_streams_are_prefetched_beside_large_gathers_and_any_histogram(init, lanes):
    init(cpu_lanes=lanes)
    small = ti.field(ti.i32, 8)

    @ti.kernel
    def run(index: Array, table: Array, got: Array):
        for i in index:
            got[i] = table[index[i]]
        for i in index:
            got[i] += table[3] * index[i]
        for i in index:
            got[i] += small[index[i]]
        for i in index:
            small[index[i]] += 1

    index, table = guarded(small_numbers(1001)), np.arange(8, dtype=np.int32) ** 2
    got = np.zeros_like(index)
    run(index, table, got)
    assert_array_equal(got, index**2 + 9 * index)
    tasks = ti.inspect(run, index, table, got).lowered_ir.split("parallel task")[1:]
    assert ["prefetch" in task for task in tasks] == [True, False, False, True]


@pytest.mark.init(cpu_lanes=16)
def test_a_reduction_of_one_array_prefetches_it_and_one_of_two_does_not():
    @ti.kernel
    def run(x: Array, y: Array, totals: Array):
        for i in x:
            ti.atomic_max(totals[0], x[i])
        for i in x:
            totals[1] += x[i] * y[i]

    x, y, totals = guarded(small_numbers(1001)), small_numbers(1001), np.zeros(2, np.int32)
    run(x, y, totals)
    assert_array_equal(totals, [x.max(), x @ y])
    report = ti.inspect(run, x, y, totals)
    tasks = report.lowered_ir.split("parallel task")[1:]
    assert ["prefetch" in task for task in tasks] == [True, False]
    assert "the one array that it reduces is prefetched" in str(report)


@pytest.mark.init(cpu_lanes=16)
@pytest.mark.parametrize("side", [3, 4, 6])
def test_only_large_matrices_are_prefetched(side):
    a, b = (ti.Matrix.field(side, side, ti.f32, 2001) for _ in range(2))

    @ti.kernel
    def square():
        for i in a:
            b[i] = a[i] @ a[i]

    values = np.random.default_rng(0).integers(0, 9, (2001, side, side)).astype(np.float32)
    a.from_numpy(values)
    square()
    assert_array_equal(b.to_numpy(), values @ values)
    assert ("prefetch" in ti.inspect(square).lowered_ir) == (side > 3)


@everywhere
@pytest.mark.parametrize("keys", [3, 1000])
@pytest.mark.parametrize("count", [0, 127, 128, 129, 200_003])
def test_a_counting_sort_places_every_item(init, setting, keys, count):
    init(**setting)

    @ti.kernel
    def place(key: Array, ends: Array, order: Array):
        for i in key:
            order[ti.atomic_add(ends[key[i]], 1)] = i

    key = np.random.default_rng(count).integers(0, keys, count, np.int32)
    sizes = np.bincount(key, minlength=keys)
    ends, order = (np.cumsum(sizes) - sizes).astype(np.int32), np.full(count, -1, np.int32)
    place(key, ends, order)
    assert_array_equal(ends, np.cumsum(sizes))
    assert_array_equal(np.sort(order), np.arange(count))
    assert_array_equal(key[order], np.sort(key))
