"""Quantised fields on a tape and in forward mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

from ..support.quantized import bitpacked, quant


@pytest.mark.parametrize("parent", ["dense", "pointer"])
def test_a_tape_reads_quantised_fields_as_they_were(parent):
    x, loss = ti.field(float, (4, 48), needs_grad=True), ti.field(float, (), needs_grad=True)
    weights = ti.field(quant.fixed(4, scale=0.5))
    getattr(ti.root, parent)(ti.ij, 2).dense(ti.ij, (2, 3)).quant_array(ti.j, 8, 32).place(weights)
    before = np.random.default_rng(0).integers(1, 8, (4, 48)) / 2
    weights.from_numpy(before)

    @ti.kernel
    def weigh():
        for i, j in weights:
            loss[None] += weights[i, j] * x[i, j]
            weights[i, j] -= 1

    with ti.ad.Tape(loss):
        weigh()
        weigh()
        weights[0, 0] = 0
    assert_allclose(x.grad.to_numpy(), 2 * before - 1)
    assert (weights[0, 0], weights[1, 1]) == (0, before[1, 1] - 2)


@pytest.mark.parametrize("writer", ["kernel", "python"])
def test_a_derivative_cannot_pass_through_a_quantised_field(writer):
    x, loss = (ti.field(float, (), needs_grad=True, needs_dual=True) for _ in range(2))
    stored = bitpacked(ti.root, ti.field(quant.float(5, 10)))

    @ti.kernel
    def round_off():
        stored[None] = x[None]

    @ti.kernel
    def square():
        loss[None] = stored[None] ** 2

    for mode in (ti.ad.Tape(loss), ti.ad.FwdMode(loss, x)):
        with pytest.raises(ti.TaichiRuntimeError, match="quantised"), mode:
            if writer == "kernel":
                round_off()
            else:
                stored[None] = x[None]
            square()
    with pytest.raises(ti.TaichiRuntimeError, match="'stored', but a quantised field cannot"):
        round_off.grad()
    assert stored.grad is None


@pytest.mark.init(debug=True)
def test_a_derivative_may_stop_at_a_quantised_field_and_uses_its_rounded_value():
    x, loss = (ti.field(float, (), needs_grad=True, needs_dual=True) for _ in range(2))
    rounded = ti.field(quant.fixed(8, scale=0.5), needs_grad=False, needs_dual=False)
    picture = ti.field(quant.fixed(8, scale=0.5))
    bitpacked(ti.root, rounded)
    bitpacked(ti.root, picture)
    x[None] = 3.1

    @ti.kernel
    def compute(draws: ti.template()):
        rounded[None] = x[None]
        loss[None] += rounded[None] * x[None]
        if ti.static(draws):
            picture[None] = x[None]

    with ti.ad.Tape(loss, validation=True):
        compute(True)
    assert x.grad[None] == 3
    compute.grad(False)
    assert x.grad[None] == 6
    with ti.ad.FwdMode(loss, x):
        compute(True)
    assert loss.dual[None] == 3
