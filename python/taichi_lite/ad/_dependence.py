"""Follows an expression back through the source, to find whether its derivative has been lost.

A float subclass does not see `math.log(v)`, and nothing sees what is done with an array. So in

    s = math.log(a[None])
    loss[None] = 2 * s

the store gets a plain float. The run marks `a[None]` as having given a number with a derivative,
and this walk finds that `2 * s` depends on it by way of a function that drops derivatives.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import enum
import inspect
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_lite._bound_kernel import BoundKernel
from taichi_lite._errors import SourceSpan
from taichi_lite._field import Field
from taichi_lite._grid import Grid
from taichi_lite._number import Number
from taichi_lite.ad._custom import Custom
from taichi_lite.ad._definitions import Definition, Scope, called_name, constant_key, source_of


class Level(enum.IntEnum):
    CONSTANT = 0
    TRACKED = 1  # numbers that carry their derivatives
    COPIED = 2  # what `to_numpy` gave, unchanged
    LOST = 3


class Flow(NamedTuple):
    level: Level = Level.CONSTANT
    origin: SourceSpan | None = None  # where it reached this level


_CONSTANT = Flow()
# Their results are piecewise constant.
_STEP_FUNCTIONS = frozenset(
    """all allclose any argmax argmin argsort array_equal bool ceil count_nonzero empty_like floor
    index int isclose isfinite isinf isinstance isnan len nonzero ones_like range rint round
    searchsorted sign trunc zeros_like""".split()  # noqa: SIM905
)
_APPLYING_FUNCTIONS = frozenset(("map", "reduce", "starmap"))
_DESCRIPTIONS = frozenset(("dtype", "m", "n", "ndim", "shape", "size"))
# Their functions pass numbers on as they are, or compute with Python's operators.
_PRESERVING_MODULES = frozenset(
    """builtins collections copy functools _functools itertools operator _operator
    taichi_lite""".split()  # noqa: SIM905
)
_ARRAY_MODULES = frozenset(("jax", "numpy", "scipy", "torch"))
_DEEPEST_CALL, _DEEPEST_RECURSION = 6, 30
_Key = int | str | None


def _join(flows: Iterable[Flow]) -> Flow:
    return max(flows, key=lambda flow: flow.level, default=_CONSTANT)


def _package(function: Any) -> str:
    """A method of a list or of another native type counts as a builtin."""
    name = getattr(function, "__module__", None) or "builtins"
    return name if name.startswith("taichi_lite.examples") else name.partition(".")[0]


def _preserves(function: Any) -> bool:
    if function is float or function is complex:
        return False
    if isinstance(function, np.ufunc):
        return hasattr(Number, "__array_ufunc__")
    if _package(function) in _PRESERVING_MODULES:
        return True
    # A class of the user's keeps its arguments.
    return isinstance(function, type) and _package(function) not in _ARRAY_MODULES


class Arguments(NamedTuple):
    """The expressions that a function is called with."""

    caller: Activation
    positional: Sequence[ast.expr]
    keywords: Sequence[ast.keyword] = ()
    receiver: ast.expr | None = None
    is_in_order: bool = True

    @staticmethod
    def of(call: ast.Call, caller: Activation) -> Arguments:
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
        is_in_order = not any(isinstance(each, ast.Starred) for each in call.args)
        return Arguments(caller, call.args, call.keywords, receiver, is_in_order)

    def given(self, scope: Scope, name: str) -> Sequence[ast.expr]:
        """Those that the parameter may be."""
        declared: Any = getattr(scope.node, "args", None)
        names = scope.parameters
        if names[0] in ("self", "cls") and self.receiver is not None and name == names.pop(0):
            return [self.receiver]
        if declared.kwarg and name == declared.kwarg.arg:
            return [each.value for each in self.keywords]
        by_name = [each.value for each in self.keywords if each.arg in (name, None)]
        if not self.is_in_order:
            return [*self.positional, *by_name]
        rest = self.positional[names.index(name) :]
        return rest if declared.vararg and name == declared.vararg.arg else [*rest[:1], *by_name]


@dataclasses.dataclass(eq=False)
class Activation:
    """One call of a function: one that is running, one that has returned, or any at all."""

    scope: Scope
    globals: Mapping[str, Any]
    locals: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    arguments: Arguments | None = None
    outer: Activation | None = None  # the one that called it
    frame_number: int | None = None  # of one that is running, counted from the innermost
    depth: int = 0


class Dependence:
    """One walk. `marks` has what the run saw at each expression, or in the functions it called."""

    def __init__(self, marks: Mapping[ast.AST, Flow], inner_marks: Mapping[ast.AST, Flow]) -> None:
        self._marks, self._inner_marks = marks, inner_marks
        self._flows: dict[tuple[ast.AST, Activation, _Key], Flow] = {}
        self._visited: set[tuple[ast.AST, Activation, _Key]] = set()
        self._postponed: list[tuple[ast.expr, Activation, _Key]] = []
        self._activations: dict[tuple[object, ...], Activation] = {}
        self._recursion = 0
        # The local names of running functions that the answer relies on.
        self.callees: dict[tuple[int, str], Any] = {}

    def solve(self, roots: Sequence[ast.expr], activation: Activation) -> Flow:
        """A loop makes a name depend on itself, so the walk repeats until nothing changes."""
        while True:
            before = dict(self._flows)
            self._visited.clear()
            flow = self._all(roots, activation)
            while self._postponed:
                self._flow(*self._postponed.pop())
            if self._flows == before:
                return flow

    def _all(
        self, nodes: Iterable[ast.AST | None], activation: Activation, key: _Key = None
    ) -> Flow:
        return _join([self._flow(n, activation, key) for n in nodes if isinstance(n, ast.expr)])

    def _flow(self, node: ast.expr, activation: Activation, key: _Key = None) -> Flow:
        """That of the expression's value or, with a key, of that item of it."""
        task = node, activation, key
        if task not in self._visited:
            if self._recursion >= _DEEPEST_RECURSION:
                self._postponed.append(task)
            else:
                self._visited.add(task)
                self._recursion += 1
                flow = self._evaluate(node, activation, key)
                self._recursion -= 1
                if flow.level > self._flows.get(task, _CONSTANT).level:
                    self._flows[task] = flow
        return self._flows.get(task, _CONSTANT)

    def _marked(self, node: ast.AST) -> Flow:
        return _join(marks.get(node, _CONSTANT) for marks in (self._marks, self._inner_marks))

    def _evaluate(self, node: ast.expr, at: Activation, key: _Key) -> Flow:
        match node:
            case ast.Compare() | ast.JoinedStr() | ast.Lambda() | ast.UnaryOp(ast.Not()):
                return _CONSTANT
            case ast.BinOp(_, ast.FloorDiv()):
                return _CONSTANT
            case ast.Name() | ast.Attribute() if self._holds_no_floats(node, at):
                return _CONSTANT
            case ast.Name():
                return _join((self._marked(node), self._name(node, at, key)))
            case ast.Call():
                return self._call(node, at, key)
            case ast.Attribute(base, name):
                defined = self._defined(at.scope.source.attributes.get(name, ()), at, key)
                whole = _CONSTANT if name in _DESCRIPTIONS else self._flow(base, at)
                return _join((self._marked(node), defined, whole))
            case ast.Subscript(base):
                return _join((self._marked(node), self._flow(base, at, constant_key(node))))
            case ast.IfExp(_, first, second):
                return self._all((first, second), at, key)
            case ast.NamedExpr(_, value):
                return self._flow(value, at, key)
            case ast.Tuple(items) | ast.List(items) if isinstance(key, int):
                has_star = any(isinstance(each, ast.Starred) for each in items)
                return self._all(items if has_star else items[key : key + 1], at)
            case ast.Dict(names, values):
                pairs = zip(names, values, strict=True)
                return self._all(
                    (v for n, v in pairs if key in (None, getattr(n, "value", key))), at
                )
            case ast.BinOp() | ast.UnaryOp():
                operands = self._all(ast.iter_child_nodes(node), at)
                return _join((self._marked(node), self._lost(operands, Level.COPIED, node, at)))
        return self._all(ast.iter_child_nodes(node), at)

    def _lost(self, flow: Flow, level: Level, node: ast.expr, at: Activation) -> Flow:
        """The flow after an operation that loses derivatives of this level or a higher one."""
        if not level <= flow.level < Level.LOST:
            return flow
        is_shown = flow.level == Level.TRACKED
        return Flow(Level.LOST, span_of(node, at.scope.source.file) if is_shown else flow.origin)

    def _holds_no_floats(self, node: ast.expr, at: Activation) -> bool:
        return isinstance(self._value(node, at), (Field, Grid, types.ModuleType))

    def _name(self, node: ast.Name, at: Activation, key: _Key) -> Flow:
        source = at.scope.source
        definitions, is_given = source.reaching(node)
        flows = [self._defined(definitions, at, key)]
        if is_given:
            owner = self._activation_of(source.scopes[node].owner(node.id), at)
            for arguments in self._calls_of(owner):
                flows.append(
                    self._all(arguments.given(owner.scope, node.id), arguments.caller, key)
                )
        return _join(flows)

    def _calls_of(self, callee: Activation) -> list[Arguments]:
        if callee.arguments is not None or callee.frame_number is not None:
            return [callee.arguments] if callee.arguments else []
        source = callee.scope.source
        calls = source.calls.get(getattr(callee.scope.node, "name", ""), ())
        return [Arguments.of(c, self._activation_of(source.scopes[c], callee)) for c in calls]

    def _defined(self, definitions: Iterable[Definition], at: Activation, key: _Key) -> Flow:
        wholes, parts = [], []
        for each in definitions:
            there = self._activation_of(each.scope, at)
            if not each.is_partial:
                wholes.append(self._flow(each.value, there, key))
            elif key is None or each.key in (None, key):
                # An array converts the number that is put in it.
                converted = self._marks.get(each.target, _CONSTANT)
                converted = converted if converted.level == Level.LOST else _CONSTANT
                parts.append(_join((converted, self._flow(each.value, there))))
        whole = _join(wholes)
        # Putting 0 where a saved array has 0 changes its derivative, and none of its bytes.
        if whole.level == Level.COPIED and any(part.level < Level.COPIED for part in parts):
            return Flow(Level.LOST, whole.origin)
        return _join((whole, *parts))

    def _activation_of(self, scope: Scope, near: Activation) -> Activation:
        """The call of another function of the same file that `near` is within, if there is one."""
        scope = scope.function
        known: Activation | None = near
        while known is not None and known.scope is not scope:
            known = known.outer
        unknown = Activation(scope, near.globals, depth=near.depth)
        return known or self._activations.setdefault((scope,), unknown)

    def _call(self, node: ast.Call, at: Activation, key: _Key) -> Flow:
        function = self._value(node.func, at)
        if isinstance(function, BoundKernel):
            function = function.func
        if isinstance(function, Custom):
            if function._is_constant:
                return _CONSTANT
            function = function.__wrapped__
        if inspect.getattr_static(function, "_kernel", None) is not None:
            return self._marks.get(node, _CONSTANT)
        arguments = Arguments.of(node, at)
        given = [*node.args, *(each.value for each in node.keywords)]
        flow = _join((self._marked(node), self._all((node.func, *given), at)))
        returned = self._returned(function, node, arguments, flow, key)
        if returned is not None:
            return returned
        if called_name(node) in _STEP_FUNCTIONS:
            return _CONSTANT
        if function is not None and not _preserves(function):
            return self._lost(flow, Level.TRACKED, node, at)
        if called_name(node) in _APPLYING_FUNCTIONS and node.args:
            applied = self._value(node.args[0], at)
            items = Arguments(at, node.args[1:], is_in_order=False)
            if (returned := self._returned(applied, node.args[0], items, flow, None)) is not None:
                return returned
            if not _preserves(applied):
                return self._lost(flow, Level.TRACKED, node, at)
        return flow

    def _returned(
        self, function: Any, call: ast.expr, arguments: Arguments, given: Flow, key: _Key
    ) -> Flow | None:
        """What a function of the user's returns. None for any other."""
        caller = arguments.caller
        scope, names, free = function, caller.globals, {}
        if not isinstance(function, Scope):
            function = getattr(function, "__func__", function)
            if not isinstance(function, (type, types.FunctionType)) and callable(function):
                function = inspect.getattr_static(function, "__call__", None)
            if not isinstance(function, types.FunctionType):
                return None
            if _package(function) in _PRESERVING_MODULES | _ARRAY_MODULES:
                return None
            code = function.__code__
            # Parsing a library is slow, and of no use if nothing here has a derivative.
            if code.co_filename != caller.scope.source.file and not given.level:
                return _CONSTANT
            source = source_of(code.co_filename)
            scope = source and source.functions.get((code.co_name, code.co_firstlineno))
            if not scope:
                return None
            names, free = function.__globals__, _free_variables(function)
        if caller.depth >= _DEEPEST_CALL:
            return given
        callee = Activation(scope, names, free, arguments, caller, depth=caller.depth + 1)
        return self._all(scope.results, self._activations.setdefault((call, caller), callee), key)

    def _value(self, node: ast.expr, at: Activation, depth: int = 0) -> Any:
        """What a dotted name stands for, or None if that is unknown. No user's code runs."""
        if isinstance(node, ast.Attribute):
            base = self._value(node.value, at, depth)
            found = None if base is None else inspect.getattr_static(base, node.attr, None)
            if isinstance(found, (staticmethod, classmethod)):
                return found.__func__
            return None if isinstance(found, (property, types.MemberDescriptorType)) else found
        source = at.scope.source
        if isinstance(node, ast.Lambda):
            return source.scopes[node]
        if not isinstance(node, ast.Name) or depth > _DEEPEST_CALL:
            return None
        name, scope = node.id, source.scopes[node]
        owner = scope.owner(name)
        holder = at if name in at.locals else self._activation_of(owner, at)
        if owner is owner.function and name in holder.locals:
            value = holder.locals[name]
            if callable(value) and holder.frame_number is not None:
                self.callees[holder.frame_number, name] = value
            return value
        around: Scope | None = scope
        while around is not None and around.parent is not None and owner.parent is None:
            if name in around.functions:
                return around.functions[name]
            if name in around.imports:
                module, _, member = around.imports[name].partition(".")
                return (
                    getattr(sys.modules.get(module), member, None)
                    if member
                    else sys.modules.get(module)
                )
            around = around.parent
        if owner.parent is None:
            return at.globals.get(name, vars(builtins).get(name))
        definitions, is_given = source.reaching(node)
        choices = [(each.value, holder) for each in definitions if not each.is_partial]
        if is_given and (arguments := holder.arguments) is not None:
            choices += [(each, arguments.caller) for each in arguments.given(owner, name)]
        return self._value(*choices[0], depth + 1) if len(choices) == 1 else None


def _free_variables(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def span_of(node: ast.expr, file: str) -> SourceSpan:
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return SourceSpan(file, node.lineno, node.col_offset, end or node.col_offset + 1)
