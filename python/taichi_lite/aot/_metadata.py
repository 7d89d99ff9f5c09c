"""What Python adds to a saved kernel's signature: structs, tuples, textures, packs and defaults.

It is part of the saved format, and docs/aot.md describes it.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_lite._base import _core, dtypes
from taichi_lite._kernels.parameters import Parameter
from taichi_lite._language.contract import TracedKernel
from taichi_lite._values.annotations import NdarrayType, is_template
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import Struct, StructType, members_of
from taichi_lite._values.texture_types import Format, RWTextureType, TextureType


class Interface(NamedTuple):
    parameters: list[Parameter]
    first_parameters: list[int]  # the number in the signature where each of those starts
    result_types: tuple[Any, ...]
    returns_tuple: bool
    has_packs: bool


def _members(value_type: Any) -> list[Any] | None:
    """The names in a struct type, nested as it is. The signature has the types."""
    if not isinstance(value_type, StructType):
        return None
    return [[name, _members(member)] for name, member in value_type.members.items()]


def _plain(value: Any) -> Any:
    if isinstance(value, Matrix):
        return value.to_list()
    if isinstance(value, Struct):
        return dict(members_of(value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"{value!r} is not a value")


def _describe(parameter: Parameter) -> dict[str, Any]:
    description: dict[str, Any] = {
        "name": parameter.name,
        "members": _members(parameter.annotation),
    }
    if isinstance(parameter.annotation, TextureType):
        fmt = (
            parameter.annotation.fmt.name
            if isinstance(parameter.annotation, RWTextureType)
            else None
        )
        description["texture"] = {"format": fmt}
    if parameter.defaults and not isinstance(parameter.annotation, NdarrayType):
        # A default that is no value would be refused in a call, so the argument is required.
        with contextlib.suppress(TypeError):
            description["default"] = json.loads(json.dumps(parameter.defaults[0], default=_plain))
    return description


def _describe_all(parameters: Sequence[Parameter], traced: TracedKernel) -> list[dict[str, Any]]:
    described = [_describe(each) for each in parameters if not is_template(each.annotation)]
    for shadow in traced.shadows:
        name = f"{parameters[shadow.argument].name}_{shadow.role}".replace(".", "_")
        described.append({"name": name, "members": None})
    return described


def _paths(name: str, members: list[Any] | None) -> Iterator[str]:
    """The name itself or, for a struct, `name.member` for each of its values, depth first."""
    if members is None:
        yield name
    for member, inner in members or ():
        yield from _paths(f"{name}.{member}", inner)


def parameter_names(parameters: Sequence[Parameter], traced: TracedKernel) -> list[str]:
    """One for each value or array that C++ passes."""
    described = _describe_all(parameters, traced)
    return [path for each in described for path in _paths(each["name"], each["members"])]


def result_names(traced: TracedKernel) -> list[str]:
    """One for each value that C++ gets back, or none unless the kernel returns a struct."""
    results = [_members(each) for each in traced.result_types]
    if not any(results):
        return []
    return [
        path
        for number, members in enumerate(results)
        for path in _paths(f"result{number}" if traced.returns_tuple else "result", members)
    ]


def write(parameters: Sequence[Parameter], traced: TracedKernel) -> str:
    python: dict[str, Any] = {
        "parameters": _describe_all(parameters, traced),
        "results": [_members(each) for each in traced.result_types],
        "returns_tuple": traced.returns_tuple,
    }
    if any("." in each.name for each in parameters):
        python["packs"] = True
    return json.dumps({"python": python})


def _value_type(code: int, shape: tuple[int, ...]) -> Any:
    return MatrixType(shape, dtypes.BY_CODE[code]) if shape else dtypes.BY_CODE[code]


def _take_type(members: list[Any] | None, leaves: list[Any]) -> Any:
    """Removes the types of one argument or result from the front of `leaves`."""
    if members is None:
        return leaves.pop(0)
    return StructType({name: _take_type(inner, leaves) for name, inner in members})


def _texture_type(rank: int, fmt: str | None) -> TextureType:
    return TextureType(rank) if fmt is None else RWTextureType(rank, fmt=Format[fmt])


def _python_part(saved: _core.SavedKernel) -> dict[str, Any]:
    """A kernel from another language has no structs and no defaults."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return dict(json.loads(saved.metadata())["python"])
    return {
        "parameters": [{"name": name, "members": None} for _, name, *_ in saved.parameters()],
        "results": [None for _ in saved.results()],
        "returns_tuple": len(saved.results()) > 1,
    }


def read(saved: _core.SavedKernel) -> Interface:
    python = _python_part(saved)
    declared = saved.parameters()
    leaves = [
        _value_type(code, shape) if rank is None else NdarrayType(_value_type(code, shape), rank)
        for _, _, code, shape, rank in declared
    ]
    parameters, first_parameters = [], []
    for description in python["parameters"]:
        # A struct with no members takes no place in the signature, so it may come after the last.
        first_parameters.append(declared[-len(leaves)][0] if leaves else 0)
        annotation = _take_type(description["members"], leaves)
        if "texture" in description:
            annotation = _texture_type(annotation.ndim - 1, description["texture"]["format"])
        defaults = (description["default"],) if "default" in description else ()
        parameters.append(Parameter(saved.name(), description["name"], annotation, defaults))
    leaves = [_value_type(code, shape) for code, shape in saved.results()]
    results = tuple(_take_type(members, leaves) for members in python["results"])
    return Interface(
        parameters, first_parameters, results, python["returns_tuple"], "packs" in python
    )
