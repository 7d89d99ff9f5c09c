"""Shared arrays and barriers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.simt import block

Array = ti.types.ndarray()


def test_additions_to_a_shared_element_come_from_the_whole_block(schedule):
    @ti.kernel
    def block_sums(out: Array):
        ti.loop_config(block_dim=48)
        for i in out:
            total = block.SharedArray((1,), ti.i32)
            total[0] += i
            block.sync()
            out[i] = total[0]

    out = np.zeros(48 * 300, np.int32)
    block_sums(out)
    assert_array_equal(out, np.arange(out.size).reshape(-1, 48).sum(1).repeat(48))


@pytest.mark.parametrize("dtype", [ti.i8, ti.u16, ti.i32, ti.u64, ti.f16, ti.f32, ti.f64])
def test_a_shared_array_takes_every_atomic(dtype):
    @ti.kernel
    def combine(x: Array, out: Array):
        ti.loop_config(block_dim=20)
        for i in x:
            pad = block.SharedArray(9, dtype)
            t = block.thread_idx()
            if t == 0:
                pad[1], pad[2], pad[4], pad[5] = 100, 9, 1, 1
            block.sync()
            pad[0] += x[i]
            pad[1] -= x[i]
            ti.atomic_min(pad[2], x[i])
            ti.atomic_max(pad[3], x[i])
            ti.atomic_mul(pad[4], ti.cast(1 + (t < 5), dtype))
            pad[5] *= ti.cast(1 + (t < 6), dtype)
            pad[6] += ti.cast(ti.atomic_exchange(pad[7], 1) == 0, dtype)
            pad[6] += ti.cast(ti.atomic_cas(pad[8], 0, 7) == 0, dtype)
            block.sync()
            if t < 9:
                out[i // 20, t] = pad[t]

    x = np.random.default_rng(0).integers(1, 5, (3, 20)).astype(dtype.numpy)
    out = np.zeros((3, 9), dtype.numpy)
    combine(x.ravel(), out)
    rows = [[r.sum(), 100 - r.sum(), r.min(), r.max(), 32, 64, 2, 1, 7] for r in x]
    assert_array_equal(out, rows)


def test_matrices_are_shared_and_pass_to_functions():
    @ti.func
    def neighbour(pad: ti.template(), t):
        block.sync()
        return pad[(t + 1) % 8 // 4, (t + 1) % 4]

    @ti.func
    def first_corner(pad):
        return pad[0, 0][1, 0]

    out = ti.Matrix.field(2, 3, ti.f32, 16)

    @ti.kernel
    def rotate():
        ti.loop_config(block_dim=8)
        for i in out:
            pad = block.SharedArray((2, 4), ti.types.matrix(2, 3, ti.f32))
            place = ti.Vector([i % 8 // 4, i % 4])
            pad[place] = ti.Matrix([[1, 2, 3], [4, 5, 6]]) * i
            pad[place][0, i % 3] += 0.5
            out[i] = neighbour(pad, i % 8) + first_corner(pad) + pad.shape[1]

    rotate()
    held = np.arange(16.0)[:, None, None] * np.arange(1, 7).reshape(2, 3)
    held[np.arange(16), 0, np.arange(16) % 3] += 0.5
    rolled = np.roll(held.reshape(2, 8, 2, 3), -1, axis=1).reshape(16, 2, 3)
    assert_array_equal(out.to_numpy(), rolled + held[::8, 1, 0].repeat(8)[:, None, None] + 4)


@pytest.mark.parametrize("columns", [0, 5, 32, 64, 80])
def test_threads_take_the_cells_of_an_array_row_by_row(columns):
    @ti.kernel
    def number(out: Array):
        ti.loop_config(block_dim=32)
        for i, j in out:
            out[i, j] = 100 * ti.global_thread_idx() + block.thread_idx() + j % 32 - j % 16

    out = np.zeros((3, columns), np.int32)
    number(out)
    place, j = np.arange(out.size).reshape(out.shape), np.arange(columns)
    assert_array_equal(out, 100 * place + place % 32 + j % 32 - j % 16)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("is_plain", [False, True])
def test_the_last_warp_of_a_reduction_needs_no_barrier(is_plain, schedule):
    @ti.kernel
    def total(x: Array) -> int:
        result = 0
        ti.loop_config(block_dim=64)
        for i in x:
            pad = block.SharedArray(64, ti.i32)
            t = i % 64
            pad[t] = x[i]
            block.sync()
            if t < 32:
                for step in ti.static((32, 16, 8, 4, 2, 1)):
                    if ti.static(is_plain):
                        pad[t] = pad[t] + pad[t + step]
                    else:
                        pad[t] += pad[t + step]
            if t == 0:
                result += pad[0]
        return result

    assert total(np.arange(640, dtype=np.int32)) == 640 * 639 // 2


def test_plain_accumulations_lose_nothing_and_a_barrier_separates_them(schedule):
    counts = ti.field(ti.i64, 3)

    @ti.kernel
    def count():
        counts[1] = 1
        ti.loop_config(block_dim=100)
        for i in range(100):
            counts[0] = counts[0] + 1
            counts[1] *= 1 + (i < 40)
            seen = counts[2]
            block.sync()
            counts[2] = seen + 1

    count()
    assert_array_equal(counts.to_numpy(), [100, 2**40, 1])


def test_a_variable_of_the_kernel_may_be_reset_and_summed_between_barriers():
    @ti.kernel
    def totals(out: Array):
        total = 7
        for i in out:
            total = 0
            block.sync()
            total += i
            block.sync()
            out[i] = total

    out = np.zeros(100, np.int32)
    totals(out)
    assert_array_equal(out, sum(range(100)))


def test_the_last_block_sees_what_the_others_published(schedule):
    partial, finished = ti.field(ti.i32, 50), ti.field(ti.i32, ())

    @ti.kernel
    def total() -> int:
        result = 0
        ti.loop_config(block_dim=32)
        for i in range(50 * 32):
            partial[i // 32] += i
            ti.simt.grid.memfence()
            block.sync()
            is_last = False
            if i % 32 == 0:
                is_last = ti.atomic_add(finished[None], 1) == 49
            if block.sync_any_nonzero(is_last):
                for k in range(i % 32, 50, 32):
                    result += partial[k]
        return result

    assert total() == 1600 * 1599 // 2


def test_a_barrier_publishes_the_cells_that_other_threads_activated():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 64).dense(ti.i, 4).place(x)

    @ti.kernel
    def pass_on(out: Array):
        ti.loop_config(block_dim=64)
        for i in out:
            other = 4 * (63 - i)
            before = x[other]
            block.sync()
            x[4 * i] = i + 1
            block.sync()
            out[i] = x[other] - before

    out = np.zeros(64, np.int32)
    pass_on(out)
    assert_array_equal(out, np.arange(64, 0, -1))


def test_random_numbers_are_those_of_a_plain_loop(init):
    def draw(cooperates):
        @ti.kernel
        def fill(out: Array):
            for i in out:
                first = ti.random()
                if ti.static(cooperates):
                    block.sync()
                out[i] = first + ti.random()

        init(random_seed=3)
        out = np.zeros(300, np.float32)
        fill(out)
        return out

    assert_array_equal(draw(True), draw(False))


def test_serial_code_is_a_block_of_one_thread():
    @ti.kernel
    def alone(n: int) -> int:
        pad = block.SharedArray(4, ti.i32)
        ti.loop_config(serialize=True)
        for i in range(n):
            pad[i % 4] += block.sync_count_nonzero(1) + block.thread_idx()
        return 10 * pad[0] + ti.i32(ti.simt.warp.active_mask())

    assert alone(9) == 31


def test_arrays_beyond_48_kib_work_when_saved_too(tmp_path):
    @ti.kernel
    def far_apart(out: ti.types.ndarray(ti.f32, 1)):
        ti.loop_config(block_dim=32)
        for i in out:
            flags = block.SharedArray(33, ti.u8)
            pad = block.SharedArray(15000, ti.f32)
            flags[i % 32], pad[i % 32 * 483] = ti.u8(2), ti.f32(i)
            block.sync()
            out[i] = pad[(31 - i % 32) * 483] * flags[31] + pad[14999]

    module = ti.aot.Module()
    module.add_kernel(far_apart)
    module.save(tmp_path)
    for run in (far_apart, ti.aot.load(tmp_path).far_apart):
        out = np.zeros(96, np.float32)
        run(out)
        assert_array_equal(out, 2 * np.arange(96).reshape(3, 32)[:, ::-1].ravel())


@pytest.mark.parametrize("uses_warps", [False, True])
def test_threads_recurse_between_barriers(uses_warps):
    @ti.real_func
    def subtree_sum(pad: ti.template(), node: int) -> int:
        if node >= 64:
            return 0
        return subtree_sum(pad, 2 * node) + pad[node] + subtree_sum(pad, 2 * node + 1)

    @ti.kernel
    def run(out: Array):
        ti.loop_config(block_dim=64)
        for i in out:
            pad = block.SharedArray(64, ti.i32)
            pad[i % 64] = i
            for _ in ti.static(range(2)):
                block.sync()
                total = subtree_sum(pad, max(i % 64, 1))
                block.sync()
                pad[i % 64] = total
            out[i] = ti.simt.subgroup.shuffle_xor(pad[i % 64], 0) if uses_warps else pad[i % 64]

    out = np.zeros(128, np.int32)
    run(out)
    sums = np.arange(128).reshape(2, 64)
    for _ in range(2):
        for node in range(63, 1, -1):
            sums[:, node // 2] += sums[:, node]
        sums[:, 0] = sums[:, 1]
    assert_array_equal(out, sums.ravel())
