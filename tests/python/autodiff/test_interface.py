"""Where gradients are kept, and what tapes, methods and saved modules do with them."""

import gc
import weakref

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)
Array = ti.types.ndarray(ti.f64, 1)


@ti.kernel
def sum_squares(x: ti.template(), loss: ti.template()):
    for index in ti.grouped(x):
        loss[None] += x[index] ** 2


@ti.kernel
def weigh(x: Array, weights: ti.types.ndarray(ti.f64, 1, needs_grad=False), loss: Array):
    for i in x:
        loss[0] += weights[i] * x[i] ** 2


def filled(values, **options):
    array = ti.ndarray(ti.f64, len(values), **options)
    array.from_numpy(np.array(values))
    return array


def test_lazy_grad_follows_blocks_and_offsets_and_renews_kernels():
    x, count, loss = ti.field(float), ti.field(int), differentiable(())
    ti.root.dense(ti.ij, 2).dense(ti.ij, (2, 3)).place(x, count, offset=(-2, 5))
    values = np.arange(24.0).reshape(4, 6)
    x.from_numpy(values)
    with ti.ad.Tape(loss):
        sum_squares(x, loss)
    ti.root.lazy_grad()
    with ti.ad.Tape(loss):
        sum_squares(x, loss)
    np.testing.assert_array_equal(x.grad.to_numpy(), 2 * values)
    assert (x.grad[-2, 6], count.grad, x.grad.grad) == (2, None, None)


def test_gradients_placed_beside_their_fields_are_cleared_alone():
    x = ti.field(float, needs_grad=True, needs_dual=True)
    ti.root.dense(ti.i, 3).place(x, x.grad, x.dual)
    for each in (x, x.grad, x.dual):
        each.fill(1)
    ti.ad.clear_all_gradients()
    assert [each.to_numpy().sum() for each in (x, x.grad, x.dual)] == [3, 0, 3]


def test_a_builder_frees_the_gradients_too():
    builder, x, outside = ti.FieldsBuilder(), ti.field(float), ti.field(float, 2)
    builder.dense(ti.i, 2).place(x)
    builder.lazy_grad()
    tree = builder.finalize()
    assert x.grad.shape == (2,)
    tree.destroy()
    for gradient, problem in ((x.grad, "destroyed"), (outside.grad, "not placed")):
        with pytest.raises(ti.TaichiRuntimeError, match=problem):
            gradient[0]


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_struct_fields_and_components(layout):
    body = ti.types.struct(mass=float, velocity=ti.math.vec2)
    bodies, energy = body.field(shape=2, needs_grad=True, layout=layout), differentiable(())
    bodies.fill(body(2, (3, 4)))
    upward = bodies.velocity.get_scalar_field(1)

    @ti.kernel
    def add_energy():
        for i in bodies:
            energy[None] += bodies[i].mass * bodies[i].velocity.norm_sqr() / 2 + upward[i]

    with ti.ad.Tape(energy):
        add_energy()
    assert (bodies.grad[1].mass, bodies.velocity.grad[1].to_list()) == (12.5, [6, 9])
    assert upward.grad[0] == 9


def test_a_differentiated_field_is_freed_with_its_last_reference():
    x, loss = differentiable(4), differentiable(())
    gc.disable()
    try:
        with ti.ad.Tape(loss):
            sum_squares(x, loss)
        memories = [weakref.ref(each.snode._tree.allocation()) for each in (x, x.grad)]
        del x
        assert [memory() for memory in memories] == [None, None]
    finally:
        gc.enable()


def test_ndarrays_in_both_modes():
    x = filled([1, 2, 3], needs_grad=True, needs_dual=True)
    weights = filled([1, 10, 100], needs_grad=True)
    loss = filled([9], needs_grad=True, needs_dual=True)
    with ti.ad.Tape(loss):
        weigh(x, loss=loss, weights=weights)
    assert (loss[0], x.grad.to_numpy().tolist()) == (941, [2, 40, 600])
    assert not weights.grad.to_numpy().any()
    for _ in range(2):
        with ti.ad.FwdMode(loss, x, seed=[1, 1, 0]):
            weigh(x, weights, loss)
            weigh(np.ones(3), weights, loss)
        assert (loss.dual[0], x.dual[0]) == (42, 0)


