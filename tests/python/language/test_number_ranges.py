"""A number from Python arrives as it is, or raises and changes nothing."""

import re

import numpy as np
import pytest

import taichi_lite as ti

from .test_arguments import identity

integers = pytest.mark.parametrize(
    "dtype", [ti.i8, ti.i16, ti.i32, ti.i64, ti.u8, ti.u16, ti.u32, ti.u64], ids=str
)


def limits(dtype):
    info = np.iinfo(dtype.numpy)
    return [int(info.min), int(info.max)]


def beyond(dtype):
    lowest, highest = limits(dtype)
    return [lowest - 1, highest + 1]


def out_of_range(number, error=OverflowError):
    return pytest.raises(error, match=rf"cannot store {re.escape(str(number))} as")


@integers
def test_an_argument_takes_the_whole_range_of_its_type_and_no_more(dtype):
    @ti.kernel
    def pick(
        a: dtype, v: ti.types.vector(8, dtype), s: ti.types.struct(m=ti.types.matrix(1, 2, dtype))
    ) -> ti.types.vector(3, dtype):
        return [a, v[7], s.m[0, 1]]

    def call(a=0, v=0, s=0, kind=list):
        return pick(a, kind([1] * 7 + [v]), {"m": [[0, s]]}).to_list()

    for number in limits(dtype):
        assert call(number, number, number, ti.Vector) == [number] * 3
    for number in beyond(dtype):
        forms = [{"a": number}, {"a": np.array(number)[()]}, {"s": number}, {"v": number}]
        for given in [*forms, {"v": number, "kind": ti.Vector}]:
            with out_of_range(number, ti.TaichiRuntimeTypeError):
                call(**given)


def test_an_array_that_stands_for_a_vector_is_checked():
    same = identity(ti.math.ivec2)
    for given in (np.array([1, 2**31]), np.array([1, 2**31], np.uint32)):
        with out_of_range(2**31, ti.TaichiRuntimeTypeError):
            same(given)


def test_a_default_is_checked_in_a_saved_kernel_too(tmp_path):
    @ti.kernel
    def same(n: ti.u8 = 256) -> ti.i32:
        return n

    module = ti.aot.Module()
    module.add_kernel(same)
    module.save(tmp_path)
    for kernel in (same, ti.aot.load(tmp_path).same):
        assert kernel(255) == 255
        with out_of_range(256, ti.TaichiRuntimeTypeError):
            kernel()


@integers
@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_an_element_takes_the_whole_range_of_its_type_and_no_more(dtype, make):
    x, v = make(dtype, 2), make(ti.types.vector(2, dtype), 2)
    ways = [
        (x, x.fill),
        (x, lambda n: x.__setitem__(1, n)),
        (v, lambda n: v.fill([3, n])),
        (v, lambda n: v.__setitem__(1, ti.Vector([3, n]))),
        (v, lambda n: v[1].__setitem__(1, n)),
        (v, lambda n: setattr(v[1], "xy", [3, n])),
    ]
    for grid, write in ways:
        for number in limits(dtype):
            write(number)
            assert grid.to_numpy().ravel().tolist()[-1] == number
        grid.fill(7)
        for number in beyond(dtype):
            with out_of_range(number):
                write(number)
        assert (grid.to_numpy() == 7).all()


@pytest.mark.parametrize("number", [256.0, -1.0, np.nan, np.inf])
def test_a_float_is_truncated_to_an_integer_if_that_is_in_range(number):
    x = ti.field(ti.u8, 2)
    x[0], x[1] = 255.9, -0.9
    assert x.to_numpy().tolist() == [255, 0]
    x.from_numpy(np.array([-0.9, 255.9]))
    for write in (x.fill, lambda n: x.from_numpy(np.array([1, n]))):
        with out_of_range(number):
            write(number)
    assert x.to_numpy().tolist() == [0, 255]


def test_an_integer_does_not_round_to_infinity():
    x = ti.field(ti.f16, 1)
    x.fill(65_519)
    for write in (x.fill, lambda n: x.from_numpy(np.array([n]))):
        with out_of_range(65_520):
            write(65_520)
    assert x[0] == 65_504


def test_a_u1_takes_the_truth_of_any_number():
    x = ti.field(ti.u1, 3)
    x.from_numpy(np.array([256, 0, -1]))
    assert x.to_numpy().tolist() == [True, False, True]
    x[0], x[1] = 0, 2**70
    assert x.to_numpy().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("dtype", "source", "number"),
    [
        (ti.i32, "i8", 2**31),
        (ti.i32, ">i8", -(2**31) - 1),
        (ti.i32, "u4", 2**31),
        (ti.u64, "i1", -1),
        (ti.i64, "f8", 2.0**63),
        (ti.i32, "f4", 2.0**31),
    ],
)
def test_a_copy_finds_one_value_out_of_range_among_many(dtype, source, number):
    x = ti.field(dtype, (300, 500))
    values = (np.arange(150_000) % 100).astype(source).reshape(500, 300).T
    x.from_numpy(values)
    want = values.copy()
    values[...] = 1
    values[-1, -1] = number
    with out_of_range(number):
        x.from_numpy(values)
    np.testing.assert_array_equal(x.to_numpy(), want)


