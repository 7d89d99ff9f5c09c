"""Loops at the edges of what a GPU runs in groups or as one flat row. Any backend has to agree."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.field_kinds import KINDS, values_for
from ..support.python_kernels import remarks_on
from ..support.shifted_arrays import ShiftedArray

Array = ti.types.ndarray()
INDEX_TYPES = {
    "i8": np.int8, "u8": np.uint8, "i16": np.int16, "i32": np.int32, "u32": np.uint32,
    "i64": np.int64,
}  # fmt: skip


def starts_near_the_limits(name, length):
    limits = np.iinfo(INDEX_TYPES[name])
    # A loop over unsigned bounds of 32 bits counts in i32.
    greatest = min(limits.max, 2**31 - 1) if name == "u32" else limits.max
    return [first + k for first in (limits.min, greatest - length - 4) for k in range(5)]


@pytest.mark.parametrize("name", INDEX_TYPES)
@pytest.mark.parametrize("step", [1, 3])
def test_a_range_at_either_end_of_its_type(name, step):
    index = getattr(ti, name)

    @ti.kernel
    def add(out: Array, x: Array, begin: index, end: index):
        for i in range(begin, end):
            out[step * (i - begin)] += x[step * (i - begin)]

    x = np.arange(1, 23 * step + 1, dtype=np.int32)
    for begin, length in itertools.product(starts_near_the_limits(name, 23), [0, 1, 4, 23]):
        out, want = np.zeros_like(x), np.zeros_like(x)
        add(out, x, begin, begin + length)
        add(out, x, begin + length, begin)
        want[: step * length : step] = x[: step * length : step]
        assert_array_equal(out, want, f"from {begin}")


@pytest.mark.parametrize("name", ["i32", "i64"])
def test_rows_whose_index_has_no_room_to_run_on(name):
    index = getattr(ti, name)

    @ti.kernel
    def add(out: Array, x: Array, rows: int, begin: index, end: index):
        for i, j in ti.ndrange(rows, (begin, end)):
            out[i, j - begin] += x[i, j - begin]

    x = np.arange(1, 101, dtype=np.int32).reshape(5, 20)
    for begin in starts_near_the_limits(name, 20) + starts_near_the_limits(name, 98):
        out = np.zeros_like(x)
        add(out, x, 5, begin, begin + 20)
        assert_array_equal(out, x, f"from {begin}")


@pytest.mark.parametrize("begin", [-(2**31), 2**31 - 22])
def test_borders_of_a_row_at_either_end_of_i32(begin):
    @ti.kernel
    def differences(out: Array, x: Array, begin: int, end: int):
        for i in range(begin, end):
            out[i - begin] = x[min(i + 1, end - 1) - begin] - x[i - begin]

    x, out = np.arange(21, dtype=np.int32) ** 2, np.zeros(21, np.int32)
    differences(out, x, begin, begin + 21)
    assert_array_equal(out, np.diff(x, append=x[-1]))


def test_a_loop_whose_shape_is_not_that_of_its_arrays():
    @ti.kernel
    def add(out: Array, x: Array, rows: int, columns: int):
        for i, j in ti.ndrange(rows, columns):
            out[i, j] += x[i, j]

    for wide, narrow, rows, columns in itertools.product([20, 21], [18, 20], [-1, 1, 3], [-4, 18]):
        x = np.arange(3 * wide, dtype=np.int32).reshape(3, wide)
        out, want = np.zeros((2, 3, narrow), np.int32)
        add(out, x, rows, columns)
        part = np.s_[: max(rows, 0), : max(columns, 0)]
        want[part] = x[part]
        assert_array_equal(out, want)


@pytest.mark.parametrize("name", ["u8", "f16", "f32", "f64"])
def test_arrays_at_every_alignment(name):
    @ti.kernel
    def add(out: Array, x: Array):
        for i in out:
            out[i] += x[i]

    dtype = getattr(ti, name)
    values = np.arange(70).astype(f"{name[0]}{int(name[1:]) // 8}")
    for out_shift, x_shift in itertools.product([0, 1, 2, 4, 8], repeat=2):
        out = ShiftedArray(dtype, values, out_shift)
        add(out, ShiftedArray(dtype, values, x_shift))
        assert_array_equal(out.to_numpy(), 2 * values)


@pytest.mark.filterwarnings("ignore:.*may lose precision")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_field_to_an_array_and_back(kind):
    grid, _ = KINDS[kind](ti.f32)
    values = values_for(grid).astype(np.float32)
    grid.from_numpy(values)
    first = (0, 0) if kind == "ndarray" else grid.snode._origin
    annotation = Array if kind == "ndarray" else ti.template()
    entries = list(np.ndindex(values.shape[2:]))

    @ti.kernel
    def swap(grid: annotation, array: Array):
        for i, j in ti.ndrange(8, 12):
            old = grid[i + first[0], j + first[1]]
            if ti.static(values.ndim == 2):
                grid[i + first[0], j + first[1]], array[i, j] = array[i, j], old
            else:
                for k in ti.static(entries):
                    grid[i + first[0], j + first[1]][k] = array[(i, j, *k)]
                    array[(i, j, *k)] = old[k]

    others = values_for(grid, seed=1).astype(np.float32)
    array = others.copy()
    swap(grid, array)
    assert_array_equal(array, values)
    assert_array_equal(grid.to_numpy().reshape(others.shape), others)


@pytest.mark.parametrize("size", [9, 20])
def test_each_iteration_has_its_own_local_vector_between_two_sums(size):
    @ti.kernel
    def pick(out: Array, x: Array, sums: Array):
        for i in x:
            sums[0] += x[i]
            local = ti.Vector([1] * size)
            local[x[i]] = 7
            out[i] = local[i % size]
            ti.atomic_max(sums[1], x[i] * out[i])

    x = np.random.default_rng(0).integers(0, size, 1003, np.int32)
    out, sums = np.zeros_like(x), np.zeros(2, np.int32)
    pick(out, x, sums)
    assert_array_equal(out, np.where(x == np.arange(1003) % size, 7, 1))
    assert_array_equal(sums, [x.sum(), (x * out).max()])


def test_an_offset_that_is_a_long_recurrence_compiles():
    @ti.kernel
    def fill(out: Array, x: Array, n: int, m: int):
        for i, j in ti.ndrange(n, m):
            p, q = i * n, i * m
            for _ in ti.static(range(90)):
                p, q = q, p + q
            out[i, j] = x[q + j] + j

    x, out = np.arange(20, dtype=np.int32), np.zeros((1, 20), np.int32)
    fill(out, x, 1, 20)
    assert_array_equal(out[0], 2 * x)


def test_a_guard_keeps_a_scatter_from_reading_its_index():
    @ti.kernel
    def count(bins: Array, keys: Array, places: Array, trips: Array):
        for i in places:
            if places[i] < keys.shape[0]:
                for k in range(trips[i]):
                    bins[keys[places[i] + k]] += 1

    keys = np.random.default_rng(0).integers(0, 20_000, 100, np.int32)
    places = np.int32([5, 2**29, -(2**29), 40] * 30)
    bins = np.zeros(20_000, np.int32)
    count(bins, keys, places, np.int32([2, 1, 0, 1] * 30))
    assert_array_equal(bins, 30 * np.bincount(keys[[5, 6, 40]], minlength=20_000))


def test_a_scatter_whose_index_the_iteration_has_just_made_valid():
    @ti.kernel
    def count(bins: Array, keys: Array, places: Array):
        for i in places:
            if places[i] >= keys.shape[0]:
                places[i] = i
            bins[keys[places[i]]] += 1

    keys = np.random.default_rng(0).integers(0, 20_000, 100, np.int32)
    bins = np.zeros(20_000, np.int32)
    count(bins, keys, np.full(100, 2**29, np.int32))
    assert_array_equal(bins, np.bincount(keys, minlength=20_000))


def test_gradients_of_a_stencil_and_a_sum():
    x, y = (ti.field(ti.f32, (5, 24), needs_grad=True) for _ in range(2))
    loss = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def forward():
        for i, j in ti.ndrange(5, (1, 23)):
            y[i, j] = x[i, j - 1] * x[i, j + 1]
        for i, j in y:
            loss[None] += y[i, j]

    values = np.arange(120, dtype=np.float32).reshape(5, 24)
    x.from_numpy(values)
    with ti.ad.Tape(loss):
        forward()
    want = np.pad(values[:, 2:], [(0, 0), (0, 2)]) + np.pad(values[:, :-2], [(0, 0), (2, 0)])
    assert loss[None] == (values[:, 2:] * values[:, :-2]).sum()
    assert_array_equal(x.grad.to_numpy(), want)


@pytest.mark.backend("cuda")
def test_neighbouring_threads_keep_neighbouring_places_in_a_scattered_row():
    @ti.kernel
    def add_rows(out: Array, x: Array, rows: Array):
        for i, j in x:
            out[rows[i], j] += x[i, j]

    arrays = *np.zeros((2, 64, 64), np.float32), np.zeros(64, np.int32)
    assert "neighbouring" not in remarks_on(add_rows, *arrays)


@pytest.mark.backend("cuda")
@pytest.mark.parametrize(
    ("row_step", "column_step", "down", "right"),
    [(1, 1, 0, 0), (2, 2, 0, 0), (1, 1, 1, 0), (1, 1, 0, 4)],
)
def test_only_arrays_that_may_have_the_loops_shape_run_as_one_row(
    row_step, column_step, down, right
):
    @ti.kernel
    def sample(out: Array, x: Array):
        for i, j in out:
            out[i, j] = x[row_step * i + down, column_step * j + right]

    x = np.arange(40 * 48, dtype=np.float32).reshape(40, 48)
    want = x[down::row_step, right::column_step]
    out = np.zeros(want.shape, np.float32)
    sample(out, x)
    assert_array_equal(out, want)
    remarks = remarks_on(sample, out, x)
    assert "neighbouring" in remarks
    assert ("one row" in remarks) == (out.shape == x.shape)
