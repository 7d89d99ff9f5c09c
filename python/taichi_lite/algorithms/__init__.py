"""Stable sorts and prefix sums of fields and arrays, at once or as the steps of a graph."""

from taichi_lite.algorithms._sorts import argsort, parallel_sort
from taichi_lite.algorithms._sums import PrefixSumExecutor, prefix_sum

__all__ = ["PrefixSumExecutor", "argsort", "parallel_sort", "prefix_sum"]
