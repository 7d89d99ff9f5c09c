"""What the functions give, by closed forms, and what they refuse."""

import inspect
import math

import pytest

torch = pytest.importorskip("torch")

from torch.multiprocessing.reductions import StorageWeakRef  # noqa: E402

from taichi_lite import torch_scatter as ts  # noqa: E402

from ..support.torch_transforms import check_change_in_place  # noqa: E402
from . import reference  # noqa: E402
from .random_calls import NAMES  # noqa: E402

close = torch.testing.assert_close
INF, NAN = math.inf, math.nan
VALUES, INDEX, INDPTR = [1.0, 3, 2, 4, 5], [0, 0, 2, 2, 2], [0, 2, 2, 5]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def gradient(function, src):
    src = src.clone().requires_grad_()
    return torch.autograd.grad(function(src).sum(), src)[0]


def test_the_package_has_all_25_functions_with_their_parameters():
    assert sorted(ts.__all__) == sorted(NAMES) and len(NAMES) == 25

    def parameters(function):
        return " ".join(inspect.signature(function).parameters)

    assert parameters(ts.scatter) == "src index dim out dim_size reduce"
    assert parameters(ts.segment_coo) == "src index out dim_size reduce"
    assert parameters(ts.segment_csr) == "src indptr out reduce"
    assert parameters(ts.scatter_log_softmax) == "src index dim eps dim_size"
    assert parameters(ts.scatter_logsumexp) == "src index dim out dim_size eps"


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint8", "int16", "int32", "int64"])
def test_each_reduction_in_each_type(dtype, tensor):
    dtype = getattr(torch, dtype)
    src, index, indptr = tensor([1, 3, 2, 4, 3], dtype=dtype), tensor(INDEX), tensor(INDPTR)
    table = {"sum": [4, 0, 9], "mean": [2, 0, 3], "min": [1, 0, 2], "max": [3, 0, 4]}
    for reduce, expected in table.items():
        close(ts.scatter(src, index, reduce=reduce), tensor(expected, dtype=dtype))
        close(ts.segment_coo(src, index, reduce=reduce), tensor(expected, dtype=dtype))
        close(ts.segment_csr(src, indptr, reduce=reduce), tensor(expected, dtype=dtype))
    close(ts.scatter_mul(src, index), tensor([3, 1, 24], dtype=dtype))
    close(ts.gather_coo(src, index), src[index])
    close(ts.gather_csr(src[:3], indptr), src[index])


def test_booleans_and_complex_numbers(tensor):
    index, truths = tensor(INDEX), tensor([False, False, True, False, True])
    assert ts.scatter_sum(truths, index).tolist() == [False, False, True]
    assert ts.scatter_min(truths, index)[0].tolist() == [False, False, False]
    src = tensor(VALUES) * (1 + 2j)
    close(ts.scatter_sum(src, index), tensor([4, 0, 11]) * (1 + 2j))
    close(ts.scatter_mean(src.conj(), index), tensor([2, 0, 11 / 3]) * (1 - 2j))


def test_an_index_of_one_column_covers_every_column(tensor):
    src = tensor([[1.0, 2], [3, 4], [5, 6]])
    assert ts.scatter(src, tensor([[0], [1], [0]]), 0).tolist() == [[6, 8], [3, 4]]
    assert ts.utils.broadcast(tensor([0, 1, 0]), src, -2).tolist() == [[0, 0], [1, 1], [0, 0]]


def test_no_winner_is_the_number_of_elements(tensor):
    src, index = tensor([1.0, 1, -INF, NAN, NAN, 2]), tensor([0, 0, 2, 3, 4, 4])
    for values, arg in (ts.scatter_max(src, index), ts.segment_max_coo(src, index)):
        assert (values.tolist(), arg.tolist()) == ([1, 0, -INF, 0, 2], [0, 6, 2, 6, 5])
    assert gradient(lambda x: ts.scatter_max(x, index)[0], src).tolist() == [1, 0, 1, 0, 0, 1]


