"""Calls of a `@ti.real_func`, which is inlined until it turns out to be recursive."""

from __future__ import annotations

import ast
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.expr import Expr
from taichi_lite._language.native import Handle
from taichi_lite._language.trace import LoopConfig, Trace
from taichi_lite._language.variables import map_numeric, unpack
from taichi_lite._tracing.calls import InlineFunction, tuple_members
from taichi_lite._tracing.names import own_nodes
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import (
    Struct,
    StructType,
    from_leaves,
    is_value_type,
    leaf_types,
    leaves,
    members_of,
    type_of,
)

_PLAIN = (bool, int, float, str, np.generic)

# A function on a cycle is inlined this often, and called from then on. Otherwise a parser whose
# levels each call the next twice would double in size with every level.
_MOST_COPIES = 3


class _Reentered(BaseException):
    """Abandons the inlining of a function that has called itself. No handler of errors takes it."""

    def __init__(self, identity: int) -> None:
        self.identity = identity


class _Same:
    """Equal for one object, which it keeps from being freed."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _compile_time_part(value: Any) -> Hashable:
    """Equal for arguments that differ only in their run-time values."""
    kind = type(value)
    if kind is Expr:
        return Expr
    if kind is tuple or kind is list:
        return kind, *map(_compile_time_part, value)
    if kind is dict:
        return kind, *value, *map(_compile_time_part, value.values())
    if isinstance(value, Struct):
        return Struct, _Same(type_of(value)), _compile_time_part(dict(members_of(value)))
    if isinstance(value, Matrix):
        return Matrix, repr(value.to_list())
    if kind is types.MethodType:
        return _Same(value.__func__), _Same(value.__self__)
    if isinstance(value, _PLAIN):
        return _Same(kind), repr(value)
    return _Same(value)


def _replace_run_time(value: object, replace: Callable[[Expr], object]) -> Any:
    return map_numeric(lambda leaf: replace(leaf) if type(leaf) is Expr else leaf, value)


def _run_time_part(value: object) -> list[Handle]:
    handles: list[Handle] = []
    _replace_run_time(value, lambda leaf: handles.append(leaf.handle))
    return handles


def _result_types(annotation: object) -> Iterator[tuple[DataType, tuple[int, ...]]]:
    if (members := tuple_members(annotation)) is not None:
        for member in members:
            yield from _result_types(member)
        return
    if not is_value_type(annotation):
        raise TaichiTypeError(f"a recursive function cannot return {annotation!r}")
    for dtype, shape in leaf_types(annotation):
        if dtype is None or None in shape:
            raise TaichiTypeError(
                "a recursive function needs the shape and type of what it returns, "
                f"not {annotation}"
            )
        yield dtype, shape


def _result_leaves(annotation: object, value: object) -> Iterator[object]:
    if (members := tuple_members(annotation)) is None:
        yield from leaves(value)
        return
    for pair in zip(members, unpack(value, len(members)), strict=True):
        yield from _result_leaves(*pair)


def _from_result_leaves(annotation: Any, remaining: Iterator[Expr]) -> object:
    if (members := tuple_members(annotation)) is None:
        return from_leaves(annotation, remaining.__next__)
    return tuple(_from_result_leaves(member, remaining) for member in members)


class RealFunction(InlineFunction):
    """A function with serial loops, whose annotations convert, and which may call itself."""

    def may_end_without_returning(self) -> bool:
        """As in Taichi. The result is then zero, or an error with debug=True."""
        return self.annotations.get("return") is not None

    def converted(self, trace: Trace, annotation: object, value: object) -> object:
        if isinstance(annotation, MatrixType) and annotation.dtype is not None:
            return trace.cast(value, annotation.dtype)
        if isinstance(annotation, StructType) and isinstance(value, Struct):
            return annotation.cast(value) if annotation.matches(value) else value
        return super().converted(trace, annotation, value)

    def call(self, trace: Trace, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        arguments = self.bind(trace, args, kwargs)
        for name, value in arguments.items():
            if self.copies(name):
                arguments[name] = map_numeric(lambda leaf: +trace.lift(leaf), value)
        calls = trace.real_calls
        key = self, _compile_time_part(arguments)
        identity = calls.identities.setdefault(key, len(calls.identities))
        if identity in calls.being_inlined:
            raise _Reentered(identity)
        has_enough_copies = calls.copies is not None and calls.copies[identity] >= _MOST_COPIES
        if identity not in calls.recursive and not has_enough_copies:
            try:
                return self._inline_draft(trace, identity, arguments)
            except _Reentered as reentered:
                if reentered.identity != identity:
                    raise
            calls.recursive.add(identity)
        return self._call_recursive(trace, identity, arguments)

    def _inline_draft(self, trace: Trace, identity: int, arguments: dict[str, object]) -> object:
        state = len(trace.calls), trace.serial_depth, trace.loop_config
        calls = trace.real_calls
        calls_before = calls.made
        draft = trace.session.begin_draft()
        calls.being_inlined.add(identity)
        try:
            result = self.inline(trace, arguments)
        except _Reentered:
            trace.session.drop_draft(draft)
            depth, trace.serial_depth, trace.loop_config = state
            del trace.calls[depth:]
            raise
        finally:
            calls.being_inlined.discard(identity)
        trace.session.keep_draft(draft)
        can_be_called = result is None or self.annotations.get("return") is not None
        if calls.copies is not None and calls.made > calls_before and can_be_called:
            calls.copies[identity] += 1
        return result

    def _call_recursive(self, trace: Trace, identity: int, arguments: dict[str, object]) -> object:
        returns = self.annotations.get("return")
        if returns is None:
            self._require_no_result()
        result_types = [] if returns is None else list(_result_types(returns))
        calls = trace.real_calls

        def trace_body(parameters: list[Handle]) -> list[Handle]:
            remaining = map(Expr, parameters)
            received = _replace_run_time(arguments, lambda _: next(remaining))
            # What was being inlined around this call is no part of the function's own code.
            outer = calls.being_inlined, calls.copies, trace.loop_config
            calls.being_inlined, trace.loop_config = set(), LoopConfig()
            if calls.copies is None:
                calls.copies = Counter()
            result = self.inline(trace, received, is_shared=True)
            calls.being_inlined, calls.copies, trace.loop_config = outer
            return self._checked_results(trace, result, result_types)

        calls.made += 1
        handles = trace.session.call_recursive(
            identity,
            self.source.name,
            _run_time_part(arguments),
            [(dtype.code, shape) for dtype, shape in result_types],
            trace_body,
        )
        return None if returns is None else _from_result_leaves(returns, map(Expr, handles))

    def _missing_annotation(self) -> TaichiSyntaxError:
        return TaichiSyntaxError(
            f"the recursive function '{self.source.name}' returns a value, so it needs a return "
            "annotation such as -> int"
        )

    def _require_no_result(self) -> None:
        """Comes first, since code that uses the result would fail on None in a confusing way."""
        for node in own_nodes(self.source.tree):
            value = node.value if isinstance(node, ast.Return) else None
            is_none = value is None or (isinstance(value, ast.Constant) and value.value is None)
            if not is_none and not isinstance(value, ast.Call):
                raise self._missing_annotation()

    def _checked_results(
        self, trace: Trace, result: object, wanted: list[tuple[DataType, tuple[int, ...]]]
    ) -> list[Handle]:
        returns = self.annotations.get("return")
        if returns is None:
            if result is not None:
                raise self._missing_annotation()
            return []
        values = [trace.lift(leaf) for leaf in _result_leaves(returns, result)]
        if [(value.dtype, value.get_shape()) for value in values] != wanted:
            raise TaichiTypeError(f"'{self.source.name}' must return {returns}, not {result!r}")
        return [value.handle for value in values]
