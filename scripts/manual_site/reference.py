"""Writes the API reference from the docstrings, as Markdown with Sphinx's directives."""

import ast
import dataclasses
import enum
import functools
import inspect
import re
import types
from collections.abc import Iterable, Iterator

from .catalogue import Catalogue, contents
from .signatures import signature_of
from .subjects import INTERNAL_MEMBERS, SUBJECTS, Subject

_PROPERTIES = (property, functools.cached_property, types.GetSetDescriptorType)
# The package makes these, so their constructors are not for users.
_MADE_BY_THE_PACKAGE = {"ti.ArgPack", "ti.Axis", "ti.SNode", "ti.aot.LoadedModule"}
_MADE_BY_THE_PACKAGE |= {"ti.Field", "ti.MatrixField", "ti.ScalarField", "ti.StructField"}
_MADE_BY_THE_PACKAGE |= {"ti.Ndarray", "ti.graph.Graph", "ti.graph.Sequential"}
_MADE_BY_THE_PACKAGE |= {"ti.ui.Canvas", "ti.ui.Event", "ti.ui.Gui"}


def _directive(kind: str, head: str, *paragraphs: str, option: str = "") -> str:
    body = "\n\n".join(filter(None, paragraphs))
    # A fence must be longer than those within it.
    fence = "`" * (1 + max(map(len, re.findall("`{3,}", body)), default=2))
    return f"{fence}{{py:{kind}}} {head}\n{option}\n\n{body}\n{fence}"


def _listing(label: str, names: Iterable[str]) -> str:
    text = ", ".join(f"`{name}`" for name in names)
    return text and f"{label}: {text}."


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "taichi_lite"


def _own_members(kind: type, catalogue: Catalogue) -> Iterator[tuple[str, object]]:
    """Those that no base class in the reference has."""
    described = [base for base in kind.__mro__[1:] if catalogue.name_of(base)]
    internal = {name for base in kind.__mro__ for name in INTERNAL_MEMBERS.get(base.__name__, ())}
    for name in sorted(set(dir(kind)) - internal):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        is_inherited = any(hasattr(base, name) for base in described) and not (
            owner is kind and vars(kind)[name].__doc__
        )
        if not name.startswith("_") and _is_ours(owner) and not is_inherited:
            yield name, vars(owner)[name]


def _member_text(kind: type, name: str) -> str:
    """A member with no docstring has that of the one that it overrides."""
    texts = (getattr(base, name).__doc__ for base in kind.__mro__ if name in vars(base))
    return inspect.cleandoc(next(filter(None, texts), ""))


def _members(kind: type, catalogue: Catalogue) -> Iterator[str]:
    if issubclass(kind, enum.Enum):
        yield _listing("Members", kind.__members__)
        return
    members = dict(_own_members(kind, catalogue))
    constants = [n for n, m in members.items() if n.isupper() and not isinstance(m, _PROPERTIES)]
    yield _listing("Constants", constants)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        yield _listing("Attributes", (name for name in names if not name.startswith("_")))
    for name, member in members.items():
        if isinstance(member, _PROPERTIES):
            yield _directive("property", name, _member_text(kind, name))
        elif inspect.isroutine(member):
            head = name + signature_of(getattr(kind, name), catalogue)
            option = ":staticmethod:" if isinstance(member, staticmethod | classmethod) else ""
            yield _directive("method", head, _member_text(kind, name), option=option)


def _class(name: str, kind: type, catalogue: Catalogue) -> str:
    text = inspect.cleandoc(kind.__doc__ or "")
    if issubclass(kind, Exception):
        bases = [catalogue.name_of(base) or base.__name__ for base in kind.__bases__]
        return _directive("exception", name, text, _listing("Bases", bases))
    is_called = name.startswith("ti.") and name not in _MADE_BY_THE_PACKAGE
    head = name
    if is_called and not issubclass(kind, enum.Enum):
        head += signature_of(kind, catalogue)
    base = next(filter(catalogue.name_of, kind.__mro__[1:]), None)
    has_members = base is not None and any(_members(base, catalogue))
    inherited = f"It also has the members of `{catalogue.name_of(base)}`." if has_members else ""
    return _directive("class", head, text, inherited, *_members(kind, catalogue))


def _entry(name: str, value: object, catalogue: Catalogue) -> str:
    main_name = catalogue.name_of(value) or name
    if main_name != name:
        return _directive("data", name, f"The same as `{main_name}`.")
    if isinstance(value, ast.FunctionDef):
        head = f"{name}({ast.unparse(value.args)})"
        result = f" -> {ast.unparse(value.returns)}" if value.returns else ""
        return _directive("function", head + result, ast.get_docstring(value) or "")
    if inspect.isclass(value):
        return _class(name, value, catalogue)
    if callable(value) and inspect.isroutine(inspect.unwrap(value)):
        head = name + signature_of(value, catalogue)
        return _directive("function", head, inspect.getdoc(value) or "")
    if name == "ti.root":  # the only object of its class
        text = inspect.getdoc(value) or ""
        return _directive("class", name, text, *_members(type(value), catalogue))
    shown = f":value: {value!r}" if isinstance(value, str | float) else ""
    return _directive("data", name, option=shown)


def _page(subject: Subject, catalogue: Catalogue) -> str:
    def link(code: re.Match[str]) -> str:
        return f"{{py:obj}}{code[0]}" if code[1] in catalogue.objects else code[0]

    parts = [f"# {subject.title}", subject.introduction]
    for section in subject.sections:
        parts += [f"## {section.title}", section.note]
        parts += [_entry(name, value, catalogue) for name, value in contents(section)]
    return re.sub(r"(?<!`)`([^`\n]+)`", link, "\n\n".join(filter(None, parts))) + "\n"


def pages() -> dict[str, str]:
    """The Markdown of each subject, by the name of its page."""
    catalogue = Catalogue()
    return {f"api-{subject.page}": _page(subject, catalogue) for subject in SUBJECTS}
