"""Order with other libraries' streams, on the simulator. Each wait has a test that needs it."""

import ctypes
import os

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite._interop.exports import Capsule
from taichi_lite.graph import Arg, ArgKind

from ..graph.kernels import graph_of
from .simulation import MIB, simulated, start, take_calls
from .stand_ins import (
    KINDS,
    LEGACY,
    PER_THREAD,
    Array,
    DescribedArray,
    ManagedArray,
    Stream,
    Tensor,
    View,
    call,
    current_device,
)

pytestmark = pytest.mark.backend("cuda")

INTEGERS = ti.types.ndarray(ti.i32, 1)
SOURCE, TARGET = (Arg(ArgKind.NDARRAY, name, ti.i32, ndim=1) for name in ("source", "target"))
# With and without events for a whole context.
DRIVERS = [13000, 12040]

# None of these waits for the GPU or allocates.
QUEUEING_CALLS = {
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuLaunchKernel",
    "cuMemsetD8Async",
    "cuMemcpyHtoDAsync_v2",
    "cuGraphLaunch",
    "cuGraphExecKernelNodeSetParams_v2",
    "cuStreamIsCapturing",
    "cuEventRecord",
    "cuStreamWaitEvent",
    "cuCtxWaitEvent",
}


@ti.kernel
def double(source: INTEGERS, target: INTEGERS):
    for i in source:
        target[i] = 2 * source[i]


@ti.kernel
def stray(a: INTEGERS, i: ti.i32):
    a[i] = 1


def start_with_driver(version):
    os.environ["PTX_SIMULATOR_DRIVER_VERSION"] = str(version)
    start()


def filled(value, count=4):
    array = ti.ndarray(ti.i32, count)
    array.fill(value)
    return array


@pytest.mark.parametrize("kind", KINDS)
@simulated()
def test_a_launch_acts_as_if_it_were_on_the_stream_of_its_arrays(kind):
    for version in DRIVERS:
        start_with_driver(version)
        graph = graph_of((double, SOURCE, TARGET), (double, TARGET, TARGET))

        def run_graph(source, target, graph=graph):
            graph.run({"source": source, "target": target})

        for stream in (Stream(), Stream(LEGACY), Stream(PER_THREAD)):
            source, target = (KINDS[kind]([0] * 4, stream) for _ in range(2))
            for value, (launch, factor) in enumerate([(double, 2), (run_graph, 4)] * 3, 1):
                stream.fill(source, value)
                launch(source, target)
                stream.fill(source, 0)  # as when the library reuses the memory
                assert stream.read(target) == [factor * value] * 4


@simulated()
def test_each_array_of_a_launch_may_have_a_stream_of_its_own():
    start()
    for kind in KINDS.values():
        first, second = Stream(), Stream()
        source, target = kind([0] * 4, first), DescribedArray([0] * 4, second)
        for value, reads_first in ((1, False), (2, False), (3, True)):
            first.fill(source, value)
            second.fill(target, 99)
            double(source, target)
            first.fill(source, 0)
            assert not reads_first or first.read(source) == [0] * 4
            assert second.read(target) == [2 * value] * 4


@pytest.mark.parametrize("kind", KINDS)
@simulated()
def test_an_op_acts_as_if_it_were_on_the_stream_of_its_arrays(kind):
    start()
    stream = Stream()
    values, index = KINDS[kind]([0] * 3, stream), KINDS[kind]([2, 0], stream)
    for value in (1, 2):
        stream.fill(values, value)
        assert stream.read(ti.gather(values, 0, index)) == [value] * 2
        stream.fill(values, -value % 100)
        ti.scatter_(values, 0, index, 7)
        assert stream.read(values) == [7, -value % 100, 7]


@simulated()
def test_the_stream_waits_even_for_a_launch_that_raises():
    @ti.kernel
    def refuse(a: INTEGERS):
        assert a[0] > 0

    start(debug=True)
    stream = Stream()
    tensor = Tensor([0], stream)
    with pytest.raises(ti.TaichiAssertionError):
        refuse(tensor)
    assert take_calls()["cuStreamWaitEvent"] == 2


@simulated()
def test_pytorchs_allocator_hears_of_the_stream_that_uses_a_tensor():
    start()
    tensor = Tensor([1], Stream())
    current = Stream()
    double(tensor, Tensor([0], current))
    assert tensor.recorded == {current.handle}


