"""`lambda`, a nested `def` and `nonlocal`.

Each definition makes a Python function that inlines the body when it is called, so `map`,
`functools.reduce` and decorators, `@ti.func` among them, take it as they take any other.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, ClassVar

from taichi_lite._base import scope
from taichi_lite._base.errors import TaichiNameError, TaichiSyntaxError
from taichi_lite._language.expr import Expr
from taichi_lite._language.variables import REBINDABLE, map_numeric
from taichi_lite._tracing.enclosing import Enclosing, FreeNames
from taichi_lite._tracing.expressions import OPERATORS
from taichi_lite._tracing.matching import MatchingWalker
from taichi_lite._tracing.source import attach_source, may_write


def _arguments(syntax: ast.arguments) -> list[tuple[ast.arg, Any, ast.expr | None]]:
    """Each parameter in order, with its kind and its default."""
    positional: list[tuple[ast.arg, Any]] = [
        *((each, Parameter.POSITIONAL_ONLY) for each in syntax.posonlyargs),
        *((each, Parameter.POSITIONAL_OR_KEYWORD) for each in syntax.args),
    ]
    defaults = [*[None] * (len(positional) - len(syntax.defaults)), *syntax.defaults]
    found = [(*pair, default) for pair, default in zip(positional, defaults, strict=True)]
    if syntax.vararg:
        found.append((syntax.vararg, Parameter.VAR_POSITIONAL, None))
    for each, default in zip(syntax.kwonlyargs, syntax.kw_defaults, strict=True):
        found.append((each, Parameter.KEYWORD_ONLY, default))
    if syntax.kwarg:
        found.append((syntax.kwarg, Parameter.VAR_KEYWORD, None))
    return found


class DefiningWalker(MatchingWalker):
    """Also runs the definitions of functions."""

    _shares_variables = False  # with a function within this one, or around it

    def _default(self, node: ast.expr | None) -> object:
        if node is None:
            return Parameter.empty
        return map_numeric(lambda leaf: +leaf if type(leaf) is Expr else leaf, self.evaluate(node))

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> Callable[..., object]:
        def function(*args: object, **kwargs: object) -> object:
            if scope.active_trace() is not self.trace:
                raise TaichiSyntaxError(
                    f"'{source.name}' was defined inside a kernel, and can be called only there"
                )
            return self.call_plain(function, args, kwargs)

        source = self.source.nested(node)
        parameters = [
            Parameter(each.arg, kind, default=self._default(default))
            for each, kind, default in _arguments(node.args)
        ]
        self._shares_variables = True
        if self.enclosing is None:
            self.enclosing = Enclosing(self.blocks, self._outer[0])
        function.__name__ = function.__qualname__ = source.name
        function.__annotations__ = {}
        vars(function)["__signature__"] = inspect.Signature(parameters)
        free_names = FreeNames(self.enclosing, source.assigned_names)
        attach_source(function, source, (free_names, *self._outer[1:]))
        return function

    def _definition(self, node: ast.FunctionDef) -> None:
        decorators = [self.evaluate(each) for each in node.decorator_list]
        function = self._function(node)
        if decorators:  # only a decorator, such as @ti.func, gives annotations a meaning
            written = {each.arg: each.annotation for each, _, _ in _arguments(node.args)}
            written["return"] = node.returns
            function.__annotations__ = {k: self.evaluate(v) for k, v in written.items() if v}
        for decorator in reversed(decorators):
            function = decorator(function)
        if self.is_local(node.name):
            self.assign_name(node.name, function)
        else:  # it outlasts a compile-time branch, so that each side may define its own
            self.blocks[self.run_time_start][node.name] = function

    def _nonlocal(self, node: ast.Nonlocal) -> None:
        self._shares_variables = True
        for name in node.names:
            if name not in self._outer[0]:
                raise TaichiNameError(f"the enclosing function has not assigned '{name}' yet")
            variable = self._outer[0][name]
            if isinstance(variable, REBINDABLE):
                raise TaichiSyntaxError(
                    f"'{name}' holds the compile-time value {variable!r}, which only its own "
                    "function can replace; `nonlocal` is for numbers, vectors, matrices and structs"
                )
            self.blocks[0][name] = variable

    def _augmented_assign(self, node: ast.AugAssign) -> None:
        """In `n += f()`, Python reads `n` before `f` gets to assign it."""
        name = getattr(node.target, "id", None)
        variable = self.local(name) if self._shares_variables and name else None
        if type(variable) is Expr and name in self.source.nonlocal_names and may_write(node.value):
            old, value = +variable, self.evaluate(node.value)
            self.locate(node)
            self.assign_name(name, OPERATORS[type(node.op)](old, value))
        else:
            super()._augmented_assign(node)

    _EXPRESSIONS: ClassVar = MatchingWalker._EXPRESSIONS | {ast.Lambda: _function}
    _STATEMENTS: ClassVar = MatchingWalker._STATEMENTS | {
        ast.FunctionDef: _definition,
        ast.Nonlocal: _nonlocal,
        ast.AugAssign: _augmented_assign,
    }
