"""Sorts of every kind of array, against NumPy's stable argsort."""

import pickle
import threading

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.algorithms import argsort, parallel_sort

from ..support.dlpack_only import DLPackOnly
from ..support.sort_keys import DISTRIBUTIONS, random_bits

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def stable_order(keys):
    return np.argsort(keys, kind="stable")


def assert_same_bits(actual, expected):
    unsigned = f"u{expected.dtype.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned))


def check_sort(unsorted, value_type="i4"):
    order = stable_order(unsorted)
    payload = random_bits(np.random.default_rng(1), len(unsorted), value_type)
    keys, values = unsorted.copy(), payload.copy()
    parallel_sort(keys, values)
    assert_same_bits(keys, unsorted[order])
    assert_same_bits(values, payload[order])


def check_distributions(length, dtype, value_type="i4"):
    for make in DISTRIBUTIONS.values():
        check_sort(make(np.random.default_rng(length), length, np.dtype(dtype)), value_type)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_distribution_sorts_as_in_numpy(dtype):
    check_distributions(700, dtype)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("dtype", DTYPES)
def test_enough_keys_for_several_buckets(dtype):
    check_distributions(150_001, dtype, "f8")


@pytest.mark.backend("cpu")
def test_lanes_and_threads_change_nothing(schedule):
    check_distributions(70_000, "f4")


@pytest.mark.parametrize(
    "options", [{"debug": True}, {"cpu_target": "x86-64"}, {"cpu_lanes": 8}, {"fast_math": False}]
)
def test_no_option_changes_the_order_or_finds_an_index_out_of_bounds(options, init, arch):
    init(**options)
    for dtype in ("f2", "u8"):
        check_distributions(100_003 if arch == ti.cpu else 40, dtype)


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_lengths_around_each_boundary(dtype):
    rng = np.random.default_rng(0)
    for length in [
        0,
        1,
        2,
        3,
        16,
        17,
        18,
        31,
        32,
        33,
        255,
        257,
        2047,
        2048,
        2049,
        4096,
        4097,
        9001,
    ]:
        check_sort(rng.integers(-300, 300, length).astype(dtype))


@pytest.mark.large
@pytest.mark.parametrize(("dtype", "value_type"), [(d, "i4") for d in DTYPES] + [("f4", "i8")])
def test_a_million_keys_of_each_distribution(dtype, value_type):
    check_distributions(2**20 + 77, dtype, value_type)


@pytest.mark.large
@pytest.mark.parametrize(("dtype", "value_type"), [("i4", "u1"), ("f4", "f4"), ("i8", "i8")])
def test_many_tiles_and_buckets_of_random_keys(dtype, value_type):
    rng = np.random.default_rng(0)
    for _ in range(2):  # a GPU records the launches the second time
        check_sort(random_bits(rng, int(rng.integers(9_000_000, 10_000_000)), dtype), value_type)


@pytest.mark.large
def test_more_keys_than_32_bits_can_count():
    period = 251
    repeats = 2**31 // period + 9
    keys = np.tile(np.arange(period, dtype=np.uint8)[::-1], repeats)
    parallel_sort(keys)
    runs = keys.reshape(period, repeats)
    assert runs.min(axis=1).tolist() == runs.max(axis=1).tolist() == list(range(period))


def test_an_order_of_i32_cannot_count_that_many(arch):
    if arch != ti.cpu:
        pytest.skip("the arrays are address space that only the CPU leaves untouched")
    with pytest.raises(TypeError, match="needs i64"):
        argsort(np.broadcast_to(np.uint8(0), 2**31), out=np.empty(2**31, np.int32))


@pytest.mark.parametrize("value_type", ["?", "u1", "f2", "f4", "f8"])
def test_values_keep_every_bit(value_type):
    check_sort(np.random.default_rng(0).integers(0, 999, 3000), np.dtype(value_type))


def test_booleans_and_bfloat16_are_keys_too():
    check_sort(np.random.default_rng(0).random(500) < 0.5)
    unsorted = np.float32([3, -0.0, np.nan, 0, -np.inf, -2.5, -np.nan, -0.0, 1e30])
    keys = ti.ndarray(ti.bf16, len(unsorted))
    keys.from_numpy(unsorted)
    assert argsort(keys).to_numpy().tolist() == stable_order(unsorted).tolist()


