"""Whole programs to time: the gallery, and examples that come with Taichi."""

from __future__ import annotations

import importlib
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from answers import Array


@dataclass(frozen=True)
class Simulation:
    """Its answer is right if one field agrees with another package's, from the same start."""

    field: str
    steps: int  # that are timed
    path: str = ""  # among Taichi's examples; empty for the gallery's
    setup: Sequence[str] = ()
    step: Sequence[tuple[Any, ...]] = (("advance",),)  # functions, each with its arguments
    tolerance: float = 1e-3  # on the error's 2-norm over the answer's
    is_random: bool = False  # then only the mean of the field is compared

    def load(self, ti: Any, name: str, examples: Path) -> tuple[Callable[[], None], dict[str, Any]]:
        """What advances it by a step, and its fields."""
        program: Any
        if self.path:
            # One of them has its main loop outside any function.
            ti.GUI = lambda *_, **__: SimpleNamespace(running=False)
            program = SimpleNamespace(**runpy.run_path(str(examples / self.path)))
        else:
            program = importlib.import_module(f"taichi_lite.examples.{name}").Simulation()
        for function in self.setup:
            getattr(program, function)()
        calls = [(getattr(program, function), arguments) for function, *arguments in self.step]

        def advance() -> None:
            for function, arguments in calls:
                function(*arguments)
            ti.sync()

        kinds = (ti.ScalarField, ti.MatrixField)
        return advance, {k: v for k, v in vars(program).items() if isinstance(v, kinds)}

    def error(self, result: Array, expected: Array) -> float:
        if self.is_random:
            return float(abs(result.mean(dtype=float) / expected.mean(dtype=float) - 1))
        return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))


def _runge_kutta_stage(number: int) -> list[tuple[Any, ...]]:
    return [("compute_W",), ("compute_F_thinc",), ("update_Q", number), ("set_bc",)]


GALLERY = {
    "mpm": Simulation("velocity", 5),
    "smoke": Simulation("velocity", 20),
    "cloth": Simulation("position", 10),
    "nbody": Simulation("velocity", 10),
    "wake": Simulation("velocity", 10),
    "path_tracer": Simulation("light", 3, tolerance=0.01, is_random=True),
}

EXAMPLES = {
    "mpm88": Simulation("v", 20, "simulation/mpm88.py", step=[("substep",)] * 25),
    "mpm99": Simulation("v", 20, "simulation/mpm99.py", ["initialize"], [("substep",)] * 19),
    "mpm3d": Simulation("F_v", 20, "simulation/mpm3d.py", ["init"], [("substep",)] * 10),
    "fractal": Simulation("pixels", 40, "simulation/fractal.py", [], [("paint", 0.3)], 0.01),
    "sdf_renderer": Simulation(
        "color_buffer", 3, "rendering/sdf_renderer.py", [], [("render",)], 0.02, is_random=True
    ),
    "euler": Simulation(
        "Q",
        10,
        "simulation/euler.py",
        ["set_ic", "set_bc"],
        [("calc_dt",), ("copy_to_old",), *_runge_kutta_stage(0), *_runge_kutta_stage(1)],
    ),
    "pbf2d": Simulation(
        "positions", 200, "simulation/pbf2d.py", ["init_particles"], [("move_board",), ("run_pbf",)]
    ),
    "nbody": Simulation(
        "vel", 20, "simulation/nbody.py", ["initialize"], [("compute_force",), ("update",)]
    ),
}
