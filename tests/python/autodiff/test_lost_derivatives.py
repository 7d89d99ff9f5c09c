"""A value whose derivative Python has dropped is refused, and merely looking at one is not."""

import functools
import math
import statistics
import sys

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.ad import _instructions, _lost_derivatives

from ..support.both_modes import BOTH, POINT, add_up
from ..support.both_modes import gradient as gradient
from ..support.both_modes import loss as loss
from ..support.both_modes import x as x

pytestmark = pytest.mark.init(default_fp=ti.f64)


def root(value):
    return math.sqrt(value) + value


def store(field, value):
    field[None] = value


class Model:
    def __init__(self, x):
        self.x, self.history, self.step = x, [], 0.5

    def remember(self, value):
        self.logarithm = math.log(value)

    @property
    def length(self):
        return math.sqrt(self.x.to_numpy().sum())

    def update(self, frame):
        self.history.append(frame)

    def advance(self):
        self.history.append(float(self.x[0]))
        return self.step


def loses_in_place(x, y, loss):
    loss[None] = x[1]
    loss[None] = math.sqrt(loss[None])


def loses_through_a_name(x, y, loss):
    s = math.log(x[1])
    loss[None] = 2 * s


def loses_to_float(x, y, loss):
    loss[None] += float(x[1]) * 2


def loses_to_numpy(x, y, loss):
    loss[None] = np.mean([x[i] for i in range(4)])


def loses_a_part(x, y, loss):
    v = x[1] * 2
    loss[None] = math.sqrt(v) + v


def loses_in_a_function(x, y, loss):
    loss[None] = root(x[1])


def loses_in_the_caller(x, y, loss):
    store(loss, math.exp(x[1]))


def loses_in_a_loop(x, y, loss):
    s = 1.0
    for i in range(2):
        t = math.sqrt(s)
        s = t + x[i]
    loss[None] = s


def loses_in_a_list(x, y, loss):
    terms = []
    for i in range(2):
        terms.append(math.sin(x[i]))
    loss[None] = sum(terms)


def loses_in_a_list_of_another_name(x, y, loss):
    def add(target):
        alias = target
        alias.append(math.sqrt(x[0]))

    terms = []
    add(terms)
    loss[None] = sum(terms)


def loses_in_text(x, y, loss):
    loss[None] = float(f"{x[0]}")


def loses_in_a_function_from_a_table(x, y, loss):
    functions = {"root": math.sqrt}
    loss[None] = functions["root"](x[0])


def loses_in_a_function_that_is_made(x, y, loss):
    def make(exponent):
        return functools.partial(math.pow, 2) if exponent else ti.sqrt

    loss[None] = make(True)(x[0])


def loses_in_a_method_of_an_unknown_object(x, y, loss):
    class Spring:
        def __init__(spring, length):
            spring.strain = math.log(length)

        def energy(spring):
            return spring.strain**2

    loss[None] = sum(each.energy() for each in [Spring(x[0])])


def loses_in_map(x, y, loss):
    loss[None] = sum(map(math.sin, [x[0], x[1]]))


def loses_in_a_lambda(x, y, loss):
    loss[None] = functools.reduce(lambda a, b: a + math.sin(b), [x[0], x[1]])


def loses_in_a_library(x, y, loss):
    loss[None] = statistics.fmean(x[i] for i in range(4))


def loses_in_the_second_round(x, y, loss):
    for function in (ti.sqrt, math.sqrt):
        loss[None] += function(x[1])


def loses_in_an_attribute(x, y, loss):
    model = Model(x)
    model.remember(x[1])
    loss[None] = model.logarithm


def loses_in_a_property(x, y, loss):
    loss[None] = Model(x).length


def loses_in_a_closure(x, y, loss):
    total = 0

    def add():
        nonlocal total
        total += math.cos(x[1])

    add()
    loss[None] = total


def loses_in_a_vector(x, y, loss):
    v = ti.Vector.field(2, float, (), **BOTH)
    v[None] = [x[0], x[1]]
    a, b = v[None]
    loss[None] = math.hypot(a, b)


def loses_in_a_struct(x, y, loss):
    pairs = ti.Struct.field({"a": float, "b": float}, shape=(), **BOTH)
    pairs[None].a = x[0]
    a, b = pairs[None]
    loss[None] = math.hypot(a, b)


def loses_to_an_array_operand(x, y, loss):
    y.from_numpy(np.ones(4) * x[0])
    add_up(y, loss)


def loses_in_the_array_of_a_vector(x, y, loss):
    loss[None] = ti.Vector([x[0], x[1]]).to_numpy()[1]


def loses_in_an_array(x, y, loss):
    values = np.zeros(4)
    values[0] = x[1]
    y.from_numpy(values)
    add_up(y, loss)


def loses_in_the_list_that_it_loads(x, y, loss):
    y.from_numpy([x[1], 0, 0, 0])
    add_up(y, loss)


def loses_in_fill(x, y, loss):
    y.fill(math.exp(x[1]))
    add_up(y, loss)


def loses_a_scaled_array(x, y, loss):
    x.from_numpy(x.to_numpy() * 2)
    add_up(x, loss)


def loses_a_summed_array(x, y, loss):
    loss[None] = x.to_numpy().sum()


def loses_a_view(x, y, loss):
    loss[None] = np.asarray(x)[1]


def loses_a_reversed_array(x, y, loss):
    y.from_numpy(x.to_numpy()[::-1])
    add_up(y, loss)


def loses_an_array_that_a_function_changes(x, y, loss):
    saved = x.to_numpy()
    saved.sort(), np.random.default_rng(0).shuffle(saved)
    y.from_numpy(saved)
    add_up(y, loss)


