"""A sparse tree's memory follows what is active, and the tree outlasts a kernel that fails."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

from ..support.sparse_fields import LAYOUTS, active, blocked, nonzero

on_cpu = pytest.mark.backend("cpu")


def resident_mebibytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def profile(capsys):
    """The MiB, active cells and cells of each node, by the rest of its line."""
    ti.profiler.print_memory_profiler_info()
    rows = [line.split(maxsplit=3) for line in capsys.readouterr().out.splitlines()[1:-1]]
    return {name: (float(size), int(used), int(cells)) for size, used, cells, name in rows}


def output_of(program, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import numpy as np\nimport taichi_lite as ti\n" + textwrap.dedent(program))
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_profiler_shows_what_each_node_holds(capsys):
    v, near = ti.Vector.field(4, ti.f32, name="v"), ti.field(ti.i16, name="near")
    ti.root.pointer(ti.ij, (10, 20)).dense(ti.ij, 256).place(v)
    ti.root.dense(ti.i, 2).dynamic(ti.j, 100).place(near)
    flat = ti.field(ti.f64, 2**17, name="flat")
    v[0, 0] = v[300, 0] = v[0, 300] = [1, 2, 3, 4]
    near[1, 20] = flat[0] = 1
    rows = profile(capsys)
    assert rows["pointer 10 x 20"][1:] == (3, 200)
    assert rows["dense 256 x 256 (v: 4 x f32)"] == (3, 3 * 2**16, 200 * 2**16)
    assert rows["dynamic 100 (near: i16)"][1:] == (21, 200)
    assert rows["dense 131072 (flat: f64)"] == (1, 2**17, 2**17)


def test_freed_blocks_are_used_again(capsys):
    x, top = ti.field(ti.i32, name="x"), ti.root.pointer(ti.i, 1000)
    top.dense(ti.i, 1024).place(x)

    @ti.kernel
    def advance(step: int):
        for block in top:
            ti.deactivate(top, block)
        for block in range(4):
            x[(4 * step + block) * 1024] = 1

    for step in range(20):
        advance(step)
    size, cells, _ = profile(capsys)["dense 1024 (x: i32)"]
    assert cells == 4 * 1024
    assert size <= 12 * 4096 / 2**20


@on_cpu
def test_a_vast_field_takes_memory_for_its_active_blocks_only():
    x = ti.field(ti.i8)
    ti.root.pointer(ti.ij, 256).pointer(ti.ij, 64).dense(ti.ij, 1024).place(x)
    before = resident_mebibytes()
    for k in range(1, 11):
        x[k << 20, k << 19] = k
    assert [x[3 << 20, 3 << 19], x[3 << 20, 0]] == [3, 0]
    assert resident_mebibytes() - before < 64


@on_cpu
@pytest.mark.parametrize("ending", ["destroy", "last_field"])
def test_a_tree_gives_its_memory_back(ending):
    @ti.kernel
    def flood(x: ti.template()):
        for i in range(2**24):
            x[i] = 1

    x, builder = ti.field(ti.i32), ti.FieldsBuilder()
    (builder if ending == "destroy" else ti.root).pointer(ti.i, 2**12).dense(ti.i, 2**12).place(x)
    tree = builder.finalize(raise_warning=False)
    flood(x)
    full = resident_mebibytes()
    if ending == "destroy":
        tree.destroy()
    else:
        del x
        gc.collect()
    assert full - resident_mebibytes() > 56  # of 64


@on_cpu
@pytest.mark.parametrize("scope", ["python", "kernel"])
def test_running_out_of_memory_leaves_the_tree_valid(scope):
    """The blocks come to 4 TiB, but only one page of each is touched."""
    count = 2**14
    x, top = ti.field(ti.i8), ti.root.pointer(ti.i, count)
    top.dense(ti.j, 2**28).place(x)

    @ti.kernel
    def touch(count: int):
        for i in range(count):
            x[i, 5] = ti.i8(1)

    @ti.kernel
    def mismatches() -> int:
        wrong = 0
        for i in range(count):
            wrong += x[i, 5] != ti.is_active(top, i)
        return wrong

    touch(1)
    with pytest.raises(MemoryError):
        touch(count) if scope == "kernel" else [x.__setitem__((i, 5), 1) for i in range(count)]
    assert (mismatches(), x[0, 5]) == (0, 1)
    top.deactivate_all()
    touch(2)
    assert (mismatches(), active(top)) == (0, [0, 1])


def test_a_tree_too_large_to_number_raises():
    x = ti.field(ti.i32)
    with pytest.raises(MemoryError):
        ti.root.pointer(ti.ijk, 2**30).place(x)
        x[0, 0, 0] = 1


@pytest.mark.init(debug=True)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_failed_assertion_leaves_deactivated_cells_zero(layout):
    x, top = blocked(layout)
    x.from_numpy(np.ones(24, np.int32))

    @ti.kernel
    def drop():
        for i in x:
            ti.deactivate(top, (i // 4 + 1) % 6)
            x[i] = 1
            assert i != 10

    @ti.kernel
    def wake():
        for i in range(24):
            x[i] += 0

    with pytest.raises(ti.TaichiAssertionError):
        drop()
    kept = active(top)
    assert 3 not in kept
    wake()
    assert active(x) == list(range(24))
    assert list(nonzero(x)) == [i for i in range(24) if i // 4 in kept]


@on_cpu
@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_ctrl_c_in_a_deactivating_kernel_leaves_the_tree_valid(kind, tmp_path):
    program = f"""
    import signal, threading, time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ti.init(arch=ti.cpu, cpu_max_num_threads=3)
    x, top = ti.field(ti.i32), ti.root.{kind}(ti.i, 64)
    top.pointer(ti.i, 4).dense(ti.i, 4).place(x)

    @ti.kernel
    def churn(started: ti.types.ndarray(), n: ti.i64):
        started[0] = 1
        for p in range(n):
            x[p * 7 % 1024] = 1
            ti.deactivate(top, p * 5 % 64)

    @ti.kernel
    def clear_and_number():
        for block in range(64):
            ti.deactivate(top, block)
        for i in range(1024):
            x[i] += i

    def press():
        while not started[0]:
            time.sleep(0.001)
        time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    started = np.zeros(1, np.int32)
    threading.Thread(target=press).start()
    try:
        churn(started, 2**60)
    except KeyboardInterrupt:
        clear_and_number()
        print((x.to_numpy() == np.arange(1024)).all(), ti.sparse.usage(x))
    """
    assert output_of(program, tmp_path)[-1] == "True 1.0"


@on_cpu
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_changes_its_own_copy():
    x, top = blocked()
    x[5] = 1

    @ti.kernel
    def move():
        for i in x:
            x[i + 8] = x[i]
        ti.deactivate(top, 1)

    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            move()
            os._exit(0 if nonzero(x) == {13: 1} else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert (nonzero(x), active(top)) == ({5: 1}, [1])