@simulated()
def test_pytorchs_allocator_is_not_left_with_a_stream_that_another_library_may_destroy():
    start()
    external = Stream()
    external.stream_id = external.handle
    tensor = Tensor([1], external)
    double(tensor, tensor)
    assert (tensor.recorded, external.read(tensor)) == ({LEGACY}, [2])


@simulated()
def test_a_call_on_managed_memory_waits_since_the_host_may_read_that():
    start()
    array = ManagedArray([1] * 4, Stream())
    double(array, array)
    take_calls()
    double(array, array)
    assert take_calls()["cuStreamSynchronize"] == 1
    call("cuStreamQuery", LEGACY)


@pytest.mark.parametrize("kind", KINDS)
@simulated(devices=2)
def test_arrays_on_the_runtimes_gpu_work_whichever_is_current(kind):
    start(visible_device=1)
    driver, other = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(other), 0)
    driver.cuCtxSetCurrent(other)
    stream = Stream()
    array, index = KINDS[kind]([1, 2], stream), KINDS[kind]([1], stream)
    double(array, array)
    assert stream.read(array) == [2, 4]
    picked = ti.gather(array, 0, index)
    assert (picked.gpu, stream.read(picked)) == (1, [4])
    assert array.devices_when_asked <= {1}
    assert current_device() == 0
    array.gpu = 0
    with pytest.raises(ti.TaichiRuntimeTypeError, match="is on GPU 0, which is not the device"):
        double(array, array)
    with pytest.raises(ValueError, match="is on GPU 0, which is not the device"):
        ti.gather(array, 0, index)


@pytest.mark.parametrize("kind", KINDS)
@simulated()
def test_a_fault_in_a_launch_on_foreign_arrays_is_raised(kind):
    start()
    stray(KINDS[kind]([0], Stream()), 2**28)
    with pytest.raises(ti.TaichiRuntimeError, match="ILLEGAL_ADDRESS"):
        ti.sync()


@simulated(driver_version=12040)
def test_a_call_that_has_to_wait_raises_the_fault_itself():
    start()
    with pytest.raises(ti.TaichiRuntimeError, match="ILLEGAL_ADDRESS"):
        stray(Array([0], Stream()), 2**28)


@simulated()
def test_a_stream_that_is_being_captured_is_refused():
    start()
    stream = Stream()
    tensor, ours = Tensor([1], stream), filled(1)
    call("cuStreamBeginCapture_v2", stream.handle, 0)
    for use in (lambda: double(tensor, tensor), lambda: ours.__dlpack__(stream=stream.handle)):
        with pytest.raises(ti.TaichiRuntimeError, match="capturing its stream"):
            use()
    call("cuStreamEndCapture", stream.handle, ctypes.byref(ctypes.c_void_p()))
    assert stream.read(tensor) == [1]


@simulated()
def test_the_consumer_of_an_export_waits_on_the_gpu_and_the_host_goes_on():
    start()
    stream, array = Stream(), filled(1)
    for copy, expected in ((None, 2), (True, 4)):
        double(array, array)
        take_calls()
        view = View(array.__dlpack__(stream=stream.handle, copy=copy))
        assert not any("Synchronize" in name for name in take_calls())
        assert stream.read(view) == [expected] * 4
    double(array, array)
    result = Capsule(array.__dlpack__(), gpu=0)  # as an op hands its result over
    assert stream.read(View(result.__dlpack__(stream=stream.handle))) == [8] * 4
    for wrong in (-2, 3, 2**64):
        with pytest.raises(ValueError, match="is not a CUDA stream"):
            array.__dlpack__(stream=wrong)
    with pytest.raises(TypeError):
        array.__dlpack__(stream="default")


def by_dlpack(stream, count):
    return View(filled(7, count).__dlpack__(stream=stream.handle))


def by_interface(stream, count):
    array = filled(7, count)
    interface = array.__cuda_array_interface__
    Stream(interface["stream"]).hold_up(stream.handle)
    view = View.__new__(View)
    view.owner, view.address, view.count = array, interface["data"][0], count
    return view


def as_a_result(stream, count):
    return ti.gather(Array([7], stream), 0, np.zeros(count, np.int32))


