"""Factors that pass from one PyTorch function to the next keep the true derivative."""

import gc
import weakref

import numpy as np
import pytest

import taichi_lite as ti

torch = pytest.importorskip("torch")
each_size = pytest.mark.parametrize("n", [2, 3])
each_mode = pytest.mark.parametrize("mode", ["backward", "dual", "jacrev", "jacfwd"])
Matrices = ti.types.ndarray(ti.types.matrix(None, None, ti.f32))


@ti.func
def strain(u, s, v):
    logarithm = 0 * s
    for d in ti.static(range(s.n)):
        logarithm[d, d] = ti.log(s[d, d])
    return u @ logarithm @ v.transpose()


@ti.ad.torch_function
@ti.kernel
def factorise(x: Matrices, u: Matrices, s: Matrices, v: Matrices):
    for i in x:
        u[i], s[i], v[i] = ti.svd(x[i])


@ti.ad.torch_function
@ti.kernel
def square(s: Matrices):
    for i in s:
        for d in ti.static(range(s[i].n)):
            s[i][d, d] = s[i][d, d] ** 2


@ti.ad.torch_function
@ti.kernel
def compose(u: Matrices, s: Matrices, v: Matrices, y: Matrices):
    for i in y:
        y[i] = strain(u[i], s[i], v[i])


@ti.ad.torch_function
@ti.kernel
def both(x: Matrices, u: Matrices, s: Matrices, v: Matrices, y: Matrices):
    for i in x:
        u[i], s[i], v[i] = ti.svd(x[i])
    for i in y:
        y[i] = strain(u[i], s[i], v[i])


def blanks(x, count):
    return [torch.zeros(x.shape) for _ in range(count)]


def two_loops(x):
    return both(x, *blanks(x, 4))[3]


def two_functions(x):
    return compose(*factorise(x, *blanks(x, 3)), *blanks(x, 1))


def three_functions(x):
    u, s, v = factorise(x, *blanks(x, 3))
    return compose(u, square(s), v, *blanks(x, 1)) / 2


def through_pytorch(x):
    u, s, v = factorise(x, *blanks(x, 3))
    return compose(u, s * s, v, *blanks(x, 1)) / 2


def shear_slope(mode, function, diagonal):
    """That of the result's entry (0, 1), as the entries (0, 1) and (1, 0) grow together."""
    x = torch.diag(torch.tensor(diagonal, dtype=torch.float32))[None]
    shear = torch.zeros_like(x)
    shear[0, 0, 1] = shear[0, 1, 0] = 1
    if mode == "dual":
        forward_ad = torch.autograd.forward_ad
        with forward_ad.dual_level():
            result = function(forward_ad.make_dual(x, shear))
            return float(forward_ad.unpack_dual(result).tangent[0, 0, 1])
    if mode == "backward":
        (gradient,) = torch.autograd.grad(function(x.requires_grad_())[0, 0, 1], x)
    else:
        gradient = getattr(torch.func, mode)(function)(x)[0, 0, 1]
    return float((gradient * shear).sum())


@each_size
@each_mode
@pytest.mark.parametrize("function", [two_loops, two_functions, three_functions])
def test_a_logarithm_at_the_identity(function, mode, n):
    assert shear_slope(mode, function, [1] * n) == pytest.approx(1, rel=1e-3)
    assert shear_slope(mode, function, [2, 1, 0.5][:n]) == pytest.approx(np.log(2), rel=1e-5)


@each_mode
def test_values_that_pytorch_changes_are_refused_only_where_they_are_equal(mode):
    assert shear_slope(mode, through_pytorch, [2, 1]) == pytest.approx(np.log(2), rel=1e-5)
    with pytest.raises(ti.TaichiRuntimeError, match="at equal singular values") as raised:
        shear_slope(mode, through_pytorch, [1, 1])
    assert "u @ logarithm" in str(raised.value)


@each_mode
def test_a_product_that_pytorch_takes(mode):
    def product(x):
        u, s, v = factorise(x, *blanks(x, 3))
        return u @ s @ v.mT

    assert shear_slope(mode, product, [1, 1]) == pytest.approx(1)


def test_a_factor_shows_its_own_gradient():
    x = torch.diag(torch.tensor([4.0, 2.0]))[None].requires_grad_()
    u, s, v = factorise(x, *blanks(x, 3))
    (gradient,) = torch.autograd.grad(compose(u, s, v, *blanks(x, 1)).sum(), s)
    assert gradient[0].numpy() == pytest.approx(np.diag([0.25, 0.5]))


def test_the_factors_are_freed_with_their_tensors():
    x = torch.eye(2)[None].requires_grad_()
    two_functions(x).sum().backward()
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_tensors_on_a_tape():
    def slope(values):
        x = torch.eye(2)[None].requires_grad_()
        u, s, v, y = (each.requires_grad_() for each in blanks(x, 4))
        y.grad = torch.tensor([[[0.0, 1], [0, 0]]])
        with ti.ad.Tape():
            factorise.__wrapped__(x, u, s, v)
            compose.__wrapped__(u, values(s), v, y)
        return float(x.grad[0, 0, 1] + x.grad[0, 1, 0])

    assert slope(lambda s: s) == pytest.approx(1)
    with pytest.raises(ti.TaichiRuntimeError, match="at equal singular values"):
        slope(lambda s: s.mT)
