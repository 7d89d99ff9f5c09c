"""The parameters of a kernel: what their annotations mean, and which arguments they accept."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from taichi_lite._base import dtypes
from taichi_lite._base.errors import SourceSpan, TaichiRuntimeTypeError, TaichiSyntaxError
from taichi_lite._interop import pytorch
from taichi_lite._language.contract import (
    Argument,
    ArrayArgument,
    TemplateArgument,
    ValueArgument,
)
from taichi_lite._storage.field import Field
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._storage.shadows import shadow_of
from taichi_lite._values.annotations import (
    NdarrayType,
    OpaqueType,
    SparseBuilderType,
    Template,
    is_template,
)
from taichi_lite._values.argument_pack import ArgPackType
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import (
    Struct,
    StructType,
    ValueType,
    convert,
    is_value_type,
    leaf_types,
    resolved,
)

# The dtype's code, the element's shape, the rank, and whether an extent is 2^31 or more.
ArrayType = tuple[int, tuple[int, ...], int, bool]


# The dtype's code and the shape or, for a struct, the layout of each member.
_ValueLayout: TypeAlias = "tuple[int, tuple[int, ...]] | dict[str, _ValueLayout]"


class UnusableArrayError(TaichiRuntimeTypeError, ValueError):
    """Taichi raises TypeError for some mismatched arrays and ValueError for others."""


class Formal(NamedTuple):
    """A parameter as the launcher reads it. With neither type nor rank, it is a template."""

    name: str
    defaults: tuple[object, ...]  # none or one
    value_type: _ValueLayout | None = None
    element_rank: int | None = None


def _describe_value_type(value_type: ValueType) -> _ValueLayout:
    if isinstance(value_type, StructType):
        return {name: _describe_value_type(t) for name, t in value_type.members.items()}
    ((dtype, shape),) = leaf_types(value_type)
    return dtype.code, shape


def _is_complete(value_type: ValueType) -> bool:
    return all(d is not None and None not in shape for d, shape in leaf_types(value_type))


def _show(value: object) -> str:
    if isinstance(value, np.ndarray) or pytorch.is_tensor(value):
        return f"an array of {value.dtype} with shape {tuple(value.shape)}"
    if isinstance(value, (Ndarray, Field, OpaqueArray)):
        return repr(value)
    text = " ".join(str(value).split()) if isinstance(value, (Matrix, Struct)) else None
    return f"{text or reprlib.repr(value)} ({type(value).__name__.removeprefix('_Linked')})"


def _range_hint(value_type: ValueType, value: Any) -> str:
    """Names a number that does not fit, since `_show` may leave it out."""
    try:
        convert(value_type, value.item() if getattr(value, "shape", None) == () else value)
    except OverflowError as error:
        return f"; {error}"
    except (TypeError, ValueError, AttributeError, TaichiSyntaxError):
        pass  # the value has another form altogether, which the message shows
    return ""


class Parameter(NamedTuple):
    kernel_name: str
    name: str
    annotation: ValueType | NdarrayType | Template | type[Template]
    defaults: tuple[object, ...]

    @property
    def value_type(self) -> ValueType:
        """The annotation of a parameter that is neither an array nor a template."""
        return cast("ValueType", self.annotation)

    @property
    def array_type(self) -> NdarrayType:
        """The annotation of a parameter that is an array."""
        return cast("NdarrayType", self.annotation)

    def formal(self) -> Formal:
        """Depends on the runtime, which decides what `int` and `float` mean."""
        if is_template(self.annotation):
            return Formal(self.name, self.defaults)
        if isinstance(self.annotation, NdarrayType):
            element = self.annotation.dtype
            rank = element.ndim if isinstance(element, MatrixType) else 0
            return Formal(self.name, self.defaults, element_rank=rank)
        return Formal(self.name, self.defaults, _describe_value_type(self.value_type))

    def given(self, position: int, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        """Its value in a call, or None if that is missing."""
        if position < len(args):
            return args[position]
        return kwargs.get(self.name, next(iter(self.defaults), None))

    def refusal(self, value: object, problem: str = "") -> Exception:
        """The error for an argument. Without a `problem`, its type is wrong."""
        subject = f"argument '{self.name}' of {self.kernel_name}()"
        if problem:
            return UnusableArrayError(f"{subject} {problem}")
        wanted: object
        if isinstance(self.annotation, OpaqueType):
            wanted, hint = self.annotation.description, ""
        elif not isinstance(self.annotation, NdarrayType):
            wanted = resolved(self.value_type)
            hint = _range_hint(self.value_type, value)
        else:
            wanted, hint = "a ti.ndarray, a NumPy array or a tensor", ""
        if isinstance(value, Field):
            hint = "; a field needs the annotation ti.template()"
        elif isinstance(value, OpaqueArray):
            hint = f"; that needs an annotation such as {value._annotation}"
        return TaichiRuntimeTypeError(f"{subject} must be {wanted}, got {_show(value)}{hint}")

    def require_shadow(self, role: str, value: object) -> Any:
        """The argument's `.grad` or `.dual`."""
        shadow = shadow_of(value, role)
        if shadow is None:
            remedy = f"a ti.ndarray with needs_{role}=True, or a tensor with requires_grad=True"
            raise self.refusal(value, f"has no .{role}; pass {remedy}")
        return shadow

    def argument(self, value: object, array: ArrayType | None) -> Argument:
        """What the tracer is told of an argument. Raises if the annotation rules it out."""
        if array is not None:
            return self._array_argument(value, array)
        if not is_template(self.annotation):
            return ValueArgument(self.value_type)
        if isinstance(value, (Ndarray, np.ndarray)) or pytorch.is_tensor(value):
            raise self.refusal(value, "is an array; annotate it with ti.types.ndarray() instead")
        return TemplateArgument(value)

    def _check_opaque(self, annotation: OpaqueType, value: object) -> None:
        if value is None:  # it is being saved, with no example
            return
        if not isinstance(value, OpaqueArray) or not annotation.covers(value._annotation):
            raise self.refusal(value)
        if problem := annotation.mismatch(self.name, value._annotation):
            raise TaichiRuntimeTypeError(f"{problem}, in the call of {self.kernel_name}()")

    def _array_argument(self, value: object, array: ArrayType) -> ArrayArgument:
        code, element_shape, rank, wide = array
        if isinstance(self.annotation, OpaqueType):
            self._check_opaque(self.annotation, value)
            return ArrayArgument(
                dtypes.BY_CODE[code], element_shape, rank, wide, opaque=self.annotation
            )
        if isinstance(value, OpaqueArray):
            raise self.refusal(value)
        dtype, wanted = dtypes.BY_CODE[code], self.array_type.dtype
        if isinstance(wanted, MatrixType):
            # As in Taichi, another library's array takes only the shape from such an annotation.
            scalar = dtype if isinstance(value, Ndarray) else wanted.dtype or dtype
            fits = wanted.accepts(scalar, element_shape)
        else:
            wanted = wanted if wanted is None else dtypes.scalar_type(wanted)
            fits = wanted is None or (wanted is dtype and not element_shape)
        if not fits:
            raise self.refusal(value, f"must have elements of type {wanted}, got {_show(value)}")
        if self.array_type.ndim not in (None, rank):
            raise self.refusal(
                value, f"must have ndim={self.array_type.ndim}, not {rank}: got {_show(value)}"
            )
        return ArrayArgument(dtype, element_shape, rank, wide, self.array_type.boundary == "clamp")


