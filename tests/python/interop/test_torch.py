import numpy as np
import pytest

import taichi_lite as ti

from ..language.test_atomics import UFUNCS, operands, shapes_of

torch = pytest.importorskip("torch")


@ti.kernel
def label(a: ti.types.ndarray()):
    for i, j in a:
        a[i, j] += 10 * i + j


@pytest.mark.filterwarnings("ignore:.*may lose precision")
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "bfloat16", "float64"])
def test_tensors_are_written_in_place(dtype):
    base = torch.ones(4, 2, dtype=getattr(torch, dtype))
    label(base[1:].T)
    label(base[:0])
    assert base.tolist() == [[1, 1], [1, 11], [2, 12], [3, 13]]


def test_tensors_without_plain_memory_are_refused():
    for tensor, text in [
        (torch.zeros(2, 2, dtype=torch.complex64), "complex64"),
        (torch.zeros(2, 2, device="meta"), "meta"),
        (torch.eye(2).to_sparse(), "sparse"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=f"'a' of label.*{text}"):
            label(tensor)


@pytest.mark.parametrize("wrap", [torch.Tensor.requires_grad_, torch.nn.Parameter])
def test_a_tensor_that_requires_a_gradient_is_read_like_any_other(wrap):
    @ti.kernel
    def corner(a: ti.types.ndarray()) -> ti.f32:
        return a[0, 1]

    with torch.no_grad():
        assert corner(wrap(torch.arange(6.0).reshape(2, 3).T)) == 3
        for tensor, text in [
            (torch.zeros(2, 2, device="meta"), "meta"),
            (torch.eye(2).to_sparse(), "sparse"),
            (torch.ones(2, 2, dtype=torch.complex64).conj().imag, "resolve_neg"),
        ]:
            with pytest.raises(ti.TaichiRuntimeTypeError, match=text):
                corner(wrap(tensor))


@pytest.mark.parametrize(("dtype", "name"), [(ti.f32, "float32"), (ti.bf16, "bfloat16")])
def test_fields_copy_to_and_from_tensors(dtype, name):
    tensor = torch.arange(6.0, requires_grad=True).reshape(2, 3).T.to(getattr(torch, name))
    v = ti.Vector.field(2, dtype, 3)
    v.from_torch(tensor)
    assert v[2].to_list() == [2, 5]
    assert v.to_torch().dtype == tensor.dtype
    assert torch.equal(v.to_torch(device="cpu"), tensor)


def test_struct_fields_copy_as_dicts():
    pairs = ti.Struct.field({"a": ti.i32, "b": ti.f32}, shape=2)
    pairs.from_torch({"a": torch.tensor([1, 2]), "b": torch.tensor([0.5, 1.5])})
    assert {k: v.tolist() for k, v in pairs.to_torch().items()} == {"a": [1, 2], "b": [0.5, 1.5]}


@pytest.mark.parametrize("op", ["add", "sub", "mul", "min", "max"])
def test_atomics_on_bfloat16_tensors(schedule, op):
    """With at most 256 addends of 1 or -1 in a slot, every partial sum is exact."""
    rng = np.random.default_rng(7)
    run = shapes_of(op, ti.types.ndarray())
    for slots, count in ((3, 1), (3, 33), (5, 255), (9_001, 255)):
        start, value = operands(rng, op, "float32", slots), operands(rng, op, "float32", count)
        index = rng.integers(0, slots, count)
        want, want_reduced = start.copy(), start.copy()
        UFUNCS[op].at(want, index, value)
        UFUNCS[op].at(want_reduced, np.ones_like(index), value)
        targets = [torch.tensor(start, dtype=torch.bfloat16) for _ in range(3)]
        value = torch.tensor(value, dtype=torch.bfloat16)
        run(*targets, index, value, torch.empty_like(value))
        got = [target.float().tolist() for target in targets]
        assert got == [want.tolist(), want_reduced.tolist(), want.tolist()]


def test_a_lazily_negated_tensor_is_refused():
    negated = torch.ones(2, 2, dtype=torch.complex64).conj().imag
    with pytest.raises(ti.TaichiRuntimeTypeError, match="resolve_neg"):
        label(negated)
    with pytest.raises(TypeError, match="resolve_neg"):
        ti.gather(negated, 0, torch.tensor([0]))


@pytest.mark.parametrize("wrap", [lambda x: x, torch.Tensor.detach, lambda x: x[:1]])
def test_autograd_notices_a_tensor_that_a_kernel_has_overwritten(wrap):
    @ti.kernel
    def copy(source: ti.types.ndarray(), target: ti.types.ndarray()):
        target[0] = source[0]

    for other in (torch.full((2,), 3.0), torch.nn.Parameter(torch.full((2,), 3.0))):
        x = torch.ones(2, requires_grad=True)
        product = (x * other).sum()
        with torch.no_grad():
            copy(wrap(other), torch.zeros(1))
        product.backward(retain_graph=True)
        assert x.grad.tolist() == [3, 3]
        copy(torch.zeros(1), wrap(other))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


def test_an_inference_tensor_may_be_written():
    with torch.inference_mode():
        tensor = torch.zeros(1, 2)
    label(tensor)
    assert tensor.tolist() == [[0, 1]]


class CopiedOnDetach(torch.Tensor):
    """As the tensors of Genesis are."""

    def detach(self):
        return super().detach().clone()


class CopiedByEveryOperation(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.detach:
            return result.as_subclass(torch.Tensor).clone()
        return result


subclasses = pytest.mark.parametrize("kind", [CopiedOnDetach, CopiedByEveryOperation])


@subclasses
def test_a_subclass_that_copies_is_still_written_in_place(kind):
    tensor = torch.ones(2, 2).as_subclass(kind)
    label(tensor)
    assert tensor.tolist() == [[1, 2], [11, 12]]
    ti.scatter_(tensor, 0, torch.tensor([[1, 1]]), torch.tensor([[5.0, 6.0]]), reduce="add")
    assert tensor.tolist() == [[1, 2], [16, 18]]


@subclasses
def test_a_tape_follows_an_overwritten_subclass(kind):
    @ti.kernel
    def square(x: ti.types.ndarray()):
        for i in x:
            x[i] = x[i] * x[i]

    @ti.kernel
    def total(x: ti.types.ndarray(), loss: ti.template()):
        for i in x:
            loss[None] += x[i]

    x = torch.tensor([2.0, 3.0]).as_subclass(kind).requires_grad_()
    loss = ti.field(ti.f32, (), needs_grad=True)
    with ti.ad.Tape(loss):
        square(x)
        square(x)
        total(x, loss)
    assert x.tolist() == [16, 81]
    assert x.grad.tolist() == [32, 108]


@subclasses
def test_a_torch_function_writes_its_copy_of_a_subclass(kind):
    @ti.kernel
    def cube(x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in x:
            y[i] = x[i] ** 3

    x = torch.tensor([2.0, 3.0]).as_subclass(kind).requires_grad_()
    y = ti.ad.torch_function(cube)(x, torch.zeros(2).as_subclass(kind))
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([8, 27], [12, 27])
