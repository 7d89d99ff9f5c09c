"""Checks a kernel's derivatives in both modes against central differences."""

import numpy as np
import pytest

import taichi_lite as ti


def differentiable(shape, element=None, values=None):
    made = ti.field(element or ti.f64, shape, needs_grad=True, needs_dual=True)
    if values is not None:
        made.from_numpy(np.asarray(values))
    return made


def check_derivatives(kernel, x, y, *, step=1e-6, tolerance=1e-6):
    """`kernel()` computes `y` from `x`. Each run starts from the values that they have now."""
    rng = np.random.default_rng(0)
    point, start = x.to_numpy(), y.to_numpy()
    direction, weights = rng.uniform(-1, 1, point.shape), rng.uniform(-1, 1, start.shape)

    def run(offset):
        x.from_numpy(point + offset * direction)
        y.from_numpy(start)
        kernel()
        return y.to_numpy()

    slopes = (run(step) - run(-step)) / (2 * step)
    assert np.any(slopes != 0)
    values = run(0)
    ti.ad.clear_all_gradients()
    y.grad.from_numpy(weights)
    kernel.grad()
    reverse = np.sum(x.grad.to_numpy() * direction)
    assert reverse == pytest.approx(np.sum(slopes * weights), rel=tolerance, abs=tolerance)

    y.from_numpy(start)
    with ti.ad.FwdMode(y, x, seed=direction):
        kernel()
    np.testing.assert_allclose(y.to_numpy(), values, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(y.dual.to_numpy(), slopes, rtol=tolerance, atol=tolerance)
