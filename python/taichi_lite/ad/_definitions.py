"""Indexes a Python file: its scopes, and what each name and attribute is assigned."""

from __future__ import annotations

import ast
import dataclasses
import linecache
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

Point = tuple[int, int]  # a line and a column

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_ADDING_METHODS = frozenset(
    ("add", "append", "appendleft", "extend", "fill", "insert", "put", "setdefault", "update")
)
_DEEPEST_ALIAS = 4
_NOWHERE = (0, 0)
_ANY_INDEX = ast.Constant(None)


def start_of(node: Any) -> Point:
    return node.lineno, node.col_offset


def end_of(node: Any) -> Point:
    return node.end_lineno, node.end_col_offset


def called_name(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", getattr(call.func, "id", None))


def constant_key(node: ast.Subscript) -> int | str | None:
    value = node.slice.value if isinstance(node.slice, ast.Constant) else None
    return value if isinstance(value, (int, str)) else None


@dataclasses.dataclass(eq=False)
class Scope:
    """A module, a function, or a comprehension, which runs as a part of its function."""

    source: Source
    node: ast.AST
    parent: Scope | None
    names: set[str] = dataclasses.field(default_factory=set)
    outer_names: set[str] = dataclasses.field(default_factory=set)
    imports: dict[str, str] = dataclasses.field(default_factory=dict)
    functions: dict[str, Scope] = dataclasses.field(default_factory=dict)
    results: list[ast.expr] = dataclasses.field(default_factory=list)
    loops: list[tuple[Point, Point]] = dataclasses.field(default_factory=list)
    class_name: str | None = None  # of a method that is given its object or class

    @property
    def function(self) -> Scope:
        return (
            self
            if self.parent is None or isinstance(self.node, _FUNCTIONS)
            else self.parent.function
        )

    @property
    def parameters(self) -> list[str]:
        """Those that may be given by position come first."""
        if not isinstance(self.node, _FUNCTIONS):
            return []
        given = self.node.args
        declared = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        return [each.arg for each in declared if each is not None]

    def is_decorated(self, name: str) -> bool:
        decorators = getattr(self.node, "decorator_list", ())
        return any(name in ast.unparse(each) for each in decorators)

    def owner(self, name: str) -> Scope:
        if self.parent is None or (name in self.names and name not in self.outer_names):
            return self
        return self.parent.owner(name)


class Given(NamedTuple):
    """The expressions that a function is called with."""

    positional: Sequence[ast.expr]
    keywords: Sequence[ast.keyword] = ()
    receiver: ast.expr | None = None
    is_in_order: bool = True

    @staticmethod
    def of(call: ast.Call) -> Given:
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
        is_in_order = not any(isinstance(each, ast.Starred) for each in call.args)
        return Given(call.args, call.keywords, receiver, is_in_order)

    def to(self, function: Scope, name: str) -> Sequence[ast.expr]:
        """Those that this parameter may be."""
        declared: Any = getattr(function.node, "args", None)
        names = function.parameters
        if function.class_name and self.receiver is not None and name == names.pop(0):
            return [self.receiver]
        if declared.kwarg and name == declared.kwarg.arg:
            return [each.value for each in self.keywords]
        by_name = [each.value for each in self.keywords if each.arg in (name, None)]
        if not self.is_in_order:
            return [*self.positional, *by_name]
        rest = self.positional[names.index(name) :]
        return rest if declared.vararg and name == declared.vararg.arg else [*rest[:1], *by_name]


class Definition(NamedTuple):
    """An assignment to a name or an attribute, or to a part of what it holds."""

    target: ast.expr
    value: ast.expr
    scope: Scope
    start: Point
    # Up to here, it hides those before it. One that changes only a part hides nothing.
    end: Point
    key: int | str | None = None

    @property
    def is_partial(self) -> bool:
        return self.end == _NOWHERE

    @property
    def is_by_kernel(self) -> bool:
        """It takes place only if the call turns out to be one of a kernel that writes there."""
        return self.target is self.value


class Source:
    """One file."""

    def __init__(self, file: str, tree: ast.Module) -> None:
        self.file = file
        self.scopes: dict[ast.AST, Scope] = {}
        self.attributes: dict[str, list[Definition]] = defaultdict(list)
        self.calls: dict[str | None, list[ast.Call]] = defaultdict(list)
        self.functions: dict[tuple[str, int], Scope] = {}
        self.methods: dict[str, list[Scope]] = defaultdict(list)
        self._class_names: dict[ast.AST, str] = {}
        self.stored: dict[ast.AST, ast.expr] = {}  # the value that each target is assigned
        self.unpacked: dict[ast.AST, ast.expr] = {}  # the same, for a tuple of targets
        # For each argument of a call, a node that stands for what a kernel may write into it.
        self.written: dict[ast.AST, ast.expr] = {}
        self.by_last_line: dict[int | None, list[ast.expr | ast.AugAssign]] = defaultdict(list)
        self._named: list[tuple[str, Scope, Definition]] = []
        self._visit(tree, Scope(self, tree, None), _NOWHERE)
        self._names: dict[tuple[Scope, str], list[Definition]] = defaultdict(list)
        for _ in range(_DEEPEST_ALIAS):
            named, self._named = dict.fromkeys(self._named), []
            for name, owner, definition in named:
                self._names[owner.owner(name), name].append(definition)
            for name, owner, definition in named:
                if definition.is_partial:
                    self._change_aliases(name, owner.owner(name), definition)

    def _change_aliases(self, name: str, owner: Scope, change: Definition) -> None:
        """After `b = a` or `f(a)`, what changes a part of `b` or of the parameter changes `a`."""
        aliases = [each.value for each in self._names[owner, name] if not each.is_partial]
        if name in owner.parameters:
            aliases += [
                each for call in self.calls_of(owner) for each in Given.of(call).to(owner, name)
            ]
        for alias in aliases:
            self._define(alias, change)

    def calls_of(self, function: Scope) -> Sequence[ast.Call]:
        """Those in this file that name it."""
        name = getattr(function.node, "name", "")
        return self.calls.get(function.class_name if name == "__init__" else name, ())

    def _visit(self, root: ast.AST, scope: Scope, block_end: Point) -> None:
        pending = [(root, scope, block_end)]
        while pending:
            node, scope, block_end = pending.pop()
            if isinstance(node, _FUNCTIONS) or hasattr(node, "generators"):
                scope = self._enter(node, scope)
            self.scopes[node] = scope
            self._index(node, scope, block_end)
            for _, field in ast.iter_fields(node):
                children = field if isinstance(field, list) else [field]
                is_block = children and isinstance(children[-1], ast.stmt)
                end = end_of(children[-1]) if is_block else block_end
                pending += [(each, scope, end) for each in children if isinstance(each, ast.AST)]

    def _enter(self, node: Any, outer: Scope) -> Scope:
        scope = Scope(self, node, outer)
        scope.names.update(scope.parameters)
        if isinstance(node, ast.Lambda):
            scope.results.append(node.body)
            self.functions["<lambda>", node.lineno] = scope
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            first = min(each.lineno for each in (node, *node.decorator_list))
            self.functions[node.name, first] = scope
            if node not in self._class_names:
                outer.functions[node.name] = scope
                return scope
            self.methods[node.name].append(scope)
            if not scope.is_decorated("staticmethod"):
                scope.class_name = self._class_names[node]
        else:
            for generator in node.generators:
                self._assign_each(
                    generator.target, generator.iter, scope, start_of(node), end_of(node)
                )
        return scope

    def _index(self, node: ast.AST, scope: Scope, block_end: Point) -> None:
        if isinstance(node, (ast.expr, ast.AugAssign)):
            self.by_last_line[node.end_lineno].append(node)
        if isinstance(node, (ast.For, ast.While)):
            scope.loops.append((start_of(node), end_of(node)))
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value, scope, end_of(node), block_end)
            case ast.AnnAssign(target, _, value) if value is not None:
                self._assign(target, value, scope, end_of(node), block_end)
            case ast.AugAssign(target, operation, value):
                self._assign(
                    target, ast.BinOp(target, operation, value), scope, end_of(node), block_end
                )
            case ast.NamedExpr(target, value):
                self._assign(target, value, scope.function, end_of(node), end_of(node))
            case ast.For(target, iterated, body):
                self._assign_each(target, iterated, scope, end_of(iterated), end_of(body[-1]))
            case ast.Call(function, positional, keywords):
                self.calls[called_name(node)].append(node)
                given = ast.Tuple([*positional, *(each.value for each in keywords)], ast.Load())
                for argument in given.elts:
                    content = self.written[argument] = ast.Constant(None)
                    self._define(
                        argument, Definition(content, content, scope, end_of(node), _NOWHERE)
                    )
                if isinstance(function, ast.Attribute) and function.attr in _ADDING_METHODS:
                    self._define(
                        function.value, Definition(node, given, scope, end_of(node), _NOWHERE)
                    )
                if called_name(node) == "setattr" and len(positional) == 3:
                    name = str(getattr(positional[1], "value", ""))
                    self.attributes[name].append(
                        Definition(node, positional[2], scope, end_of(node), block_end)
                    )
                outputs = [each.value for each in keywords if each.arg == "out"]
                for output in outputs or positional[: called_name(node) == "copyto"]:
                    self._define(output, Definition(node, given, scope, end_of(node), _NOWHERE))
            case ast.Return(value) | ast.Yield(value) | ast.YieldFrom(value) if value is not None:
                is_return = isinstance(node, (ast.Return, ast.YieldFrom))
                scope.function.results.append(value if is_return else ast.Set([value]))
            case ast.With(items, body):
                for item in items:
                    if item.optional_vars is not None:
                        place = scope, end_of(item.optional_vars), end_of(body[-1])
                        self._assign(item.optional_vars, item.context_expr, *place)
            case ast.ClassDef(name):
                self._class_names |= dict.fromkeys(node.body, name)
            case ast.Global(names) | ast.Nonlocal(names):
                scope.outer_names.update(names)
            case ast.Import(aliases):
                scope.imports |= {each.asname or each.name: each.name for each in aliases}
            case ast.ImportFrom(module, aliases):
                scope.imports |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}

    def _assign_each(self, target: ast.expr, items: ast.expr, *place: Any) -> None:
        """Assigns the items one after another, as a loop does."""
        if isinstance(target, ast.Tuple) and isinstance(items, ast.Call):
            parts = {"zip": items.args, "enumerate": [_ANY_INDEX, *items.args[:1]]}
            if len(columns := parts.get(called_name(items) or "", ())) == len(target.elts):
                for part, column in zip(target.elts, columns, strict=True):
                    self._assign_each(part, column, *place)
                return
        self._assign(target, ast.Subscript(items, _ANY_INDEX, ast.Load()), *place)

    def _assign(
        self, target: ast.expr, value: ast.expr, scope: Scope, start: Point, end: Point
    ) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            self.unpacked[target] = value
            has_star = any(isinstance(each, ast.Starred) for each in target.elts)
            for position, part in enumerate(target.elts):
                index = _ANY_INDEX if has_star else ast.Constant(position)
                self._assign(part, ast.Subscript(value, index, ast.Load()), scope, start, end)
        elif isinstance(target, ast.Starred):
            self._assign(target.value, value, scope, start, end)
        else:
            self.stored[target] = value
            if isinstance(target, ast.Name):
                scope.names.add(target.id)
            self._define(target, Definition(target, value, scope, start, end))

    def _define(self, place: ast.expr, definition: Definition) -> None:
        if isinstance(place, ast.Name):
            self._named.append((place.id, self.scopes.get(place, definition.scope), definition))
        elif isinstance(place, ast.Subscript):
            self._define(place.value, definition._replace(end=_NOWHERE, key=constant_key(place)))
        elif isinstance(place, ast.Attribute):
            self.attributes[place.attr].append(definition)
            if set(place.attr) <= set("xyzw") and getattr(place.value, "id", None) != "self":
                self._define(place.value, definition._replace(end=_NOWHERE, key=None))

    def reaching(self, use: ast.Name) -> tuple[Sequence[Definition], bool]:
        """The definitions that a name may have its value from, and whether it may still be as the
        caller gave it."""
        scope = self.scopes[use]
        owner = scope.owner(use.id)
        definitions = self._names.get((owner, use.id), ())
        is_parameter = use.id in owner.parameters
        if owner is not scope.function:
            return definitions, is_parameter
        here = start_of(use)
        own = [each for each in definitions if each.scope.function is owner]
        first = max((each.start for each in own if each.start <= here < each.end), default=_NOWHERE)
        last = max(
            (end for start, end in owner.loops if first <= start <= here < end), default=here
        )
        found = [
            d for d in definitions if d.scope.function is not owner or first <= d.start <= last
        ]
        return found, is_parameter and first == _NOWHERE


_sources: dict[str, tuple[list[str], Source | None]] = {}


def source_of(file: str) -> Source | None:
    """None if Python has no text for the file, or that is not Python."""
    lines = linecache.getlines(file)
    if file not in _sources or _sources[file][0] is not lines:
        try:
            source = Source(file, ast.parse("".join(lines))) if lines else None
        except (SyntaxError, ValueError):
            source = None
        _sources[file] = lines, source
    return _sources[file][1]
