"""`to_torch` and `from_torch` with tensors on a real GPU, which the simulator cannot hold."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.field_kinds import KINDS, SHAPE, SPARSE, active_cells, values_for

pytestmark = [pytest.mark.backend("cuda"), pytest.mark.large]


@pytest.fixture
def gpu(torch):
    return torch.device("cuda", ti.cfg.visible_device)


@pytest.fixture
def off_the_host(torch, monkeypatch):
    @contextlib.contextmanager
    def forbid():
        with monkeypatch.context() as patch:
            for name in ("copy_to_host", "copy_from_host", "copy_from"):
                patch.delattr(ti._base._core.FieldView, name)
            patch.setattr(torch.Tensor, "cpu", None)
            yield

    return forbid


@pytest.mark.parametrize("kind", KINDS)
def test_to_torch_gives_what_to_numpy_does(kind, torch, gpu, off_the_host):
    field, _ = KINDS[kind](ti.f32)
    field.from_numpy(values_for(field))
    with off_the_host():
        tensor = field.to_torch(device=gpu)
    expected = torch.from_numpy(field.to_numpy())
    field.fill(1)
    assert (tensor.device, tensor.dtype, tensor.is_contiguous()) == (gpu, expected.dtype, True)
    assert torch.equal(tensor.cpu(), expected)
    assert field.to_torch().device.type == field.to_torch("cpu").device.type == "cpu"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["plain", "transposed", "sliced", "broadcast", "i64", "negated"])
def test_from_torch_does_what_from_numpy_does(kind, form, torch, gpu, off_the_host):
    (field, _), (expected, _) = KINDS[kind](ti.f32), KINDS[kind](ti.f32)
    tensor = torch.from_numpy(values_for(field)).to(gpu, torch.float32)
    backward = tuple(reversed(range(tensor.ndim)))
    tensor = {
        "plain": tensor.requires_grad_,
        "transposed": lambda: tensor.permute(backward).contiguous().permute(backward),
        "sliced": lambda: tensor.repeat_interleave(2, dim=-1)[..., 1::2],
        "broadcast": lambda: tensor[:1].expand(tensor.shape),
        "i64": tensor.long,
        "negated": lambda: torch.complex(tensor, tensor).conj().imag,
    }[form]()
    with contextlib.nullcontext() if kind.startswith("sparse_quant") else off_the_host():
        field.from_torch(tensor)
    expected.from_numpy(tensor.detach().cpu().resolve_neg().numpy())
    assert_array_equal(field.to_numpy(), expected.to_numpy())
    if kind in SPARSE:
        assert_array_equal(active_cells(field), active_cells(expected))


@pytest.mark.parametrize("dtype", [ti.u1, ti.u8, ti.i16, ti.i64, ti.f16, ti.bf16, ti.f64], ids=str)
@pytest.mark.parametrize("shape", [(), (5,), (0, 3)])
def test_each_dtype_makes_the_round_trip(dtype, shape, torch, gpu, off_the_host):
    source, target = ti.ndarray(dtype, shape), ti.ndarray(dtype, shape)
    source.fill(3)
    with off_the_host():
        tensor = source.to_torch(str(gpu))
        target.from_torch(tensor)
    assert torch.equal(tensor.cpu(), source.to_torch())
    assert tensor.dtype == source.to_torch().dtype
    assert_array_equal(target.to_numpy(), source.to_numpy())


def test_the_axes_of_a_vector_follow_keep_dims(torch, gpu, off_the_host):
    field = ti.Vector.field(3, ti.f32, SHAPE, layout=ti.Layout.SOA)
    values = torch.from_numpy(values_for(field)).to(gpu, torch.float32)
    with off_the_host():
        field.from_torch(values[:, :, None, :])
        assert torch.equal(field.to_torch(gpu, keep_dims=True), values[..., None])
        assert torch.equal(field.to_torch(gpu), values)


@pytest.mark.parametrize(
    "make",
    [
        lambda torch: torch.tensor([1, 2, 300]),
        lambda torch: torch.tensor([1, float("nan"), 3]),
        lambda torch: torch.tensor([1, 2, 3, 4]),
        lambda torch: torch.tensor([1, 2, 3j]),
        lambda torch: torch.tensor([1, 2, 3]).to_sparse(),
    ],
)
def test_a_bad_tensor_raises_as_it_does_on_the_cpu_and_changes_nothing(make, torch, gpu):
    pairs = ti.Struct.field({"first": ti.f32, "second": ti.u8}, 3)
    errors = []
    for device in ("cpu", gpu):
        with pytest.raises((OverflowError, TypeError, ValueError)) as raised:
            pairs.from_torch(
                {"first": torch.ones(3, device=device), "second": make(torch).to(device)}
            )
        errors.append((raised.type, str(raised.value)))
    assert errors[0] == errors[1]
    assert not pairs.first.to_numpy().any()


def test_a_tensor_may_share_the_memory_that_it_is_copied_to(torch, gpu, off_the_host):
    pairs = ti.Struct.field({"left": ti.f32, "right": ti.f32}, (300, 300))
    values = np.arange(300 * 300, dtype=np.float32).reshape(300, 300)
    pairs.from_numpy({"left": values, "right": -values})
    left, right = torch.from_dlpack(pairs.left), torch.from_dlpack(pairs.right)
    with off_the_host():
        pairs.left.from_torch(left.T)
        pairs.from_torch({"left": right, "right": left})
        copies = pairs.to_torch(gpu)
    assert_array_equal(copies["left"].cpu(), -values)
    assert_array_equal(copies["right"].cpu(), values.T)


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_both_are_in_order_with_the_current_stream(layout, torch, gpu):
    count = 2**22
    field = ti.Vector.field(3, ti.f32, count, layout=layout)
    with torch.cuda.device(gpu), torch.cuda.stream(torch.cuda.Stream(gpu)):
        totals = []
        for step in range(1, 6):
            tensor = torch.zeros((count, 3), device=gpu)
            torch.cuda._sleep(20_000_000)
            tensor += step
            field.from_torch(tensor)
            tensor.fill_(-1)
            del tensor
            totals.append(field.to_torch(gpu).double().mean())
        assert [total.item() for total in totals] == [1, 2, 3, 4, 5]


def test_a_tape_takes_a_loaded_tensor_for_a_constant(torch, gpu):
    x, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    weights = ti.field(ti.f32, 3)

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += weights[i] * x[i]

    with ti.ad.Tape(loss):
        for scale in (1, 10):
            weights.from_torch(scale * torch.arange(3.0, device=gpu))
            weigh()
    assert x.grad.to_torch(gpu).tolist() == [0, 11, 22]
