"""`ti.ad.Tape`: records kernel calls, then runs their gradients in reverse."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_lite import _core, _runtime, _struct, _templates, _torch
from taichi_lite._annotations import NdarrayType, is_template
from taichi_lite._derivatives import Gradient
from taichi_lite._errors import TaichiRuntimeError
from taichi_lite._grid import Grid
from taichi_lite._kernel import Kernel
from taichi_lite._matrix import Matrix, matrix_of
from taichi_lite.ad import _values
from taichi_lite.ad._clearing import clear_fields
from taichi_lite.ad._grad_check import GradientCheck
from taichi_lite.ad._recorder import Differentiator, recording_with
from taichi_lite.ad._validation import Validator


class _Step(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}


def _frozen(value: Any) -> Any:
    """A copy of what the caller could change before the backward pass."""
    if type(value) in (list, tuple):
        return type(value)(map(_frozen, value))
    if type(value) is dict:
        return {key: _frozen(each) for key, each in value.items()}
    if isinstance(value, Matrix):
        return matrix_of(np.array(value.entries))
    if isinstance(value, _struct.Struct):
        return _struct.struct_of(_frozen(dict(value._members)), value._type)
    if _torch.is_tensor(value):
        return value.detach().clone()
    return copy.copy(value) if isinstance(value, np.ndarray) else value


def frozen_arguments(kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    values = []
    for position, parameter in enumerate(kernel._parameters):
        value, annotation = parameter.given(position, args, kwargs), parameter.annotation
        if type(value) not in (int, float) and not isinstance(annotation, NdarrayType):
            value = _templates.snapshot(value) if is_template(annotation) else _frozen(value)
        values.append(value)
    return values


class _Recording(Differentiator):
    name, role = "Tape", "grad"

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.validator: Validator | None = None
        self.check: GradientCheck | None = None
        self._has_run_kernels = False

    @property
    def is_replayed(self) -> bool:
        return self.check is not None

    def add_step(self, forward: Callable[[], None], backward: Callable[[], None]) -> None:
        self.steps.append(_Step(forward, backward))

    def has_used(self, grid: Grid) -> bool:
        return self._has_run_kernels

    def run_kernel(
        self,
        function: Callable[..., Any],
        kernel: Kernel,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Any:
        self._has_run_kernels = True
        values = frozen_arguments(kernel, args, kwargs)
        if self.check:
            self.check.start.add(values)
        if self.validator:
            result = self.validator.run_marking(kernel, args, kwargs)
        else:
            result = function(*args, **kwargs)
        self.steps.append(_Step(function, Gradient(kernel), values))
        return result

    def run_custom(self, custom: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self._has_run_kernels = True
        if self.check:
            self.check.start.add([*args, *kwargs.values()])
        # A gradient that is written by hand may well restore what its function overwrites.
        with recording_with(self.validator if custom._is_constant else None):
            result = custom.__wrapped__(*args, **kwargs)
        self.steps.append(_Step(custom, custom.grad, args, kwargs))
        return result

    def note_overwrite(self, grid: Grid, source: Grid | None) -> None:
        if self.validator:
            self.validator.note_overwrite(grid, source)

    def note_element_write(self, grid: Grid, key: Any, component: int | None) -> None:
        if self.validator:
            self.validator.note_element_write(grid, key, component)

    def replay(self) -> None:
        for step in self.steps:
            step.forward(*step.args, **step.kwargs)


class Tape:
    """Computes the gradients of `loss` through the kernels that a `with` block calls.

    `loss` is a field, an ndarray or a tensor of one scalar. Entering the block sets it to 0 and its
    gradient to 1, and with `clear_gradients` zeroes the gradients of all other fields.

    With `validation` and `ti.init(debug=True)`, overwriting a value that the backward pass needs
    raises. `grad_check` lists f64 inputs whose gradients are compared with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        self._loss = loss
        self._clear_gradients = clear_gradients
        self._validation = validation
        self._checked = list(grad_check or ())
        self._recording = _Recording()
        self._outer: Any = None
        self._entered = False

    def __enter__(self) -> Tape:
        recording = self._recording
        recording.check_outermost()
        if self._entered:
            raise TaichiRuntimeError("a ti.ad.Tape can be entered only once")
        gradient = _values.required_twin(self._loss, "grad", "the loss of a ti.ad.Tape")
        if math.prod(shape := _values.shape_of(self._loss)) != 1:
            raise TaichiRuntimeError(
                f"the loss of a ti.ad.Tape must be one scalar, not of shape {shape}; "
                "for more, set their gradients and call the kernels' .grad()"
            )
        if self._validation and not _runtime.current().options.debug:
            warnings.warn("validation=True does nothing without ti.init(debug=True)", stacklevel=2)
        elif self._validation:
            recording.validator = Validator()
        if self._clear_gradients:
            clear_fields("grad")
        _values.fill(self._loss, 0)
        _values.fill(gradient, 1)
        if self._checked:
            recording.check = GradientCheck(self._loss, self._checked)
        self._entered = True
        self._outer = _core.exchange_interceptor(recording)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _core.exchange_interceptor(self._outer)
        recording, self._recording = self._recording, _Recording()
        if kind is not None:
            return
        for step in reversed(recording.steps):
            step.backward(*step.args, **step.kwargs)
        if recording.check:
            recording.check.run(recording.replay)
