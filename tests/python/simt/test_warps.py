"""Exchanges within a warp. test_random_blocks.py has each operation in divergent code."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.simt import block, subgroup, warp

Array = ti.types.ndarray()
ALL = 0xFFFFFFFF
LANES = np.arange(32)


def in_threads(function, count=32, dtype=np.int64):
    """What a `ti.func` of the thread's number gives in each."""
    traced = ti.func(function)

    @ti.kernel
    def run(out: Array):
        for i in out:
            out[i] = traced(i)

    out = np.zeros(count, dtype)
    run(out)
    return out


def test_typed_shuffles_keep_their_own_value_past_the_end():
    def shuffles(i):
        up, down = warp.shfl_up_i32(ALL, i, 3), warp.shfl_down_f32(ti.u32(ALL), i, 2)
        other = warp.shfl_xor_i32(-1, i, 5) + int(warp.shfl_sync_f32(ALL, 0.5 * i, 38) * 2)
        return 10000 * up + 100 * int(down) + other

    up, down = np.where(LANES < 3, LANES, LANES - 3), np.where(LANES > 29, LANES, LANES + 2)
    assert_array_equal(in_threads(shuffles), 10000 * up + 100 * down + (LANES ^ 5) + 6)


def test_a_vote_counts_only_the_threads_of_its_mask():
    def votes(i):
        half = ti.u32(0xFFFF) << (i & 16)
        every, some = warp.all_nonzero(half, i < 20), warp.any_nonzero(half, i == 3)
        return 4 * every + 2 * some + warp.unique(half, i > 15 or i == 0)

    assert_array_equal(in_threads(votes), np.repeat([6, 1], 16))


def test_a_match_compares_all_64_bits_and_stays_within_its_mask():
    def matches(i):
        half = ti.u32(0xFFFF) << (i & 16)
        return warp.match_any(half, ti.i64(i % 2) << 40) ^ warp.match_all(half, i > 20)

    alike = np.where(LANES % 2, 0xAAAA, 0x5555)
    assert_array_equal(in_threads(matches), np.where(LANES < 16, alike ^ 0xFFFF, alike << 16))


def test_a_sum_by_shuffles_ignores_the_threads_past_the_end(schedule):
    def total(i):
        value, distance = i + 1, 16
        while distance > 0:
            value += warp.shfl_down_i32(ALL, value, distance)
            distance //= 2
        return value

    assert list(in_threads(total, 41)[::32]) == [sum(range(1, 33)), sum(range(33, 42))]


@pytest.mark.parametrize(
    ("name", "function", "empty"),
    [
        ("add", np.add, 0),
        ("mul", np.multiply, 1),
        ("min", np.fmin, np.inf),
        ("max", np.fmax, -np.inf),
    ],
)
def test_floats_are_reduced_and_scanned_as_vectors(name, function, empty):
    functions = [
        getattr(subgroup, f"{kind}_{name}") for kind in ("reduce", "inclusive", "exclusive")
    ]

    @ti.kernel
    def combine(x: ti.types.ndarray(ti.math.vec2), out: ti.types.ndarray(ti.math.vec2)):
        for i in x:
            for k in ti.static(range(3)):
                out[k, i] = functions[k](x[i])

    x = np.random.default_rng(1).choice(np.float32([-2, -1, 0.5, 1]), (27, 2))
    x[5, 1] = np.nan
    out = np.zeros((3, 27, 2), np.float32)
    combine(x, out)
    running = function.accumulate(x)
    assert_array_equal(out, [[running[-1]] * 27, running, [[empty] * 2, *running[:-1]]])


def test_bitwise_scans_start_from_their_identity():
    def scans(i):
        bit = ti.u32(1) << i
        return (subgroup.exclusive_and(~bit) ^ subgroup.inclusive_or(bit)) ^ subgroup.reduce_xor(
            bit
        )

    assert_array_equal(in_threads(scans), 1 << LANES)


def test_a_warp_barrier_publishes_shared_writes():
    def reversed_lanes(i):
        pad = block.SharedArray(128, ti.i32)
        pad[i] = subgroup.invocation_id() + subgroup.group_size()
        warp.sync(ALL)
        other = pad[i ^ 31]
        subgroup.barrier()
        pad[i] = other
        subgroup.memory_barrier()
        return pad[i ^ 1]

    assert_array_equal(in_threads(reversed_lanes, 128), np.tile((LANES ^ 30) + 32, 4))


def test_threads_of_one_warp_may_wait_for_one_lock(schedule):
    lock, total = ti.field(ti.i32, ()), ti.field(ti.i32, 2)

    def add_under_lock(i):
        other = subgroup.shuffle_xor(i, 1)
        if i % 3 != 0:
            while ti.atomic_cas(lock[None], 0, 1) != 0:
                pass
            total[0], total[1] = total[1], total[0] + other
            ti.atomic_exchange(lock[None], 0)
        return subgroup.reduce_add(1)

    assert_array_equal(in_threads(add_under_lock, 320), 32)
    assert total.to_numpy().sum() == sum(i ^ 1 for i in range(320) if i % 3)


def test_each_thread_of_a_warp_prints_its_own_line(capfd):
    def show(i):
        other = subgroup.shuffle_xor(i, 1)
        if i % 8 == 0:
            print("lane", i, other, 2.5)
        return 0

    in_threads(show)
    ti.sync()
    lines = sorted(capfd.readouterr().out.splitlines())
    assert lines == sorted(f"lane {i} {i + 1} 2.500000" for i in range(0, 32, 8))
