"""Shares a real GPU with PyTorch, CuPy and JAX. None of them runs on the simulator."""

import ctypes
import subprocess
import sys
import textwrap
import threading
import types

import numpy as np
import pytest

import taichi_lite as ti

from ..graph.kernels import A, X, Y, add, graph_of, scale
from .simulation import ROOT

pytestmark = [pytest.mark.backend("cuda"), pytest.mark.large]

BUSY_CYCLES = 100_000_000  # some tens of milliseconds


@ti.kernel
def label(a: ti.types.ndarray()):
    for i, j in a:
        a[i, j] += 10 * i + j


@ti.kernel
def double(source: ti.types.ndarray(), target: ti.types.ndarray()):
    for i in source:
        target[i] = 2 * source[i]


@ti.kernel
def count_slowly(target: ti.types.ndarray(), steps: ti.i32):
    for i in target:
        total = 0.0
        for _ in range(steps):
            total = ti.floor(total + 1.5)
        target[i] = total


def stream_of(torch, own_stream):
    return torch.cuda.Stream() if own_stream else torch.cuda.default_stream()


def require_context_events():
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    if version.value < 12050:
        pytest.skip("needs a driver for CUDA 12.5")


class Gate:
    """Holds a stream up until the block ends, so that a call which waits for it never returns.

    A timer opens it in that case, and the test fails. No answer depends on how long anything takes.
    """

    def __init__(self, torch, stream):
        self._word = torch.zeros(1, dtype=torch.int32).pin_memory()
        self._stream, self._timer = stream, threading.Timer(10, self._open)

    def _open(self):
        self._word.numpy()[0] = 1

    def __enter__(self):
        stream, word = (
            ctypes.c_void_p(self._stream.cuda_stream),
            ctypes.c_void_p(self._word.data_ptr()),
        )
        wait = ctypes.CDLL("libcuda.so.1").cuStreamWaitValue32_v2
        assert ti._runtime.current().core.call_in_context(lambda: wait(stream, word, 1, 0)) == 0
        self._timer.start()

    def __exit__(self, *_):
        has_waited = self._word.numpy()[0] == 1
        self._timer.cancel()
        self._open()
        self._stream.synchronize()
        assert not has_waited, "the host waited for the GPU"


