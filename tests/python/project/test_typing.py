"""What pyright and mypy make of users' programs, with the package as it is when installed."""

import ast
import dataclasses
import importlib.util
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite._runtime import tuning
from taichi_lite._runtime.options import Options

from ..support.markdown import blocks_of
from .test_docstrings import public_modules, public_values

ROOT = Path(__file__).resolve().parents[3]
PACKAGE = Path(ti.__file__).parent
SAMPLES = Path(__file__).parent / "typing_samples"
PAGES = {"readme": "README.md", "tutorial": "docs/tutorial.md", "editors": "docs/editors.md"}

pytestmark = pytest.mark.backend("cpu")


def uses_of_every_public_name():
    for module in public_modules():
        yield f"import {module.__name__}"
        yield from (f"print({module.__name__}.{name})" for name in public_values(module))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder. Checkers read a package by stricter rules once it is in site-packages."""
    folder = tmp_path_factory.mktemp("project")
    venv.create(folder / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": folder / ".venv"}))
    unread = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(PACKAGE, packages / "taichi_lite", ignore=unread)
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    for sample in SAMPLES.glob("*.py"):
        shutil.copy(sample, folder)
    for name, page in PAGES.items():
        (folder / f"{name}.py").write_text("\n".join(blocks_of(ROOT / page, "python")))
    (folder / "names.py").write_text("\n".join(uses_of_every_public_name()))
    return folder


@dataclasses.dataclass
class Finding:
    program: str
    source: str
    rule: str
    message: str


def finding(path, line, rule, message):
    return Finding(path.stem, path.read_text().splitlines()[line], rule, message)


def run_checker(project, name, *arguments):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"needs {name}")
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    variables["PYRIGHT_PYTHON_IGNORE_WARNINGS"] = "1"  # or it asks PyPI for a newer release
    command = [sys.executable, "-m", name, *arguments, *project.glob("*.py")]
    done = subprocess.run(
        command, cwd=project, env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def pyright(project):
    if shutil.which("node") is None:  # pyright would download one
        pytest.skip("needs Node.js")
    printed = run_checker(project, "pyright", "--outputjson", "--pythonpath", ".venv/bin/python")
    return [
        finding(Path(each["file"]), each["range"]["start"]["line"], each["rule"], each["message"])
        for each in json.loads(printed)["generalDiagnostics"]
    ]


@pytest.fixture(scope="module")
def mypy(project):
    options = ["--output=json", "--check-untyped-defs", "--python-executable=.venv/bin/python"]
    return [
        finding(project / each["file"], each["line"] - 1, each["code"], each["message"])
        for each in map(json.loads, run_checker(project, "mypy", *options).splitlines())
        if each["severity"] == "error"
    ]


@pytest.fixture(params=["pyright", "mypy"])
def findings(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("program", ["valid", "editors", "names"])
def test_a_valid_program_needs_no_setting(program, findings):
    assert [each for each in findings if each.program == program] == []


@pytest.mark.parametrize("program", ["readme", "tutorial", "with_calls"])
def test_annotations_with_calls_break_only_the_rule_that_the_manual_names(program, pyright):
    found = [each for each in pyright if each.program == program]
    assert [each for each in found if each.rule != "reportInvalidTypeForm"] == []
    assert [each for each in found if not each.source.lstrip().startswith("def ")] == []
    assert "reportInvalidTypeForm" in (ROOT / PAGES["editors"]).read_text()


def test_mypy_too_objects_to_calls_by_one_rule(mypy):
    assert {each.rule for each in mypy if each.program == "with_calls"} == {"valid-type"}


@pytest.mark.parametrize(("checker", "mark"), [("pyright", "# mistake"), ("mypy", "# mistake$")])
def test_each_true_mistake_is_reported(checker, mark, request):
    findings = request.getfixturevalue(checker)
    lines = (SAMPLES / "mistaken.py").read_text().splitlines()
    reported = {each.source for each in findings if each.program == "mistaken"}
    assert reported == {line for line in lines if re.search(mark, line)}


@pytest.mark.parametrize("sample", ["valid", "with_calls"])
def test_the_valid_samples_run(sample):
    runpy.run_path(SAMPLES / f"{sample}.py")


def annotated_names(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    targets = [node.target for node in nodes if isinstance(node, ast.AnnAssign)]
    return {target.id for target in targets}


def test_checkers_know_exactly_the_options_of_init():
    options = {field.name for field in dataclasses.fields(Options)} | set(tuning.DEFAULTS)
    parameters, derived = {"arch", "default_fp", "default_ip"}, {"in_order", "tuned"}
    assert annotated_names(PACKAGE / "_runtime/checker_types.pyi") == options - parameters - derived


def test_the_names_that_the_root_only_declares_exist():
    declared = annotated_names(PACKAGE / "__init__.py")
    assert "cfg" in declared
    assert [name for name in declared if not hasattr(ti, name)] == []


def test_the_stub_of_the_scalar_types_has_their_names_and_kinds():
    module, path = ti.types.primitive_types, PACKAGE / "types/primitive_types.pyi"
    stub = runpy.run_path(path)
    assert stub["__all__"] == module.__all__
    assert annotated_names(path) == {name for name in vars(module) if name[0] != "_"}
    for name in module.__all__:
        assert stub[name] is (float if getattr(module, name).is_float else int)


@pytest.mark.parametrize(
    ("annotation", "dtype", "ndim"),
    [
        (ti.types.NDArray[ti.f32], ti.f32, None),
        (ti.types.NDArray[ti.f32, 2], ti.f32, 2),
        (ti.types.NDArray[ti.math.vec3, Literal[1]], ti.math.vec3, 1),
        (ti.types.NDArray[Any, Literal[0]], None, 0),
        (ti.types.NDArray[ti.i8, Any], ti.i8, None),
    ],
)
def test_a_subscript_gives_the_dtype_and_the_number_of_axes(annotation, dtype, ndim):
    assert (annotation.dtype, annotation.ndim) == (dtype, ndim)


@pytest.mark.parametrize("ndim", [Literal[1, 2], Literal["1"], Literal[-1], int])
def test_a_subscript_with_no_single_number_of_axes_is_refused(ndim):
    with pytest.raises(ti.TaichiTypeError, match="ndim must be a non-negative integer"):
        ti.types.NDArray[ti.f32, ndim]


@pytest.mark.parametrize("array", [np.ones(2, np.float32), np.ones((2, 2), np.int32)])
def test_a_kernel_holds_an_array_to_its_subscript(array):
    @ti.kernel
    def corner(values: ti.types.NDArray[ti.f32, Literal[2]]) -> ti.f32:
        return values[0, 0]

    assert corner(np.full((2, 2), 3, np.float32)) == 3
    with pytest.raises((ti.TaichiRuntimeTypeError, ValueError), match="values"):
        corner(array)