def test_a_kernel_reads_the_gradient_of_an_array():
    @ti.kernel
    def descend(x: Array, rate: float):
        for i in x:
            x[i] -= rate * x.grad[i]

    x = filled([1, 2], needs_grad=True)
    x.grad.fill(4)
    descend(x, 0.5)
    assert x.to_numpy().tolist() == [-1, 0]
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'x' of descend.. has no .grad"):
        descend(filled([1]), 0.5)


def test_the_gradient_sees_the_globals_and_arguments_of_the_forward_call():
    x, loss = differentiable((), values=1), differentiable(())
    scale = [2]

    @ti.kernel
    def apply(v: ti.math.vec2) -> float:
        loss[None] += scale[0] * v.x * x[None]
        return v.x

    v = ti.math.vec2(3, 0)
    with ti.ad.Tape(loss):
        assert apply(v) == 3
        scale[0], v.x = 100, 5
        apply(v)
    assert (loss[None], x.grad[None]) == (16, 16)


def test_fill_and_copy_from_are_differentiated():
    x, work, loss = differentiable(2, values=[1, 2]), differentiable(2), differentiable(())

    @ti.kernel
    def accumulate():
        for i in work:
            work[i] += x[i]
        for i in work:
            loss[None] += work[i]

    def run():
        work.copy_from(x)
        accumulate()
        work.fill(0)
        accumulate()
        work.from_numpy(np.ones(2))
        accumulate()

    with ti.ad.Tape(loss, grad_check=[x]):
        run()
    assert x.grad.to_numpy().tolist() == [4, 4]
    with ti.ad.FwdMode(loss, x, seed=[1, 0]):
        run()
    assert loss.dual[None] == 4


@ti.data_oriented
class Model:
    def __init__(self):
        self.x, self.loss = differentiable((), values=3), differentiable(())

    @ti.kernel
    def add_square(self, scale: float):
        """Adds a multiple of the square."""
        self.loss[None] += scale * self.x[None] ** 2

    @ti.ad.grad_replaced
    def twice(self, scale):
        self.add_square(scale)
        self.add_square(scale)

    @ti.ad.grad_for(twice)
    def twice_backward(self, scale):
        self.add_square.grad(100 * scale)

    @ti.ad.no_grad
    def unseen(self):
        self.add_square(1000)


def test_methods_with_gradients_of_their_own():
    model = Model()
    with ti.ad.Tape(model.loss):
        model.add_square(1)
        model.twice(scale=1)
        model.unseen()
    assert (model.loss[None], model.x.grad[None]) == (9027, 606)
    model.twice.grad(1)
    Model.add_square.grad(model, 1)
    assert model.x.grad[None] == 1212
    with ti.ad.FwdMode(model.loss, model.x):
        model.twice(1)
        model.unseen()
    assert model.loss.dual[None] == 12


def test_a_bound_kernel_is_like_a_bound_method():
    model = Model()
    bound = model.add_square
    assert (bound.__name__, bound.__doc__) == ("add_square", "Adds a multiple of the square.")
    assert {bound} == {model.add_square} != {Model().add_square}
    assert weakref.WeakMethod(bound)() == bound


def test_gradients_are_saved_in_modules(tmp_path):
    model = Model()
    module = ti.aot.Module()
    module.add_kernel(weigh.grad)
    module.add_kernel(model.add_square.grad, name="back")
    for name, field in {"x": model.x, "slope": model.x.grad, "seed": model.loss.grad}.items():
        module.add_field(name, field)
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)

    x, slopes, one = np.array([1.0, 2.0]), np.zeros(2), np.ones(1)
    loaded.weigh_grad(x, np.array([1.0, 10.0]), np.zeros(1), x_grad=slopes, loss_grad=one)
    assert slopes.tolist() == [2, 40]
    loaded.x[None], loaded.seed[None] = 5, 1
    loaded.back(3)
    assert loaded.slope[None] == 30
    with pytest.raises(ti.TaichiRuntimeError, match="saved module"), ti.ad.Tape(model.loss):
        loaded.back(3)
