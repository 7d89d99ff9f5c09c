"""Streams, events, graphs and local memory: only the order that CUDA promises holds."""

import ctypes

import numpy as np
import pytest
from simulated_device import PROGRAMS, DriverError

BLOCKING, NON_BLOCKING = 0, 1
LEGACY, PER_THREAD = 0, 2


def raises(result):
    return pytest.raises(DriverError, match=f"^CUDA_ERROR_{result}$")


class Word:
    def __init__(self, device):
        self.device, self.address = device, device.upload(np.zeros(1, np.int32))

    def set(self, value, stream):
        self.device.call("cuMemsetD32Async", self.address, value, 1, stream)

    def get(self, stream):
        value = np.zeros(1, np.int32)
        self.device.call("cuMemcpyDtoHAsync_v2", value.ctypes.data, self.address, 4, stream)
        return value[0]


@pytest.fixture
def word(device):
    return Word(device)


def streams(device, count, flags=NON_BLOCKING):
    return [device.get("cuStreamCreate", flags) for _ in range(count)]


def test_only_blocking_streams_take_turns_with_the_legacy_one(device, word):
    for value, stream in enumerate([*streams(device, 1, BLOCKING), PER_THREAD], 1):
        word.set(value, stream)
        assert word.get(LEGACY) == value
        word.set(value + 10, LEGACY)
        assert word.get(stream) == value + 10
    (free,) = streams(device, 1)
    word.set(20, free)
    assert word.get(LEGACY) == 12
    word.set(30, LEGACY)
    assert word.get(free) == 20


def test_a_wait_is_for_the_event_as_it_was_last_recorded(device, word):
    writer, reader = streams(device, 2)
    event = device.get("cuEventCreate", 0)
    device.call("cuStreamWaitEvent", reader, event, 0)
    word.set(1, writer)
    device.call("cuEventRecord", event, writer)
    assert word.get(reader) == 0
    device.call("cuStreamWaitEvent", reader, event, 0)
    word.set(2, writer)
    device.call("cuEventRecord", event, writer)
    device.call("cuEventDestroy_v2", event)
    device.call("cuStreamDestroy_v2", writer)
    assert word.get(reader) == 1
    device.call("cuCtxSynchronize")
    assert word.get(reader) == 2


def test_waiting_for_a_stream_does_not_make_it_wait_in_turn(device, word):
    first, second = streams(device, 2)
    event = device.get("cuEventCreate", 0)
    word.set(1, first)
    word.set(2, second)
    device.call("cuEventRecord", event, second)
    device.call("cuStreamWaitEvent", first, event, 0)
    assert word.get(first) == 1


def test_later_work_overtakes_when_the_host_waits_for_all(device, word):
    for value, stream in enumerate(streams(device, 2), 1):
        word.set(value, stream)
    device.call("cuCtxSynchronize")
    assert word.get(LEGACY) == 1


def test_an_event_may_stand_for_the_whole_context(device, word, monkeypatch):
    context, event = device.get("cuCtxGetCurrent"), device.get("cuEventCreate", 0)
    word.set(1, *streams(device, 1))
    device.call("cuCtxRecordEvent", context, event)
    assert word.get(LEGACY) == 0
    device.call("cuCtxWaitEvent", context, event)
    assert word.get(*streams(device, 1)) == 1
    monkeypatch.setenv("PTX_SIMULATOR_DRIVER_VERSION", "12040")
    with raises("NOT_SUPPORTED"):
        device.call("cuCtxRecordEvent", context, event)


def test_freeing_memory_does_not_wait_for_queued_work(device, word):
    word.set(1, LEGACY)
    device.call("cuMemFree_v2", word.address)
    with raises("ILLEGAL_ADDRESS"):
        device.call("cuCtxSynchronize")


def test_unloading_a_module_does_not_wait_for_its_kernels(device, word):
    module = device.get("cuModuleLoadData", (PROGRAMS / "threads.ptx").read_bytes())
    device.launch(device.get("cuModuleGetFunction", module, b"racy_count"), word.address)
    device.call("cuModuleUnload", module)
    with raises("ILLEGAL_INSTRUCTION"):
        device.call("cuCtxSynchronize")


class Graph:
    """Sets a word to 10 and then, if that is a dependency, adds 1 to it."""

    def __init__(self, device, word, *, is_chained):
        self.device, self.kernel = device, device.kernel("threads", "racy_count")
        self.graph = device.get("cuGraphCreate", 0)
        fill = np.array([word.address, 0, 10 | 4 << 32, 1, 1], np.uint64)
        first = ctypes.c_uint64(
            device.get(
                "cuGraphAddMemsetNode",
                self.graph,
                None,
                0,
                fill.ctypes.data,
                device.get("cuCtxGetCurrent"),
            )
        )
        self.node = device.get(
            "cuGraphAddKernelNode_v2",
            self.graph,
            ctypes.byref(first),
            int(is_chained),
            self._request(word),
        )
        self.instance = device.get("cuGraphInstantiateWithFlags", self.graph, 0)

    def _request(self, word):
        self._argument = ctypes.c_uint64(word.address)
        self._pointer = ctypes.c_void_p(ctypes.addressof(self._argument))
        ones = 1 | 1 << 32
        return (ctypes.c_uint64 * 9)(
            self.kernel, ones, ones, ones, 0, ctypes.addressof(self._pointer)
        )

    def add_to(self, word):
        self.device.call(
            "cuGraphExecKernelNodeSetParams_v2", self.instance, self.node, self._request(word)
        )

    def launch(self):
        self.device.call("cuGraphLaunch", self.instance, LEGACY)


@pytest.mark.parametrize(("is_chained", "expected"), [(True, 11), (False, 10)])
def test_a_graph_keeps_only_the_order_of_its_dependencies(device, word, is_chained, expected):
    Graph(device, word, is_chained=is_chained).launch()
    assert word.get(LEGACY) == expected


def test_an_update_reaches_only_later_launches_and_needs_the_graph(device, word):
    graph, other = Graph(device, word, is_chained=True), Word(device)
    graph.launch()
    graph.add_to(other)
    graph.launch()
    device.call("cuGraphDestroy", graph.graph)
    with raises("INVALID_VALUE"):
        graph.add_to(word)
    device.call("cuGraphExecDestroy", graph.instance)
    assert (word.get(LEGACY), other.get(LEGACY)) == (10, 1)


def test_local_memory_is_set_aside_for_every_thread(device, monkeypatch):
    text = """.version 7.8 .target sm_90 .address_size 64
    .visible .entry large() { .local .align 16 .b8 frame[5120]; ret; }"""
    kernel, needed = device.load(text, "large"), (5120 - 1024) * 2048
    monkeypatch.setenv("PTX_SIMULATOR_MEMORY", str(needed - 1))
    with raises("OUT_OF_MEMORY"):
        device.launch(kernel)
    monkeypatch.setenv("PTX_SIMULATOR_MEMORY", str(2 * needed))
    device.launch(kernel)
    stack = device.get("cuCtxGetLimit", 0)
    assert 5120 <= stack < 5200
    assert device.get("cuMemGetInfo_v2", None) == 2 * needed - (stack - 1024) * 2048
    device.call("cuCtxSetLimit", 0, 1024)
    assert device.get("cuMemGetInfo_v2", None) == 2 * needed


def test_calls_are_counted(device, word):
    text = ctypes.create_string_buffer(1000)
    device.call("cuSimulatorTakeCalls", text, len(text))
    word.set(1, LEGACY)
    word.set(2, LEGACY)
    device.call("cuSimulatorTakeCalls", text, len(text))
    assert text.value == b"cuMemsetD32Async 2\n"
