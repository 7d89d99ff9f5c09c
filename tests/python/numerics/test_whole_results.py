"""Where a function of `ti.math` has a whole result, it gives that, so `int()` is not one short."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
import taichi_lite.math as tm

COUNTS = range(1, 200)
PI = math.pi


def powers_of_two(dtype):
    limits = np.finfo(dtype)
    return range(limits.minexp - limits.nmant, limits.maxexp)


def complex_case(z, n):
    power = complex(*z) ** n
    return (*z, n), (power.real, power.imag)


# A formula, and for each dtype its pairs of arguments and results.
CASES = {
    "log2": (tm.log2, lambda t: [(2.0**k, k) for k in powers_of_two(t)]),
    "log": (tm.log, lambda t: [(1, 0)]),
    "exp": (tm.exp, lambda t: [(0, 1), (-1000, 0)]),
    "sqrt": (tm.sqrt, lambda t: [(k * k, k) for k in COUNTS]),
    "rsqrt": (ti.rsqrt, lambda t: [(4.0**-k, 2**k) for k in range(20)]),
    "pow": (tm.pow, lambda t: [((a, n), a**n) for a in range(-10, 11) for n in range(7)]),
    "roots": (tm.pow, lambda t: [((k**n, 1 / n), k) for k in range(50) for n in (2, 4)]),
    "sin": (tm.sin, lambda t: [(0, 0), *((PI / 2 + k * PI, (-1) ** k) for k in range(-20, 20))]),
    "cos": (tm.cos, lambda t: [(k * PI, (-1) ** k) for k in range(-20, 20)]),
    "tan": (tm.tan, lambda t: [(0, 0)]),
    "tanh": (tm.tanh, lambda t: [(0, 0), (50, 1), (-50, -1)]),
    "asin": (lambda x: tm.degrees(tm.asin(x)), lambda t: [(0, 0), (1, 90), (-1, -90)]),
    "acos": (lambda x: tm.degrees(tm.acos(x)), lambda t: [(1, 0), (0, 90), (-1, 180)]),
    "atan2": (
        lambda y, x: tm.degrees(tm.atan2(y, x)),
        lambda t: [((0, 1), 0), ((3, 3), 45), ((2, 0), 90), ((5, -5), 135), ((0, -1), 180)],
    ),
    "degrees": (tm.degrees, lambda t: [(PI * k / 4, 45 * k) for k in (-4, -2, -1, 1, 2, 4, 8)]),
    "radians": (lambda x: tm.radians(x) / PI, lambda t: [(180, 1), (360, 2), (-180, -1)]),
    "mod": (tm.mod, lambda t: [((41 * k + r, 41), r) for k in COUNTS for r in (0, 1, 40)]),
    "fract": (lambda a, b: tm.fract(a / b), lambda t: [((41 * k, 41), 0) for k in COUNTS]),
    "mix": (tm.mix, lambda t: [((k, 7, a), (k, 7)[a]) for k in COUNTS for a in (0, 1)]),
    "smoothstep": (tm.smoothstep, lambda t: [((0, k, k * a), a) for k in COUNTS for a in (0, 1)]),
    "length": (
        lambda x, y: tm.length(ti.Vector([x, y])),
        lambda t: [((3 * k, 4 * k), 5 * k) for k in COUNTS],
    ),
    "normalize": (
        lambda x: [*tm.normalize(ti.Vector([x, 0])), *ti.Vector([0, -x]).normalized()],
        lambda t: [(k, (1, 0, 0, -1)) for k in COUNTS],
    ),
    "inverse": (
        lambda x: [*tm.inverse(ti.Matrix([[x, 0], [2 * x, 1]]))[1, :]],
        lambda t: [(k, (-2, 1)) for k in COUNTS],
    ),
    "rot_by_axis": (
        lambda x: tm.rot_by_axis(ti.Vector([0, 0, x]), PI)[2, 2],
        lambda t: [(k, 1) for k in COUNTS],
    ),
    "cdiv": (
        lambda x, y: [*tm.cdiv(ti.Vector([-y, x]), ti.Vector([x, y]))],
        lambda t: [((k, 5), (0, 1)) for k in COUNTS],
    ),
    "cexp": (lambda x: [*tm.cexp(ti.Vector([x, x]))], lambda t: [(0, (1, 0))]),
    "clog": (lambda x: [*tm.clog(ti.Vector([x, 0]))], lambda t: [(1, (0, 0))]),
    "csqrt": (
        lambda x, y: [*tm.csqrt(ti.Vector([x, y]))],
        lambda t: [
            ((a * a - b * b, 2 * a * b), (a, b)) for a in range(9) for b in range(-8 * (a > 0), 9)
        ],
    ),
    "cpow": (
        lambda x, y, n: [*tm.cpow(ti.Vector([x, y]), n)],
        lambda t: [
            *(complex_case(z, n) for z in [(3, 4), (2, 0), (-1, 1), (0, 1)] for n in range(9)),
            complex_case((0.5, 0.5), -4),
            ((49, 0, 0.5), (7, 0)),
        ],
    ),
    "cpow_of_a_constant": (
        lambda x, y: [*tm.cpow(ti.Vector([x, y]), 2)],
        lambda t: [((3, 4), (-7, 24))],
    ),
}


def table_of(name, dtype):
    pairs = CASES[name][1](dtype)
    return [np.array(side, dtype).reshape(len(pairs), -1) for side in zip(*pairs, strict=True)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_in_a_kernel(name, dtype):
    formula = CASES[name][0]
    arguments, expected = table_of(name, dtype)
    given, wanted = arguments.shape[1], expected.shape[1]

    @ti.kernel
    def run(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in range(a.shape[0]):
            result = formula(*[a[i, k] for k in ti.static(range(given))])
            for k in ti.static(range(wanted)):
                out[i, k] = result[k] if ti.static(wanted > 1) else result

    out = np.zeros_like(expected)
    run(arguments, out)
    assert_array_equal(out, expected)


# In Python, the inverse is NumPy's own.
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"inverse"}))
def test_in_python(name):
    arguments, expected = table_of(name, np.float64)
    results = [CASES[name][0](*row) for row in arguments.tolist()]
    assert_array_equal(np.reshape(results, expected.shape), expected)


@pytest.mark.parametrize(("x", "n"), [(0.125, -40), (2.0**-40, -2), (8, -40), (16, -60)])
def test_a_negative_complex_power_overflows_no_sooner_than_its_result(x, n):
    @ti.kernel
    def run(x: float, n: float) -> tm.vec2:
        return tm.cpow(tm.vec2(x, 0), n)

    assert run(x, n).to_list() == [np.float32(float(x) ** n), 0]


def test_a_whole_complex_power_has_a_derivative_by_its_exponent():
    n, y = ti.field(float, (), needs_grad=True), ti.field(float, (), needs_grad=True)
    n[None] = 3

    @ti.kernel
    def run():
        y[None] = tm.cpow(tm.vec2(2, 0), n[None]).x

    with ti.ad.Tape(y):
        run()
    assert n.grad[None] == pytest.approx(8 * math.log(2))
