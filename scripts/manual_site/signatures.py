"""Writes a signature with only such names as a user can look up."""

import enum
import inspect
import re
from collections.abc import Callable
from typing import Any

from .catalogue import Catalogue

_PLAIN_TYPES = {"None", "bool", "bytes", "dict", "float", "int", "list", "str", "tuple"}
_PLAIN_TYPES |= {"Iterable", "Mapping", "Sequence", "os.PathLike", "Path"}
_NAME = re.compile(r"[A-Za-z_][\w.]*")


class _Verbatim(str):
    """`inspect` prints defaults and annotations by their `repr`."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(annotation: object, catalogue: Catalogue) -> object:
    """An annotation that names a private alias, or `Any`, tells the reader nothing."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    public = {
        name: name if name in _PLAIN_TYPES else catalogue.class_called(name.rpartition(".")[2])
        for name in _NAME.findall(text)
    }
    if text == "None" or not all(public.values()):
        return inspect.Parameter.empty
    return _Verbatim(_NAME.sub(lambda name: str(public[name[0]]), text))


def _default(parameter: inspect.Parameter, catalogue: Catalogue) -> object:
    value = parameter.default
    if value is parameter.empty:
        return value
    if name := catalogue.name_of(value):
        return _Verbatim(name)
    if isinstance(value, enum.Enum):
        return _Verbatim(f"{catalogue.name_of(type(value))}.{value.name}")
    if type(value) is int and parameter.name.endswith("color"):
        return _Verbatim(f"0x{value:06X}")
    if inspect.isclass(value):
        return _Verbatim(value.__name__)
    return _Verbatim("...") if repr(value).startswith("<") else value


def signature_of(function: Callable[..., Any], catalogue: Catalogue) -> str:
    """The parameters in parentheses, without `self` or private ones, and the type of the result."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(
            annotation=_annotation(parameter.annotation, catalogue),
            default=_default(parameter, catalogue),
        )
        for parameter in signature.parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    result = _annotation(signature.return_annotation, catalogue)
    return str(signature.replace(parameters=parameters, return_annotation=result))
