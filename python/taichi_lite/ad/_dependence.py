"""Follows an expression back through the source, to find whether its derivative has been lost.

A float subclass does not see `math.log(v)`, and nothing sees what is done with an array. So in

    s = math.log(a[None])
    loss[None] = 2 * s

the store gets a plain float. The run marks `a[None]` as having given a number with a derivative,
and this walk finds that `2 * s` depends on it by way of a function that drops derivatives.
"""

from __future__ import annotations

import ast
import enum
import inspect
import math
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_lite._base.errors import SourceSpan
from taichi_lite._base.number import Number
from taichi_lite._storage.field import Field
from taichi_lite._storage.grid import Grid
from taichi_lite.ad._callees import DEEPEST_CALL, Activation, Arguments, Callee, Resolver, callee_of
from taichi_lite.ad._custom import Custom
from taichi_lite.ad._definitions import Definition, Given, Scope, called_name, constant_key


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
_VIEWS = frozenset(("T", "entries", "flat", "real"))
# The key of any other attribute, which `log.add(value)` and `log[0] = value` leave alone.
_MEMBER = "."
_DESCRIPTIONS = frozenset(("dtype", "m", "n", "ndim", "shape", "size"))
# Their functions pass numbers on as they are, or compute with Python's operators.
_PRESERVING_MODULES = frozenset(
    """builtins collections copy functools _functools itertools operator _operator queue
    taichi_lite""".split()  # noqa: SIM905
)
_ARRAY_MODULES = frozenset(("jax", "numpy", "scipy", "torch"))
_DEEPEST_RECURSION = 30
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
    if function is math.prod or _package(function) in _PRESERVING_MODULES:
        return True
    # A class of the user's keeps its arguments.
    return isinstance(function, type) and _package(function) not in _ARRAY_MODULES


