"""Statistics of each group. Each is one fused op, and so is its gradient."""

from taichi_lite.torch_scatter.composite.logsumexp import scatter_logsumexp
from taichi_lite.torch_scatter.composite.softmax import scatter_log_softmax, scatter_softmax
from taichi_lite.torch_scatter.composite.std import scatter_std

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]
