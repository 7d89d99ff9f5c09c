"""Every way from a number to a narrow float rounds once, to nearest with ties to even."""

import numpy as np
import pytest

import taichi_lite as ti

SIGNIFICANT_BITS = {ti.bf16: 8, ti.f32: 24, ti.f64: 53}

floats = pytest.mark.parametrize("dtype", SIGNIFICANT_BITS, ids=str)
integers = pytest.mark.parametrize("source", [np.int64, np.uint64])


def around_ties(dtype, exponents):
    """Integers on and beside two ties above each power of two, and the floats nearest to them."""
    pairs = []
    for exponent in (each for each in exponents if each > SIGNIFICANT_BITS[dtype]):
        power, step = 2**exponent, 2 ** (exponent + 1 - SIGNIFICANT_BITS[dtype])
        for halves, nearest in [(1, [0, 0, 1]), (3, [1, 2, 2])]:
            tie = power + halves * step // 2
            pairs += [(tie + k - 1, power + steps * step) for k, steps in enumerate(nearest)]
    return pairs


def cases(dtype, source):
    pairs = around_ties(dtype, [9, 25, 52, 53, 54, 62])
    if source is np.uint64:
        pairs += around_ties(dtype, [63])
    else:
        pairs += [(-given, -want) for given, want in pairs]
    limits = np.iinfo(source)
    pairs += [(0, 0), (1, 1), (limits.min, limits.min), (limits.max, limits.max + 1)]
    return [given for given, _ in pairs], [float(want) for _, want in pairs]


@floats
@integers
def test_a_cast_at_run_time(schedule, dtype, source):
    @ti.kernel
    def convert(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[i] = ti.cast(a[i], dtype)

    given, want = cases(dtype, source)
    out = np.zeros(len(given))
    convert(np.array(given, source), out)
    assert out.tolist() == want


@floats
@integers
def test_a_cast_of_a_constant(dtype, source):
    given, want = cases(dtype, source)
    literal = ti.i64 if source is np.int64 else ti.u64

    @ti.kernel
    def convert(out: ti.types.ndarray()):
        for i, number in ti.static(enumerate(given)):
            out[i] = ti.cast(literal(number), dtype)

    out = np.zeros(len(given))
    convert(out)
    assert out.tolist() == want


@floats
@integers
def test_an_array_copied_into_a_field(dtype, source):
    given, want = cases(dtype, source)
    x = ti.field(dtype, len(given))
    x.from_numpy(np.array(given, source))
    assert x.to_numpy().tolist() == want


@floats
@integers
def test_an_array_passed_as_a_vector(dtype, source):
    @ti.kernel
    def first(v: ti.types.vector(2, dtype)) -> ti.f64:
        return v[0]

    given, want = cases(dtype, source)
    assert [first(np.array([number, 0], source)) for number in given] == want


@floats
def test_a_python_integer_of_any_size(dtype):
    @ti.kernel
    def same(number: dtype) -> ti.f64:
        return number

    x = ti.field(dtype, ())
    for size, nearest in around_ties(dtype, [9, 25, 53, 54, 63, 64, 100]):
        for given, want in [(size, nearest), (-size, -nearest)]:
            x[None] = given
            assert x[None] == same(given) == dtype(given) == ti.cast(given, dtype) == want


def test_bf16_rounds_a_float_on_the_host():
    assert ti.bf16(1 + 2**-8) == ti.cast(np.float32(1 + 2**-8), ti.bf16) == 1
    assert ti.bf16(1 + 2**-8 + 2**-40) == 1 + 2**-7
    assert ti.bf16(3.4e38) == np.inf
    given, want = [257, 0.1], [256, 205 / 2048]
    assert ti.types.vector(2, ti.bf16)(given).to_list() == want
    assert ti.Vector(given, ti.bf16).to_list() == ti.Vector(given).cast(ti.bf16).to_list() == want
    assert ti.cast([given, given], ti.bf16).to_list() == [want, want]
    x = ti.field(ti.f64, 2)
    x.from_numpy(np.array(given))
    assert x.to_numpy(ti.bf16).tolist() == want


def test_an_integer_beyond_every_float_is_refused():
    with pytest.raises(OverflowError, match="too large for a float"):
        ti.f32(10**400)
