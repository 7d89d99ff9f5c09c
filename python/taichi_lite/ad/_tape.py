"""`ti.ad.Tape`: records kernel calls, then runs their gradients in reverse."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.pickling import Unpicklable
from taichi_lite._storage.field import GridField
from taichi_lite.ad import _values
from taichi_lite.ad._clearing import clear_fields
from taichi_lite.ad._grad_check import GradientCheck
from taichi_lite.ad._recording import Recording
from taichi_lite.ad._validation import Validator


class Tape(Unpicklable):
    """Records the kernels that a `with` block calls, and computes the gradients of `loss`.

    When the block ends, each input's `.grad` holds the derivative of `loss` with respect to it.

    - `loss` is a field, an ndarray or a tensor of one scalar. Entering the block sets it to 0 and
      its gradient to 1. With no loss, nothing is set or cleared, and the backward pass starts from
      the gradients as they are.
    - `clear_gradients` zeroes the gradients of all other fields on entry.
    - `validation`, with `ti.init(debug=True)`, raises an error when a value that the backward pass
      needs is overwritten. Without it, the tape keeps a copy.
    - `grad_check` lists f64 inputs whose gradients are compared with finite differences.

    ```python
    x = ti.field(float, shape=(), needs_grad=True)
    loss = ti.field(float, shape=(), needs_grad=True)

    @ti.kernel
    def square():
        loss[None] = x[None] ** 2

    x[None] = 3
    with ti.ad.Tape(loss):
        square()
    assert x.grad[None] == 6
    ```
    """

    _instead_of_pickling = "store the fields and their .grad"

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        self.loss = loss
        self.clear_gradients = clear_gradients
        self.validation = validation
        self._checked = list(grad_check or ())
        self._recording: Recording | None = None
        self._entered = False
        self._called: list[object] = []

    @property
    def calls(self) -> list[tuple[object, None]]:
        """A pair for each kernel or hand-written gradient's function that the block has called.

        Taichi's second item is the arguments. Here it is None, so that those can be freed.
        """
        return [(function, None) for function in self._called]

    @property
    def modes(self) -> list[str]:
        """How each of `calls` was recorded: "validation" or "reverse"."""
        return ["validation" if self.validation else "reverse"] * len(self._called)

    def _start_from_loss(self) -> None:
        gradient = _values.required_shadow(self.loss, "grad", "the loss of a ti.ad.Tape")
        if math.prod(shape := _values.shape_of(self.loss)) != 1:
            raise TaichiRuntimeError(
                f"the loss of a ti.ad.Tape must be one scalar, not of shape {shape}; "
                "for more, set their gradients and use ti.ad.Tape() with no loss"
            )
        if self.clear_gradients:
            clear_fields("grad")
        for value, number in ((self.loss, 0), (gradient, 1)):
            if isinstance(value, GridField):  # unlike `fill`, this activates a sparse one
                value[value.snode._origin] = number
            else:
                _values.fill(value, number)

    def __enter__(self) -> Tape:
        recording = Recording()
        recording.check_outermost()
        if self._entered:
            raise TaichiRuntimeError("a ti.ad.Tape can be entered only once")
        if self.loss is not None or self._checked:
            self._start_from_loss()
            recording.cleared_role = "grad" if self.clear_gradients else None
        if self.validation and not _runtime.current().options.debug:
            warnings.warn("validation=True does nothing without ti.init(debug=True)", stacklevel=2)
        elif self.validation:
            recording.validator, recording.launches.validates = Validator(), True
        if self._checked:
            recording.check = GradientCheck(self.loss, self._checked)
        self._entered, self._recording = True, recording
        self._called = recording.called
        if self.loss is not None:
            recording.other_threads.protect(self.loss)
        recording.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        recording, self._recording = self._recording, None
        assert recording is not None
        _core.exchange_interceptor(recording.outer)
        try:
            if kind is None:
                recording.run_backward()
        finally:
            recording.close()
