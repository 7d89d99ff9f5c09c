"""Ctrl-C during a kernel. The endless kernels end only if it reaches them."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.backend("cpu")

PROGRAM = """
import signal, threading, time
import numpy as np
import taichi_lite as ti

# A shell's background job inherits an ignored SIGINT, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
ti.init(arch=ti.cpu, cpu_max_num_threads=3)

@ti.kernel
def total(x: ti.types.ndarray()) -> ti.f32:
    result = 0.0
    for i in x:
        result += x[i]
    return result

@ti.real_func
def fib(n: ti.i64) -> ti.i32:
    return 1 if n < 2 else fib(n - 1) + fib(n - 2)

@ti.kernel
def work(started: ti.types.ndarray(), x: ti.types.ndarray(), n: ti.i64):
    started[0] = 1
{body}

def press_once(started):
    def press():
        while not started[0]:
            time.sleep(0.001)
        time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Thread(target=press).start()
    return started

x = np.ones(100_000, np.float32)
{main}
"""

INTERRUPTED_TWICE = """
for _ in range(2):
    time.sleep(0.02)
    try:
        work(press_once(np.zeros(1, np.int32)), x.copy(), 2**60)
    except KeyboardInterrupt:
        print("stopped", total(x))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does
"""

ENDLESS = {
    "many_iterations": """
        for i in range(n):
            x[i % 7] += 1
    """,
    "long_iterations": """
        for i in x:
            a = x[i]
            for j in range(n):
                a = ti.sin(a)
            x[i] = a
    """,
    "constant_nest": """
        for i in x:
            a = x[i]
            for j, k in ti.ndrange(5000, 5000):
                for m in range(5000):
                    for p in range(5000):
                        a = a * a + 0.25
            x[i] = a
    """,
    "divergent_while": """
        for i in x:
            while x[i] > i % 2 - 1:
                x[i] = ti.abs(x[i])
    """,
    "in_a_part_of_a_long_function": """
        for i in x:
            a = x[i]
            for _ in ti.static(range(7000)):
                a = a * a + 0.25
            for j in range(n):
                a = a * a + 0.125
            x[i] = a
    """,
    "recursion": """
        for i in x:
            x[i] = fib(n % 7 + 90)
    """,
    "serial_while": """
        while n > 0:
            x[0] += 1
    """,
}


def run(tmp_path, body, main):
    script = tmp_path / "program.py"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    script.write_text(PROGRAM.format(body=body, main=main))
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_kernel_is_stopped_and_the_next_one_runs(tmp_path, name):
    assert run(tmp_path, ENDLESS[name], INTERRUPTED_TWICE) == ["stopped 100000.0"] * 2


OWN_HANDLER = """
total(x)
signal.signal(signal.SIGINT, lambda *_: print("handled", total(x)))
work(press_once(np.zeros(1, np.int32)), x, 10**7)
for thread in threading.enumerate()[1:]:
    thread.join()
"""


def test_a_programs_own_handler_lets_the_kernel_finish(tmp_path):
    body = """
        for _ in range(1):
            for j in range(n):
                x[0] = ti.sin(x[0])
        for i in x:
            x[i] = 2
    """
    assert run(tmp_path, body, OWN_HANDLER) == ["handled 200000.0"]


def test_a_kernel_that_starts_just_after_signals_were_held_back_can_be_stopped(tmp_path):
    """`ti.ui` holds them back for each widget, and a launch may follow within microseconds."""
    main = """
from taichi_lite._base.signals import held_back
work(np.zeros(1, np.int32), x.copy(), 0)
for _ in range(10):
    started = press_once(np.zeros(1, np.int32))
    total(x)
    with held_back(signal.SIGINT):
        pass
    try:
        work(started, x.copy(), 2**60)
    except KeyboardInterrupt:
        print("stopped")
"""
    assert run(tmp_path, ENDLESS["many_iterations"], main) == ["stopped"] * 10
