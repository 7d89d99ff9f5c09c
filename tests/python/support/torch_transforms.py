"""What the tests of the ops under PyTorch's transforms share. It imports PyTorch."""

import io

import pytest
import torch
import torch.utils.checkpoint
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

QUIET = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


def dual_tangent(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x + 1))).tangent


def tangent_of_gradient(f, x):
    x = x.clone().requires_grad_()
    return dual_tangent(lambda u: torch.autograd.grad(f(u).sum(), u)[0], x)


def graph(edges, nodes, device):
    """Features for each edge, its node in a sorted index, and the same as an indptr."""
    generator = torch.Generator().manual_seed(edges)
    index = torch.randint(nodes, (edges,), generator=generator).sort().values
    indptr = torch.searchsorted(index, torch.arange(nodes + 1))
    x = torch.randn(edges, 3, generator=generator, dtype=torch.float64)
    return x.to(device).requires_grad_(), index.to(device), indptr.to(device)


def check(made, function, device, sizes=((9, 4), (14, 6))):
    """That both give the same results and gradients on graphs of these sizes."""
    for edges, nodes in sizes:
        arguments = graph(edges, nodes, device)
        found = []
        for each in (made, function):
            results = tuple(each(*arguments))
            total = sum(result.cos().sum() for result in results)
            found.append((results, torch.autograd.grad(total, arguments[0])))
        torch.testing.assert_close(*found)


def exported(function, device, strict):
    """A function of a graph of any size, exported, saved and loaded."""
    edges, bounds = torch.export.Dim("edges"), torch.export.Dim("bounds", min=3)
    module = type("Layer", (torch.nn.Module,), {"forward": lambda _, x, i, p: function(x, i, p)})()
    shapes = {0: edges}, {0: edges}, {0: bounds}
    program = torch.export.export(module, graph(9, 4, device), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, saved := io.BytesIO())
    return torch.export.load(saved).module()


class Recorder(TorchDispatchMode):
    """Lists the calls of our operators, and the new tensors of all."""

    def __init__(self):
        super().__init__()
        self.calls, self.made = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        results = operator(*arguments, **(options or {}))
        if operator.namespace == "taichi_lite":
            self.calls.append((operator, arguments))
        if not operator.is_view:
            several = results if isinstance(results, (tuple, list)) else [results]
            self.made += [each for each in several if isinstance(each, torch.Tensor)]
        return results

    def opcheck(self):
        """Checks the first call of each operator, and gives their number."""
        firsts = dict(reversed(self.calls))
        for operator, arguments in firsts.items():
            is_forward = "gradient" not in operator.name()
            copies = [
                each.detach().clone().requires_grad_(is_forward and each.is_floating_point())
                if isinstance(each, torch.Tensor)
                else each
                for each in arguments
            ]
            torch.library.opcheck(operator, tuple(copies))
        return len(firsts)


def large_results_of_backward(result, src):
    """How many tensors of the size of `src` the backward pass makes."""
    gradient = torch.ones_like(result)
    with Recorder() as recorder:
        torch.autograd.grad(result, src, gradient)
    return sum(each.numel() >= src.numel() for each in recorder.made)


def check_change_in_place(function, x):
    """That tripling the result in place triples the gradient, however autograd saves tensors."""
    expected = 3 * torch.autograd.grad(function(x).flatten()[::2].sum(), x)[0]

    def total(u):
        return function(u).mul_(3).flatten()[::2].sum()

    torch.testing.assert_close(torch.autograd.grad(total(x), x)[0], expected)
    torch.testing.assert_close(torch.func.grad(total)(x), expected)
    with torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda saved: saved):
        torch.testing.assert_close(torch.autograd.grad(total(x), x)[0], expected)