def loses_zeros_that_are_scaled(x, y, loss):
    y[0] = x[0] - POINT[0]
    saved = y.to_numpy()
    saved *= 2
    y.from_numpy(saved)
    add_up(y, loss)


def loses_a_zero_that_is_assigned(x, y, loss):
    y[0] = x[0] - POINT[0]
    saved = y.to_numpy()
    saved[0] = 0
    y.from_numpy(saved)
    add_up(y, loss)


def loses_a_tensor(x, y, loss):
    pytest.importorskip("torch")
    y.from_torch(x.to_torch())
    add_up(y, loss)


def programs(prefix):
    found = [each for name, each in globals().items() if name.startswith(prefix)]
    return pytest.mark.parametrize("program", found)


@pytest.fixture(params=["columns", "lines"] if sys.version_info[:2] == (3, 11) else ["as_given"])
def positions(request, monkeypatch):
    """The instructions of Python 3.10 have no columns."""
    if request.param == "lines":
        monkeypatch.setattr(_lost_derivatives, "expressions_at", _instructions._by_counting)


@programs("loses_")
@pytest.mark.usefixtures("positions")
def test_a_lost_derivative_is_refused(gradient, x, loss, program):
    y = ti.field(float, 4, **BOTH)
    with pytest.raises(
        ti.TaichiRuntimeError, match=r"(?s)lost_derivatives.py.*kernel.*ti.ad.no_grad"
    ):
        gradient(lambda: program(x, y, loss))


def test_the_refusal_shows_the_store_and_the_cause(gradient, x, loss):
    with pytest.raises(ti.TaichiRuntimeError, match=r"(?s)= 2 \* s\n.*s = math.log.*\n +\^{14}\n"):
        gradient(lambda: loses_through_a_name(x, None, loss))


def test_a_lost_derivative_is_refused_without_source(gradient, x, loss):
    code = compile("s = math.log(x[1])\nloss[None] = s", "<typed>", "exec")
    with pytest.raises(ti.TaichiRuntimeError, match="line 2"):
        gradient(lambda: exec(code, {"math": math, "x": x, "loss": loss}))


# Each of these leaves 0.5 in `u`, as a constant.
def logs_beside_writes(x, u):
    history, frames, controls = [], [], np.full((3, 1), 0.5)
    for t in range(3):
        history.append(math.log(x[0]))
        frames.append(x.to_numpy())
        print("%f" % x[1], f"{x[2]:.2f}", np.mean(history))  # noqa: UP031
        u[0] = 0
        u.from_numpy(controls[t])
    for t, _ in enumerate(frames):
        u[0] = t * 0.25


def logs_and_reuses_the_name(x, u):
    value = float(x[0])
    print(value)
    value = 0.25
    u[0] = math.sqrt(value)


def logs_in_a_method(x, u):
    model = Model(x)
    model.update(x.to_numpy())
    u[0] = model.step
    u[0] = 0 + model.advance()


def logs_in_a_dict(x, u):
    record = {"step": 0.5, "first": float(x[0])}
    record["second"] = math.log(x[1])
    u[0] = record["step"]


def logs_one_of_two_results(x, u):
    def measure():
        return math.sqrt(x[0]), 0.5

    _, step = measure()
    u[0] = step


def logs_with_the_function_that_stores(x, u):
    def report(value, step):
        print(value)
        u[0] = step

    report(math.sqrt(x[0]), step=0.5)


def logs_and_branches(x, u):
    size = math.sqrt(x[0])
    u[0] = 0.5 if size > 0 else 0.25
    u[0] = max(-x[0], 0.5) * int(size + 1) * math.floor(x[2]) * [1, 1][round(size)]


def logs_and_takes_a_shape(x, u):
    frame = x.to_numpy()
    u.from_numpy(np.zeros_like(frame)[:1] + 2 / frame.shape[0] + 0 * np.argmax(frame))


def logs_a_drawing(x, u):
    gui = ti.GUI("drawing", 16, show_gui=False)
    gui.circles(x.to_numpy().reshape(2, 2) / 2)
    gui.line((x[0], x[1]), (0, 0))
    gui.show()
    u[0] = 0.5


def logs_under_no_grad(x, u):
    u[0] = ti.ad.no_grad(lambda value: math.sqrt(value / value) / 2)(x[0])
    frozen = ti.ad.no_grad(math.sqrt)
    u[0] = frozen(x[0] / x[0]) / 2


@programs("logs_")
@pytest.mark.usefixtures("positions")
def test_what_only_looks_at_values_is_allowed(gradient, x, loss, program):
    u, angles = ti.field(float, 1, **BOTH), [0.0]

    def whole():
        program(x, u)
        loss[None] = u[0] * x[3] * math.cos(angles[0])

    assert gradient(whole).tolist() == [0, 0, 0, 0.5]


def test_a_tape_allows_a_lost_derivative_that_the_loss_does_not_need(x, loss):
    x.from_numpy(POINT)
    shown = ti.field(float, 4, **BOTH)
    with ti.ad.Tape(loss):
        add_up(x, loss)
        shown.from_numpy(x.to_numpy() * 2)
        shown[0] = math.log(loss[None])
    assert x.grad.to_numpy().tolist() == [1] * 4


def test_forward_mode_allows_math_on_what_does_not_vary(x, loss):
    x.from_numpy(POINT)
    with ti.ad.FwdMode(loss, x, [1, 0, 0, 0]):
        loss[None] = x[0] * math.sqrt(x[1])
    assert loss.dual[None] == pytest.approx(math.sqrt(POINT[1]))