def test_integer_means_round_down_in_a_scatter_and_towards_zero_in_a_segment(tensor):
    src, index = tensor([-1, -2, 100, 100, 101], dtype=torch.int8), tensor(INDEX)
    assert ts.scatter_mean(src, index).tolist() == [-2, 0, 100]
    assert ts.segment_mean_coo(src, index).tolist() == [-1, 0, 100]
    assert ts.segment_mean_csr(-src.long() * 2**56, tensor([2, 5])) == -(301 * 2**56 // 3)
    out = tensor([-2, 7, 50], dtype=torch.int8)
    assert ts.scatter_mean(src, index, out=out).tolist() == [-3, 7, 117]


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_halves_accumulate_in_single_precision(dtype, tensor):
    ones, index = tensor([1.0] * 4096, dtype=getattr(torch, dtype)), tensor([0] * 4096)
    assert ts.scatter_sum(ones, index).item() == 4096
    assert ts.scatter_sum(ones, index, out=ones.new_zeros(1)).item() == 4096
    assert ts.scatter_mean(64 * ones, index).item() == 64
    close(ts.scatter_softmax(ones, index), ones / 4096)
    close(ts.scatter_logsumexp(ones, index), ones[:1] + math.log(4096))
    close(ts.scatter_std(tensor([512, -512] * 2048).to(ones), index), 512 * ones[:1])


def test_a_product_has_derivatives_at_zeros(tensor):
    src = tensor([0.0, 3, 0, 0, 5, 0, 0, 0], dtype=torch.float64)
    index = tensor([0, 0, 1, 1, 1, 2, 2, 2])
    assert gradient(lambda x: ts.scatter_mul(x, index), src).tolist() == [3, *[0] * 7]

    def third(function):
        return torch.func.jacrev(torch.func.jacrev(torch.func.grad(function)))(src)

    expected = third(lambda x: math.prod(x[:2]) + math.prod(x[2:5]) + math.prod(x[5:]))
    close(third(lambda x: ts.scatter_mul(x, index).sum()), expected)


@pytest.mark.parametrize("outer", ["jacrev", "jacfwd"])
def test_a_fourth_derivative_of_a_product_is_right_or_refused(tensor, outer):
    def derivative(function, order):
        function = torch.func.grad(function)
        for _ in range(order - 1):
            function = getattr(torch.func, outer)(function)
        return function

    def product(x):
        return ts.scatter_mul(x, tensor([0, 0, 0, 0])).sum()

    two_zeros, three_zeros = tensor([0.0, 2, 0, 3]), tensor([0.0, 2, 0, 0])
    close(derivative(product, 4)(two_zeros), derivative(math.prod, 4)(two_zeros))
    close(derivative(product, 3)(three_zeros), derivative(math.prod, 3)(three_zeros))
    with pytest.raises(RuntimeError, match="fourth and higher derivatives of a product"):
        derivative(product, 4)(three_zeros)


def test_deviations(tensor):
    src, index = tensor([1.0, 3, 7, 2, 2]), tensor([0, 0, 1, 3, 3])
    close(ts.scatter_std(src, index), tensor([2**0.5, 0, 0, 0]))
    close(ts.scatter_std(src.long(), index, unbiased=False), tensor([1.0, 0, 0, 0]))
    close(ts.scatter_std(src + 1e6, index), tensor([2**0.5, 0, 0, 0]))
    close(gradient(lambda x: ts.scatter_std(x, index), src), tensor([-1.0, 1, 0, 0, 0]) / 2**0.5)
    out = tensor([7.0, 4, 0, 0])
    close(ts.scatter_std(src, index, out=out), tensor([3.0, 2, 0, 0]))
    assert out.tolist() == [9, 4, 0, 0]


def test_logsumexp_at_the_infinities(tensor):
    src, index = tensor([-INF, -INF, 1000, 1000, INF, 1]), tensor([0, 2, 2, 3, 4, 4])
    assert ts.scatter_logsumexp(src, index).tolist() == [-INF, 0, 1000, 1000, INF]
    assert gradient(lambda x: ts.scatter_logsumexp(x, index[:4]), src[:4]).tolist() == [0, 0, 1, 1]
    out = tensor([-INF, -7, -INF, 2000, 0])
    assert ts.scatter_logsumexp(src, index, out=out).tolist() == [-INF, -7, 1000, 2000, INF]


def test_eps_is_added_to_the_sum_of_exponentials(tensor):
    src, index = tensor([1.0, 3], dtype=torch.float64), tensor([1, 1])

    def total(x):
        return ((x - x[1]).exp().sum() + 0.5).log() + x[1]

    pairs = [
        (lambda x: ts.scatter_logsumexp(x, index, eps=0.5), lambda x: total(x) * tensor([0, 1])),
        (lambda x: ts.scatter_log_softmax(x, index, eps=0.5), lambda x: x - total(x)),
    ]
    for ours, theirs in pairs:
        close(ours(src), theirs(src))
        close(gradient(ours, src), gradient(theirs, src))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_out_is_changed_in_place_and_returned(requires_grad, tensor):
    src, index = tensor(VALUES, requires_grad=requires_grad), tensor(INDEX)
    table = {"sum": [14, 20, -19], "mul": [30, 20, -1200], "max": [10, 20, 5], "min": [1, 20, -30]}
    for reduce, expected in table.items():
        whole = tensor([10.0, 0, 20, 0, -30, 0])
        out = whole[::2]
        assert ts.scatter(src, index, out=out, dim_size=9, reduce=reduce) is out
        assert whole.view(3, 2).T.tolist() == [expected, [0, 0, 0]]
        assert whole._version > 0 and whole.requires_grad == requires_grad
    wider = tensor([[1.0, 1]] * 3)
    assert ts.scatter_sum(src[:, None], index, 0, wider).tolist() == [[5, 1], [1, 1], [12, 1]]


def test_out_may_be_src(tensor):
    src = tensor(VALUES)
    assert ts.scatter_sum(src, tensor([1, 2, 3, 4, 0]), out=src).tolist() == [6, 4, 5, 6, 9]


@pytest.mark.parametrize("name", NAMES)
def test_a_result_may_be_changed_before_the_backward_pass(name, tensor):
    def values(x):
        src = x[:3] if name.startswith("gather") else x
        result = getattr(ts, name)(src, tensor(INDPTR if name.endswith("csr") else INDEX))
        return result[0] if isinstance(result, tuple) else result

    check_change_in_place(values, tensor(VALUES, requires_grad=True))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_softmax_or_its_argument_may_be_changed_before_the_backward_pass(name, tensor):
    def derivatives(function, changes_src, changes_result):
        x = tensor(VALUES, requires_grad=True)
        src = x * 1
        result = function(src)
        src = src.mul_(2) if changes_src else src * 2
        result = result.mul_(x) if changes_result else result * x
        (slope,) = torch.autograd.grad((result + src).sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), x)

    def ours(x):
        return getattr(ts, f"scatter_{name}")(x, tensor([0] * 5))

    expected = derivatives(lambda x: getattr(torch, name)(x, 0), False, False)
    close(derivatives(ours, True, False), expected)
    close(derivatives(ours, False, True), expected)
    with pytest.raises(RuntimeError, match="both were changed"):
        derivatives(ours, True, True)


