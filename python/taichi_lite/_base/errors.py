"""Taichi's exception classes, and how an error shows the user's line."""

from __future__ import annotations

import json
import linecache
import os
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from taichi_lite._base.public import public


class SourceSpan(NamedTuple):
    """Part of one line. Lines count from 1; columns count from 0, in bytes of UTF-8."""

    file: str
    line: int
    column: int
    end_column: int
    function: str = ""


def _width(encoded: bytes) -> int:
    text = encoded.decode(errors="ignore").expandtabs(4)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def render(span: SourceSpan) -> str:
    """The file and line number, then the line with carets under the span."""
    heading = f'File "{span.file}", line {span.line}'
    if span.function:
        heading += f", in {span.function}"
    text = linecache.getline(span.file, span.line).rstrip()
    if not text:
        return heading
    encoded = text.encode(errors="replace")
    shown = text.expandtabs(4)
    indent = len(shown) - len(shown.lstrip())
    start, end = _width(encoded[: span.column]), _width(encoded[: span.end_column])
    carets = " " * (start - indent) + "^" * max(end - start, 1)
    return f"{heading}\n    {shown[indent:]}\n    {carets}"


def native_file(span: SourceSpan, callers: Sequence[SourceSpan]) -> bytes:
    """The `file` of a C++ `SourceLocation`: the path and then, after a NUL, any calls as JSON.

    So the calls reach a failed check wherever its location does, as in a saved module.
    """
    calls = f"\0{json.dumps([span.function, *callers])}" if callers else ""
    return os.fsencode(span.file + calls)


def _spans_of(file: str, line: int, column: int, end_column: int) -> list[SourceSpan]:
    """The inverse of `native_file`, with the outermost call first."""
    path, _, calls = file.partition("\0")
    function, *callers = json.loads(calls or '[""]')
    innermost = SourceSpan(path, line, column, end_column, function)
    return [*(SourceSpan(*caller) for caller in callers), innermost]


@public("taichi_lite.TaichiCompilationError")
class TaichiCompilationError(Exception):
    """A kernel cannot be compiled. The message shows the line, and each call that led to it."""

    spans: tuple[SourceSpan, ...] = ()  # from the kernel to the mistake

    def __str__(self) -> str:
        message = str(self.args[0]) if self.args else ""
        if not self.spans:
            return message
        return "\n".join(["", *map(render, self.spans), message])


@public("taichi_lite.TaichiSyntaxError")
class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A construct is not allowed where it stands."""


@public("taichi_lite.TaichiNameError")
class TaichiNameError(TaichiCompilationError, NameError):
    """A name is not defined."""


@public("taichi_lite.TaichiIndexError")
class TaichiIndexError(TaichiCompilationError, IndexError):
    """The number of indices is wrong, or a constant one is out of range."""


class HostIndexError(TaichiIndexError, AssertionError):
    """An index given in Python is out of range. Taichi programs catch it as an AssertionError."""


@public("taichi_lite.TaichiTypeError")
class TaichiTypeError(TaichiCompilationError, TypeError):
    """An operand has the wrong type or shape."""


@public("taichi_lite.TaichiRuntimeError")
class TaichiRuntimeError(RuntimeError):
    """Something failed outside the compiler."""


@public("taichi_lite.TaichiAssertionError")
class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An `assert` or a debug check failed in a running kernel."""


class StackOverflowError(TaichiAssertionError, RecursionError):
    """A recursion in a running kernel went too deep."""


@public("taichi_lite.TaichiRuntimeTypeError")
class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """A kernel was passed an argument that it cannot take."""


class OutOfRangeError(TaichiRuntimeTypeError, OverflowError):
    """A number from Python is outside the range of the type that is to hold it."""


# In the order of the C++ `ErrorKind`.
_CLASS_OF_KIND: tuple[type[Exception], ...] = (
    TaichiSyntaxError,
    TaichiTypeError,
    TaichiIndexError,
    TaichiCompilationError,
    TaichiRuntimeTypeError,
    TaichiAssertionError,
    MemoryError,
    TaichiRuntimeError,
)


def from_native(
    kind: int, message: str, file: str = "", line: int = 0, column: int = 0, end_column: int = 0
) -> Exception:
    """The Python exception for a C++ `Error`. Line 0 means that the place is unknown."""
    error_class = _CLASS_OF_KIND[kind]
    # A kernel's failed checks, in saved modules too, differ only in their text.
    if error_class is TaichiAssertionError and message.startswith("stack overflow: the recursion"):
        error_class = StackOverflowError
    if line > 0:
        spans = _spans_of(file, line, column, end_column)
        message = "\n".join(["", *map(render, spans), message])
    return error_class(message)
