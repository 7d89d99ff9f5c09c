"""Work that a tape does not record, in arrays, views and other threads, is never missed."""

import functools
import queue
import statistics
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_lite as ti

from ..support.both_modes import POINT, add_up, square
from ..support.both_modes import gradient as gradient
from ..support.both_modes import loss as loss
from ..support.both_modes import x as x
from ..support.both_modes import y as y

pytestmark = pytest.mark.init(default_fp=ti.f64)
Field, Array = ti.template(), ti.types.ndarray()
refused = functools.partial(pytest.raises, ti.TaichiRuntimeError)


@ti.kernel
def square_into(source: Field, target: Array):
    for i in source:
        target[i] = source[i] ** 2


@ti.kernel
def add_array(values: Array, weight: float, total: Field):
    for i in values:
        total[None] += weight * values[i]


@ti.kernel
def weigh(source: Field, weights: Array, picture: Array, scale: float, total: Field):
    for i in source:
        total[None] += scale * weights[i] * source[i]
        picture[i] = source[i]


@pytest.fixture
def shared_memory():
    try:
        np.asarray(ti.field(float, 1), copy=False)
    except (TypeError, ValueError):
        pytest.skip("NumPy cannot be asked for a view of this device's memory")


@pytest.mark.parametrize(
    "program",
    [
        lambda x, loss: add_array(x.to_numpy(), 1.0, loss),
        lambda x, loss: add_array(np.array([x[0], x[1]]), 1.0, loss),
        lambda x, loss: add_array(total=loss, weight=1.0, values=2 * x.to_numpy()),
        lambda x, loss: add_array(*(x.to_numpy(), 1, loss)),
        lambda x, loss: add_array(np.asarray(x), 1, loss),
    ],
)
def test_a_copy_as_an_array_argument_is_refused(gradient, x, loss, program):
    with refused(match="derivative is lost"):
        gradient(lambda: program(x, loss))


def test_a_copy_may_be_drawn(gradient, x, loss):
    brightness = ti.field(float, ())

    def program():
        add_array(x.to_numpy(), 0.5, brightness)
        add_up(x, loss)

    assert gradient(program) == pytest.approx(np.ones(4))


def squares_of(x):
    values = np.zeros(4)
    square_into(x, values)
    return values


def summed(x, y, loss):
    loss[None] = squares_of(x).sum()


def loaded(x, y, loss):
    y.from_numpy(squares_of(x))
    add_up(y, loss)


def scaled(x, y, loss):
    add_array(squares_of(x) * 2, 1.0, loss)


def picked(x, y, loss):
    add_array(np.ones(2), squares_of(x)[0], loss)


def through_an_earlier_view(x, y, loss):
    rows = np.zeros((2, 4))
    first = rows[0]
    square_into(target=rows[0], source=x)
    loss[None] = first.sum()


def through_a_list(x, y, loss):
    frames = [np.zeros(4) for _ in range(2)]
    for frame in frames:
        square_into(x, frame)
    loss[None] = frames[1].sum()


@pytest.mark.parametrize(
    "program", [summed, loaded, scaled, picked, through_an_earlier_view, through_a_list]
)
def test_computing_with_an_output_array_is_refused(gradient, x, y, loss, program):
    with refused(match="cannot differentiate"):
        gradient(lambda: program(x, y, loss))


def test_an_output_array_does_not_taint_the_other_arguments(gradient, x, loss):
    def program():
        weights, picture, scale = np.arange(4.0), np.zeros(4), 0.5
        for _ in range(3):
            weigh(x, weights, picture, scale, loss)
        loss[None] += weights.sum() * scale * picture.size

    assert gradient(program) == pytest.approx(1.5 * np.arange(4))


def test_a_new_array_at_the_address_of_a_freed_output_is_a_constant(gradient, x, loss):
    def program():
        for _ in range(5):
            square_into(x, np.zeros(4))
            add_array(np.ones(4), 1.0, loss)
        add_up(x, loss)

    assert gradient(program) == pytest.approx(np.ones(4))


def by_a_callback(x):
    frames = []
    (lambda record: record(x.to_numpy()))(frames.append)
    return frames


def by_a_queue(x):
    frames = queue.Queue()
    frames.put(x.to_numpy())
    return [frames.get()]


def by_setattr(x):
    record = types.SimpleNamespace()
    setattr(record, "frame", x.to_numpy())  # noqa: B010
    return [record.frame]


@pytest.mark.parametrize("route", [by_a_callback, by_a_queue, by_setattr])
def test_a_copy_is_known_wherever_it_has_been(gradient, x, loss, route):
    def program():
        frames = route(x)
        loss[None] = frames[0].sum()

    with refused(match="cannot differentiate"):
        gradient(program)


def test_a_log_does_not_taint_another_object_or_break_statistics(gradient, x, loss):
    def program():
        slider, label = types.SimpleNamespace(), types.SimpleNamespace()
        slider.value = 0.5
        for _ in range(2):
            weigh(x, np.ones(4), np.zeros(4), slider.value, loss)
            label.value = statistics.mean([loss[None], x[0]]) * 2

    assert gradient(program) == pytest.approx(np.ones(4))


