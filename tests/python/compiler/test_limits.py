"""Kernels past each limit, in a process that has little memory and time to spare."""

import resource
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.backend("cpu")

PROGRAM = """
import threading
import numpy as np
import taichi_lite as ti

ti.init(arch=ti.cpu, cpu_max_num_threads=2)
x = ti.field(ti.f32, 64)
huge = np.broadcast_to(1.0, 10**10)

@ti.func
def countdown(a):
    return countdown(a - 1) if a > 0 else 0

@ti.func
def fan_out(depth: ti.template()):
    if ti.static(depth > 0):
        fan_out(depth - 1)
        fan_out(depth - 1)

@ti.func
def nest(depth: ti.template()):
    if ti.static(depth > 0):
{nested}

@ti.kernel
def run():
{body}

@ti.kernel
def count() -> ti.i32:
    total = 0
    for i in range(1000):
        total += 1
    return total

def attempt():
    try:
        run()
        print("ran", x[3])
    except ti.TaichiCompilationError as error:
        print(str(error).splitlines()[-1])
    print(count())

# Some programs call kernels from threads, whose stacks are not the main one's.
thread = threading.Thread(target=attempt)
thread.start()
thread.join()
"""

# Ten branches for each call.
NESTED = "".join(f"{'    ' * (2 + k)}if x[{k}] < depth:\n" for k in range(10))
NESTED += f"{'    ' * 12}x[3] += 1\n{'    ' * 12}nest(depth - 1)"

LOCALS = """
for i in x:
    for _ in ti.static(range({})):
        v = ti.Vector.zero(ti.f64, 60_000)
        v[i] = 1
        x[i] += float(v[i + int(x[i])])
"""

CASES = {
    "recursion": ("x[0] = countdown(int(x[1]))", "nested more than 128 deep"),
    "exponential_calls": ("fan_out(60)", "more than 200000 statements"),
    "unrolling": ("for j in ti.static(range(10**12)):\n    pass", "more than 200000 statements"),
    "comprehension": ("v = [j for j in range(10**12)]", "more than 200000 statements"),
    "large_product": (
        "m = ti.Matrix.one(float, 150, 150) * x[0]\n"
        "m += ti.Matrix(np.random.default_rng(0).random((150, 150)))\n"
        "x[0] = (m @ m).sum()",
        "more than 2000000 scalar operations",
    ),
    "long_expression": ("x[0] = " + " + ".join(["x[1]"] * 2500), "nested too deeply"),
    "deep_branches": ("nest(110)", "nested"),
    "branches_within_the_limit": ("nest(4)", "ran 2.0"),
    "huge_vector": ("v = ti.Vector.zero(float, 10**10)", "at most 65536 entries"),
    "huge_matrix": ("m = ti.Matrix.identity(float, 10**5)", "at most 65536 entries"),
    "huge_constant": ("v = x[0] * huge", "at most 65536 entries"),
    "large_locals": (LOCALS.format(8), "more than 1048576 bytes"),
    "locals_within_the_limit": (LOCALS.format(2), "ran 1.0"),
}


def cap_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


@pytest.mark.parametrize("name", CASES)
def test_a_limit_is_named_and_the_next_kernel_runs(tmp_path, name):
    body, expected = CASES[name]
    script = tmp_path / "program.py"
    script.write_text(PROGRAM.format(nested=NESTED, body=textwrap.indent(body, "    ")))
    done = subprocess.run(
        [sys.executable, script],
        preexec_fn=cap_resources,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout.splitlines()[1:]) == (0, ["1000"]), done.stderr
    assert expected in done.stdout
