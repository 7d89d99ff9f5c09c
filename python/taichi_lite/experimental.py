"""The older address of `ti.real_func`."""

from taichi_lite._kernels.functions import real_func

__all__ = ["real_func"]
