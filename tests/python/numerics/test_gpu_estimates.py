"""Under fast math a GPU uses its estimates, within the stated bounds and with no surprises."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

from ..support.math_errors import any_bits, compiled, exact, samples, ulp_errors
from ..support.quotients import PULLS, QUOTIENTS, apply, operands, terms

pytestmark = pytest.mark.backend("cuda")

Array = ti.types.ndarray()
in_each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@ti.kernel
def elementwise(x: Array, out: Array, formula: ti.template()):
    for i in x:
        out[i] = formula(x[i])


def ptx_of(formula, dtype=np.float32):
    return ti.inspect(elementwise, np.zeros(9, dtype), np.zeros(9, dtype), formula).assembly


def are_same(first, second):
    equal = (first == second) & (np.signbit(first) == np.signbit(second))
    return equal | np.isnan(first) & np.isnan(second)


@pytest.mark.parametrize(
    "formula, instruction",
    [
        (ti.exp, "ex2.approx"),
        (ti.tanh, "ex2.approx"),
        (ti.rsqrt, "rsqrt.approx"),
        (lambda x: x**-0.5, "rsqrt.approx"),
        (lambda x: ti.math.normalize(ti.Vector([x, 1])).x, "rsqrt.approx"),
        (lambda x: x**2.2, "rcp.approx"),
    ],
)
def test_only_fast_math_uses_an_estimate(init, formula, instruction):
    assert instruction in ptx_of(formula)
    assert not re.search(r"(div|rcp|sqrt)\.rn", ptx_of(formula))
    init(fast_math=False)
    assert ".approx" not in ptx_of(formula)


@pytest.mark.parametrize(
    "name, reference, bound", [("exp", np.exp, 4), ("tanh", np.tanh, 4), ("pow", np.power, 1)]
)
def test_many_operands_keep_the_bound(name, reference, bound):
    x = samples(name, np.float32, 100_000)
    assert ulp_errors(compiled(getattr(ti, name))(*x), exact(reference, *x)).max() <= bound


@pytest.mark.parametrize("name", ["exp", "log", "log2", "tanh", "pow"])
@in_each_precision
def test_without_fast_math_a_function_gives_the_bits_of_a_cpu(init, monkeypatch, name, dtype):
    x = samples(name, dtype, 2000)
    init(fast_math=False)
    on_gpu = compiled(getattr(ti.math, name))(*x)
    monkeypatch.delenv("TI_ARCH")
    init(arch=ti.cpu, cpu_target="x86-64-v3")
    assert are_same(on_gpu, compiled(getattr(ti.math, name))(*x)).all()


def test_no_function_crosses_one():
    size = 2 ** np.linspace(-149, 7, 50_000, dtype=np.float32)
    assert compiled(ti.exp)(size).min() == 1 == compiled(ti.exp)(-size).max()
    assert compiled(ti.tanh)(size).max() == 1


@pytest.mark.parametrize("function", [ti.exp, ti.tanh, ti.rsqrt, lambda x: x**2.2])
def test_a_function_gives_one_result_whatever_its_use(function):
    @ti.kernel
    def count_differences(x: Array, stored: Array) -> int:
        count = 0
        for i in x:
            count += int(function(x[i]) != stored[i])
        return count

    x = np.linspace(0.3, 5, 2000, dtype=np.float32)
    assert count_differences(x, compiled(function)(x)) == 0


def test_a_function_of_constants_is_computed_by_the_compiler():
    @ti.kernel
    def run() -> float:
        c = 0.75
        return ti.exp(ti.exp(c)) + ti.tanh(c) + ti.rsqrt(c) + ti.exp(c) ** c

    assert not re.search(r"\.approx|fma", ti.inspect(run).assembly)
    c = 0.75
    assert run() == pytest.approx(np.exp(np.exp(c)) + np.tanh(c) + c**-0.5 + np.exp(c) ** c, 1e-6)


@in_each_precision
def test_an_inverse_root_rounds_as_written(dtype):
    x = operands(dtype)[1]
    with np.errstate(all="ignore"):
        root = np.sqrt(x)
        written = 1 / root
    result = compiled(ti.rsqrt)(x)
    assert ulp_errors(result, exact(np.positive, written)).max() <= 1
    # Only a root that is all ones is likely to have a reciprocal so close to a tie.
    is_near_tie = np.frexp(root)[0] == np.nextafter(dtype(1), dtype(0))
    assert (~are_same(result, written) & ~is_near_tie).sum() <= 1


@in_each_precision
def test_a_length_times_its_inverse_is_never_above_one(dtype):
    x = np.random.default_rng(0).uniform(0.01, 100, 50_000).astype(dtype)
    assert np.isfinite(compiled(lambda x: ti.acos(x * ti.rsqrt(x * x)))(x)).all()


@ti.kernel
def normalize(v: ti.types.ndarray(ti.types.vector(3)), out: ti.types.ndarray(ti.types.vector(3))):
    for i in v:
        out[i] = v[i] / v[i].norm()


@in_each_precision
@np.errstate(all="ignore")
def test_a_unit_vector_rounds_as_written(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    usual = random.normal(size=(20_000, 3)) * 2.0 ** random.integers(-70, 70, (20_000, 1))
    special = [0, -0.0, limits.tiny, np.sqrt(limits.tiny) / 99, -3, 4, limits.max, np.inf, np.nan]
    axes = np.eye(3)[np.arange(3000) % 3] * usual[:3000]
    edges = np.stack(np.meshgrid(special, special, special), -1).reshape(-1, 3)
    v = np.concatenate(
        [usual, axes, edges, any_bits(random, dtype, 9000).reshape(-1, 3)], dtype=dtype
    )
    out = np.zeros_like(v)
    normalize(v, out)
    assert not re.search(r"(div|sqrt)\.rn", ti.inspect(normalize, v, out).assembly)

    squares = v * v
    length = np.sqrt(squares[:, 0] + squares[:, 1] + squares[:, 2])[:, None]
    assert ulp_errors(out, exact(np.divide, v, length)).max() <= 2
    is_tiny = (v != 0) & (np.abs(v) < limits.tiny / limits.epsneg)
    is_tiny |= (out != 0) & (np.abs(out) < limits.tiny)
    assert (~are_same(out, v / length) & ~is_tiny).any(axis=1).sum() <= 2


def test_a_load_after_a_store_is_not_taken_for_the_one_before():
    @ti.kernel
    def run(a: Array, b: Array):
        for i in a:
            before = a[i]
            if before > 2:
                b[i] = a[i] * 4
            a[i] = ti.rsqrt(a[i]) + before

    a = np.float32([1, 4, 16])
    run(a, a)
    assert a.tolist() == [2, 4.25, 16.125]


@pytest.mark.parametrize("use", [ti.floor, ti.ceil, ti.round, int, lambda q: (3 * q) % 2])
def test_an_inverse_root_that_reaches_an_integer_is_a_division(use):
    @ti.kernel
    def through_memory(x: Array, out: Array):
        for i in x:
            x[i] = ti.rsqrt(x[i])
        for i in x:
            out[i] = use(x[i])

    x = np.ones(9, np.float32)
    assert ".approx" not in ptx_of(lambda x: use(ti.rsqrt(x)))
    assert ".approx" not in ti.inspect(through_memory, x, x.copy()).assembly


@in_each_precision
@pytest.mark.parametrize(
    "formula", [lambda x: x / 3, lambda x: (x + 1) / x, ti.sqrt, lambda x: x / ti.sqrt(x + 1)]
)
def test_other_quotients_and_roots_outside_a_sum_are_exact(formula, dtype):
    assert ".approx" not in ptx_of(formula, dtype)


@in_each_precision
@pytest.mark.parametrize("name", QUOTIENTS)
def test_a_quotient_by_a_root_in_a_long_sum(init, name, dtype):
    term, power = QUOTIENTS[name]
    a, x = operands(dtype)
    init(fast_math=False)
    written = apply(term, a, x)
    init()
    if power % 1:
        assert not re.search(r"(div|rcp|sqrt)\.rn", ti.inspect(terms, a, x, x, 1, term).assembly)
    result = apply(term, a, x)

    is_usual = (x > 0) & np.isfinite(x)
    assert are_same(result, written)[~is_usual].all()
    assert np.isfinite(result[np.isfinite(written)]).all()
    limits, divisor = np.finfo(dtype), exact(lambda x: x**-power, x)
    is_beyond = (divisor > 1.001 * np.longdouble(limits.max)) | (
        divisor < 0.499 * np.longdouble(limits.smallest_subnormal)
    )
    if name != "x ** -1.5":  # which has no such divisor
        assert are_same(result, written)[is_beyond].all()
    is_usual &= (limits.tiny <= divisor) & (divisor <= limits.max)
    errors = ulp_errors(result, exact(lambda a, x: a * x**power, a, x))
    assert errors[is_usual & ~are_same(result, written)].max(initial=0) <= 4


@pytest.mark.parametrize("exponent", [3, 5])
def test_a_quotient_is_finite_where_the_reciprocal_of_its_divisor_is_not(exponent):
    x = 2 ** np.linspace(-2 * 147 / exponent, -2 * 120 / exponent, 500, dtype=np.float32)
    a = np.resize(np.float32([0, 2**-60]), 500)
    result = apply(lambda a, x: a / ti.sqrt(x) ** exponent, a, x)
    assert ulp_errors(result, exact(lambda a, x: a * x ** (-exponent / 2), a, x)).max() <= 4


@in_each_precision
def test_a_root_beside_its_inverse_shares_the_estimate(dtype):
    @ti.func
    def term(a, x):
        return ti.select(a == 1, ti.sqrt(x), a / ti.sqrt(x))

    x = operands(dtype)[1]
    assert "sqrt.rn" not in ti.inspect(terms, x, x, x, 1, term).assembly
    assert ulp_errors(apply(term, np.ones_like(x), x), exact(np.sqrt, x)).max() <= 4


@in_each_precision
@pytest.mark.parametrize("is_invariant", [False, True])
def test_a_shared_reciprocal_changes_only_the_last_digits(dtype, is_invariant):
    @ti.kernel
    def run(a: Array, x: Array, out: Array, trips: int):
        for i in x:
            total, divisor = ti.Vector([out[0, i], out[1, i]]), x[i]
            for k in range(trips):
                total += ti.Vector([a[i + k], 1]) / (divisor if is_invariant else x[i + k])
            out[0, i], out[1, i] = total

    a, x = operands(dtype)
    a[1000:5000] = any_bits(np.random.default_rng(1), dtype, 4000)
    out = np.full((2, len(x)), -0.0, dtype)
    assembly = ti.inspect(run, a, x, out, 1).assembly
    assert "div.rn" not in assembly
    assert ("rcp.approx" in assembly) != is_invariant
    run(a, x, out, 1)
    for row, numerator in zip(out, (a, np.ones_like(a)), strict=True):
        assert ulp_errors(row, exact(np.divide, numerator, x)).max() <= 2
        with np.errstate(all="ignore"):
            assert_array_equal(np.isfinite(row), np.isfinite(numerator / x))


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize("name", PULLS)
def test_gravity(init, name, dtype):
    init(default_fp=dtype)
    position, force = (ti.Vector.field(3, dtype, 45) for _ in range(2))

    @ti.kernel
    def run():
        for i in position:
            total = ti.Vector.zero(dtype, 3)
            for j in range(45):
                if i != j:
                    total -= PULLS[name](position[i] - position[j])
            force[i] = total

    position.from_numpy(np.random.default_rng(0).random((45, 3)))
    run()
    assert "div.rn" not in ti.inspect(run).assembly
    d = position.to_numpy().astype(float) - position.to_numpy()[:, None]
    pulls = d / (np.linalg.norm(d, axis=2) + np.eye(45))[..., None] ** 3
    assert_allclose(force.to_numpy(), pulls.sum(1), atol=2e-4 if dtype == ti.f32 else 1e-12)


@pytest.mark.parametrize("use", [ti.floor, lambda q: q - 1, lambda q: q < 1])
def test_a_term_that_decides_something_stays_exact(use):
    a = np.arange(1, 500, dtype=np.float32)
    assert_array_equal(apply(lambda a, x: use(a / ti.sqrt(x)), a, a * a), use(np.ones_like(a)))


@pytest.mark.parametrize("use", [ti.floor, int])
def test_a_unit_vector_that_reaches_an_integer_is_a_division(use):
    assert ".approx" not in ptx_of(lambda x: use(9 * ti.Vector([x, 2]).normalized().x))


def test_a_gradient_through_the_estimates():
    x, loss = ti.field(float, 50, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def run():
        for i in x:
            ti.atomic_max(loss[None], ti.exp(x[i]) + ti.tanh(x[i]) + ti.rsqrt(x[i]))

    x.from_numpy(np.linspace(0.5, 2, 50))
    with ti.ad.Tape(loss):
        run()
    assert_allclose(x.grad.to_numpy(), [0] * 49 + [np.e**2 + np.cosh(2) ** -2 - 2**-2.5], 1e-6)
