"""Shares a real GPU with PyTorch, CuPy and JAX. None of them runs on the simulator."""

import numpy as np
import pytest

import taichi_lite as ti

pytestmark = [pytest.mark.backend("cuda"), pytest.mark.large]

BUSY_CYCLES = 100_000_000  # some tens of milliseconds


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    return torch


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
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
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
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        for steps in (1, 2_000_000):
            count_slowly(array, steps)
            assert torch.from_dlpack(array).tolist() == [steps] * 64


def test_an_exported_array_is_not_reused_while_another_stream_reads_it(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in (1, 7):
            array = ti.ndarray(ti.f32, 1000)
            array.fill(value)
            tensor = torch.from_dlpack(array)
            torch.cuda._sleep(BUSY_CYCLES)
            copy = tensor + 0
            del array, tensor
            ti.ndarray(ti.f32, 1000).fill(-1)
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
