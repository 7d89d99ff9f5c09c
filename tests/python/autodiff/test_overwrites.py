"""A tape differentiates kernels that destroy values which their own gradient needs."""

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ad import _log

from ..support.gradients import check_tape, differentiable

pytestmark = [
    pytest.mark.init(default_fp=ti.f64),
    pytest.mark.filterwarnings("ignore:the iterations of this parallel loop share"),
]

COUNT = 37
Field, Array = ti.template(), ti.types.ndarray()


@ti.kernel
def weigh(x: Field, loss: Field):
    for i in x:
        loss[None] += ti.sin(i + 1.0) * x[i]


@ti.kernel
def squares(x: Field, to: Field):
    for i in x:
        x[i] = x[i] ** 2


@ti.kernel
def clamps(x: Field, to: Field):
    for i in x:
        if x[i] < 0.7:
            x[i] = 0.25 * x[i] + 0.5


@ti.kernel
def overwrites_in_a_later_loop(x: Field, to: Field):
    total = 0.0
    for i in x:
        total += ti.sin(x[i])
    for i in x:
        x[i] *= total


@ti.kernel
def carries_along(x: Field, to: Field):
    ti.loop_config(serialize=True)
    for i in range(1, COUNT):
        x[i] = ti.sin(x[i - 1] * x[i])


@ti.kernel
def hops(x: Field, to: Field):
    ti.loop_config(serialize=True)
    for i in range(COUNT):
        x[to[i]] = ti.tanh(x[i])
        to[i] = 0


@ti.kernel
def repeats_a_number_of_times_from_the_data(x: Field, to: Field):
    for i in x:
        for _ in range(to[i] % 4):
            x[i] = ti.cos(x[i])


@ti.kernel
def repeats_until_small(x: Field, to: Field):
    for i in x:
        while x[i] > 0.1:
            for k in range(2):
                x[i] *= 0.5 + 0.1 * k * x[i]
            if to[i] == 3:
                break


@ti.kernel
def multiplies_into_bins(x: Field, to: Field):
    for i in range(8, COUNT):
        x[to[i] % 8] *= x[i]


@ti.kernel
def multiplies_atomically(x: Field, to: Field):
    for i in range(8, COUNT):
        ti.atomic_mul(x[to[i] % 8], x[i])


@ti.kernel
def scales_its_maxima(x: Field, to: Field):
    for i in range(8, COUNT):
        ti.atomic_max(x[to[i] % 8], x[i])
    for i in range(8):
        x[i] = x[i] ** 3


@ti.kernel
def reads_a_running_maximum(x: Field, to: Field):
    ti.loop_config(serialize=True)
    for i in range(1, COUNT):
        ti.atomic_max(x[0], x[i])
        x[i] *= x[0]


@ti.kernel
def contends_with_a_sum(x: Field, to: Field):
    total = 0.0
    for i in x:
        total += x[i]
    for i in range(1, COUNT):
        ti.atomic_min(x[0], x[i] / total)


@ti.kernel
def feeds_a_variable_back(x: Field, to: Field):
    state = 0.3
    for i in x:
        state = ti.sin(state * x[i] + 1)
        x[i] = state


@ti.kernel
def swaps_if_equal(x: Field, to: Field):
    x[1] *= ti.atomic_cas(x[0], x[0], x[2] ** 2)


@pytest.mark.parametrize(
    "kernel",
    [
        squares,
        clamps,
        overwrites_in_a_later_loop,
        carries_along,
        hops,
        repeats_a_number_of_times_from_the_data,
        repeats_until_small,
        multiplies_into_bins,
        multiplies_atomically,
        scales_its_maxima,
        reads_a_running_maximum,
        contends_with_a_sum,
        feeds_a_variable_back,
        swaps_if_equal,
    ],
)
def test_a_kernel_that_overwrites_its_input(kernel):
    rng = np.random.default_rng(1)
    x, loss = differentiable(COUNT, values=rng.uniform(0.5, 1.2, COUNT)), differentiable(())
    to = ti.field(int, COUNT)
    to.from_numpy(rng.integers(0, COUNT, COUNT))

    def run():
        kernel(x, to)
        kernel(x, to)
        weigh(x, loss)

    check_tape(run, loss, x, others=[to])


@pytest.mark.parametrize("dtype", [ti.f16, ti.bf16, ti.f32, ti.f64])
def test_values_of_every_width_are_kept(dtype):
    x, loss = differentiable(3, dtype, [1, 2, 3]), differentiable(())
    factors = [ti.field(each, 3) for each in (ti.u1, ti.i8, ti.u16, ti.i64)]
    for field, value in zip(factors, (1, -2, 3, -(2**40)), strict=True):
        field.fill(value)

    @ti.kernel
    def scale():
        for i in x:
            x[i] = x[i] * x[i]
            factor = 2.0**-40
            for k in ti.static(range(4)):
                factor *= factors[k][i]
                factors[k][i] = 0
            loss[None] += factor * x[i]

    with ti.ad.Tape(loss):
        scale()
    assert x.grad.to_numpy().tolist() == [12, 24, 36]


