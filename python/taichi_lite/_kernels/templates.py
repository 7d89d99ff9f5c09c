"""Which template arguments share a specialisation.

What compares by value counts by what it holds at the time of the call. The rest counts by identity,
and its attributes are read once. The launcher itself reads numbers, strings, lists and tuples, so
every other value is translated into those.
"""

from __future__ import annotations

import array
import collections
import contextlib
import hashlib
import types
import weakref
from collections.abc import Callable, Mapping, MappingView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from taichi_lite._base.number import Number, constant
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import Struct, members_of, type_of

# Starts each translation, so that none equals a tuple of the user's.
_TRANSLATED = object()
_PLAIN = frozenset((bool, int, float, str, type(None)))
_UNCHANGED = _PLAIN | {type}

# Gives what tells a value from any other.
_Reader = Callable[[Any], list[object]]


def _dict_items(value: Mapping[Any, object]) -> list[object]:
    return [*value.keys(), *value.values()]


def _array_items(value: ArrayLike) -> list[object]:
    values = np.asarray(value)
    contents = values.tolist() if values.dtype.hasobject else values.tobytes()
    return [repr(values.dtype.descr), values.shape, contents]


_READERS: tuple[tuple[type | tuple[type, ...], _Reader], ...] = (
    (Matrix, lambda value: [Matrix, value.entries.dtype.str, value.to_list()]),
    (Struct, lambda value: [Struct, type_of(value), *_dict_items(members_of(value))]),
    (MatrixType, lambda value: [MatrixType, value.get_shape(), value.dtype]),
    ((types.MethodType, BoundKernel), lambda value: [BoundKernel, value.__func__, value.__self__]),
    ((np.number, np.bool_), lambda value: [np.generic, value.dtype.str, value.tobytes().hex()]),
)
# Each gives all that an instance holds, apart from its attributes.
_ITEM_READERS: tuple[tuple[type | tuple[type, ...], _Reader], ...] = (
    (dict, lambda value: [part for pair in type(value).items(value) for part in pair]),
    (types.MappingProxyType, _dict_items),
    ((list, tuple, set, frozenset, collections.deque, MappingView), list),
    ((np.ndarray, np.generic, array.array, memoryview), _array_items),
    ((bytes, bytearray), lambda value: [hashlib.sha256(value).hexdigest()]),
    ((range, slice, complex, types.SimpleNamespace), lambda value: []),
)


def _with_attributes(kind: type, read_items: _Reader) -> _Reader:
    """No `__getattr__` of the user's runs."""
    has_dict = kind.__dictoffset__ != 0
    slots = [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]

    def read(value: object) -> list[object]:
        items = read_items(value)
        parts = [type(value), len(items), *items]
        for name in slots:
            with contextlib.suppress(AttributeError):  # a slot may be empty
                parts += name, object.__getattribute__(value, name)
        if has_dict:
            for pair in list(object.__getattribute__(value, "__dict__").items()):
                parts += pair
        return parts

    return read


def _choose_reader(kind: Any) -> _Reader | None:
    """None if instances count by identity."""
    if kind is dict:
        return lambda value: [dict, *value, *value.values()]
    if issubclass(kind, type) or getattr(kind, "_data_oriented", False):
        return None
    for bases, reader in _READERS:
        if issubclass(kind, bases):
            return reader
    for bases, reader in _ITEM_READERS:
        if issubclass(kind, bases):
            return _with_attributes(kind, reader)
    # Any other native class may hold more than its attributes show.
    is_record = kind.__new__ is object.__new__ and isinstance(kind.__eq__, types.FunctionType)
    return _with_attributes(kind, lambda value: []) if is_record else None


_readers: weakref.WeakKeyDictionary[type, _Reader | None] = weakref.WeakKeyDictionary()


def _translated(value: Any, enclosing: tuple[int, ...]) -> object:
    """`enclosing` has the ids of the values around this one, innermost first."""
    kind = type(value)
    if kind is Number:
        return constant(value)
    if id(value) in enclosing:
        return _TRANSLATED, enclosing.index(id(value))
    if is_sequence := kind is list or kind is tuple:
        parts = value
    else:
        try:
            reader = _readers[kind]
        except KeyError:
            reader = _readers[kind] = _choose_reader(kind)
        if reader is None:
            return value
        parts = reader(value)
    if not _UNCHANGED.issuperset(map(type, parts)):
        enclosing = (id(value), *enclosing)
        parts = [
            each if type(each) in _UNCHANGED else _translated(each, enclosing) for each in parts
        ]
    return kind(parts) if is_sequence else (_TRANSLATED, *parts)


def stand_in(value: object) -> object:
    """Plain values that tell `value` from any other, or None if only its identity does."""
    if type(value) is int:  # beyond 64 bits
        return _TRANSLATED, int, hex(value)
    translated = _translated(value, ())
    return None if translated is value else translated
