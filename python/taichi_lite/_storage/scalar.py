"""The unit of placement: a field of 3-vectors is three scalars, each at a leaf of a tree."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from taichi_lite._base.dtypes import DataType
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
        self._shadows: dict[str, Scalar] = {}

    def _scalars(self) -> Iterator[Scalar]:
        yield self

    def shadow(self, role: str) -> Scalar | None:
        """Its gradient or dual, placed or not. Integers and derivatives have none."""
        if self.role is not None or not self.dtype.is_float:
            return None
        return self._shadows.get(role) or self._shadows.setdefault(role, Scalar(self.dtype, role))

    def may_borrow(self, role: str) -> bool:
        """Whether a tape or forward mode gives it a derivative, if one flows into it."""
        return self.role is None and self.dtype.is_float and role not in self.constant_in


class Element(list[Scalar]):
    """The components of a scalar, vector or matrix field, in row-major order."""

    def __init__(self, scalars: Iterable[Scalar], shape: tuple[int, ...], name: str) -> None:
        super().__init__(scalars)
        self.shape = shape
        self.name = name
        for scalar in self:
            scalar.element = weakref.ref(self)