class Unnamed:
    """A tensor as an array of a library that does not name its stream."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.filterwarnings("ignore:.*may lose precision")
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "bfloat16", "float64"])
def test_gpu_tensors_are_written_in_place(torch, dtype):
    base = torch.ones(4, 2, dtype=getattr(torch, dtype), device="cuda")
    label(base[1:].T)
    label(base[:0])
    assert base.tolist() == [[1, 1], [1, 11], [2, 12], [3, 13]]


@pytest.mark.parametrize("own_stream", [False, True])
def test_kernels_and_ops_wait_for_the_stream_that_writes_a_tensor(torch, own_stream):
    source, target = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    index = torch.arange(1000, device="cuda")
    with torch.cuda.stream(stream_of(torch, own_stream)):
        for value in (0, 3, 5):  # the first round compiles, which would outlast the other stream
            torch.cuda._sleep(BUSY_CYCLES)
            source.fill_(value)
            double(source, target)
            assert target.unique().tolist() == [2 * value]
            torch.cuda._sleep(BUSY_CYCLES)
            source.fill_(-value)
            assert ti.gather(source, 0, index).unique().tolist() == [-value]


@pytest.mark.parametrize("own_stream", [False, True])
def test_pytorch_waits_for_a_kernel_that_writes_an_exported_array(torch, own_stream):
    array = ti.ndarray(ti.f32, 64)
    with torch.cuda.stream(stream_of(torch, own_stream)):
        for steps in (1, 2_000_000):
            count_slowly(array, steps)
            assert torch.from_dlpack(array).tolist() == [steps] * 64


@pytest.mark.parametrize("form", ["plain", "parameter", "subclass", "unnamed"])
def test_a_stream_of_pytorch_waits_for_a_kernel_that_writes_a_tensor(torch, form):
    class Subclass(torch.Tensor):
        pass

    wrap = {
        "plain": lambda tensor: tensor,
        "parameter": lambda tensor: torch.nn.Parameter(tensor, requires_grad=False),
        "subclass": lambda tensor: tensor.as_subclass(Subclass),
        "unnamed": Unnamed,
    }[form]
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(64, device="cuda")
        for steps in (1, 2_000_000):
            count_slowly(wrap(tensor), steps)
            assert (tensor + 0).tolist() == [steps] * 64


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_steady_launch_returns_while_the_stream_is_held_up_and_allocates_nothing(
    torch, own_stream
):
    field, ours, other = ti.field(ti.f32, 1000), ti.ndarray(ti.f32, 1000), ti.ndarray(ti.f32, 1000)
    graph, stream = graph_of((add, X, Y), (scale, A, Y)), stream_of(torch, own_stream)

    @ti.kernel
    def collect(array: ti.types.ndarray()):
        for i in field:
            field[i] += array[i]

    def step(source, target, a):
        double(source, ours)
        double(ours, other)
        collect(other)
        graph.run({"a": a, "x": source, "y": target})
        return torch.from_dlpack(other)

    with torch.cuda.stream(stream):
        source, target = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
        for _ in range(3):
            step(source, target, 1)
        source.fill_(2)
        torch.cuda.synchronize()
        allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
        with Gate(torch, stream):
            source.fill_(3)
            for a in (1, 2, 2):
                shared = step(source, target, a)
        assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
        assert (target.unique().tolist(), shared.unique().tolist()) == ([42], [12])
    assert field[999] == 3 * 4 + 3 * 12


def test_a_launch_on_an_array_whose_library_names_no_stream_does_not_wait(torch):
    require_context_events()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor = torch.ones(1000, device="cuda")
        double(Unnamed(tensor), Unnamed(tensor))
        with Gate(torch, stream):
            double(Unnamed(tensor), Unnamed(tensor))
        assert tensor.unique().tolist() == [4]


@pytest.mark.parametrize("made_on_own_stream", [False, True])
@pytest.mark.parametrize("used_on_own_stream", [False, True])
def test_pytorch_does_not_reuse_a_tensor_that_a_kernel_has_yet_to_read(
    torch, made_on_own_stream, used_on_own_stream
):
    maker, user = stream_of(torch, made_on_own_stream), stream_of(torch, used_on_own_stream)
    slow, ours = ti.ndarray(ti.f32, 64), ti.ndarray(ti.f32, 1000)
    for steps in (1, 2_000_000):
        with torch.cuda.stream(maker):
            tensor = torch.full((1000,), 3.0, device="cuda")
        user.wait_stream(maker)
        count_slowly(slow, steps)
        with torch.cuda.stream(user):
            double(tensor, ours)
        del tensor
        with torch.cuda.stream(maker):
            torch.full((1000,), -1.0, device="cuda")
        assert ours.to_numpy().tolist() == [6] * 1000


def test_a_tensor_need_not_be_on_pytorchs_current_gpu(torch, monkeypatch):
    """One GPU can show only that nothing relies on `Tensor.__dlpack__`, which compares the two."""

    class Subclass(torch.Tensor):
        pass

    tensor, index = torch.ones(4, device="cuda"), torch.tensor([1], device="cuda")
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "current_device", lambda: 1)
        double(tensor, tensor.as_subclass(Subclass))
        picked = ti.gather(tensor, 0, index), ti.gather(tensor.as_subclass(Subclass), 0, index)
    assert [each.tolist() for each in picked] == [[2], [2]]


def test_tensors_on_the_second_gpu_work_while_the_first_is_current(torch, init):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    init(visible_device=1)
    tensor = torch.ones(4, device="cuda:1")
    double(tensor, tensor)
    picked = ti.gather(tensor, 0, torch.tensor([1], device="cuda:1"))
    assert (picked.tolist(), picked.device.index, torch.cuda.current_device()) == ([2], 1, 0)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="is on GPU 0"):
        double(tensor, torch.ones(4, device="cuda:0"))


def test_a_launch_during_pytorchs_capture_of_a_graph_is_refused(torch):
    tensor, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    double(tensor, tensor)
    with torch.cuda.graph(graph):
        tensor += 1
        with pytest.raises(ti.TaichiRuntimeError, match="capturing its stream"):
            double(tensor, tensor)
    graph.replay()
    assert tensor.tolist() == [3] * 4


def run_alone(folder, text):
    """For a program that may ruin its process. It has the kernel `set_one(a, i)`."""
    program = folder / "program.py"
    program.write_text(f"""
import torch, taichi_lite as ti
ti.init(arch=ti.cuda, enable_fallback=False)

