"""Elementwise operators and functions against NumPy."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti


def apply(function, *arrays, dtype=None):
    """Runs a Python function of run-time scalars over arrays."""
    first, second = arrays[0], arrays[-1]
    out = np.zeros(len(first), dtype or first.dtype)

    @ti.kernel
    def run(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in out:
            out[i] = ti.cast(function(*[a[i], b[i]][: len(arrays)]), out.dtype)

    run(first, second, out)
    return out


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_integer_operators_wrap_and_floor(dtype):
    limits = np.iinfo(dtype)
    signed = [-7, -1] if limits.min else []
    a, b = pairs([limits.min, *signed, 0, 1, 3, 100, limits.max], dtype)
    names = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "gt", "ne"]
    functions = [getattr(operator, name) for name in names]
    out = np.zeros((len(a), len(names)), dtype)

    @ti.kernel
    def run(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            for k, function in ti.static(enumerate(functions)):
                out[i, k] = function(a[i], b[i])

    run(a, b, out)
    with np.errstate(all="ignore"):
        assert_array_equal(out.T, [function(a, b).astype(dtype) for function in functions])


def test_raw_division_rounds_toward_zero():
    a, b = pairs([-7, -2, 3, 9], np.int32)
    assert_array_equal(apply(ti.raw_div, a, b), np.trunc(a / b))
    assert_array_equal(apply(ti.raw_mod, a, b), np.fmod(a, b))
    assert (ti.raw_div(-7, 2), ti.raw_mod(-7, 2), ti.raw_div(5, 2.0)) == (-3, -1, 2.5)


def test_float_floor_division_and_modulo_follow_python():
    a, b = pairs([-7.5, -2, 0.25, 3], np.float32)
    assert_array_equal(apply(operator.floordiv, a, b), a // b)
    assert_array_equal(apply(operator.mod, a, b), a % b)


def test_bit_shr_is_logical():
    a, by = np.array([-128, -1, 64], np.int8), np.array([1, 7, 2], np.int32)
    assert apply(ti.bit_shr, a, by).tolist() == [64, 1, 16]
    assert apply(operator.rshift, a, by).tolist() == [-64, -1, 16]


def test_integer_exponents():
    base, exponent = pairs([-3, -1, 1, 2, 0, 5], np.int32)
    want = [
        int(int(b) ** int(e)) if b or e >= 0 else 0 for b, e in zip(base, exponent, strict=True)
    ]
    assert apply(operator.pow, base, exponent).tolist() == want
    real = base.astype(np.float64) + 0.5
    assert_allclose(apply(operator.pow, real, exponent), real**exponent, rtol=1e-14)
    assert_allclose(
        apply(lambda x: x**-3 + x**0 + x**11, real), real**-3 + 1 + real**11, rtol=1e-14
    )


@pytest.mark.parametrize("exponent", [0.0, 0.5, 2.0, 3.0, -1.5])
def test_constant_float_exponents_keep_the_special_values(exponent):
    x = np.array([-np.inf, -2, -0.0, 0.0, 2.25, np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        want = np.power(x.astype(np.float64), np.full(len(x), exponent))
    assert_allclose(apply(lambda v: v**exponent, x), want, rtol=1e-6)


def test_rounding():
    x = np.array([-2.5, -0.4, 0.5, 1.5, 2.5, 7.1], np.float32)
    assert apply(ti.round, x).tolist() == [-3, 0, 1, 2, 3, 7]
    assert_array_equal(apply(ti.floor, x), np.floor(x))
    assert_array_equal(apply(lambda v: ti.ceil(v, int), x, dtype=np.int32), np.ceil(x))


def test_a_number_beats_nan_in_min_and_max():
    a, b = pairs([np.nan, -np.inf, -1, 2], np.float32)
    assert_array_equal(apply(ti.min, a, b), np.fmin(a, b))
    assert_array_equal(apply(lambda x, y: ti.max(x, y, y), a, b), np.fmax(a, b))
    assert ti.max(np.nan, 1) == 1


def test_bit_cast_and_bit_counts():
    x = np.array([1.0, -2.5], np.float32)
    bits = apply(lambda v: ti.bit_cast(v, ti.u32), x, dtype=np.uint32)
    assert_array_equal(bits, x.view(np.uint32))
    n = np.array([0, 1, -1, 40], np.int32)
    assert apply(ti.math.popcnt, n).tolist() == [0, 1, 32, 2]
    assert apply(ti.math.clz, n).tolist() == [32, 31, 0, 26]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frexp(dtype):
    limits = np.finfo(dtype)
    x = np.array([0, -3, 0.1, limits.max, limits.smallest_subnormal * 3, np.inf], dtype)
    fraction, exponent = np.frexp(x)
    assert_array_equal(apply(lambda v: ti.frexp(v)[0], x), fraction)
    assert_array_equal(apply(lambda v: ti.frexp(v)[1], x, dtype=np.int32), exponent)


def test_exchange_and_compare_and_swap():
    @ti.kernel
    def swap(a: ti.types.ndarray(), old: ti.types.ndarray()):
        for i in a:
            old[i, 0] = ti.atomic_cas(a[i], 2.0, 20.0)
            old[i, 1] = ti.atomic_exchange(a[i], -1.0)

    a, old = np.array([1, 2, 3], np.float32), np.zeros((3, 2), np.float32)
    swap(a, old)
    assert old.tolist() == [[1, 1], [2, 20], [3, 3]]
    assert a.tolist() == [-1, -1, -1]


def test_atomics_on_booleans_are_logical():
    @ti.kernel
    def summarise(flags: ti.types.ndarray()) -> ti.types.vector(2, ti.i32):
        some, every = False, True
        for i in flags:
            some += flags[i] != 0
            ti.atomic_min(every, flags[i] != 0)
        return [some, every]

    assert summarise(np.array([1, 0, 1], np.int32)).to_list() == [1, 0]
    assert summarise(np.array([1, 1], np.int32)).to_list() == [1, 1]


@pytest.mark.init(debug=True)
def test_debug_mode_reports_undefined_integer_arithmetic():
    a, zero = np.array([4], np.int32), np.array([0], np.int32)
    with pytest.raises(ti.TaichiAssertionError, match="division by zero"):
        apply(operator.mod, a, zero)
    with pytest.raises(ti.TaichiAssertionError, match="negative power -4"):
        apply(operator.pow, a, -a)


@pytest.mark.init(fast_math=False)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_choice_between_zeros_keeps_the_chosen_sign(schedule, dtype, zero):
    @ti.kernel
    def run(x: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in x:
            limit = ti.cast(zero, x.dtype)
            out[0, i] = x[i] if x[i] < limit else limit
            out[1, i] = limit if x[i] > limit else x[i]
        for i in x:
            limit = ti.cast(zero, x.dtype)
            out[2, i] = limit if x[i] < limit else x[i]
            out[3, i] = x[i] if x[i] > limit else limit

    x = np.array([0.0, -0.0, 1, -1] * 9, dtype)
    out = np.ones((4, len(x)), dtype)
    run(x, out)
    below, above, limit = x < zero, x > zero, dtype(zero)
    choices = [(below, x, limit), (above, limit, x), (below, limit, x), (above, x, limit)]
    assert out.tobytes() == np.array([np.where(*choice) for choice in choices]).tobytes()


@pytest.mark.parametrize("half", [ti.f16, ti.bf16])
def test_a_comparison_casts_to_a_half(half):
    flags = apply(lambda x: ti.cast(x > 0, half), np.array([-2, 0, 3], np.float32))
    assert flags.tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint16])
@pytest.mark.parametrize("shift", [1, 16, 17, 20, 31, 32, 40, 63])
@pytest.mark.parametrize("serial", [False, True])
def test_wide_product_of_narrow_factors_keeps_its_high_bits(dtype, shift, serial):
    @ti.kernel
    def high_bits(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        ti.loop_config(serialize=serial)
        for i in range(a.shape[0]):
            out[i] = ti.i16(ti.i64(a[i]) * ti.i64(b[i]) >> shift)

    a, b = np.random.default_rng(0).integers(0, 1 << 16, (2, 301)).astype(dtype)
    out = np.zeros(301, np.int16)
    high_bits(a, b, out)
    assert_array_equal(out, (a.astype(np.int64) * b >> shift).astype(np.int16))


@pytest.mark.parametrize("divisor", [2, -2])
@pytest.mark.parametrize("lanes", [2, 4, 32])
def test_wide_product_of_narrow_factors_is_halved(init, divisor, lanes):
    init(cpu_lanes=lanes)

    @ti.kernel
    def scale(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[i] = ti.raw_div(a[i] * ti.i64(3), ti.i64(divisor))

    a = np.arange(-128, 128, dtype=np.int8)
    out = np.zeros(256, np.int64)
    scale(a, out)
    assert_array_equal(out, np.trunc(a * 3.0 / divisor))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
@pytest.mark.parametrize("target", ["x86-64", "x86-64-v2", "native"])
@pytest.mark.parametrize("lanes", [1, 4, 16])
@pytest.mark.parametrize("form", ["choice", "extremes", "widened"])
def test_distance_of_unsigned_values_in_a_known_order(init, dtype, target, lanes, form):
    init(cpu_target=target, cpu_lanes=lanes)
    top = 8 * np.dtype(dtype).itemsize - 2

    @ti.kernel
    def distance(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            high = a[i] | ti.cast(ti.u64(3) << top, a.dtype)
            low = b[i] & ti.cast(7, a.dtype)
            if ti.static(form == "choice"):
                out[i] = ti.select(high > low, high - low, low - high)
            elif ti.static(form == "extremes"):
                out[i] = ti.max(high, low) - ti.min(high, low)
            else:
                out[i] = ti.cast(abs(ti.i64(high) - ti.i64(low)), a.dtype)

    a, b = pairs(range(9), dtype)
    out = np.zeros_like(a)
    distance(a, b, out)
    expected = (a | dtype(3 << top)) - (b & 7)
    assert_array_equal(out, abs(expected.astype(np.int64)) if form == "widened" else expected)
