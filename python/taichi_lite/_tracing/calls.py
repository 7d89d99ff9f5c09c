"""Inlines a call of a `@ti.func`."""

from __future__ import annotations

import ast
import inspect
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from taichi_lite._base.dtypes import is_scalar_type, scalar_type
from taichi_lite._base.errors import TaichiCompilationError, TaichiSyntaxError
from taichi_lite._language.expr import Expr
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import (
    Packed,
    copy_to_parameters,
    is_run_time,
    reference,
    require_place,
    snapshot,
    unpack,
)
from taichi_lite._tracing.accessors import has_same_places
from taichi_lite._tracing.arguments import check_array
from taichi_lite._tracing.blame import blamed
from taichi_lite._tracing.closures import DefiningWalker
from taichi_lite._tracing.names import assigned_names
from taichi_lite._tracing.source import free_variables, source_of
from taichi_lite._tracing.statements import Exit, Walker, in_place_operator
from taichi_lite._values.annotations import NdarrayType, Reference, is_template
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import Struct, leaves

MAX_CALL_DEPTH = 128

_Result = TypeVar("_Result")


def tuple_members(annotation: object) -> tuple[object, ...] | None:
    """The types in `tuple[...]` or in a tuple of types; None for any other annotation."""
    if typing.get_origin(annotation) is tuple:
        return typing.get_args(annotation)
    return tuple(annotation) if isinstance(annotation, (tuple, list)) else None


def run_body(walker: Walker, finish: Callable[[bool], _Result]) -> _Result:
    """Traces the function, then gives `finish(whether every path returned)`."""
    tree = walker.source.tree
    try:
        return finish(walker.execute(tree.body) is not None)
    except Exception as error:
        failure = blamed(error, walker.source.span(walker.culprit or tree))
    raise failure from failure.__cause__