class Dependence:
    """One walk. `marks` has what the run saw at each expression, or in the functions it called."""

    def __init__(
        self,
        marks: Mapping[ast.AST, Flow],
        inner_marks: Mapping[ast.AST, Flow],
        level_of: Callable[[Any], Level],
    ) -> None:
        self._marks, self._inner_marks = marks, inner_marks
        self._level_of = level_of
        self._flows: dict[tuple[ast.AST, Activation, _Key], Flow] = {}
        self._visited: set[tuple[ast.AST, Activation, _Key]] = set()
        self._postponed: list[tuple[ast.expr, Activation, _Key]] = []
        self._recursion = 0
        self.names = Resolver()

    def solve(self, roots: Sequence[ast.expr], activation: Activation) -> Flow:
        """A loop makes a name depend on itself, so the walk repeats until nothing changes."""
        while True:
            before = dict(self._flows)
            self._visited.clear()
            flow = self._all(roots, activation)
            while self._postponed:
                self._flow(*self._postponed.pop())
            if flow.level == Level.LOST or self._flows == before:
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
            case ast.Compare() | ast.Lambda() | ast.UnaryOp(ast.Not()):
                return _CONSTANT
            case ast.BinOp(_, ast.FloorDiv()):
                return _CONSTANT
            case ast.Name() | ast.Attribute() if self._holds_no_floats(node, at):
                return _CONSTANT
            case ast.Name():
                return _join(
                    (self._marked(node), self._name(node, at, key), self._held(node, at, key))
                )
            case ast.Call():
                return self._call(node, at, key)
            case ast.Attribute(base, name):
                assigned = at.scope.source.attributes.get(name, ())
                own = [each for each in assigned if self._may_share_object(each, base, at)]
                defined = _join((self._defined(own, at, key), self._held(node, at, key)))
                member = None if name in _VIEWS or set(name) <= set("xyzw") else _MEMBER
                whole = _CONSTANT if name in _DESCRIPTIONS else self._flow(base, at, member)
                return _join((self._marked(node), defined, whole, self._property(node, at, key)))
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

    def _held(self, node: ast.expr, at: Activation, key: _Key) -> Flow:
        """By the value that a name has now."""
        value = self.names.value(node, at)
        if type(value) is dict and key is not None:
            value = value.get(key)
        elif type(value) is list and isinstance(key, int):
            value = value[key : key + 1]
        level = self._level_of(value)
        return Flow(level, span_of(node, at.scope.source.file)) if level else _CONSTANT

    def _may_share_object(self, definition: Definition, base: ast.expr, at: Activation) -> bool:
        """Whether `other.name = ...` may assign to `base.name`."""
        other = definition.target.value if isinstance(definition.target, ast.Attribute) else None
        if not isinstance(other, ast.Name) or not isinstance(base, ast.Name):
            return True
        there = self.names.activation_of(definition.scope, at)
        return self.names.may_be_same((other, there), (base, at))

    def _holds_no_floats(self, node: ast.expr, at: Activation) -> bool:
        return isinstance(self.names.value(node, at), (Field, Grid, types.ModuleType))

    def _name(self, node: ast.Name, at: Activation, key: _Key) -> Flow:
        definitions, is_given = at.scope.source.reaching(node)
        given = self.names.given(node, at) if is_given else []
        flows = [self._flow(each, caller, key) for each, caller in given]
        return _join((self._defined(definitions, at, key), *flows))

    def _defined(self, definitions: Iterable[Definition], at: Activation, key: _Key) -> Flow:
        wholes, parts = [], []
        for each in definitions:
            if each.is_by_kernel and each.target not in self._marks:
                continue
            there = self.names.activation_of(each.scope, at)
            if not each.is_partial:
                wholes.append(self._flow(each.value, there, key))
            elif key is None or (
                isinstance(each.key, str) if key == _MEMBER else each.key in (None, key)
            ):
                # An array converts the number that is put in it.
                converted = self._marks.get(each.target, _CONSTANT)
                converted = converted if converted.level == Level.LOST else _CONSTANT
                parts.append(_join((converted, self._flow(each.value, there))))
        whole = _join(wholes)
        # Putting 0 where a saved array has 0 changes its derivative, and none of its bytes.
        if whole.level == Level.COPIED and any(part.level < Level.COPIED for part in parts):
            return Flow(Level.LOST, whole.origin)
        return _join((whole, *parts))

    def _property(self, node: ast.Attribute, at: Activation, key: _Key) -> Flow:
        arguments = Arguments(at, Given((), receiver=node.value))
        methods = at.scope.source.methods.get(node.attr, ())
        getters = [each for each in methods if each.is_decorated("property")]
        return _join(
            self._returned(each, node, arguments, _CONSTANT, key) or _CONSTANT for each in getters
        )

    def _call(self, node: ast.Call, at: Activation, key: _Key) -> Flow:
        functions = self.names.functions(node.func, at)
        return _join([self._call_of(function, node, at, key) for function in functions])

    def _call_of(self, function: Any, node: ast.Call, at: Activation, key: _Key) -> Flow:
        if isinstance(function, Custom):
            if function._is_constant:
                return _CONSTANT
            function = function.__wrapped__
        if isinstance(function, Scope) and function.is_decorated("no_grad"):
            return _CONSTANT
        is_kernel = isinstance(function, Scope) and function.is_decorated("kernel")
        if is_kernel or inspect.getattr_static(function, "_kernel", None) is not None:
            return self._marks.get(node, _CONSTANT)
        given = [Given.of(node).receiver, *node.args, *(each.value for each in node.keywords)]
        flow = _join((self._marked(node), self._all(given, at)))
        returned = self._returned(function, node, Arguments(at, Given.of(node)), flow, key)
        if returned is not None:
            # A method that is found by its name alone may be one of a list or a field after all.
            is_guess = isinstance(function, Scope) and hasattr(list, called_name(node) or "")
            return _join((returned, flow if is_guess else self._marks.get(node, _CONSTANT)))
        if called_name(node) in _STEP_FUNCTIONS:
            return _CONSTANT
        if not _preserves(function):
            return self._lost(flow, Level.TRACKED, node, at)
        if called_name(node) not in _APPLYING_FUNCTIONS or not node.args:
            return flow
        items = Arguments(at, Given(node.args[1:], is_in_order=False))
        flows = []
        for applied in self.names.functions(node.args[0], at):
            kept = flow if _preserves(applied) else self._lost(flow, Level.TRACKED, node, at)
            flows.append(self._returned(applied, node.args[0], items, flow, None) or kept)
        return _join(flows)

    def _returned(
        self, function: Any, call: ast.expr, arguments: Arguments, given: Flow, key: _Key
    ) -> Flow | None:
        """What a function of the user's returns. None for any other."""
        caller = arguments.caller
        callee: Callee | None = Callee(function, caller.globals, {})
        if not isinstance(function, Scope):
            if isinstance(function, types.MethodType):
                function = function.__func__
            if not isinstance(function, (type, types.FunctionType)) and callable(function):
                function = inspect.getattr_static(function, "__call__", None)
            if not isinstance(function, types.FunctionType):
                return None
            if _package(function) in _PRESERVING_MODULES | _ARRAY_MODULES:
                return None
            # Parsing a library is slow, and of no use if nothing here has a derivative.
            if function.__code__.co_filename != caller.scope.source.file and not given.level:
                return _CONSTANT
            callee = callee_of(function)
        if callee is None:
            return None
        if caller.depth >= DEEPEST_CALL:
            return given
        return self._all(callee.scope.results, self.names.activate(callee, call, arguments), key)


def span_of(node: ast.expr, file: str) -> SourceSpan:
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return SourceSpan(file, node.lineno, node.col_offset, end or node.col_offset + 1)
