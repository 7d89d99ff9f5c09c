"""Kernels compile and run on threads whose stacks are far smaller than they need."""

import resource
import subprocess
import sys
import textwrap

import pytest

PROGRAM = """
import threading
import numpy as np
import taichi_lite as ti

ti.init(offline_cache=False, cpu_max_num_threads=3)
Array = ti.types.ndarray(ti.f32, 1)

@ti.func
def look_up(i):
    v = ti.Vector.zero(ti.f32, 16000)
    for j in range(16000):
        v[j] = i + j
    return v[i]

@ti.kernel
def tables(out: Array):
    out[0] = look_up(out.shape[0]) - 2 * out.shape[0]
    for i in range(1, out.shape[0]):
        out[i] = look_up(i)

def check_tables(kernel):
    out = np.ones(64, np.float32)
    kernel(out)
    assert out.tolist() == list(range(0, 128, 2))

x = ti.field(ti.f32, 2, needs_grad=True)

@ti.func
def nest(depth: ti.template()):
    if ti.static(depth == 0):
        x[1] += 3 * x[0]
    elif x[0] < depth + 2:
        nest(depth - 1)

@ti.kernel
def nested():
    nest(100)

def work():
{body}
    print("done")

{start}
"""

# Python 3.14 itself cannot parse or import on less.
ON_A_THREAD = f"""
threading.stack_size({64 if sys.version_info < (3, 14) else 256} * 1024)
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""

WORK = {
    "large_locals": "check_tables(tables)",
    "deep_nesting": """
        x[0] = x.grad[1] = 2
        nested()
        nested.grad()
        assert (x[1], x.grad[0]) == (6, 6)
        assert ti.inspect(nested).ir and ti.inspect(nested).loops == []
        ti.reset()
    """,
    "saved_modules": """
        module = ti.aot.Module()
        module.add_kernel(tables)
        module.add_kernel(nested)
        module.save("saved")
        check_tables(ti.aot.load("saved").tables)
    """,
    "ops": """
        total = ti.scatter(np.zeros(2), 0, np.array([1, 1]), np.array([2.0, 3.0]), "sum")
        assert total.tolist() == [0, 5]
    """,
    "sparse_matrices": """
        builder = ti.linalg.SparseMatrixBuilder(9000, 9000, max_num_triplets=9000)

        @ti.kernel
        def fill(a: ti.types.sparse_matrix_builder()):
            for i in range(9000):
                a[i, i] += 2

        fill(builder)
        matrix = builder.build()
        for kind in ["LLT", "LU"]:
            solver = ti.linalg.SparseSolver(solver_type=kind)
            solver.compute(matrix @ matrix)
            assert solver.solve(np.ones(9000, np.float32)).tolist() == [0.25] * 9000
    """,
}


def run(tmp_path, name, start, **options):
    body = textwrap.indent(textwrap.dedent(WORK[name]), "    ")
    script = tmp_path / "program.py"
    script.write_text(PROGRAM.format(body=body, start=start))
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, check=False, **options
    )
    assert (done.returncode, done.stdout) == (0, b"done\n"), done.stderr


@pytest.mark.parametrize("name", WORK)
def test_a_thread_with_a_small_stack_handles(tmp_path, name):
    run(tmp_path, name, ON_A_THREAD)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("name", ["large_locals", "deep_nesting"])
def test_a_low_limit_on_stacks_holds_back_neither_the_caller_nor_the_workers(tmp_path, name):
    def limit_stacks():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    run(tmp_path, name, "work()", preexec_fn=limit_stacks)
