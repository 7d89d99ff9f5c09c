"""Prefix sums of every kind of array, against NumPy's."""

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.algorithms import PrefixSumExecutor, prefix_sum

from ..support.sort_keys import random_bits

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def sums_of(values, exclusive, dtype=None):
    sums = np.cumsum(values, dtype=dtype or values.dtype)
    return np.concatenate([np.zeros(1, sums.dtype), sums])[:-1] if exclusive else sums


def check(values, exclusive):
    """Every sum of these values is exact, or wraps."""
    expected, sums = sums_of(values, exclusive), prefix_sum(values, exclusive=exclusive)
    assert sums.dtype == values.dtype
    np.testing.assert_array_equal(sums, expected)
    assert prefix_sum(values, exclusive=exclusive, out=values) is values
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype, exclusive):
    check(random_bits(np.random.default_rng(0), 4500, dtype), exclusive)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_lengths_around_each_boundary(dtype, exclusive, arch):
    lengths = [0, 1, 2, 7, 8, 9, 15, 17, 31, 33, 64, 255, 257, 2047, 2048, 2049]
    if arch == ti.cpu:
        lengths += [2**bits + step for bits in range(12, 22) for step in (-1, 0, 1)]
    for length in lengths:
        check(np.random.default_rng(length).integers(-9, 10, length).astype(dtype), exclusive)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4"])
def test_lanes_and_threads_change_nothing(schedule, dtype):
    check(np.random.default_rng(0).integers(-9, 10, 1_200_001).astype(dtype), True)


@pytest.mark.parametrize("options", [{"debug": True}, {"cpu_target": "x86-64"}, {"cpu_lanes": 8}])
def test_no_option_changes_the_sums_or_finds_an_index_out_of_bounds(options, init, arch):
    init(**options)
    for dtype in ("i2", "i8", "f8"):
        for length in (2**21, 2**18 + 1) if arch == ti.cpu else (4096, 2049):
            check(np.random.default_rng(0).integers(-9, 10, length).astype(dtype), False)


@pytest.mark.large
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8"])
def test_many_spans_of_several_tiles(dtype, exclusive):
    rng = np.random.default_rng(0)
    length = int(rng.integers(9_000_000, 10_000_000))
    small = rng.integers(-9, 10, length).astype(dtype)
    check(small if dtype[0] == "f" else random_bits(rng, length, dtype), exclusive)


@pytest.mark.parametrize("exclusive", [False, True])
def test_an_infinity_or_a_nan_spoils_no_earlier_sum(exclusive):
    values = np.ones(5000, np.float32)
    values[[2100, 4200]] = np.inf, np.nan
    check(values, exclusive)


@pytest.mark.backend("cpu")
def test_float_sums_never_fall_and_are_the_same_on_any_threads(init):
    values = np.random.default_rng(0).random(700_003, np.float32) ** 40
    sums = prefix_sum(values)
    assert (np.diff(sums) >= 0).all()
    np.testing.assert_array_equal(prefix_sum(values, exclusive=True)[1:], sums[:-1])
    np.testing.assert_allclose(sums, values.cumsum(dtype=np.float64), rtol=1e-5)
    for threads in (1, 3):
        init(cpu_max_num_threads=threads)
        np.testing.assert_array_equal(prefix_sum(values), sums)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("?", "i4"),
        ("i1", "i8"),
        ("u4", "u8"),
        ("i8", "i2"),
        ("i4", "f8"),
        ("f2", "f4"),
        ("f8", "f4"),
    ],
)
def test_the_sums_have_the_dtype_of_out(source, target):
    values = np.random.default_rng(0).integers(-100, 100, 3000).astype(source)
    out = prefix_sum(values, out=np.zeros(3000, target))
    np.testing.assert_array_equal(out, values.cumsum(dtype=target))


def test_booleans_are_counted():
    counts = prefix_sum(np.array([True, False, True, True]), exclusive=True)
    assert (counts.dtype, counts.tolist()) == (np.int64, [0, 1, 1, 2])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[:300], np.s_[1:301]),
        (np.s_[1:301], np.s_[:300]),
        (np.s_[::2], np.s_[1::2]),
        (np.s_[::-2], np.s_[::-2]),
        (np.s_[:300], np.s_[::2]),
        (np.s_[::-1], np.s_[:]),
    ],
)
def test_any_strides_and_overlap(source, target):
    memory = np.random.default_rng(0).integers(0, 99, 600)
    expected = memory.copy()
    expected[target] = memory[source].cumsum()
    prefix_sum(memory[source], out=memory[target])
    np.testing.assert_array_equal(memory, expected)


def test_the_sums_are_the_kind_of_array_that_the_input_is():
    blocked = ti.field(ti.f32)
    ti.root.dense(ti.i, 2).dense(ti.i, 2).place(blocked, ti.field(ti.i8), offset=-1)
    for values in (blocked, ti.ndarray(ti.f32, 4)):
        values.fill(2)
        sums = prefix_sum(values, exclusive=True)
        assert (type(sums), sums.to_numpy().tolist()) == (type(values), [0, 2, 4, 6])
        prefix_sum(np.broadcast_to(3, 4), out=values)
        PrefixSumExecutor(4).run(values)
        assert values.to_numpy().tolist() == [3, 9, 18, 30]


def test_mistakes_are_refused_before_anything_changes():
    out = np.array([1, 2, 3])
    with pytest.raises(TypeError, match="the sums of f64 cannot be stored as i64"):
        prefix_sum(np.ones(3), out=out)
    with pytest.raises(ValueError, match="out must have length 2"):
        prefix_sum(out[:2], out=out)
    with pytest.raises(ValueError, match="the input must be a one-dimensional"):
        prefix_sum(np.ones((3, 1), int), out=out)
    with pytest.raises(ValueError, match="out is read-only"):
        prefix_sum(out, out=np.broadcast_to(0, 3))
    with pytest.raises(TypeError, match="the input must be a NumPy array"):
        prefix_sum([1, 2, 3], out=out)
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("kind", [ti.field, ti.ndarray])
def test_a_tape_follows_new_sums(kind, exclusive):
    x, loss = kind(ti.f64, 11, needs_grad=True), ti.field(ti.f64, (), needs_grad=True)
    x.fill(1)

    @ti.kernel
    def add_squares(sums: ti.template() if kind is ti.field else ti.types.ndarray()):
        for i in sums:
            loss[None] += sums[i] ** 2

    with ti.ad.Tape(loss):
        add_squares(prefix_sum(x, exclusive=exclusive))
    matrix = np.tri(11, k=-exclusive)
    np.testing.assert_array_equal(x.grad.to_numpy(), 2 * matrix.T @ matrix.sum(axis=1))


def test_a_tape_refuses_to_lose_a_derivative_in_a_numpy_array():
    x, loss = ti.field(ti.f64, 3, needs_grad=True), ti.field(ti.f64, (), needs_grad=True)
    with pytest.raises(ti.TaichiRuntimeError, match="cannot differentiate a sort or a prefix sum"):
        with ti.ad.Tape(loss):
            prefix_sum(x, out=np.zeros(3))


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=64)
def test_threads_that_lose_their_cores_leave_no_span_out():
    values = random_bits(np.random.default_rng(0), 20_000_003, "i4")
    expected = values.cumsum(dtype="i4")
    for _ in range(10):
        sums = values.copy()
        assert np.array_equal(prefix_sum(sums, out=sums), expected)
