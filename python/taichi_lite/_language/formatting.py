"""Text that holds run-time values: `print`, f-strings, `str.format` and `%`."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator

import numpy as np

from taichi_lite._base.errors import TaichiSyntaxError
from taichi_lite._language.expr import Expr, current
from taichi_lite._language.native import Operand
from taichi_lite._language.variables import NUMERIC, map_numeric
from taichi_lite._values.struct import Struct, members_of

Phrase = tuple[str, Operand | None]

_PERCENT = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?[hl]*[a-zA-Z%])")
_LENGTH = re.compile(r"[hl]+(?=[a-zA-Z]$)")


class Text:
    """A string that is completed when the kernel runs."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self.phrases = phrases

    def __add__(self, other: object) -> Text | str:
        return join([*self.phrases, *phrases_of(other)])

    def __radd__(self, other: object) -> Text | str:
        return join([*phrases_of(other), *self.phrases])


def join(phrases: Iterable[Phrase]) -> Text | str:
    phrases = list(phrases)
    if all(value is None for _, value in phrases):
        return "".join(text for text, _ in phrases)
    return Text(phrases)


def _conversion(spec: str, value: Expr) -> str:
    """The printf conversion for a format specification. Lengths follow from the type."""
    spec = _LENGTH.sub("", spec).replace("<", "-", 1).replace(">", "", 1)
    if spec and not spec[-1].isalpha():
        spec += "f" if value.dtype.is_float else "d"
    return spec


def _known_text(value: object, spec: str) -> str | None:
    """A Python number as Python formats it, or None if that is left to printf."""
    # Without a letter, Python reads a precision as significant digits and printf as decimals.
    if not isinstance(value, (int, float, np.number, np.bool_)) or re.search(r"\.\d+$", spec):
        return None
    try:
        return format(value, spec)
    except ValueError:
        return None


def phrases_of(value: object, spec: str = "") -> Iterator[Phrase]:
    if isinstance(value, Text):
        yield from value.phrases
    elif (text := _known_text(value, spec)) is not None:
        yield text, None
    elif isinstance(value, NUMERIC):
        number = +current().lift(value)
        yield _conversion(spec, number), number.handle
    elif isinstance(value, (Struct, dict)):
        members = members_of(value) if isinstance(value, Struct) else value
        yield "{", None
        for position, (name, member) in enumerate(members.items()):
            yield f"{', ' if position else ''}{name!r}: ", None
            yield from phrases_of(member, spec)
        yield "}", None
    elif isinstance(value, (list, tuple)):
        yield "[", None
        for position, entry in enumerate(value):
            yield ", " if position else "", None
            yield from phrases_of(entry, spec)
        yield "]", None
    else:
        yield format(value, spec), None


def format_braces(pattern: str, /, *args: object, **kwargs: object) -> Text | str:
    """`pattern.format(...)`. As in Taichi, every argument must be used."""
    phrases: list[Phrase] = []
    arguments: dict[int | str, object] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    unused = set(arguments)
    automatic = 0
    for literal, field, spec, _ in string.Formatter().parse(pattern):
        phrases.append((literal, None))
        if field is None:
            continue
        key = automatic if not field else int(field) if field.isdigit() else field
        automatic += not field
        if key not in arguments:
            raise TaichiSyntaxError(f"format() has no argument for {{{key}}}")
        unused.discard(key)
        phrases += phrases_of(arguments[key], spec or "")
    if unused:
        raise TaichiSyntaxError(f"format() does not use its argument {unused.pop()!r}")
    return join(phrases)


def format_percent(pattern: str, values: object) -> Text | str:
    """`pattern % values`."""
    remaining = list(values) if isinstance(values, tuple) else [values]
    pieces = _PERCENT.split(pattern)
    wanted = sum(spec != "%" for spec in pieces[1::2])
    if wanted != len(remaining):
        raise TaichiSyntaxError(f"the format takes {wanted} values, not {len(remaining)}")
    phrases: list[Phrase] = [(pieces[0], None)]
    for spec, literal in zip(pieces[1::2], pieces[2::2], strict=True):
        if spec == "%":
            phrases.append(("%", None))
        else:
            phrases += phrases_of(remaining.pop(0), "" if spec[-1] in "sr" else spec)
        phrases.append((literal, None))
    return join(phrases)


def _as_printed(number: object) -> Expr | int:
    """`print` shows a Python number as it shows a run-time one."""
    return int(number) if isinstance(number, (int, np.integer)) else current().lift(number)


def print_in_kernel(*values: object, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    phrases: list[Phrase] = []
    for position, value in enumerate(map_numeric(_as_printed, values)):
        phrases += [(sep if position else "", None), *phrases_of(value)]
    current().session.print([*phrases, (end, None)])
