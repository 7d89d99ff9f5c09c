"""Kernels with argument packs that hold arrays.

Each member of such a pack is a parameter of its own, with a name like "pack.member". A call is
taken apart on its way in, so that launches, tapes and saved modules see only ordinary arguments.
A pack of values alone is passed as a struct is.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeTypeError, TaichiSyntaxError
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.parameters import Parameter
from taichi_lite._values.struct import Struct

# A parameter's full name or, for a pack, the outline of each of its members.
_Outline = dict[str, Any]


class Packs:
    """Where one kernel has packs among the parameters that its callers see."""

    def __init__(
        self, parameters: Sequence[Parameter], function: Callable[..., Any] | None
    ) -> None:
        """`function` has the default values."""
        self._kernel_name = parameters[0].kernel_name
        self._outline: _Outline = {}
        for parameter in parameters:
            *packs, last = parameter.name.split(".")
            outline = self._outline
            for pack in packs:
                outline = outline.setdefault(pack, {})
            outline[last] = parameter.name
        declared = inspect.signature(function).parameters.values() if function else ()
        self._defaults = [
            (position, each.name, each.default)
            for position, each in enumerate(declared)
            if each.default is not each.empty and type(self._outline[each.name]) is dict
        ]

    @staticmethod
    def among(parameters: Sequence[Parameter], function: Callable[..., Any] | None) -> Packs | None:
        has_packs = any("." in parameter.name for parameter in parameters)
        return Packs(parameters, function) if has_packs else None

    def _add(self, found: dict[str, Any], name: str, outline: _Outline | str, value: Any) -> None:
        if isinstance(outline, str):
            found[outline] = value
            return
        is_struct = issubclass(type(value), Struct)
        members = object.__getattribute__(value, "_members") if is_struct else value
        if not isinstance(members, dict) or members.keys() != outline.keys():
            given = f"one of {', '.join(members)}" if is_struct else type(value).__name__
            raise TaichiRuntimeTypeError(
                f"argument '{name}' of {self._kernel_name}() must be an argument pack of "
                f"{', '.join(outline)}, got {given}"
            )
        for member, inner in outline.items():
            if type(inner) is str:
                found[inner] = members[member]
            else:
                self._add(found, f"{name}.{member}", inner, members[member])

    def by_name(self, given: Mapping[str, object]) -> dict[str, Any]:
        """The same arguments, with the members of packs in place of those."""
        found: dict[str, Any] = {}
        for name, value in given.items():
            self._add(found, name, self._outline.get(name, name), value)
        return found

    def flatten(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of a call, as the launcher takes them."""
        if len(args) > (count := len(self._outline)):
            noun = "argument" if count == 1 else "arguments"
            raise TaichiSyntaxError(
                f"{self._kernel_name}() takes {count} {noun} but got {len(args)}"
            )
        found: dict[str, Any] = {}
        for (name, outline), value in zip(self._outline.items(), args, strict=False):
            self._add(found, name, outline, value)
        if len(args) == count and not kwargs:
            return tuple(found.values()), {}
        defaults = {name: value for k, name, value in self._defaults if k >= len(args)}
        return tuple(found.values()), self.by_name({**defaults, **kwargs})


class PackedFunction:
    """What `@ti.kernel` gives for a kernel that takes an argument pack with arrays in it."""

    __qualname__: str

    def __init__(self, flat: _core.KernelFunction, packs: Packs) -> None:
        self._flat, self._packs, self._kernel = flat, packs, flat._kernel

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        args, kwargs = self._packs.flatten(args, kwargs)
        return self._flat(*args, **kwargs)

    @property
    def grad(self) -> Any:
        """The kernel's gradient. Call it after the kernel, with the same arguments."""
        return self._kernel.gradient()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return repr(self._flat)


# The classes of what users call.
KERNEL_FUNCTIONS = (_core.KernelFunction, PackedFunction)


def function_of(kernel: Any) -> _core.KernelFunction | PackedFunction:
    """What users call for a `Kernel`."""
    flat = _core.KernelFunction(kernel)
    return flat if kernel.packs is None else PackedFunction(flat, kernel.packs)
