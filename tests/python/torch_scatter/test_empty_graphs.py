"""An index that is made from an empty list holds floats, and PyTorch's own scatters take it."""

import pytest

torch = pytest.importorskip("torch")

from taichi_lite import torch_scatter  # noqa: E402


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_index_from_an_empty_list(reduce, requires_grad, tensor):
    src = tensor([]).reshape(0, 2).requires_grad_(requires_grad)
    result = torch_scatter.scatter(src, tensor([]), 0, dim_size=3, reduce=reduce)
    assert result.tolist() == [[0, 0]] * 3
    if requires_grad:
        assert torch.autograd.grad(result.sum(), src)[0].shape == (0, 2)
    out = tensor([[1.0, 2.0]])
    assert torch_scatter.scatter(src, tensor([]), 0, out, reduce=reduce).tolist() == [[1, 2]]


def test_any_other_index_of_floats_is_refused(tensor):
    with pytest.raises(TypeError, match="index must hold integers"):
        torch_scatter.scatter_sum(tensor([1.0]), tensor([0.0]), dim_size=1)
