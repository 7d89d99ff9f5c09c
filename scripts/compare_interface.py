"""Lists what Taichi's public interface has and taichi_lite's lacks, by introspection.

Run it with a Python that has both packages. It compares the names in each module, the members of
each class, and the names, order and defaults of parameters. It fails on a difference that
`interface_differences.txt` does not explain, and on an explanation that is no longer needed.
"""

from __future__ import annotations

import enum
import fnmatch
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

EXPLAINED = Path(__file__).with_name("interface_differences.txt")
# Python calls these on behalf of a program, so they are as public as any name.
PROTOCOLS = {"__call__", "__enter__", "__getitem__", "__iter__", "__len__", "__setitem__"}
# These are compared as objects, since much of what they offer is not in their classes.
SAMPLES = {
    "ti.Field": "ti.field(ti.f32, 2)",
    "ti.FieldsBuilder": "ti.FieldsBuilder()",
    "ti.GUI": "ti.GUI(res=8, show_gui=False)",
    "ti.Matrix": "ti.Vector([1, 2, 3, 4])",
    "ti.MatrixField": "ti.Vector.field(2, ti.f32, 2)",
    "ti.MatrixNdarray": "ti.Matrix.ndarray(2, 2, ti.f32, 2)",
    "ti.Ndarray": "ti.ndarray(ti.f32, 2)",
    "ti.SNode": "ti.field(ti.f32, 2).parent()",
    "ti.ScalarField": "ti.field(ti.f32, 2)",
    "ti.ScalarNdarray": "ti.ndarray(ti.f32, 2)",
    "ti.Struct": "ti.Struct(a=1)",
    "ti.StructField": "ti.Struct.field({'a': ti.f32}, shape=2)",
    "ti.Vector": "ti.Vector([1, 2, 3, 4])",
    "ti.VectorNdarray": "ti.Vector.ndarray(2, ti.f32, 2)",
    "ti.ad.Tape": "ti.ad.Tape(ti.field(ti.f32, (), needs_grad=True))",
    "ti.aot.Module": "ti.aot.Module()",
    "ti.cfg": "ti.cfg",
    "ti.cpu": "ti.cpu",
    "ti.f32": "ti.f32",
    "ti.graph.Arg": "ti.graph.Arg(ti.graph.ArgKind.NDARRAY, 'a', ti.f32, ndim=1)",
    "ti.graph.GraphBuilder": "ti.graph.GraphBuilder()",
    "ti.linalg.SparseMatrix": "ti.linalg.SparseMatrix(2, 2)",
    "ti.linalg.SparseMatrixBuilder": "ti.linalg.SparseMatrixBuilder(2, 2, 2)",
    "ti.math.mat2": "ti.math.mat2",
    "ti.math.vec2": "ti.math.vec2",
    "ti.ndrange": "ti.ndrange(2, 2)",
    "ti.root": "ti.root",
    "ti.tools.PLYWriter": "ti.tools.PLYWriter(1)",
    "ti.types.ndarray": "ti.types.ndarray()",
    "ti.types.struct": "ti.types.struct(a=ti.f32)",
}
_ABSENT = object()
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


def _belongs_to(module: ModuleType, name: str) -> bool:
    value = getattr(module, name)
    if name in getattr(module, "__all__", ()):
        return True
    if inspect.ismodule(value):
        return value.__name__ in (f"{module.__name__}.{name}", f"{module.__name__}.lang.{name}")
    # A package gathers names from its files, and a file offers those that it defines.
    home = "taichi." if hasattr(module, "__path__") else module.__name__
    return not callable(value) or str(getattr(value, "__module__", home)).startswith(home)


def _member(owner: object, name: str) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        return _ABSENT
    except Exception:
        return None  # a property that this sample cannot give


def _public_names(owner: object) -> list[str]:
    """Without what a module merely imports for its own use."""
    names = [name for name in dir(owner) if not name.startswith("_") or name in PROTOCOLS]
    if not inspect.ismodule(owner):
        return names
    return [name for name in names if _belongs_to(owner, name)]


def _show(default: object) -> str:
    return default.name if isinstance(default, enum.Enum) else str(default)


def signature_gaps(theirs: Any, ours: Any) -> Iterator[str]:
    """Each way in which a call that `theirs` accepts fails, or means something else, in `ours`."""
    try:
        wanted, offered = (dict(inspect.signature(each).parameters) for each in (theirs, ours))
    except (TypeError, ValueError):
        return  # native functions have no signature
    for parameters in wanted, offered:
        parameters.pop("self", None)
    kinds = {each.kind for each in offered.values()}
    in_order = [name for name, each in offered.items() if each.kind in _POSITIONAL]
    for position, (name, parameter) in enumerate(wanted.items()):
        if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD):
            if parameter.kind not in kinds:
                yield f"takes no {parameter}"
        elif name not in offered or offered[name].kind is _Parameter.POSITIONAL_ONLY:
            by_position = parameter.kind not in _POSITIONAL or _Parameter.VAR_POSITIONAL in kinds
            if not (by_position and _Parameter.VAR_KEYWORD in kinds) and not name.startswith("_"):
                yield f"has no parameter {name}"
        elif parameter.kind in _POSITIONAL and in_order[position : position + 1] != [name]:
            yield f"does not take {name} at position {position}"
        elif parameter.default is not _Parameter.empty:
            given = offered[name].default
            if _show(given) != _show(parameter.default):
                shown = "none" if given is _Parameter.empty else _show(given)
                yield f"defaults {name} to {shown}, not {_show(parameter.default)}"


def gaps(theirs: Any, ours: Any, address: str) -> Iterator[str]:
    """Compares two modules, classes or objects, and the modules and classes in a module."""
    for name in _public_names(theirs):
        value, counterpart, where = _member(theirs, name), _member(ours, name), f"{address}.{name}"
        if counterpart is _ABSENT and value is not _ABSENT:
            yield f"{where} is missing"
        if name not in PROTOCOLS - {"__call__"} and callable(value) and callable(counterpart):
            yield from (f"{where} {gap}" for gap in signature_gaps(value, counterpart))
        is_class = inspect.isclass(value) and inspect.isclass(counterpart)
        is_inside = is_class or (inspect.ismodule(value) and inspect.ismodule(counterpart))
        if is_inside and inspect.ismodule(theirs) and where not in (*SAMPLES, "ti.lang"):
            yield from gaps(value, counterpart, where)


def main() -> None:
    os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
    theirs, ours = packages = [importlib.import_module(name) for name in ("taichi", "taichi_lite")]
    for package in packages:
        package.init(arch=package.cpu, offline_cache=False)
    found = list(gaps(theirs, ours, "ti"))
    for address, sample in SAMPLES.items():
        found += gaps(eval(sample, {"ti": theirs}), eval(sample, {"ti": ours}), address)
    lines = EXPLAINED.read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    problems = [gap for gap in found if not any(fnmatch.fnmatch(gap, each) for each in patterns)]
    problems += [f"nothing matches {each}" for each in patterns if not fnmatch.filter(found, each)]
    print(*problems, f"{len(found)} differences, {len(problems)} problems", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
