"""Reads VTK files back with Kitware's readers, which ParaView uses, and not with pyevtk."""

from xml.etree import ElementTree

import numpy as np
import pytest

pytest.importorskip("pyevtk")
readers = pytest.importorskip("vtkmodules.vtkIOXML")

TRIANGLE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def read(path):
    reader = {
        ".vti": readers.vtkXMLImageDataReader,
        ".vtr": readers.vtkXMLRectilinearGridReader,
        ".vtu": readers.vtkXMLUnstructuredGridReader,
    }[path.suffix]()
    complaints = []
    for event in ("ErrorEvent", "WarningEvent"):
        reader.AddObserver(event, lambda _, event: complaints.append(event))
    reader.SetFileName(str(path))
    reader.Update()
    assert complaints == []
    return reader.GetOutput()


def steps_of(path):
    """The dataset for each time. The reader of .pvd files is in ParaView, and not in VTK."""
    entries = ElementTree.parse(path).findall("Collection/DataSet")
    return {float(each.get("timestep")): read(path.parent / each.get("file")) for each in entries}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
