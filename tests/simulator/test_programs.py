"""Programs that nvcc compiled give their known answers, and their races show."""

import math

import numpy as np
import pytest
from simulated_device import SimulatedDevice


def zeros(shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def mask_of(flags):
    return sum(1 << int(lane) for lane in np.flatnonzero(flags))


def test_grid_stride_loop_covers_every_element_once(device):
    x = np.arange(10_007, dtype=np.float32)
    y = np.ones_like(x)
    kernel = device.kernel("memory", "saxpy")
    device.run(kernel, y, x, np.float32(3), np.int32(x.size), grid=(50,), block=(100,))
    np.testing.assert_array_equal(y, 3 * x + 1)


def test_three_dimensional_indices(device):
    out = zeros((24, 70))
    device.run(device.kernel("memory", "coordinates"), out, grid=(2, 3, 4), block=(7, 5, 2))
    np.testing.assert_array_equal(out, 1000 * np.arange(24)[:, None] + np.arange(70))


def test_vector_loads_extend_their_sign(device):
    values = np.arange(-128, 128, dtype=np.int8).reshape(64, 4)
    out = zeros((64, 2), np.int64)
    device.run(device.kernel("memory", "widen"), out, values, block=(64,))
    x, y, z, w = values.astype(np.int64).T
    np.testing.assert_array_equal(out.T, [x + y, z * w])


def test_a_function_reaches_every_state_space(device):
    out = zeros(40)
    table = np.array([100, 200, 300, 400], np.int32)
    device.run(device.kernel("memory", "spaces"), out, np.void(table.tobytes()), block=(40,))
    i = np.arange(40)
    k = i % 4
    np.testing.assert_array_equal(
        out, i * (k + 1) + 10 * k + k * k + np.array([2, 3, 5, 7])[k] + table[k]
    )


@pytest.mark.parametrize("synchronize", [True, False])
def test_shared_memory_is_right_only_with_a_barrier(device, synchronize):
    values = np.arange(500, dtype=np.int32)
    kernel = device.kernel("memory", "reverse")
    device.run(kernel, values, np.bool_(synchronize), block=(500,), shared=2000)
    assert np.array_equal(values, np.arange(500)[::-1]) == synchronize


def test_kernel_sees_the_size_of_dynamic_shared_memory(device):
    out = zeros(1)
    device.run(device.kernel("memory", "shared_size"), out, shared=1234)
    assert out[0] == 1234


@pytest.mark.parametrize("entry", ["load_shared", "load_local"])
def test_unwritten_memory_holds_garbage(device, entry):
    out = zeros(1)
    device.run(device.kernel("memory", entry), out, np.int32(7))
    assert out[0] != 0


def test_divergent_lanes_usually_reconverge(device):
    def collatz(value):
        return 0 if value == 1 else 1 + collatz(3 * value + 1 if value % 2 else value // 2)

    kernel = device.kernel("threads", "collatz")
    whole_warps = []
    for _ in range(10):
        steps, converged = zeros(1024), zeros(1024, np.uint32)
        device.run(kernel, steps, converged, block=(1024,))
        assert list(steps) == [collatz(value) for value in range(1, 1025)]
        assert np.all(converged >> (np.arange(1024) % 32) & 1)
        whole_warps.append(converged == 0xFFFFFFFF)
    assert 0.5 < np.mean(whole_warps) < 1


@pytest.mark.parametrize(("blocks", "threads"), [(1, 2), (500, 1)], ids=["lanes", "blocks"])
def test_lost_update_shows(device, blocks, threads):
    total = zeros(1)
    device.run(device.kernel("threads", "racy_count"), total, grid=(blocks,), block=(threads,))
    assert 0 < total[0] < blocks * threads


def test_spin_lock_makes_progress_within_a_warp(device):
    lock, total = zeros(1), zeros(1)
    device.run(device.kernel("threads", "locked_count"), lock, total, grid=(3,), block=(70,))
    assert (lock[0], total[0]) == (0, 210)


def test_compare_and_swap_loop_loses_nothing(device):
    product = np.ones(1, np.uint32)
    device.run(device.kernel("threads", "swap_product"), product, grid=(3,), block=(100,))
    assert product[0] == math.prod(range(1, 200, 2)) ** 3 % 2**32


def test_seed_decides_the_order(driver, tmp_path, monkeypatch):
    def tickets(seed, name):
        monkeypatch.setenv("PTX_SIMULATOR_SEED", str(seed))
        (tmp_path / name).write_bytes((tmp_path / "simulator.so").read_bytes())
        device = SimulatedDevice(tmp_path / name).start()
        out = zeros(640)
        device.run(device.kernel("threads", "take_tickets"), zeros(1), out, grid=(10,), block=(64,))
        assert sorted(out) == list(range(640))
        return list(out)

    assert tickets(5, "first.so") == tickets(5, "second.so") != tickets(6, "third.so")


def test_reduction_through_shuffles_and_shared_memory(device):
    values = np.random.default_rng(0).integers(-(2**50), 2**50, 40 * 256)
    total = zeros(1, np.int64)
    device.run(device.kernel("threads", "block_sum"), total, values, grid=(40,), block=(256,))
    assert total[0] == values.sum()


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (1, 5), (-5, 0)])
def test_collectives(device, low, high):
    values = np.random.default_rng(1).integers(low, high, 64).astype(np.int32)
    out = zeros((2, 32, 14))
    device.run(device.kernel("threads", "collectives"), out, values, block=(64,))
    for results, warp in zip(out, values.reshape(2, 32), strict=True):
        for lane, value in enumerate(warp):
            expected = [
                warp[lane - 3 if lane % 8 >= 3 else lane],
                warp[lane + 3 if lane % 16 < 13 else lane],
                warp[lane ^ 5],
                warp[lane // 4 * 4 + 1],
                mask_of(warp > 0),
                all(warp > 0),
                any(warp > 0),
                mask_of(warp == value),
                mask_of(warp == value),
                1,
                warp[warp == value].sum(),
                warp.min(),
                sum(values > 0),
                all(values > 0) + 2 * any(values > 0),
            ]
            np.testing.assert_array_equal(results[lane], np.array(expected).astype(np.int32))


def test_shuffles_in_two_branches_meet(device):
    out = zeros(32)
    device.run(device.kernel("threads", "shuffle_across_branches"), out, block=(32,))
    assert list(out) == [100, 200] * 16


@pytest.mark.parametrize("source", [3, 20])
def test_shuffle_is_defined_only_from_a_lane_in_the_mask(device, source):
    out = zeros(10)
    kernel = device.kernel("threads", "partial_shuffle")
    device.run(kernel, out, np.int32(10), np.uint32(0x3FF), np.int32(source), block=(32,))
    assert all(out == source) == (source < 10)
