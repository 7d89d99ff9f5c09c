"""Finds the expression of the source that an instruction of Python's bytecode belongs to."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from taichi_lite.ad._definitions import Source, end_of, start_of

# By the start of an instruction's name. The first that fits counts.
_KINDS = {
    "BINARY_SUBSCR": "item",
    "STORE_SUBSCR": "stored item",
    "LOAD_ATTR": "attribute",
    "STORE_ATTR": "stored attribute",
    "CALL": "call",
    "BINARY_": "operator",
    "INPLACE_": "operator",
    "UNPACK_": "unpacking",
}
_Operation = tuple[str, int | None, ast.expr]  # its kind, its line and its expression


@functools.lru_cache(4096)
def expressions_at(source: Source, code: types.CodeType, offset: int) -> list[ast.expr]:
    """One, unless the instruction has no columns and its line leaves a doubt."""
    positions: Iterable[Any] = getattr(code, "co_positions", tuple)()
    line, end_line, column, end_column = next(
        itertools.islice(positions, offset // 2, None), (None,) * 4
    )
    if line is None or column is None:
        return _by_counting(source, code, offset)
    # The instruction of a method's call starts at the method's name, if that has its own line.
    around = [
        node
        for node in source.by_last_line[end_line]
        if end_of(node)[1] == end_column and start_of(node) <= (line, column)
    ]
    if not around:
        return []
    found = max(around, key=start_of)
    return [found.target if isinstance(found, ast.AugAssign) else found]


def _by_counting(source: Source, code: types.CodeType, offset: int) -> list[ast.expr]:
    """Python 3.10 keeps only lines. There, a line's third call is its third call instruction."""
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    ranges = [range(start, end) for start, end, each in code.co_lines() if each == line]
    kinds: list[str | None] = []
    own = 0
    for instruction in dis.get_instructions(code):
        if any(instruction.offset in each for each in ranges):
            name = instruction.opname
            if instruction.offset <= offset:
                own = len(kinds) + (name == "PRECALL")
            kinds.append(next((_KINDS[k] for k in _KINDS if name.startswith(k)), None))
    bodies = [node for node in source.scopes if _is_body_of(node, code)]
    on_line = [each for body in bodies for each in _body_operations(body) if each[1] == line]
    alike = [node for kind, _, node in on_line if kind == kinds[own]]
    if alike and len(alike) == kinds.count(kinds[own]):
        return [alike[kinds[:own].count(kinds[own])]]
    return alike or [node for _, _, node in on_line]


def _is_body_of(node: ast.AST, code: types.CodeType) -> bool:
    if isinstance(node, ast.Module):
        return code.co_name == "<module>"
    if isinstance(node, ast.FunctionDef):
        return code.co_name == node.name and code.co_firstlineno <= node.lineno
    name = "<genexpr>" if isinstance(node, ast.GeneratorExp) else f"<{type(node).__name__.lower()}>"
    return code.co_name == name and code.co_firstlineno == start_of(node)[0]


def _body_operations(body: ast.AST) -> Iterator[_Operation]:
    parts = list(ast.iter_child_nodes(body))
    if generators := getattr(body, "generators", None):
        first, *others = generators
        parts = [first.target, *first.ifs, *others, *parts[: -len(generators)]]
    for part in parts:
        yield from _operations(part)


def _operations(node: ast.AST) -> Iterator[_Operation]:
    """Those that run in the same frame, in the order of their instructions."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.FunctionDef() | ast.Lambda():
            children = []
        case ast.Assign(targets, value):
            children = [value, *targets]
        case ast.AugAssign(target, _, value):
            stores = list(_operations(target))
            yield from ((kind.removeprefix("stored "), *rest) for kind, *rest in stores)  # type: ignore[misc]
            yield from _operations(value)
            yield "operator", node.lineno, target
            yield from stores[-1:]
            return
        case ast.Call(ast.Attribute(receiver), _, []):
            children[0] = receiver  # a method has an instruction of its own
        case ast.Tuple(_, ast.Store()):
            yield "unpacking", node.lineno, node
    if generators := getattr(node, "generators", None):
        children = [generators[0].iter]
    for child in children:
        yield from _operations(child)
    stored = "stored " if isinstance(getattr(node, "ctx", None), ast.Store) else ""
    match node:
        case ast.Subscript():
            yield f"{stored}item", node.lineno, node
        case ast.Attribute():
            yield f"{stored}attribute", node.end_lineno, node
        case ast.Call(ast.Attribute() as method, _, []):
            yield "call", method.end_lineno, node
        case ast.Call() | ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            yield "call", node.lineno, node
        case ast.BinOp():
            yield "operator", node.lineno, node
