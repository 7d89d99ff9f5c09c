"""What a `no_grad` function computes is a constant, and what it only updates keeps its slope."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.both_modes import POINT, add_up, square
from ..support.both_modes import gradient as gradient
from ..support.both_modes import loss as loss
from ..support.both_modes import x as x
from ..support.both_modes import y as y

pytestmark = pytest.mark.init(default_fp=ti.f64)
Field = ti.template()


@ti.kernel
def reset_large(y: Field):
    for i in y:
        if i >= 2:
            y[i] = 5


@ti.kernel
def round_all(y: Field):
    for i in y:
        y[i] = ti.round(y[i])


@ti.kernel
def reset_where_large(y: Field):
    for i in y:
        if y[i] > 1:
            y[i] = 0


@ti.kernel
def reset_and_use(y: Field):
    for i in y:
        y[i] = i
        y[i] += 2 * y[i]


@ti.kernel
def round_by_way_of(spare: Field, y: Field):
    for i in y:
        spare[i] = ti.round(y[i])
    for i in y:
        y[i] = spare[i]


@ti.kernel
def repeat_last(y: Field):
    y[0] = y[3]


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda y: y.fill(0), [0, 0, 0, 0]),
        (lambda y: y.from_numpy(np.ones(4)), [0, 0, 0, 0]),
        (lambda y: y.__setitem__(1, 7), [1, 0, 1, 1]),
        (reset_large, [1, 1, 0, 0]),
        (reset_where_large, [1, 1, 0, 0]),
        (reset_and_use, [0, 0, 0, 0]),
        (repeat_last, [0, 1, 1, 1]),
        (lambda y: (y.to_numpy(), y.fill(1)), [0, 0, 0, 0]),
        (round_all, [1, 1, 1, 1]),
        (lambda y: round_by_way_of(ti.field(float, 4), y), [1, 1, 1, 1]),
        (lambda y: y.from_numpy(y.to_numpy().round()), [1, 1, 1, 1]),
        (lambda y: y.__setitem__(1, y[1] + 7), [1, 1, 1, 1]),
    ],
)
def test_no_grad_ends_the_derivative_of_what_it_replaces(gradient, x, y, loss, change, kept):
    def program():
        square(x, y)
        ti.ad.no_grad(change)(y)
        add_up(y, loss)

    assert gradient(program) == pytest.approx(2 * POINT * kept)


@pytest.mark.parametrize("way", ["field", "array", "one function"])
def test_a_state_that_no_grad_saves_and_restores_keeps_its_derivative(gradient, x, y, loss, way):
    spare = ti.field(float, 4)

    def save_preview_and_restore(hidden):
        saved = y.to_numpy()
        hidden(spare.copy_from)(y)
        hidden(reset_large)(y)
        hidden(y.fill)(9)
        hidden(y.from_numpy)(saved) if way == "array" else hidden(y.copy_from)(spare)

    def program():
        square(x, y)
        if way == "one function":
            ti.ad.no_grad(save_preview_and_restore)(lambda function: function)
        else:
            save_preview_and_restore(ti.ad.no_grad)
        add_up(y, loss)

    assert gradient(program) == pytest.approx(2 * POINT)


def test_a_constant_that_happens_to_equal_the_old_value_is_still_one(gradient, x, y, loss):
    def program():
        square(x, y)
        ti.ad.no_grad(y.from_numpy)(POINT**2)
        add_up(y, loss)

    assert not gradient(program).any()


def test_no_grad_ends_the_derivative_of_an_input_that_has_been_used(gradient, x, loss):
    def program():
        add_up(x, loss)
        ti.ad.no_grad(x.fill)(2)
        add_up(x, loss)

    assert gradient(program) == pytest.approx(np.ones(4))


def test_no_grad_may_set_an_input_and_add_to_the_loss(gradient, x, loss):
    def program():
        ti.ad.no_grad(x.fill)(2)
        add_up(x, loss)
        ti.ad.no_grad(add_up)(x, loss)

    assert gradient(program) == pytest.approx(np.ones(4))
    assert loss[None] == 16


def test_grad_check_repeats_a_reset_once(x, y, loss):
    x.from_numpy(POINT)
    with ti.ad.Tape(loss, grad_check=[x]):
        square(x, y)
        ti.ad.no_grad(reset_large)(y)
        add_up(y, loss)
    assert x.grad.to_numpy() == pytest.approx(2 * POINT * [1, 1, 0, 0])
