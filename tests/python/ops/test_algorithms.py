import numpy as np
import pytest

import taichi_lite as ti


def field_of(values, dtype, offset=0):
    field = ti.field(dtype, len(values), offset=offset)
    field.from_numpy(values)
    return field


@pytest.mark.parametrize(("length", "offset"), [(1, 0), (1003, -17)])
def test_a_prefix_sum_is_inclusive(length, offset):
    values = np.random.default_rng(0).integers(-99, 99, length)
    executor = ti.algorithms.PrefixSumExecutor(length)
    for dtype in (ti.i32, ti.f64):
        field = field_of(values, dtype, offset)
        executor.run(field)
        np.testing.assert_array_equal(field.to_numpy(), values.cumsum())


@pytest.mark.parametrize("length", [1, 64, 301])
def test_values_move_with_their_keys(length):
    unsorted = np.random.default_rng(0).integers(-40, 40, length)
    keys, places = field_of(unsorted, ti.i32, 5), ti.Struct.field({"at": int}, length, offset=-3)
    places.at.from_numpy(np.arange(length))
    ti.algorithms.parallel_sort(keys, places)
    np.testing.assert_array_equal(keys.to_numpy(), np.sort(unsorted))
    np.testing.assert_array_equal(unsorted[places.at.to_numpy()], np.sort(unsorted))
    assert len(set(places.at.to_numpy())) == length


def test_nan_sorts_last():
    unsorted = np.array([3, np.nan, -np.inf, 1, np.nan, np.inf, 0])
    keys = field_of(unsorted, ti.f32)
    ti.algorithms.parallel_sort(keys)
    np.testing.assert_array_equal(keys.to_numpy(), np.sort(unsorted))


def test_the_wrong_shape_is_refused_before_anything_changes():
    keys = field_of([2, 1], ti.i32)
    with pytest.raises(ValueError, match="values must have length 2"):
        ti.algorithms.parallel_sort(keys, ti.field(int, 3))
    with pytest.raises(ValueError, match="length 3"):
        ti.algorithms.PrefixSumExecutor(3).run(keys)
    with pytest.raises(TypeError, match="one-dimensional"):
        ti.algorithms.parallel_sort(ti.field(int, (2, 2)))
    assert keys.to_numpy().tolist() == [2, 1]


def test_structs_are_sorted_by_one_of_their_members():
    unsorted = np.random.default_rng(0).permutation(37)
    particles = ti.Struct.field({"cell": int, "at": int}, 37)
    particles.from_numpy({"cell": unsorted, "at": np.arange(37)})
    ti.algorithms.parallel_sort(particles.cell, particles)
    np.testing.assert_array_equal(particles.cell.to_numpy(), np.arange(37))
    np.testing.assert_array_equal(particles.at.to_numpy(), np.argsort(unsorted))


def test_a_prefix_sum_of_halves_is_rounded_once():
    field = field_of(np.ones(2500), ti.f16)
    ti.algorithms.PrefixSumExecutor(2500).run(field)
    np.testing.assert_array_equal(field.to_numpy(), np.arange(1, 2501).astype(np.float16))
