"""Sorts and scans as the steps of a graph. A field goes through a temporary array of its length."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from taichi_lite._base import dtypes
from taichi_lite._kernels.decorators import kernel
from taichi_lite._storage.field import Field
from taichi_lite._storage.grid import split_element_type
from taichi_lite._values.annotations import Template
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite.graph._arguments import Arg, ArgKind, Temporary
from taichi_lite.graph._dispatch import STEP_MAKER, Dispatch, DispatchError
from taichi_lite.graph._plan import NativeGraph, Plan
from taichi_lite.types import ndarray

_Constant: Any = Template()
_Array: Any = ndarray()


@kernel
def _load_field(field: _Constant, first: _Constant, copy: _Array) -> None:
    for i in range(field.shape[0]):
        copy[i] = field[first + i]


@kernel
def _store_field(field: _Constant, first: _Constant, copy: _Array) -> None:
    for i in range(field.shape[0]):
        field[first + i] = copy[i]


def _array_for(operand: Any) -> Arg:
    if isinstance(operand, Arg) and operand.tag is ArgKind.NDARRAY:
        return operand
    if not isinstance(operand, Field) or len(operand.shape) != 1:
        raise DispatchError(
            "in a graph, a sort or a prefix sum takes one-dimensional fields, and a ti.graph.Arg "
            f"of {ArgKind.NDARRAY} for any other array, but not {operand!r}"
        )
    grid: Any = operand
    dtype = dtypes.BY_CODE[grid.dtype.code]  # what a quantised type computes in
    element = MatrixType(grid._element_shape, dtype) if grid._element_shape else dtype
    return Temporary(f"the copy of field {id(grid)}", element, 1, None, (0, 0, grid.shape[0]))


def _described(array: Arg) -> tuple[str, int, tuple[int, ...], int]:
    dtype, shape = split_element_type(array._annotation.dtype)
    return array.name, dtype.code, shape, array.field_dim


class Algorithm:
    """A step whose launches come from the native library.

    `describe` takes whether they are for CUDA, and then a description of each operand. `perform`
    takes the operands themselves, and does the same at once.
    """

    def __init__(
        self,
        reads: Sequence[Any],
        writes: Sequence[Any],
        operands: Sequence[Any],
        describe: Callable[..., NativeGraph],
        perform: Callable[..., object],
    ) -> None:
        self._operands, self._describe, self._perform = operands, describe, perform
        self._arrays = [_array_for(each) for each in operands]
        lengths = sorted({each.shape[0] for each in operands if not isinstance(each, Arg)})
        if len(lengths) > 1:
            raise DispatchError(f"the fields must have one length, but have the lengths {lengths}")
        try:
            self._launches(cuda=False)
        except (TypeError, ValueError) as error:
            raise DispatchError(str(error)) from None
        self._loads = self._copies(_load_field, reads)
        self._stores = self._copies(_store_field, writes)

    @staticmethod
    def _copies(copy: Any, operands: Sequence[Any]) -> list[Dispatch]:
        fields = {id(each): each for each in operands if not isinstance(each, Arg)}.values()
        return [Dispatch.of(copy, (f, f.snode._origin[0], _array_for(f))) for f in fields]

    def _launches(self, cuda: bool) -> NativeGraph:
        return self._describe(cuda, *map(_described, self._arrays))

    @property
    def arguments(self) -> list[Arg]:
        return [each for each in self._operands if isinstance(each, Arg)]

    def add_to(self, plan: Plan) -> None:
        for dispatch in self._loads:
            dispatch.add_to(plan)
        plan.add_native(self._launches(plan.is_for_cuda), self._arrays)
        for dispatch in self._stores:
            dispatch.add_to(plan)

    def check_direct_call(self, named: Mapping[str, object]) -> None:
        """The call takes every array that a run does."""

    def call(self, named: Mapping[str, object]) -> None:
        self._perform(*(named[o.name] if isinstance(o, Arg) else o for o in self._operands))


def let_graphs_dispatch(function: Any, make_step: Callable[..., Algorithm]) -> None:
    """`make_step` takes the function's arguments, with an `Arg` or a field for each array."""

    def checked(*args: Any, **keywords: Any) -> Algorithm:
        try:
            inspect.signature(make_step).bind(*args, **keywords)
        except TypeError as error:
            raise DispatchError(f"{function.__name__}() in a graph: {error}") from None
        return make_step(*args, **keywords)

    setattr(function, STEP_MAKER, checked)
