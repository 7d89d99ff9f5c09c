"""Floating-point instructions against exact fractions, rounded by the definition of each mode."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from single_instruction import apply

# Significant bits and the largest exponent.
FORMATS = {"f16": (11, 15), "bf16": (8, 127), "f32": (24, 127), "f64": (53, 1023)}
MODES = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
INTEGERS = {"s16": np.int16, "u16": np.uint16, "s32": np.int32, "u32": np.uint32}
INTEGERS |= {"s64": np.int64, "u64": np.uint64}
SPECIAL = [0.0, -0.0, 1.5, -2.5, math.inf, -math.inf, math.nan]


def rounded(exact, name, mode="rn"):
    precision, top = FORMATS[name]
    exact = Fraction(exact)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - top) + 1 - precision)
    result = MODES[mode](exact / unit) * unit
    largest = (2**precision - 1) * 2 ** (top + 1 - precision)
    if abs(result) <= largest:
        return float(result)
    overflows = mode in ("rn", "rp" if exact > 0 else "rm")
    return (1 if exact > 0 else -1) * (math.inf if overflows else float(largest))


def encoded(values, name):
    if name == "bf16":
        return (np.array(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return np.array(values, f"float{name[1:]}")


def decoded(array, name):
    return (array.astype(np.uint32) << 16).view(np.float32) if name == "bf16" else array


def samples(name):
    precision, top = FORMATS[name]
    ulp = 2.0 ** (1 - precision)
    values = [1, -1 - ulp, ulp / 2, 1 / 3, -2.5, 3.5, 2049, -0.7, 1 + 2**-8 + 2**-40]
    values += [3 * ulp * 2.0 ** (1 - top), -(2.0 ** (1 - top)), (2 - ulp) * 2.0**top]
    return encoded([rounded(value, name) for value in values], name)


def check(device, code, name, function, *sources, source=None, mode="rn"):
    actual, columns = apply(device, code, encoded([], name).dtype, *sources)
    rows = zip(*(decoded(column, source or name).tolist() for column in columns), strict=True)
    expected = [rounded(function(*map(Fraction, row)), name, mode) for row in rows]
    np.testing.assert_array_equal(decoded(actual, name), expected, err_msg=code)


def assert_same_bits(actual, expected):
    expected = np.array(expected, actual.dtype)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("f16", "rn"), ("bf16", "rn")] + [(name, mode) for name in ("f32", "f64") for mode in MODES],
)
def test_arithmetic_rounds_once(device, name, mode):
    values = samples(name)
    operations = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
    if "16" not in name:
        operations["div"] = operator.truediv
        check(device, f"rcp.{mode}.{name} d, a", name, lambda a: 1 / a, values, mode=mode)

        def root(a):
            return Fraction(math.isqrt(int(a * 4**1200)), 2**1200)

        check(device, f"sqrt.{mode}.{name} d, a", name, root, abs(values), mode=mode)
    for opcode, function in operations.items():
        check(device, f"{opcode}.{mode}.{name} d, a, b", name, function, values, values, mode=mode)
    code = f"fma.{mode}.{name} d, a, b, c"
    check(device, code, name, lambda a, b, c: a * b + c, *[values] * 3, mode=mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("wide", "narrow"), [("f64", "f32"), *((w, n) for w in ("f32", "f64") for n in ("f16", "bf16"))]
)
def test_conversions_between_floats(device, wide, narrow, mode):
    between = encoded(decoded(samples(narrow), narrow)[:-1], wide) * 1.5
    values = np.concatenate([samples(wide), between])
    code = f"cvt.{mode}.{narrow}.{wide} d, a"
    check(device, code, narrow, operator.pos, values, source=wide, mode=mode)
    check(device, f"cvt.{wide}.{narrow} d, a", wide, operator.pos, samples(narrow), source=narrow)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FORMATS)
def test_conversions_with_integers(device, name, mode):
    for integer, dtype in INTEGERS.items():
        limits = np.iinfo(dtype)
        tie = (limits.max + 1) // 512 * 257
        values = np.array([0, 1, 2049, tie, tie + 1, limits.min + 1, limits.max], dtype)
        code = f"cvt.{mode}.{name}.{integer} d, a"
        check(device, code, name, operator.pos, values, source=integer, mode=mode)

        actual, (column,) = apply(
            device, f"cvt.{mode}i.{integer}.{name} d, a", dtype, samples(name)
        )
        wholes = map(MODES[mode], decoded(column, name).tolist())
        assert actual.tolist() == [min(max(whole, limits.min), limits.max) for whole in wholes]
    check(device, f"cvt.{mode}i.{name}.{name} d, a", name, MODES[mode], samples(name))


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("f32", "s32", 0), ("f32", "u64", 2**63), ("f64", "s32", -(2**31)), ("f64", "u16", 2**15)],
)
def test_nan_converts_to_a_fixed_integer(device, source, target, expected):
    code = f"cvt.rzi.{target}.{source} d, a"
    assert apply(device, code, INTEGERS[target], encoded([math.nan], source))[0][0] == expected


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_comparisons_and_nan(device, name):
    values = encoded(SPECIAL, name)

    def compare(relation):
        code = f"setp.{relation}.{name} p, a, b; selp.u32 d, 1, 0, p"
        return apply(device, code, np.uint32, values, values)

    unordered, (a, b) = compare("nan")
    np.testing.assert_array_equal(unordered, np.isnan(a) | np.isnan(b))
    np.testing.assert_array_equal(compare("num")[0], 1 - unordered)
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, relation)(a, b)
        np.testing.assert_array_equal(compare(relation)[0], holds & (1 - unordered))
        np.testing.assert_array_equal(compare(relation + "u")[0], holds | unordered)


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@pytest.mark.parametrize("choose", [min, max])
def test_extremes_skip_nan_and_order_zeros(device, name, choose):
    values = encoded(SPECIAL, name)
    actual, columns = apply(
        device, f"{choose.__name__}.{name} d, a, b", values.dtype, *[values] * 2
    )
    pairs = [[x for x in pair if not math.isnan(x)] for pair in zip(*columns, strict=True)]
    expected = [choose(p, key=lambda x: (x, math.copysign(1, x)), default=math.nan) for p in pairs]
    assert_same_bits(actual, expected)


TINY = 2.0**-140
GLOBAL_ADD = "red.global.add.f32 [row+8], b; ld.global.f32 d, [row+8]"
SHARED_ADD = """.shared .f32 cells[39]; mov.u32 thread, %tid.x; mov.u32 block, cells;
    mad.lo.u32 block, thread, 4, block; st.shared.f32 [block], a;
    red.shared.add.f32 [block], b; ld.shared.f32 d, [block]"""


@pytest.mark.parametrize(
    ("code", "a", "b", "expected"),
    [
        ("add.ftz.f32 d, a, b", -TINY, -TINY, -0.0),
        ("mul.ftz.f32 d, a, b", TINY, 2.0**100, 0.0),
        ("mul.ftz.f32 d, a, b", 2.0**-70, -(2.0**-70), -0.0),
        ("add.sat.f32 d, a, b", 0.75, 0.75, 1.0),
        ("add.sat.f32 d, a, b", math.nan, 0.5, 0.0),
        ("cvt.sat.f32.f32 d, a", -0.5, 0.0, 0.0),
        ("add.rm.f32 d, a, b", 1.0, -1.0, -0.0),
        ("cvt.rzi.f32.f32 d, a", -0.5, 0.0, -0.0),
        ("max.NaN.f32 d, a, b", 1.0, math.nan, math.nan),
        ("copysign.f32 d, a, b", -1.0, 3.0, -3.0),
        ("neg.f32 d, a", 0.0, 0.0, -0.0),
        ("abs.f32 d, a", -0.0, 0.0, 0.0),
        ("rsqrt.approx.f32 d, a", 4.0, 0.0, 0.5),
        ("ex2.approx.f32 d, a", 3.0, 0.0, 8.0),
        ("testp.subnormal.f32 p, a; selp.f32 d, 1.0, 0f40000000, p", TINY, 0.0, 1.0),
        ("testp.finite.f32 p, a; selp.f32 d, 1.0, 0f40000000, p", math.inf, 0.0, 2.0),
        (GLOBAL_ADD, 1.5, 2.0, 3.5),
        (GLOBAL_ADD, TINY, TINY, 0.0),
        (SHARED_ADD, TINY, TINY, 2 * TINY),
    ],
)
def test_special_cases(device, code, a, b, expected):
    actual, _ = apply(device, code, np.float32, encoded([a], "f32"), encoded([b], "f32"))
    assert_same_bits(actual, [expected])


def test_single_precision_returns_the_canonical_nan(device):
    actual, _ = apply(device, "mul.f32 d, a, a", np.uint32, np.array([0xFFC12345], np.uint32))
    assert actual[0] == 0x7FFFFFFF


@pytest.mark.parametrize(
    "code", ["add.f16x2 d, a, b", "red.add.noftz.f16x2 [row+8], b; ld.b32 d, [row+8]"]
)
def test_packed_halves_are_independent(device, code):
    pairs = samples("f16")[:10].view(np.uint32)
    actual, (a, b) = apply(device, code, np.uint32, pairs, pairs)
    assert_same_bits(actual.view(np.float16), a.view(np.float16) + b.view(np.float16))
