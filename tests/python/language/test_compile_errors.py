"""A mistake in a kernel names itself, shows its line, and leaves the runtime usable."""

import importlib.util
import math
import sys
import textwrap
import traceback

import pytest

import taichi_lite as ti
from taichi_lite import TaichiCompilationError, TaichiIndexError, TaichiSyntaxError, TaichiTypeError

PRELUDE = """\
import taichi_lite as ti
x = ti.field(ti.f32, shape=(4, 4))
items = [1, 2]
@ti.func
def partial(n):
    if n > 0:
        return 1
@ti.func
def uneven(n):
    if n > 0:
        return 1, 2
    return 1
@ti.kernel
def run(n: ti.i32, f: ti.f32, v: ti.math.vec2):
"""


def load(path, data):
    path.write_bytes(data)
    spec = importlib.util.spec_from_file_location("user_module", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("if n:\n  a = 1\nb = a", ti.TaichiNameError, "only in the block"),
        ("n = 1", TaichiSyntaxError, "kernel argument"),
        ("v.x += 1", TaichiSyntaxError, "kernel argument"),
        ("items[0] = 1", TaichiSyntaxError, "compile-time value"),
        ("a = items[n]", TaichiCompilationError, "compile-time number"),
        ("if ti.static(n > 0):\n  pass", TaichiCompilationError, "compile-time number"),
        ("a = x[n]", TaichiIndexError, "takes 2 indices, not 1 index"),
        ("a = x[n, f]", TaichiTypeError, "index must be an integer"),
        ("a = x[n, :]", TaichiSyntaxError, "sliced"),
        ("a = v[2]", TaichiIndexError, "out of range"),
        ("a = v.z", TaichiSyntaxError, "no attribute 'z'"),
        ("a = v * x", TaichiTypeError, "subscript it"),
        ("a = v + ti.Vector([1, 2, 3])", TaichiTypeError, r"vector\(2, f32\) and vector\(3, i32\)"),
        ("a = f & 1", TaichiTypeError, "'&' takes integers"),
        ("a = ti.bit_cast(f, ti.i64)", TaichiTypeError, "one width"),
        ("a = ti.Vector([])", TaichiTypeError, "at least one entry"),
        ("a = 10**30 * n", TaichiTypeError, "64 bits"),
        ("x[0, 0] = v", TaichiTypeError, r"cannot assign vector\(2, f32\) to f32"),
        ("x[0, 0] |= 1", TaichiTypeError, "no meaning for f32"),
        ("a, b, c = v", TaichiSyntaxError, "2 values into 3"),
        ("if v > 0:\n  pass", TaichiTypeError, r"\.any\(\)"),
        ("while f:\n  pass", TaichiTypeError, "compare it with zero"),
        ("for i in x:\n  pass", TaichiSyntaxError, "2 axes but 1 variables"),
        ("for i in items:\n  pass", TaichiTypeError, "ti.static"),
        ("for i in range(0, n, 0):\n  pass", TaichiTypeError, "cannot be zero"),
        ("for i in range(n):\n  break", TaichiSyntaxError, "serialize=True"),
        ("for i in ti.static(items):\n  if n:\n    break", TaichiSyntaxError, "static loop"),
        ("for i in range(n):\n  return", TaichiSyntaxError, "cannot return from inside"),
        ("return n", TaichiSyntaxError, "return annotation"),
        ("a = partial(n)", TaichiSyntaxError, "without returning a value"),
        ("a = uneven(n)", TaichiTypeError, "must be alike"),
        ("partial(1, 2)", TaichiSyntaxError, "too many"),
        ("a = []\nif n:\n  a.append(n + 1)\nb = a[0] * x[0, 0]\nfor i in range(n):\n  a.append(i)\n"
         "b = a[1]", TaichiSyntaxError, "has ended"),
        ("a = {1, 2}", TaichiSyntaxError, "a set is not supported"),
        ("raise ValueError", TaichiSyntaxError, "'raise' is not supported"),
        ("a = 1 / 0", TaichiCompilationError, "ZeroDivisionError"),
        ("ti.activate(x, [0, 0])", TaichiCompilationError, "takes a node of a layout tree"),
        ("ti.mesh_local(x)", TaichiCompilationError, "does not support meshes"),
    ],
)  # fmt: skip
def test_mistake(tmp_path, body, kind, words):
    module = load(tmp_path / "mistake.py", (PRELUDE + textwrap.indent(body, "    ")).encode())
    with pytest.raises(kind, match=words) as caught:
        module.run(1, 1.0, ti.Vector([1, 2]))
    assert "mistake.py" in str(caught.value)


