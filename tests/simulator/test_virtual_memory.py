"""Reserved addresses, and the memory that is mapped to them."""

import struct

import numpy as np
import pytest
from simulated_device import DriverError

PAGE = 2**21
PROPERTIES = struct.pack("iiiiPQ", 1, 0, 1, 0, 0, 0)
READ, READ_AND_WRITE = 1, 3
STORE = """.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 address) {
  .reg .b64 %rd<1>;
  ld.param.u64 %rd0, [address];
  st.global.u32 [%rd0], 7;
  ret;
}"""


def raises(result):
    return pytest.raises(DriverError, match=f"^CUDA_ERROR_{result}$")


def reserve(device, pages):
    return device.get("cuMemAddressReserve", pages * PAGE, 0, 0, 0)


def map_pages(device, address, pages, access=READ_AND_WRITE):
    handle = device.get("cuMemCreate", pages * PAGE, PROPERTIES, 0)
    device.call("cuMemMap", address, pages * PAGE, 0, handle, 0)
    device.call("cuMemRelease", handle)
    if access:
        device.call("cuMemSetAccess", address, pages * PAGE, struct.pack("iii", 1, 0, access), 1)


def test_fresh_pages_hold_garbage_and_copies_and_fills_cross_mappings(device):
    start = reserve(device, 3)
    map_pages(device, start, 1)
    map_pages(device, start + PAGE, 1)
    assert device.download(start, np.empty(2 * PAGE, np.uint8)).all()
    expected = np.arange(PAGE // 2, dtype=np.uint32)
    device.call("cuMemcpyDtoD_v2", start, device.upload(expected), expected.nbytes)
    device.call("cuMemsetD8_v2", start + 40, 0, PAGE + 40_000)
    expected[10 : 10 + PAGE // 4 + 10_000] = 0
    device.call("cuMemsetD2D32Async", start + PAGE - 12, 12, 9, 2, 3, 0)
    expected[PAGE // 4 + np.array([-3, -2, 0, 1, 3, 4])] = 9
    device.launch(device.load(STORE, "store"), start + PAGE + 8)
    expected[PAGE // 4 + 2] = 7
    np.testing.assert_array_equal(device.download(start, np.empty_like(expected)), expected)
    with raises("INVALID_VALUE"):
        device.download(start + 2 * PAGE - 1, np.empty(2, np.uint8))


@pytest.mark.parametrize(
    ("access", "offset"), [(READ_AND_WRITE, PAGE), (READ_AND_WRITE, -4), (READ, 0), (None, 0)]
)
def test_a_store_needs_mapped_memory_and_the_right_to_write(device, access, offset):
    start = reserve(device, 2)
    map_pages(device, start, 1, access)
    with raises("ILLEGAL_ADDRESS"):
        device.run(device.load(STORE, "store"), start + offset)


@pytest.mark.parametrize("work", ["kernel", "fill"])
def test_unmapping_does_not_wait_for_queued_work(device, work):
    start = reserve(device, 1)
    map_pages(device, start, 1)
    if work == "kernel":
        device.launch(device.load(STORE, "store"), start)
    else:
        device.call("cuMemsetD8Async", start, 0, 4, 0)
    device.call("cuMemUnmap", start, PAGE)
    with raises("ILLEGAL_ADDRESS"):
        device.call("cuCtxSynchronize")


def test_memory_is_in_use_while_a_handle_or_a_mapping_holds_it(device, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_MEMORY", str(3 * PAGE))
    start = reserve(device, 1000)
    map_pages(device, start, 2)
    handle = device.get("cuMemCreate", PAGE, PROPERTIES, 0)
    with raises("OUT_OF_MEMORY"):
        device.get("cuMemCreate", PAGE, PROPERTIES, 0)
    device.call("cuMemUnmap", start, 2 * PAGE)
    assert device.get("cuMemGetInfo_v2", None) == 2 * PAGE
    device.call("cuMemRelease", handle)
    assert device.get("cuMemGetInfo_v2", None) == 3 * PAGE


def test_ranges_must_be_whole_pages_mappings_and_reservations(device):
    start = reserve(device, 4)
    map_pages(device, start, 2)
    handle = device.get("cuMemCreate", PAGE, PROPERTIES, 0)
    for name, *arguments in [
        ("cuMemMap", start + PAGE, PAGE, 0, handle, 0),
        ("cuMemMap", start + 2 * PAGE + 4096, PAGE, 0, handle, 0),
        ("cuMemMap", start + 4 * PAGE, PAGE, 0, handle, 0),
        ("cuMemSetAccess", start, 3 * PAGE, struct.pack("iii", 1, 0, READ), 1),
        ("cuMemUnmap", start, PAGE),
        ("cuMemUnmap", start + PAGE, PAGE),
        ("cuMemAddressFree", start, 4 * PAGE),
        ("cuMemFree_v2", start),
    ]:
        with raises("INVALID_VALUE"):
            device.call(name, *arguments)
    with raises("INVALID_VALUE"):
        device.get("cuMemCreate", PAGE + 1, PROPERTIES, 0)
    device.call("cuMemUnmap", start, 2 * PAGE)
    device.call("cuMemAddressFree", start, 4 * PAGE)
