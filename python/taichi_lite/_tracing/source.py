"""Finds and parses a function's source, once, and answers questions about its syntax."""

from __future__ import annotations

import ast
import builtins
import copy
import inspect
import linecache
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from types import FunctionType
from typing import Any

from taichi_lite._base.errors import SourceSpan, TaichiCompilationError
from taichi_lite._tracing import names
from taichi_lite._tracing.enclosing import Names
from taichi_lite._tracing.lambda_source import find_lambda

_ATTRIBUTE = "_taichi_lite_source"
_NAMES_ATTRIBUTE = "_taichi_lite_names"
_PRIVATE_NAME = re.compile(r"\b__\w+\b(?<!__)")
_LOOPS = (ast.For, ast.While)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def is_static_call(node: ast.expr) -> bool:
    callee = node.func if isinstance(node, ast.Call) else None
    return getattr(callee, "attr", getattr(callee, "id", None)) == "static"


def _nested(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Match):
        return [each for case in statement.cases for each in case.body]
    return [*getattr(statement, "body", ()), *getattr(statement, "orelse", ())]


def jumps_in(body: Iterable[ast.stmt]) -> set[type[ast.stmt]]:
    """Which of `break`, `continue` and `return` can leave this loop body."""
    found: set[type[ast.stmt]] = set()
    for statement in body:
        if isinstance(statement, (ast.Break, ast.Continue, ast.Return)):
            found.add(type(statement))
        elif isinstance(statement, (ast.If, ast.Match)):
            found |= jumps_in(_nested(statement))
        elif isinstance(statement, _LOOPS):
            found |= jumps_in(statement.body) & {ast.Return}
    return found


def may_write(node: ast.AST) -> bool:
    """Whether evaluating an expression could change a variable or memory."""
    known: bool | None = getattr(node, "may_write", None)
    if known is None:
        known = vars(node)["may_write"] = isinstance(node, (ast.Call, ast.NamedExpr)) or any(
            map(may_write, ast.iter_child_nodes(node))
        )
    return known


def has_walrus(node: ast.AST) -> bool:
    known: bool | None = getattr(node, "has_walrus", None)
    if known is None:
        known = vars(node)["has_walrus"] = may_write(node) and (
            type(node) is ast.NamedExpr or any(map(has_walrus, ast.iter_child_nodes(node)))
        )
    return known


def returns_early(body: Iterable[ast.stmt]) -> bool:
    for statement in body:
        if isinstance(statement, (ast.If, *_LOOPS)):
            header = statement.iter if isinstance(statement, ast.For) else statement.test
            if is_static_call(header) and not isinstance(statement, ast.While):
                if returns_early(_nested(statement)):
                    return True
            elif ast.Return in jumps_in([statement]):
                return True
        elif isinstance(statement, ast.Match) and ast.Return in jumps_in([statement]):
            return True
    return False


