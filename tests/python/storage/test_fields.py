"""Fields and ndarrays in Python scope."""

import copy
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

DTYPES = {
    ti.u1: np.bool_,
    ti.i8: np.int8,
    ti.i16: np.int16,
    ti.i32: np.int32,
    ti.i64: np.int64,
    ti.u8: np.uint8,
    ti.u16: np.uint16,
    ti.u32: np.uint32,
    ti.u64: np.uint64,
    ti.f16: np.float16,
    ti.bf16: np.float32,
    ti.f32: np.float32,
    ti.f64: np.float64,
}


@pytest.fixture(params=["field", "ndarray"])
def make(request):
    return getattr(ti, request.param)


def element_type(dtype, element):
    if not element:
        return dtype
    return (ti.types.vector if len(element) == 1 else ti.types.matrix)(*element, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_go_in_and_come_out(make, dtype):
    rng = np.random.default_rng(0)
    for shape, element in [((), ()), ((5,), ()), ((3, 4), (2,)), ((), (3,)), ((2, 3), (2, 3))]:
        grid = make(element_type(dtype, element), shape)
        assert (grid.shape, grid.dtype) == (shape, dtype)
        assert_array_equal(grid.to_numpy(), np.zeros(shape + element, DTYPES[dtype]), strict=True)
        values = np.asarray(rng.integers(0, 2 if dtype == ti.u1 else 100, shape + element))
        grid.from_numpy(values)
        assert_array_equal(grid.to_numpy(), values.astype(DTYPES[dtype]), strict=True)
        last = tuple(extent - 1 for extent in shape)
        assert_array_equal(grid[last], values[last])
        grid.fill(1)
        assert (grid.to_numpy() == 1).all()


@pytest.mark.parametrize("dtype", [t for t in DTYPES if np.dtype(DTYPES[t]).kind in "iu"], ids=str)
def test_integers_keep_their_extremes(make, dtype):
    limits = np.iinfo(DTYPES[dtype])
    x, v = make(dtype, 2), make(ti.types.vector(2, dtype), ())
    x[0], x[1] = limits.min, limits.max
    v[None] = [limits.min, limits.max]
    assert [x[0], x[1]] == v[None].to_list() == [limits.min, limits.max]


def test_bf16_rounds_once_to_nearest_even(make):
    pairs = [
        (1 + 2**-8, 1),
        (1 + 3 * 2**-8, 1 + 2**-6),
        (1 + 2**-8 + 2**-40, 1 + 2**-7),
        (-(1 + 3 * 2**-8 - 2**-40), -(1 + 2**-7)),
        (1e39, np.inf),
        (-np.inf, -np.inf),
        (2.0**-133, 2.0**-133),
        (np.nan, np.nan),
    ]
    given, want = np.array(pairs).T
    x = make(ti.bf16, len(pairs))
    x.from_numpy(given)
    assert_array_equal(x.to_numpy(), want)
    for position, value in enumerate(given):
        x[position] = value
    assert_array_equal(x.to_numpy(), want)


def test_elements_write_through(make):
    v, m = make(ti.types.vector(3, ti.i32), 2), make(ti.types.matrix(2, 2, ti.f32), ())
    v[1][0] = 1
    v[1].z = 3
    v[0] = ti.Vector([4, 5, 6])
    v[0] += 1
    m[None][1, 0] = 0.5
    assert v.to_numpy().tolist() == [[5, 6, 7], [1, 0, 3]]
    assert m.to_numpy().tolist() == [[0, 0], [0.5, 0]]


def test_fill_takes_a_whole_element(make):
    m = make(ti.types.matrix(2, 3, ti.i16), (300, 70))
    m.fill([[1, 2, 3], [4, 5, 6]])
    assert (m.to_numpy() == [[1, 2, 3], [4, 5, 6]]).all()
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        m.fill([[1, 2], [3, 4], [5, 6]])


def test_indices_come_in_many_forms(make):
    x = make(ti.i32, (3, 4))
    x[1, 2] = 7
    for key in [(np.int64(1), np.uint8(2)), [1, 2], ti.Vector([1, 2]), np.array([1, 2])]:
        assert x[key] == 7


def test_bad_indices_are_refused(make):
    for x in (make(ti.i32, (3, 4)), make(ti.types.vector(2, ti.i32), (3, 4))):
        for key in [(3, 0), (0, -1), (0, 2**40), (0, 2**70), 0, (0, 0, 0), None]:
            with pytest.raises(IndexError):
                x[key]
            with pytest.raises(IndexError):
                x[key] = 1
        with pytest.raises(AssertionError, match="out of range"):
            x[3, 0]
        for key in [(0, 1.0), (0, slice(None))]:
            with pytest.raises(TypeError, match="integer"):
                x[key]
        assert not x.to_numpy().any()


def test_bad_values_change_nothing(make):
    v = make(ti.types.vector(2, ti.i32), 2)
    for value in ([1, "2"], [1, np.nan], [1, 2**64]):
        with pytest.raises(TypeError, match="cannot store"):
            v[0] = value
    with pytest.raises(ValueError, match=r"\(2, 2\).*\(4,\)"):
        v.from_numpy(np.ones(4))
    with pytest.raises(TypeError, match="complex"):
        v.from_numpy(np.ones((2, 2), complex))
    assert not v.to_numpy().any()


def test_from_numpy_takes_strided_and_byte_swapped_arrays(make):
    values = np.arange(24, dtype=">i4").reshape(4, 6)[::-1, ::2].T
    x = make(ti.i32, (3, 4))
    x.from_numpy(values)
    assert_array_equal(x.to_numpy(), values)


def test_copy_from_casts_and_checks_shapes(make):
    source, same, narrower = make(ti.f32, (2, 2)), make(ti.f32, (2, 2)), make(ti.i8, (2, 2))
    source.from_numpy(np.array([[1.5, -2.5], [3, 4]]))
    for target in (source, same, narrower):
        target.copy_from(source)
    assert same.to_numpy().tolist() == [[1.5, -2.5], [3, 4]]
    assert narrower.to_numpy().tolist() == [[1, -2], [3, 4]]
    with pytest.raises(ValueError, match="shape"):
        same.copy_from(make(ti.f32, 4))


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        (-1, ti.TaichiRuntimeError),
        ((1,) * 13, ti.TaichiRuntimeError),
        (2**50, MemoryError),
        ((2**40, 2**40), MemoryError),
        (2**70, MemoryError),
    ],
)
def test_impossible_shapes_are_refused(make, shape, error):
    with pytest.raises(error):
        make(ti.f32, shape)
    assert make(ti.f32, 1)[0] == 0


