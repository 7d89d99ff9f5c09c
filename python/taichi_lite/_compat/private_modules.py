"""Makes a module of each address in the table of `private_addresses.py`."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from taichi_lite._compat.private_addresses import ADDRESSES, Contents

_made_up: set[str] = set()


def _module(address: str) -> ModuleType:
    return sys.modules[f"taichi_lite.{address}".rstrip(".")]


def _public_names(module: ModuleType) -> list[str]:
    return getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])


def is_made_up(address: str) -> bool:
    """Whether the module comes from the table alone, and from no file."""
    return address in _made_up


def explain_absence(address: str) -> str:
    """The message for a private name or module that the table lacks."""
    name = address.rpartition(".")[2]
    packages = ("", "types", "math", "ad", "tools", "linalg", "profiler", "algorithms", "ui")
    homes = [each for each in packages if name in _public_names(_module(each))]
    if homes:
        remedy = ".".join(filter(None, ["ti", homes[0], name]))
    else:
        remedy = "the public names, such as ti.cfg for the options and ti.inspect for compiled code"
    return f"taichi.{address} is private to Taichi, and taichi_lite does not have it; use {remedy}"


def _refuse(address: str, name: str) -> NoReturn:
    raise AttributeError(explain_absence(f"{address}.{name}"))


def _members(contents: Contents) -> dict[str, object]:
    source = _module(contents.source)
    names = _public_names(source) if contents.public == "*" else contents.public.split()
    return {name: getattr(source, name) for name in names} | (contents.own or {})


def register() -> None:
    """Call it once the root has all its names. `ti.lang.impl` then needs no import."""
    for address, contents in ADDRESSES.items():
        name = f"taichi_lite.{address}"
        members = _members(contents)
        # `_kernels` is a package of our own too, and stored pickles name `_snode`.
        module = sys.modules.setdefault(name, ModuleType(name))
        if "__file__" not in vars(module):
            _made_up.add(address)
            members |= {
                "__all__": list(members),
                "__getattr__": functools.partial(_refuse, address),
                "__path__": [],
                "__spec__": ModuleSpec(name, None, is_package=True),
            }
        vars(module).update(members)
        parent, _, child = address.rpartition(".")
        # `ti.lang.field` is the module, as in Taichi, and not the function of that name.
        setattr(_module(parent), child, module)
        vars(_module(parent)).setdefault("__path__", [])  # only a package can be imported from
