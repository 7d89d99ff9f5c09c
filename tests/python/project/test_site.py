"""The site refuses faulty pages, and its API reference covers every public name."""

import inspect
import pkgutil
import re

import pytest

import taichi_lite as ti
from manual_site import building, reference, subjects
from manual_site.catalogue import Catalogue

from .test_docstrings import UNNAMED_CLASSES, is_ours, public_modules, public_values

pytestmark = pytest.mark.backend("cpu")


@pytest.fixture(scope="module")
def text():
    return "\n".join(reference.pages().values())


@pytest.fixture(scope="module")
def entries(text):
    """The text of each entry that is not a member, by its name."""
    pattern = r"^(`{3,})\{py:\w+\} ([\w.]+)(.*?)^\1$"
    found = [(name, body) for _, name, body in re.findall(pattern, text, re.M | re.S)]
    assert len(dict(found)) == len(found)
    return dict(found)


def test_every_public_name_has_an_entry(entries):
    missing = []
    for module in public_modules():
        address = module.__name__.replace("taichi_lite", "ti")
        for name, value in public_values(module).items():
            # Users write `ti.ui.Window` for `ti.ui.window.Window`, and `ti.f32` for its like.
            homes = [address, address.rpartition(".")[0], "ti"]
            names = [f"{home}.{name}" for home in homes if f"{home}.{name}" in entries]
            objects = [pkgutil.resolve_name(n.replace("ti", "taichi_lite", 1)) for n in names]
            if not (inspect.ismodule(value) or any(each is value for each in objects)):
                missing.append(f"{address}.{name}")
    assert missing == ["ti.ui.scene.WindowScene"]  # which only a window makes
    assert "WindowScene" in entries


def test_the_names_that_modules_without_all_assign_have_entries(entries):
    assigned = {name for name, value in vars(ti.types).items() if callable(value)}
    names = {name for name in assigned if name[0] != "_" and not hasattr(ti, name)}
    assert {"vector", "NDArray"} <= names
    assert {f"ti.types.{name}" for name in names} <= set(entries)


def test_every_function_of_torch_scatter_has_an_entry(entries):
    pytest.importorskip("torch")
    assert {f"ti.torch_scatter.{name}" for name in ti.torch_scatter.__all__} <= set(entries)


def test_the_classes_that_users_never_name_have_entries(entries):
    catalogue = Catalogue()
    for module, names in UNNAMED_CLASSES.items():
        for name in names:
            kind = pkgutil.resolve_name(f"taichi_lite.{module}:{name}")
            assert catalogue.name_of(kind) in entries, name


def test_every_method_and_property_is_under_its_class_or_a_base(entries):
    catalogue, missing = Catalogue(), []
    for kind in filter(inspect.isclass, catalogue.objects.values()):
        bodies = "".join(entries.get(catalogue.name_of(base), "") for base in kind.__mro__)
        described = set(re.findall(r"\{py:(?:method|property)\} (\w+)", bodies))
        for base in filter(is_ours, kind.__mro__):
            described |= subjects.INTERNAL_MEMBERS.get(base.__name__, set())
        for base in filter(is_ours, kind.__mro__):
            for name in vars(base).keys() - described:
                member = inspect.getattr_static(kind, name)
                if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                    missing.append((kind, name))
    assert missing == []


def test_signatures_have_public_names_only(entries, text):
    assert re.match(
        r"\(dtype, shape=None, .*layout: ti.Layout = ti.Layout.AOS\)", entries["ti.field"]
    )
    assert "background_color: int = 0x000000" in entries["ti.GUI"]
    assert "dtype=ti.f32" in entries["ti.linalg.SparseSolver"].partition("\n")[0]
    assert "The same as {py:obj}`ti.sin`" in entries["ti.math.sin"]
    heads = re.findall(r"^`+\{py:\w+\} (.*)", text, re.M)
    assert [head for head in heads if re.search(r"\b_\w|taichi_lite|<", head)] == []


@pytest.fixture
def build(tmp_path):
    """Builds a small manual, with these pages added or replaced."""
    pytest.importorskip("myst_parser")
    rows = "| [Guide](guide.md) | a |\n| [API](api.md) | b |\n| [Changes](../CHANGELOG.md) | c |\n"
    rows += "| [Notices](../THIRD_PARTY_NOTICES.md) | d |\n"
    pages = {
        "docs/index.md": f"# Manual\n\n## Start\n\n| Page | Topic |\n| --- | --- |\n{rows}",
        "docs/guide.md": "# Guide\n\n## `ti.init`, again\n\n[Changes](../CHANGELOG.md#next)\n",
        "docs/api.md": "# API\n",
        "CHANGELOG.md": "# Changes\n\n## Next\n\n[Starting](docs/guide.md#tiinit-again)\n",
        "THIRD_PARTY_NOTICES.md": "# Notices\n",
    }

    def build_with(changes):
        (tmp_path / "docs").mkdir()
        for name, page in (pages | changes).items():
            (tmp_path / name).write_text(page)
        return building.build(tmp_path, {"api-fields": "# Fields\n"}, tmp_path / "site")

    return build_with


def test_a_site_has_the_order_of_its_index_and_loads_nothing_from_other_hosts(build, tmp_path):
    assert build({})
    site = tmp_path / "site"
    front = (site / "index.html").read_text()
    order = re.findall(r'class="toctree-l\d[^>]*><a [^>]*href="([\w-]+)\.html', front)
    assert order == ["guide", "api", "api-fields", "CHANGELOG", "THIRD_PARTY_NOTICES"]
    remote = r"""(src=|<link[^>]*href=|url\(|@import )["']?(https?:)?//"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert [file for file in files if re.search(remote, file.read_text())] == []


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"docs/api.md": "# API\n\n[a](gone.md)\n"}, "gone.md"),
        ({"docs/api.md": "# API\n\n[a](guide.md#gone)\n"}, "'gone'"),
        ({"docs/api.md": "# API\n\n[a](#gone)\n"}, "'gone'"),
        ({"docs/api.md": "# API\n\n![a](gone.png)\n"}, "gone.png"),
        ({"docs/unlisted.md": "# Unlisted\n"}, "unlisted.md"),
    ],
)
def test_a_fault_fails_the_build(build, changes, complaint, capfd):
    assert not build(changes)
    assert complaint in capfd.readouterr().err
