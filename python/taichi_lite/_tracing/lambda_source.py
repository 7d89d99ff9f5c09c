"""Finds the syntax tree of a lambda, which may share its line with others."""

from __future__ import annotations

import ast
import copy
import dis
import functools
from types import CodeType

from taichi_lite._tracing.names import as_definition, mangle

# Whether a call takes the short way for methods depends on the imports of the whole module.
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP")


def _is_qualified_name(constant: object) -> bool:
    """Python 3.10 loads that of each inner function, and it depends on where the lambda stands."""
    return isinstance(constant, str) and "<lambda>.<locals>." in constant


def _meaning(code: CodeType) -> list[object]:
    """Equal for two compilations of one lambda."""
    steps: list[object] = [code.co_varnames, code.co_argcount]
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            steps.append(_meaning(step.argval))
        elif isinstance(step.argval, frozenset):  # a .pyc file may give another order
            steps.append(sorted(map(repr, step.argval)))
        elif step.opname not in _INCIDENTAL and not _is_qualified_name(step.argval):
            argument = None if step.opcode in dis.hasjrel + dis.hasjabs else repr(step.argval)
            steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return steps


def _compiled(node: ast.Lambda, free_names: tuple[str, ...]) -> CodeType:
    """Nothing runs. The lambda around it makes the same names free as in the original."""
    outer = ast.parse(f"lambda {', '.join(free_names)}: 0", mode="eval")
    vars(outer.body)["body"] = node
    code = compile(outer, "<lambda>", "eval", dont_inherit=True)
    for _ in range(2):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    return code


@functools.lru_cache(maxsize=16)
def _lambdas_in(text: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]
    except SyntaxError:
        return []


def find_lambda(code: CodeType, text: str, class_name: str) -> ast.FunctionDef | None:
    """Compares bytecode, so it finds nothing in a file that has been edited since its import."""
    for node in _lambdas_in(text):
        if node.lineno == code.co_firstlineno:
            candidate = copy.deepcopy(node)
            mangle(candidate, class_name)
            if _meaning(_compiled(candidate, code.co_freevars)) == _meaning(code):
                return as_definition(candidate)
    return None
