"""The ops on PyTorch's tensors, and inside its autograd."""

import pytest

import taichi_lite as ti

torch = pytest.importorskip("torch")

REDUCTIONS = ["sum", "prod", "amin", "amax", "mean"]
ROWS, INDPTR = torch.tensor([2, 0, 2, 2, 3]), torch.tensor([1, 3, 3, 6])


def leaves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def check(function, *shapes):
    assert torch.autograd.gradcheck(function, leaves(*shapes))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", [None, *REDUCTIONS])
def test_scatter_gradients(reduce, include_self):
    def scatter(dim, index):
        return lambda x, src: ti.scatter(x, dim, index, src, reduce, include_self=include_self)

    check(scatter(0, ROWS), (4, 2), (5, 2))
    check(scatter(-1, torch.tensor([[1, 1, 0], [2, 0, 2]])), (3, 3), (3, 4))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_segment_and_nd_gradients(reduce):
    tuples = torch.tensor([[0, -1], [1, 0], [0, 2]])
    check(lambda src: ti.segment_csr(src, INDPTR, reduce), (7, 2))
    check(lambda src: ti.segment_coo(src, ROWS.sort().values, 5, reduce), (5, 2))
    check(lambda x, updates: ti.scatter_nd(x, tuples, updates, reduce), (2, 3, 2), (3, 2))


def test_gather_gradients():
    check(lambda x: ti.gather(x, 1, ROWS), (2, 4))
    check(lambda x: ti.gather_nd(x, ROWS[:, None]), (4, 2))
    check(lambda x: ti.gather_csr(x, INDPTR), (3, 2))
    check(lambda x, src: ti.scatter_(x * 1, 0, ROWS, src, "max", return_arg=True)[0], (4,), (5,))
    assert torch.autograd.gradgradcheck(lambda x: ti.segment_csr(x, INDPTR, "mean"), leaves((7,)))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_zeros_and_ties_get_pytorchs_gradients(reduce):
    given = [torch.tensor(v, requires_grad=True) for v in ([0.0, 1, 2, 0], [2.0, 3, 0, 2, 0])]
    ours, theirs = (
        torch.autograd.grad(op(given[0], 0, ROWS, given[1], reduce).sum(), given)
        for op in (ti.scatter, torch.scatter_reduce)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", ["bfloat16", "bool", "int16"])
def test_tensors_give_tensors(dtype):
    values = torch.arange(8).reshape(2, 4).T.to(getattr(torch, dtype))
    torch.testing.assert_close(ti.gather(values, 0, ROWS), values[ROWS])


def test_autograd_notices_a_change_in_place():
    (weight,), values = leaves((4,)), torch.ones(4, dtype=torch.float64)
    total = (weight * values).sum()
    ti.scatter_(values, 0, ROWS, 5)
    assert values.tolist() == [5, 1, 5, 5]
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        total.backward()
