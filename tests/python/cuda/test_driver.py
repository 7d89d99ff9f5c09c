"""How a driver fails, and what outlives what. Each test has a process of its own."""

import ctypes
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import taichi_lite as ti

from .simulation import MIB, ROOT, driver_output, simulated, start, used_memory

pytestmark = pytest.mark.backend("cuda")

kept_until_exit = []


@ti.kernel
def total(a: ti.types.ndarray()) -> ti.i32:
    result = 0
    for i in a:
        result += a[i]
    return result


def assert_runs_on(backend):
    numbers = np.arange(100, dtype=np.int32)
    assert total(numbers) == 4950
    assert (".entry" in ti.inspect(total, numbers).assembly) == (backend == ti.cuda)


def assert_falls_back(reason):
    with pytest.raises(RuntimeError, match=f"enable_fallback is False.*{reason}"):
        start()
    with pytest.warns(UserWarning, match=f"falling back to the CPU.*{reason}"):
        ti.init(arch=ti.gpu)
    assert_runs_on(ti.cpu)


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        (os.devnull, "no NVIDIA driver was found"),
        (np.random.mtrand.__file__, "too old: it has no cu"),
    ],
    ids=["unreadable", "without_the_symbols"],
)
def test_an_unusable_library_gives_the_cpu(library, reason, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(library)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TI_")}
    variables["LD_LIBRARY_PATH"] = f"{tmp_path}:{variables.get('LD_LIBRARY_PATH', '')}"
    call = f"from {__name__} import *; assert_falls_back({reason!r})"
    subprocess.run([sys.executable, "-c", call], cwd=ROOT, env=variables, check=True)


@simulated(devices=0)
def test_no_device_gives_the_cpu():
    assert_falls_back("CUDA_ERROR_NO_DEVICE.*sees no NVIDIA GPU")


@simulated(capability=70)
def test_a_gpu_before_turing_gives_the_cpu():
    assert_falls_back("GPU is too old.*sm_70.*sm_75")


@simulated(capability=90, driver_version=11040)
def test_a_driver_too_old_for_its_gpu_gives_the_cpu():
    assert_falls_back(r"driver is too old.*11\.4.*11\.8")


@simulated()
def test_each_gpu_works_with_the_oldest_driver_that_is_accepted():
    oldest = {75: 10000, 80: 11000, 86: 11010, 87: 11010, 89: 11080, 90: 11080, 120: 11080}
    for capability, version in oldest.items():
        os.environ["PTX_SIMULATOR_CAPABILITY"] = str(capability)
        os.environ["PTX_SIMULATOR_DRIVER_VERSION"] = str(version)
        start()
        assert_runs_on(ti.cuda)


@simulated()
def test_ptx_that_is_too_new_blames_the_driver():
    start()
    os.environ["PTX_SIMULATOR_DRIVER_VERSION"] = "9000"
    with pytest.raises(ti.TaichiRuntimeError, match="UNSUPPORTED_PTX_VERSION.*driver is too old"):
        total(np.zeros(1, np.int32))


@simulated(devices=2)
def test_a_device_is_chosen_by_its_number():
    os.environ["TI_VISIBLE_DEVICE"] = "1"
    start()
    x = ti.ndarray(ti.u8, MIB)
    assert (used_memory(0), used_memory(1) >= x.shape[0]) == (0, True)
    assert_runs_on(ti.cuda)
    os.environ["TI_VISIBLE_DEVICE"] = "2"
    assert_falls_back("no GPU number 2; the driver sees 2")


@simulated(devices=2)
def test_every_thread_finds_its_own_context_as_it_left_it():
    start()
    other = driver_output("cuDevicePrimaryCtxRetain", ctypes.c_void_p, 1)
    after = {}

    def work(context):
        ctypes.CDLL("libcuda.so.1").cuCtxSetCurrent(ctypes.c_void_p(context))
        assert_runs_on(ti.cuda)
        with pytest.raises(MemoryError):
            ti.ndarray(ti.u8, 2**50)
        after[context] = driver_output("cuCtxGetCurrent", ctypes.c_void_p)

    for context in (other, None):
        thread = threading.Thread(target=work, args=(context,))
        thread.start()
        thread.join()
    assert after == {other: other, None: None}


@simulated(memory=64 * MIB)
def test_running_out_of_memory_loses_nothing():
    start()
    x = ti.ndarray(ti.u8, 40 * MIB)
    x[5] = 7
    with pytest.raises(MemoryError, match=f"{40 * MIB} bytes.*GiB free"):
        ti.ndarray(ti.u8, 40 * MIB)
    with pytest.raises(MemoryError, match="GiB free"):
        total(np.zeros(10 * MIB, np.int32))
    assert x[5] == 7
    assert_runs_on(ti.cuda)


@simulated(memory=64 * MIB)
def test_cached_memory_is_reused_and_makes_way_when_memory_runs_out():
    start()
    ti.ndarray(ti.u8, 5 * MIB)
    cached = used_memory()
    assert cached >= 5 * MIB
    again = ti.ndarray(ti.u8, 5 * MIB - 100)
    assert used_memory() == cached
    del again
    assert ti.ndarray(ti.u8, 61 * MIB)[0] == 0


@simulated(memory=64 * MIB)
def test_the_cache_is_bounded_and_a_reset_empties_it():
    start()
    arrays = [ti.ndarray(ti.u8, MIB) for _ in range(40)]
    assert used_memory() >= 40 * MIB
    arrays.clear()
    assert 0 < used_memory() <= 8 * MIB
    assert_runs_on(ti.cuda)
    ti.reset()
    assert used_memory() == 0


@simulated()
def test_memory_may_outlive_its_device_and_the_interpreter():
    start()
    allocation = ti._runtime.current().core.allocate(MIB)
    ti.reset()
    assert used_memory() >= MIB
    del allocation
    assert used_memory() == 0
    start()
    kept_until_exit.append(ti.ndarray(ti.i32, 10))
    assert total(kept_until_exit[0]) == 0


@simulated(compile_error="line 12; error: something is amiss")
def test_a_compile_error_shows_the_drivers_log_and_can_be_retried():
    start()
    with pytest.raises(ti.TaichiRuntimeError, match="(?s)kernel total.*INVALID_PTX.*is amiss"):
        total(np.zeros(1, np.int32))
    del os.environ["PTX_SIMULATOR_COMPILE_ERROR"]
    assert_runs_on(ti.cuda)


@simulated()
def test_a_fault_is_raised_by_the_next_wait_and_by_every_later_use():
    @ti.kernel
    def stray(a: ti.types.ndarray(), i: ti.i32):
        a[i] = 1

    start()
    a = ti.ndarray(ti.i32, 4)
    stray(a, 2**28)
    for use in (ti.sync, a.to_numpy, lambda: total(a)):
        with pytest.raises(ti.TaichiRuntimeError, match="ILLEGAL_ADDRESS.*debug=True"):
            use()
    assert_falls_back("faulted")


@simulated()
def test_a_forked_child_is_refused_the_gpu_but_may_use_the_cpu():
    start()
    a = ti.ndarray(ti.i32, 4)
    a.fill(2)
    assert total(a) == 8
    if (child := os.fork()) == 0:
        status = 1
        try:
            for use in (ti.sync, a.to_numpy, lambda: total(a), lambda: ti.ndarray(ti.i32, 1)):
                with pytest.raises(ti.TaichiRuntimeError, match="forked child.*spawn"):
                    use()
            ti.init(arch=ti.cpu)
            assert_runs_on(ti.cpu)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert total(a) == 8