class Source:
    """The text is taken at once, since the file may be edited before the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.code = function.__code__
        self.name = function.__name__
        self.file = self.code.co_filename
        # Taichi runs such a lambda in Python, so what is known at compile time follows Python.
        self.is_in_outside_lambda = self.code.co_name == "<lambda>"
        owner = function.__qualname__.rpartition(".")[0]
        self._in_class = bool(owner) and not owner.endswith("<locals>")
        self._class_name = names.class_around(function.__qualname__)
        self._nested: dict[ast.AST, Source] = {}
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)
        if not self._lines:
            try:
                self._lines = inspect.findsource(function)[0]
            except OSError:
                self._lines = []

    def _candidates(self) -> Iterator[str]:
        """Texts from the function's first line to each place where its block may end."""
        first = self.code.co_firstlineno - 1
        last = max((line for _, _, line in self.code.co_lines() if line), default=first + 1)
        if last > len(self._lines):
            return
        indentation = _indentation(self._lines[first])
        for end in range(last, len(self._lines) + 1):
            line = self._lines[end] if end < len(self._lines) else None
            if line is None or (line.strip()[:1] not in "#" and _indentation(line) <= indentation):
                # The padding keeps the file's line numbers and columns.
                header = "if 1:\n" if indentation else ""
                yield "\n" * (first - header.count("\n")) + header + "".join(self._lines[first:end])

    @cached_property
    def lambda_tree(self) -> ast.FunctionDef | None:
        """None unless this is a lambda whose text can be found."""
        if self.code.co_name != "<lambda>":
            return None
        return find_lambda(self.code, "".join(self._lines), self._class_name)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        if self.lambda_tree is not None:
            return self.lambda_tree
        for text in self._candidates():
            try:
                statements = ast.parse(text, self.file).body
            except SyntaxError:
                continue
            while statements and isinstance(statements[0], ast.If):
                statements = statements[0].body
            definition = statements[0] if statements else None
            if isinstance(definition, ast.FunctionDef) and definition.name == self.code.co_name:
                if self._class_name and _PRIVATE_NAME.search(text):
                    names.mangle(definition, self._class_name)
                return definition
            break
        raise TaichiCompilationError(
            f"the source of '{self.name}' is not available from {self.file}; define it in a file "
            "or a notebook (the plain prompt keeps its source from Python 3.13 on)"
        )

    @cached_property
    def receiver(self) -> str | None:
        """The parameter that takes the instance or the class, if this is a method."""
        first = [each.arg for each in (*self.tree.args.posonlyargs, *self.tree.args.args)]
        decorators = [getattr(each, "id", None) for each in self.tree.decorator_list]
        return first[0] if self._in_class and first and "staticmethod" not in decorators else None

    @cached_property
    def returns_early(self) -> bool:
        """Whether some `return` stands in a run-time branch or loop."""
        return returns_early(self.tree.body)

    @cached_property
    def assigned_names(self) -> frozenset[str]:
        return names.assigned_names(self.tree)

    @cached_property
    def nonlocal_names(self) -> frozenset[str]:
        return names.nonlocal_names(self.tree)

    @cached_property
    def mutated_names(self) -> frozenset[str]:
        return names.mutated_names(self.tree)

    def nested(self, node: ast.FunctionDef | ast.Lambda) -> Source:
        """The source of a function that is defined within this one."""
        if node not in self._nested:
            inner = self._nested[node] = copy.copy(self)
            for name, member in vars(Source).items():
                if isinstance(member, cached_property):
                    vars(inner).pop(name, None)
            inner.tree = names.as_definition(node) if isinstance(node, ast.Lambda) else node
            inner.name, inner._in_class = inner.tree.name, False
        return self._nested[node]

    def span(self, node: ast.expr | ast.stmt) -> SourceSpan:
        end = node.end_col_offset or 0
        if node.end_lineno != node.lineno:
            end = len(self._lines[node.lineno - 1].rstrip().encode(errors="replace"))
        return SourceSpan(self.file, node.lineno, node.col_offset, end, self.name)


def source_of(function: Callable[..., Any]) -> Source:
    """The function's source. Call it when decorating, to take the text as it was imported."""
    function = inspect.unwrap(function)
    source: Source | None = vars(function).get(_ATTRIBUTE)
    if source is None or source.code is not function.__code__:
        source = vars(function)[_ATTRIBUTE] = Source(function)
    return source


def attach_source(function: Callable[..., Any], source: Source, outer: tuple[Names, ...]) -> None:
    """Makes a function stand for one that is defined within a kernel."""
    source.code = function.__code__
    vars(function).update({_ATTRIBUTE: source, _NAMES_ATTRIBUTE: outer})


def is_closure(callee: object) -> bool:
    """Whether it is a function that was defined within a kernel, with no decorator."""
    names = vars(callee) if type(callee) is FunctionType else {}
    return _NAMES_ATTRIBUTE in names and "__wrapped__" not in names


def names_around(function: Callable[..., Any]) -> tuple[Names, ...]:
    """Where a function's free names are looked up: its closure, its module and the built-ins."""
    attached: tuple[Names, ...] | None = vars(function).get(_NAMES_ATTRIBUTE)
    return attached or (free_variables(function), function.__globals__, vars(builtins))


def free_variables(function: Callable[..., Any]) -> dict[str, object]:
    """What the function's closure holds now."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue  # the enclosing function has not assigned it yet
    return values
