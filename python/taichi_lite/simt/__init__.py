"""Cooperation between the iterations of a parallel loop, as between the threads of a GPU."""

from taichi_lite.simt import block, grid, subgroup, warp

__all__ = ["block", "grid", "subgroup", "warp"]
