"""Linux allows a process some 65,000 memory maps, so kernels and fields must share them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = pytest.mark.backend("cpu")


def maps():
    return Path("/proc/self/maps").read_text().splitlines()


def scaling_by(factor):
    @ti.kernel
    def scale(x: ti.f32) -> ti.f32:
        return x * factor

    assert scale(2) == 2 * factor
    return scale


def test_kernels_share_maps_in_whatever_order_they_are_freed():
    scaling_by(0.5)
    before = len(maps())
    kernels = {k: scaling_by(k + 0.5) for k in range(300)}
    assert len(maps()) - before < 30
    for k in range(0, 300, 2):
        kernels.pop(k)._kernel._release()
    assert len(maps()) - before < 30
    kernels |= {k: scaling_by(k + 0.5) for k in range(300, 400)}
    assert len(maps()) - before < 30
    assert [kernel(2) for kernel in kernels.values()] == [2 * k + 1 for k in kernels]


def test_no_code_is_writable():
    def writable_code():
        return [line for line in maps() if line.split()[1].startswith("rwx")]

    before = writable_code()
    kernel = scaling_by(3)
    assert (writable_code(), kernel(1)) == (before, 3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_changes_only_its_own_kernels():
    kernels = [scaling_by(k) for k in range(6)]
    child = os.fork()
    if child == 0:
        try:
            kernels[4]._kernel._release()
            kernels += [scaling_by(k) for k in range(6, 12)]
            os._exit([kernel(1) for kernel in kernels] != list(range(12)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert [kernel(1) for kernel in kernels] == list(range(6))


def test_arrays_share_maps_and_reused_memory_is_zero():
    before = len(maps())
    arrays = [ti.ndarray(ti.u8, 70_000) for _ in range(2000)]
    for array in arrays[:200]:
        array.fill(1)
    del arrays[::2], array
    assert len(maps()) - before < 200
    assert not any(np.any(ti.ndarray(ti.u8, 70_000).to_numpy()) for _ in range(200))
    assert arrays[0].to_numpy().all()


def test_running_out_of_maps_raises_memory_error_and_loses_nothing(tmp_path):
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 2**21:
        pytest.skip("this system allows too many maps to use them up")
    script = tmp_path / "program.py"
    script.write_text(
        textwrap.dedent("""
        import contextlib, mmap
        import taichi_lite as ti

        @ti.kernel
        def add(x: int, y: ti.template()) -> int:
            return x + y

        add(1, 1)
        held = []
        with contextlib.suppress(OSError, MemoryError):
            while True:
                held.append(mmap.mmap(-1, 1, mmap.MAP_PRIVATE, len(held) % 2))
        for attempt in [lambda: ti.ndarray(ti.f32, 10**7), lambda: add(1, 2)]:
            try:
                attempt()
            except MemoryError:
                print("refused")
        # Each step of a compile in turn finds no map.
        for number in range(3, 20):
            held.pop()
            with contextlib.suppress(MemoryError):
                assert add(1, number) == 1 + number
        print(add(1, 1))
        held.clear()
        print(add(1, 2))
        """)
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.split()) == (0, ["refused", "refused", "2", "3"]), done