def test_an_ndarray_may_be_empty_and_a_field_may_not():
    empty = ti.ndarray(ti.f32, (0, 3))
    empty.fill(1)
    assert empty.to_numpy().shape == (0, 3)
    with pytest.raises(ti.TaichiRuntimeError, match="positive"):
        ti.field(ti.f32, (0, 3))


def test_a_deep_copy_of_an_ndarray_has_its_own_memory():
    a = ti.Vector.ndarray(2, ti.i32, 2)
    a.fill(3)
    b = copy.deepcopy(a)
    a.fill(4)
    assert b.to_numpy().tolist() == [[3, 3], [3, 3]]


def test_host_access_inside_a_kernel_is_refused():
    x = ti.field(ti.i32, 1)
    x[0] = 1

    def plain_python():
        return x.to_numpy()[0]

    @ti.kernel
    def read() -> ti.i32:
        return plain_python()

    with pytest.raises(ti.TaichiSyntaxError, match="inside a @ti.kernel"):
        read()


def test_memory_is_freed_with_the_last_reference(make):
    def resident_pages():
        with open("/proc/self/statm") as statistics:
            return int(statistics.read().split()[1])

    gc.disable()
    try:
        start = resident_pages()
        for _ in range(16):
            make(ti.types.vector(4, ti.f32), 2**20).fill(1)  # 4096 pages
        assert resident_pages() - start < 4 * 4096
    finally:
        gc.enable()
