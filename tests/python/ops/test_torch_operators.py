"""The ops as operators of `torch.library`, and their gradients on unusual shapes."""

import random
import subprocess
import sys

import numpy as np
import pytest

import taichi_lite as ti

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from ..support import torch_transforms as transforms  # noqa: E402
from ..support.dlpack_only import DLPackOnly  # noqa: E402

close = torch.testing.assert_close
pytestmark = transforms.QUIET
REDUCTIONS = ["sum", "prod", "amin", "amax", "mean"]


def layer(x, index, indptr):
    """It calls every op. `x` has a row for each entry of the sorted `index`."""
    start = x.new_ones(indptr.shape[0] - 1, x.shape[1])
    values, arg = ti.scatter(start, 0, index, x, "max", return_arg=True)
    changed = ti.scatter_(start * 2, 0, index, x, "mul")
    ti.scatter_(changed, 0, index, 0.5, "add")
    return (
        ti.gather(values + arg, 0, index),
        ti.gather_nd(changed, index[:, None]),
        ti.scatter(start, 0, index, x),
        ti.scatter_nd(start, index[:, None], x, "mean"),
        ti.gather_csr(ti.segment_csr(x, indptr, "min"), indptr),
        ti.segment_csr(x, indptr, "max", return_arg=True)[0],
        ti.segment_coo(x, index, reduce="mean"),
        ti.segment_coo(x, index, start.shape[0], "max", return_arg=True)[0],
    )


def make_inputs(edges=9, nodes=4):
    return transforms.graph(edges, nodes, "cpu")


def test_one_compiled_graph_serves_every_size():
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
        transforms.check(compiled, layer, "cpu")


def test_a_first_call_may_be_a_compiled_one(tmp_path):
    (tmp_path / "program.py").write_text("""
import sys, taichi_lite as ti
assert "torch" not in sys.modules
import torch
take = torch.compile(lambda x, i: ti.gather(x, 0, i), backend="eager", fullgraph=True)
assert take(torch.tensor([5.0, 7]), torch.tensor([1])).tolist() == [7]
""")
    subprocess.run([sys.executable, tmp_path / "program.py"], check=True)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_loaded(strict):
    transforms.check(transforms.exported(layer, "cpu", strict), layer, "cpu")


def test_the_tracers_record_the_ops():
    transforms.check(make_fx(layer, tracing_mode="symbolic")(*make_inputs()), layer, "cpu")
    transforms.check(make_fx(layer, pre_dispatch=True)(*make_inputs()), layer, "cpu", [(9, 4)])
    transforms.check(torch.jit.trace(layer, make_inputs()), layer, "cpu")


def test_meta_and_fake_tensors_give_shapes():
    x, index, indptr = (each.detach() for each in make_inputs())
    mode = torch._subclasses.FakeTensorMode()
    for convert in (mode.from_tensor, lambda each: each.to("meta")):
        assert ti.segment_csr(convert(x), convert(indptr)).shape == (4, 3)
        assert ti.gather(convert(x), 1, convert(index)).shape == (9, 9)


def test_opcheck_accepts_each_operator():
    with transforms.Recorder() as recorder:
        sum(each.sum() for each in layer(*make_inputs())).backward()
    assert recorder.opcheck() >= 14


def test_other_arrays_end_a_compiled_graph_and_cannot_be_traced():
    torch.compiler.reset()
    field, index = ti.field(ti.f32, 2), np.array([1, 1])
    compiled = torch.compile(lambda x: 2 * ti.scatter(x, 0, index, field, "add"), backend="eager")
    for value in (1, 2):
        field.fill(value)
        assert compiled(torch.ones(2)).tolist() == [2, 2 + 4 * value]
    with pytest.raises(ti.TaichiRuntimeError, match="not a tensor.*make_fx"):
        make_fx(lambda x: ti.gather(x, 0, index))(torch.ones(2))


def test_a_differentiated_op_takes_an_array_that_has_only_dlpack():
    class Foreign(DLPackOnly):
        """As a CuPy array does, it refuses to become a NumPy array."""

        def __array__(self, *arguments, **options):
            raise TypeError("no implicit conversion")

    x, index = torch.ones(3, requires_grad=True), np.array([2, 2])
    result = ti.scatter(x, 0, Foreign(index), Foreign(np.float32([2, 3])), "mul")
    index[:] = 0
    result.sum().backward()
    assert x.grad.tolist() == [1, 1, 6]


