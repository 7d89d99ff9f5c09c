"""The unit of placement: a field of 3-vectors is three scalars, each at a leaf of a tree."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from taichi_lite._base import _core
from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._base.quant_types import QuantType
from taichi_lite._base.registry import Registry
from taichi_lite._runtime.runtime import Resource

if TYPE_CHECKING:
    from taichi_lite._storage.snode import SNode


class Placed:
    """The base of what `place` accepts."""

    def _scalars(self) -> Iterator[Scalar]:
        raise NotImplementedError


class Scalar(Placed):
    """One component of a field's elements, which is placed once."""

    def __init__(self, dtype: DataType, role: str | None = None) -> None:
        self.dtype = dtype
        self.role = role  # "grad" or "dual" for the derivative of another scalar
        self.leaf: SNode | None = None
        # Kernels that were derived while it had no place, and are out of date once it has one.
        self.waiting: Registry[Resource] | None = None
        self.constant_in: frozenset[str] = frozenset()  # see `declared_roles`
        # It and the other components of its field, for as long as the field exists.
        self.element: Callable[[], Element | None] = lambda: None
        self.packed: tuple[Word, int] | None = None  # if quantised: its word, and its number there
        self._shadows: dict[str, Scalar] = {}

    def _scalars(self) -> Iterator[Scalar]:
        yield self

    def shadow(self, role: str) -> Scalar | None:
        """Its gradient or dual, placed or not. Only ordinary floats have one."""
        if not self._is_differentiable():
            return None
        return self._shadows.get(role) or self._shadows.setdefault(role, Scalar(self.dtype, role))

    def may_borrow(self, role: str) -> bool:
        """Whether a tape or forward mode gives it a derivative, if one flows into it."""
        return self._is_differentiable() and role not in self.constant_in

    def _is_differentiable(self) -> bool:
        return self.role is None and self.dtype.is_float and not isinstance(self.dtype, QuantType)


class Word(Scalar):
    """The unsigned integer that holds quantised scalars. It takes their place in a layout."""

    def __init__(self, dtype: DataType, layout: _core.PackedWord) -> None:
        super().__init__(dtype)
        self.layout = layout
        self.members: list[weakref.ref[Scalar]] = []
        # The members' types as they were added, and whether each group shares an exponent.
        self.groups: list[tuple[list[Any], bool]] = []

    def adopt(self, scalars: Sequence[Scalar], shared_exponent: bool = False) -> None:
        """Takes the scalars whose formats the layout has just gained."""
        self.groups.append(([scalar.dtype for scalar in scalars], shared_exponent))
        for scalar in scalars:
            scalar.packed = self, len(self.members)
            self.members.append(weakref.ref(scalar))


def word_bits(max_num_bits: int) -> int:
    """A number that is out of range stays so, and fits a C++ int."""
    return min(max(operator.index(max_num_bits), 0), 65)


class Element(list[Scalar]):
    """The components of a scalar, vector or matrix field, in row-major order."""

    def __init__(self, scalars: Iterable[Scalar], shape: tuple[int, ...], name: str) -> None:
        super().__init__(scalars)
        self.shape = shape
        self.name = name
        for scalar in self:
            scalar.element = weakref.ref(self)


def _scalars_in(fields: Sequence[object]) -> Iterator[Scalar]:
    for field in fields:
        if isinstance(field, (list, tuple)):
            yield from _scalars_in(field)
        elif isinstance(field, Placed):
            yield from field._scalars()
        else:
            raise ValueError(f"only fields can be placed, not {field!r}")


def scalars_to_place(fields: Sequence[object]) -> list[Scalar]:
    """Those of the fields, none of which has a place yet."""
    scalars = list(_scalars_in(fields))
    if len(set(scalars)) < len(scalars) or any(each.leaf or each.packed for each in scalars):
        raise TaichiRuntimeError("a field can be placed only once")
    return scalars


def quant_formats(scalars: Iterable[Scalar], holder: str) -> list[_core.QuantFormat]:
    formats = []
    for scalar in scalars:
        if not isinstance(scalar.dtype, QuantType):
            raise TaichiCompilationError(
                f"only a field of a type from ti.types.quant goes in {holder}, "
                f"not one of {scalar.dtype}"
            )
        formats.append(scalar.dtype.format)
    return formats
