"""Finds the object behind each name that the subjects list."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import taichi_lite as ti

from .subjects import SUBJECTS, Section


def _exported_names(module: ModuleType) -> list[str]:
    """Without `__all__`, what a module merely imports is not its own."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]


def _torch_scatter_functions() -> dict[str, object]:
    """They are read from their source, since importing them needs PyTorch."""
    folder = Path(ti.__file__).parent / "torch_scatter"
    functions: dict[str, object] = {}
    for file in folder.rglob("[!_]*.py"):
        module = f"{file.stem}." if file.stem in ("testing", "utils") else ""
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                functions[f"ti.torch_scatter.{module}{node.name}"] = node
    return dict(sorted(functions.items()))


def _resolve(name: str) -> object:
    value: object = ti
    for part in name.split("."):
        value = getattr(value, part)
    return value


def contents(section: Section) -> Iterator[tuple[str, object]]:
    """Each name of the section, as users write it, with its object."""
    listed = {name for s in SUBJECTS for part in s.sections for name in part.names.split()}
    for name in section.names.split():
        if name == "torch_scatter.*":
            yield from _torch_scatter_functions().items()
        elif name.endswith(".*"):
            module = _resolve(name.removesuffix(".*"))
            assert inspect.ismodule(module)
            rest = {name.replace("*", exported) for exported in _exported_names(module)} - listed
            yield from ((f"ti.{each}", _resolve(each)) for each in sorted(rest, key=str.lower))
        else:
            yield f"ti.{name}", _resolve(name)
    for title, address in section.unnamed.items():
        yield title, pkgutil.resolve_name(f"taichi_lite.{address}")


class Catalogue:
    """Everything that the reference describes. An object's first name is its main one."""

    def __init__(self) -> None:
        sections = [section for subject in SUBJECTS for section in subject.sections]
        self.objects = dict(entry for section in sections for entry in contents(section))
        self._main_names = {id(value): name for name, value in reversed(self.objects.items())}

    def name_of(self, value: object) -> str | None:
        """Equal plain values may be one object, which does not make their names aliases."""
        is_plain = value is None or type(value) in (int, float, str)
        return None if is_plain else self._main_names.get(id(value))

    def class_called(self, name: str) -> str | None:
        """The public name of the only class that the source calls so."""
        classes = {value for value in self.objects.values() if inspect.isclass(value)}
        found = [kind for kind in classes if kind.__name__ == name]
        return self.name_of(found[0]) if len(found) == 1 else None
