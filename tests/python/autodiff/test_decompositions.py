"""Smooth functions of a matrix's factors have their true derivative where values coincide."""

from types import SimpleNamespace

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import differentiable
from ..support.matrix_functions import (
    FAMILIES,
    KERNEL,
    clamp,
    corotated,
    cubic,
    directions_for,
    eigen,
    eigen_logarithm,
    energy,
    exact_slopes,
    exponential,
    hencky,
    logarithm,
    matrix_fields,
    polar_rotation,
    polar_stretch,
    product,
    rebuild,
    rotation,
    singular,
    snow,
    stress_after_plasticity,
)

each_size = pytest.mark.parametrize("n", [2, 3])


def assert_slopes(kernels, x, y, points, slopes, tolerance=5e-5, forward_tolerance=None):
    """In both modes, for each matrix, to this fraction of its largest slope."""
    directions, weights = directions_for(points), directions_for(points, seed=1)
    size = np.abs(slopes).max(axis=(1, 2))
    x.from_numpy(points)
    y.fill(0)
    for kernel in kernels:
        kernel()
    values = y.to_numpy()

    ti.ad.clear_all_gradients()
    y.grad.from_numpy(weights)
    for kernel in reversed(kernels):
        kernel.grad()
    reverse = (x.grad.to_numpy() * directions - slopes * weights).sum(axis=(1, 2))
    np.testing.assert_array_less(np.abs(reverse) / size, tolerance)

    y.fill(0)
    with ti.ad.FwdMode(y, x, seed=directions):
        for kernel in kernels:
            kernel()
    forward = np.abs(y.dual.to_numpy() - slopes).max(axis=(1, 2))
    np.testing.assert_array_less(forward / size, forward_tolerance or tolerance)
    np.testing.assert_array_equal(y.to_numpy(), values)


def check(kernels, x, y, function, family="near_rest", tolerance=5e-5):
    points, slopes = FAMILIES[family](x.n), exact_slopes(function, family, x.n)
    assert_slopes(kernels, x, y, points, slopes, tolerance)


@each_size
@pytest.mark.parametrize(
    ("function", "family", "dt"),
    [
        (logarithm, "scaled", ti.f32),
        (logarithm, "inverted", ti.f64),
        (hencky, "scaled", ti.f64),
        (hencky, "inverted", ti.f32),
        (snow, "near_rest", ti.f32),
        (snow, "near_rest", ti.f64),
        (corotated, "near_rest", ti.f32),
        (rotation, "scaled", ti.f32),
        (cubic, "singular", ti.f32),
        (cubic, "rank_one", ti.f64),
        (energy, "scaled", ti.f32),
        (polar_rotation, "scaled", ti.f32),
        (polar_stretch, "scaled", ti.f64),
        (eigen_logarithm, "scaled", ti.f32),
        (eigen_logarithm, "near_rest", ti.f64),
        (exponential, "symmetric", ti.f32),
        (exponential, "singular", ti.f64),
        (exponential, "rank_one", ti.f32),
        (stress_after_plasticity, "near_rest", ti.f32),
    ],
)
def test_a_smooth_function(function, family, n, dt, init):
    init(default_fp=dt)
    x, y = matrix_fields(2, FAMILIES[family](n), dt)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = function(KERNEL, x[i])

    # Far from a scale of 1, the least gap limits f64 as much as f32.
    check([apply], x, y, function, family, 1e-6 if (dt, family) == (ti.f64, "near_rest") else 5e-5)


@each_size
def test_through_loops_branches_and_run_time_indices(n):
    x, y = matrix_fields(2, FAMILIES["near_rest"](n), ti.f32)

    @ti.func
    def clamped(value):
        if value < 0.975:
            return 0.975
        while value > 1.0045:
            value = 1.0045
        return value

    @ti.kernel
    def project():
        for i in x:
            u, s, v = ti.svd(x[i])
            result = ti.Matrix.zero(float, n, n)
            if s[0, 0] > 0:
                for d in range(n):
                    s[d, d] = clamped(s[d, d])
                for row, column, d in ti.ndrange(n, n, n):
                    result[row, column] += u[row, d] * s[d, d] * v[column, d]
            y[i] = result

    check([project], x, y, snow)


@each_size
def test_factors_that_the_kernel_stores_and_reads_back(n):
    x, y, u, s, v = matrix_fields(5, FAMILIES["near_rest"](n), ti.f32)

    @ti.kernel
    def project():
        for i in x:
            u[i], s[i], v[i] = ti.svd(x[i])
            for d in ti.static(range(n)):
                s[i][d, d] = clamp(KERNEL, s[i][d, d])
            y[i] = u[i] @ s[i] @ v[i].transpose()

    points, slopes = FAMILIES["near_rest"](n), exact_slopes(snow, "near_rest", n)
    assert_slopes([project], x, y, points, slopes, forward_tolerance=2e-3)