def test_a_backward_pass_frees_what_a_softmax_has_saved(tensor):
    src = tensor(VALUES, requires_grad=True) * 1
    memory = StorageWeakRef(src.untyped_storage())
    total = ts.scatter_softmax(src, tensor(INDEX)).sum()
    del src
    total.backward()
    assert memory.expired()


def test_sizes_may_be_tensors_and_positions_may_be_empty(tensor):
    src, index = tensor(VALUES), tensor(INDEX)
    assert ts.scatter(src, index, dim_size=index.max() + 2).tolist() == [4, 0, 11, 0]
    assert ts.scatter(src, index[2]).tolist() == [0, 0, 15]
    assert ts.scatter_mul(src[:0], index[:0], dim_size=2).tolist() == [1, 1]
    for positions in (index[:0], index[:1]):
        assert ts.segment_csr(src, positions).shape == (0,)
        assert ts.gather_csr(src[:0], positions).shape == (0,)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", [name for name in NAMES if "softmax" not in name])
def test_bad_positions_raise_and_leave_out_unchanged(name, requires_grad, tensor):
    members, groups = tensor(VALUES), tensor([7.0, 8, 9])
    src, out = (groups, members) if name.startswith("gather") else (members, groups)
    before = out.clone()
    cases = [(IndexError, [0, 0, 1, 2, 3]), (IndexError, [-1, 0, 1, 2, 2])]
    if name.endswith("coo"):
        cases.append((ValueError, [0, 2, 1, 2, 2]))
    if name.endswith("csr"):
        cases = [(ValueError, each) for each in ([0, 3, 2, 5], [0, 2, 2, 6], [-1, 2, 2, 5], [0, 5])]
    for error, positions in [*cases, (TypeError, [0.0, 1, 1, 2, 2][: 4 + (name[-1] != "r")])]:
        with pytest.raises(error):
            getattr(ts, name)(src.requires_grad_(requires_grad), tensor(positions), out=out)
        assert out.tolist() == before.tolist() and not out.requires_grad


