"""What NVIDIA's assembler gets wrong, unless the PTX avoids it.

Only a real GPU shows the wrong values, so each test also looks for the instruction at fault.
"""

import re

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = [pytest.mark.backend("cuda"), pytest.mark.init(fast_math=False)]

AT_FAULT = [
    r"^\s*neg\.s\d+",
    r"^\s*abs\.s16",
    r"mul\.hi\.u32\s+(%\w+),[^}]*cvt\.u64\.u32\s+%\w+, \1;",
    r"selp\.f32.*0f80000000",
    r"^\s*(setp\.\w+|min|max)\.f32.*0f[89A-F]",
    r"^\s*min\.f\d+.*(0f3F800000|0d3FF0000000000000)",
]


def check(formula, inputs, expected):
    """Applies the formula to each column of the inputs."""

    @ti.kernel
    def apply(out: ti.types.ndarray(), a: ti.types.ndarray()):
        for i in out:
            out[i] = formula(a[0, i], a[1, i], a[2, i])

    out = np.zeros_like(expected)
    apply(out, inputs)
    assert out.tobytes() == expected.tobytes()
    ptx = ti.inspect(apply, out, inputs).assembly
    assert [form for form in AT_FAULT if re.search(form, ptx, re.MULTILINE)] == []


def samples(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, -100, -8, -1, 0, 1, 8, 104, limits.max], dtype)
    return np.stack(np.meshgrid(values, values, values)).reshape(3, -1)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("name", ["min", "max"])
def test_an_extreme_of_negated_integers_keeps_every_minus_sign(name, dtype):
    a, b, c = inputs = samples(dtype)
    extreme = getattr(ti, name)
    expected = getattr(np, name)([-a, -b, c], axis=0)
    check(lambda a, b, c: extreme(extreme(-a, -b), c), inputs, expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
@pytest.mark.parametrize("function", [lambda a: -a, abs], ids=["negation", "magnitude"])
def test_the_least_integer_stays_negative_when_it_is_widened(function, dtype):
    inputs = samples(dtype)
    check(lambda a, *_: ti.cast(function(a), ti.i64), inputs, function(inputs[0]).astype(np.int64))


def test_a_product_with_a_negative_power_of_two_wraps_before_its_shift():
    inputs = samples("int16")
    check(lambda a, *_: (a * ti.i16(-4096)) >> 1, inputs, (inputs[0] * np.int16(-4096)) >> 1)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_negated_magnitude_may_be_zero(dtype):
    inputs = samples(dtype)
    check(lambda a, *_: ti.max(-abs(a), -1), inputs, np.maximum(-np.abs(inputs[0]), -1))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_negated_truth_value_is_minus_one_or_minus_zero(dtype):
    a, b, _ = inputs = samples("int32")
    check(lambda a, b, _: -ti.cast(a > b, getattr(ti, dtype)), inputs, -(a > b).astype(dtype))


def test_a_wide_difference_from_a_narrow_quotient_keeps_its_carry():
    a, b, _ = inputs = samples("int32").astype(np.uint8).astype(np.uint32)
    expected = a.astype(np.int64) // 10 - b
    check(lambda a, b, _: ti.cast((a & 255) // 10, ti.i64) - b, inputs, expected)


FLOATS = np.tile(np.array([np.nan, -np.inf, -3, 0.5, 1, 3], np.float32), (3, 1))


def test_the_magnitude_of_a_nan_is_not_above_a_negative_number():
    check(lambda a, *_: ti.cast(abs(a) >= -2.0, ti.i32), FLOATS, np.int32([0, 1, 1, 1, 1, 1]))
    check(lambda a, *_: ti.max(abs(a), -2.0), FLOATS, np.fmax(np.abs(FLOATS[0]), -2))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 2)])
def test_a_clamp_takes_its_first_limit_for_a_nan(low, high, dtype):
    inputs = FLOATS.astype(dtype)
    x = inputs[0]
    check(lambda a, *_: ti.max(ti.min(a, high), low), inputs, np.fmax(np.fmin(x, high), low))
    check(lambda a, *_: ti.min(ti.max(a, low), high), inputs, np.fmin(np.fmax(x, low), high))