def _mistake(function: Callable[..., Any], message: str) -> TaichiSyntaxError:
    error = TaichiSyntaxError(message)
    code = function.__code__
    error.spans = (SourceSpan(code.co_filename, code.co_firstlineno, 0, 0, function.__name__),)
    return error


def evaluate(
    function: Callable[..., Any], annotation: object, scope: Mapping[str, object]
) -> object:
    """An annotation's value, which `from __future__ import annotations` leaves as text."""
    try:
        while isinstance(annotation, str):
            annotation = eval(annotation, function.__globals__, scope)
    except (NameError, AttributeError, SyntaxError) as error:
        raise _mistake(
            function, f"cannot evaluate the annotation {annotation!r}: {error}"
        ) from None
    return annotation


def _is_array_annotation(annotation: object) -> bool:
    return isinstance(annotation, NdarrayType) and (
        annotation.dtype is None
        or dtypes.is_scalar_type(annotation.dtype)
        or isinstance(annotation.dtype, MatrixType)
    )


def _members(name: str, annotation: Any) -> Iterator[tuple[str, Any]]:
    """The parameter itself or, for a pack that holds arrays, its members; see packs.py."""
    if isinstance(annotation, ArgPackType) and annotation.holds_arrays:
        for member, member_type in annotation._members.items():
            yield from _members(f"{name}.{member}", member_type)
    else:
        yield name, annotation


def parameters_of(
    function: Callable[..., Any], scope: Mapping[str, object], *, is_method: bool
) -> list[Parameter]:
    """`scope` holds the local names that the annotations may use."""
    parameters = []
    for position, declared in enumerate(inspect.signature(function).parameters.values()):
        name = declared.name
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            raise _mistake(function, f"a kernel cannot take a variable number of arguments: {name}")
        annotation: Any = evaluate(function, declared.annotation, scope)
        if annotation is declared.empty:
            if position > 0 or not (is_method or name == "self"):
                raise _mistake(function, f"the parameter '{name}' needs a type annotation")
            annotation = Template()
        if annotation is NdarrayType or annotation is SparseBuilderType:
            annotation = annotation()
        for part, kind in _members(name, annotation):
            is_value = is_value_type(kind) and _is_complete(kind)
            if not (is_value or is_template(kind) or _is_array_annotation(kind)):
                raise _mistake(
                    function,
                    f"the parameter '{part}' cannot have the type {kind!r}; use a scalar, "
                    "vector, matrix or struct type, ti.template() or ti.types.ndarray()",
                )
            has_default = declared.default is not declared.empty and part == name
            defaults = (declared.default,) if has_default else ()
            parameters.append(Parameter(function.__name__, part, kind, defaults))
    return parameters
