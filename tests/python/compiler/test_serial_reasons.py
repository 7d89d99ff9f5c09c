"""`ti.inspect` says why a loop is serial."""

import linecache
import re

import numpy as np
import pytest

import taichi_lite as ti

Array = ti.types.ndarray()
ENABLED = True


def explained(reason):
    """With the code of each line in place of its number."""
    return re.sub(r"line (\d+)", lambda n: linecache.getline(__file__, int(n[1])).strip(), reason)


def report_of(kernel):
    return ti.inspect(kernel, np.ones(9, np.float32), 1)


@ti.func
def clear(a: ti.template()):
    for k in a:
        a[k] = 0
    return 1


@ti.func
def clear_unless(a: ti.template(), flag):
    if flag > 1:
        return
    clear(a)


@ti.func
def find(a: ti.template()):
    for k in a:
        if a[k] > 0:
            return k
    return -1


@ti.real_func
def really_clear(a: ti.template()):
    clear(a)


@ti.kernel
def under_a_run_time_if(a: Array, flag: int):
    if flag:
        for k in a:
            a[k] = 1


@ti.kernel
def under_a_plain_if(a: Array, flag: int):
    for _ in ti.static(range(2)):
        if ENABLED:
            clear(a)


@ti.kernel
def under_an_else(a: Array, flag: int):
    if ti.static(ENABLED):
        if flag == 2:
            pass
        else:
            clear(a)


@ti.kernel
def in_an_expression(a: Array, flag: int):
    a[0] = clear(a) if flag else 0


@ti.kernel
def after_an_and(a: Array, flag: int):
    a[0] = flag and clear(a)


@ti.kernel
def in_a_case(a: Array, flag: int):
    match flag:
        case 1:
            clear(a)


@ti.kernel
def in_a_closure(a: Array, flag: int):
    def reset():
        if flag > 2:
            clear(a)

    reset()


@ti.kernel
def nested(a: Array, flag: int):
    for _ in range(flag):
        clear(a)


@ti.kernel
def serialised(a: Array, flag: int):
    ti.loop_config(serialize=True)
    for k in a:
        if a[k] > 0:
            break


@ti.kernel
def left_by_a_return(a: Array, flag: int):
    a[0] = find(a)


@ti.kernel
def after_a_return(a: Array, flag: int):
    clear_unless(a, flag)


@ti.kernel
def in_a_real_function(a: Array, flag: int):
    really_clear(a)


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (under_a_run_time_if, "under the `if` at if flag:"),
        (under_a_plain_if, "under the `if` at if ENABLED:"),
        (under_an_else, "under the `if` at if flag == 2:"),
        (in_an_expression, "conditional expression at a[0] = clear(a) if flag else 0"),
        (after_an_and, "`and` or `or` at a[0] = flag and clear(a)"),
        (in_a_case, "under the `match` at match flag:"),
        (in_a_closure, "under the `if` at if flag > 2:"),
        (nested, "nested in the loop at for _ in range(flag):"),
        (serialised, "serialize=True"),
        (left_by_a_return, "a `return` can leave it"),
        (after_a_return, "statement at if flag > 1: returns"),
        (in_a_real_function, "@ti.real_func"),
    ],
)
def test_a_serial_loop_is_reported_once_with_its_cause(kernel, words, debug, init):
    init(debug=debug)
    report = report_of(kernel)
    (loop,) = report.serial_loops
    assert linecache.getline(loop.file, loop.line).strip() == "for k in a:"
    assert words in explained(loop.reason)
    assert f"serial loop at {__file__}:{loop.line}: {loop.reason}" in str(report)


def test_loops_under_static_control_or_in_a_header_are_parallel():
    @ti.kernel
    def run(a: Array, flag: int):
        for _ in ti.static(range(2)):
            if ti.static(ENABLED):
                clear(a)
        if clear(a) > flag:
            a[0] = 1

    assert report_of(run).serial_loops == []
    assert "serial" not in str(report_of(run)).replace(__file__, "")


def test_a_while_loop_and_a_fill_within_it_are_serial():
    x = ti.field(ti.f32, 4)

    @ti.kernel
    def run(a: Array, flag: int):
        while x[0] < flag:
            x.fill(2)

    outer, inner = report_of(run).serial_loops
    assert "never parallel" in outer.reason
    assert "nested in the loop at while x[0] < flag:" in explained(inner.reason)


def test_a_parallel_loop_that_keeps_its_order_says_why():
    @ti.kernel
    def run(a: Array, flag: int) -> float:
        smooth, product = 0.0, 1.0
        for i in a:
            smooth = 0.5 * smooth + a[i]
        for i in a:
            product *= a[i]
        for i in a:
            a[i] = 2
        return smooth + product

    with pytest.warns(UserWarning, match="share 'smooth'"):
        report = report_of(run)
    shared, multiplied, free = (explained(loop.serial_reason) for loop in report.loops)
    assert "share 'smooth', which smooth = 0.5 * smooth + a[i] reads and changes" in shared
    assert "multiply one float" in multiplied
    assert not free
    assert "serial: its iterations share" in str(report)


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_max_num_threads=1)
def test_one_thread_is_named_where_it_keeps_the_order():
    @ti.kernel
    def run(a: Array, flag: int):
        for i in range(1, a.shape[0]):
            a[i] = a[i - 1] * 0.5

    assert "cpu_max_num_threads=1" in report_of(run).loops[0].serial_reason