@ti.kernel
def set_one(a: ti.types.ndarray(), i: ti.i32):
    a[i] = 1
{textwrap.dedent(text)}""")
    return subprocess.run(
        [sys.executable, program], cwd=ROOT, capture_output=True, text=True, check=False
    )


def test_a_fault_in_a_launch_on_a_tensor_is_raised(torch, tmp_path):
    text = """
        set_one(torch.zeros(4, dtype=torch.int64, device="cuda"), -(2**29))
        print("returned", flush=True)
        ti.sync()
    """
    done = run_alone(tmp_path, text)
    assert done.stdout.split()[-1:] == ["returned"]
    assert (
        "TaichiRuntimeError: cannot finish the work on the GPU: CUDA_ERROR_ILLEGAL" in done.stderr
    )
    assert "Exception ignored" not in done.stderr


def test_a_tensor_and_an_export_may_outlive_the_external_stream_that_used_them(torch, tmp_path):
    text = """
        import ctypes
        tensor, ours = torch.zeros(3, device="cuda"), ti.ndarray(ti.f32, 3)
        ours.fill(7)
        torch.cuda.synchronize()
        driver, handle, non_blocking = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), 1
        assert driver.cuStreamCreate(ctypes.byref(handle), non_blocking) == 0
        with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
            set_one(tensor, 1)
            tensor += torch.from_dlpack(ours)
            torch.cuda._sleep(100_000_000)
            tensor += torch.from_dlpack(ours)
        assert driver.cuStreamDestroy_v2(handle) == 0
        del ours
        ti.ndarray(ti.f32, 3).fill(-1)
        torch.cuda.synchronize()
        values = tensor.tolist()
        del tensor
        print(values, torch.ones(1, device="cuda").item())
    """
    done = run_alone(tmp_path, text)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "[14.0, 15.0, 14.0] 1.0"


def test_a_program_may_end_with_exports_a_graph_and_work_that_is_queued(torch, tmp_path):
    text = """
        from taichi_lite.graph import Arg, ArgKind
        builder = ti.graph.GraphBuilder()
        for _ in range(2):
            array = Arg(ArgKind.NDARRAY, "a", ti.f32, ndim=1)
            builder.dispatch(set_one, array, Arg(ArgKind.SCALAR, "i", ti.i32))
        graph, shared = builder.compile(), torch.from_dlpack(ti.ndarray(ti.f32, 3))
        with torch.cuda.stream(torch.cuda.Stream()):
            for i in range(3):
                torch.cuda._sleep(100_000_000)
                graph.run({"a": shared, "i": i})
    """
    done = run_alone(tmp_path, text)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr


@pytest.mark.filterwarnings("ignore")
def test_a_kernel_may_stand_between_the_cuda_graphs_of_torch_compile(torch):
    def step(x):
        source = x + 1
        target = torch.empty_like(source)
        double(source, target)
        return target * source

    compiled = torch.compile(step, backend="cudagraphs")
    for value in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        result = compiled(torch.full((1000,), float(value), device="cuda"))
        assert result.unique().tolist() == [2 * (value + 1) ** 2]
    torch.compiler.reset()  # PyTorch prints errors if its graphs live until the exit


def test_gpu_tensors_work_in_inference_mode_and_under_transforms(torch):
    index = torch.tensor([2, 2, 0], device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        with torch.inference_mode():
            frozen = torch.arange(3.0, device="cuda")
            double(frozen, frozen)
        assert ti.gather(frozen, 0, index).tolist() == [4, 4, 0]
        values = torch.arange(6.0, device="cuda").reshape(2, 3)
        gradient = torch.func.grad(lambda row: ti.gather(row, 0, index).sum())
        assert torch.func.vmap(gradient)(values).tolist() == [[1, 0, 2]] * 2


def test_temporaries_and_a_backward_pass_keep_their_order_on_another_stream(torch):
    slow, ours = ti.ndarray(ti.f32, 64), ti.ndarray(ti.f32, 1000)
    with torch.cuda.stream(torch.cuda.Stream()):
        leaf = torch.ones(1000, device="cuda", requires_grad=True)
        index = torch.arange(1000, device="cuda")
        for value, steps in ((1, 1), (3, 2_000_000)):
            count_slowly(slow, steps)
            double(leaf.detach() * value, ours)
            torch.full((1000,), -1.0, device="cuda")  # it takes the memory of the temporary
            picked = ti.gather(leaf * value, 0, index + 0)
            torch.cuda._sleep(BUSY_CYCLES)
            (gradient,) = torch.autograd.grad((picked * picked).sum(), leaf)
            assert gradient.unique().tolist() == [2 * value**2]
            assert ours.to_numpy().tolist() == [2 * value] * 1000


@pytest.mark.parametrize("export", ["dlpack", "interface", "result"])
@pytest.mark.parametrize("then", ["reuse", "reset"])
def test_an_exported_array_is_not_reused_while_another_stream_reads_it(torch, init, export, then):
    with torch.cuda.stream(torch.cuda.Stream()):
        index = torch.arange(1000, device="cuda")
        for value in (1, 7):
            array = ti.ndarray(ti.f32, 1000)
            array.fill(value)
            if export == "interface":
                ti.sync()  # PyTorch ignores the stream that this protocol names
                tensor = torch.as_tensor(array, device="cuda")
            else:
                tensor = torch.from_dlpack(array)
            if export == "result":
                tensor = ti.gather(tensor, 0, index)
            torch.cuda._sleep(BUSY_CYCLES)
            copy = tensor + 0
            del array, tensor
            if then == "reset":
                init()
            for other in [ti.ndarray(ti.f32, 1000) for _ in range(3)]:
                other.fill(-1)
            assert copy.unique().tolist() == [value]


def test_fields_copy_to_and_from_gpu_tensors(torch):
    tensor = torch.arange(6.0, device="cuda").reshape(2, 3).T
    field = ti.Vector.field(2, ti.f32, 3)
    field.from_torch(tensor)
    assert field[2].to_list() == [2, 5]
    assert torch.equal(field.to_torch(device="cuda"), tensor)


@pytest.mark.parametrize("reduce", ["add", "min", "max", "mean"])
def test_a_scatter_and_its_gradient_match_pytorchs(torch, reduce):
    generator = torch.Generator("cuda").manual_seed(1)
    options = {"device": "cuda", "generator": generator}
    source = torch.randn(100_000, 5, dtype=torch.float64, requires_grad=True, **options)
    index = torch.randint(1000, (100_000, 5), **options)
    start = torch.zeros(1000, 5, dtype=torch.float64, device="cuda")
    name = {"add": "sum", "min": "amin", "max": "amax", "mean": "mean"}[reduce]
    results = (
        ti.scatter(start, 0, index, source, reduce),
        start.scatter_reduce(0, index, source, name),
    )
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), source) for r in results))


def test_cupy_arrays_are_shared_both_ways():
    cupy = pytest.importorskip("cupy")
    theirs, ours = cupy.arange(1000, dtype="float32"), ti.ndarray(ti.f32, 500)
    with cupy.cuda.Stream(non_blocking=True):
        double(theirs[::2], ours)
        for shared in (cupy.asarray(ours), cupy.from_dlpack(ours)):
            np.testing.assert_array_equal(shared.get(), 4 * np.arange(500))
        double(ours, theirs[:500])
        np.testing.assert_array_equal(theirs[:500].get(), 8 * np.arange(500))


def test_cupy_wraps_an_array_that_has_only_the_cuda_array_interface():
    cupy = pytest.importorskip("cupy")
    theirs = cupy.arange(4, dtype="float32")
    bare = types.SimpleNamespace(__cuda_array_interface__=theirs.__cuda_array_interface__)
    double(theirs, cupy.asarray(bare))
    assert theirs.get().tolist() == [0, 2, 4, 6]


def test_a_stream_of_cupy_waits_for_a_kernel_and_the_host_does_not(torch):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.zeros(64, "float32")
        for steps in (1, 2_000_000):
            count_slowly(array, steps)
            assert array.get().tolist() == [steps] * 64
        with Gate(torch, torch.cuda.ExternalStream(stream.ptr)):
            count_slowly(array, 3)
        assert array.get().tolist() == [3] * 64


def test_jax_does_not_reuse_an_array_that_a_kernel_has_yet_to_read(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    slow, ours = ti.ndarray(ti.f32, 64), ti.ndarray(ti.f32, 1000)
    for steps in (1, 2_000_000):
        theirs = jax.numpy.full(1000, 3.0)
        count_slowly(slow, steps)
        double(theirs, ours)
        del theirs
        others = [jax.numpy.full(1000, -1.0) for _ in range(4)]
        assert ours.to_numpy().tolist() == [6] * 1000
        assert others[0][0] == -1


def test_jax_arrays_are_read_and_never_written(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    theirs, ours = jax.numpy.arange(500.0), ti.ndarray(ti.f32, 500)
    double(theirs, ours)
    np.testing.assert_array_equal(jax.numpy.from_dlpack(ours), 2 * np.arange(500))
    with pytest.raises(ti.TaichiRuntimeTypeError, match="read-only"):
        double(ours, theirs)
