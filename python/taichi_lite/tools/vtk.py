"""Writes particles, meshes and grids for ParaView."""

from __future__ import annotations

import itertools
import math
import os
import re
from pathlib import Path
from typing import Any

from taichi_lite.tools import _vtk_arrays, _vtk_datasets, _vtk_files
from taichi_lite.tools._vtk_arrays import Data
from taichi_lite.tools._vtk_files import Step

__all__ = ["VTKSeries", "write_vtk"]


def write_vtk(scalar_field: Any, filename: str | os.PathLike[str]) -> None:
    """Writes a 2-D or 3-D field to `filename` + ".vtr", as cell data that is named `filename`."""
    name = os.fspath(filename)
    dataset = _vtk_datasets.unit_cubes(scalar_field, name)
    with _vtk_files.replacing(Path(name + dataset.suffix)) as draft:
        _vtk_files.write_dataset(dataset, draft)


def _checked_time(time: object) -> float:
    values = _vtk_arrays.read(time, "time").values
    if values.shape != ():
        raise TypeError(f"time must be one number, but has shape {values.shape}")
    if not math.isfinite(values):
        raise ValueError(f"time must be finite, not {values}")
    return float(values)


class VTKSeries:
    """A time series: the .pvd file that ParaView opens, and a file beside it for each step.

    The first write replaces any series that is at `path`. With `resume`, it keeps the steps whose
    times are earlier than its own. The series is whole after every write, and needs no closing.

    `point_data` and `cell_data` are dicts of fields, arrays or tensors by name, or struct fields.
    """

    def __init__(self, path: str | os.PathLike[str], *, resume: bool = False) -> None:
        _vtk_files.require_writer()  # now, and not after the first hour of a simulation
        folder, name = os.path.split(os.fspath(path))
        self._stem = name.removesuffix(".pvd")
        if self._stem in ("", ".", ".."):
            raise ValueError(f"a series needs a file name, such as 'out/run.pvd', not {path!r}")
        if "\\" in name:
            raise ValueError(f"ParaView would take the backslash in {name!r} for a /; use / itself")
        _vtk_files.check_name(self._stem)
        self._path = Path(folder, f"{self._stem}.pvd").absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._steps = self._resumed_steps() if resume and self._path.exists() else []
        self._has_written = False

    @property
    def path(self) -> Path:
        """The .pvd file."""
        return self._path

    @property
    def times(self) -> tuple[float, ...]:
        """The time of each step, including those that were resumed."""
        return tuple(step.time for step in self._steps)

    def write_particles(
        self, time: float, positions: Any, *, point_data: Data = None, where: Any = None
    ) -> None:
        """Adds a step of 2-D or 3-D points. Those at which `where` is zero are left out."""
        self._write(_checked_time(time), _vtk_datasets.particles(positions, point_data, where))

    def write_mesh(
        self,
        time: float,
        positions: Any,
        *,
        lines: Any = None,
        triangles: Any = None,
        quads: Any = None,
        tetrahedra: Any = None,
        hexahedra: Any = None,
        point_data: Data = None,
        cell_data: Data = None,
    ) -> None:
        """Adds a step of cells, given by the indices of their corners: flat, or a row for each.

        With several kinds of cell, `cell_data` covers them in the order of these parameters.
        """
        indices = {
            "lines": lines,
            "triangles": triangles,
            "quads": quads,
            "tetrahedra": tetrahedra,
            "hexahedra": hexahedra,
        }
        time = _checked_time(time)
        self._write(time, _vtk_datasets.mesh(positions, indices, point_data, cell_data))

    def write_grid(
        self,
        time: float,
        *,
        point_data: Data = None,
        cell_data: Data = None,
        origin: Any = 0.0,
        spacing: Any = 1.0,
    ) -> None:
        """Adds a step of a regular grid, whose arrays are indexed [x, y] or [x, y, z].

        The point [i, j] is at `origin + (i, j) * spacing`, and is the lowest corner of cell [i, j].
        """
        time = _checked_time(time)
        self._write(time, _vtk_datasets.image(point_data, cell_data, origin, spacing))

    def _number(self, step: Step) -> int:
        """The number in the name of the step's file, or -1 if this series never gives that name."""
        found = re.fullmatch(rf"{re.escape(self._stem)}_([0-9]{{6,}})\.vt[iu]", step.file)
        return int(found[1]) if found else -1

    def _resumed_steps(self) -> list[Step]:
        try:
            steps = _vtk_files.read_collection(self._path)
            for earlier, later in itertools.pairwise([Step(-math.inf, ""), *steps]):
                if self._number(later) < 0:
                    raise ValueError(f"it lists {later.file!r}, which is not one of its own files")
                if not (earlier.time < later.time and self._number(earlier) < self._number(later)):
                    raise ValueError("its steps are not in order")
        except ValueError as error:
            raise ValueError(f"cannot resume {self._path}: {error}") from None
        return [step for step in steps if self._path.with_name(step.file).exists()]

    def _earlier_files(self) -> set[str]:
        """The files that an earlier run wrote for this series. No others are ever deleted."""
        try:
            steps = _vtk_files.read_collection(self._path)
        except (FileNotFoundError, ValueError):
            return set()
        return {step.file for step in steps if self._number(step) >= 0}

    def _write(self, time: float, dataset: _vtk_datasets.Dataset) -> None:
        if self._has_written and time <= self._steps[-1].time:
            raise ValueError(
                f"time must increase, but {time} follows {self._steps[-1].time}; "
                "to write several things for one time, give each a series of its own"
            )
        kept = [step for step in self._steps if step.time < time]
        if kept and not kept[-1].file.endswith(dataset.suffix):
            raise ValueError(
                "one series cannot hold both grids and particles or meshes; give each its own"
            )
        number = self._number(kept[-1]) + 1 if kept else 0
        step = Step(time, f"{self._stem}_{number:06d}{dataset.suffix}")
        stale = set() if self._has_written else self._earlier_files() - {s.file for s in kept}

        # Wherever the process dies, the collection lists only whole files with their own times.
        with _vtk_files.replacing(self._path.with_name(step.file)) as draft:
            _vtk_files.write_dataset(dataset, draft)
            if step.file in stale:
                _vtk_files.write_collection(kept, self._path)
                self._steps = kept
        _vtk_files.write_collection([*kept, step], self._path)
        self._steps, self._has_written = [*kept, step], True
        for file in stale - {step.file}:
            self._path.with_name(file).unlink(missing_ok=True)
