"""What runs in place of a Python function that a kernel calls, or hands to `map` and its kin."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from taichi_lite._language.variables import is_run_time
from taichi_lite._storage.description import KernelField, KernelStructField
from taichi_lite._tracing.builtin_calls import REPLACEMENTS
from taichi_lite._tracing.source import free_variables, source_of

Inliner = Callable[[Callable[..., Any], tuple[object, ...], dict[str, object]], object]

# By id, those that take a function as their first argument or as `key`.
HIGHER_ORDER = frozenset(map(id, (map, functools.reduce, functools.partial, sorted, min, max)))


def _may_reach_a_field(function: FunctionType, arguments: list[object]) -> bool:
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    return any(
        isinstance(each, (KernelField, KernelStructField)) or hasattr(type(each), "_data_oriented")
        for each in (*arguments, *named, *free_variables(function).values())
    )


def _works_only_in_python(tree: ast.AST) -> bool:
    """A kernel has sets only after `in`, and makes a list of a generator.

    Python must not run an `in`, as it would never find a run-time value in a set.
    """
    kinds = {node.id if type(node) is ast.Name else type(node) for node in ast.walk(tree)}
    return bool(kinds & {ast.Set, ast.SetComp, "next"}) and not kinds & {ast.In, ast.NotIn}


def _needs_inlining(function: FunctionType, arguments: list[object]) -> bool:
    """Python can neither branch on a run-time value nor index a field in a kernel.

    Any other call of a lambda runs in Python, as that of a plain function does.
    """
    takes_run_time_values = is_run_time(arguments)
    if not takes_run_time_values and not _may_reach_a_field(function, arguments):
        return False
    tree = source_of(function).lambda_tree
    if tree is None or _works_only_in_python(tree):
        return False
    return takes_run_time_values or any(type(node) is ast.Subscript for node in ast.walk(tree))


def is_extreme_of_constants(callee: object, args: list[object], kwargs: dict[str, object]) -> bool:
    """Python's `min(1, 1.5)` is an integer, and a kernel's a float."""
    are_numbers = all(isinstance(each, (int, float)) for each in args)
    return (callee is min or callee is max) and are_numbers and not kwargs


def as_called_from_kernel(function: Any, inline: Inliner) -> Any:
    """What a call of it means in a kernel. Whatever is no function comes back as it is."""
    if type(function) is not FunctionType or function.__code__.co_name != "<lambda>":
        return REPLACEMENTS.get(id(function), function)

    def call(*args: object, **kwargs: object) -> object:
        if _needs_inlining(function, [*args, *kwargs.values()]):
            return inline(function, args, kwargs)
        return function(*args, **kwargs)

    return call
