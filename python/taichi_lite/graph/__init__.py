"""Compute graphs: lists of kernel launches that are checked, run and saved as one."""

from taichi_lite.graph._arguments import Arg, ArgKind
from taichi_lite.graph._builder import GraphBuilder, Sequential
from taichi_lite.graph._graph import Graph

__all__ = ["Arg", "ArgKind", "Graph", "GraphBuilder", "Sequential"]
