"""Loops along a row take the lanes or load whole pieces, and give what Python gives.

The numbers are small integers, so a float sum is the same in any order.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.memory import guarded_copy
from ..support.python_kernels import check_against_python, kernel_of, remarks_on

SHAPES = [(1, 300), (3, 8), (19, 37), (17, 131), (33, 16)]


def total(a, b):
    for i in range(a.shape[0]):
        s = a[i, 0]
        for j in range(1, a.shape[1]):
            s += a[i, j] * a[0, j]
        b[i, 0] = s


def total_in_the_element(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > 3:
                b[i, 1] += a[i, j]


def count_and_range(a, b):
    for i in range(a.shape[0]):
        count, low, high, any_zero = 0, a[i, 0], a[i, 0], False
        for j in range(a.shape[1]):
            low, high = min(low, a[i, j]), max(high, a[i, j])
            if a[i, j] < 5:
                count += 1
            if a[i, j] == 0:
                any_zero = True
        b[i, 0], b[i, 1], b[i, 2], b[i, 3] = count, low, high, any_zero


def first_least(a, b):
    for i in range(a.shape[0]):
        least, at, other = a[i, 0], -1, b[i, 0]
        for j in range(a.shape[1]):
            if a[i, j] < least and j & 3 != 0:
                least, at, other = a[i, j], j, a[i, j] + 1
        b[i, 0], b[i, 1], b[i, 2] = least, at, other


def shifted_to_zero(a, b):
    for i in range(a.shape[0]):
        low = a[i, 0]
        for j in range(a.shape[1]):
            low = min(low, a[i, j])
        for j in range(a.shape[1]):
            b[i, j] = a[i, j] - low
        b[i, 0] += b[i, 5]


def ragged_rows_under_a_test(a, b):
    for i in range(a.shape[0]):
        if i % 3 != 1:
            s = b[i, 0]
            for j in range(int(a[i, 0]), a.shape[1] - int(a[i, 1])):
                s = max(s, a[i, j])
            b[i, 0] = s


def scaled_by_a_shared_total(a, b):
    for i in range(a.shape[0]):
        high = a[i, 0]
        for j in range(a.shape[1]):
            high = max(high, a[i, j])
        for j in range(a.shape[1]):
            b[0, 1] += a[i, j] + high


def first_zero(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] == 0:
                b[i, 0] = j
                break


def folded_towards_the_start(a, b):
    for i in range(a.shape[0]):
        for t in range(3):
            for j in range(a.shape[1] - 2 - t):
                b[i, j] = b[i, j + 2] - b[i, j + 1] + a[i, j]


def stored_ahead_of_the_load(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1):
            b[i, j + 1] = b[i, j] - a[i, j]


def last_least(a, b):
    for i in range(a.shape[0]):
        least, at = a[i, 0], -1
        for j in range(a.shape[1]):
            if a[i, j] <= least:
                least, at = a[i, j], j
        b[i, 0] = at


def count_of_records(a, b):
    for i in range(a.shape[0]):
        high, records = a[i, 0], 0
        for j in range(a.shape[1]):
            if a[i, j] > high:
                high = a[i, j]
                records += 1
        b[i, 0] = records


def running_total(a, b):
    for i in range(a.shape[0]):
        s = a[i, 0]
        for j in range(a.shape[1]):
            s += a[i, j]
            b[i, j] = s


def running_total_in_place(a, b):
    for i in range(a.shape[0]):
        s = a[i, 0]
        for j in range(a.shape[1]):
            s += b[i, j]
            b[i, j] = s


def alternating(a, b):
    for i in range(a.shape[0]):
        s = a[i, 0]
        for j in range(int(a[i, 1]), a.shape[1]):
            s = a[i, j] - s
        b[i, 0] = s


ALONG = [
    total,
    total_in_the_element,
    count_and_range,
    first_least,
    shifted_to_zero,
    ragged_rows_under_a_test,
    scaled_by_a_shared_total,
    first_zero,
    folded_towards_the_start,
]
IN_ORDER = [
    stored_ahead_of_the_load,
    last_least,
    count_of_records,
    running_total,
    running_total_in_place,
    alternating,
]


def grids(shape, dtype):
    return np.random.default_rng(shape).integers(0, 40, (2, *shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
@pytest.mark.parametrize("function", ALONG + IN_ORDER)
def test_a_loop_along_a_row_gives_what_python_gives(function, dtype):
    kernel = kernel_of(function)
    for shape in SHAPES:
        check_against_python(kernel, function, *grids(shape, dtype))


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_target="x86-64-v3")
@pytest.mark.parametrize("function", ALONG + IN_ORDER)
def test_only_a_loop_that_has_no_order_takes_the_lanes(function):
    remarks = remarks_on(kernel_of(function), *grids((4, 8), np.float32))
    assert ("lanes run along" in remarks) == (function in ALONG)
    assert function in ALONG or "transpose pieces" in remarks


@pytest.mark.init(fast_math=False)
def test_without_fast_math_a_sum_keeps_its_order():
    a = np.random.default_rng(1).standard_normal((40, 300)).astype(np.float32)
    b = np.zeros_like(a)
    kernel_of(total)(a, b)
    terms = np.column_stack([a[:, 0], (a * a[0])[:, 1:]])
    assert_array_equal(b[:, 0], np.cumsum(terms, axis=1)[:, -1])


@pytest.mark.backend("cpu")
def test_the_variance_of_a_row_takes_the_lanes_and_its_mean_keeps_its_order():
    @ti.kernel
    def standardise(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in range(a.shape[0]):
            mean, squares = 0.0, 0.0
            for j in range(a.shape[1]):
                mean += a[i, j]
            mean /= a.shape[1]
            for j in range(a.shape[1]):
                squares += (a[i, j] - mean) ** 2
            for j in range(a.shape[1]):
                b[i, j] = (a[i, j] - mean) / ti.sqrt(squares / a.shape[1] + 1e-5)

    a = np.random.default_rng(1).standard_normal((21, 300)).astype(np.float32)
    b = guarded_copy(a, at_end=True)
    standardise(guarded_copy(a, at_end=True), b)
    centred = a - a.mean(axis=1, keepdims=True)
    assert_allclose(b, centred / np.sqrt(a.var(axis=1, keepdims=True) + 1e-5), atol=1e-5)
    assert remarks_on(standardise, a, b).count("lanes run along") == 2
    assert "prefetch" in ti.inspect(standardise, a, b).ir_after("choose_lanes")


def test_the_first_of_equal_minima_wins_and_a_nan_never_does():
    values = np.array([np.nan, 1.0, 0.0, -0.0, np.inf], np.float32)
    a = np.random.default_rng(2).choice(values, (40, 500), p=[0.3, 0.3, 0.01, 0.01, 0.38])
    got, want = np.zeros_like(a), np.zeros_like(a)
    kernel_of(first_least)(a, got)
    first_least(a, want)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got), np.signbit(want))


def test_a_search_reads_nothing_past_the_end_of_its_array():
    @ti.kernel
    def lengths(text: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in out:
            for j in range(i, 2**31 - 1):
                if text[j] == 0:
                    out[i] = j - i
                    break

    text = np.ones(203, np.uint8)
    text[[70, -1]] = 0
    out = np.zeros(len(text), np.int32)
    lengths(guarded_copy(text, at_end=True), out)
    assert_array_equal(out, [*range(70, -1, -1), *range(131, -1, -1)])


def test_a_loop_may_end_at_the_largest_integer():
    @ti.kernel
    def count(a: ti.types.ndarray(), out: ti.types.ndarray(), first: int):
        for i in out:
            s = 0
            for j in range(first, 2**31 - 1):
                s += a[i, j - first]
            out[i] = s

    a, out = grids((5, 203), np.int32)[0], np.zeros(5, np.int32)
    count(guarded_copy(a, at_end=True), out, 2**31 - 1 - 203)
    assert_array_equal(out, a.sum(axis=1))


def test_a_loop_that_never_runs_touches_no_element():
    @ti.kernel
    def add(a: ti.types.ndarray(), b: ti.types.ndarray(), rows: int):
        for i in range(rows):
            for j in range(a.shape[1]):
                if i < b.shape[0]:
                    b[i] += a[i, j] * a[i, 0]

    a = grids((5, 9), np.int32)[0]
    b = guarded_copy(np.zeros(5, np.int32), at_end=True)
    add(guarded_copy(a, at_end=True), b, 3000)
    assert_array_equal(b, a.sum(axis=1) * a[:, 0])


@pytest.mark.init(debug=True)
def test_a_row_that_is_too_short_fails_its_check():
    @ti.kernel
    def add(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in b:
            s = 0
            for j in range(a.shape[1] + 64):
                s = a[i, j] - s
            b[i] = s

    with pytest.raises(ti.TaichiAssertionError, match="out of bounds"):
        add(guarded_copy(np.zeros((32, 20), np.int32), at_end=True), np.zeros(32, np.int32))


def test_lanes_share_the_wait_for_the_next_link(arch):
    def total_along_links(links, out):
        for i in range(out.shape[0]):
            j = i
            while j >= 0:
                out[i] += j
                j = links[j]

    kernel = kernel_of(total_along_links)
    links = np.random.default_rng(1).integers(-1, np.arange(101)).astype(np.int32)
    arrays = links, np.zeros_like(links)
    check_against_python(kernel, total_along_links, *arrays)
    assert arch != ti.cpu or "wait for each address" in ti.inspect(kernel, *arrays).loops[0].reason
