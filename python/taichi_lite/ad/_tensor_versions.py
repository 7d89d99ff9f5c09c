"""Notices what PyTorch does to the tensors that kernels use, which has no derivative here."""

from __future__ import annotations

from typing import Any

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._interop import pytorch
from taichi_lite.ad._launch import Launch

_REMEDY = "do that in a kernel, or let PyTorch differentiate the kernels with ti.ad.torch_function"


class TensorVersions:
    """It follows the tensors that have gradients. The views of one tensor share a version."""

    def __init__(self, mode: str) -> None:
        self._refusal = f"ti.ad.{mode} cannot differentiate how PyTorch has"
        self._seen: dict[int, tuple[Any, int, str]] = {}  # by the id of the base
        self._written: dict[int, str] = {}
        self._in_use: list[int] = []

    def _check(self, key: int) -> None:
        tensor, version, name = self._seen[key]
        if tensor._version != version:
            raise TaichiRuntimeError(f"{self._refusal} changed {name}; {_REMEDY}")

    def _check_history(self, tensor: Any, name: str) -> None:
        pending, visited = [tensor.grad_fn], set()
        while pending:
            node = pending.pop()
            if node is None or node in visited:
                continue
            visited.add(node)
            if source := self._written.get(id(getattr(node, "variable", None))):
                raise TaichiRuntimeError(
                    f"{self._refusal} computed {name} from {source}; {_REMEDY}"
                )
            pending += (earlier for earlier, _ in node.next_functions)

    def check(self, launch: Launch) -> None:
        """Comes before each launch."""
        for position, number in launch.analysis.traced.arrays.items():
            tensor = launch.given[position]
            if not pytorch.is_tensor(tensor) or not launch.is_varied(number):
                continue
            if launch.buffers[number].lost:
                continue
            name = f"the tensor '{launch.buffers[number].name}' of {launch.analysis.name}()"
            self.follow(tensor, name, is_written=number in launch.analysis.written)

    def follow(self, tensor: Any, name: str, *, is_written: bool) -> None:
        base = tensor if tensor._base is None else tensor._base
        if id(base) not in self._seen:
            self._check_history(base, name)
            self._seen[id(base)] = base, base._version, name
        self._check(id(base))
        self._in_use.append(id(base))
        if is_written:
            self._written[id(base)] = name

    def check_all(self) -> None:
        for key in self._written:
            self._check(key)

    def update(self, *, everything: bool = False) -> None:
        """Accepts the changes that the last launch has made, or all changes."""
        for key in self._seen if everything else self._in_use:
            tensor, _, name = self._seen[key]
            self._seen[key] = tensor, tensor._version, name
        self._in_use = []
