import functools

import pytest

import taichi_lite as ti
from taichi_lite._runtime import standalone


@pytest.fixture(autouse=True)
def device(arch, monkeypatch):
    """Makes tensors on the GPU for TI_ARCH=cuda.

    Where PyTorch has none, as on the simulator, the CUDA kernels take the CPU's tensors.
    """
    torch = pytest.importorskip("torch")
    if arch == ti.cuda and torch.cuda.is_available():
        return torch.device("cuda", 0)
    if arch == ti.cuda:
        monkeypatch.setattr(standalone, "cpu_ops", lambda threads: standalone.gpu_ops(0))
    return torch.device("cpu")


@pytest.fixture
def tensor(device):
    return functools.partial(pytest.importorskip("torch").tensor, device=device)
