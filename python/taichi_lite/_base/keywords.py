"""Lets a parameter have a second name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def also_named(name: str, alias: str) -> Callable[[_Function], _Function]:
    """The function then takes its parameter `name` as `alias=...` too."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            if alias in kwargs and name not in kwargs:
                kwargs[name] = kwargs.pop(alias)
            return function(*args, **kwargs)

        return cast("_Function", call)

    return decorate
