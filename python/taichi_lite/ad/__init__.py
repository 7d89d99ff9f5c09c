"""Automatic differentiation of kernels, in reverse and forward mode."""

from taichi_lite.ad._clearing import clear_all_gradients
from taichi_lite.ad._custom import grad_for, grad_replaced, no_grad
from taichi_lite.ad._forward import FwdMode
from taichi_lite.ad._tape import Tape
from taichi_lite.ad._torch_function import torch_function

__all__ = [
    "FwdMode",
    "Tape",
    "clear_all_gradients",
    "grad_for",
    "grad_replaced",
    "no_grad",
    "torch_function",
]
