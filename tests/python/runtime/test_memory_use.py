"""Memory stays flat when launches, fields and runtimes come and go."""

import ctypes
import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

# A CUDA driver keeps records of its own in this process's memory.
pytestmark = pytest.mark.backend("cpu")

LIBC = ctypes.CDLL(None)
HEAP_FIGURES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class HeapFigures(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in HEAP_FIGURES.split()]


def usage():
    """Resident size would hide a small leak, and count what the allocators merely keep at hand."""
    gc.collect()
    LIBC.mallinfo2.restype = HeapFigures
    heap = LIBC.mallinfo2()
    return {
        "heap bytes": heap.uordblks + heap.hblkhd,
        "Python objects": sys.getallocatedblocks(),
        "mapped pages": int(Path("/proc/self/statm").read_text().split()[0]),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


def require_flat(step, count):
    """A step that leaks one smallest block, object or page exceeds the limits.

    Tables and pools grow now and then, and a leak grows always. So the best fifth counts. A
    table that never stops doubling shows in the total.
    """
    part = count // 5
    step(count)
    samples = [usage()]
    for start in range(0, count, part):
        for number in range(start, start + part):
            step(number)
        samples.append(usage())
    limits = {
        "heap bytes": 16 * part,
        "Python objects": part,
        "mapped pages": part,
        "descriptors": 1,
    }
    for name, limit in limits.items():
        growth = np.diff([sample[name] for sample in samples])
        assert growth.min() < limit, f"{name} grew by {growth} in rounds of {part} steps"
    assert samples[-1]["heap bytes"] - samples[1]["heap bytes"] < 512 * 1024


def test_a_million_launches():
    last = ti.field(ti.f32, 8)
    counts = np.zeros(8, np.int32)

    @ti.kernel
    def count(a: ti.types.ndarray(), f: ti.template(), value: ti.f32) -> ti.math.vec2:
        for i in a:
            a[i] += 1
            f[i] = value
        return ti.math.vec2(value, 1)

    require_flat(lambda number: count(counts[:], last, number + 0.5), 1_000_000)
    assert counts.tolist() == [1_000_001] * 8
    assert last[7] == 999_999.5


def placed(size):
    field = ti.field(ti.i32)
    ti.root.dense(ti.i, size).place(field)
    return field


@pytest.mark.parametrize(
    "make",
    [
        lambda size: ti.field(ti.i32, size),
        lambda size: ti.Struct.field({"a": ti.f32, "b": ti.i32}, shape=size).b,
        lambda size: ti.ndarray(ti.i32, size),
        placed,
    ],
    ids=["field", "struct", "ndarray", "placed"],
)
def test_ten_thousand_short_lived_fields(make):
    def step(number):
        # Small ones come from the heap, and large ones are mapped.
        field = make(10 + number + 20_000 * (number % 2))
        field[9] = number
        assert field[9] == number

    require_flat(step, 10_000)


@ti.kernel
def store(field: ti.template(), value: ti.i32):
    field[9] = value


def test_a_kernel_forgets_the_fields_that_it_was_compiled_for():
    def step(number):
        field = ti.field(ti.i32, 10 + number)
        store(field, number)
        assert field[9] == number

    require_flat(step, 250)


@pytest.mark.init(cpu_max_num_threads=2)
def test_five_hundred_runtimes(init):
    def step(number):
        init()
        field = ti.field(ti.i32, 100_000)

        @ti.kernel
        def fill():
            for i in field:
                field[i] = number

        fill()
        store(field, -1)
        assert (field[9], field[99_999]) == (-1, number)

    require_flat(step, 500)