class FunctionWalker(DefiningWalker):
    """Knows all of the language but for what `return` does."""

    def call_plain(
        self, function: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        return _PlainFunction(function).call(self.trace, args, kwargs)


class _Call(FunctionWalker):
    def __init__(self, trace: Trace, callee: InlineFunction) -> None:
        super().__init__(trace, callee.function)
        self._callee = callee
        self._returns = callee.annotations.get("return")
        self._scoped = self.source.returns_early
        self._first_return: Packed | None = None
        self._result: object = None
        self._has_one_outcome = True  # no return so far depends on a run-time condition

    def take_argument(self, name: str, value: object) -> None:
        copied = self._callee.copies(name)
        self.blocks[0][name] = copy_to_parameters(self.trace, name, value) if copied else value

    def assign_name(self, name: str, value: object) -> None:
        if self._replaces_parameter(name):
            with self._replacing(name):
                super().assign_name(name, value)
        else:
            super().assign_name(name, value)

    def update(self, node: ast.AugAssign, target: Any, value: object) -> None:
        name = getattr(node.target, "id", "")
        if not self._replaces_parameter(name):
            super().update(node, target, value)
        elif isinstance(target, Struct):
            result = in_place_operator(node)(target, value)
            if not has_same_places(target, result):
                self.assign_name(name, result)
        else:
            with self._replacing(name):
                super().update(node, self.local(name), value)

    def _replaces_parameter(self, name: str) -> bool:
        """Whether assigning the name may end its sharing of a vector or a struct with a caller."""
        return name in self.source.nonlocal_names and _has_parts(self.local(name))

    @contextmanager
    def _replacing(self, name: str) -> Iterator[None]:
        """Allows stores, for a new value never changes the one that the caller has."""
        outer, self.trace.perhaps_shared = self.trace.perhaps_shared, {}
        try:
            yield
        finally:
            self.trace.perhaps_shared = outer

    def run(self) -> object:
        if self._scoped:
            self.session.begin_function()
        return run_body(self, self._finish)

    def leave_function(self, value: object) -> None:
        if value is not None:
            value = snapshot(self._callee.converted(self.trace, self._returns, value))
        self._result = value
        self._has_one_outcome &= not self.run_time_depth
        if self._scoped:
            packed = Packed(self.trace, value)
            self._first_return = self._first_return or packed
            packed.require_like(self._first_return, "the values that a function returns")
            self.session.return_from_function(packed.operands)
        elif self.run_time_depth:
            raise TaichiSyntaxError("only ti.static may be named 'static' around a return")

    def _finish(self, always_returns: bool) -> object:
        if self._result is None and self._returns is not None:
            raise TaichiSyntaxError(f"'{self.source.name}' has a return type but returns nothing")
        if self._result is not None and not always_returns:
            if not self._callee.may_end_without_returning():
                raise TaichiSyntaxError(f"'{self.source.name}' can end without returning a value")
            self.locate(self.source.tree)
            self.session.check(
                False, [(f"'{self.source.name}' ended without returning a value", None)]
            )
        if not self._scoped:
            return self._result
        handles = self.session.end_function()
        is_known = self._has_one_outcome and not is_run_time(self._result)
        if is_known and isinstance(self._callee, _PlainFunction):
            return self._result
        return None if self._first_return is None else self._first_return.rebuild(handles)


class _PlainCall(_Call):
    """As in Python, a parameter is the caller's own vector or struct until it is assigned.

    Where only the running kernel knows whether it has been, the parameter is a copy that can be
    read and replaced. To change its parts is then an error.
    """

    def __init__(self, trace: Trace, callee: InlineFunction) -> None:
        super().__init__(trace, callee)
        self._shared: set[str] = set()  # the parameters that are yet to be assigned
        self._assigned: dict[str, list[int]] = {}  # the others, with their variables
        self._outer_doubts: list[dict[int, str]] = []  # `perhaps_shared` around each run-time block

    def take_argument(self, name: str, value: object) -> None:
        if not self._callee.copies(name) or not _has_parts(value):
            super().take_argument(name, value)
            return
        self.blocks[0][name] = value
        self._shared.add(name)

    def run(self) -> object:
        outer = self.trace.perhaps_shared
        for name in sorted(self._shared & self.source.nonlocal_names):
            self._copy_parameter(name)
            self._set_doubt(name, True)
        try:
            return super().run()
        finally:
            self.trace.perhaps_shared = outer

    def execute(self, statements: Iterable[ast.stmt]) -> Exit | None:
        is_plain = not self._shared and not self._assigned
        return super().execute(statements if is_plain else self._prepared(statements))

    def enter_run_time(self) -> int:
        self._outer_doubts.append(self.trace.perhaps_shared)
        return super().enter_run_time()

    def leave_run_time(self, outer: int) -> None:
        super().leave_run_time(outer)
        self.trace.perhaps_shared = self._outer_doubts.pop()

    def _replaces_parameter(self, name: str) -> bool:
        return name in self._shared or name in self._assigned or super()._replaces_parameter(name)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[None]:
        if name in self._shared:
            self._copy_parameter(name)
        with super()._replacing(name):
            yield

    def _copy_parameter(self, name: str) -> None:
        self._shared.remove(name)
        copy = self.blocks[0][name] = copy_to_parameters(self.trace, name, self.blocks[0][name])
        self._assigned[name] = [
            leaf.place.variable() for leaf in leaves(copy) if type(leaf) is Expr
        ]

    def _set_doubt(self, name: str, is_doubtful: bool) -> None:
        """It makes a new dict, since the blocks and calls around keep theirs."""
        ours = dict.fromkeys(self._assigned[name], name)
        others = {key: value for key, value in self.trace.perhaps_shared.items() if key not in ours}
        self.trace.perhaps_shared = others | ours if is_doubtful else others

    def _prepared(self, statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
        """Copies a parameter before a statement that may or may not assign it."""
        for node in statements:
            names = doubtful = assigned_names(ast.Module([node], []))
            if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
                doubtful = assigned_names(ast.Expr(node.value))
            for name in sorted(self._shared & doubtful):
                self._copy_parameter(name)
                self._set_doubt(name, True)
            yield node
            for name in (names - doubtful) & self._assigned.keys():
                self._set_doubt(name, False)


def _has_parts(value: object) -> bool:
    return isinstance(value, Struct) or (type(value) is Expr and value.ndim > 0)


class InlineFunction:
    """A function whose body is traced into the kernel at each call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = inspect.unwrap(function)
        self.source = source_of(function)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def annotations(self) -> dict[str, object]:
        scope = free_variables(self.function)
        return inspect.get_annotations(self.function, locals=scope, eval_str=True)

    def may_end_without_returning(self) -> bool:
        return False

    def converted(self, trace: Trace, annotation: object, value: object) -> object:
        """As in Taichi, only scalar annotations of a function convert; the others describe."""
        if is_scalar_type(annotation):
            return trace.cast(value, scalar_type(annotation))
        members = tuple_members(annotation)
        if members is None or ... in members:
            return value
        values = unpack(value, len(members))
        return tuple(self.converted(trace, *pair) for pair in zip(members, values, strict=True))

    def _is_template(self, name: str) -> bool:
        annotation = self.annotations.get(name)
        return is_template(annotation) or (annotation is None and name == self.source.receiver)

    def copies(self, name: str) -> bool:
        """Whether the parameter takes a copy of its argument."""
        is_shared = isinstance(self.annotations.get(name), (NdarrayType, Reference))
        return not is_shared and not self._is_template(name)

    def _argument(self, trace: Trace, name: str, value: object) -> object:
        annotation = self.annotations.get(name)
        if self._is_template(name):
            return reference(value)
        if isinstance(annotation, NdarrayType):
            check_array(annotation, value, name)
            return value
        if isinstance(annotation, Reference):
            return reference(value if isinstance(value, Struct) else require_place(value))
        if isinstance(annotation, MatrixType):
            value = trace.lift(value)
            if not annotation.accepts(annotation.dtype, value.get_shape()):
                raise TaichiSyntaxError(f"argument '{name}' must be {annotation}, not {value!r}")
        return self.converted(trace, annotation, value)

    def bind(
        self, trace: Trace, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> dict[str, object]:
        """Each parameter's argument, checked and converted."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TaichiSyntaxError(f"in the call of '{self.source.name}': {error}") from None
        bound.apply_defaults()
        return {name: self._argument(trace, name, value) for name, value in bound.arguments.items()}

    def _walker(self, trace: Trace) -> _Call:
        return _Call(trace, self)

    def inline(self, trace: Trace, arguments: dict[str, object], is_shared: bool = False) -> object:
        """With `is_shared`, the code will serve other calls too."""
        if len(trace.calls) == MAX_CALL_DEPTH:
            raise TaichiCompilationError(
                f"calls are nested more than {MAX_CALL_DEPTH} deep; a @ti.func is inlined, so its "
                "recursion must end on a ti.static condition. A @ti.real_func may recurse at run "
                "time, if its template arguments stay the same"
            )
        walker = self._walker(trace)
        for name, value in arguments.items():
            walker.take_argument(name, value)
        trace.calls.append(self.source)
        caller = trace.locations.enter_call(is_shared=is_shared)
        try:
            result = walker.run()
        finally:
            trace.locations.leave_call(caller)
        trace.calls.pop()
        return result

    def call(self, trace: Trace, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        return self.inline(trace, self.bind(trace, args, kwargs))


class _PlainFunction(InlineFunction):
    """A lambda or a nested `def`, which takes its arguments as Python does.

    Compile-time values stay that, and the caller sees changes to the parts of a vector or a struct.
    """

    @cached_property
    def annotations(self) -> dict[str, object]:
        return {}

    def copies(self, name: str) -> bool:
        return name in self.source.assigned_names or name in self.source.nonlocal_names

    def _argument(self, trace: Trace, name: str, value: object) -> object:
        if not _has_parts(value) or name not in self.source.mutated_names:
            is_new = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            return value if isinstance(value, (list, dict)) and not is_new else snapshot(value)
        shared = reference(value)
        parts = (leaf for leaf in leaves(shared) if type(leaf) is Expr)
        is_temporary = not all(part.place.is_place() for part in parts)
        return copy_to_parameters(trace, name, value) if is_temporary else shared

    def _walker(self, trace: Trace) -> _Call:
        return _PlainCall(trace, self)

    def call(self, trace: Trace, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if trace.is_probing and self.source in trace.calls:
            raise TaichiCompilationError("the untaken side of a choice need not end a recursion")
        return super().call(trace, args, kwargs)
