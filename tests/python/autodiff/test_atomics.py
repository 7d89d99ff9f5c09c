"""Derivatives through atomics and scattered writes."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import check_derivatives, differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)
VALUES = np.random.default_rng(0).uniform(-1, 1, 200)


def test_scatter_add_and_gather(schedule):
    x, y = differentiable(200, values=VALUES), differentiable(7)

    @ti.kernel
    def scatter():
        for i in x:
            y[i * i % 7] += x[i] * x[i * 31 % 50]
            y[0] -= x[i]

    check_derivatives(scatter, x, y)


@pytest.mark.parametrize("atomic", [ti.atomic_min, ti.atomic_max])
def test_the_winner_of_an_extremum_gets_the_gradient(atomic, schedule):
    x, y = differentiable(200, values=VALUES), differentiable(8)

    @ti.kernel
    def contend():
        # The first keeps its starting value under a maximum, and the second under a minimum.
        y[0], y[1] = 5 + x[0], x[1] - 5
        for i in x:
            atomic(y[i % 8], x[i] * x[(i + 1) % 200] + ti.sin(x[i]) / 3)

    check_derivatives(contend, x, y)


@pytest.mark.init(default_fp=ti.f32)
def test_the_winner_is_found_whatever_fast_math_would_do():
    values = np.random.default_rng(1).uniform(1, 2, (256, 3)).astype(np.float32)
    x, y, other = (
        differentiable(256, ti.math.vec3, values),
        differentiable(64, float),
        differentiable(256, float),
    )

    @ti.kernel
    def contend():
        for i in x:
            a, b, c = x[i]
            other[i] = a * b + c * a
            ti.atomic_max(y[i % 64], (other[i] - b * c) / 3 + a * b + c)

    contend()
    y.grad.fill(1)
    contend.grad()
    a, b, c = values.astype(np.float64).T
    winners = ((a * b + c * a - b * c) / 3 + a * b + c).reshape(4, 64).argmax(0) * 64 + np.arange(
        64
    )
    assert set(np.flatnonzero(x.grad.to_numpy()[:, 0])) == set(winners)


def test_one_of_several_tied_operands_wins(schedule):
    x, y = differentiable(100, values=np.arange(100) % 4), differentiable(())

    @ti.kernel
    def largest():
        for i in x:
            ti.atomic_max(y[None], x[i])

    with ti.ad.Tape(y):
        largest()
    gradient = x.grad.to_numpy()
    assert sorted(gradient) == [0] * 99 + [1]
    assert gradient.argmax() % 4 == 3


def test_of_racing_stores_the_one_that_stayed_gets_the_gradient(schedule):
    x, y = differentiable(200, values=VALUES), differentiable(9)

    @ti.kernel
    def scatter():
        for i in x:
            y[i % 9] = 3 * x[i]

    scatter()
    y.grad.fill(1)
    scatter.grad()
    stayed = np.isin(3 * VALUES, y.to_numpy())
    assert stayed.sum() == 9
    np.testing.assert_array_equal(x.grad.to_numpy(), 3 * stayed)


def test_a_permutation_that_is_added_to_afterwards():
    x, y = differentiable(200, values=VALUES), differentiable(200)

    @ti.kernel
    def permute():
        for i in x:
            y[i * 7 % 200] = x[i] ** 2
            if i > 100:
                y[i * 7 % 200] = x[i] ** 3
        for i in range(50):
            y[i] += x[i]

    check_derivatives(permute, x, y)


def test_a_scattered_constant_cuts_the_gradient():
    x, y = differentiable(10, values=VALUES[:10]), differentiable(10)

    @ti.kernel
    def mask():
        for i in x:
            y[i] = x[i]
        for i in range(6):
            y[i * i % 10] = 1.0

    check_derivatives(mask, x, y)


def test_atomics_on_an_element_of_the_iteration_s_own():
    x, y = differentiable(20, values=VALUES[:20]), differentiable((20, 2))

    @ti.kernel
    def own():
        for i in x:
            y[i, 0] = x[i]
            ti.atomic_mul(y[i, 0], 3.0)
            y[i, 1] = 2 * ti.atomic_add(y[i, 0], x[i] ** 2)
            y[i, 1] += ti.atomic_exchange(y[i, 0], ti.sin(x[i]))

    check_derivatives(own, x, y)


@pytest.mark.init(cpu_max_num_threads=2)
def test_the_gradient_of_a_gather_is_privatised():
    table, y = differentiable(16), differentiable(4096)

    @ti.kernel
    def look_up():
        for i in y:
            y[i] = table[i * i % 16]

    (loop,) = ti.inspect(look_up.grad).loops
    assert [(a.target, a.lowering) for a in loop.atomics] == [("table.grad", "thread_copy")]