@pytest.mark.parametrize("export", ["by_dlpack", "by_interface", "as_a_result"])
@simulated(memory=64 * MIB)
def test_exported_memory_is_neither_reused_nor_freed_while_a_stream_has_work_on_it(export):
    def reuse(view_address, count):
        others = [filled(-1, count) for _ in range(3)]
        assert view_address in [each.__cuda_array_interface__["data"][0] for each in others]
        ti.sync()

    def run_short_of_memory(*_):
        with pytest.raises(MemoryError):
            ti.ndarray(ti.u8, 63 * MIB)

    for version in DRIVERS:
        # The last count is more than the cache holds.
        for count, then in (
            (1000, reuse),
            (MIB // 2, run_short_of_memory),
            (1000, lambda *_: start()),
            (9 * MIB // 4, lambda *_: None),
        ):
            start_with_driver(version)
            reader = Stream()
            copy, view = Array([0] * 4, reader), globals()[export](reader, count)
            address, view.count = view.address, 4
            reader.copy(copy, view)
            del view
            then(address, count)
            assert reader.read(copy) == [7] * 4


@simulated()
def test_exported_memory_waits_for_the_last_work_of_a_stream_that_has_been_destroyed():
    for version in DRIVERS:
        start_with_driver(version)
        reader, copy = Stream(), filled(0)
        target, view = View(copy.__dlpack__(stream=reader.handle)), by_dlpack(reader, 4)
        reader.copy(target, view)
        call("cuStreamDestroy_v2", reader.handle)
        address = view.address
        del view
        assert filled(-1).__cuda_array_interface__["data"][0] == address
        call("cuCtxSynchronize")
        assert copy.to_numpy().tolist() == [7] * 4


@simulated()
def test_memory_that_was_never_exported_is_reused_with_no_wait():
    start()
    filled(1)
    take_calls()
    filled(2)
    assert set(take_calls()) <= {
        "cuCtxPushCurrent_v2",
        "cuCtxPopCurrent_v2",
        "cuMemsetD8Async",
        "cuMemsetD32Async",
    }


@simulated()
def test_code_is_not_unloaded_while_it_is_queued():
    start()
    stream = Stream()
    array = DescribedArray([1] * 4, stream)
    double(array, array)
    ti.reset()
    start()
    assert stream.read(array) == [2] * 4


@simulated()
def test_a_steady_launch_neither_waits_nor_allocates():
    start()
    field, total = ti.Vector.field(2, ti.f32, (8, 8)), ti.field(ti.f32, ())
    cells = ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 8).place(cells)

    @ti.kernel
    def on_fields(step: ti.i32):
        largest = 0.0
        for i, j in field:
            field[i, j] += ti.random()
            ti.atomic_max(largest, field[i, j].x)
        total[None] += largest
        cells[step] += 1

    @ti.kernel
    def on_many_numbers(values: ti.types.matrix(24, 24, ti.f32)):
        total[None] += values[23, 23]

    graph = graph_of((double, SOURCE, TARGET), (double, TARGET, SOURCE))
    ours = [filled(0, 10 + k) for k in range(2)]
    launches = {
        "fields": on_fields,
        "many numbers": lambda step: on_many_numbers(np.full((24, 24), step, np.float32)),
        "ndarrays": lambda step: double(ours[step % 2], ours[1]),
        "a graph": lambda step: graph.run(dict.fromkeys(("source", "target"), ours[step % 2])),
    }
    stream = Stream()
    for name, kind in KINDS.items():
        arrays = {key: kind([0] * 4, stream) for key in ("source", "target")}
        for array in arrays.values():
            array.stream = Stream(LEGACY) if kind is Array else stream
        launches[name] = lambda step, arrays=arrays: double(**arrays)
        launches[f"a graph on {name}"] = lambda step, arrays=arrays: graph.run(arrays)
    # The stand-ins make these themselves.
    theirs = {"cuCtxGetCurrent", "cuCtxGetDevice", "cuEventCreate", "cuEventDestroy_v2"}
    for name, launch in launches.items():
        for step in range(4):
            launch(step)
        take_calls()
        for step in range(10):
            launch(step)
        calls = take_calls()
        assert calls["cuLaunchKernel"] + calls["cuGraphLaunch"] >= 10, name
        assert set(calls) <= QUEUEING_CALLS | (theirs if "Array" in name else set()), name


@simulated()
def test_a_launch_on_tensors_of_the_default_stream_is_only_a_launch():
    start()
    tensor = Tensor([1], Stream(0))
    double(tensor, tensor)
    take_calls()
    double(tensor, tensor)
    assert take_calls() == {"cuCtxPushCurrent_v2": 1, "cuLaunchKernel": 1, "cuCtxPopCurrent_v2": 1}
