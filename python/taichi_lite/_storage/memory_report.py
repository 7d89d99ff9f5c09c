"""What each node of each layout tree holds, for the memory profiler."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from taichi_lite._storage.snode import SNode
from taichi_lite._storage.tree import NodeRecord, Tree, live_trees


class NodeMemory(NamedTuple):
    depth: int  # 0 for a child of a root
    kind: str
    extents: tuple[int, ...]  # as they were given for the node
    fields: tuple[str, ...]  # that are placed in it, as in "velocity: 3 x f32"
    active_cells: int
    cells: int
    bytes: int  # of those fields and, for a sparse node, of its record of what is active


def _fields_in(tree: Tree, number: int) -> tuple[tuple[str, ...], int]:
    """A description of each, and the bytes that they take in one cell."""
    described: dict[int, str] = {}
    cell_bytes = 0
    for scalar in tree.scalars.members():
        parent = None if scalar.leaf is None else scalar.leaf._parent
        if not isinstance(parent, SNode) or parent._number != number:
            continue
        cell_bytes += max(scalar.dtype.bits // 8, 1)
        if (element := scalar.element()) is not None:
            name = f"{element.name}: " if element.name else ""
            described[id(element)] = name + " x ".join(map(str, (*element.shape, scalar.dtype)))
    return tuple(described.values()), cell_bytes


def _depth_first(tree: Tree, parent: int, depth: int) -> Iterator[tuple[int, NodeRecord]]:
    for node in tree.nodes:
        if node.parent == parent:
            yield depth, node
            yield from _depth_first(tree, node.number, depth + 1)


def node_memory() -> Iterator[NodeMemory]:
    """Of the trees that have memory, with each node before its children."""
    for tree in live_trees():
        if tree.allocated() is None:
            continue
        sparse = tree.allocated_sparse()
        usage = [] if sparse is None else sparse.usage()
        for depth, node in _depth_first(tree, 0, 0):
            fields, cell_bytes = _fields_in(tree, node.number)
            cells = math.prod(tree.layout.extents(node.number))
            active, size = cells, cells * cell_bytes
            if sparse is not None and tree.layout.is_sparse(node.number):
                active, size = usage[sparse.node_of(node.number)]
            yield NodeMemory(depth, node.kind, node.extents, fields, active, cells, size)
