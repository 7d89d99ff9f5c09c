"""The dict that a struct type's `members` gives, through which a program may change the type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any


class MemberTypes(dict[str, Any]):
    """A dict that tells its owner of each change first, so that the owner may refuse it."""

    def __init__(
        self,
        types: Mapping[str, Any],
        assign: Callable[[str, Any], None],
        delete: Callable[[str], None],
    ) -> None:
        super().__init__(types)
        self._assign, self._delete = assign, delete

    def __setitem__(self, name: str, member_type: Any) -> None:
        self._assign(name, member_type)
        super().__setitem__(name, member_type)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._delete(name)

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[type[dict[str, Any]], tuple[dict[str, Any]]]:
        return dict, (dict(self),)

    # Those of `dict` do not go through the methods above.
    update = MutableMapping.update
    setdefault = MutableMapping.setdefault
    popitem = MutableMapping.popitem
    clear = MutableMapping.clear

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._delete(name)
        return super().pop(name, *default)
