"""VTK's XML files: one for each dataset, and the .pvd collection that gives them times."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from xml.parsers import expat

from taichi_lite._base import extras
from taichi_lite.tools._vtk_arrays import Table
from taichi_lite.tools._vtk_datasets import Dataset

# A parser turns a tab or a line break in an attribute into a space, unless it is a reference.
_REFERENCES = {ord(character): f"&#{ord(character)};" for character in '&<>"\t\n\r'}
_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"

# ParaView's filters start from the array that has the role, which goes by the components.
_ROLES = {1: "Scalars", 3: "Vectors", 9: "Tensors"}


class Step(NamedTuple):
    time: float
    file: str  # relative to the collection


def require_writer() -> ModuleType:
    return extras.require("pyevtk.vtk", "writing VTK files")


def check_name(name: str) -> None:
    if not name:
        raise ValueError("a name in a VTK file cannot be empty")
    if found := re.search(_NOT_IN_XML, name):
        raise ValueError(f"the name {name!r} has the character {found[0]!r}, which XML cannot hold")


def _escaped(name: str) -> str:
    """A name as the value of an attribute. pyevtk writes what it is given, without escaping."""
    check_name(name)
    return name.translate(_REFERENCES)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the place of `path` in one step."""
    path.parent.stat()  # so that the error names the missing folder, and not the draft
    draft = path.with_name(f".draft.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _roles(tables: dict[str, Table]) -> dict[str, str]:
    """The first array that fits each role."""
    return {
        _ROLES[table.shape[1]]: _escaped(name)
        for name, table in reversed(tables.items())
        if table.shape[1] in _ROLES
    }


def write_dataset(dataset: Dataset, path: Path) -> None:
    """`path` ends in the dataset's suffix."""
    pyevtk = require_writer()
    file_type = getattr(pyevtk, f"Vtk{dataset.kind}")
    file = pyevtk.VtkFile(str(path).removesuffix(dataset.suffix), file_type)
    with file.xml.stream as stream:
        file.xml.openElement(dataset.kind).addAttributes(**dataset.attributes)
        file.xml.openElement("Piece").addAttributes(**dataset.piece_attributes)
        for section, tables in dataset.sections.items():
            file.openElement(section)
            if section in ("PointData", "CellData"):
                file.xml.addAttributes(**_roles(tables))
            for name, table in tables.items():
                file.addHeader(_escaped(name), table.dtype.name, *table.shape)
            file.closeElement(section)
        file.closePiece()
        file.closeGrid()
        for tables in dataset.sections.values():
            for table in tables.values():
                # appendData would make a Python object of every number, and takes no matrices.
                file.appendHeader(table.dtype.name, *table.shape)
                stream.write(table.ravel().data)
        file.save()


def write_collection(steps: Iterable[Step], path: Path) -> None:
    # Without "./", ParaView takes a name such as "a:b" for an absolute path on Windows.
    lines = [
        '<?xml version="1.0"?>',
        '<VTKFile type="Collection" version="0.1">',
        "  <Collection>",
        *(f'    <DataSet timestep="{time!r}" file="./{_escaped(file)}"/>' for time, file in steps),
        "  </Collection>",
        "</VTKFile>\n",
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(lines), encoding="utf-8")


def read_collection(path: Path) -> list[Step]:
    """Raises ValueError if the file is not a collection whose datasets have times."""
    elements: list[tuple[str, dict[str, str]]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: elements.append((tag, attributes))
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, LookupError) as error:  # the latter for an unknown encoding
        raise ValueError(f"it is not XML ({error})") from None
    if [tag for tag, _ in elements[:2]] != ["VTKFile", "Collection"]:
        raise ValueError("it is not a VTK collection")
    try:
        return [
            Step(float(entry["timestep"]), entry["file"].removeprefix("./"))
            for _, entry in elements[2:]
        ]
    except (KeyError, ValueError):
        raise ValueError("one of its datasets lacks a time or a file") from None
