"""Traces a kernel from its arguments to its results."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from taichi_lite._base import _core, scope
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.contract import (
    Argument,
    ArrayArgument,
    TemplateArgument,
    TracedKernel,
    TraceOptions,
)
from taichi_lite._language.expr import Expr
from taichi_lite._language.native import Operand
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import copy_to_variables, unpack
from taichi_lite._tracing.arguments import array_value, bind_name
from taichi_lite._tracing.calls import FunctionWalker, run_body, tuple_members
from taichi_lite._values.struct import (
    Struct,
    StructType,
    ValueType,
    from_leaves,
    is_value_type,
    leaf_types,
    leaves,
    resolved,
)


class _StackAllowance:
    """Raises Python's recursion limit while any thread traces: one `elif` costs four frames."""

    _EXTRA_FRAMES = 4000

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved = 0

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._saved = sys.getrecursionlimit()
                sys.setrecursionlimit(self._saved + self._EXTRA_FRAMES)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    sys.setrecursionlimit(self._saved)


_stack_allowance = _StackAllowance()


class _KernelWalker(FunctionWalker):
    returns_make_loops_serial = False

    def __init__(self, trace: Trace, function: Callable[..., Any], returns: object) -> None:
        super().__init__(trace, function)
        members = tuple_members(returns)
        self.returns_tuple = members is not None
        types = members if members is not None else () if returns is None else (returns,)
        self.result_types = tuple(map(self._result_type, types))
        self._results: list[Operand] | None = None  # until a `return`
        # Of a kernel that may return early: the scope that a `return` leaves, and what it fills.
        self._scope: int | None = None
        self._result_variables: list[Expr] = []

    def _result_type(self, annotation: object) -> ValueType:
        if isinstance(annotation, StructType) and annotation.is_pack:
            raise TaichiSyntaxError(f"kernel '{self.source.name}' cannot return an argument pack")
        if not is_value_type(annotation):
            raise TaichiTypeError(f"kernel '{self.source.name}' cannot return {annotation!r}")
        return resolved(annotation)

    def bind(self, position: int, name: str, argument: Argument) -> int | None:
        """Gives the argument's first parameter."""
        if isinstance(argument, TemplateArgument):
            self.blocks[0][name] = argument.value
            return None
        parameter = self.session.parameter_count()
        if isinstance(argument, ArrayArgument):
            value: Any = array_value(self.trace, name, argument, position)
            self.trace.arrays[position] = value.buffer
        else:
            parts = leaf_types(argument.type)
            values = (Expr(self.session.add_value(name, t.code, shape)) for t, shape in parts)
            value = from_leaves(argument.type, values.__next__)
            # As in Taichi, a struct argument is a copy whose members may be changed.
            if isinstance(value, Struct) or "." in name:
                value = copy_to_variables(self.trace, name, value)
        bind_name(self.blocks[0], name, value)
        return parameter

    def run(self) -> _core.TracedIR:
        if self.source.returns_early:
            for dtype, shape in (leaf for each in self.result_types for leaf in leaf_types(each)):
                zeros = self.trace.assemble([0] * math.prod(shape), shape, dtype)
                self._result_variables.append(Expr(self.session.declare("result", zeros.handle)))
            self._scope = self.session.begin_kernel_scope()
        return run_body(self, self._finish)

    def leave_function(self, value: object) -> None:
        if self.in_parallel_loop:
            raise TaichiSyntaxError(
                "a kernel cannot return from inside a parallel loop; `continue` ends an iteration, "
                "and ti.loop_config(serialize=True) before the loop runs it in order"
            )
        results = self._result_leaves(value)
        self._results = [leaf.handle for leaf in results]
        if self._scope is not None:
            for variable, leaf in zip(self._result_variables, results, strict=True):
                variable.fill(leaf)
            self.session.leave_kernel_scope(self._scope)
        elif self.run_time_depth:
            raise TaichiSyntaxError("only ti.static may be named 'static' around a return")

    def _result_leaves(self, value: object) -> list[Expr]:
        if value is None:
            if self.result_types:
                raise self._returns_nothing()
            return []
        if not self.result_types:
            raise TaichiSyntaxError("a kernel that returns a value needs a return annotation")
        values = unpack(value, len(self.result_types)) if self.returns_tuple else [value]
        pairs = zip(self.result_types, values, strict=True)
        return [leaf for pair in pairs for leaf in leaves(self._converted(*pair))]

    def _returns_nothing(self) -> TaichiSyntaxError:
        return TaichiSyntaxError(f"'{self.source.name}' has a return type but returns nothing")

    def _converted(self, result_type: ValueType, value: object) -> Expr | Struct:
        if isinstance(result_type, StructType):
            if isinstance(value, Struct) and result_type.matches(value):
                return result_type.cast(value)
        else:
            ((dtype, shape),) = leaf_types(result_type)
            result = self.trace.cast(value, dtype)
            if result.get_shape() == shape:
                return result
        raise TaichiTypeError(f"the kernel must return {result_type}, not {value!r}")

    def _finish(self, always_returns: bool) -> _core.TracedIR:
        if self.result_types and self._results is None:
            raise self._returns_nothing()
        if self.result_types and not always_returns:
            raise TaichiSyntaxError(f"'{self.source.name}' can end without returning a value")
        if self._scope is not None:
            self.session.end_kernel_scope(self._scope)
            self._results = [variable.handle for variable in self._result_variables]
        return self.trace.finish(self._results or [])


def trace_kernel(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    returns: object,
    options: TraceOptions,
    names: Sequence[str] | None = None,
) -> TracedKernel:
    """Turns an undecorated Python function into IR.

    `arguments` has one entry for each of its parameters, in order, or else for each of `names`,
    which also lists the members of argument packs. `returns` is its evaluated return annotation,
    or None.

    Call `source_of(function)` when decorating, so that later edits of
    the file do not reach it. Until this returns, the thread must not launch another kernel.

    A mistake raises a `TaichiCompilationError` whose text shows the user's lines. The caller drops
    the compiler's frames by raising it again as `error.with_traceback(None)`.
    """
    trace = Trace(function.__name__, options)
    walker = _KernelWalker(trace, function, returns)
    syntax = walker.source.tree.args
    if names is None:
        names = [each.arg for each in (*syntax.posonlyargs, *syntax.args, *syntax.kwonlyargs)]
    parameters = tuple(
        walker.bind(k, *pair) for k, pair in enumerate(zip(names, arguments, strict=True))
    )
    outer, scope.state.trace = scope.state.trace, trace
    try:
        with _stack_allowance.held():
            kernel = walker.run()
    finally:
        scope.state.trace = outer
    allocations = tuple(trace.memories.values())
    return TracedKernel(
        kernel,
        parameters,
        allocations,
        walker.result_types,
        walker.returns_tuple,
        tuple(trace.buffers.values()),
        trace.arrays,
        tuple(trace.shadows),
        tuple(field for field in trace.looped_fields.values() if field.holders()),
        tuple(trace.trees),
        tuple(trace.written_textures),
        trace.locations.serial_loops(),
    )
