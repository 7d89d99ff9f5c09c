"""Serial loops give the results of running in order, in vectors or with values in registers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
TARGETS = ["x86-64", "x86-64-v3", "native"]
IN_VECTORS, IN_REGISTERS = "iterations at a time", "in registers"

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")


def prefix_sum(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] + a[j]


def suffix_difference(a, t, w):
    for j in range(a.shape[0] - 2, -1, -1):
        t[1, j] = t[1, j + 1] - a[j]


def carried_sum(a, t, w):
    total = t[0, 0]
    for j in range(a.shape[0]):
        t[1, j] = total
        if a[j] > 3:
            total += a[j]
    t[2, 0] = total


def run_lengths(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] + t[0, j] if a[j] == a[j - 1] else t[0, j]


def best_stretch(a, t, w):
    here, best = a[0], a[0]
    for j in range(a.shape[0]):
        here = max(here + t[0, j] - a[j], a[j])
        best = max(best, here)
        t[1, j] = best
    t[2, 0] = here


def running_xor(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] ^ a[j]


def edit_distance(a, t, w):
    for i in range(1, t.shape[0]):
        for j in range(1, a.shape[0]):
            t[i, j] = min(t[i - 1, j] + a[0], t[i, j - 1] + a[0], t[i - 1, j - 1] + a[j])


def common_subsequence(a, t, w):
    for i in range(1, t.shape[0]):
        for j in range(1, a.shape[0]):
            if a[j] == a[0]:
                t[i, j] = t[i - 1, j - 1] + a[j]
            else:
                t[i, j] = max(t[i - 1, j], t[i, j - 1])


def local_alignment(a, t, w):
    for i in range(2, t.shape[0]):
        for j in range(1, a.shape[0]):
            score = a[a[j] % a.shape[0]] - a[j // 2]
            t[i, j] = max(a[0], t[i - 1, j - 1] + score, t[i - 1, j] - a[0], t[i, j - 1] - a[0])


def longest_increasing(a, t, w):
    for i in range(a.shape[0]):
        for j in range(i):
            if a[j] < a[i]:
                t[0, i] = max(t[0, i], t[0, j] + a[0])


def through_one_element(a, t, w):
    for j in range(a.shape[0] - 1, -1, -1):
        t[0, j] = min(t[0, j], t[0, w] - a[j])


def summed_into_itself(a, t, w):
    for j in range(a.shape[0]):
        t[0, w] += t[0, j]


def chased(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = a[t[1, j - 1] % a.shape[0]]


def relaxed_in_places(a, t, w):
    for j in range(a.shape[0]):
        if j > 0 and a[j] > 2:
            t[0, j] = min(t[0, j], t[0, j - 1])


def one_row_of_knapsack(a, t, w):
    for j in range(a.shape[0] - 1, w - 1, -1):
        t[0, j] = max(t[0, j], t[0, j - w] + a[0])


def coin_change(a, t, w):
    for j in range(w, a.shape[0]):
        t[0, j] += t[0, j - w]


def table_of_knapsack(a, t, w):
    for i in range(1, t.shape[0]):
        for j in range(a.shape[0]):
            t[i, j] = t[i - 1, j]
            if j >= w:
                t[i, j] = max(t[i, j], t[i - 1, j - w] + a[0])


def two_writes(a, t, w):
    for j in range(a.shape[0] - w):
        t[0, j + w] = a[j]
        t[0, j] += a[0]


def second_order(a, t, w):
    for j in range(3, a.shape[0]):
        t[1, j] = t[1, j - 1] - t[1, j - 3] + a[j]


def doubling(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] + t[1, j - 1] + a[j]


def read_after_the_store(a, t, w):
    for j in range(2, a.shape[0], 2):
        t[1, j] = a[j]
        t[1, j - 1] = t[1, j - 2] - t[1, j]


def stopped_early(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] + a[j]
        if j == w:
            break


def overwritten(a, t, w):
    for j in range(1, a.shape[0]):
        t[1, j] = t[1, j - 1] + a[j]
        t[1, min(w, j)] = a[0]


def down_a_column(a, t, w):
    for i in range(1, t.shape[0]):
        t[i, 0] = t[i - 1, 0] + t[i, 0]


def insertion_sort(a, t, w):
    for i in range(a.shape[0]):
        j = i - 1
        while j >= 0 and t[0, j] > a[i]:
            t[0, j + 1] = t[0, j]
            j -= 1
        t[0, j + 1] = a[i]


def every_wth(a, t, w):
    j = w
    while j < a.shape[0]:
        t[0, j] = a[j]
        j += w + 1


VECTORISED = [
    prefix_sum,
    suffix_difference,
    carried_sum,
    run_lengths,
    best_stretch,
    running_xor,
    edit_distance,
    common_subsequence,
    local_alignment,
    longest_increasing,
    through_one_element,
    summed_into_itself,
    relaxed_in_places,
    one_row_of_knapsack,
    coin_change,
    table_of_knapsack,
    two_writes,
]
CARRIED = [chased, second_order, doubling, stopped_early]
OTHERS = [read_after_the_store, overwritten, down_a_column, insertion_sort, every_wth]


def kernel_of(function):
    function.__annotations__ = {"a": Array, "t": Array}
    body = ti.func(function)

    @ti.kernel
    def run(a: Array, t: Array, w: ti.i32):
        if w >= 0:
            body(a, t, w)

    return run


def inputs(length, dtype=np.int32, wraps=False):
    limits = np.iinfo(dtype) if wraps else None
    least, most = (limits.min, limits.max) if wraps else (0, 6)
    stored = dtype if wraps else np.int64
    data = np.random.default_rng(length).integers(least, most, (5, length), stored).astype(dtype)
    return data[0].copy(), data[1:].copy()


def compare(function, cases):
    run = kernel_of(function)
    for a, t, w in cases:
        want = t.copy()
        function(a, want, w)
        run(a, t, w)
        assert_array_equal(t, want)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("function", VECTORISED + CARRIED + OTHERS)
def test_a_serial_loop_gives_what_python_gives(init, target, function):
    init(cpu_target=target)
    sizes = [
        (1, 0),
        (2, 1),
        (5, 2),
        (16, 3),
        (17, 1),
        (70, 0),
        (70, 4),
        (71, 15),
        (83, 16),
        (99, 17),
    ]
    compare(function, [(*inputs(n, wraps=wraps), w) for n, w in sizes for wraps in (False, True)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint64])
@pytest.mark.parametrize("function", [prefix_sum, edit_distance, common_subsequence, coin_change])
def test_every_width_of_integer(function, dtype):
    compare(function, [(*inputs(90, dtype, wraps), 20) for wraps in (False, True)])


@pytest.mark.init(fast_math=False)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("function", [prefix_sum, edit_distance, second_order, table_of_knapsack])
def test_floats_round_in_order(function, dtype):
    a, t = inputs(90, dtype)
    compare(function, [(a / 7, t / 3, 20)])


@pytest.mark.parametrize("function", [prefix_sum, common_subsequence, second_order, coin_change])
def test_views_and_debug_mode(init, function):
    a, t = inputs(120)
    compare(function, [(a[::2], t[:, ::-2], 17)])
    got, want = t.copy(), t.copy()
    kernel_of(function)(got[1, :-1], got[:, 1:], 17)
    function(want[1, :-1], want[:, 1:], 17)
    assert_array_equal(got, want)
    init(debug=True)
    compare(function, [(*inputs(50), 17)])


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("function", VECTORISED + CARRIED + OTHERS)
def test_inspect_says_how_a_serial_loop_runs(function):
    report = str(ti.inspect(kernel_of(function), *inputs(9), 1))
    assert (IN_VECTORS in report) == (function in VECTORISED)
    assert IN_REGISTERS in report or function not in CARRIED


def test_a_number_beats_a_nan_in_a_carried_minimum():
    @ti.kernel
    def run(a: Array, b: Array, o: Array):
        ti.loop_config(serialize=True)
        for j in range(1, a.shape[0]):
            o[j] = ti.min(o[j - 1], a[j], b[j])

    a = np.array([np.nan, np.nan, 5, np.nan, 7, np.nan, 1], np.float32)
    b = np.array([np.nan, np.nan, np.nan, np.nan, 4, 3, np.nan], np.float32)
    got = np.full_like(a, np.nan)
    run(a, b, got)
    assert_array_equal(got, np.fmin.accumulate(np.fmin(a, b)))


def test_recurrences_on_vectors_within_a_parallel_loop(schedule):
    x = ti.Vector.field(3, ti.i32, (37, 45))

    @ti.kernel
    def run(lengths: Array):
        for i in range(37):
            for j in range(1, lengths[i]):
                x[i, j] += x[i, j - 1].yzx
        for j in range(45):
            for i in range(1, 37):
                x[i, j] -= x[i - 1, j]

    want = np.random.default_rng(1).integers(0, 9, (37, 45, 3), np.int32)
    lengths = np.arange(37, dtype=np.int32)
    x.from_numpy(want)
    run(lengths)
    for i in range(37):
        for j in range(1, lengths[i]):
            want[i, j] += np.roll(want[i, j - 1], -1)
    for i in range(1, 37):
        want[i] -= want[i - 1]
    assert_array_equal(x.to_numpy(), want)


@pytest.mark.init(fast_math=False)
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (19, 23), (35, 70)])
def test_sweeps_both_ways_along_each_row(arch, schedule, shape):
    @ti.kernel
    def run(a: Array, x: Array):
        for i in range(a.shape[0]):
            for j in range(1, a.shape[1]):
                x[i, j] = a[i, j] - 0.5 * x[i, j - 1]
            for j in range(a.shape[1] - 2, -1, -1):
                x[i, j] -= a[i, j] * x[i, j + 1]

    a, got = np.random.default_rng(1).random((2, *shape), np.float32)
    want = got.copy()
    run(a, got)
    for j in range(1, shape[1]):
        want[:, j] = a[:, j] - np.float32(0.5) * want[:, j - 1]
    for j in range(shape[1] - 2, -1, -1):
        want[:, j] -= a[:, j] * want[:, j + 1]
    assert_array_equal(got, want)
    if arch == ti.cpu and shape[1] > 4 and (loop := ti.inspect(run, a, got).loops[0]).lanes >= 4:
        assert sum("transpose pieces" in remark for remark in loop.remarks) == 2


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1, fast_math=False)
def test_a_parallel_loop_that_runs_in_order():
    @ti.kernel
    def run(y: Array):
        for i in range(1, y.shape[0]):
            y[i] += y[i - 1]

    got = np.random.default_rng(1).random(77, np.float32)
    want = np.cumsum(got)
    run(got)
    assert_array_equal(got, want)
    assert IN_REGISTERS in str(ti.inspect(run, got))
