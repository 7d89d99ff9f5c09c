"""Lets the child processes of this one import a stand-in under the name that it stands for."""

from __future__ import annotations

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
# Each folder holds one package, of that name.
TAICHI = os.path.join(_HERE, "for_children")
TORCH_SCATTER = os.path.join(_HERE, "for_children_with_torch_scatter")


def pass_on(folder: str) -> None:
    """`multiprocessing` gives its children `sys.path`, and any other child reads the variables."""
    if folder not in sys.path:
        sys.path.insert(1, folder)  # programs take the first entry for their own folder
    inherited = os.environ.get("PYTHONPATH")
    entries = inherited.split(os.pathsep) if inherited else []
    others = [entry for entry in entries if entry != folder]
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others])
    os.environ["TAICHI_LITE_INTERPRETER"] = f"{sys.hexversion} {os.path.realpath(sys.prefix)}"
