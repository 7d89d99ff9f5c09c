"""Refuses a kernel's launch where PyTorch would lose a derivative, or trace a constant."""

from __future__ import annotations

import sys
import types
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._kernels.parameters import Parameter
from taichi_lite._storage import shadows
from taichi_lite._values.annotations import NdarrayType, is_template

if TYPE_CHECKING:
    from torch import Tensor


_SECOND_DERIVATIVE = (
    "requires a gradient in a backward pass with create_graph=True, but a kernel has no second "
    "derivative; mark that backward() as once_differentiable, or use ti.ad.torch_function"
)
_CUT = (
    "this call cuts PyTorch's autograd graph; wrap the kernel in ti.ad.torch_function, or call it "
    "under torch.no_grad() if PyTorch need not differentiate it"
)


def _is_run_by_our_autodiff() -> bool:
    """A tape answers for all that it runs, in either pass and through `grad_replaced` too."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") != "taichi_lite.ad":
        frame = frame.f_back
    return frame is not None


def _is_computed(tensor: Tensor) -> bool:
    """A view of a leaf counts as that leaf, whose `.grad` it shares."""
    return not tensor.is_leaf and (tensor._base is None or not tensor._base.is_leaf)


def _needs_grad(parameter: Parameter) -> bool | None:
    annotation = parameter.annotation
    return annotation.needs_grad if isinstance(annotation, NdarrayType) else None


def _has_gradient(value: object) -> bool:
    if pytorch.is_tensor(value):
        return bool(value.requires_grad or value.grad is not None)
    return shadows.shadow_of(value, "grad") is not None


class Launch(NamedTuple):
    parameters: Sequence[Parameter]
    values: Sequence[object]
    written: Sequence[int]  # the positions of the arrays that it writes
    writes_fields: bool
    is_gradient: bool

    def check(self) -> None:
        torch = sys.modules.get("torch")
        if torch is None:
            return
        is_recording, is_mode_active = torch.is_grad_enabled(), torch_modes.is_mode_active()
        if not (is_recording or is_mode_active):
            return
        for position, value in enumerate(self.values):
            if isinstance(value, torch.Tensor) and not (is_mode_active or value.requires_grad):
                continue
            parameter = self.parameters[position]
            for tensor in (
                () if is_template(parameter.annotation) else torch_modes.tensors_in(value)
            ):
                if is_mode_active:
                    torch_modes.refuse_tracing(f"the kernel {parameter.kernel_name}()")
                    if problem := torch_modes.stand_in_problem(tensor):
                        raise parameter.refusal(tensor, problem)
                if _needs_grad(parameter) is False and position not in self.written:
                    continue
                if problem := torch_modes.tangent_problem(tensor):
                    raise parameter.refusal(tensor, problem)
                if is_recording and tensor.requires_grad:
                    self._check_graph(parameter, tensor)

    def _check_graph(self, parameter: Parameter, tensor: Tensor) -> None:
        outputs = [self.values[position] for position in self.written]
        # Nobody expects PyTorch to follow a value into a field, a NumPy array or an integer.
        is_cut = any(pytorch.is_tensor(each) and each.is_floating_point() for each in outputs)
        if not (is_cut or self.is_gradient):
            return
        if sys.modules["torch"]._C._current_graph_task_id() >= 0:
            if not _is_run_by_our_autodiff():
                raise parameter.refusal(tensor, _SECOND_DERIVATIVE)
        elif is_cut and _is_computed(tensor):
            if not _is_run_by_our_autodiff():
                raise parameter.refusal(tensor, f"is a computed tensor, and {_CUT}")
        # A leaf is also how the kernel's own `.grad` is asked for. An output may be given its
        # `.grad` after this call, so one that has none yet does not prove a mistake.
        elif is_cut and not self._writes_what_has_a_gradient() and not _is_run_by_our_autodiff():
            subject = f"argument '{parameter.name}' of {parameter.kernel_name}()"
            warnings.warn(f"{subject} requires a gradient, and {_CUT}", stacklevel=4)

    def _writes_what_has_a_gradient(self) -> bool:
        return self.writes_fields or any(
            _needs_grad(self.parameters[k]) or _has_gradient(self.values[k]) for k in self.written
        )
