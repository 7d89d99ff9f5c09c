"""Inputs large enough for each way of sharing an op among threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

pytestmark = pytest.mark.init(cpu_max_num_threads=6)

UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


@pytest.fixture
def work(arch):
    """Elements enough for six threads. A GPU's strategies do not depend on the size."""
    return 240_000 if arch == ti.cpu else 6_000


@pytest.mark.parametrize("reduce", [None, "add", "max"])
@pytest.mark.parametrize("width", [1, 11, 32])
def test_few_and_many_slots(work, width, reduce):
    rng = np.random.default_rng(0)
    src = rng.integers(-9, 9, (work // width, width)).astype(np.float32)
    src[5] = np.nan
    for slots in (3, len(src)):
        index, want = rng.integers(0, slots, len(src)), np.zeros((slots, width), np.float32)
        got = ti.scatter(want, 0, index, src, reduce)
        if reduce is None:
            for position, slot in enumerate(index):
                want[slot] = src[position]
        else:
            with np.errstate(invalid="ignore"):
                UFUNCS[reduce].at(want, index, src)
        assert_array_equal(got, want)
        index[-2] = slots
        with pytest.raises(IndexError, match=rf"index\[{len(src) - 2}\] = {slots}"):
            ti.scatter(want, 0, index, src, reduce)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("reduce", [None, "add", "min", "mean"])
@pytest.mark.parametrize("shape, dim", [((30_000, 8), 0), ((2, 5_000, 24), 1), ((900, 300), 0)])
def test_targets_that_leave_the_cache(shape, dim, reduce):
    """Each element takes its updates in order, so even sums are NumPy's to the last bit."""
    rng = np.random.default_rng(6)
    slots = 3 * shape[dim]
    index = (slots * rng.random(shape[dim]) ** 4).astype(np.int32)
    src = rng.standard_normal(shape, np.float32)
    start = rng.standard_normal((*shape[:dim], slots, shape[-1] + 5), np.float32)
    want, place = start.copy(), (*[slice(None)] * dim, index, slice(shape[-1]))
    if reduce is None:
        want[place] = src
    elif reduce == "mean":
        sums, counts = start.astype(np.float64), np.ones(start.shape)
        np.add.at(sums, place, src)
        np.add.at(counts, place, 1)
        want = (sums / counts).astype(np.float32)
    else:
        UFUNCS[reduce].at(want, place, src)
    assert_array_equal(ti.scatter(start, dim, index, src, reduce), want)
    assert_array_equal(ti.gather(want, dim, index), want.take(index, dim))
    index[7] = -1
    with pytest.raises(IndexError, match=r"index\[7\] = -1"):
        ti.scatter(start, dim, index, src, reduce)


@pytest.mark.large
@pytest.mark.parametrize("dtype, width", [(np.float32, 32), (np.float16, 96), (np.int64, 21)])
def test_gathers_from_a_table_that_leaves_the_cache(dtype, width):
    rng = np.random.default_rng(7)
    slots = 2**25 // (width * np.dtype(dtype).itemsize) + 3
    table = rng.integers(0, 2000, (slots, width + 1), np.int16).astype(dtype)[::-1, 1:]
    index = (slots * rng.random(4 * slots + 1) ** 2).astype(np.int32)
    assert np.array_equal(ti.gather(table, 0, index), table[index])
    index[-5] = slots
    with pytest.raises(IndexError, match=rf"index\[{len(index) - 5}\] = {slots}"):
        ti.gather(table, 0, index)


def test_args_and_means_across_threads(work):
    rng = np.random.default_rng(1)
    index, src = rng.integers(0, 4, work), rng.integers(-500, 500, work)
    groups = [np.flatnonzero(index == slot) for slot in range(4)]
    start = np.zeros(4, np.int64)
    arg = ti.scatter(start, 0, index, src, "min", return_arg=True)[1]
    assert arg.tolist() == [group[src[group].argmin()] for group in groups]
    mean = ti.scatter(start, 0, index, src, "mean", include_self=False)
    assert mean.tolist() == [src[group].sum() // len(group) for group in groups]


@pytest.mark.parametrize("width", [1, 8])
def test_deterministic_sums_follow_the_order_of_the_source(work, width):
    rng = np.random.default_rng(2)
    src = rng.standard_normal((work // width, width), np.float32)
    index, want = rng.integers(0, 50, len(src)), np.zeros((50, width), np.float32)
    got = ti.scatter(want, 0, index, src, "add", deterministic=True)
    np.add.at(want, index, src)
    assert_array_equal(got, want)


@pytest.mark.parametrize("width", [1, 9])
def test_huge_segments_among_tiny_ones(width):
    lengths = np.array([1, 2, 5000, 3, 248, 256, 1, 2600, 2])
    indptr = np.cumsum([7, *lengths])
    src = np.random.default_rng(3).integers(-99, 99, (indptr[-1] + 300, width), np.int32)
    pieces = np.split(src, indptr)[1:-1]
    sums = ti.segment_csr(src, indptr)
    assert_array_equal(sums, [piece.sum(0) for piece in pieces])
    best, arg = ti.segment_csr(src, indptr, "max", return_arg=True)
    assert_array_equal(best, [piece.max(0) for piece in pieces])
    assert_array_equal(arg - indptr[:-1, None], [piece.argmax(0) for piece in pieces])
    assert_array_equal(ti.gather_csr(sums, indptr)[7:], np.repeat(sums, lengths, 0))


def test_segments_long_enough_for_groups_of_blocks():
    lengths = np.array([3, 2**17 + 8300, 700, 8192 + 256, 0, 20000])
    indptr = np.cumsum([5, *lengths])
    src = np.random.default_rng(5).integers(-(10**6), 10**6, indptr[-1] + 9000)
    pieces = np.split(src, indptr)[1:-1]
    assert_array_equal(ti.segment_csr(src, indptr), [piece.sum() for piece in pieces])
    _, arg = ti.segment_csr(src, indptr, "min", return_arg=True)
    starts = zip(indptr, pieces, strict=False)
    assert_array_equal(arg, [first + each.argmin() if each.size else -1 for first, each in starts])


@pytest.mark.parametrize("reduce", UFUNCS)
def test_bfloat16(reduce):
    rng = np.random.default_rng(4)
    index, values = rng.integers(0, 5, 600), rng.choice(np.float32([-1, 1]), 600)
    start, src, want = ti.ndarray(ti.bf16, 5), ti.ndarray(ti.bf16, 600), np.ones(5, np.float32)
    start.fill(1)
    src.from_numpy(values)
    UFUNCS[reduce].at(want, index, values)
    assert_array_equal(start.scatter(0, index, src, reduce).to_numpy(), want)
    got = ti.segment_csr(src, np.array([0, 200, 600]), reduce).to_numpy()
    assert_array_equal(got, UFUNCS[reduce].reduceat(values, [0, 200]))
