"""`parallel_sort` and `argsort`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.public import public
from taichi_lite._interop import pytorch
from taichi_lite._interop.torch_modes import eager
from taichi_lite._ops.operands import finish_change, operand_to_change
from taichi_lite._storage.grid import Grid
from taichi_lite.ad import no_grad
from taichi_lite.algorithms import _recorded, _steps, _tensors
from taichi_lite.algorithms._operands import (
    arrays_in,
    check_input,
    compute,
    is_followed,
    note_native_use,
)


def _sort_natively(keys: Any, values: list[Any]) -> None:
    operands = [operand_to_change(keys, "keys")]
    operands += [operand_to_change(each, "values") for each in values]
    _core.sort(_runtime.current().ops, operands[0], operands[1:])
    for array, operand in zip((keys, *values), operands, strict=True):
        finish_change(array, operand)


def _length_of(array: Any) -> int | None:
    shape: Sequence[int] = getattr(array, "shape", ())
    return shape[0] if len(shape) else None


def _order_of(keys: Any) -> Any:
    """As a tensor if the keys are one, and otherwise as a NumPy array."""
    if pytorch.is_tensor(keys):
        return argsort(keys)
    return argsort(keys, out=np.empty(_length_of(keys) or 0, np.int64))


def _sort_by_gathering(keys: Any, values: list[Any], is_taped: bool) -> None:
    """Moves by differentiable steps whatever a tape or autograd follows, and the rest natively."""
    order = _order_of(keys)
    grids, tensors, others = [], [], []
    for array in {id(each): each for each in (keys, *values)}.values():
        if is_taped and isinstance(array, Grid):
            grids.append(array)
        elif is_followed(array):
            tensors.append(array)
        else:
            others.append(array)
    for array in (*grids, *tensors):
        if _length_of(array) != len(order):
            raise ValueError(
                f"values must have length {len(order)}, but its shape is {tuple(array.shape)}"
            )
    for tensor in tensors:
        _tensors.require_changeable(tensor, "keys" if tensor is keys else "values")
    note_native_use(*others)
    # The arrays may overlap, as when the keys are a member of the values, so all are read first.
    rows = _recorded.gathered(grids, order)
    torch: Any = sys.modules.get("torch")
    picks = [each.index_select(0, torch.as_tensor(order, device=each.device)) for each in tensors]
    if others:
        # Each element's place in the result is a key that no sort of the real ones can disturb.
        _sort_natively(argsort(order), others)
    for grid, sorted_rows in zip(grids, rows, strict=True):
        grid.copy_from(sorted_rows)
    for tensor, picked in zip(tensors, picks, strict=True):
        tensor.copy_(picked)


@public("taichi_lite.algorithms.parallel_sort")
@eager
def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts the keys upward in place, and moves each value with its key.

    Equal keys keep their order, the two zeros are equal, and NaN goes last. `values` has a row for
    each key, and may be a list or a tuple of such arrays.
    """
    check_input(keys, "keys")
    arrays = [each for each in arrays_in(values) if each is not keys]
    is_taped = _core.interceptor() is not None
    if is_taped or ("torch" in sys.modules and any(map(is_followed, (keys, *arrays)))):
        _sort_by_gathering(keys, arrays, is_taped)
    else:
        _sort_natively(keys, arrays)


@public("taichi_lite.algorithms.argsort")
@eager
def argsort(keys: Any, *, out: Any = None) -> Any:
    """The positions of the keys in the order that `parallel_sort` would give them.

    They come as i64 in the kind of array that `keys` is, or in `out`, which holds i32 or i64.
    """
    check_input(keys, "keys")
    note_native_use(out)
    if is_followed(keys) and (out is None or is_followed(out)):
        (order,) = _tensors.Argsort()(keys)
        return order if out is None else _tensors.store_order(out, order)

    def run() -> Any:
        source = keys.detach() if is_followed(keys) else keys
        return compute(keys, out, lambda to: _core.argsort(_runtime.current().ops, source, to))

    return run() if _core.interceptor() is None else no_grad(run)()


def _sort_step(keys: Any, values: Any = None) -> _steps.Algorithm:
    check_input(keys, "keys")
    arrays = [keys, *arrays_in(values)]
    return _steps.Algorithm(
        reads=arrays,
        writes=arrays,
        operands=arrays,
        describe=lambda cuda, keys, *values: _core.sort_steps(cuda, keys, values),
        perform=lambda keys, *values: parallel_sort(keys, values),
    )


def _argsort_step(keys: Any, *, out: Any) -> _steps.Algorithm:
    check_input(keys, "keys")
    return _steps.Algorithm(
        reads=[keys],
        writes=[out],
        operands=[keys, out],
        describe=_core.argsort_steps,
        perform=lambda keys, out: argsort(keys, out=out),
    )


_steps.let_graphs_dispatch(parallel_sort, _sort_step)
_steps.let_graphs_dispatch(argsort, _argsort_step)