def test_an_error_shows_each_call_with_a_caret_and_no_compiler_frame():
    @ti.func
    def inner(größe):
        return größe + missing  # noqa: F821

    @ti.kernel
    def outer():
        a = 2 * inner(1)

    with pytest.raises(ti.TaichiNameError) as caught:
        outer()
    first = inner.__wrapped__.__code__.co_firstlineno
    assert str(caught.value).splitlines()[1:] == [
        f'File "{__file__}", line {first + 6}, in outer',
        "    a = 2 * inner(1)",
        "            ^^^^^^^^",
        f'File "{__file__}", line {first + 2}, in inner',
        "    return größe + missing  # noqa: F821",
        "                   ^^^^^^^",
        "name 'missing' is not defined",
    ]
    assert "_tracing" not in "".join(traceback.format_exception(caught.value))


def test_an_error_in_a_plain_function_keeps_that_function_s_frames():
    def plain(value):
        return math.log(value)

    @ti.kernel
    def run():
        a = plain(-1)

    with pytest.raises(TaichiCompilationError, match="ValueError") as caught:
        run()
    frames = traceback.extract_tb(caught.value.__cause__.__traceback__)
    assert [frame.name for frame in frames] == ["plain"]


def test_a_value_cannot_outlive_its_kernel():
    kept = []

    @ti.kernel
    def keep(n: ti.i32):
        kept.append(n + 1)

    @ti.kernel
    def reuse() -> ti.i32:
        return kept[0]

    keep(1)
    with pytest.raises(TaichiSyntaxError, match="another kernel"):
        reuse()
    with pytest.raises(TaichiSyntaxError, match="only inside"):
        kept[0] + 1


def test_runaway_unrolling_is_stopped(monkeypatch):
    monkeypatch.setattr(sys.modules["taichi_lite._language.trace"], "MAX_STEPS", 1000)

    @ti.kernel
    def run():
        for i, j in ti.static(ti.ndrange(10**12, 10**12)):
            pass

    with pytest.raises(TaichiCompilationError, match="unrolls to more than"):
        run()


def test_unsupported_features_are_named_and_absent():
    with pytest.raises(NotImplementedError, match="meshes"):
        ti.Mesh
    assert not hasattr(ti, "Mesh")


ODD_SOURCE = '''\
import taichi_lite as ti
class Holder:
\t@staticmethod
\t@ti.kernel
\tdef run(größe: ti.i32) -> ti.i32:
\t\t"""Text
that is not indented."""
# neither is this comment
\t\treturn (größe +
1
)
after = 1
'''


def test_odd_source_compiles_as_it_was_imported(tmp_path):
    path = tmp_path / "a name with spaces.py"
    module = load(path, b"\xef\xbb\xbf" + ODD_SOURCE.replace("\n", "\r\n").encode())
    path.write_text(ODD_SOURCE.replace("+", "-"), encoding="utf-8")
    assert module.Holder.run(4) == 5


def test_missing_source_is_explained():
    names = {}
    exec("def run():\n    pass", names)
    with pytest.raises(TaichiCompilationError, match="source of 'run' is not available"):
        ti.kernel(names["run"])()
