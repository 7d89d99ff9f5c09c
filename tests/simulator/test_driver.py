"""The Driver API: settings, contexts, asynchrony and limits."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from simulated_device import PROGRAMS, DriverError


def raises(result):
    return pytest.raises(DriverError, match=f"^CUDA_ERROR_{result}$")


def test_nothing_works_without_a_device(driver, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_DEVICES", "0")
    with raises("NO_DEVICE"):
        driver.call("cuInit", 0)
    with raises("NOT_INITIALIZED"):
        driver.get("cuDeviceGetCount")


def test_environment_describes_the_hardware(device, monkeypatch):
    for name, value in {"DEVICES": 3, "CAPABILITY": 86, "DRIVER_VERSION": 12040}.items():
        monkeypatch.setenv(f"PTX_SIMULATOR_{name}", str(value))
    assert device.get("cuDeviceGetCount") == 3
    assert device.get("cuDriverGetVersion") == 12040
    assert [device.get("cuDeviceGetAttribute", number, 2) for number in (75, 76, 16)] == [8, 6, 2]
    with raises("INVALID_DEVICE"):
        device.get("cuDeviceGet", 3)


@pytest.mark.parametrize(
    ("name", "value", "result"),
    [("CAPABILITY", "75", "INVALID_PTX"), ("DRIVER_VERSION", "11000", "UNSUPPORTED_PTX_VERSION")],
)
def test_ptx_must_suit_the_device_and_the_driver(device, monkeypatch, name, value, result):
    monkeypatch.setenv(f"PTX_SIMULATOR_{name}", value)
    with raises(result):
        device.kernel("memory", "load")


def test_compile_error_reaches_the_log(device, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_COMPILE_ERROR", "a forced error")
    log = ctypes.create_string_buffer(9)
    options = (ctypes.c_int * 2)(5, 6)
    values = (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
    with raises("INVALID_PTX"):
        device.get("cuModuleLoadDataEx", (PROGRAMS / "memory.ptx").read_bytes(), 2, options, values)
    assert log.value == b"a forced"


def test_each_module_is_dumped_once(device, monkeypatch, tmp_path):
    monkeypatch.setenv("PTX_SIMULATOR_DUMP", str(tmp_path / "dump"))
    device.kernel("memory", "load")
    device.kernel("memory", "trap")
    dumped = [(path.suffix, path.read_text()) for path in (tmp_path / "dump").iterdir()]
    assert dumped == [(".ptx", (PROGRAMS / "memory.ptx").read_text())]


def test_memory_runs_out_and_comes_back(device, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_MEMORY", "1000")
    address = device.get("cuMemAlloc_v2", 600)
    assert device.get("cuMemGetInfo_v2", None) == 400
    with raises("OUT_OF_MEMORY"):
        device.get("cuMemAlloc_v2", 600)
    device.call("cuMemFree_v2", address)
    assert device.get("cuMemAlloc_v2", 600) != address
    with raises("INVALID_VALUE"):
        device.call("cuMemFree_v2", address)


def test_copies_and_fills_stay_in_bounds(device):
    address = device.get("cuMemAlloc_v2", 16)
    assert address % 256 == 0
    assert device.download(address, np.zeros(16, np.uint8)).all()
    device.call("cuMemsetD32Async", address, 7, 4, 0)
    device.call("cuMemsetD8_v2", address + 4, 0, 4)
    device.call("cuMemcpyDtoDAsync_v2", address + 12, address + 4, 4, 0)
    assert list(device.download(address, np.zeros(4, np.int32))) == [7, 0, 7, 0]
    with raises("INVALID_VALUE"):
        device.download(address, np.zeros(17, np.uint8))
    with raises("INVALID_VALUE"):
        device.call("cuMemsetD32_v2", address + 2, 0, 1)


def test_context_is_current_on_one_thread(device):
    context = device.get("cuCtxGetCurrent")
    with ThreadPoolExecutor(1) as other:
        assert other.submit(device.get, "cuCtxGetCurrent").result() == 0
        other.submit(device.call, "cuCtxPushCurrent_v2", context).result()
        assert other.submit(device.get, "cuCtxPopCurrent_v2").result() == context
        with raises("INVALID_CONTEXT"):
            other.submit(device.call, "cuCtxSynchronize").result()
    device.call("cuDevicePrimaryCtxRelease_v2", 0)
    with raises("CONTEXT_IS_DESTROYED"):
        device.call("cuCtxSynchronize")


def test_devices_do_not_share_memory(device, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_DEVICES", "2")
    address = device.upload(np.zeros(1))
    device.call("cuCtxPushCurrent_v2", device.get("cuDevicePrimaryCtxRetain", 1))
    device.upload(np.zeros(1))
    with raises("ILLEGAL_ADDRESS"):
        device.run(device.kernel("memory", "load"), np.zeros(1), address)


def test_work_is_not_done_until_the_host_waits(device):
    address = device.get("cuMemHostAlloc", 4, 0)
    word = ctypes.c_int.from_address(address)
    word.value = 0
    event = device.get("cuEventCreate", 0)
    device.launch(device.kernel("threads", "racy_count"), address)
    device.call("cuEventRecord", event, device.get("cuStreamCreate", 0))
    assert word.value == 0
    with raises("NOT_READY"):
        device.call("cuEventQuery", event)
    device.call("cuEventSynchronize", event)
    assert word.value == 1


def test_parameters_may_come_in_one_buffer(device):
    out = np.zeros(1, np.int32)
    buffer = np.array([device.upload(out), device.upload(np.array([42], np.int32))], np.uint64)
    size = ctypes.c_size_t(16)
    extra = (ctypes.c_void_p * 5)(1, buffer.ctypes.data, 2, ctypes.addressof(size), 0)
    launch = ("cuLaunchKernel", device.kernel("memory", "load"), *[1] * 6, 0, 0, None, extra)
    device.call(*launch)
    assert device.download(int(buffer[0]), out)[0] == 42
    size.value = 8
    with raises("LAUNCH_OUT_OF_RESOURCES"):
        device.call(*launch)


@pytest.mark.parametrize(
    "shape", [{"block": (1025,)}, {"block": (32, 33)}, {"grid": (0,)}, {"shared": 49153}]
)
def test_launch_limits(device, shape):
    with raises("INVALID_VALUE"):
        device.launch(device.kernel("memory", "trap"), **shape)


def test_occupancy_follows_threads_and_shared_memory(device):
    kernel = device.kernel("memory", "reverse")
    occupancy = ("cuOccupancyMaxActiveBlocksPerMultiprocessor", kernel)
    assert device.get(*occupancy, 256, 0) == 4
    assert device.get(*occupancy, 256, 30_000) == 2
    assert device.get(*occupancy, 256, 60_000) == 0
    device.call("cuFuncSetAttribute", kernel, 8, 60_000)
    assert device.get(*occupancy, 256, 60_000) == 1


def test_functions_die_with_their_module(device):
    module = device.get("cuModuleLoadData", (PROGRAMS / "memory.ptx").read_bytes())
    kernel = device.get("cuModuleGetFunction", module, b"trap")
    with raises("NOT_FOUND"):
        device.get("cuModuleGetFunction", module, b"absent")
    device.call("cuModuleUnload", module)
    with raises("INVALID_HANDLE"):
        device.launch(kernel)
