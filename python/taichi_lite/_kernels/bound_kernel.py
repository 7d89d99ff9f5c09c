"""What a kernel, or anything else with a `.grad`, becomes as the method of an object."""

from __future__ import annotations

import copy
import functools
from typing import Any

from taichi_lite._base.pickling import Reduced, rebuilds, reduced


@rebuilds("bound kernel")
class BoundKernel(functools.partial[Any]):
    """It is like a bound method, except that its `.grad` is bound too."""

    @property
    def __func__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> object:
        return self.args[0]

    @property
    def grad(self) -> BoundKernel:
        return BoundKernel(self.__func__.grad, self.__self__)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.func.__doc__

    def __getattr__(self, name: str) -> Any:
        # `inspect.signature` would follow `__wrapped__` and show `self` again.
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BoundKernel):
            return NotImplemented
        return self.func == other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    def __reduce__(self) -> Reduced:
        # The name of a class method's kernel gives it bound already.
        if isinstance(owner := self.__self__, type) and getattr(owner, self.__name__, None) == self:
            return getattr, (owner, self.__name__)
        return reduced("bound kernel", self.func, self.__self__)

    def __deepcopy__(self, memo: dict[int, Any]) -> BoundKernel:
        return BoundKernel(self.func, copy.deepcopy(self.__self__, memo))

    def __repr__(self) -> str:
        return f"<bound {self.func!r} of {self.__self__!r}>"
