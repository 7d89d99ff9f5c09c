"""Python functions whose gradient is written by hand, or left out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.pickling import Reduced, found_at
from taichi_lite._kernels.bound_kernel import BoundKernel

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Custom:
    """A `Tape` records a call of it as one step, and not the kernels that it calls."""

    __name__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], *, is_constant: bool) -> None:
        if not callable(function):
            raise TypeError(f"the decorator goes on a function or a kernel, not on {function!r}")
        self.__name__ = repr(function)
        functools.update_wrapper(self, function)
        self._is_constant = is_constant
        self._backward: Callable[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        recorder = _core.interceptor()
        if recorder is None:
            return self.__wrapped__(*args, **kwargs)
        return recorder.run_custom(self, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __reduce__(self) -> str | Reduced:
        """Stored pickles hold the name `_backward`, so that must stay."""
        # Used as a decorator, it has taken the name by which its function would be found.
        name: str = vars(self).get("__qualname__", "")
        if found_at(self.__module__, name) is self:
            return name
        decorator = no_grad if self._is_constant else grad_replaced
        return decorator, (self.__wrapped__,), {"_backward": self._backward}

    def grad(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_constant:
            return None
        if self._backward is None:
            raise TaichiRuntimeError(
                f"{self.__name__}() has no gradient yet; decorate one with "
                f"@ti.ad.grad_for({self.__name__})"
            )
        return self._backward(*args, **kwargs)


def grad_replaced(func: Callable[..., Any]) -> Any:
    """Decorates a function whose gradient you write yourself, with `ti.ad.grad_for`.

    A tape records a call of it as one step, and not the kernels that it calls.
    """
    return Custom(func, is_constant=False)


def no_grad(func: Callable[..., Any]) -> Any:
    """Hides the function from differentiation: what it computes is a constant."""
    return Custom(func, is_constant=True)


def grad_for(primal: Any) -> Callable[[_Function], _Function]:
    """Decorates the hand-written gradient of `primal`, a function with `@ti.ad.grad_replaced`.

    The backward pass calls it with the arguments that `primal` was called with. It must add to the
    `.grad` of the inputs, from the `.grad` of the outputs.
    """
    if not isinstance(primal, Custom) or primal._is_constant:
        raise TaichiRuntimeError(
            f"grad_for() needs a function decorated with ti.ad.grad_replaced, not {primal!r}"
        )

    def register(backward: _Function) -> _Function:
        if primal._backward is not None:
            raise TaichiRuntimeError(f"{primal.__name__}() has a gradient already")
        primal._backward = backward
        return backward

    return register
