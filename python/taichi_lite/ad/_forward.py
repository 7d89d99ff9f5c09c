"""`ti.ad.FwdMode`: runs kernels together with their derivatives in one direction."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.pickling import Unpicklable
from taichi_lite._interop import pytorch
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.shadows import shadow_of
from taichi_lite.ad import _values
from taichi_lite.ad._analysis import Roles
from taichi_lite.ad._clearing import clear_fields
from taichi_lite.ad._launch import Launch, lasting_values
from taichi_lite.ad._no_grad import ConstantCall
from taichi_lite.ad._recorder import Differentiator, recording_with
from taichi_lite.ad._trees import TreeRecord


def _kernel_of(launch: Launch, roles: Roles) -> Any:
    if launch.analysis.written.isdisjoint(number for number, _ in roles):
        return None
    return launch.analysis.forward_kernel(roles)


class _Propagation(Differentiator):
    name, role = "FwdMode", "dual"

    def __init__(self, clears_tensors: bool) -> None:
        super().__init__()
        self._clears_tensors = clears_tensors
        self._seen: dict[int, Any] = {}

    def meet(self, value: Any) -> None:
        """There is no list of all tensors, so each one's dual is cleared when it first appears."""
        if not self._clears_tensors or not pytorch.is_tensor(value):
            return
        whole = value if value._base is None or value.is_leaf else value._base
        if id(whole) not in self._seen and (dual := shadow_of(whole, "dual")) is not None:
            self._seen[id(whole)] = whole
            _values.fill(dual, 0)

    def run_launch(self, launch: Launch, run_primal: Callable[[], Any]) -> Any:
        for position in launch.analysis.traced.arrays:
            self.meet(launch.given[position])
        for tree in launch.refilled_trees():
            tree.check_refill(launch.analysis.name)
        run = run_primal
        if (kernel := launch.derive(_kernel_of)) is not None:
            run = functools.partial(kernel, *lasting_values(launch.analysis, launch.given))
        for tree, deactivates in launch.tree_changes():
            if deactivates:
                run = functools.partial(tree.deactivate, run)
        return run()

    def run_deactivation(self, tree: TreeRecord, perform: Callable[[], Any]) -> Any:
        return tree.deactivate(perform)

    def run_custom(self, custom: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        if custom._is_constant:
            return ConstantCall(self).run(custom.__wrapped__, args, kwargs)
        with recording_with(self):
            return custom.__wrapped__(*args, **kwargs)


class FwdMode(Unpicklable):
    """Forward mode: the kernels that a `with` block calls also compute derivatives.

    When the block ends, each output's `.dual` holds its derivative with respect to `param`.

    - `loss` is an output, or a list of them.
    - `seed` is the direction of the derivative, with a number for each scalar of `param`. It may be
      left out if `param` is one scalar. The dual of `param` is zero again afterwards.
    - `clear_gradients` zeroes all other duals on entry.

    ```python
    x = ti.field(float, shape=(), needs_dual=True)
    y = ti.field(float, shape=(), needs_dual=True)

    @ti.kernel
    def square():
        y[None] = x[None] ** 2

    x[None] = 3
    with ti.ad.FwdMode(loss=y, param=x):
        square()
    assert y.dual[None] == 6
    ```
    """

    _instead_of_pickling = "store the fields and their .dual"

    def __init__(
        self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True
    ) -> None:
        self._losses = list(loss) if isinstance(loss, (list, tuple)) else [loss]
        self._param = param
        self._seed = seed
        self._clear_gradients = clear_gradients
        self._propagation: _Propagation | None = None

    def _direction(self) -> Any:
        shape = _values.shape_of(self._param)
        count = math.prod(shape)
        if self._seed is None and count != 1:
            raise TaichiRuntimeError(f"a param of shape {shape} needs a seed of {count} numbers")
        seed = np.array(1.0 if self._seed is None else _values.read(self._seed), np.float64)
        if seed.size != count:
            raise TaichiRuntimeError(f"the seed must have {count} numbers, not {seed.size}")
        return seed.reshape(shape)

    def __enter__(self) -> FwdMode:
        propagation = _Propagation(self._clear_gradients)
        propagation.check_outermost()
        for loss in self._losses:
            _values.required_shadow(loss, "dual", "the loss of a ti.ad.FwdMode")
        dual = _values.required_shadow(self._param, "dual", "the param of a ti.ad.FwdMode")
        direction = self._direction()
        if self._clear_gradients:
            clear_fields("dual")
            propagation.cleared_role = "dual"
            for each in _runtime.current().storage.members():
                if isinstance(each, Ndarray) and each.dual is not None:
                    each.dual.fill(0)
        for value in (*self._losses, self._param):
            propagation.meet(value)
        _values.write(dual, _values.only_at(_values.active_scalars(self._param), direction))
        if pytorch.is_tensor(self._param):
            propagation.foreign.note_seed(self._param)
        for loss in self._losses:
            propagation.other_threads.protect(loss)
        self._propagation = propagation
        propagation.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        propagation, self._propagation = self._propagation, None
        assert propagation is not None
        _core.exchange_interceptor(propagation.outer)
        propagation.close()
        _values.fill(shadow_of(self._param, "dual"), 0)
        if kind is None:
            propagation.check_unseen_changes()
