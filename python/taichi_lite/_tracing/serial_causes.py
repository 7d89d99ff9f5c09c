"""Finds what, in the code around a loop, keeps it from being parallel."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from taichi_lite._language.locations import SerialLoopSite, Site
from taichi_lite._tracing.source import is_static_call, returns_early

_BRANCHES: dict[type[ast.AST], str] = {
    ast.If: "the `if`",
    ast.Match: "the `match`",
    ast.IfExp: "the conditional expression",
    ast.BoolOp: "the `and` or `or`",
}


def _path_to(node: ast.AST, top: ast.AST) -> list[ast.AST]:
    """From `top` down to the node. It is empty if the node lies elsewhere."""
    if top is node:
        return [top]
    for child in ast.iter_child_nodes(top):
        if path := _path_to(node, child):
            return [top, *path]
    return []


def _header(node: ast.AST) -> ast.expr | None:
    """The part of a loop or a branch that runs before it, and whatever it decides."""
    if isinstance(node, ast.BoolOp):
        return node.values[0]
    return getattr(node, "iter", None) or getattr(node, "test", getattr(node, "subject", None))


def _causes(site: Site, loop: Site, is_kernel: bool) -> Iterator[str]:
    """Those within the function that holds the site, the outermost first."""

    def place(node: ast.AST) -> str:
        line = f"line {getattr(node, 'lineno', 0)}"
        return line if site.span.file == loop.span.file else f"{line} of {site.span.file}"

    path = _path_to(site.node, site.source.tree)
    for outer, inner in itertools.pairwise(path):
        header = _header(outer)
        is_decided = header is not None and inner is not header and not is_static_call(header)
        if isinstance(outer, ast.While) or (isinstance(outer, ast.For) and is_decided):
            yield f"it is nested in the loop at {place(outer)}; only outermost loops are parallel"
        elif type(outer) in _BRANCHES and is_decided:
            yield (
                f"it stands under {_BRANCHES[type(outer)]} at {place(outer)}; move the test into "
                "the loop, or put it in ti.static(...) if it is known at compile time"
            )
        for block in (getattr(outer, "body", None), getattr(outer, "orelse", None)):
            # A kernel's own returns leave the loops after them parallel.
            if isinstance(block, list) and inner in block and not is_kernel:
                for earlier in block[: block.index(inner)]:
                    if returns_early([earlier]):
                        yield f"it is skipped if the statement at {place(earlier)} returns"


def why_serial(loop: SerialLoopSite) -> str:
    if loop.reason:
        return loop.reason
    sites = enumerate((*loop.callers, loop.site))
    causes = (cause for depth, site in sites for cause in _causes(site, loop.site, depth == 0))
    return next(causes, "it is part of a @ti.real_func, whose loops are all serial")
