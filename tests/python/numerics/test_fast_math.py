"""Fast math, which is on by default, changes the last digits of a result and nothing else."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

Array = ti.types.ndarray()
FLOATS = [np.float32, np.float64]

# Each takes equal operands, for which rounding as written gives exactly zero.
ZEROS = {
    "squares": lambda a, b: a * a - b * b,
    "negated": lambda a, b: -a * a + b * b,
    "scaled": lambda a, b: (2 * a) * (2 * b) + -4 * a * b,
    "lengths": lambda a, b: (a * a + 0.3 * b * b) - (0.3 * a * a + b * b),
    "ratio": lambda a, b: 1 - a / b,
}


def apply(formula, *arrays, serial=False):
    @ti.kernel
    def run(a: Array, b: Array, out: Array):
        ti.loop_config(serialize=serial)
        for i in out:
            out[i] = formula(a[i], b[i])

    out = np.zeros_like(arrays[0])
    run(*arrays, out)
    return out


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("name", ZEROS)
def test_equal_terms_cancel(name, serial, dtype):
    a = np.linspace(0.1, 10, 200, dtype=dtype)
    assert_array_equal(apply(ZEROS[name], a, a.copy(), serial=serial), 0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", ["sqrt", "floor", "less"])
def test_a_sum_that_cancels_by_its_data_rounds_as_written(function, dtype):
    outer = {"sqrt": ti.sqrt, "floor": ti.floor, "less": lambda x: x < 0}[function]
    a = np.linspace(0.1, 10, 200, dtype=dtype)
    assert_array_equal(apply(lambda a, b: outer(a * a + b), a, -(a * a)), 0)


def test_that_holds_through_memory_and_through_loops():
    @ti.kernel
    def run(a: Array, b: Array, between: Array, out: Array, rounds: int):
        for i in a:
            between[i] = a[i] * a[i] + b[i]
        for i in a:
            between[min(i, rounds * 100)] += a[i] * a[i] + b[i]
        for i in a:
            carried = 0.0
            for _ in range(rounds):
                out[i] += ti.sqrt(between[i]) + ti.sqrt(carried)
                carried = a[i] * a[i] + b[i]

    a = np.linspace(0.1, 10, 200, dtype=np.float32)
    out = np.zeros_like(a)
    run(a, -(a * a), np.zeros_like(a), out, 3)
    assert_array_equal(out, 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_quotients_are_exact(schedule, dtype):
    @ti.kernel
    def run(a: Array, width: float, out: Array):
        for i in a:
            out[i, 0], out[i, 1], out[i, 2] = a[i] / width, a[i] / 41, int(a[i] / width)

    a, out = np.arange(500, dtype=dtype), np.zeros((500, 3), dtype)
    run(a, 41, out)
    assert_array_equal(out.T, [a / 41, a / 41, a // 41])


def test_a_subnormal_divisor_gives_finite_quotients():
    @ti.kernel
    def run(weights: Array, out: ti.types.ndarray(ti.math.vec3)):
        for i in weights:
            out[i] = weights[i] * ti.math.vec3(1, 2, 4) / weights[i]

    out = np.zeros((40, 3), np.float32)
    run(2 ** -np.arange(109, 149, dtype=np.float32), out)
    assert_array_equal(out, np.tile([1, 2, 4], (40, 1)))


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a * 1e30 * 1e20,
        lambda a, b: a / b / b,
        lambda a, b: 1 / (a / b) * 1e-30,
        lambda a, b: a * 1e30 * 3e38 + b * 1e30 * -3e38 + 3e38,
    ],
)
def test_no_step_overflows_that_does_not_as_written(formula, serial):
    a = np.full(40, 1e-30, np.float32)
    assert_allclose(apply(formula, a, a.copy(), serial=serial), formula(a, a), rtol=1e-6)


def test_a_compensated_sum_keeps_its_correction():
    @ti.kernel
    def total(a: Array) -> float:
        s, lost = 0.0, 0.0
        ti.loop_config(serialize=True)
        for i in range(a.shape[0]):
            term = a[i] - lost
            grown = s + term
            lost = (grown - s) - term
            s = grown
        return s

    assert total(np.array([2**24] + [1] * 1000, np.float32)) == 2**24 + 1000


def test_two_kernels_round_one_formula_alike():
    @ti.kernel
    def store(x: ti.types.ndarray(ti.math.vec3), lengths: Array):
        for i in x:
            lengths[i] = x[i].norm()

    @ti.kernel
    def compare(x: ti.types.ndarray(ti.math.vec3), lengths: Array):
        for i in x:
            lengths[i] = ti.acos(x[i].norm() / lengths[i])

    x, lengths = np.random.default_rng(0).random((300, 3), np.float32), np.zeros(300, np.float32)
    store(x, lengths)
    compare(x, lengths)
    assert_array_equal(lengths, 0)


def test_a_long_sum_that_a_root_needs_rounds_as_written():
    @ti.kernel
    def run(a: Array, b: Array, out: Array):
        for i in out:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[i, k]
            out[i] = ti.sqrt(total)

    a = np.repeat(np.random.default_rng(0).random((40, 32), np.float32), 2, axis=1)
    out = np.ones(40, np.float32)
    run(a, a * np.tile(np.float32([1, -1]), 32), out)
    assert_array_equal(out, 0)


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("term", [lambda a, b: a * b, lambda a, b: 1 / ti.sqrt(a * a + b * b)])
def test_the_terms_of_a_long_sum_are_fused(init, arch, term, in_memory):
    @ti.kernel
    def run(a: Array, out: Array):
        for i in out:
            total = 0.0
            for k in range(a.shape[0]):
                if ti.static(in_memory):
                    out[i] += term(a[i], a[k])
                else:
                    total += term(a[i], a[k])
            out[i] += total

    for fast_math in (True, False):
        init(fast_math=fast_math, cpu_target="x86-64-v3")
        assembly = ti.inspect(run, np.zeros(9, np.float32), np.zeros(9, np.float32)).assembly
        assert bool(re.search("vfmadd" if arch == ti.cpu else r"fma\.", assembly)) == fast_math


def is_fast(kernel, *arguments):
    return "add.fast" in ti.inspect(kernel, *arguments).ir_after("limit_fast_math")


@pytest.mark.parametrize(
    "term, use, allowed",
    [
        (lambda a: -a * 3, lambda s: s, True),
        (lambda a: a * 3, lambda s: -s, True),
        (lambda a: a * 3, ti.tanh, True),
        (lambda a: a * a, lambda s: ti.exp(-s), True),
        (lambda a: a * a, ti.log, True),
        (lambda a: a * a, lambda s: s**-1.5, True),
        (lambda a: 1 / (a * a), lambda s: 1 / s, True),
        (lambda a: a * 3, ti.exp, False),
        (lambda a: a * 3, ti.log, False),
        (lambda a: -a * a, lambda s: ti.sqrt(-s), False),
        (lambda a: a * a, lambda s: ti.sqrt(ti.log(s)), False),
        (lambda a: a * a, lambda s: 1 - s, False),
    ],
)
def test_which_uses_let_a_long_sum_be_reordered(term, use, allowed):
    @ti.kernel
    def run(a: Array, out: Array):
        for i in out:
            total = 0.0
            for k in range(a.shape[1]):
                total += term(a[i, k])
            out[i] = use(total)

    a, out = np.zeros((2, 40), np.float32), np.zeros(2, np.float32)
    assert is_fast(run, a, out) == allowed


@pytest.mark.parametrize("then_root", [False, True])
def test_a_long_sum_may_go_to_a_shared_total_that_no_root_needs(then_root):
    @ti.kernel
    def run(a: Array) -> float:
        shared = 0.0
        for i in range(a.shape[0]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * 3
            shared += total
        return ti.sqrt(shared) if ti.static(then_root) else shared

    listing = ti.inspect(run, np.zeros((2, 40), np.float32)).ir_after("limit_fast_math")
    assert ("mul.fast" in listing) != then_root


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_terms_that_a_long_sum_adds_and_subtracts_cancel(sign, in_memory):
    @ti.kernel
    def run(a: Array, b: Array, out: Array):
        for i in out:
            total = 0.0
            for k in range(a.shape[0]):
                if ti.static(in_memory):
                    out[i] += sign * a[k, i] * a[k, i]
                    out[i] += -sign * b[k, i] * b[k, i]
                else:
                    total += sign * a[k, i] * a[k, i]
                    total += -sign * b[k, i] * b[k, i]
            out[i] += total

    a, out = np.random.default_rng(0).random((30, 40), np.float32), np.zeros(40, np.float32)
    run(a, a.copy(), out)
    assert_array_equal(out, 0)
