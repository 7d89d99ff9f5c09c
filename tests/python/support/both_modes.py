"""Fixtures that differentiate one program in reverse mode and in forward mode."""

import numpy as np
import pytest

import taichi_lite as ti

BOTH = {"needs_grad": True, "needs_dual": True}
POINT = np.array([0.3, 0.7, 1.1, 1.9])


@pytest.fixture
def x():
    return ti.field(float, 4, **BOTH)


@pytest.fixture(params=["declared", "borrowed"])
def y(request):
    return ti.field(float, 4, **(BOTH if request.param == "declared" else {}))


@pytest.fixture
def loss():
    return ti.field(float, (), **BOTH)


@pytest.fixture(params=["reverse", "forward"])
def gradient(request, x, loss):
    """Runs a program from `x` at POINT, and gives the gradient of `loss`."""

    def reverse(program):
        x.from_numpy(POINT)
        with ti.ad.Tape(loss):
            program()
        return x.grad.to_numpy()

    def forward(program):
        slopes = []
        for seed in np.eye(4):
            x.from_numpy(POINT)
            loss[None] = 0
            with ti.ad.FwdMode(loss, x, seed):
                program()
            slopes.append(loss.dual[None])
        return np.array(slopes)

    return reverse if request.param == "reverse" else forward


@ti.kernel
def square(source: ti.template(), target: ti.template()):
    for i in source:
        target[i] = source[i] ** 2


@ti.kernel
def add_up(source: ti.template(), total: ti.template()):
    for i in source:
        total[None] += source[i]