@pytest.fixture
def logs(monkeypatch):
    """The length of each log that is made, in words."""
    lengths = []

    def allocate(dtype, words):
        lengths.append(words)
        return ti.ndarray(dtype, words)

    monkeypatch.setattr(_log, "ScalarNdarray", allocate)
    return lengths


@pytest.mark.parametrize("kind", ["field", "ndarray"])
def test_all_pairs_keep_one_copy_and_not_one_for_each_pair(logs, kind):
    make = ti.Vector.field if kind == "field" else ti.Vector.ndarray
    options = {"offset": (-3, 0)} if kind == "field" else {}
    x, v = (make(2, float, (4, COUNT), needs_grad=True, **options) for _ in range(2))
    x.from_numpy(np.random.default_rng(2).uniform(-1, 1, (4, COUNT, 2)))
    loss, annotation = differentiable(()), Field if kind == "field" else Array

    @ti.kernel
    def step(x: annotation, v: annotation, row: int):
        for i in range(COUNT):
            for j in range(COUNT):
                v[row, i] += 0.01 * ti.sin(x[row, j] - x[row, i])
        for i in range(COUNT):
            x[row, i] += v[row, i]
            loss[None] += x[row, i].x * v[row, i].y

    check_tape(lambda: [step(x, v, 0) for _ in range(3)], loss, x, v)
    assert 0 < max(logs) < 20 * COUNT


def test_state_with_a_time_axis_needs_no_log(logs):
    x, loss = differentiable((4, 5), values=np.ones((4, 5))), differentiable(())

    @ti.kernel
    def step(t: int):
        for i in range(5):
            x[t + 1, i] = ti.sin(x[t, i] * x[t, (i + 1) % 5])
            loss[None] += x[t + 1, i]

    check_tape(lambda: [step(t) for t in range(3)], loss, x)
    assert logs == []


def test_a_launch_that_outgrows_its_log_has_its_effects_once(logs, capsys):
    x, loss, calls = differentiable(1, values=[0.9]), differentiable(()), np.zeros(1, np.int32)

    @ti.kernel
    def shrink(calls: Array):
        calls[0] += 1
        print("once")
        while x[0] > 0.1:
            x[0] *= x[0]
        loss[None] = x[0]

    with ti.ad.Tape(loss):
        shrink(calls)
    ti.sync()
    assert (len(logs), calls[0], capsys.readouterr().out) == (2, 1, "once\n")
    assert (x[0], x.grad[0]) == pytest.approx((0.9**32, 32 * 0.9**31))


def test_random_numbers_are_kept():
    x, loss = differentiable(COUNT, values=np.ones(COUNT)), differentiable(())

    @ti.kernel
    def jitter():
        for i in x:
            x[i] *= ti.random() + ti.randn()
            loss[None] += x[i]

    with ti.ad.Tape(loss):
        jitter()
    np.testing.assert_allclose(x.grad.to_numpy(), x.to_numpy(), rtol=1e-12)


def test_the_slots_that_an_atomic_hands_out_are_kept():
    values = np.random.default_rng(3).uniform(1, 2, 5000)
    x, packed, loss = differentiable(5000, values=values), differentiable(5000), differentiable(())

    @ti.kernel
    def pack():
        count = 0
        for i in x:
            if x[i] > 1.5:
                packed[ti.atomic_add(count, 1)] = x[i]

    with ti.ad.Tape(loss):
        pack()
        weigh(packed, loss)
    slots = {value: slot for slot, value in enumerate(packed.to_numpy())}
    expected = [np.sin(slots[value] + 1) if value > 1.5 else 0 for value in values]
    np.testing.assert_allclose(x.grad.to_numpy(), expected, atol=1e-12)


def test_of_racing_stores_the_one_that_stayed_gets_the_gradient():
    x, y, loss = (
        differentiable(COUNT, values=np.arange(COUNT) + 1),
        differentiable(3),
        differentiable(()),
    )

    @ti.kernel
    def race():
        for i in x:
            y[i % 3] = x[i]
        for i in y:
            y[i] = y[i] ** 2
            loss[None] += y[i]

    with ti.ad.Tape(loss):
        race()
    winners = np.sqrt(y.to_numpy())
    np.testing.assert_allclose(x.grad.to_numpy(), 2 * x.to_numpy() * np.isin(x.to_numpy(), winners))


def test_one_array_as_both_input_and_output():
    x, loss = ti.ndarray(float, 4, needs_grad=True), differentiable(())
    x.from_numpy(np.array([0.5, 0.7, 0.9, 1.1]))

    @ti.kernel
    def cube(source: Array, target: Array):
        for i in source:
            target[i] = source[i] ** 3
            loss[None] += target[i]

    check_tape(lambda: (cube(x, x), cube(x, x)), loss, x)


def test_a_tape_with_no_loss_starts_from_the_gradients_as_they_are():
    x = differentiable(3, values=[1, 2, 3])
    x.grad.from_numpy(np.array([1.0, 10, 100]))
    with ti.ad.Tape():
        squares(x, None)
    assert (x.to_numpy().tolist(), x.grad.to_numpy().tolist()) == ([1, 4, 9], [2, 40, 600])
