"""Each public module, function, class, method and property has a docstring, whose example runs."""

import functools
import importlib
import importlib.util
import inspect
import pkgutil
import runpy
import types
from pathlib import Path

import pytest

import taichi_lite as ti

from ..support.markdown import fenced_blocks

# The classes that users get from a function or inside a kernel, and never name.
UNNAMED_CLASSES = {
    "_base._core": ["KernelFunction"],
    "_gui.events": ["Event"],
    "_gui.widgets": ["Widget"],
    "_kernels.derivatives": ["Gradient"],
    "_kernels.inspection": ["Atomic", "Inspection", "Loop", "SerialLoop"],
    "_kernels.packs": ["PackedFunction"],
    "_language.buffers": ["ArrayValue"],
    "_language.expr": ["Expr"],
    "_language.sparse": ["FieldList"],
    "_language.texture": ["TextureValue"],
    "_storage.fields_builder": ["SNodeTree"],
    "_storage.snode": ["QuantArray"],
    "_values.argument_pack": ["ArgPackType"],
    "_values.struct": ["StructType"],
    "aot._export": ["KernelTemplate"],
    "aot._load": ["LoadedField", "LoadedModule"],
    "ui._input": ["Event"],
}


def is_ours(value):
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return (module or "").partition(".")[0] == "taichi_lite"


def public_modules():
    yield ti
    for found in pkgutil.walk_packages(ti.__path__, "taichi_lite."):
        if "torch" in found.name and importlib.util.find_spec("torch") is None:
            continue
        if "._" not in found.name and ".examples." not in found.name:
            yield importlib.import_module(found.name)


def public_values(module):
    """Without `__all__`, what a module merely imports is not its own."""
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in module.__all__}
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    }


def gaps_in_class(kind):
    # A dataclass or a named tuple is given its signature in place of a docstring.
    if not kind.__doc__ or kind.__doc__.startswith(f"{kind.__name__}("):
        yield kind
    for name in dir(kind):
        owners = [base for base in kind.__mro__ if name in vars(base)]
        if name.startswith("_") or not owners or not is_ours(owners[0]):
            continue
        member = vars(owners[0])[name]
        kinds = (property, functools.cached_property, types.GetSetDescriptorType)
        is_code = inspect.isroutine(member) or isinstance(member, kinds)
        if is_code and not any(getattr(base, name).__doc__ for base in owners):
            yield owners[0], name


def gaps():
    for module in public_modules():
        if not module.__doc__:
            yield module
        for name, value in public_values(module).items():
            if inspect.isroutine(value):
                yield from [] if value.__doc__ else [(module, name)]
            elif is_ours(kind := value if inspect.isclass(value) else type(value)):
                yield from gaps_in_class(kind)
    for module, names in UNNAMED_CLASSES.items():
        for name in names:
            yield from gaps_in_class(pkgutil.resolve_name(f"taichi_lite.{module}:{name}"))


def test_every_public_name_has_a_docstring():
    assert set(gaps()) == set()


def examples():
    for path in sorted(Path(ti.__file__).parent.rglob("*.py")):
        for number, (language, code) in enumerate(fenced_blocks(path.read_text())):
            yield pytest.param(language, code, id=f"{path.stem}-{number}")


@pytest.mark.backend("cpu")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("language", "code"), list(examples()))
def test_the_example_of_a_docstring_runs(language, code, tmp_path, monkeypatch):
    assert language == "python"
    monkeypatch.setenv("TI_GUI_SHOW", "0")
    (tmp_path / "example.py").write_text(code)
    runpy.run_path(tmp_path / "example.py", {"ti": ti})
