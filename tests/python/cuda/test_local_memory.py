"""The driver sets local memory aside for every thread that the GPU can hold."""

import numpy as np
import pytest

import taichi_lite as ti

from .simulation import MIB, simulated, start, used_memory
from .stand_ins import call

pytestmark = pytest.mark.backend("cuda")

STACK_SIZE = 0  # the limit's number


@ti.real_func
def sum_to(n: int) -> ti.i64:
    return 0 if n == 0 else sum_to(n - 1) + n


@ti.func
def pick(size: ti.template(), i):
    """Takes 8 KiB for each 1,024 of `size`."""
    held = ti.Vector.zero(ti.i64, size)
    held[i] = i
    held[i + 1] = 1
    return held[i]


@ti.kernel
def use(vectors: ti.template(), i: int, depth: int, recurses: ti.template()) -> ti.i64:
    total = ti.i64(0)
    for _ in ti.static(range(vectors)):
        total += pick(1024, i)
    if ti.static(recurses):
        total += sum_to(depth)
    return total


@ti.kernel
def greet():
    print("hello")


@ti.kernel
def count_then_recurse(a: ti.types.ndarray()):
    for i in a:
        a[i] += 1
    for i in range(a.shape[0] // 2):
        a[i] += sum_to(i)


@pytest.mark.filterwarnings("ignore")
def test_locals_of_more_than_64_kib_are_refused():
    with pytest.raises(ti.TaichiCompilationError, match="more than 65536 bytes.*use a field"):
        use(9, 3, 0, False)
    with pytest.raises(ti.TaichiCompilationError, match="more than 49152 bytes.*use a field"):
        use(7, 3, 0, True)


@pytest.mark.filterwarnings("ignore")
@simulated()
def test_the_stack_and_the_locals_share_64_kib():
    start(cuda_stack_limit=2**20)
    for vectors, deepest in ((0, 8192), (2, 6144)):
        assert use(vectors, 3, deepest, True) == 3 * vectors + deepest * (deepest + 1) // 2
        with pytest.raises(RecursionError, match=f"more than {deepest + 1} calls deep"):
            use(vectors, 3, deepest + 1, True)
    assert use(8, 3, 0, False) == 24


# The simulated GPU holds 2,048 threads, so a stack of 16 KiB takes about 30 MiB.
@simulated(memory=64 * MIB)
def test_a_kernel_whose_stack_does_not_fit_raises_before_any_of_it_runs():
    start()
    a, large = ti.ndarray(ti.i64, 4), ti.ndarray(ti.u8, 40 * MIB)
    with pytest.raises(MemoryError, match="local memory for each of the 2048 threads.*stack_limit"):
        count_then_recurse(a)
    assert a.to_numpy().tolist() == [0] * 4
    del large
    count_then_recurse(a)
    assert a.to_numpy().tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("is_loaded", [False, True])
@simulated(memory=64 * MIB)
def test_the_cache_makes_way_for_a_stack_and_no_task_runs_twice(is_loaded):
    start()
    a = ti.ndarray(ti.i64, 4)
    greet()  # so that the memory for messages is there already
    if is_loaded:
        count_then_recurse(a)
        a.fill(0)
        call("cuCtxSetLimit", STACK_SIZE, 1024)  # as another library may
    kept = ti.ndarray(ti.u8, 12 * MIB)
    ti.ndarray(ti.u8, 7 * MIB)
    assert used_memory() > 36 * MIB
    count_then_recurse(a)
    assert (a.to_numpy().tolist(), kept[0]) == ([1, 2, 1, 1], 0)


@simulated(memory=256 * MIB)
def test_making_way_in_mid_launch_leaves_its_own_sparse_field_its_room():
    start()
    own, other = ti.field(ti.i64), ti.field(ti.i64)
    for field in (own, other):
        ti.root.pointer(ti.i, 2**14).dense(ti.i, 2**12).place(field)

    @ti.kernel
    def write(field: ti.template(), first: int, recurses: ti.template()):
        for i in range(first, first + 4):
            field[i << 12] = sum_to(i) if ti.static(recurses) else 1

    for _ in range(2):
        write(own, 0, True)
        write(other, 0, False)
    write(own, 0, True)
    call("cuCtxSetLimit", STACK_SIZE, 1024)
    call("cuMemAlloc_v2", np.zeros(1, np.uint64).ctypes, 250 * MIB - used_memory())
    write(own, 4, True)
    assert [own[i << 12] for i in range(8)] == [i * (i + 1) // 2 for i in range(8)]
