"""Faults that other scatter libraries have had, and what the ops do with bad arguments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti


def test_scatter_add_int64():
    """Jittor had no CUDA int64 scatter-add."""
    index, src = np.repeat([0, 1], 50), np.ones(100, np.int64)
    x = np.zeros(2, np.int64)
    assert ti.scatter(x, 0, index, src, reduce="add").tolist() == [50, 50]
    assert x.tolist() == [0, 0]
    ti.scatter_(x, 0, index, src * (2**53 + 1), reduce="add")
    assert x.tolist() == [50 * (2**53 + 1)] * 2


def test_gather_csr_half():
    """torch_scatter's half-precision gather_csr did not compile for a GPU."""
    src, indptr = np.arange(-6, 6).reshape(4, 3).astype(np.float16) / 8, np.array([0, 2, 2, 3, 8])
    out = ti.gather_csr(src, indptr)
    assert out.dtype == np.float16
    assert_array_equal(out, np.repeat(src, np.diff(indptr), 0))


@pytest.mark.large
def test_big_scatter_nd_update():
    """TVM's scatter_nd overflowed a 32-bit index at this size. The last duplicate row wins."""
    rng = np.random.default_rng(0)
    data = np.zeros((32, 128, 128, 256), np.float32)
    indices, updates = rng.integers(1, 5, (32, 600, 3)), rng.random((32, 600, 256), np.float32)
    want = np.zeros((5, 5, 5, 256), np.float32)
    for where, row in zip(indices.reshape(-1, 3), updates.reshape(-1, 256), strict=True):
        want[tuple(where)] = row
    out = ti.scatter_nd(data, indices, updates)
    assert_array_equal(out[:5, :5, :5], want)
    assert np.count_nonzero(out) == np.count_nonzero(want)


@pytest.mark.large
def test_big_scatter_nd_past_2_31_elements():
    out = ti.scatter_nd(
        np.zeros((2100, 1024, 1024), np.int8),
        np.array([[2099, 1023, 1000]]),
        np.array([-7], np.int8),
    )
    assert out[2099, 1023, 1000] == -7
    assert np.count_nonzero(out) == 1


@pytest.mark.parametrize("bad", [4, -1, 2**32 + 1])
def test_bad_index_changes_nothing(bad):
    out, index = np.arange(4.0), np.zeros(100_000, np.int64)
    index[-1] = bad
    with pytest.raises(IndexError, match=str(bad)):
        ti.scatter_(out, 0, index, np.ones(100_000), reduce="add")
    assert out.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("indptr", [[0, 3, 2, 4], [0, 2, 9], [-1, 2, 4]])
def test_bad_indptr_is_refused(indptr):
    with pytest.raises((ValueError, IndexError), match="indptr"):
        ti.segment_csr(np.ones(4, np.float32), np.array(indptr), reduce="add")


@pytest.mark.parametrize(
    ("dtype", "lowest"), [(np.float32, -np.inf), (np.int8, -128), (np.int64, -(2**63))]
)
def test_lowest_value_is_a_result_like_any_other(dtype, lowest):
    src = np.array([5, 5, lowest, lowest], dtype)
    out, arg = ti.segment_csr(src, np.array([0, 2, 4, 4]), reduce="max", return_arg=True)
    assert out.tolist() == [5, lowest, 0]
    assert arg.tolist() == [0, 2, -1]


@pytest.mark.parametrize(("value", "count"), [(100, 2), (1, 200), (1, 256)])
def test_mean_of_narrow_integers_does_not_overflow(value, count):
    src = np.full(count, value, np.int8)
    assert ti.segment_csr(src, np.array([0, count]), reduce="mean").tolist() == [value]
    out = ti.scatter(
        np.zeros(1, np.int8), 0, np.zeros(count, np.int64), src, reduce="mean", include_self=False
    )
    assert out.tolist() == [value]


def test_scatter_min_max_nan_then_second_write():
    # Elsewhere: NaN dropped, or the compare-and-swap loop spins on it
    index = np.array([1, 1, 2, 2, 0, 0], np.int64)
    src = np.array([np.nan, 6, 6, np.nan, -4, 3], np.float32)
    for op, first in (("max", 3), ("min", -4)):
        out = ti.scatter(np.zeros(3, np.float32), 0, index, src, reduce=op, include_self=False)
        assert_array_equal(out, [first, np.nan, np.nan])