def test_values_that_the_kernel_updates_in_a_field():
    x, y, s = matrix_fields(3, FAMILIES["near_rest"](2), ti.f32)

    @ti.kernel
    def apply():
        for i in x:
            u, s[i], v = ti.svd(x[i])
            s[i] *= 2
            y[i] = u @ s[i] @ v.transpose() / 2

    check([apply], x, y, product, tolerance=5e-3)


@pytest.mark.parametrize("loop", ["static", "serial"])
def test_a_sum_over_eigenvectors_in_a_field(loop):
    x, y = matrix_fields(2, FAMILIES["near_rest"](3), ti.f32)

    @ti.kernel
    def add_up():
        for i in x:
            values, q = ti.sym_eig(x[i] @ x[i].transpose())
            if ti.static(loop == "static"):
                for d in ti.static(range(3)):
                    y[i] += ti.log(values[d]) * q[:, d].outer_product(q[:, d])
            else:
                for d in range(3):
                    axis = ti.Vector([q[0, d], q[1, d], q[2, d]])
                    y[i] += ti.log(values[d]) * axis.outer_product(axis)

    check([add_up], x, y, eigen_logarithm, tolerance=2e-3)


def test_factors_that_a_parallel_loop_shares():
    points = FAMILIES["near_rest"](3)[1:2]
    x, y = matrix_fields(2, points, ti.f32)

    @ti.kernel
    def share():
        values, q = ti.sym_eig(x[0] @ x[0].transpose())
        for _ in range(8):
            y[0] += rebuild(KERNEL, q, ti.log(values), q) / 8

    change = directions_for(points) @ points.swapaxes(1, 2)
    assert_slopes([share], x, y, points, change + change.swapaxes(1, 2))


def test_a_formula_that_relies_on_orthogonal_vectors():
    x, y = matrix_fields(2, FAMILIES["near_rest"](3), ti.f32)

    @ti.kernel
    def apply():
        for i in x:
            values, q = ti.sym_eig(x[i] @ x[i].transpose())
            q[:, 2] = q[:, 0].cross(q[:, 1])
            y[i] = rebuild(KERNEL, q, ti.log(values), q)

    check([apply], x, y, eigen_logarithm)


@each_size
@pytest.mark.parametrize("function", [product, corotated])
def test_factors_that_the_next_kernel_uses(function, n):
    x, y, u, s, v = matrix_fields(5, FAMILIES["near_rest"](n), ti.f32)

    @ti.kernel
    def factorise():
        for i in x:
            u[i], s[i], v[i] = ti.svd(product(KERNEL, x[i]))

    def apply_to(a, factors):
        return function(SimpleNamespace(**vars(KERNEL) | {"svd": lambda _: factors}), a)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = apply_to(x[i], (u[i], s[i], v[i]))

    check([factorise, apply], x, y, function, tolerance=5e-3)


def test_values_on_both_sides_of_a_clamp():
    points = np.array([np.diag([0.975 + gap, 0.975 - 3 * gap]) for gap in (1e-5, 1e-4, 1e-3)])
    x, y = matrix_fields(2, points, ti.f32)
    x.from_numpy(points)

    @ti.kernel
    def project():
        for i in x:
            y[i] = snow(KERNEL, x[i])

    project()
    y.grad.fill(ti.Matrix([[0, 1], [1, 0]]))
    project.grad()
    assert x.grad.to_numpy()[:, 0, 1] == pytest.approx([0.25] * 3, abs=2e-3)


def test_an_eigenvector_turns_across_a_small_gap():
    gaps = 2.0 ** -np.arange(4, 22, 4)
    points = np.array([np.diag([1 + gap, 1]) for gap in gaps])
    x, y = matrix_fields(2, points, ti.f32)

    @ti.kernel
    def project():
        for i in x:
            first = eigen(KERNEL, x[i])[1][:, 0]
            y[i] = first.outer_product(first)

    change = directions_for(points)
    turns = (change[:, 0, 1] + change[:, 1, 0]) / 2 / gaps
    assert_slopes([project], x, y, points, turns[:, None, None] * (1 - np.eye(2)))


def test_a_guarded_root_stays_finite():
    points = FAMILIES["near_rest"](3)
    x, y = matrix_fields(2, points, ti.f32)

    @ti.kernel
    def apply():
        for i in x:
            u, s, v = ti.svd(x[i])
            rounding = (u @ s @ v.transpose() - x[i])[0, 0]
            y[i] = x[i]
            if rounding > 0:
                y[i] += 1e-9 * ti.sqrt(rounding)

    assert_slopes([apply], x, y, points, directions_for(points))


@each_size
def test_an_energy_has_no_gradient_at_rest(n):
    x, loss = differentiable((), ti.types.matrix(n, n, float), np.eye(n)), differentiable(())

    @ti.kernel
    def measure():
        loss[None] = sum([1e9 * ti.log(value) ** 2 for value in singular(KERNEL, x[None])[1]])

    with ti.ad.Tape(loss):
        measure()
    assert not x.grad.to_numpy().any()
