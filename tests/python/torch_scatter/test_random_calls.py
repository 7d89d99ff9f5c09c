"""Random calls of every function give the reference's values and derivatives."""

import os

import pytest

torch = pytest.importorskip("torch")

from taichi_lite import torch_scatter  # noqa: E402

from .random_calls import NAMES, random_call  # noqa: E402

FIRST, END = map(int, os.environ.get("FUZZ_SEEDS", "0:500").split(":"))


def first(result):
    return result[0] if isinstance(result, tuple) else result


def derivatives(function, call):
    """The result, its gradient by the kernels and by the formulas, and a second derivative."""
    leaves = [each.clone().requires_grad_() for each in (call.src, call.out) if each is not None]

    def gradient(outputs, **options):
        total = sum(each.sum() * 0 for each in leaves)
        for each in outputs:
            weights = torch.arange(each.numel(), device=each.device).reshape(each.shape)
            total = total + (each * weights.double().cos()).sum()
        return torch.autograd.grad(total, leaves, retain_graph=True, **options)

    result = function(*[*leaves, None][:2])
    slopes = gradient([first(result)], create_graph=True)
    return result, gradient([first(result)]), slopes, gradient(slopes)


@pytest.mark.parametrize("name", NAMES)
def test_values_and_derivatives(name, device):
    for seed in (each for each in range(FIRST, END) if NAMES[each % len(NAMES)] == name):
        call = random_call(seed, device)

        def ours(src, out):
            return call.run(torch_scatter, src, out)

        def check(found, wanted):
            torch.testing.assert_close(found, wanted, msg=lambda text: f"{seed}: {call}\n{text}")

        check(ours(call.src, call.out), call.expected(call.src, call.out))
        if call.src.is_floating_point():
            check(derivatives(ours, call), derivatives(call.expected, call))


@pytest.mark.parametrize("name", NAMES)
def test_fake_tensors_get_the_real_shapes_and_types(name, device):
    for seed in (each for each in range(FIRST, END) if NAMES[each % len(NAMES)] == name):
        call = random_call(seed, device)
        if call.out is None and "dim_size" not in call.options and "softmax" not in name:
            if not (name.startswith("segment") and name.endswith("csr")) and name != "gather_coo":
                continue  # the shape depends on the index
        real = call.run(torch_scatter, call.src, call.out)
        call.positions, out = call.positions.to("meta"), call.out
        meta = call.run(torch_scatter, call.src.to("meta"), out if out is None else out.to("meta"))
        pairs = zip(real, meta, strict=True) if isinstance(real, tuple) else [(real, meta)]
        assert all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs), seed
