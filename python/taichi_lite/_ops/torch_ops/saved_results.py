"""Lets the caller change a result in place although the backward pass needs it.

PyTorch refuses `weights *= scale` on its own softmax, but torch_scatter does not. A copy would cost
every call time and memory, so instead the backward pass computes a changed result again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from taichi_lite._base.errors import TaichiRuntimeError


def _versions(values: Sequence[Any]) -> list[int]:
    return [each._version for each in values if isinstance(each, Tensor)]


class _SavedResult:
    def __init__(
        self, result: Tensor, compute: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        self.result, self.version, self.compute = result.detach(), result._version, compute
        self.arguments = [each.detach() if isinstance(each, Tensor) else each for each in arguments]
        self.argument_versions = _versions(arguments)

    def unpack(self) -> Tensor:
        if self.result._version == self.version:
            return self.result
        if _versions(self.arguments) != self.argument_versions:
            raise TaichiRuntimeError(
                "this gradient needs the op's arguments or its result, "
                "but both were changed in place"
            )
        results = self.compute(*self.arguments)
        return results[0] if isinstance(results, tuple) else results


def changeable(
    result: Tensor, slot: int, compute: Callable[..., Any], arguments: Sequence[Any]
) -> Tensor:
    """What the caller may have of a result that is this one among its own saved tensors."""
    try:
        saved = _SavedResult(result, compute, arguments)
        result.grad_fn._raw_saved_tensors[slot].register_hooks(lambda _: saved, _SavedResult.unpack)
    except RuntimeError:
        # An inference tensor has no version, and a checkpoint has set hooks of its own.
        return result.clone()
    return result