def test_scatter_max_all_negative_without_self():
    # Elsewhere: wrong identity (zero, or a finite limit) leaks into the result
    index = np.array([2, 0, 2, 3], np.int64)
    src = np.array([-9, -5, -7, -np.inf], np.float32)
    out = ti.scatter(np.full(4, 11, np.float32), 0, index, src, reduce="max", include_self=False)
    assert_array_equal(out, [-5, 11, -7, -np.inf])


def test_scatter_rejects_negative_and_past_end_index():
    # Elsewhere: a bad index wraps silently
    for bad in (-2, 5):
        with pytest.raises(IndexError):
            ti.scatter(
                np.zeros(5, np.float32),
                0,
                np.array([3, bad], np.int64),
                np.ones(2, np.float32),
                reduce="add",
            )


def test_scatter_mean_f16_many_items():
    # Elsewhere: sum and count saturate when kept in half precision
    src = np.repeat(np.array([1, 3], np.float16), 3000)
    out = ti.scatter(
        np.zeros(1, np.float16), 0, np.zeros(6000, np.int64), src, reduce="mean", include_self=False
    )
    assert out.dtype == np.float16
    assert out.tolist() == [2.0]


def test_scatter_index_smaller_than_input():
    # Elsewhere: iterates over the input's shape instead of the index's
    index = np.array([[[2], [1]]], np.int64)
    src = np.array([[[7], [8]]], np.int32)
    want = np.zeros((3, 2, 5), np.int32)
    want[2, 0, 0], want[1, 1, 0] = 7, 8
    assert_array_equal(ti.scatter(np.zeros((3, 2, 5), np.int32), 0, index, src), want)


@pytest.mark.parametrize("scatter", [ti.scatter, ti.scatter_])
@pytest.mark.parametrize("entries", [0, 2, 4])
@pytest.mark.parametrize("dim", [0, -1])
def test_a_broadcast_index_has_one_entry_for_each_row(scatter, entries, dim):
    target = np.zeros((3, 3))
    with pytest.raises(ValueError, match="one entry for each"):
        scatter(target, dim, np.zeros(entries, int), np.ones((3, 3)), "sum")
    assert not target.any()


def test_scatter_reduce_on_integers():
    # Elsewhere: missing dtype (integer reductions); integer mean rounds down
    base = np.array([2, 2], np.int32)
    index = np.array([0, 0, 1], np.int64)
    src = np.array([-4, -5, 7], np.int32)
    for op, want in (("add", [-7, 9]), ("mul", [40, 14]), ("mean", [-3, 4])):
        out = ti.scatter(base, 0, index, src, reduce=op)
        assert out.dtype == np.int32
        assert out.tolist() == want


def test_scatter_nd_negative_indices():
    # Elsewhere: in-range negative ScatterND indices not normalised
    data = np.zeros((2, 3), np.int32)
    out = ti.scatter_nd(data, np.array([[-1, -3], [-2, 2]], np.int64), np.array([4, 6], np.int32))
    assert out.tolist() == [[0, 0, 6], [4, 0, 0]]
    with pytest.raises(IndexError):
        ti.scatter_nd(data, np.array([[0, -4]], np.int64), np.array([1], np.int32))


def test_segment_csr_with_no_segments():
    # Elsewhere: a one-entry indptr kills the process
    out = ti.segment_csr(np.zeros(0, np.float32), np.zeros(1, np.int64), reduce="add")
    assert out.shape == (0,)
    out = ti.segment_csr(np.ones(4, np.float32), np.zeros(1, np.int64), reduce="add")
    assert out.shape == (0,)


def test_segment_mean_and_gather_with_empty_segments():
    # Elsewhere: empty segments at the start, middle and end
    indptr = np.array([0, 0, 2, 2, 3, 3], np.int64)
    mean = ti.segment_csr(np.array([1, 4, -6], np.float32), indptr, reduce="mean")
    assert mean.tolist() == [0, 2.5, 0, -6, 0]
    assert ti.gather_csr(mean, indptr).tolist() == [2.5, 2.5, -6]


