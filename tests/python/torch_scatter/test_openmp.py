"""On the CPU, the functions run on PyTorch's own threads."""

import ctypes.util
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.skipif(
    "OpenMP" not in torch.__config__.parallel_info().rpartition("backend")[2],
    reason="this PyTorch has no OpenMP threads",
)

PRELUDE = """
import os, pathlib, threading, torch
from taichi_lite.torch_scatter import scatter_sum

torch.set_num_threads(2)
src, index = torch.ones(600_000, 4), torch.arange(600_000) % 3

def is_right():
    return all(scatter_sum(src, index, 0).tolist() == [[200_000] * 4] * 3 for _ in range(5))

assert is_right()
"""


def run(program, prelude=PRELUDE, **variables):
    command = [sys.executable, "-W", "ignore", "-c", prelude + program]
    environment = os.environ | {"TI_ARCH": "cpu"} | variables
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_no_second_team_starts():
    names = run("""
for task in pathlib.Path("/proc/self/task").iterdir():
    print((task / "comm").read_text())
""")
    assert names
    assert "taichi_lite" not in names


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    assert run("""
if os.fork() == 0:
    os._exit(0 if is_right() else 1)
print(os.wait()[1])
""") == ["0"]


@pytest.mark.parametrize("prelude", ["", "import taichi_lite.torch_scatter"])
def test_a_forked_child_may_make_the_first_call(prelude):
    program = """
import os, signal, torch

torch.set_num_threads(2)
src, index = torch.zeros(600_000, 4).exp(), torch.arange(600_000) % 3
if os.fork() == 0:
    signal.alarm(60)
    from taichi_lite.torch_scatter import scatter_sum
    os._exit(0 if scatter_sum(src, index, 0).tolist() == [[200_000] * 4] * 3 else 1)
print(os.wait()[1])
"""
    # GNU's runtime is the one that does not survive a fork, and some builds of PyTorch have LLVM's.
    assert run(program, prelude, LD_PRELOAD=ctypes.util.find_library("gomp") or "") == ["0"]


def test_several_threads_may_call_at_once():
    assert (
        run("""
found = []
threads = [threading.Thread(target=lambda: found.append(is_right())) for _ in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(*found)
""")
        == ["True"] * 3
    )