def test_bad_arguments_are_named(tensor):
    src, index = tensor(VALUES), tensor(INDEX)
    cases = [
        (IndexError, "2.*position 2|index\\[2\\]", lambda: ts.scatter_softmax(src, index, 0, 2)),
        (IndexError, "dim is 1", lambda: ts.scatter(src, index, 1)),
        (ValueError, "index", lambda: ts.scatter(src, index[:3])),
        (ValueError, "index", lambda: ts.scatter(src, index[:3], out=src.clone())),
        (ValueError, "as many as src", lambda: ts.scatter(src, index[:, None])),
        (ValueError, "-1", lambda: ts.scatter(src, index, dim_size=-1)),
        (ValueError, "not 'amax'", lambda: ts.scatter(src, index, reduce="amax")),
        (ValueError, "not 'mul'", lambda: ts.segment_coo(src, index, reduce="mul")),
        (ValueError, "floating-point", lambda: ts.scatter_softmax(index, index)),
        (ValueError, "out must", lambda: ts.scatter_max(src[:, None], index, 0, src.expand(3, 5))),
        (ValueError, "index is on meta", lambda: ts.scatter(src, index.to("meta"))),
        (TypeError, "dim_size", lambda: ts.scatter(src, index, dim_size=3.0)),
        (TypeError, "index must be a tensor", lambda: ts.scatter(src, INDEX)),
        (TypeError, "out has the dtype", lambda: ts.scatter(src, index, out=src.double())),
        (TypeError, "sparse", lambda: ts.scatter(src.to_sparse(), index)),
    ]
    for error, words, call in cases:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.large
@pytest.mark.parametrize("width", [1, 19])
def test_a_graph_with_hubs(width, device):
    torch.manual_seed(0)
    index = (torch.rand(60_000, device=device) ** 6 * 3000).long()
    src = torch.randn(len(index), width, dtype=torch.float64, device=device)
    numbers = reference.group_numbers(index, "index", 0, src.shape)

    def reduced(x, reduce):
        return x.new_zeros(3000, width).scatter_reduce(0, numbers, x, reduce, include_self=False)

    pairs = [
        (lambda x: ts.scatter_sum(x, index, 0, dim_size=3000), lambda x: reduced(x, "sum")),
        (lambda x: ts.scatter_mean(x, index, 0, dim_size=3000), lambda x: reduced(x, "mean")),
        (lambda x: ts.scatter_max(x, index, 0, dim_size=3000)[0], lambda x: reduced(x, "amax")),
        (
            lambda x: ts.scatter_softmax(x, index, 0),
            lambda x: x.exp() / reduced(x.exp(), "sum")[index],
        ),
    ]
    for pair in pairs:
        close(*(f(src) for f in pair))
        close(*(gradient(lambda x: f(x).sin(), src) for f in pair))


def test_deterministic_algorithms_add_in_order(device):
    torch.manual_seed(0)
    src, index = torch.randn(3000), torch.randint(3, (3000,))
    expected = [src[index == k].numpy().cumsum()[-1] for k in range(3)]
    src, index = src.to(device), index.to(device)
    torch.use_deterministic_algorithms(True)
    try:
        assert ts.scatter_sum(src, index).tolist() == expected
        assert ts.scatter_sum(src, index, out=src.new_zeros(3)).tolist() == expected
    finally:
        torch.use_deterministic_algorithms(False)
