"""What hardware leaves undefined is an error that says what happened."""

import numpy as np
import pytest
from simulated_device import PROGRAMS, DriverError


@pytest.fixture
def fails(capfd):
    def check(result, message, action, *arguments, **options):
        with pytest.raises(DriverError, match=f"^CUDA_ERROR_{result}$"):
            action(*arguments, **options)
        assert message in capfd.readouterr().err

    return check


def words(count):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize(
    ("offset", "result", "message"),
    [
        (16, "ILLEGAL_ADDRESS", "at offset 16 of an allocation of 16 bytes"),
        (-4, "ILLEGAL_ADDRESS", "at offset -4 of an allocation of 16 bytes"),
        (2, "MISALIGNED_ADDRESS", "is misaligned"),
    ],
)
def test_stray_global_access(device, fails, offset, result, message):
    address = device.upload(words(4)) + offset
    fails(result, message, device.run, device.kernel("memory", "load"), words(1), address)


def test_access_to_freed_memory(device, fails):
    address = device.upload(words(4))
    device.call("cuMemFree_v2", address)
    kernel = device.kernel("memory", "load")
    fails("ILLEGAL_ADDRESS", "is in freed memory", device.run, kernel, words(1), address)


def test_access_to_host_memory(device, fails):
    host = words(1)
    kernel = device.kernel("memory", "load")
    fails("ILLEGAL_ADDRESS", "is in no allocation", device.run, kernel, words(1), host.ctypes.data)


@pytest.mark.parametrize("index", [-1, 8])
@pytest.mark.parametrize("space", ["shared", "local"])
def test_overrun_of_a_variable(device, fails, space, index):
    kernel = device.kernel("memory", f"load_{space}")
    fails("ILLEGAL_ADDRESS", f"{space} load", device.run, kernel, words(1), np.int32(index))


def test_too_little_dynamic_shared_memory(device, fails):
    kernel = device.kernel("memory", "reverse")
    arguments = (kernel, words(8), np.True_)
    fails("ILLEGAL_ADDRESS", "shared store", device.run, *arguments, block=(8,), shared=28)


def test_write_after_a_read_only_load(device, fails):
    address = device.upload(words(8))
    kernel = device.kernel("memory", "read_only_copy")
    fails("ILLEGAL_ADDRESS", "ld.global.nc", device.run, kernel, address, address + 4, block=(8,))


def test_read_only_load_after_a_write(device, fails):
    address = device.upload(words(1))
    kernel = device.kernel("memory", "write_then_read_only")
    fails("ILLEGAL_ADDRESS", "ld.global.nc", device.run, kernel, address, address, words(1))


def test_neighbours_and_other_launches_may_write_what_is_read_only(device):
    values = np.arange(16, dtype=np.int8)
    address = device.upload(values)
    kernel = device.kernel("memory", "read_only_copy")
    for _ in range(300):
        device.run(kernel, address, address + 5, block=(8,))
        device.run(kernel, address + 1, address + 4, block=(8,))
    assert list(device.download(address, values)) == [5] * 16


@pytest.mark.parametrize(
    ("threads", "mask", "message"),
    [
        (32, 0xFFFFFFFF, "names the exited lanes 0xfffffc00"),
        (10, 0x7FF, "names the exited lanes 0x400"),
        (32, 0x1FF, "omits the calling lane 9"),
    ],
)
def test_shuffle_with_a_wrong_mask(device, fails, threads, mask, message):
    kernel = device.kernel("threads", "partial_shuffle")
    arguments = (kernel, words(10), np.int32(10), np.uint32(mask), np.int32(0))
    fails("ILLEGAL_INSTRUCTION", message, device.run, *arguments, block=(threads,))


@pytest.mark.parametrize(
    ("entry", "result", "message"),
    [
        ("deadlock", "LAUNCH_TIMEOUT", "deadlock in block 0"),
        ("split_barrier", "ILLEGAL_INSTRUCTION", "different aligned barriers"),
    ],
)
def test_barrier_that_half_a_warp_reaches(device, fails, entry, result, message):
    fails(result, message, device.run, device.kernel("threads", entry), block=(32,))


def test_fault_is_reported_later_and_stays(device, fails):
    device.launch(device.kernel("memory", "trap"))
    fails("LAUNCH_FAILED", "kernel trap, line", device.call, "cuStreamSynchronize", 0)
    with pytest.raises(DriverError, match="LAUNCH_FAILED"):
        device.get("cuMemAlloc_v2", 4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate.b32 %a, %a;", "frobnicate.b32: unknown instruction"),
        ("add.fast.s32 %a, %a, %a;", "unknown modifier .fast"),
        ("add.b32 %a, %a, %a;", "the type must be one of"),
        ("add.s64 %a, %a, %a;", "%a has 32 bits where 64 are needed"),
        ("add.s32 %a, %a;", "too few operands"),
        ("add.s32 %a, %a, %a, %a;", "too many operands"),
        ("add.s32 %a, %a, %b;", "unknown symbol '%b'"),
        ("div.f32 %a, %a, %a;", "a rounding modifier is missing"),
        ("add.rn.bf16x2 %a, %a, %a;", "requires .target sm_90"),
        ("bra nowhere;", "unknown label"),
        ("call.uni sinf, ();", "unresolved function 'sinf'"),
        ("add.s32 %a %a;", "expected ';'"),
        (".shared .b8 large[49153];", "too much shared data"),
    ],
)
def test_bad_ptx_does_not_load(device, fails, line, message):
    text = (PROGRAMS / "memory.ptx").read_text().replace("trap;", f".reg .b32 %a; {line}")
    fails("INVALID_PTX", message, device.load, text, "trap")


def test_call_without_a_current_context(device, fails):
    device.call("cuCtxSetCurrent", None)
    fails("INVALID_CONTEXT", "no current context", device.get, "cuMemAlloc_v2", 4)
