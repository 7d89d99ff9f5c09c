"""Values and arrays on their way into a kernel, and results on their way out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

VEC2, MAT23 = ti.types.vector(2, ti.i32), ti.types.matrix(2, 3, ti.f32)


def identity(value_type):
    @ti.kernel
    def same(x: value_type) -> value_type:
        return x

    return same


def labeller():
    @ti.kernel
    def label(a: ti.types.ndarray(ndim=2)):
        for i, j in a:
            a[i, j] += 10 * i + j

    return label


@pytest.mark.parametrize(
    ("dtype", "given", "want"),
    [
        (ti.u1, [True, 0, 256, np.True_], [1, 0, 1, 1]),
        (ti.i8, [-128, 127, np.int64(5)], [-128, 127, 5]),
        (ti.u32, [2**32 - 1, True], [2**32 - 1, 1]),
        (ti.i64, [-(2**63), 2**63 - 1], [-(2**63), 2**63 - 1]),
        (ti.u64, [2**64 - 1, np.uint64(2**63)], [2**64 - 1, 2**63]),
        (ti.f16, [0.1, 1e6, 3], [float(np.float16(0.1)), np.inf, 3]),
        (ti.bf16, [1 + 2**-7, 257], [1 + 2**-7, 256]),
        (ti.f64, [0.1, 2**80, np.float32(0.5)], [0.1, 2.0**80, 0.5]),
    ],
    ids=lambda value: str(value) if not isinstance(value, list) else "",
)
def test_scalars_round_trip(dtype, given, want):
    assert list(map(identity(dtype), given)) == want


def test_vectors_and_matrices_come_in_many_forms():
    field = ti.field(VEC2, ())
    field[None] = [1, -2]
    same = identity(VEC2)
    for given in ([1, -2], (1, -2), ti.Vector([1, -2]), np.array([-2, 1], "i1")[::-1], field[None]):
        assert same(given).to_list() == [1, -2]
    rows = [[1, 2, 3], [4, 5, 6.5]]
    same = identity(MAT23)
    for given in (rows, ti.Matrix(rows), np.asfortranarray(rows), list(map(ti.Vector, rows))):
        assert same(given).to_list() == rows


@pytest.mark.parametrize(
    ("value_type", "given"),
    [
        (ti.i32, 1.0),
        (ti.i64, 2**64),
        (ti.f32, "1"),
        (ti.f32, 1j),
        (ti.f32, None),
        (ti.f32, np.ones(1)),
        (VEC2, 1),
        (VEC2, [1, 2, 3]),
        (VEC2, ti.Vector([0.5, 1])),
        (MAT23, np.ones((3, 2))),
    ],
)
def test_a_wrong_value_is_named_with_what_was_expected(value_type, given):
    with pytest.raises(ti.TaichiRuntimeTypeError) as caught:
        identity(value_type)(given)
    assert f"argument 'x' of same() must be {value_type}, got" in str(caught.value)


def test_several_results():
    @ti.kernel
    def split(x: ti.f32) -> tuple[ti.i8, VEC2, ti.f32]:
        return -1, ti.Vector([2, 3]), x

    first, second, third = split(0.5)
    assert (first, second.to_list(), third) == (-1, [2, 3], 0.5)


def test_keywords_and_defaults():
    @ti.kernel
    def digits(a: ti.i32, b: ti.i32 = 2, *, c: ti.template() = 3) -> ti.i32:
        return 100 * a + 10 * b + c

    assert [digits(1), digits(1, c=5), digits(c=4, b=5, a=6)] == [123, 125, 654]
    for args, kwargs, text in [
        ((), {"b": 1}, "missing the argument 'a'"),
        ((1, 2, 3, 4), {}, "takes 3 arguments but got 4"),
        ((1,), {"a": 1}, "two values for 'a'"),
        ((1,), {"d": 1}, "no parameter 'd'"),
    ]:
        with pytest.raises(ti.TaichiSyntaxError, match=text):
            digits(*args, **kwargs)


def test_an_argument_larger_than_the_launchers_buffer():
    big = ti.types.vector(3000, ti.i32)

    @ti.kernel
    def ends(v: big, after: ti.i32) -> ti.i32:
        return v[1] + v[2999] + after

    assert ends(list(range(3000)), 7) == 3007


def test_annotations_may_be_text():
    local_type = ti.i8

    @ti.kernel
    def double(x: "local_type") -> "ti.i32":
        return x + x

    assert double(100) == -56


def test_bad_declarations_are_refused():
    def unannotated(x): ...
    def variadic(*x: ti.i32): ...
    def unknown(x: str): ...
    def incomplete(x: ti.types.vector(2)): ...

    for function in (unannotated, variadic, unknown, incomplete):
        with pytest.raises(ti.TaichiSyntaxError, match=function.__name__):
            ti.kernel(function)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, 1::3],
        lambda a: a[2:3, ::-1],
        lambda a: a[:0],
        lambda a: a[:, :0],
    ],
)
def test_views_are_written_in_place(view):
    got, want = np.full((5, 37), 100, np.int32), np.full((5, 37), 100, np.int32)
    labeller()(view(got))
    rows, columns = np.indices(view(want).shape)
    view(want)[...] += 10 * rows + columns
    assert_array_equal(got, want)


@pytest.mark.filterwarnings("ignore:.*may lose precision")
def test_one_kernel_serves_each_dtype_and_kind_of_array():
    label = labeller()
    for dtype in (np.uint8, np.float16, np.int64, np.float64):
        a = np.zeros((2, 2), dtype)
        label(a)
        assert a.tolist() == [[0, 1], [10, 11]]
    own = ti.ndarray(ti.i16, (2, 3))
    label(own)
    assert own.to_numpy().tolist() == [[0, 1, 2], [10, 11, 12]]


def test_the_last_axes_of_an_array_make_up_its_elements():
    @ti.kernel
    def corners(a: ti.types.ndarray(MAT23, ndim=1), out: ti.types.ndarray()):
        for i in a:
            out[i] = a[i][1, 2] - a[i][0, 1]

    values = np.arange(24, dtype=np.float32).reshape(4, 3, 2).transpose(0, 2, 1) ** 2
    own = ti.ndarray(MAT23, 4)
    own.from_numpy(values)
    for given in (values, own):
        out = np.zeros(4, np.float32)
        corners(given, out)
        assert_array_equal(out, values[:, 1, 2] - values[:, 0, 1])


def test_overlapping_arguments_keep_program_order():
    @ti.kernel
    def write_then_read(a: ti.types.ndarray(), b: ti.types.ndarray()) -> ti.i32:
        before = b[0]
        a[1] = 5
        return before + b[0]

    base = np.array([0, 1], np.int32)
    assert write_then_read(base.copy(), base[1:]) == 2
    assert write_then_read(base, base[1:]) == 6


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (np.zeros((2, 2), np.float32), "ndim=1, not 2"),
        (np.zeros(2, np.float64), "type f32, got an array of float64"),
        (np.zeros(2, np.complex64), "complex64"),
        (np.zeros(2, object), "object"),
        (np.zeros(2, ">f4"), "byte-swapped"),
        (np.zeros(9, np.uint8)[1:].view(np.float32), "not aligned"),
        (np.zeros(2, "f4,u1")["f0"], "not aligned"),
        (np.broadcast_to(np.float32(0), 2), "read-only"),
        ([0.0, 0.0], "must be a ti.ndarray"),
    ],
)
def test_an_unusable_array_is_refused(given, text):
    @ti.kernel
    def write(target: ti.types.ndarray(ti.f32, ndim=1)):
        target[0] = 1

    good = np.zeros(2, np.float32)
    write(good)
    with pytest.raises(ti.TaichiRuntimeTypeError, match=f"'target' of write.*{text}"):
        write(given)
    assert good[0] == 1


def test_a_read_only_array_may_be_read():
    @ti.kernel
    def total(a: ti.types.ndarray()) -> ti.i32:
        result = 0
        for i in a:
            result += a[i]
        return result

    assert total(np.broadcast_to(np.int32(3), 50)) == 150
    assert total(np.zeros(0, np.int32)) == 0


def test_an_extent_past_2_31_gets_its_own_specialisation():
    @ti.kernel
    def length(a: ti.types.ndarray()) -> ti.i64:
        return a.shape[0]

    for extent in (5, 2**31, 2**33 + 1, 7):
        assert length(np.broadcast_to(np.uint8(0), extent)) == extent


def test_fields_and_arrays_are_not_confused():
    @ti.kernel
    def as_template(x: ti.template()):
        pass

    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"ti\.template\(\)"):
        labeller()(ti.field(ti.i32, (2, 2)))
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"ti\.types\.ndarray\(\)"):
        as_template(ti.ndarray(ti.i32, 2))


def test_a_kernel_compares_the_shape_of_an_array_s_elements_with_a_list():
    @ti.kernel
    def holds_pairs(x: ti.types.ndarray()) -> ti.i32:
        return ti.static(x.element_shape() == [2])

    assert [holds_pairs(ti.ndarray(each, 1)) for each in (ti.f32, ti.math.vec2)] == [0, 1]


@pytest.mark.parametrize(
    ("options", "rank"),
    [
        ({"element_dim": 0}, 3),
        ({"element_dim": 1}, 2),
        ({"element_dim": 2, "dtype": ti.f32}, 1),
        ({"element_shape": (4,), "ndim": 2}, 2),
        ({"element_shape": [2, 4], "element_dim": 2}, 1),
    ],
)
def test_the_axes_of_an_element_may_be_given_apart_from_its_type(options, rank):
    @ti.kernel
    def count_axes(x: ti.types.ndarray(**options)) -> int:
        return len(x.shape)

    assert count_axes(np.zeros((3, 2, 4), np.float32)) == rank
    if rank < 3:
        with pytest.raises(ValueError, match="argument 'x'"):
            count_axes(ti.ndarray(ti.f32, (3, 2)))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"element_dim": 3}, "0, 1 or 2 axes, not 3"),
        ({"element_dim": 2, "element_shape": (4,)}, "does not have 2 axes"),
        ({"element_dim": 1, "dtype": VEC2}, "has a shape already"),
    ],
)
def test_axes_that_no_element_has_are_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        ti.types.ndarray(**options)
