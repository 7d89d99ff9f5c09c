"""The interpreter exits cleanly, wherever in the library a daemon thread is."""

import subprocess
import sys
import textwrap

import pytest

PROGRAM = """
import atexit, itertools, sys, threading, time
import numpy as np

atexit.register(lambda: last_handler())  # runs after any that the library registers
last_handler = lambda: None

import taichi_lite as ti

ti.init(offline_cache=False, cpu_max_num_threads=3)
x = ti.field(ti.f32, 2000)
counter = itertools.count()

@ti.kernel
def step(amount: ti.template()) -> ti.math.vec2:
    for i in x:
        x[i] += amount
    return x[0], x[1]

{body}

class Lingering:
    '''Dies after Python has begun to end daemon threads, and gives them time to notice.'''

    def __del__(self, sleep=time.sleep, sync=ti._runtime.current().core.synchronize):
        sleep(0.1)
        sync()

def forever():
    while True:
        started.set()
        work()
        time.sleep(1e-4)  # or else the main thread may wait seconds for the GIL

work()
sys.modules["lingering"] = Lingering()
started = threading.Event()
for _ in range(2):
    threading.Thread(target=forever, daemon=True).start()
started.wait()
time.sleep(0.05)
"""

WORK = {
    "launching": "work = lambda: step(1)",
    "compiling": "work = lambda: step(next(counter))",
    "tracing": """
        def pause(number):
            time.sleep(0.01)
            return number

        @ti.kernel
        def slow(number: ti.template()):
            x[0] = pause(number)

        work = lambda: slow(next(counter))
    """,
    "printing": """
        @ti.kernel
        def work():
            print("a line that fills the stream's buffer soon " * 100)
    """,
    "printing_to_a_slow_stream_in_mid_launch": """
        class Slow:
            write = flush = lambda *_: time.sleep(0.03)

        sys.stdout = Slow()

        @ti.kernel
        def work():
            for i in range(1000):
                print("a line that fills the launch's buffer soon " * 100)
    """,
    "converting_an_argument": """
        class Slow:
            def __index__(self):
                time.sleep(0.01)
                return 0

        work = lambda: ti.gather(np.ones(3), Slow(), np.zeros(2, np.int32))
    """,
    "compiling_ops": """
        kinds = itertools.cycle(itertools.product("bhilfd", ["sum", "min", "max", "mul"]))

        def work():
            dtype, reduce = next(kinds)
            ti.scatter(np.ones(9, dtype), 0, np.arange(9), np.ones(9, dtype), reduce)
    """,
    "copying_fields": "work = lambda: (x.from_numpy(x.to_numpy()), x.fill(1), x[3])",
    "exporting_arrays": "work = lambda: ti.ndarray(ti.f32, 100_000).__dlpack__()",
    "finalizing_an_argument": """
        class Slow:
            def __dlpack__(self, **options):
                return np.ones(4).view(Finalized).__dlpack__(**options)

            def __dlpack_device__(self):
                return 1, 0

        class Finalized(np.ndarray):
            def __del__(self):
                time.sleep(0.01)

        @ti.kernel
        def first(a: ti.types.ndarray()) -> ti.f64:
            return a[0]

        work = lambda: first(Slow())
    """,
    "solving": """
        builder = ti.linalg.SparseMatrixBuilder(2000, 2000, max_num_triplets=2000)

        @ti.kernel
        def fill(a: ti.types.sparse_matrix_builder()):
            for i in range(2000):
                a[i, i] += 2

        fill(builder)
        matrix = builder.build()

        def work():
            solver = ti.linalg.SparseSolver(solver_type="LU")
            solver.compute(matrix @ matrix)
            solver.solve(np.ones(2000, np.float32))
    """,
}


def run(tmp_path, body):
    script = tmp_path / "program.py"
    script.write_text(PROGRAM.format(body=textwrap.dedent(body)))
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("name", WORK)
def test_exit_is_clean_while_daemon_threads_are(tmp_path, name):
    run(tmp_path, WORK[name])


def test_an_exit_handler_still_gets_the_output_of_another_thread(tmp_path):
    body = """
        @ti.kernel
        def farewell():
            print("goodbye")

        def work():
            if asked.wait(0.01):
                farewell()
                answered.set()

        asked, answered = threading.Event(), threading.Event()
        last_handler = lambda: (asked.set(), answered.wait())
    """
    assert run(tmp_path, body).startswith("goodbye")
