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


@pytest.mark.parametrize("length", [31, 33, 256, 2047, 2048, 2049, 6000])
def test_a_prefix_sum_of_any_length_leaves_its_neighbours_alone(length):
    records = ti.Struct.field({"count": ti.i32, "other": ti.i32}, length, offset=5)
    values = np.random.default_rng(length).integers(-99, 99, length)
    records.from_numpy({"count": values, "other": values})
    executor = ti.algorithms.PrefixSumExecutor(length)
    executor.run(records.count)
    executor.run(records.count)
    np.testing.assert_array_equal(
        records.count.to_numpy(), values.cumsum().cumsum().astype(np.int32)
    )
    np.testing.assert_array_equal(records.other.to_numpy(), values)


@pytest.mark.parametrize(
    "dtype", [ti.u1, ti.i8, ti.u8, ti.i16, ti.u32, ti.i64, ti.u64, ti.bf16, ti.f32], ids=str
)
def test_a_prefix_sum_has_the_type_of_its_field(dtype):
    values = np.random.default_rng(0).integers(0, 120, 2500) * (np.arange(2500) > 300)
    values = values << 48 if dtype.bits == 64 else values
    field, expected = field_of(values, dtype), ti.field(dtype, 2500)
    ti.algorithms.PrefixSumExecutor(2500).run(field)
    expected.from_numpy(values.cumsum().astype(dtype.numpy))
    np.testing.assert_array_equal(field.to_numpy(), expected.to_numpy())


def test_fields_of_all_lengths_share_their_code():
    counts = []
    for length in (3, 3000, 5000):
        field = field_of(-np.arange(length), ti.i32, length)
        ti.algorithms.parallel_sort(field)
        ti.algorithms.PrefixSumExecutor(length).run(field)
        counts.append(ti._runtime.current().ops.kernel_count())
    assert counts == [2, 2, 2]


def test_an_infinity_or_a_nan_spoils_no_earlier_sum():
    values = np.ones(5000, np.float32)
    values[[2100, 4200]] = np.inf, np.nan
    field = field_of(values, ti.f32)
    ti.algorithms.PrefixSumExecutor(5000).run(field)
    np.testing.assert_array_equal(field.to_numpy(), values.cumsum())


@pytest.mark.init(debug=True)
def test_a_prefix_sum_of_a_sparse_field_stays_within_its_bounds():
    field = ti.field(ti.i32)
    ti.root.pointer(ti.i, 30).dense(ti.i, 70).place(field)
    field[100], field[2090] = 2, 3
    ti.algorithms.PrefixSumExecutor(2100).run(field)
    np.testing.assert_array_equal(field.to_numpy(), np.repeat([0, 2, 5], [100, 1990, 10]))


def test_a_tape_follows_prefix_sums_of_integers_and_of_floats():
    length = 2100
    x, loss = ti.field(ti.f64, length, needs_grad=True), ti.field(ti.f64, (), needs_grad=True)
    weights = field_of(np.ones(length), ti.i32)
    executor = ti.algorithms.PrefixSumExecutor(length)

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += weights[i] * x[i]

    with ti.ad.Tape(loss):
        weigh()
        executor.run(weights)
        executor.run(x)
        weigh()
    ramp = np.arange(1, length + 1)
    np.testing.assert_array_equal(x.grad.to_numpy(), 1 + ramp[::-1].cumsum()[::-1])


@pytest.mark.large
@pytest.mark.parametrize("length", [2048**2, 2048**2 + 1, 10**7])
def test_a_prefix_sum_with_tiles_of_tiles(length):
    values = np.random.default_rng(0).integers(-99, 99, length)
    field = field_of(values, ti.i32, -7)
    ti.algorithms.PrefixSumExecutor(length).run(field)
    np.testing.assert_array_equal(field.to_numpy(), values.cumsum())


@pytest.mark.large
@pytest.mark.parametrize("length", [2**31 - 5, 2**31 + 3000])
def test_a_prefix_sum_whose_last_tile_ends_past_32_bits(length):
    field = ti.field(ti.u8, length)
    field.fill(1)
    ti.algorithms.PrefixSumExecutor(length).run(field)
    places = [0, 2**30 + 77, length - 2100, length - 1]
    assert [field[i] for i in places] == [(i + 1) % 256 for i in places]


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