@integers
@pytest.mark.parametrize("source", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_a_copy_between_integer_types_takes_exactly_what_fits(dtype, source):
    x, info = ti.field(dtype, 1), np.iinfo(source)
    lowest, highest = limits(dtype)
    for number in (lowest, highest, *beyond(dtype), info.min, info.max, -1, 0):
        if not info.min <= number <= info.max:
            continue
        if lowest <= number <= highest:
            x.from_numpy(np.array([number], source))
            assert x[0] == number
        else:
            with out_of_range(number):
                x.from_numpy(np.array([number], source))


def test_no_member_of_a_struct_field_changes_if_one_cannot():
    small = ti.Struct.field({"a": ti.i32, "b": ti.u8}, shape=1)
    large = ti.Struct.field({"a": ti.i64, "b": ti.i64}, shape=1)
    large.fill(256)
    for write in [
        lambda: small.fill(256),
        lambda: small.fill(large[0]),
        lambda: small.__setitem__(0, {"a": 1, "b": 256}),
        lambda: setattr(small[0], "b", 256),
        lambda: small.from_numpy(large.to_numpy()),
        lambda: small.copy_from(large),
    ]:
        with out_of_range(256):
            write()
    assert small[0].to_dict() == {"a": 0, "b": 0}


def test_typed_values_in_python_are_checked_and_casts_wrap():
    pair, v = ti.types.struct(a=ti.u8, b=ti.f32), ti.types.vector(2, ti.u8)(1, 2)
    for make in [
        lambda: pair(300, 0),
        lambda: setattr(pair(), "a", 300),
        lambda: ti.types.vector(2, ti.u8)(1, 300),
        lambda: ti.Vector([1, 300], ti.u8),
        lambda: v.fill([5, 300]),
    ]:
        with out_of_range(300):
            make()
    assert v.to_list() == [1, 2]
    assert ti.u8(300) == ti.cast(300, ti.u8) == ti.Vector([300]).cast(ti.u8)[0] == 44


def test_the_cast_function_wraps_a_vector_in_python():
    assert ti.cast([300, -1], ti.u8).to_list() == [44, 255]


def test_a_vector_in_python_keeps_every_bit_of_an_integer():
    odd = 2**63 + 1
    x = ti.Vector.field(2, ti.u64, 1)
    for other in (1, 1.0):
        x[0] = ti.Vector([odd, other])
        assert x[0].to_list() == [odd, 1]
    x.from_numpy([[odd, 2]])
    x[0] += 2
    assert x[0].to_list() == [odd + 2, 4]
    assert ti.Matrix([[odd, -1], ti.Vector([0.5, 1])])[0, 0] == odd
    assert identity(ti.types.vector(2, ti.f64))(ti.Vector([odd, 0.5])).to_list() == [2.0**63, 0.5]


def test_integer_vectors_compute_as_python_does():
    v = ti.Vector([2**62, 3])
    assert (v * 4 - 1).to_list() == [2**64 - 1, 11]
    assert (-(v << 8)).to_list() == [-(2**70), -768]
    assert v.dot(v) == v @ v == v.norm_sqr() == 2**124 + 9
    assert ti.max(v * 2 + 1, 0).to_list() == [2**63 + 1, 7]
    assert (v * 4 // 4).to_numpy().dtype == np.int64
    with pytest.warns(RuntimeWarning):
        assert (v / 0).to_list() == [np.inf] * 2


def test_a_struct_rounds_a_large_integer_once():
    x = ti.Struct.field({"a": ti.f32}, shape=())
    x[None] = {"a": 2**60 + 2**36 + 1}
    assert x[None].a == 2**60 + 2**37


def test_a_python_float_reaches_an_f64_with_all_its_bits():
    pair = ti.types.vector(2, ti.f64)
    record = ti.types.struct(a=ti.f64, v=pair)
    x, same = record.field(shape=()), identity(record)
    changed = ti.Vector([0.0, 0.0])
    changed.xy = 0.1
    vectors = [[0.1, 0.1], ti.Vector([0.1, 0.1]), pair(0.1), changed, ti.Vector([1, 1]) * 0.1]
    for v in [*vectors, ti.Matrix([[0.1, 0.1], [0, 0]])[0, :]]:
        for given in (ti.Struct(a=0.1, v=v), record(0.1, v), {"a": 0.1, "v": v}):
            x.fill(0)
            x[None] = given
            assert x[None].to_dict() == same(given).to_dict() == {"a": 0.1, "v": [0.1, 0.1]}
    x.fill(0.2)
    x[None].v.y = 0.3
    assert x[None].to_dict() == {"a": 0.2, "v": [0.2, 0.3]}
