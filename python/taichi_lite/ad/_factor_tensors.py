"""Follows stored factors between PyTorch functions, as `_stored_factors` does on a tape.

A companion is a further result of the function, which the caller does not see. It becomes a further
argument of the next function that is given the very same tensor.
"""

from __future__ import annotations

import dataclasses
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from taichi_lite._base import _core
from taichi_lite._interop import torch_modes
from taichi_lite.ad._analysis import Analysis
from taichi_lite.ad._stored_factors import companion_shape

_NODE_KEY = "taichi_lite.factors"


@dataclasses.dataclass(eq=False)
class _Factors:
    contents: int = 0  # see `passes/autodiff/stored_factors.h`
    ties: tuple[Any, ...] = ()  # tensors of one integer, which is 1 if a source had equal values


class _Known(NamedTuple):
    tensor: weakref.ref[Any]
    state: object
    factors: _Factors
    companion: Any = None
    original: Any = None  # the kernel's own result, of which the tensor is a copy


_known: dict[int, _Known] = {}  # by the id of the tensor
_alive: weakref.WeakSet[_Factors] = weakref.WeakSet()  # those of tensors and of graphs' nodes


def any_are_stored() -> bool:
    return bool(_alive)


def _state(tensor: Any) -> object:
    return tensor._version, tensor.requires_grad


def _remember(tensor: Any, factors: _Factors, *separated: Any) -> None:
    key, known = id(tensor), _known
    reference = weakref.ref(tensor, lambda _: known.pop(key, None))
    known[key] = _Known(reference, _state(tensor), factors, *separated)


def _recall(tensor: Any) -> _Known | None:
    known = _known.get(id(tensor))
    return known if known is not None and known.state == _state(tensor) else None


def _from_history(tensor: Any) -> _Factors:
    """What PyTorch's own operations have made it from."""
    found = _Factors()
    pending, visited = [(tensor.grad_fn, tensor.output_nr)], set()
    while pending:
        node, number = edge = pending.pop()
        if node is None or edge in visited:
            continue
        visited.add(edge)
        if (results := node.metadata.get(_NODE_KEY)) is None:
            pending += node.next_functions
        elif number in results and results[number].contents:
            found.contents |= results[number].contents | _core.UNFOLLOWED
            found.ties += results[number].ties
    return found


def _result(original: Any, factors: _Factors, companion: Any) -> Any:
    tensor = original if companion is None else original.clone()
    _remember(tensor, factors, *(() if companion is None else (companion, original)))
    if factors.contents:
        _alive.add(factors)
    if tensor.grad_fn is not None:
        tensor.grad_fn.metadata.setdefault(_NODE_KEY, {})[tensor.output_nr] = factors
    return tensor


class FactorCall:
    """A call's differentiated tensors, by their positions, and the factors that they hold."""

    def __init__(self, analysis: Analysis, tensors: Mapping[int, Any]) -> None:
        self._analysis, self._tensors = analysis, tensors
        self._known = {k: known for k, each in tensors.items() if (known := _recall(each))}
        given = {k: known.factors for k, known in self._known.items()}
        unknown = {k: each for k, each in tensors.items() if k not in given}
        if any_are_stored():
            given |= {k: _from_history(each) for k, each in unknown.items()}
        # Forward mode keeps no history. Where the values are missing, any tangent may be theirs.
        if {each.contents for each in given.values()} - {0} == {_core.HOLDS_VECTORS}:
            for k in filter(lambda k: torch_modes.has_tangent(tensors[k]), unknown):
                given[k].contents |= _core.HOLDS_VALUES | _core.UNFOLLOWED
        self._ties = {
            id(each): each
            for factors in given.values()
            if factors.contents
            for each in factors.ties
        }
        numbers = analysis.traced.arrays
        self._holdings = analysis.follow_factors(
            {numbers[k]: each.contents for k, each in given.items() if each.contents},
            frozenset(numbers[k] for k in tensors),
            any_are_stored(),
        )
        self._followed = [
            analysis.positions[number]
            for number, contents in self._holdings.items()
            if not contents & _core.UNFOLLOWED
        ]

    def _companion(self, position: int) -> Any:
        tensor, traced = self._tensors[position], self._analysis.traced
        shape = companion_shape(tensor.shape, traced.kernel.rank_of(traced.arrays[position]))
        known = self._known.get(position)
        torch = sys.modules["torch"]
        if known is None or known.companion is None:
            return tensor.new_zeros(shape, dtype=torch.float64)
        # This is zero. It shows the companion's gradient to a hook on the tensor, or to `grad()`.
        detour = (tensor - known.original).double()
        pairs = torch.stack([torch.zeros_like(detour), detour], dim=-1)
        return known.companion.reshape(shape) + pairs.reshape(shape)

    def accompany(self, values: Sequence[Any]) -> tuple[Any, list[Any]] | None:
        """A kernel and its arguments to run instead, if this one meets stored factors."""
        if not self._holdings:
            return None
        torch = sys.modules["torch"]
        ties = torch.zeros(1, dtype=torch.int32, device=next(iter(self._tensors.values())).device)
        for each in self._ties.values():
            ties = ties | each.to(ties.device)
        is_forward = torch_modes.is_in_forward_mode()
        kept = [None if k in self._analysis.templates else each for k, each in enumerate(values)]
        function = self._analysis.with_companions(self._holdings, is_forward)
        self._ties = {id(ties): ties}
        return function, [*kept, ties, *map(self._companion, self._followed)]

    def results(self, written: Mapping[int, Any]) -> list[Any]:
        """Those for the caller, from a tensor for each argument that the kernel has written."""
        first_added = len(self._analysis.parameters)
        ties = (written[first_added],) if first_added in written else tuple(self._ties.values())
        companions = {k: written.get(n) for n, k in enumerate(self._followed, first_added + 1)}
        contents = {self._analysis.positions[n]: each for n, each in self._holdings.items()}
        for k in self._tensors.keys() - written.keys() - contents.keys():
            _remember(self._tensors[k], _Factors())
        return [
            _result(tensor, _Factors(contents.get(k, 0), ties), companions.get(k))
            for k, tensor in written.items()
            if k < first_added
        ]
