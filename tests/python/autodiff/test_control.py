"""Derivatives through loops, and through kernels that mix serial and parallel code."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import check_derivatives, differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)


def test_serial_statements_between_parallel_loops(schedule):
    x, y = differentiable(21, values=np.linspace(-1, 2, 21)), differentiable(21)

    @ti.kernel
    def softmax():
        scale = ti.sin(x[0])
        peak, total = -np.inf, 0.0
        for i in x:
            ti.atomic_max(peak, x[i] * scale)
        for i in x:
            total += ti.exp(x[i] * scale - 0.5 * peak)
        for i in x:
            y[i] = ti.exp(x[i] * scale) / total
        # Neither change may reach back into the loops above.
        total, scale = total * total, 0.0
        for i in x:
            total += x[i] ** 2
        y[3] += ti.sqrt(total)

    check_derivatives(softmax, x, y)


def test_while_break_continue_and_return(schedule):
    x, y = differentiable(13, values=np.linspace(0.3, 2.9, 13)), differentiable(13)

    @ti.func
    def first_large_power(base):
        power = base
        for _ in range(6):
            if power > 5:
                return power
            power *= base
        return -power

    @ti.kernel
    def wander():
        for i in x:
            if i == 4:
                continue
            value, rounds = x[i], 0
            while value < 20:
                rounds += 1
                value = value * 1.1 + 0.3 * x[i]
                if rounds % 3 == 0:
                    continue
                for k in range(rounds, 0, -2):
                    value += 0.1 * ti.sin(value + x[k % 13])
                    if k % 5 == 0:
                        break
                if rounds > i + 2:
                    break
            y[i] = value * first_large_power(x[i])

    check_derivatives(wander, x, y)


def test_a_recurrence_through_memory():
    x, y = differentiable(5, values=np.linspace(0.5, 1, 5)), differentiable((5, 6))

    @ti.kernel
    def iterate():
        for i in x:
            y[i, 0] = x[i]
            for t in range(5):
                y[i, t + 1] = ti.sin(y[i, t]) * x[i] + y[i, t]

    check_derivatives(iterate, x, y)


def test_a_serial_loop_before_a_parallel_one():
    x, y = differentiable(40, values=np.linspace(0.9, 1.1, 40)), differentiable(3)

    @ti.kernel
    def product():
        running = 1.0
        ti.loop_config(serialize=True)
        for i in x:
            running *= x[i]
        for i in y:
            y[i] = running ** (i + 1)

    check_derivatives(product, x, y)


# The three widths keep their history in different bases.
@pytest.mark.parametrize("width", [1, 20, pytest.param(70, marks=pytest.mark.large)])
def test_loops_longer_than_their_history(width):
    counts = np.array([0, 1, 31, 32, 33, 64, 157, 158, 1023, 1024, 1025, 2100][:: 1 + (width > 1)])
    counts = np.minimum(counts, 2100 if width == 1 else 130).astype(np.int32)
    x, y = (
        differentiable(len(counts), values=np.full(len(counts), 1.001)),
        differentiable(len(counts)),
    )

    @ti.kernel
    def power(counts: ti.types.ndarray()):
        for i in x:
            state = ti.Vector([1.0] * width)
            for _ in range(counts[i]):
                state *= x[i]
            y[i] = state.sum()

    y.grad.fill(1)
    power.grad(counts)
    np.testing.assert_allclose(x.grad.to_numpy(), width * counts * 1.001 ** (counts - 1), 1e-11)


# In base 32 each loop would keep 10 KB, and a GPU's thread has 64 KiB.
@pytest.mark.parametrize("loops", [7, 14, 21])
def test_many_loops_share_the_room_for_their_histories(loops):
    counts = np.array([0, 1, 26, 27, 39, 70], np.int32)
    x, y = differentiable(6, values=np.full(6, 1.001)), differentiable(6)

    @ti.kernel
    def power(counts: ti.types.ndarray()):
        for i in x:
            state = ti.Vector([1.0 + k for k in range(8)])
            for _ in ti.static(range(loops)):
                for _step in range(counts[i]):
                    state *= x[i]
            y[i] = state.sum()

    y.grad.fill(1)
    power.grad(counts)
    exponents = loops * counts
    np.testing.assert_allclose(x.grad.to_numpy(), 36 * exponents * 1.001 ** (exponents - 1), 1e-11)


@pytest.mark.large
def test_a_loop_beyond_the_highest_place_of_its_history():
    count, base = 2**25 + 1000, 1 + 2.0**-24
    x, y = differentiable((), values=base), differentiable(())

    @ti.kernel
    def power(n: ti.i64):
        product = 1.0
        while n > 0 and product < base ** (count - 0.5):
            product *= x[None]
        y[None] = product

    with ti.ad.Tape(y):
        power(1)
    assert x.grad[None] == pytest.approx(count * base ** (count - 1), rel=1e-9)


def test_a_sum_keeps_no_history_and_is_vectorised(arch):
    x, y = differentiable(64), differentiable(64)

    @ti.kernel
    def sums(n: int):
        for i in y:
            total = 0.0
            for j in range(n):
                total += ti.sin(x[i] * j)
            y[i] = total**2

    report = ti.inspect(sums.grad, 5)
    assert "store @loop history" not in report.ir
    assert arch != ti.cpu or report.loops[0].lanes > 1


def test_stop_grad_covers_its_block():
    x, y = differentiable(2, values=[2, 3]), differentiable(())

    @ti.func
    def freeze():
        ti.stop_grad(x)

    @ti.kernel
    def partly():
        for i in x:
            y[None] += x[i]
            freeze()
        for i in x:
            if i == 0:
                ti.stop_grad(x)
                y[None] += 10 * x[i]
            y[None] += 100 * x[i]

    with ti.ad.Tape(y):
        partly()
    assert (y[None], x.grad.to_numpy().tolist()) == (525, [100, 100])
    with ti.ad.FwdMode(y, x, seed=[1, 1]):
        partly()
    assert y.dual[None] == 200
