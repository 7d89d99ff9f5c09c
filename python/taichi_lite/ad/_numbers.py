"""Keeps the derivatives of the floats that Python computes under one tape or forward mode."""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.number import Number, Owner, factors_in
from taichi_lite._values.matrix import Matrix, matrix_of
from taichi_lite._values.matrix_type import flatten
from taichi_lite._values.struct import Struct, StructType, leaves, members_of, struct_of, type_of
from taichi_lite.ad._dependence import Level
from taichi_lite.ad._lost_derivatives import LostDerivatives, Parameters

if TYPE_CHECKING:
    from taichi_lite.ad._recorder import Differentiator

_MOST_ITEMS = 16


def _scalars(value: Any, value_type: Any) -> Iterator[Any]:
    if not isinstance(value_type, StructType):
        yield from flatten(value)
        return
    members = members_of(value) if isinstance(value, Struct) else value
    for name, member_type in value_type.members.items():
        yield from _scalars(members[name], member_type)


def _level_of(recorder: Differentiator, value: Any) -> Level:
    """That of an array, or of the first few in a container, whatever the source says of them."""
    items = value.values() if type(value) is dict else value if type(value) is list else (value,)
    level = Level.CONSTANT
    for each in itertools.islice(items, _MOST_ITEMS):
        if recorder.buffers.is_varied_array(each):
            return Level.LOST
        if recorder.python_scope.is_copy(each):
            level = Level.COPIED
    return level


class Numbers:
    """Makes each `Number` of one recorder."""

    def __init__(self, recorder: Differentiator) -> None:
        # A cycle would keep the tape's memory until the next garbage collection.
        self._recorder = weakref.ref(recorder)
        self._is_reverse = recorder.role == "grad"
        self._mode = recorder.name
        proxy = cast("Differentiator", weakref.proxy(recorder))
        self.lost = LostDerivatives(functools.partial(_level_of, proxy))
        self.owner = Owner()

    def _make(self, value: float, factors: int = 0) -> Number:
        number = float.__new__(Number, value)
        number.factors = factors
        number.owner, number.derivative, number.deviation = self.owner, 0.0, 0.0
        return number

    def new(self, value: float) -> Number:
        """A number that the calling line gets from a grid or a kernel. Its derivative is 0."""
        self.lost.mark(Level.TRACKED)
        return self._make(value)

    def read(
        self, values: Sequence[float], tangents: Sequence[float] | None, factors: int
    ) -> list[Number]:
        """As `new`, for an element. Where all its tangents are 0, there is nothing to lose."""
        if tangents is None or any(tangents):
            self.lost.mark(Level.TRACKED)
        numbers = [self._make(value, factors) for value in values]
        for number, tangent in zip(numbers, tangents or (), strict=False):
            number.derivative = tangent
        return numbers

    def is_tracked(self, value: Any) -> bool:
        return type(value) is Number and value.owner is self.owner

    def derive(self, value: float, operands: Sequence[Any], slopes: Sequence[float]) -> float:
        """`value`, as a function of the operands that has these partial derivatives."""
        terms = [term for term in zip(operands, slopes, strict=True) if self.is_tracked(term[0])]
        if not terms:
            return value
        result = self._make(value, factors_in(x for x, _ in terms))
        # An infinite slope counts only where something depends on it, so zeros are left out.
        terms = [term for term in terms if term[1]]
        if not self._is_reverse:
            result.derivative = sum((x.derivative * s for x, s in terms if x.derivative), 0.0)
            return result

        def forward() -> None:
            result.deviation = sum((x.deviation * s for x, s in terms if x.deviation), 0.0)

        def backward() -> None:
            if result.derivative:
                for operand, slope in terms:
                    operand.derivative += result.derivative * slope

        recorder = self._recorder()
        assert recorder is not None
        recorder.add_step(forward, backward)
        return result

    def note_conversion(self, number: Number) -> None:
        """The calling line has made a plain float or an array of the number."""
        if self.is_tracked(number) and (self._is_reverse or number.derivative):
            self.lost.mark(Level.LOST)

    def use(self, value: Any) -> None:
        """The calling line hands this value on. Raises if part of its derivative was lost."""
        if self.is_tracked(value):
            self.check_constant("an argument")

    def check_constant(self, what: str, parameters: Parameters | None = None) -> None:
        """Raises if the calling line hands on a float whose derivative was lost."""
        if (loss := self.lost.find(parameters)) is not None:
            raise loss.error(self._mode, what)

    def check_frozen(self, kernel: str) -> None:
        """Raises if tracing the kernel has made a constant of a number with a derivative."""
        if (number := self.owner.frozen) is not None and (self._is_reverse or number.derivative):
            raise TaichiRuntimeError(
                f"ti.ad.{self._mode} cannot differentiate {kernel}(), which takes the number "
                f"{number} from Python as a constant, though it has a derivative; pass it as a "
                "float argument"
            )

    def flatten(self, value: Any, value_type: Any = None) -> list[Any]:
        """The scalars of a number, vector, matrix or struct, in row-major order and depth first.

        Numbers stay as they are, and an element of a grid is read as the tape's block reads it.
        A struct type gives the order of the members, and lets a dict stand for a struct.
        """
        previous = _core.exchange_interceptor(self._recorder())
        try:
            if value_type is None:
                return [each for leaf in leaves(value) for each in flatten(leaf)]
            return list(_scalars(value, value_type))
        finally:
            _core.exchange_interceptor(previous)

    def unflatten(self, like: Any, scalars: Sequence[Any]) -> Any:
        """The inverse of `flatten`: a value of the form of `like`, which may be a tuple too."""
        remaining = iter(scalars)

        def build(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(build, part))
            if isinstance(part, Struct):
                members = {name: build(member) for name, member in members_of(part).items()}
                return struct_of(members, type_of(part))
            if not isinstance(part, Matrix):
                return next(remaining)
            entries = [next(remaining) for _ in range(math.prod(part.get_shape()))]
            kind = object if any(map(self.is_tracked, entries)) else part._constants().dtype
            return matrix_of(np.array(entries, kind).reshape(part.get_shape()))

        previous = _core.exchange_interceptor(self._recorder())
        try:
            return build(like)
        finally:
            _core.exchange_interceptor(previous)
