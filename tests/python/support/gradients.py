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


def check_tape(run, loss, *inputs, others=(), tolerance=1e-6):
    """`run()` may change the inputs and the `others`. Each run starts from their present values."""
    rng = np.random.default_rng(0)
    state = [*inputs, *others]
    points = [each.to_numpy() for each in state]
    directions = [rng.uniform(-1, 1, point.shape) for point in points[: len(inputs)]]

    def start(offset):
        for each, point in zip(state, points, strict=True):
            each.from_numpy(point)
        for each, point, direction in zip(inputs, points, directions, strict=False):
            each.from_numpy(point + offset * direction)
            each.grad.fill(0)
        loss.fill(0)

    def loss_at(offset):
        start(offset)
        run()
        return loss[None]

    slope = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6
    assert abs(slope) > 1e-3
    loss_at(0)
    results = [each.to_numpy() for each in (loss, *state)]
    start(0)
    with ti.ad.Tape(loss):
        run()
    found = sum(np.sum(x.grad.to_numpy() * d) for x, d in zip(inputs, directions, strict=True))
    assert found == pytest.approx(slope, rel=tolerance)
    for each, result in zip((loss, *state), results, strict=True):
        np.testing.assert_allclose(each.to_numpy(), result, rtol=1e-12, atol=1e-14)
