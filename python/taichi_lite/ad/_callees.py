"""Finds what the names in a function's source stand for, and so which functions it calls."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from taichi_lite.ad._definitions import Given, Scope, called_name, source_of

DEEPEST_CALL = 6
# Beyond this, the calls of a function count as one, since their number can grow exponentially.
_MOST_ACTIVATIONS = 50
_MOST_IN_A_TABLE = 64  # a longer list is taken to hold data, not functions


class Arguments(NamedTuple):
    caller: Activation
    given: Given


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


class Callee(NamedTuple):
    """A function whose source is known."""

    scope: Scope
    globals: Mapping[str, Any]
    free_variables: Mapping[str, Any]


def callee_of(function: types.FunctionType) -> Callee | None:
    code = function.__code__
    source = source_of(code.co_filename)
    scope = source and source.functions.get((code.co_name, code.co_firstlineno))
    if not scope:
        return None
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    free = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    return Callee(scope, function.__globals__, free)


def _unpacked(node: ast.expr) -> ast.expr:
    """`g()` for the value of `b` in `a, b = f(), g()`."""
    match node:
        case ast.Subscript(ast.Tuple(items), ast.Constant(int(index))) if index < len(items):
            return items[index]
    return node


class Resolver:
    """It runs no code of the user's. A function that has no object yet is its `Scope`."""

    def __init__(self) -> None:
        self._activations: dict[tuple[object, ...], Activation] = {}
        # The local names of running functions that the answers rely on.
        self.callees: dict[tuple[int, str], Any] = {}

    def activate(self, callee: Callee, call: ast.expr, arguments: Arguments) -> Activation:
        caller = arguments.caller
        if (
            len(self._activations) > _MOST_ACTIVATIONS
            and (callee.scope, call, caller) not in self._activations
        ):
            return self._activations.setdefault((callee.scope,), Activation(*callee))
        made = Activation(*callee, arguments, caller, depth=caller.depth + 1)
        return self._activations.setdefault((callee.scope, call, caller), made)

    def activation_of(self, scope: Scope, near: Activation) -> Activation:
        """The call of another function of the same file that `near` is within, if there is one."""
        scope = scope.function
        known: Activation | None = near
        while known is not None and known.scope is not scope:
            known = known.outer
        unknown = Activation(scope, near.globals, depth=near.depth)
        return known or self._activations.setdefault((scope,), unknown)

    def given(self, use: ast.Name, at: Activation) -> list[tuple[ast.expr, Activation]]:
        """The arguments that a parameter may be. Where the call is unknown, any in the file."""
        source = at.scope.source
        callee = self.activation_of(source.scopes[use].owner(use.id), at)
        calls = [callee.arguments] if callee.arguments else []
        if not calls and callee.frame_number is None:
            for call in source.calls_of(callee.scope):
                calls.append(
                    Arguments(self.activation_of(source.scopes[call], callee), Given.of(call))
                )
        return [
            (each, caller) for caller, given in calls for each in given.to(callee.scope, use.id)
        ]

    def _choices(self, use: ast.Name, at: Activation) -> list[tuple[ast.expr, Activation]]:
        definitions, is_given = at.scope.source.reaching(use)
        whole = [each for each in definitions if not each.is_partial]
        choices = [(each.value, self.activation_of(each.scope, at)) for each in whole]
        return choices + (self.given(use, at) if is_given else [])

    def may_be_same(self, *uses: tuple[ast.Name, Activation]) -> bool:
        """False for two names that are each assigned once, by a call, and hold two objects."""
        choices = [[_unpacked(node) for node, _ in self._choices(*use)] for use in uses]
        if any(len(each) != 1 or not isinstance(each[0], ast.Call) for each in choices):
            return True
        first, second = (self.value(*use) for use in uses)
        is_known = first is not None and second is not None
        return not is_known or first is second or choices[0] == choices[1]

    def functions(self, node: ast.expr, at: Activation) -> list[Any]:
        """Those that an expression may stand for. None is one that is not known."""
        found = {id(each): each for each in self._functions(node, at, set())}
        return list(found.values()) or [None]

    def _functions(self, node: ast.AST, at: Activation, seen: set[ast.AST]) -> Iterator[Any]:
        if node in seen or not isinstance(node, ast.expr):
            return
        seen.add(node)
        source, value = at.scope.source, self.value(node, at)
        choices: list[tuple[Any, Activation]] = []
        if type(value) in (dict, list, tuple):
            items = value.values() if isinstance(value, dict) else value
            yield from filter(callable, items if len(items) <= _MOST_IN_A_TABLE else ())
        elif value is not None:
            yield value.func if isinstance(value, functools.partial) else value
        elif isinstance(node, ast.Name):
            choices = self._choices(node, at)
        elif isinstance(node, ast.Attribute):
            yield from source.methods.get(node.attr, ())
            assigned = source.attributes.get(node.attr, ())
            choices = [(each.value, self.activation_of(each.scope, at)) for each in assigned]
        elif isinstance(node, ast.Call) and called_name(node) != "partial":
            maker = self.value(node.func, at)
            known = callee_of(maker) if isinstance(maker, types.FunctionType) else None
            known = Callee(maker, at.globals, {}) if isinstance(maker, Scope) else known
            if known and known.scope.source is source:
                inside = self.activate(known, node, Arguments(at, Given.of(node)))
                choices = [(each, inside) for each in known.scope.results]
        elif isinstance(node, ast.Call):
            choices = [(each, at) for each in node.args[:1]]
        elif isinstance(node, ast.IfExp):
            choices = [(node.body, at), (node.orelse, at)]
        elif isinstance(node, ast.Subscript):
            choices = [(node.value, at)]
        else:
            choices = [(each, at) for each in ast.iter_child_nodes(node)]
        for choice, there in choices:
            yield from self._functions(choice, there, seen)

    def value(self, node: ast.expr, at: Activation, depth: int = 0) -> Any:
        """What a dotted name stands for, or None if that is unknown."""
        if isinstance(node, ast.Attribute):
            base = self.value(node.value, at, depth)
            found = None if base is None else inspect.getattr_static(base, node.attr, None)
            if isinstance(found, (staticmethod, classmethod)):
                return found.__func__
            return None if isinstance(found, (property, types.MemberDescriptorType)) else found
        source = at.scope.source
        if isinstance(node, ast.Lambda):
            return source.scopes[node]
        if not isinstance(node, ast.Name) or depth > DEEPEST_CALL:
            return None
        name, scope = node.id, source.scopes[node]
        owner = scope.owner(name)
        holder = at if name in at.locals else self.activation_of(owner, at)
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
        choices = self._choices(node, at)
        return self.value(*choices[0], depth + 1) if len(choices) == 1 else None
