import itertools

import mpmath
import numpy as np
import pytest

import math_coefficients
import taichi_lite as ti

from ..support.math_errors import (
    REFERENCES,
    TARGETS,
    UNARY,
    any_bits,
    compiled,
    exact,
    near_multiples_of_half_pi,
    samples,
    spread,
    ulp_errors,
)

on_each_target = pytest.mark.parametrize(
    "target", [pytest.param(name, marks=pytest.mark.init(cpu_target=name)) for name in TARGETS]
)
in_each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])

DIVISIONS = {
    "raw_mod": (ti.raw_mod, np.fmod),
    "%": (lambda x, y: x % y, np.mod),
    "//": (lambda x, y: x // y, np.floor_divide),
}


def edge_values(dtype):
    limits = np.finfo(dtype)
    whole = 2.0**limits.nmant
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 0.5, 1 - limits.epsneg, 1]
    sizes += [1 + limits.eps, 1.5, 2, 3, whole + 1, 2 * whole, limits.max, np.inf, np.nan]
    sizes = np.array(sizes, dtype)
    return np.concatenate([sizes, -sizes])


def edge_operands(dtype, arity):
    grid = np.array(list(itertools.product(edge_values(dtype), repeat=arity)), dtype)
    return [np.ascontiguousarray(column) for column in grid.T]


def assert_within(limit, result, expected, *operands):
    errors = ulp_errors(result, expected)
    worst = errors.argmax()
    at = [operand[worst] for operand in operands]
    assert errors[worst] <= limit, f"{at} gives {result[worst]}, not {expected[worst]}"


def assert_same(result, expected, *operands):
    assert_within(0, result, exact(np.positive, expected), *operands)


@on_each_target
@in_each_precision
@pytest.mark.parametrize("name", REFERENCES)
def test_whole_domain_is_within_four_ulp_and_special_values_are_exact(name, dtype, target):
    function, reference = compiled(getattr(ti.math, name)), REFERENCES[name]
    edges = edge_operands(dtype, 1 if name in UNARY else 2)
    for operands in (samples(name, dtype, 4000), edges):
        assert_within(4, function(*operands), exact(reference, *operands), *operands)

    fixed = np.any([~np.isfinite(x) | (x == 0) for x in edges], axis=0)
    special = [x[fixed] for x in edges]
    assert_same(function(*special), exact(reference, *special).astype(dtype), *special)


@in_each_precision
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_nearest_to_multiples_of_half_pi_match_mpmath(name, dtype):
    angles = near_multiples_of_half_pi(dtype)
    with mpmath.workdps(30):
        expected = [np.longdouble(str(getattr(mpmath, name)(float(x)))) for x in angles]
    assert_within(4, compiled(getattr(ti.math, name))(angles), np.array(expected), angles)


# The result of atan2 is at least an f32.
@pytest.mark.filterwarnings("ignore:assigning f32 to f16")
@pytest.mark.parametrize("name", REFERENCES)
def test_half_precision_is_within_one_ulp(name):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    # A signalling NaN would make the C library's pow(1, NaN) a NaN.
    every = np.where(np.isnan(every), np.float16("nan"), every)
    operands = [every] if name in UNARY else [every, np.random.default_rng(0).permutation(every)]
    result = compiled(getattr(ti.math, name))(*operands)
    assert_within(1, result, exact(REFERENCES[name], *operands), *operands)


@on_each_target
@in_each_precision
@pytest.mark.parametrize("name", DIVISIONS)
def test_remainders_and_floor_division_equal_numpy(name, dtype, target):
    operation, reference = DIVISIONS[name]
    random = np.random.default_rng(0)
    count = 4000
    divisors = spread(random, count, -10, 10).astype(dtype)
    multiples = (divisors * np.round(spread(random, count, 0, 60))).astype(dtype)
    pairs = [
        edge_operands(dtype, 2),
        (any_bits(random, dtype, count), any_bits(random, dtype, count)),
        (spread(random, count, -10, 20).astype(dtype), divisors),
        (multiples, divisors),
        (np.nextafter(multiples, dtype(0)), divisors),
        (multiples, divisors * (1024 * np.finfo(dtype).smallest_subnormal)),
    ]
    x, y = (np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True))
    with np.errstate(all="ignore"):
        assert_same(compiled(operation)(x, y), reference(x, y), x, y)


@on_each_target
@in_each_precision
def test_representable_powers_are_exact(dtype, target):
    cases = [(b, e, b**e) for b in range(-40, 41) for e in range(25) if abs(b**e) <= 2**24]
    cases += [(b * b, 0.5, b) for b in range(2000)]
    cases += [(2, e, 2.0**e) for e in range(-149, 128)]
    x, y, expected = (np.array(column, dtype) for column in zip(*cases, strict=True))
    assert_same(compiled(ti.pow)(x, y), expected, x, y)


@in_each_precision
@pytest.mark.parametrize(
    "exponent", [-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 7.0]
)
def test_constant_exponents_keep_the_bound_and_the_special_values(exponent, dtype):
    x = np.concatenate([edge_values(dtype), any_bits(np.random.default_rng(0), dtype, 20_000)])
    expected = exact(np.power, x, np.full_like(x, exponent))
    assert_within(4, compiled(lambda base: base**exponent)(x), expected, x)


@in_each_precision
def test_sine_and_cosine_of_one_angle_in_different_branches(dtype, schedule):
    @ti.func
    def mixture(angle):
        total = angle * 0
        if angle > 0:
            total = ti.sin(angle)
        return total + ti.cos(angle) + 2 * ti.sin(angle)

    angles = spread(np.random.default_rng(0), 1001, -5, 60).astype(dtype)
    expected = exact(lambda x: np.cos(x) + np.where(x > 0, 3, 2) * np.sin(x), angles)
    tolerance = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(compiled(mixture)(angles), expected, rtol=0, atol=tolerance)


def test_math_in_the_bound_of_a_parallel_loop():
    @ti.kernel
    def count(x: ti.f32) -> ti.i32:
        total = 0
        for _ in range(int(ti.exp(x) % 100)):
            total += 1
        return total

    assert count(5.0) == int(np.exp(5.0) % 100)


def test_generated_coefficients_are_current():
    assert math_coefficients.HEADER.read_text(encoding="utf-8") == math_coefficients.header_text()