def test_autocast_promotes_mixed_floats():
    start, index, halves = torch.ones(2), torch.tensor([1, 1]), torch.ones(2, dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        close(ti.scatter(start, 0, index, halves, "add"), torch.tensor([1.0, 3]))
        close(ti.scatter_nd(halves, index[:, None], start, "add"), torch.tensor([1.0, 3]))
        close(torch.ops.taichi_lite.scatter(start, halves, index, 0, None, True, False), start)
        assert ti.scatter_(halves, 0, index, start, "add").tolist() == [1, 3]
    with pytest.raises(TypeError, match="dtype"):
        ti.scatter(start, 0, index, halves, "add")


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_backward_pass_makes_only_its_result_in_the_size_of_src(reduce):
    x, index, indptr = make_inputs(50)
    start = torch.ones(4, 3, dtype=x.dtype)
    for result in (
        ti.scatter(start, 0, index, x, reduce),
        ti.scatter(start, 0, index, x, reduce, include_self=False),
        ti.scatter(start, 0, index, x),
        ti.scatter_nd(start, index[:, None], x, reduce),
        ti.segment_csr(x, indptr, reduce),
        ti.segment_coo(x, index, 4, reduce),
    ):
        assert transforms.large_results_of_backward(result, x) == 1


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_result_may_be_changed_before_the_backward_pass(reduce):
    x, index, indptr = make_inputs()
    start = torch.zeros(4, 3, dtype=x.dtype)
    for op in (
        lambda x: ti.scatter(start + 1, 0, index, x, reduce),
        lambda x: ti.scatter_nd(start + 1, index[:, None], x, reduce),
        lambda x: ti.segment_csr(x, indptr, reduce),
        lambda x: ti.segment_coo(x, index, 4, reduce),
    ):
        transforms.check_change_in_place(op, x)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_random_scatters_and_gathers_have_pytorchs_derivatives(reduce):
    for seed in range(30):
        rng = random.Random(seed)
        torch.manual_seed(seed)
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
        dim, include_self = rng.randrange(max(len(shape), 1)), rng.random() < 0.5
        sizes = [rng.randint(1, 5 if k == dim else n) for k, n in enumerate(shape)]
        index = full = torch.randint((shape or [1])[dim], sizes)
        src_shape = [n + rng.randint(0, 1) for n in sizes]
        if len(shape) > 1 and rng.random() < 0.4:
            index, src_shape = torch.randint(shape[dim], [sizes[dim]]), sizes
            full = index.view(-1, *[1] * (len(shape) - dim - 1)).expand(sizes)
        # No value is 0, which PyTorch takes for a tie with a destination that is left out.
        x = torch.randint(1, 4, shape).double() + 0.5 * (not include_self)
        src = torch.randint(1, 4, src_shape).double()

        def ours(x, src):
            result = ti.scatter(x, dim, index, src, reduce, include_self=include_self)
            return result, ti.gather(result, dim, full).sin()

        def theirs(x, src):
            corner = src[tuple(map(slice, sizes))]
            result = x.scatter_reduce(dim, full, corner, reduce, include_self=include_self)
            return result, result.gather(dim, full).sin()

        expected = torch.autograd.functional.jacobian(theirs, (x, src))
        close(torch.autograd.functional.jacobian(ours, (x, src)), expected)
        close(torch.func.jacfwd(ours, (0, 1))(x, src), expected)
        close(torch.func.jacrev(ours, (0, 1))(x, src), expected)


@pytest.mark.parametrize("axes", [(0, None, None), (None, 0, None), (None, None, 0), (0, 0, 0)])
def test_vmap_makes_one_call(axes):
    torch.manual_seed(0)
    batches = torch.randn(2, 4, 3), torch.randint(3, (2, 3)), torch.randn(2, 4, 3)
    arguments = [
        each[0] if axis is None else each for each, axis in zip(batches, axes, strict=True)
    ]
    for function in (
        lambda x, i, s: ti.scatter(x, 1, i, s, "max"),
        lambda x, i, s: ti.scatter(x, -1, i, s[0, 0]),
        lambda x, i, s: ti.scatter(x, 0, i[None], s, "mean"),
        lambda x, i, s: ti.gather(x + s, -1, i),
        lambda x, i, s: ti.scatter_nd(x, i[:, None] - 1, s[:3]),
        lambda x, i, s: ti.gather_nd(x + s, i[:2]),
    ):
        with transforms.Recorder() as recorder:
            result = torch.vmap(function, axes)(*arguments)
        assert len(recorder.calls) == 1
        for k in range(2):
            member = [b[0 if axis is None else k] for b, axis in zip(batches, axes, strict=True)]
            close(result[k], function(*member))
