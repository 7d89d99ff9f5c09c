"""The gradients of sparse fields themselves, `kernel.grad` on them, and a sparse simulation."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.sparse_scene import (
    CELLS,
    LAYOUTS,
    POINT,
    SEPARATE,
    Scene,
    active_cells,
    measure,
    mix,
    scatter,
)

pytestmark = pytest.mark.init(default_fp=ti.f64)
Field = ti.template()
INPUT = {1: 0.5, 2: 0.0, 17: 1.5}


@ti.kernel
def read_everywhere(u: Field, loss: Field):
    for i in range(CELLS):
        loss[None] += ti.exp(u[i])


def load(s):
    for index, value in INPUT.items():
        s.u[index] = value
    return active_cells(s.u), np.exp(s.u.to_numpy())


@pytest.mark.parametrize("placement", ["beside", "lazy", *SEPARATE])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_inactive_read_has_no_derivative_and_activates_nothing(layout, placement):
    s = Scene(layout, placement)
    active, slopes = load(s)
    for _ in range(2):
        with ti.ad.Tape(s.loss, grad_check=[s.u]):
            read_everywhere(s.u, s.loss)
        np.testing.assert_allclose(s.u.grad.to_numpy(), active * slopes)
    read_everywhere.grad(s.u, s.loss)
    np.testing.assert_allclose(s.u.grad.to_numpy(), 2 * active * slopes)
    with ti.ad.FwdMode(s.loss, s.u, np.ones(CELLS)):
        read_everywhere(s.u, s.loss)
    assert s.loss.dual[None] == pytest.approx((active * slopes).sum())
    ti.ad.clear_all_gradients()
    assert not s.u.grad.to_numpy().any()
    np.testing.assert_array_equal(active_cells(s.u), active)


@pytest.mark.parametrize("placement", ["beside", *SEPARATE])
def test_an_input_that_is_cleared_and_written_again(placement):
    s = Scene("nested", placement)
    active, slopes = load(s)
    with ti.ad.Tape(s.loss):
        read_everywhere(s.u, s.loss)
        s.node.deactivate_all()
        for index in (30, *INPUT):
            s.u[index] = 3
        read_everywhere(s.u, s.loss)
    np.testing.assert_allclose(s.u.grad.to_numpy(), active * slopes)


def test_an_input_that_ends_inactive_needs_a_gradient_with_cells_of_its_own():
    def run(s):
        with ti.ad.Tape(s.loss):
            read_everywhere(s.u, s.loss)
            s.node.deactivate_all()

    s = Scene("pointer", "dense")
    active, slopes = load(s)
    run(s)
    np.testing.assert_allclose(s.u.grad.to_numpy(), active * slopes)
    load(s := Scene("pointer"))
    with pytest.raises(ti.TaichiRuntimeError, match=r"'u' held on entry.*left inactive"):
        run(s)
    assert not active_cells(s.u).any()


def test_a_sparse_loss_keeps_its_gradient_when_it_is_cleared():
    s, loss = Scene("pointer"), ti.field(float, needs_grad=True)
    ti.root.pointer(ti.i, 1).place(loss, loss.grad)

    @ti.kernel
    def square():
        loss[0] += s.x[1] ** 2

    s.reset()
    with ti.ad.Tape(loss):
        square()
        ti.deactivate_all_snodes()
        square()
    np.testing.assert_allclose(s.x.grad.to_numpy(), [0, 2 * POINT[1], 0, 0])


def test_a_gradient_may_not_lie_in_the_cells_of_another_field():
    s, other = Scene("pointer", "borrowed"), ti.field(float)
    ti.root.bitmasked(ti.i, CELLS).place(other, s.u.grad)
    with pytest.raises(ti.TaichiRuntimeError, match="cells of another field"):
        read_everywhere.grad(s.u, s.loss)


def test_gradients_that_are_placed_after_the_first_use():
    s = Scene("nested", "borrowed")
    active, slopes = load(s)
    read_everywhere.grad(s.u, s.loss)
    ti.root.lazy_grad()
    s.loss.grad[None] = 1
    read_everywhere.grad(s.u, s.loss)
    np.testing.assert_allclose(s.u.grad.to_numpy(), active * slopes)


@pytest.mark.parametrize("placement", ["beside", *SEPARATE])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_kernel_grad_through_a_grid(layout, placement):
    s = Scene(layout, placement)
    calls = [(scatter, s.x, s.u, 3), (mix, s.u, s.v), (measure, s.v, s.x, s.loss)]

    def program():
        for kernel, *arguments in calls:
            kernel(*arguments)

    slopes = s.differences(program)
    s.run(program)
    active = active_cells(s.u)
    s.loss.grad[None] = 1
    for kernel, *arguments in reversed(calls):
        kernel.grad(*arguments)
    np.testing.assert_allclose(s.x.grad.to_numpy(), slopes, rtol=1e-6)
    np.testing.assert_array_equal(active_cells(s.u), active)


@ti.kernel
def grows(u: Field, x: Field):
    for i in u:
        u[(i + 1) % CELLS] += x[0]


@ti.kernel
def sums_and_grows(u: Field, x: Field):
    count = 0
    for _ in u:
        count += 1
    u[9] += x[0] * count


@ti.kernel
def asks_and_writes(u: Field, x: Field):
    if not ti.is_active(u.parent(), 3):
        u[3] = x[0]


@ti.kernel
def uses_and_deactivates(u: Field, x: Field):
    x[0] += u[3]
    ti.deactivate(u.parent(), 3)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (grows, "which cells were active"),
        (sums_and_grows, "which cells were active"),
        (asks_and_writes, "which cells were active"),
        (uses_and_deactivates, "deactivates cells of 'u'"),
    ],
)
def test_kernel_grad_refuses_what_only_a_tape_keeps(kernel, cause):
    s = Scene("bitmasked")
    with pytest.raises(ti.TaichiSyntaxError, match=f"{cause}.*ti.ad.Tape"):
        kernel.grad(s.u, s.x)


def test_kernel_grad_appends_nothing():
    s, items, numbers = Scene("pointer"), ti.field(float, needs_grad=True), ti.field(int)
    ti.root.dynamic(ti.i, 16).place(items, items.grad)
    ti.root.dynamic(ti.i, 16).place(numbers)

    @ti.kernel
    def note():
        for p in s.x:
            ti.append(numbers.parent(), [], p)
            ti.activate(s.node, p)
            s.loss[None] += s.x[p] ** 2

    @ti.kernel
    def push():
        for p in s.x:
            ti.append(items.parent(), [], [s.x[p], 0.0])

    s.run(note)
    s.node.deactivate_all()
    s.loss.grad[None] = 1
    note.grad()
    np.testing.assert_allclose(s.x.grad.to_numpy(), 2 * POINT)
    assert active_cells(numbers).sum() == 4
    assert not active_cells(s.u).any()
    with pytest.raises(ti.TaichiSyntaxError, match="index that this append gave"):
        push.grad()


def test_a_torch_function_remembers_the_cells_that_it_read():
    torch = pytest.importorskip("torch")
    s = Scene("bitmasked")
    load(s)

    @ti.kernel
    def weigh(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in s.u:
            out[0] += (s.u[i] + 1) * a[i] ** 2

    a = torch.ones(CELLS, dtype=torch.float64, requires_grad=True)
    expected = 2 * active_cells(s.u) * (s.u.to_numpy() + 1)
    out = ti.ad.torch_function(weigh)(a, torch.zeros(1, dtype=torch.float64))
    s.node.deactivate_all()
    s.u[9] = 5
    out.sum().backward()
    np.testing.assert_allclose(a.grad.numpy(), expected)


@pytest.mark.parametrize("leaf", ["dense", "bitmasked"])
def test_state_with_an_axis_for_time(leaf):
    steps, width = 12, 3000
    u, loss = ti.field(float), ti.field(float, (), needs_grad=True)
    getattr(ti.root.pointer(ti.ij, (steps + 1, 2**14)), leaf)(ti.j, 8).place(u)
    ti.root.lazy_grad()

    @ti.kernel
    def step(t: int):
        for i in range(width):
            u[t + 1, 2 * i] = ti.sin(u[t, 2 * i]) + u[t + 1, 2 * i]

    @ti.kernel
    def add_last():
        for t, i in u:
            if t == steps:
                loss[None] += u[t, i]

    u[0, 10] = value = 0.5
    with ti.ad.Tape(loss):
        for t in range(steps):
            step(t)
        add_last()
    slope = 1
    for _ in range(steps):
        value, slope = np.sin(value), slope * np.cos(value)
    assert (u[steps, 10], u.grad[0, 10]) == pytest.approx((value, slope))


def simulate(holder, clear, offset, centre):
    """The gradient of a few steps of a particle-in-cell method, for the initial velocities."""
    count = 12
    x, v = (ti.Vector.field(3, float, count, needs_grad=True) for _ in range(2))
    loss = ti.field(float, (), needs_grad=True)
    momentum, mass = ti.Vector.field(3, float), ti.field(float)
    holder.place(momentum, mass, offset=offset)

    @ti.func
    def weight(p, node):
        distance = 1 - abs(x[p] - node)
        return distance[0] * distance[1] * distance[2]

    @ti.kernel
    def to_grid():
        for p in x:
            for corner in ti.static(ti.grouped(ti.ndrange(2, 2, 2))):
                node = ti.floor(x[p], int) + corner
                momentum[node] += weight(p, node) * v[p]
                mass[node] += weight(p, node)

    @ti.kernel
    def update():
        for node in ti.grouped(mass):
            if mass[node] > 0:
                momentum[node] = momentum[node] / mass[node] - 0.1

    @ti.kernel
    def to_particles():
        for p in x:
            speed = ti.Vector.zero(float, 3)
            for corner in ti.static(ti.grouped(ti.ndrange(2, 2, 2))):
                node = ti.floor(x[p], int) + corner
                speed += weight(p, node) * momentum[node]
            v[p] = speed
            x[p] += speed
            loss[None] += speed.norm_sqr()

    generator = np.random.default_rng(0)
    x.from_numpy(centre + generator.uniform(-2, 2, (count, 3)))
    v.from_numpy(generator.uniform(-1, 1, (count, 3)))
    with ti.ad.Tape(loss):
        for _ in range(4):
            clear(momentum, mass)
            to_grid()
            update()
            to_particles()
    return v.grad.to_numpy()


def test_a_simulation_in_a_vast_domain_has_the_gradient_of_its_dense_twin():
    def zero(*fields):
        for field in fields:
            field.fill(0)

    dense = simulate(ti.root.dense(ti.ijk, 16), zero, (-8,) * 3, 0)
    top = ti.root.pointer(ti.ijk, 32)
    cells = top.pointer(ti.ijk, 32).dense(ti.ijk, 4)
    sparse = simulate(cells, lambda *_: top.deactivate_all(), (-2048,) * 3, 1024)
    assert np.abs(dense).min() > 0
    np.testing.assert_allclose(sparse, dense, rtol=1e-8)
