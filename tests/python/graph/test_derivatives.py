"""A run under a tape or in forward mode has the derivative of its launches."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

from .kernels import FLOATS, A, X, Y, graph_of, ndarray_of, scale

START = np.float32([0.5, 1, 2])


@ti.kernel
def square(x: FLOATS):
    for i in x:
        x[i] = x[i] ** 2


@ti.kernel
def total(x: FLOATS, loss: ti.template()):
    for i in x:
        loss[None] += x[i]


def test_a_tape_differentiates_each_launch():
    loss, x = ti.field(ti.f32, (), needs_grad=True), ndarray_of(START, needs_grad=True)
    graph = graph_of((square, X), (scale, A, X), (square, X), (total, X, loss))
    with ti.ad.Tape(loss):
        graph.run({"x": x, "a": 3})
    assert_allclose(loss[None], 9 * (START**4).sum())
    assert_allclose(x.grad.to_numpy(), 36 * START**3)


def test_a_scalar_that_is_read_from_a_field_keeps_its_derivative():
    loss, a = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))
    a[None] = 3
    x = ndarray_of(START, needs_grad=True)
    graph = graph_of((scale, A, X), (scale, A, X), (total, X, loss))
    with ti.ad.Tape(loss):
        graph.run({"x": x, "a": a[None]})
    assert_allclose(a.grad[None], 6 * START.sum())


def test_forward_mode_differentiates_each_launch():
    loss, x = ti.field(ti.f32, (), needs_dual=True), ti.field(ti.f32, 3, needs_dual=True)
    x.from_numpy(START)

    @ti.kernel
    def cube(a: ti.f32):
        for i in x:
            loss[None] += a * x[i] ** 3

    graph = graph_of((cube, A), (cube, A))
    with ti.ad.FwdMode(loss=loss, param=x, seed=[0, 0, 1]):
        graph.run({"a": 5})
    assert loss.dual[None] == 120


def test_a_tape_hears_of_a_run_on_another_thread():
    loss, x = ti.field(ti.f32, (), needs_grad=True), ndarray_of(START, needs_grad=True)
    graph = graph_of((square, X))
    thread = threading.Thread(target=graph.run, args=({"x": x},))

    def record():
        with ti.ad.Tape(loss):
            total(x, loss)
            thread.start()
            thread.join()
            total(x, loss)

    with pytest.raises(ti.TaichiRuntimeError, match="thread"):
        record()


def test_a_kernel_may_use_the_gradient_of_an_argument(tmp_path):
    @ti.kernel
    def descend(a: ti.f32, x: ti.types.ndarray(ti.f32, 1, needs_grad=True)):
        for i in x:
            x[i] -= a * x.grad[i]

    graph = graph_of((descend, A, X), (descend, A, Y), (descend, A, X))
    x, y = (ndarray_of([1, 2], needs_grad=True) for _ in range(2))
    x.grad.fill(1)
    y.grad.fill(10)
    graph.run({"a": 0.5, "x": x, "y": y})
    assert (x.to_numpy().tolist(), y.to_numpy().tolist()) == ([0, 1], [-4, -3])
    with pytest.raises(ti.TaichiRuntimeTypeError, match="has no .grad"):
        graph.run({"a": 0.5, "x": x, "y": ndarray_of([1, 2])})

    module = ti.aot.Module()
    module.add_graph("descend", graph)
    module.save(tmp_path)
    ti.aot.load(tmp_path).descend.run({"a": 1, "x": x, "y": y, "x.grad": y.grad, "y.grad": x.grad})
    assert (x.to_numpy().tolist(), y.to_numpy().tolist()) == ([-20, -19], [-5, -4])


def test_a_saved_graph_has_no_derivative_and_says_so(tmp_path):
    module = ti.aot.Module()
    module.add_graph("square", graph_of((square, X)))
    module.save(tmp_path)
    loss, x = ti.field(ti.f32, (), needs_grad=True), ndarray_of(START, needs_grad=True)
    graph = ti.aot.load(tmp_path).square

    def record():
        with ti.ad.Tape(loss):
            graph.run({"x": x})
            total(x, loss)

    with pytest.raises(ti.TaichiRuntimeError, match="square.*saved"):
        record()
