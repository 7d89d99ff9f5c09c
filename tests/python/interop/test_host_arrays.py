"""NumPy arguments act the same whether a kernel works on them or on copies on a device."""

import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import taichi_lite as ti


@ti.kernel
def add_in_order(target: ti.types.ndarray(), source: ti.types.ndarray()):
    ti.loop_config(serialize=True)
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = target[i, j] + source[i, j]


def random_view(random, memory, shape):
    """Any strides at all: negative, zero, transposed, and ones that overlap themselves."""
    strides = random.integers(-7, 8, 2)
    reaches = strides * (np.array(shape) - 1)
    first = random.integers(-reaches[reaches < 0].sum(), len(memory) - reaches[reaches > 0].sum())
    return as_strided(memory[first:], shape, strides * memory.itemsize)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_any_two_views_of_one_buffer_alias_as_in_numpy(dtype):
    for seed in range(300):
        memories = []
        for run_kernel in (True, False):
            random = np.random.default_rng(seed)
            memory = random.integers(-1, 2, 64).astype(dtype)
            shape = tuple(random.integers(1, 5, 2))
            target, source = random_view(random, memory, shape), random_view(random, memory, shape)
            if run_kernel:
                add_in_order(target, source)
            else:
                with np.errstate(over="ignore"):
                    for index in np.ndindex(shape):
                        target[index] += source[index]
            memories.append(memory)
        np.testing.assert_array_equal(*memories, err_msg=f"seed {seed}")


def test_views_of_different_types_share_their_bytes():
    @ti.kernel
    def poke(small: ti.types.ndarray(), large: ti.types.ndarray()) -> ti.i64:
        small[5] = ti.u8(2)
        for i in large:
            large[i] += 1
        return large[0]

    words = np.zeros(4, np.int64)
    assert poke(words.view(np.uint8)[3:12], words[1:]) == 3
    assert words.tolist() == [0, 3, 1, 1]


def test_a_strided_array_of_matrices_is_written_in_place():
    @ti.kernel
    def transpose(a: ti.types.ndarray(dtype=ti.math.mat2, ndim=1)):
        for i in a:
            a[i] = a[i].transpose()

    whole = np.arange(6 * 4 * 4, dtype=np.float32).reshape(6, 4, 4)
    expected = whole.copy()
    part = np.s_[::-2, 1::2, :2]
    expected[part] = whole[part].transpose(0, 2, 1)
    transpose(whole[part])
    np.testing.assert_array_equal(whole, expected)


def test_an_array_that_is_only_read_may_be_write_protected(tmp_path):
    np.arange(6).reshape(2, 3).tofile(tmp_path / "numbers")
    mapped = np.memmap(tmp_path / "numbers", np.int64, "r", shape=(2, 3))
    target = np.ones((2, 3), np.int64)
    add_in_order(target, mapped)
    np.testing.assert_array_equal(target, mapped + 1)


@pytest.mark.init(debug=True)
def test_writes_before_a_failed_check_reach_the_array():
    @ti.kernel
    def fail(a: ti.types.ndarray()):
        a[0] = 5
        assert a[0] == 0

    a = np.zeros(1, np.int32)
    with pytest.raises(ti.TaichiAssertionError):
        fail(a)
    assert a[0] == 5


def test_threads_that_share_an_array_lose_no_update_and_get_their_own_results():
    @ti.kernel
    def bump(a: ti.types.ndarray(), token: ti.i32) -> ti.i32:
        total = 0
        for i in a:
            a[i] += 1
            total += token
        return total

    counts = np.zeros(100, np.int32)
    results = {}

    def work(token):
        results[token] = {bump(counts, token) for _ in range(50)}

    threads = [threading.Thread(target=work, args=(token,)) for token in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (counts == 200).all()
    assert results == {token: {100 * token} for token in range(4)}
