"""Each function under PyTorch's compilers, tracers and transforms."""

import io
import types

import pytest

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from taichi_lite import torch_scatter as ts  # noqa: E402

from ..support import torch_transforms as transforms  # noqa: E402
from ..support.torch_transforms import check, graph  # noqa: E402
from .random_calls import NAMES, random_call  # noqa: E402

close = torch.testing.assert_close
pytestmark = transforms.QUIET


def first(result):
    return result[0] if isinstance(result, tuple) else result


def usual_call(name, device, has_out):
    """The first random call of this function that has several floats."""
    for seed in range(NAMES.index(name), 10**6, len(NAMES)):
        call = random_call(seed, device, [torch.float64])
        is_varied = 4 <= call.src.unique().numel() == call.src.numel() <= 12
        if is_varied and call.positions.unique().numel() > 1 and (call.out is not None) == has_out:
            return call
    raise AssertionError(name)


KINDS = [
    *(f"scatter_{each}" for each in "sum mean max mul std logsumexp".split()),
    *"segment_min_csr segment_mean_coo gather_csr gather_coo".split(),
]
CASES = [*((name, has_out) for name in KINDS for has_out in (False, True))]
CASES += [("scatter_softmax", False), ("scatter_log_softmax", False)]


@pytest.mark.parametrize(("name", "has_out"), CASES)
def test_each_transform_agrees_with_the_reference(name, has_out, device):
    call = usual_call(name, device, has_out)

    def curved(function):
        def result(x):
            out = call.out * x.square().mean() if has_out else None
            return first(function(x.sin(), out)) ** 2

        return result

    ours, theirs = curved(lambda *values: call.run(ts, *values)), curved(call.expected)
    x, ramp = call.src.contiguous(), torch.arange(call.src.numel()).to(call.src).view_as(call.src)
    # The reference branches on values, so it cannot be batched.
    jacobian = torch.autograd.functional.jacobian(theirs, x)
    hessian = torch.autograd.functional.hessian(lambda u: theirs(u).sum(), x)
    close(torch.func.jacrev(ours)(x), jacobian)
    close(torch.func.jacfwd(ours)(x), jacobian)
    close(torch.autograd.functional.jacobian(ours, x, vectorize=True), jacobian)
    close(transforms.dual_tangent(ours, x), torch.tensordot(jacobian, x + 1, x.ndim))
    for outer in (torch.func.jacrev, torch.func.jacfwd):
        for inner in (torch.func.jacrev, torch.func.jacfwd):
            close(outer(inner(lambda u: ours(u).sum()))(x), hessian)
    close(transforms.tangent_of_gradient(ours, x), torch.tensordot(hessian, x + 1, x.ndim))
    batch = torch.stack([x, x + ramp], -1)
    close(torch.vmap(ours, -1)(batch), torch.stack([theirs(x), theirs(x + ramp)]))
    close(torch.func.functionalize(ours)(x), theirs(x))


def layer(x, index, indptr, count=None):
    """It calls every kind of function. `x` has a row for each entry of the sorted `index`."""
    out = x.new_ones(indptr.shape[0] - 1, x.shape[1])
    ts.scatter_sum(x, index, 0, out=out)
    values, arg = ts.scatter_max(x, index, 0, dim_size=count)
    pooled = ts.scatter_mean(x * ts.scatter_softmax(x, index, 0), index, 0, dim_size=count)
    return (
        ts.gather_coo(values + arg, index) + ts.scatter_log_softmax(x, index, 0, 0.1, count),
        pooled.sin() + values,
        ts.scatter(x, index, 0, dim_size=count, reduce="mul"),
        ts.scatter_std(x, index, 0, dim_size=count),
        ts.scatter_logsumexp(x, index, 0, dim_size=count),
        ts.segment_coo(x, index, dim_size=count, reduce="min"),
        ts.gather_csr(out * ts.segment_csr(x, indptr, reduce="max"), indptr),
    )


def sized_layer(x, index, indptr):
    return layer(x, index, indptr, indptr.shape[0] - 1)


@pytest.mark.parametrize("function", [layer, sized_layer])
def test_one_compiled_graph_serves_every_size(function, device):
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
        check(compiled, function, device)


def test_compiling_with_the_defaults_needs_no_option(device):
    torch.compiler.reset()
    check(torch.compile(layer, backend="aot_eager", fullgraph=True), layer, device, [(9, 4)])
    torch.compiler.reset()
    check(torch.compile(layer, backend="eager"), layer, device, [(9, 4)])


@pytest.mark.large
def test_inductor_compiles_both_passes(device, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))  # its keys ignore our source
    torch.compiler.reset()

    def pooled(x, index, indptr):
        weights = ts.scatter_softmax(x, index, 0)
        return ts.segment_csr(weights, indptr, reduce="max"), ts.scatter_sum(x, index, 0)

    check(torch.compile(pooled, fullgraph=True), pooled, device, [(9, 4)])


def test_a_compiled_function_changes_the_out_that_it_is_given(tensor):
    torch.compiler.reset()
    out, compiled = (
        tensor([1.0, 5]),
        torch.compile(ts.scatter_max, backend="aot_eager", fullgraph=True),
    )
    assert compiled(tensor([3.0, 4]), tensor([0, 1]), out=out)[1].tolist() == [0, 2]
    assert out.tolist() == [3, 5]
    with pytest.raises(IndexError):
        compiled(tensor([9.0, 9]), tensor([0, 2]), out=out)
    assert out.tolist() == [3, 5]