def test_a_float_template_is_judged_as_an_argument_is(gradient, x, loss):
    @ti.kernel
    def add(value: ti.template()):
        loss[None] += value

    with refused(match="an argument of add"):
        gradient(lambda: add(float(x[0])))


def test_a_kernel_does_not_freeze_a_number_with_a_derivative(gradient, x, loss):
    def program():
        scale = 2 * x[0]

        @ti.kernel
        def add():
            loss[None] += scale

        add()

    with refused(match="takes the number 0.6 from Python"):
        gradient(program)


@pytest.mark.usefixtures("shared_memory")
class TestViews:
    def test_reading_one_in_a_kernel_is_refused(self, gradient, x, y, loss):
        view = np.asarray(y)
        with refused(match="view of a field"):
            gradient(lambda: (square(x, y), add_array(view[1:], 1.0, loss)))

    def test_writing_one_in_a_kernel_is_refused(self, gradient, x, y, loss):
        view = np.asarray(y)
        with refused(match="view of a field|cannot hold one"):
            gradient(lambda: (square_into(x, view), add_up(y, loss)))

    def test_reading_one_in_python_is_refused(self, gradient, x, y, loss):
        view = np.asarray(y)

        def program():
            square(x, y)
            loss[None] = view.sum()

        with refused(match="cannot differentiate"):
            gradient(program)

    @pytest.mark.parametrize("is_early", [True, False])
    def test_writing_one_in_python_is_refused(self, gradient, x, y, loss, is_early):
        early = np.asarray(y) if is_early else None

        def program():
            square(x, y)
            (early if is_early else np.asarray(y))[2] *= 2
            add_up(y, loss)

        with refused(match="through a view"):
            gradient(program)

    @pytest.mark.parametrize("changed", ["input", "loss"])
    def test_changing_an_input_or_the_loss_through_one_is_refused(self, gradient, x, loss, changed):
        view = np.asarray(x if changed == "input" else loss)

        def program():
            add_up(x, loss)
            view[...] /= 4

        with refused(match="through a view"):
            gradient(program)

    def test_one_may_feed_constants_and_show_results(self, gradient, x, y, loss):
        weights, seen = ti.field(float, 4), []
        ti.root.dense(ti.i, 4).place(a := ti.field(float), b := ti.field(float))
        feed, shown, beside = np.asarray(weights), np.asarray(y), np.asarray(b)

        def program():
            square(x, a)
            for step in range(3):
                feed[:] = step
                square(x, y)
                seen.append(shown[3])
                weigh(y, feed, np.zeros(4), 1.0, loss)
                add_array(beside, 1.0, loss)

        keep_exported = np.asarray(a)
        assert gradient(program) == pytest.approx(6 * POINT)
        assert seen[-1] == keep_exported[3] == pytest.approx(POINT[3] ** 2)


def on_another_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def test_a_kernel_on_another_thread_is_refused(gradient, x, y, loss):
    with refused(match=r"add_up\(\) on another"):
        gradient(lambda: on_another_thread(add_up, x, loss))
    with refused(match=r"square\(\) on another"):
        gradient(lambda: (on_another_thread(square, x, y), add_up(y, loss)))


@pytest.mark.parametrize(
    "write",
    [lambda f: f.fill(3), lambda f: f.__setitem__(0, 3), lambda f: square(ti.field(float, 4), f)],
)
def test_another_thread_does_not_overwrite_what_a_tape_needs(x, loss, write):
    y = ti.field(float, 4)
    with refused(match="a write to 'source' on another"), ti.ad.Tape(loss):
        square(x, y)
        add_up(y, loss)
        on_another_thread(write, x)


def test_what_another_thread_copies_or_returns_is_refused(gradient, x, y, loss):
    @ti.kernel
    def first() -> float:
        return x[0]

    def store_result():
        with ThreadPoolExecutor(1) as pool:
            loss[None] = pool.submit(first).result()

    with refused(match=r"first\(\) on another"):
        gradient(store_result)
    with refused(match="on another"):
        gradient(lambda: (on_another_thread(y.copy_from, x), add_up(y, loss)))


def test_another_thread_may_load_a_row_before_its_first_use(gradient, x, loss):
    data = ti.field(float, 4)

    @ti.kernel
    def score(row: int):
        loss[None] += data[row] * x[row]

    def program():
        for row in range(4):
            on_another_thread(data.__setitem__, row, row + 1)
            score(row)

    assert gradient(program) == pytest.approx([1, 2, 3, 4])


def test_another_thread_does_not_clear_the_gradients_of_a_tape(x, loss):
    with refused(match="clearing"), ti.ad.Tape(loss):
        add_up(x, loss)
        on_another_thread(ti.ad.clear_all_gradients)


def test_other_threads_may_load_ahead_and_draw(gradient, x, loss):
    batch, picture = ti.ndarray(float, 4), ti.field(float, 4)

    def program():
        on_another_thread(batch.fill, 3)
        weigh(x, batch, np.zeros(4), 1.0, loss)
        on_another_thread(square, x, picture)
        ti.ad.no_grad(picture.to_numpy)()

    assert gradient(program) == pytest.approx(np.full(4, 3))
    assert not ti._base._core.watchers
