"""A tape keeps the values that later steps overwrite, and no more than those."""

import gc
import math
import weakref

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ad._foreign import Copies
from taichi_lite.ad._history import History

from ..support.gradients import check_tape, differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)

Field, Array = ti.template(), ti.types.ndarray()


@pytest.fixture
def saved(monkeypatch):
    """The number of elements in each copy that a tape makes."""
    counts, save = [], History.save

    def counting(self, buffer, box):
        counts.append(math.prod(end - first for first, end in box))
        save(self, buffer, box)

    monkeypatch.setattr(History, "save", counting)
    return counts


@ti.kernel
def add_squares(x: Field, loss: Field):
    for I in ti.grouped(x):
        loss[None] += x[I] ** 2


@ti.kernel
def add_sines(source: Field, target: Field):
    for I in ti.grouped(source):
        target[I] += 0.5 * ti.sin(source[I])


@ti.kernel
def set_to(x: Field, value: float):
    for I in ti.grouped(x):
        x[I] = value


def placed(layout):
    x, v = ti.field(float), ti.field(float)
    if layout == "interleaved with gradients":
        ti.root.dense(ti.ij, (4, 6)).place(x, x.grad, v, v.grad)
    elif layout == "blocks":
        ti.root.dense(ti.ij, (2, 2)).dense(ti.ij, (2, 3)).place(x, v, offset=(-1, 5))
    else:
        ti.root.dense(ti.j, 6).dense(ti.i, 4).place(x, v)
    ti.root.lazy_grad()
    return x, v


@pytest.mark.parametrize("layout", ["interleaved with gradients", "blocks", "columns"])
def test_state_stepped_in_place(layout):
    (x, v), loss = placed(layout), differentiable(())
    x.from_numpy(np.random.default_rng(0).uniform(-1, 1, (4, 6)))
    row, column = (-1, 5) if layout == "blocks" else (0, 0)

    @ti.kernel
    def nudge(i: int, j: int):
        x[row + i, column + j] += 0.3

    def run():
        for k in range(5):
            add_sines(x, v)
            nudge(k % 4, k)
            x[row + 3, column + k] = 0.1
            add_sines(v, x)
        add_squares(x, loss)

    check_tape(run, loss, x, v)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.fill(7),
        lambda x: x.from_numpy(np.zeros(3)),
        lambda x: x.copy_from(ti.ndarray(float, 3)),
        lambda x: x.__setitem__(1, 7),
        lambda x: set_to(x, 7),
        ti.ad.no_grad(lambda x: set_to(x, 7)),
        ti.ad.no_grad(lambda x: x.fill(7)),
        lambda x: ti.scatter_(x, 0, np.array([1]), np.array([7.0])),
        ti.ad.no_grad(lambda x: ti.scatter_(x, 0, np.array([1]), np.array([7.0]))),
        ti.algorithms.parallel_sort,
        lambda x: ti.algorithms.PrefixSumExecutor(3).run(x),
    ],
)
def test_a_constant_that_is_overwritten_later(overwrite):
    x, loss, weights = differentiable(3), differentiable(()), ti.field(float, 3)
    weights.from_numpy(np.array([3.0, 1, 2]))

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += weights[i] * x[i]

    with ti.ad.Tape(loss):
        weigh()
        overwrite(weights)
        after = weights.to_numpy()
    assert x.grad.to_numpy().tolist() == [3, 1, 2]
    assert weights.to_numpy().tolist() == after.tolist() != [3, 1, 2]


@pytest.mark.parametrize("is_viewed_first", [False, True])
def test_a_field_that_is_changed_through_a_view(is_viewed_first):
    if ti.cfg.arch != ti.cpu:
        pytest.skip("NumPy views only the CPU's memory")
    x, loss, weight = differentiable(()), differentiable(()), ti.field(float, 1)

    @ti.kernel
    def weigh():
        loss[None] += weight[0] * x[None]

    view = np.asarray(weight) if is_viewed_first else None
    with ti.ad.Tape(loss):
        for _ in range(4):
            weigh()
            view = np.asarray(weight) if view is None else view
            view += 1
    assert x.grad[None] == 0 + 1 + 2 + 3


@pytest.mark.parametrize("view", [lambda w: w, lambda w: np.broadcast_to(w[:1], (3, 2))])
def test_a_numpy_argument_that_python_changes(view):
    x, loss, weights = differentiable(2), differentiable(()), np.ones((3, 2))

    @ti.kernel
    def weigh(w: Array, row: int):
        for i in x:
            loss[None] += w[row, i] * x[i]

    with ti.ad.Tape(loss, grad_check=[x]):
        for row in range(3):
            weigh(view(weights), row)
            weights += 1
    assert (x.grad.to_numpy().tolist(), weights.min()) == ([6, 6], 4)


