"""Python's rules for names, as they apply to a syntax tree."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
# The attribute of each kind of node that holds a name which Python mangles.
_NAMED: dict[type[ast.AST], str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.FunctionDef: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
}


def class_around(qualified_name: str) -> str:
    """The innermost class whose body holds a function, however deeply. It is empty if none does."""
    pairs = itertools.pairwise(qualified_name.split("."))
    classes = [part for part, inner in pairs if "<" not in part and inner != "<locals>"]
    return classes[-1] if classes else ""


def mangle(tree: ast.AST, class_name: str) -> None:
    """Turns `__x` into `_Class__x`. Each node keeps its own spelling as `written`."""
    prefix = class_name.lstrip("_")
    if not prefix:
        return

    def mangled(name: str) -> str:
        return f"_{prefix}{name}" if name.startswith("__") and not name.endswith("__") else name

    for node in ast.walk(tree):
        if isinstance(node, ast.Nonlocal):
            node.names = list(map(mangled, node.names))
        elif (field := _NAMED.get(type(node))) and (name := getattr(node, field)):
            vars(node).update({field: mangled(name), "written": name})


def own_nodes(top: ast.AST) -> Iterator[ast.AST]:
    """All below a node, but for the insides of functions and the variables of comprehensions."""
    for node in ast.iter_child_nodes(top):
        if not (isinstance(top, ast.comprehension) and node is top.target):
            yield node
            if not isinstance(node, _FUNCTIONS):
                yield from own_nodes(node)


def assigned_names(top: ast.AST) -> frozenset[str]:
    """The names that a function, or a part of one, binds as its own. Parameters do not count."""
    assigned: set[str | None] = set()
    borrowed: set[str] = set()
    for node in own_nodes(top):
        if isinstance(node, ast.Nonlocal):
            borrowed.update(node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            assigned.add(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.MatchAs, ast.MatchStar, ast.MatchMapping)):
            assigned.add(getattr(node, _NAMED[type(node)]))
    return frozenset(name for name in assigned - borrowed if name)


def nonlocal_names(top: ast.AST) -> frozenset[str]:
    """The names that a function, or one within it, declares `nonlocal`."""
    found = (node.names for node in ast.walk(top) if isinstance(node, ast.Nonlocal))
    return frozenset().union(*found)


def _whole_names(part: ast.AST) -> Iterator[str]:
    """The `v` of `v[0].x`, and the `v` and `w` of `[v, w]`."""
    if isinstance(part, ast.Name):
        yield part.id
    elif isinstance(part, (ast.Subscript, ast.Attribute, ast.keyword, ast.Starred)):
        yield from _whole_names(part.value)
    elif isinstance(part, (ast.List, ast.Tuple, ast.Dict)):
        for entry in ast.iter_child_nodes(part):
            yield from _whole_names(entry)


def mutated_names(top: ast.AST) -> frozenset[str]:
    """Those whose entries or members a function may change, itself or through a call."""
    parts: list[ast.AST] = []
    for node in ast.walk(top):
        if isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store):
            parts.append(node)
        elif isinstance(node, ast.Call):
            parts += (node.func, *node.args, *node.keywords)
    return frozenset(name for part in parts for name in _whole_names(part))


def as_definition(node: ast.Lambda) -> ast.FunctionDef:
    """The `def` that means the same."""
    definition = ast.parse("def _(): return").body[0]
    vars(definition).update(
        name="<lambda>", args=node.args, body=[ast.copy_location(ast.Return(node.body), node.body)]
    )
    return ast.copy_location(definition, node)  # type: ignore[return-value]
