"""The short cuts that vector code takes to memory: guessed strides, whole loads and streaming."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.memory import guarded_copy

pytestmark = pytest.mark.backend("cpu")

Array = ti.types.ndarray()
WIDTHS = [{"cpu_lanes": 4, "cpu_target": "x86-64"}, {"cpu_lanes": 8}, {"cpu_lanes": 16}]
SIZE = 101


def clamped(i, k):
    return max(0, min(SIZE - 1, 2 * k + i - 30))


def wrapped(i, k):
    return (i + 7 * k) % SIZE


def quotient(i, k):
    return i // k


def reassembled(i, k):
    return (i // k * k + (i + 1) % k) % SIZE


def chosen(i, k):
    return i if i % 23 != k else SIZE - 1 - i


def masked(i, k):
    return (i + k) & 63


def mirrored(i, k):
    return abs(i - 4 * k)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize(
    "index", [clamped, wrapped, quotient, reassembled, chosen, masked, mirrored]
)
def test_an_index_that_is_usually_consecutive(init, width, index):
    init(**width)
    position = ti.func(index)
    Pairs = ti.types.ndarray(ti.math.ivec2)

    @ti.kernel
    def run(source: Array, pairs: Pairs, got: Array, marks: Pairs, k: ti.i32):
        for i in got:
            if i % 41 != 40:
                got[i] = source[position(i, k)] + pairs[position(i, k)].sum()
                marks[position(i, k)] = [position(i, k), 1]

    source = guarded_copy(np.arange(SIZE, dtype=np.int16) * 3, at_end=True)
    pairs = guarded_copy(np.arange(2 * SIZE, dtype=np.int32).reshape(-1, 2), at_end=False)
    active = np.arange(SIZE) % 41 != 40
    for k in (1, 3, 16, 22):
        got = np.zeros(SIZE, np.int32)
        marks = guarded_copy(np.zeros((SIZE, 2), np.int32), at_end=True)
        run(source, pairs, got, marks, k)
        where = np.array([index(i, k) for i in range(SIZE)])
        assert_array_equal(got, (source[where] + pairs[where].sum(axis=1)) * active)
        reached = np.isin(np.arange(SIZE), where[active])
        assert_array_equal(marks, np.column_stack([np.arange(SIZE) * reached, reached]))


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize("at_end", [False, True])
def test_inactive_lanes_read_nothing_outside_an_array(init, width, dtype, at_end):
    init(**width)

    @ti.kernel
    def run(source: Array, got: Array, shift: ti.i32):
        for i in got:
            if 0 <= i + shift < source.shape[0]:
                got[i] = source[i + shift]
            if 0 <= 3 * i + shift < source.shape[0]:
                got[i] += source[3 * i + shift]

    for length in (1, 3, 8, 17, 50):
        source = guarded_copy(np.arange(1, length + 1).astype(dtype), at_end=at_end)
        for shift in range(-18, 18):
            got = np.zeros(40, dtype)
            run(source, got, shift)
            padded = np.concatenate([np.zeros(18), source, np.zeros(200)])[18 + shift :]
            assert_array_equal(got, padded[:40] + padded[:120:3])


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("misalignment", [0, 1, 4])
def test_an_output_larger_than_the_cache(init, width, misalignment):
    init(**width)

    @ti.kernel
    def number(out: Array):
        for i, j in out:
            out[i, j] = i * out.shape[1] + j

    shape = (8_200, 1_027)
    memory = np.full(shape[0] * shape[1] + 8, -1, np.int32)
    out = memory[misalignment:][: shape[0] * shape[1]]
    assert "movnt" in ti.inspect(number, out.reshape(shape)).assembly
    number(out.reshape(shape))
    assert_array_equal(out, np.arange(out.size))
    assert np.count_nonzero(memory == -1) == 8


def test_a_field_that_fits_the_cache_or_is_read_is_not_streamed():
    small, large = ti.field(ti.f32, 1 << 20), ti.field(ti.f32, 1 << 24)

    @ti.kernel
    def fill(x: ti.template(), adds: ti.template()):
        for i in x:
            x[i] = x[i] + 1 if ti.static(adds) else 1

    cases = [(large, False), (large, True), (small, False)]
    assert ["movnt" in ti.inspect(fill, *case).assembly for case in cases] == [True, False, False]


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_short_rows_are_joined_only_where_the_shapes_agree(init, width):
    init(**width)

    @ti.kernel
    def add(source: Array, target: Array, weights: Array) -> ti.i32:
        total = 0
        for at in ti.grouped(source):
            target[at] += source[at] * weights[1]
            total += source[at]
        for i, j, k in source:
            target[i, j, k] -= k
        return total

    weights = np.array([0, 3], np.int32)
    for shape in [(5, 7, 3), (1, 1, 1), (4, 0, 3), (3, 2, 41)]:
        source = guarded_copy(np.arange(np.prod(shape), dtype=np.int32).reshape(shape), True)
        for extra in [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 1)]:
            target = guarded_copy(np.ones(np.add(shape, extra), np.int32), at_end=True)
            want = target.copy()
            want[: shape[0], : shape[1], : shape[2]] += 3 * source - np.arange(shape[2], dtype="i")
            assert add(source, target, weights) == source.sum()
            assert_array_equal(target, want)


@pytest.mark.parametrize("width", [{"cpu_lanes": 1}, *WIDTHS], ids=str)
@pytest.mark.parametrize("components", [1, 2, 3, 4])
def test_one_component_is_gathered_from_neighbouring_cells(init, width, components):
    init(**width)
    cells = ti.Vector.field(components, ti.i32, SIZE)
    values = np.arange(SIZE * components, dtype=np.int32).reshape(SIZE, -1) ** 2
    cells.from_numpy(values)

    @ti.kernel
    def run(index: Array, got: Array):
        for i in index:
            if (k := index[i]) >= 0:
                for c in ti.static(range(components)):
                    if c == i % components:
                        got[i] = cells[k][c] - 3 * cells[k + 1][c] + 5 * cells[k + 3][c]

    index = np.random.default_rng(0).permutation(np.arange(-9, SIZE - 3, dtype=np.int32))
    got = np.zeros_like(index)
    run(index, got)
    at = [values[index + step, np.arange(len(index)) % components] for step in (0, 1, 3)]
    assert_array_equal(got, np.where(index >= 0, at[0] - 3 * at[1] + 5 * at[2], 0))