@pytest.mark.parametrize("clock", ["argument", "field", "array"])
@pytest.mark.parametrize("time_axis", [0, 1])
def test_state_with_a_time_axis_is_not_copied(saved, clock, time_axis):
    x = differentiable((9, 9), values=np.full((9, 9), 0.5))
    loss, now = differentiable(()), ti.field(int, ())

    @ti.func
    def at(t, i):
        return ti.Vector([t, i] if ti.static(time_axis == 0) else [i, t])

    @ti.kernel
    def step(given: int, array: Array):
        t = given
        if ti.static(clock != "argument"):
            t = now[None] if ti.static(clock == "field") else array[0]
        for i in range(9):
            x[at(t + 1, i)] = ti.sin(x[at(t, i)] + x[at(t, 8 - i)])

    def run():
        for t in range(8):
            now[None] = t
            step(t, np.array([t], np.int32))
        add_squares(x, loss)

    check_tape(run, loss, x)
    assert sum(saved) <= 8


def test_a_ring_of_two_rows_is_copied_a_row_at_a_time(saved):
    x, loss = differentiable((2, 50), values=np.ones((2, 50))), differentiable(())
    cosines = differentiable(50)

    @ti.kernel
    def read(t: int):
        for i in range(50):
            cosines[i] = ti.cos(x[t % 2, i])

    @ti.kernel
    def write(t: int):
        for i in range(50):
            x[(t + 1) % 2, i] = cosines[i]

    check_tape(lambda: [*((read(t), write(t)) for t in range(6)), add_squares(x, loss)], loss, x)
    assert saved == [50] * 5


def test_linear_updates_need_no_copies(saved):
    x, v, loss = differentiable(4, values=[1, 2, 3, 4]), differentiable(4), differentiable(())

    @ti.kernel
    def step():
        for i in x:
            v[i] = 0.9 * v[i] - 0.1 * x[i]
            x[i] += v[i]

    check_tape(lambda: [*(step() for _ in range(5)), add_squares(x, loss)], loss, x, v)
    assert saved == []


def test_a_hand_written_gradient_rebuilds_its_own_work_space(saved):
    x = differentiable((6, 3), values=np.full((6, 3), 0.8))
    work, loss = differentiable(3), differentiable(())

    @ti.kernel
    def gather(t: int):
        for i in work:
            work[i] = x[t, i] * x[t, 2 - i]

    @ti.kernel
    def advance(t: int):
        for i in work:
            x[t + 1, i] = ti.cos(work[i])

    @ti.ad.grad_replaced
    def step(t):
        gather(t)
        advance(t)

    @ti.ad.grad_for(step)
    def step_gradient(t):
        gather(t)
        advance.grad(t)
        gather.grad(t)

    check_tape(lambda: [*map(step, range(5)), add_squares(x, loss)], loss, x)
    assert saved == []


def test_checkpoints_of_state_that_is_stepped_in_place(saved):
    x, v, loss = differentiable(3, values=[1, 2, 3]), differentiable(3), differentiable(())
    checkpoints = {}

    def ten_steps():
        for _ in range(10):
            add_sines(x, v)
            add_sines(v, x)

    @ti.ad.grad_replaced
    def stretch(k):
        checkpoints[k] = x.to_numpy(), v.to_numpy()
        ten_steps()

    @ti.ad.grad_for(stretch)
    def stretch_gradient(k):
        x.from_numpy(checkpoints[k][0])
        v.from_numpy(checkpoints[k][1])
        with ti.ad.Tape():
            ten_steps()

    def run():
        add_sines(x, v)
        for k in range(3):
            stretch(k)
        add_squares(x, loss)
        assert len(saved) <= 1

    check_tape(run, loss, x, v, tolerance=1e-5)


@pytest.mark.parametrize("by_kernels", [True, False])
def test_a_hand_written_gradient_is_refused_what_was_not_kept(by_kernels):
    x, work, loss = differentiable(3, values=[1, 2, 3]), differentiable(3), differentiable(())

    @ti.ad.grad_replaced
    def step():
        add_sines(x, work)
        add_squares(work, loss)

    @ti.ad.grad_for(step)
    def step_gradient():
        add_squares.grad(work, loss) if by_kernels else work.to_numpy()

    with pytest.raises(ti.TaichiRuntimeError, match=r"step\(\) needs"), ti.ad.Tape(loss):
        step()
        step()


def test_a_hand_written_gradient_may_undo_a_reversible_step(saved):
    x, v, loss = differentiable(3, values=[1, 2, 3]), differentiable(3), differentiable(())

    @ti.kernel
    def subtract_sines(source: Field, target: Field):
        for i in source:
            target[i] -= 0.5 * ti.sin(source[i])

    @ti.ad.grad_replaced
    def step():
        add_sines(x, v)
        add_sines(v, x)

    @ti.ad.grad_for(step)
    def undo_step():
        for source, target in ((v, x), (x, v)):
            add_sines.grad(source, target)
            subtract_sines(source, target)

    def run():
        for _ in range(4):
            step()
        add_squares(x, loss)

    check_tape(run, loss, x, v)
    assert saved == []