def test_transforms_inside_a_compiled_function(device):
    torch.compiler.reset()
    x, index, _ = graph(9, 4, device)

    def slopes(batch):
        def loss(u):
            return ts.scatter_max(ts.scatter_softmax(u, index, 0), index, 0, None, 4)[0].sum()

        return torch.vmap(torch.func.grad(loss))(batch)

    batch = torch.stack([x, 2 * x]).detach()
    close(torch.compile(slopes, backend="aot_eager", fullgraph=True)(batch), slopes(batch))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("function", [layer, sized_layer])
def test_an_exported_program_is_saved_and_loaded(function, strict, device):
    check(transforms.exported(function, device, strict), function, device)


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx(mode, device):
    traced = make_fx(sized_layer, tracing_mode=mode)(*graph(9, 4, device))
    check(traced, sized_layer, device, [(9, 4), (14, 6)][: 1 + (mode == "symbolic")])


@pytest.mark.parametrize("function", [layer, sized_layer])
def test_jit_trace(function, device):
    check(torch.jit.trace(function, graph(9, 4, device)), function, device)


def test_symbolic_trace(device):
    def pooled(x, index, indptr):
        return ts.scatter_max(x, index, 0, None, x.size(0))[0], ts.segment_csr(x, indptr)

    check(torch.fx.symbolic_trace(pooled), pooled, device)


@pytest.mark.parametrize("name", NAMES)
def test_each_function_is_scripted(name, device):
    package = types.SimpleNamespace(**{name: torch.jit.script(getattr(ts, name))})
    for has_out in (False, "softmax" not in name):
        call = usual_call(name, device, has_out)
        close(call.run(package, call.src, call.out), call.expected(call.src, call.out))


def test_a_scripted_caller_is_saved_loaded_and_differentiated(tensor):
    def pooled(x: torch.Tensor, index: torch.Tensor):
        return ts.scatter(x, index, 0, dim_size=x.size(0), reduce="max")

    torch.jit.save(torch.jit.script(pooled), saved := io.BytesIO())
    saved.seek(0)
    x = tensor([1.0, 3, 2], requires_grad=True)
    result = torch.jit.load(saved)(x, tensor([1, 1, 2]))
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist()) == ([0, 3, 2], [0, 1, 1])


def test_a_compiled_dim_size_may_be_a_tensor(tensor):
    def padded(x, index):
        return ts.scatter(x, index, dim_size=index.max() + 2)

    torch.compiler.reset()
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        compiled = torch.compile(padded, backend="aot_eager", fullgraph=True)
        assert compiled(tensor([1.0, 2]), tensor([0, 0])).tolist() == [3, 0]
        assert compiled(tensor([1.0, 2]), tensor([1, 0])).tolist() == [2, 1, 0]


def test_vmap_makes_one_call_for_a_batch_of_indices(tensor):
    src, index = tensor([[1.0, 2], [3, 4], [5, 6]]), tensor([[0, 1, 0], [1, 1, 1]])
    with transforms.Recorder() as recorder:
        means = torch.vmap(lambda i: ts.scatter_mean(src, i, 0, dim_size=2))(index)
    assert means.tolist() == [[[3, 4], [3, 4]], [[0, 0], [3, 4]]]
    assert [call[0].name() for call in recorder.calls] == ["taichi_lite::group_mean"]
    rows = torch.vmap(lambda i: ts.scatter_sum(src.T, i))(index)
    assert rows.tolist() == [[[6, 3], [8, 4]], [[0, 9], [0, 12]]]
    sums = torch.vmap(lambda p: ts.segment_csr(src, p))(tensor([[0, 1], [1, 3]]))
    assert sums.tolist() == [[[1, 2]], [[8, 10]]]
    assert torch.vmap(lambda i: ts.scatter_sum(src, i, 0, dim_size=2))(index[:0]).shape == (0, 2, 2)


def test_autocast_keeps_the_type_of_src_or_of_out(tensor, device):
    x, index = tensor([[1.0, 2], [3, 4]], requires_grad=True), tensor([1, 1])
    with torch.autocast(device.type, torch.bfloat16):
        halves = x @ torch.eye(2, device=device)
        results = [
            function(halves, index, 0)
            for function in (ts.scatter, ts.scatter_softmax, ts.scatter_logsumexp, ts.scatter_std)
        ]
        out = ts.scatter_sum(halves, index, 0, out=torch.ones_like(x))
    assert {each.dtype for each in results} == {torch.bfloat16}
    close(out, tensor([[1.0, 1], [5, 7]]))
    close(torch.autograd.grad((out + results[0]).sum(), x)[0], torch.full_like(x, 2))


def test_opcheck_accepts_each_operator_of_both_passes(device):
    x, index, indptr = graph(9, 4, device)
    with transforms.Recorder() as recorder:
        sum(each.sum() for each in sized_layer(x, index, indptr)).backward()
    assert recorder.opcheck() >= 15


def test_a_backward_pass_makes_only_its_result_in_the_size_of_src(device):
    x, index, _ = graph(50, 4, device)
    for function in (
        ts.scatter_mean,
        ts.scatter_max,
        ts.scatter_mul,
        ts.scatter_softmax,
        ts.scatter_log_softmax,
        ts.scatter_std,
        ts.scatter_logsumexp,
    ):
        assert transforms.large_results_of_backward(first(function(x, index, 0)), x) == 1


def test_a_meta_tensor_needs_dim_size(tensor):
    with pytest.raises(RuntimeError, match="pass dim_size"):
        ts.scatter(tensor([1.0]).to("meta"), tensor([0]).to("meta"))


def test_inference_mode_and_checkpoints(device):
    arguments = graph(9, 4, device)
    expected = layer(*arguments)
    with torch.inference_mode():
        close(layer(*arguments), expected)

    def checkpointed(*arguments):
        return torch.utils.checkpoint.checkpoint(layer, *arguments, use_reentrant=False)

    check(checkpointed, layer, device)
