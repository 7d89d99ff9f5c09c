"""Sorts and prefix sums on PyTorch's tensors, and inside its autograd."""

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.algorithms import argsort, parallel_sort, prefix_sum

torch = pytest.importorskip("torch")


@pytest.fixture
def device(arch):
    return "cuda" if arch == ti.cuda and torch.cuda.is_available() else "cpu"


def leaf(*shape, device):
    torch.manual_seed(len(shape))
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "bfloat16", "float32"])
def test_tensors_stay_on_their_device(dtype, device):
    torch.manual_seed(0)
    keys = torch.randint(0, 4, (2, 200), device=device).to(getattr(torch, dtype))[1, ::2]
    expected = torch.sort(keys, stable=True)
    order, sums = argsort(keys), prefix_sum(keys[:50])
    assert order.device == sums.device == keys.device
    assert torch.equal(order, expected.indices)
    assert torch.equal(sums.double(), keys[:50].double().cumsum(0))
    places = torch.arange(100, device=device)
    parallel_sort(keys, places)
    assert torch.equal(keys, expected.values)
    assert torch.equal(places, expected.indices)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["int16", "int32", "int64", "float32", "float64"])
def test_a_long_tensor_sorts_as_in_pytorch_every_time(dtype, device):
    torch.manual_seed(0)
    for length in (2**24, 2**24, 5_000_001) if device == "cuda" else (2**20,):
        keys = (torch.randn(length, device=device, dtype=torch.float64) * 5000) ** 3
        keys = (keys if "float" in dtype else keys.long()).to(getattr(torch, dtype))
        expected = torch.sort(keys, stable=True)
        assert torch.equal(argsort(keys), expected.indices)
        parallel_sort(keys)
        assert torch.equal(keys, expected.values)


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_prefix_sum_has_every_derivative(exclusive, device):
    def in_place(x):
        squares = x * x
        return prefix_sum(squares, exclusive=exclusive, out=squares)

    x = leaf(6, device=device)
    for function in (lambda x: prefix_sum(x, exclusive=exclusive) ** 2, in_place):
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, x)
    jacobian = torch.func.jacrev(lambda x: prefix_sum(x, exclusive=exclusive))(x)
    np.testing.assert_array_equal(jacobian.cpu(), np.tri(6, k=-exclusive))


def test_gradients_move_with_keys_and_values(device):
    def sort(keys, rows):
        keys, rows, places = keys.clone(), rows.clone(), np.arange(5)
        order = torch.argsort(keys)
        parallel_sort(keys, [rows, places])
        assert places.tolist() == order.tolist()
        return keys, rows

    def sort_by_column(rows):
        rows = rows.clone()
        parallel_sort(rows[:, 1], rows)
        return rows

    keys, rows = leaf(5, device=device), leaf(5, 2, device=device)
    assert torch.equal(sort(keys, rows)[1], rows[keys.argsort()])
    assert torch.equal(sort_by_column(rows), rows[rows[:, 1].argsort()])
    assert torch.autograd.gradcheck(sort, (keys, rows), check_forward_ad=True)
    assert torch.autograd.gradcheck(sort_by_column, rows)


def test_an_order_has_no_gradient_and_can_be_mapped(device):
    rows = leaf(3, 7, device=device)
    assert not argsort(rows[0]).requires_grad
    assert torch.equal(torch.func.vmap(argsort)(rows), rows.argsort(dim=1))
    assert argsort(rows[0], out=np.zeros(7, np.int32)).tolist() == rows[0].argsort().tolist()


def test_a_leaf_changes_only_without_gradients(device):
    keys, x = torch.tensor([2, 0, 1], device=device), leaf(3, device=device)
    before, other = x.detach().clone(), x * 1
    with pytest.raises(RuntimeError, match="leaf"):
        parallel_sort(keys, [other, x])
    with pytest.raises(RuntimeError, match="leaf"):
        prefix_sum(x, out=x)
    assert keys.tolist() == [2, 0, 1]
    assert x.tolist() == other.tolist() == before.tolist()
    with torch.no_grad():
        parallel_sort(keys, x)
    assert torch.equal(x, before[[1, 2, 0]])


@pytest.mark.parametrize(
    "change",
    [
        parallel_sort,
        lambda weights: parallel_sort(np.array([2, 1, 0]), weights),
        lambda weights: prefix_sum(weights, out=weights),
        lambda weights: argsort(np.zeros(3), out=weights),
        ti.algorithms.PrefixSumExecutor(3).run,
    ],
)
def test_autograd_notices_a_change_in_place(change, device):
    weights = torch.tensor([3, 1, 2], device=device)
    loss = (leaf(3, device=device) * weights).sum()
    change(weights)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_lost_unnoticed(device):
    x = leaf(3, device=device)
    with pytest.raises(TypeError, match="both must be tensors"):
        prefix_sum(x, out=np.zeros(3))
    for function in (prefix_sum, argsort, parallel_sort):
        with pytest.raises(ti.TaichiRuntimeError, match="cannot be traced"):
            torch.fx.experimental.proxy_tensor.make_fx(lambda x: function(x))(x.detach())  # noqa: PLW0108


def test_a_compiled_function_calls_them(device):
    @torch.compile(backend="eager")
    def ranked_sums(x):
        return prefix_sum(x[argsort(x)] * 2)

    x = leaf(9, device=device)
    torch.testing.assert_close(ranked_sums(x), (x.sort().values * 2).cumsum(0))
    torch.compiler.reset()