def test_means_of_64_bit_integers_are_exact():
    for dtype, values in ((np.int64, [-(2**63), -(2**63), -4]), (np.uint64, [2**64 - 1] * 2 + [5])):
        src, want = np.array(values, dtype), [sum(values) // 3]
        assert ti.segment_csr(src, np.array([0, 3]), "mean").tolist() == want
        assert ti.scatter(src[:1], 0, np.zeros(2, int), src[1:], "mean").tolist() == want


def test_a_source_that_overlaps_the_destination_is_read_first():
    values = np.arange(6)
    ti.scatter_(values, 0, values[::-1], values, "add")
    assert values.tolist() == [5] * 6


def test_new_shapes_compile_nothing():
    counts = set()
    for rows, width in ((5, 3), (40, 5), (7, 6)):
        ones = np.ones((rows, width))
        assert ti.scatter(ones, 0, np.arange(rows), ones, "add").sum() == 2 * ones.size
        counts.add(ti._runtime.current().ops.kernel_count())
    assert len(counts) == 1


ONES, GRID, PAIR = np.ones(2), np.ones((2, 2)), np.array([0, 1])


@pytest.mark.parametrize(
    ("error", "text", "op", "arguments"),
    [
        (IndexError, r"index\[1, 0\] = 7 .* axis 1", ti.gather, (GRID, 1, np.array([[0], [7]]))),
        (IndexError, r"index\[0\] = 0 .* size 0", ti.scatter, (ONES[:0], 0, PAIR, 1)),
        (IndexError, r"indices\[0, 1\] = -3", ti.gather_nd, (GRID, np.array([[0, -3]]))),
        (IndexError, str(2**64 - 1), ti.gather_nd, (GRID, np.array([2**64 - 1], np.uint64))),
        (IndexError, r"index\[1\] = 1", ti.segment_coo, (ONES, PAIR, 1)),
        (IndexError, r"index\[0\] = -1", ti.segment_coo, (ONES, PAIR - 1)),
        (IndexError, "dim 2", ti.gather, (GRID, 2, PAIR)),
        (ValueError, "sorted", ti.segment_coo, (ONES, PAIR[::-1])),
        (ValueError, "dim_size", ti.segment_coo, (ONES, PAIR, -1)),
        (ValueError, "larger than src", ti.scatter, (ONES, 0, PAIR, ONES[:1])),
        (ValueError, "larger than input", ti.scatter, (GRID[:, :1], 0, PAIR, GRID)),
        (ValueError, r"shape \(2,\)", ti.scatter_nd, (GRID, PAIR[:1], GRID)),
        (ValueError, "a row for each", ti.gather_csr, (ONES, PAIR)),
        (ValueError, "'median'", ti.scatter, (ONES, 0, PAIR, ONES, "median")),
        (ValueError, "read-only", ti.scatter_, (np.broadcast_to(1.0, 2), 0, PAIR, ONES)),
        (
            ValueError,
            "share memory",
            ti.scatter_,
            (np.lib.stride_tricks.as_strided(ONES, [2], [0]), 0, PAIR, ONES),
        ),
        (TypeError, "index must hold integers", ti.gather, (ONES, 0, ONES)),
        (TypeError, "src has the dtype i64", ti.scatter, (ONES, 0, PAIR, PAIR)),
        (TypeError, "0.5, which is no value of i64", ti.scatter, (PAIR, 0, PAIR, 0.5)),
        (TypeError, "complex128", ti.gather, (ONES * 1j, 0, PAIR)),
        (TypeError, "index must be .* not list", ti.gather, (ONES, 0, [0])),
        (TypeError, "booleans have no mean", ti.segment_csr, (ONES > 0, PAIR, "mean")),
        (MemoryError, "too large", ti.gather_csr, (ONES[:1], PAIR * 2**62)),
    ],
)
def test_bad_arguments_are_named(error, text, op, arguments):
    with pytest.raises(error, match=text):
        op(*arguments)
