"""How type checkers see a kernel. None of this exists at run time."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from typing_extensions import Self

_Own = ParamSpec("_Own")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result", covariant=True)

# A checker does not see `@staticmethod` above a kernel, so the first parameter's name tells.
class _Method(Protocol[_Rest, _Result]):
    def __call__(kernel, /, self: Any, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Result: ...

class _ClassMethod(Protocol[_Rest, _Result]):
    def __call__(kernel, /, cls: Any, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Result: ...

class CompiledKernel(Generic[_Own, _Result]):
    """What `@ti.kernel` gives. It compiles when it is first called."""

    __name__: str
    __wrapped__: Callable[_Own, _Result]

    def __call__(kernel, /, *args: _Own.args, **kwargs: _Own.kwargs) -> _Result: ...
    def grad(kernel, /, *args: _Own.args, **kwargs: _Own.kwargs) -> None:
        """Runs the kernel's gradient. Call it after the kernel, with the same arguments."""
    @overload
    def __get__(
        self: _ClassMethod[_Rest, _Result], instance: object, owner: type | None = None, /
    ) -> CompiledKernel[_Rest, _Result]: ...
    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
    @overload
    def __get__(
        self: _Method[_Rest, _Result], instance: object, owner: type | None = None, /
    ) -> CompiledKernel[_Rest, _Result]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> Self: ...