@pytest.mark.parametrize("in_a_field", [False, True])
def test_an_index_that_is_computed_from_a_float_time_is_bounded(saved, in_a_field):
    x, loss = differentiable((21, 3), values=np.ones((21, 3))), differentiable(())
    clock = ti.field(ti.f32, ())

    @ti.kernel
    def step(time: ti.f32):
        for i in range(3):
            row = int(ti.round((clock[None] if ti.static(in_a_field) else time) / 0.1))
            x[row + 1, i] = ti.sin(x[row, i])

    def run():
        for k in range(20):
            clock[None] = 0.1 * k
            step(0.1 * k)
        add_squares(x, loss)

    check_tape(run, loss, x)
    assert set(saved) <= {1}  # the clock


@pytest.mark.parametrize("time", [0.3, 0.7, 0.29999998, -0.0])
def test_a_float_index_at_a_boundary_keeps_either_row(time):
    x, loss = differentiable(9, values=np.arange(9) / 7), differentiable(())

    @ti.kernel
    def turn(time: ti.f32):
        x[int(time / ti.f32(0.1))] = 2

    def run():
        add_squares(x, loss)
        turn(time)

    check_tape(run, loss, x)


def test_a_few_rows_of_a_large_array_are_kept_without_the_rest(monkeypatch):
    weights, loss = differentiable(4), differentiable(())
    data, rows = np.arange(400_000.0).reshape(-1, 4), ti.field(int, 2)
    rows.from_numpy(np.array([7, 90_000]))
    monkeypatch.setattr(Copies, "keep", lambda *_: pytest.fail("it was copied"))

    @ti.kernel
    def score(data: Array):
        for k, j in ti.ndrange(2, 4):
            loss[None] += weights[j] * data[rows[k], j]

    expected = data[7] + data[90_000]
    with ti.ad.Tape(loss):
        score(data)
        data[:] = 0
    assert weights.grad.to_numpy() == pytest.approx(expected)


def test_a_hand_written_gradient_finds_its_inputs_and_results():
    x, y, loss = differentiable(3, values=[0.1, 0.2, 0.3]), differentiable(3), differentiable(())

    @ti.kernel
    def grow(rate: Array):
        for i in x:
            y[i] = ti.exp(rate[0] * x[i] ** 2)

    @ti.kernel
    def grow_gradient(rate: Array):
        for i in x:
            x.grad[i] += y.grad[i] * y[i] * rate[0] * 2 * x[i]
            y.grad[i] = 0

    replaced = ti.ad.grad_replaced(grow)
    ti.ad.grad_for(replaced)(grow_gradient)

    def run():
        rate = np.ones(1)
        for _ in range(3):
            replaced(rate)
            add_sines(y, x)
            rate *= 0.5
        add_squares(x, loss)

    check_tape(run, loss, x)


def test_fields_are_put_back_if_the_backward_pass_raises():
    x, loss = differentiable(2, values=[1, 2]), differentiable(())
    without_gradient = ti.ad.grad_replaced(lambda: None)
    with pytest.raises(ti.TaichiRuntimeError, match="no gradient yet"), ti.ad.Tape(loss):
        without_gradient()
        add_squares(x, loss)
        x.fill(5)
    assert x.to_numpy().tolist() == [5, 5]


def test_a_finished_tape_holds_no_field():
    x, middle, loss = differentiable(2), ti.field(float, 2), differentiable(())
    with ti.ad.Tape(loss):
        add_sines(x, middle)
        add_squares(middle, loss)
        middle.fill(1)
    memories = [weakref.ref(each._storage()[0].components[0].allocation) for each in (x, middle)]
    del x, middle
    gc.collect()
    assert [memory() for memory in memories] == [None, None]


@pytest.mark.parametrize("output", ["result", "plain field"])
def test_an_output_that_a_hand_written_gradient_cannot_know_is_refused(output):
    x, y, loss = differentiable(3), ti.field(float, 3), differentiable(())

    @ti.ad.grad_replaced
    def double():
        y.from_numpy(2 * x.to_numpy())
        return 2 * x[0]

    with pytest.raises(ti.TaichiRuntimeError, match="is lost|cannot differ"), ti.ad.Tape(loss):
        result = double()
        add_squares(y, loss) if output == "plain field" else set_to(loss, result)


def test_a_hand_written_gradient_finds_the_arrays_and_vectors_that_python_has_changed():
    x, loss = differentiable(2), differentiable(())
    weights, scales = np.ones(2), ti.Vector([1.0, 2.0])

    @ti.kernel
    def score(weights: Array, scales: ti.math.vec2):
        for i in x:
            loss[None] += weights[i] * scales[i] * x[i]

    step = ti.ad.grad_replaced(lambda scales: score(weights, scales))
    ti.ad.grad_for(step)(lambda scales: score.grad(weights, scales))
    with ti.ad.Tape(loss):
        for _ in range(2):
            step(scales)
            weights *= 10
            scales[0] = 3
    assert x.grad.to_numpy() == pytest.approx([31, 22])
    assert weights.tolist() == [100, 100]
