"""What the arguments of a sort or a scan consist of, and who has to see them change."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from taichi_lite._base import _core
from taichi_lite._base.scope import require_python_scope
from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._ops.operands import check_result_kind, finish_change, like, operand_to_change
from taichi_lite._storage.field import Field
from taichi_lite._storage.struct_field import StructField

USER = "a sort or a prefix sum"


def arrays_in(values: Any) -> list[Any]:
    """One for each member of a struct field, and for each entry of a list or a tuple."""
    if isinstance(values, StructField):
        return list(values._grids())
    if isinstance(values, (list, tuple)):
        return [array for each in values for array in arrays_in(each)]
    return [] if values is None else [values]


def check_input(array: Any, what: str) -> None:
    """The rank of a field is part of its type. The native code judges any other array."""
    require_python_scope(USER)
    if isinstance(array, StructField) or (
        isinstance(array, Field) and (len(array.shape) != 1 or getattr(array, "n", None))
    ):
        raise TypeError(f"{what} must be a one-dimensional field of scalars, not {array!r}")


def is_followed(array: Any) -> bool:
    """Whether it is a tensor that PyTorch's autograd or a function of `torch.func` follows."""
    if not pytorch.is_tensor(array):
        return False
    if torch_modes.is_mode_active():
        torch_modes.refuse_tracing(USER)
        if torch_modes.is_transforming() or torch_modes.has_tangent(array):
            return True
    return array.requires_grad and bool(sys.modules["torch"].is_grad_enabled())


def note_native_use(*arrays: Any) -> None:
    """Lets a tape keep what it needs of these, or refuse one that has a derivative."""
    if (recorder := _core.interceptor()) is not None:
        for array in arrays:
            recorder.note_opaque_use(array, USER)


def compute(array: Any, out: Any, native: Callable[[Any], Any]) -> Any:
    """Gives what `native` makes from `array`, which is either new or written to its argument."""
    if out is None:
        check_result_kind(array)
        return like(array, native(None))
    operand = operand_to_change(out, "out")
    native(operand)
    finish_change(out, operand)
    return out
