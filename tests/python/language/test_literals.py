"""A Python float has the default type, and keeps its digits where it meets an f64."""

import numpy as np
import pytest

import taichi_lite as ti

TENTH = 0.1
ROUNDED = float(np.float32(0.1))
GRAVITY = ti.Vector([0.0, 0.1])
vec2d = ti.types.vector(2, ti.f64)
Sample = ti.types.struct(weight=ti.f64)


@ti.func
def scaled(x, factor=0.1):
    return x * factor


@ti.func
def handed_on(x, factor):
    return scaled(x, -factor * -1) * 0 + scaled(x, factor)


@ti.func
def halved(x, step):
    return 0.5 * step * x + x * (step / 2)


@ti.func
def annotated(x: ti.f64):
    return x


@ti.func
def changed(x, factor):
    factor *= 2
    return x * factor


@ti.kernel
def evaluate(formula: ti.template(), one: ti.f64, yes: int) -> ti.f64:
    return formula(one, yes)


KEPT = {
    "typed_literal": lambda one, yes: ti.f64(0.1),
    "returned": lambda one, yes: TENTH,
    "product": lambda one, yes: TENTH * one,
    "sum": lambda one, yes: (one - 1) + np.float64(0.1),
    "minimum": lambda one, yes: ti.min(one, 0.1),
    "power": lambda one, yes: 0.1**one,
    "cast": lambda one, yes: ti.cast(0.1, ti.f64),
    "select": lambda one, yes: ti.select(yes, 0.1, one),
    "select_of_literals": lambda one, yes: -ti.select(yes, -0.1, 0.2) * one,
    "vector": lambda one, yes: (GRAVITY * one)[1],
    "run_time_index": lambda one, yes: GRAVITY[yes] * one,
    "dot": lambda one, yes: ti.Vector([one, one]).dot(GRAVITY),
    "matrix": lambda one, yes: (np.array([[0.1, 0], [0, 1]]) @ ti.Vector([one, one]))[0],
    "mixed_vector": lambda one, yes: ti.Vector([one, 0.1])[1],
    "typed_vector": lambda one, yes: vec2d(0.1)[1],
    "struct": lambda one, yes: Sample(0.1).weight,
    "diagonal": lambda one, yes: (ti.Matrix.diag(2, 0.1) * one)[1, 1],
    "default_argument": lambda one, yes: scaled(one),
    "vector_argument": lambda one, yes: scaled(one, GRAVITY)[1],
    "nested_argument": lambda one, yes: handed_on(one, 0.1),
    "computed_argument": lambda one, yes: halved(one, 0.1),
    "computed_vector": lambda one, yes: (-(2 * GRAVITY) / -2 * one)[1],
    "annotated_argument": lambda one, yes: annotated(0.1),
    "comparison": lambda one, yes: ti.select(one / 10 == 0.1, one / 10, 0),
}

ROUNDS = {
    "typed_literal": lambda one, yes: ti.f32(0.1) * one,
    "cast": lambda one, yes: ti.cast(0.1, ti.f32) * one,
    "cast_of_select": lambda one, yes: ti.cast(ti.select(yes, 0.1, 0.2), ti.f32) * one,
    "typed_vector": lambda one, yes: ti.math.vec2(0.1)[0] * one,
    "beside_an_integer": lambda one, yes: (yes * 0.1) * one,
    "changed_argument": lambda one, yes: changed(one, 0.1) / 2,
}


@pytest.mark.parametrize("name", KEPT)
def test_it_keeps_its_digits(name):
    assert evaluate(KEPT[name], 1, 1) == 0.1


@pytest.mark.parametrize("name", ROUNDS)
def test_what_is_an_f32_stays_one(name):
    assert evaluate(ROUNDS[name], 1, 1) == ROUNDED


def test_stores_and_variables():
    @ti.kernel
    def run(out: ti.types.ndarray(), narrow: ti.types.ndarray(), yes: int):
        wide: ti.f64 = 0.1
        plain = 0.1
        out[0] = 0.1
        out[1] += 0.1
        ti.atomic_max(out[2], 0.1)
        out[3] = wide
        out[4] = 0.1 if yes else narrow[0]
        out[5] = out[0] if not yes else 0.1
        out[6] = plain
        out[7] = 1e-300
        out[8] = 1e300

    out = np.zeros(9)
    run(out, np.zeros(1, np.float32), 1)
    assert out.tolist() == [0.1] * 6 + [ROUNDED, 1e-300, 1e300]


def test_an_integer_that_divides_an_f64_is_not_rounded_to_f32():
    assert evaluate(lambda one, n: one / n, 1, 2**24 + 1) == 1 / (2**24 + 1)
    assert evaluate(lambda one, n: n / one, 1, 2**24 + 1) == 2**24 + 1


def test_a_parameter_that_changes_keeps_its_derivative():
    x, y = ti.field(ti.f32, (), needs_grad=True), ti.field(ti.f64, (), needs_grad=True)

    @ti.func
    def shifted(start):
        start += x[None]
        return start * ti.f64(3.0)

    @ti.kernel
    def run():
        y[None] = shifted(0.1)

    with ti.ad.Tape(y):
        run()
    assert x.grad[None] == 3
