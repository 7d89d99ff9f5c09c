"""`@ti.dataclass`. Its values are instances of the class, so Python finds their operators."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from taichi_lite._base import scope
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._values.struct import Struct, StructType, ValueType, is_value_type

if TYPE_CHECKING:
    from taichi_lite._values.checker_types import AnyStruct

_Decorator = TypeVar("_Decorator")

# Pyright goes by what `dataclass` returns, unless it is a `dataclass_transform`. Mypy ignores
# what a class decorator returns, and alone takes this name for true.
MYPY = False
if MYPY:
    from typing_extensions import dataclass_transform as _transform
else:

    def _transform(**options: object) -> Callable[[_Decorator], _Decorator]:
        return lambda decorator: decorator


# How a value is made, stored and copied is not up to the class.
_KEPT_FROM_STRUCT = ("__getattribute__", "__setattr__", "__reduce__", "__setstate__")
_NOT_METHODS = {*_KEPT_FROM_STRUCT, "__new__", "__init__", "__annotate__", "__annotate_func__"}


def _is_method(name: str, value: object) -> bool:
    """Constants of the class count too, but not what Python itself keeps there."""
    return not name.startswith("__") or (inspect.isfunction(value) and name not in _NOT_METHODS)


def _in_both_scopes(function: Callable[..., Any], in_python: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return (in_python if scope.active_trace() is None else function)(*args, **kwargs)

    return call


def _differs(self: Struct, other: object) -> object:
    """Python's own `__ne__` needs the result of `__eq__` at compile time."""
    equal: Any = type(self).__eq__(self, other)
    return equal if equal is NotImplemented else equal == 0


def _value_class(cls: type, struct_type: StructType) -> type[Struct]:
    def construct(kind: type, /, *args: object, **kwargs: object) -> Any:
        if kind is not struct_type._value_class:
            raise TaichiTypeError(
                f"'{kind.__name__}' inherits from a @ti.dataclass, so it needs that decorator too"
            )
        return struct_type(*args, **kwargs)

    names = {name: vars(Struct)[name] for name in _KEPT_FROM_STRUCT} | {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "__new__": construct,
        "__init__": object.__init__,
        "_data_oriented": False,  # as a template, a struct always counts by value
        "_decorated": cls,
    }
    if any(name.startswith("__") for name in struct_type.methods):
        names["__array_ufunc__"] = None  # NumPy's scalars then defer to the reflected operators
    if "__eq__" in struct_type.methods and "__ne__" not in struct_type.methods:
        names["__ne__"] = _differs

    class Unannounced:
        """The bases have heard of the class already, and with its keywords."""

        def __init_subclass__(cls, **keywords: object) -> None:
            if "_decorated" not in vars(cls):
                super().__init_subclass__(**keywords)

    bases = (Unannounced, cls) if issubclass(cls, Struct) else (Unannounced, cls, Struct)
    made: Any = types.new_class(cls.__name__, bases, exec_body=lambda body: body.update(names))
    made.__abstractmethods__ = frozenset()  # as in Taichi, they do not keep a value from being made
    return cast("type[Struct]", made)


def _offered_members(plain_base: type) -> dict[str, ValueType]:
    """The annotations that can be members. Any other is only a hint, as all are in Taichi."""
    try:
        annotations = inspect.get_annotations(plain_base, eval_str=True)
    except NameError:
        return {}
    return {k: t for k, t in annotations.items() if is_value_type(t) and not hasattr(plain_base, k)}


def _members(cls: type) -> dict[str, ValueType]:
    """Inherited ones come first. A plain base does not decide the order of a dataclass's own."""
    decorated = [cls, *(vars(each).get("_decorated") for each in cls.__mro__)]
    declared: dict[str, ValueType] = {}
    offered: dict[str, ValueType] = {}
    for base in reversed(cls.__mro__):
        if base in decorated:
            own = inspect.get_annotations(base, eval_str=True)
            offered = {k: t for k, t in offered.items() if k in declared or k not in own} | own
            declared |= own
        elif base is not Struct:
            offered |= _offered_members(base)
    return offered


@_transform(eq_default=False)
def dataclass(cls: type) -> type[AnyStruct]:
    """Makes a struct type from a class. Its annotations become the members.

    Its functions become methods and operators. Members that are left out of a call are zero.
    The class may inherit members and methods from plain classes and from other dataclasses.

    ```python
    @ti.dataclass
    class Particle:
        velocity: ti.math.vec2
        mass: float

        @ti.func
        def momentum(self):
            return self.mass * self.velocity

    particles = Particle.field(shape=100)
    particles[0] = Particle(mass=2)
    ```
    """
    if not isinstance(cls, type):
        raise TaichiSyntaxError(f"@ti.dataclass goes on a class, not on {cls!r}")
    for name, value in list(vars(cls).items()):
        if name.startswith("__") and getattr(value, "_is_inlined", False):
            setattr(cls, name, _in_both_scopes(value, value.__wrapped__))
    members = _members(cls)
    methods: dict[str, object] = {}
    for base in reversed(cls.__mro__[:-1]):
        if base is not Struct and "_decorated" not in vars(base):
            methods |= {k: v for k, v in vars(base).items() if _is_method(k, v)}
    for name in members.keys() & methods.keys():
        raise TaichiSyntaxError(f"member '{name}' of a @ti.dataclass cannot have a default value")
    made = StructType(members, methods, cls.__name__)
    vars(made).update(__module__=cls.__module__, __qualname__=cls.__qualname__)
    made._value_class = _value_class(cls, made)
    return cast("type[AnyStruct]", made)