@pytest.mark.parametrize("dtype", ["u2", "f4", "i8"])
def test_keys_alone_and_their_order(dtype):
    unsorted = DISTRIBUTIONS["with extremes"](np.random.default_rng(0), 5000, np.dtype(dtype))
    unsorted.flags.writeable = False
    order = argsort(unsorted)
    assert order.dtype == np.int64
    np.testing.assert_array_equal(order, stable_order(unsorted))
    keys = unsorted.copy()
    parallel_sort(keys)
    assert_same_bits(keys, unsorted[order])


def test_an_order_goes_to_any_array_even_the_keys():
    keys = np.int32([5, 1, 5, 0])
    wide = np.full((4, 2), -1)
    column = wide[::-1, 1]
    assert argsort(keys, out=column) is column
    assert wide.tolist() == [[-1, 2], [-1, 0], [-1, 1], [-1, 3]]
    assert argsort(keys, out=keys).tolist() == [3, 1, 0, 2]
    assert argsort(np.broadcast_to(7, 3)).tolist() == [0, 1, 2]
    assert argsort(np.zeros(0)).shape == (0,)


def test_strided_arrays_are_sorted_in_place_and_their_neighbours_stay():
    table = np.random.default_rng(0).integers(0, 50, (600, 4))
    expected = table.copy()
    expected[::-2, 1:3] = table[::-2, 1:3][stable_order(table[::-2, 1])]
    parallel_sort(table[::-2, 1], table[::-2, 2])
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("shape", [(300, 1), (300, 3), (300, 2, 5)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_are_sorted_by_one_of_their_columns(shape, order):
    rows = np.asarray(np.random.default_rng(0).integers(0, 9, shape), order=order)
    keys = rows[(slice(None), *[0] * (len(shape) - 1))]
    expected = rows[stable_order(keys)]
    parallel_sort(keys, rows)
    np.testing.assert_array_equal(rows, expected)


def test_an_array_that_is_given_twice_moves_once():
    keys, values = np.array([2, 0, 1]), np.array([20.0, 0, 10])
    parallel_sort(keys, [values, keys[:], values[:], np.zeros((3, 0))])
    assert (keys.tolist(), values.tolist()) == ([0, 1, 2], [0, 10, 20])


def test_fields_ndarrays_and_numpy_arrays_move_together():
    length, rng = 96, np.random.default_rng(0)
    keys, blocked = ti.ndarray(ti.i16, length), ti.Vector.field(3, ti.f32)
    ti.root.dense(ti.i, 12).dense(ti.i, 8).place(blocked, offset=-7)
    apart = ti.Matrix.field(2, 2, ti.f64, length, layout=ti.Layout.SOA)
    nested = ti.Struct.field({"a": ti.u8, "b": ti.types.struct(c=ti.math.vec2)}, length)
    packed = ti.field(ti.types.quant.int(7))
    words = ti.BitpackedFields(max_num_bits=32)
    words.place(packed)
    ti.root.dense(ti.i, length).place(words)
    grids = [keys, blocked, apart, nested.a, nested.b.c, packed, ti.field(ti.i32, (length, 2))]
    for grid in grids:
        grid.from_numpy(rng.integers(0, 20, grid.to_numpy().shape))
    before, places = [grid.to_numpy() for grid in grids], np.arange(length)
    parallel_sort(keys, (blocked, apart, nested, packed, grids[-1], places))
    np.testing.assert_array_equal(places, stable_order(before[0]))
    for grid, old in zip(grids, before, strict=True):
        np.testing.assert_array_equal(grid.to_numpy(), old[places])


def test_an_order_is_the_kind_of_array_that_its_keys_are():
    for keys in (ti.field(ti.f32, 3, offset=4), ti.ndarray(ti.f32, 3)):
        keys.from_numpy(np.float32([2, 3, 1]))
        order = argsort(keys)
        assert (type(order), order.dtype) == (type(keys), ti.i64)
        assert order.to_numpy().tolist() == [2, 0, 1]


def test_any_array_with_dlpack_is_sorted():
    keys, values = np.array([3.0, 1, 2]), np.arange(3)
    parallel_sort(DLPackOnly(keys), DLPackOnly(values))
    assert (keys.tolist(), values.tolist()) == ([1, 2, 3], [1, 2, 0])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (np.zeros(4), ValueError, r"values must have length 3, but its shape is \(4,\)"),
        (np.zeros(()), ValueError, "values must have length 3"),
        (read_only(np.zeros(3)), ValueError, "values is read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), ValueError, "share memory"),
        (np.zeros(3, complex), TypeError, "complex128"),
        (np.ma.masked_equal([1, 2, 3], 2), ValueError, "mask"),
        ("abc", TypeError, "values must be a NumPy array"),
        ([1, 2, 3], TypeError, "values must be a NumPy array"),
    ],
)
def test_bad_values_are_refused_before_anything_changes(values, error, message):
    keys, others = np.array([3, 1, 2]), np.arange(3)
    with pytest.raises(error, match=message):
        parallel_sort(keys, [others, values])
    assert (keys.tolist(), others.tolist()) == ([3, 1, 2], [0, 1, 2])


def test_bad_keys_and_orders_are_refused():
    for sort in (parallel_sort, argsort):
        with pytest.raises(ValueError, match="keys must be a one-dimensional"):
            sort(np.zeros((2, 2)))
        with pytest.raises(ValueError, match="keys must be a one-dimensional"):
            sort(ti.ndarray(ti.math.vec2, 2))
        with pytest.raises(TypeError, match="one-dimensional field of scalars"):
            sort(ti.Vector.field(2, int, 3))
        with pytest.raises(TypeError, match="keys must be a NumPy array"):
            sort([2, 1])
    with pytest.raises(ValueError, match="keys is read-only"):
        parallel_sort(read_only(np.zeros(2)))
    with pytest.raises(TypeError, match="i32 or i64, not of f64"):
        argsort(np.zeros(2), out=np.zeros(2))
    with pytest.raises(ValueError, match="out must have length 2"):
        argsort(np.zeros(2), out=np.zeros(3, int))


def test_the_functions_are_pickled_by_their_public_names():
    functions = [parallel_sort, argsort, ti.algorithms.prefix_sum]
    assert pickle.loads(pickle.dumps(functions)) == functions
    assert b"._" not in pickle.dumps(functions)


def test_threads_sort_at_once():
    arrays = [np.random.default_rng(k).integers(0, 9999, 3000 + k) for k in range(4)]
    expected = [np.sort(each) for each in arrays]
    threads = [threading.Thread(target=parallel_sort, args=(each,)) for each in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(map(np.array_equal, arrays, expected))


@pytest.mark.parametrize("kind", [ti.field, ti.ndarray])
def test_a_tape_follows_values_whatever_holds_the_keys(kind):
    x, loss = kind(ti.f32, (3, 2), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    keys, places = np.array([5, 9, 1]), np.arange(3)

    @ti.kernel
    def weigh(x: ti.template() if kind is ti.field else ti.types.ndarray()):
        for i, j in x:
            loss[None] += (10 * i + j) * x[i, j]

    with ti.ad.Tape(loss):
        parallel_sort(keys, [x, places])
        weigh(x)
    assert (keys.tolist(), places.tolist()) == ([1, 5, 9], [2, 0, 1])
    assert x.grad.to_numpy().tolist() == [[10, 11], [20, 21], [0, 1]]


def test_a_tape_takes_the_order_of_keys_that_have_a_derivative():
    x, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    order = ti.field(ti.i32, 3)
    x.from_numpy(np.float32([5, 9, 1]))

    @ti.kernel
    def weigh():
        for i in order:
            loss[None] += (i + 1) * x[order[i]]

    with ti.ad.Tape(loss):
        weigh()
        argsort(x, out=order)
        weigh()
    assert x.grad.to_numpy().tolist() == [6 + 2, 3, 1]
