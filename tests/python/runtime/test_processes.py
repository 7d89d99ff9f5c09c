"""Kernels among threads, forks, output streams and an exiting interpreter."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_lite as ti


def test_threads_share_a_kernel_from_its_first_call():
    @ti.kernel
    def add(a: ti.types.ndarray(), step: ti.i32) -> ti.i32:
        for i in a:
            a[i] += step
        return a[0]

    def work(step):
        a = np.zeros(30_000 + step, np.int32)
        return [add(a, step) for _ in range(50)], set(a.tolist())

    with ThreadPoolExecutor(4) as pool:
        for step, (firsts, last) in enumerate(pool.map(work, range(1, 5)), start=1):
            assert firsts == [step * n for n in range(1, 51)]
            assert last == {50 * step}


def test_other_threads_run_during_a_launch(arch):
    if arch != ti.cpu:
        pytest.skip("only the CPU sees the host's memory change while it runs")

    @ti.kernel
    def work(busy: ti.types.ndarray(), a: ti.types.ndarray()):
        busy[0] = 1
        for i in a:
            a[i] += 1
        busy[0] = 0

    def watch():
        while not done.is_set():
            if busy[0]:
                done.set()

    busy, a, done = np.zeros(1, np.int32), np.zeros(4_000_000, np.int32), threading.Event()
    threading.Thread(target=watch).start()
    try:
        assert any(work(busy, a) or done.is_set() for _ in range(2000))
    finally:
        done.set()


@pytest.mark.init(cpu_max_num_threads=3)
def test_much_output_reaches_sys_stdout_while_another_thread_reads_a_field():
    x = ti.field(ti.i32, ())

    @ti.kernel
    def chatter():
        for i in range(60_000):
            print("a line that is long enough to fill the buffer twice", i)

    def read():
        while not done.is_set():
            x[None]

    done = threading.Event()
    reader = threading.Thread(target=read)
    reader.start()
    try:
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            chatter()
    finally:
        done.set()
        reader.join()
    numbers = [int(line.split()[-1]) for line in stream.getvalue().splitlines()]
    assert sorted(numbers) == list(range(60_000))


def test_a_failing_stream_raises_and_the_next_launch_works():
    @ti.kernel
    def greet() -> ti.i32:
        print("hello")
        return 1

    closed = io.StringIO()
    closed.close()
    with contextlib.redirect_stdout(closed), pytest.raises(ValueError, match="closed"):
        greet()
    with contextlib.redirect_stdout(None):
        assert greet() == 1


@pytest.mark.init(debug=True)
def test_a_failed_check_shows_the_line():
    @ti.kernel
    def positive(x: ti.i32):
        assert x > 0, f"got {x}"

    with pytest.raises(ti.TaichiAssertionError) as caught:
        positive(-3)
    place, source, carets, message = str(caught.value).strip().splitlines()
    assert __file__ in place
    assert source.strip().startswith("assert x > 0")
    assert set(carets.strip()) == {"^"}
    assert "got -3" in message


@pytest.mark.init(cpu_max_num_threads=3)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_runs_and_compiles_kernels(arch):
    if arch != ti.cpu:
        pytest.skip("a GPU's context does not survive a fork")

    @ti.kernel
    def multiples(n: ti.i32, of: ti.template()) -> ti.i32:
        count = 0
        for i in range(n):
            count += i % of == 0
        return count

    assert multiples(3_000_000, 2) == 1_500_000
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            right = (multiples(3_000_000, 2), multiples(3_000_000, 3)) == (1_500_000, 1_000_000)
            ti.reset()
            os._exit(0 if right else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_launches(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import threading
        import taichi_lite as ti

        x = ti.field(ti.f32, 100_000)
        started = threading.Event()

        @ti.kernel
        def step():
            for i in x:
                x[i] += 1

        def forever():
            while True:
                step()
                started.set()

        threading.Thread(target=forever, daemon=True).start()
        print(started.wait(60))
        """)
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")


def test_a_kernel_typed_at_the_prompt_runs_or_asks_for_source():
    typed = (
        "import taichi_lite as ti\n"
        "@ti.kernel\n"
        "def triple(x: ti.i32) -> ti.i32:\n"
        "    return 3 * x\n\n"
        "print('got', triple(14))\n"
    )
    done = subprocess.run(
        [sys.executable, "-q", "-i"], input=typed, capture_output=True, text=True, check=False
    )
    assert "got 42" in done.stdout or (sys.version_info < (3, 13) and "source" in done.stderr)
