"""Set FUZZ_SEEDS to a range such as 1000:5000 for a longer run."""

import os

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing.differentiable import OUTPUTS, Program

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:8").split(":")))


class Instance:
    """A program with its memory. Every buffer starts random, and so is an input too."""

    def __init__(self, program, folder):
        make = ti.ndarray if program.uses_arrays else ti.field
        self.buffers = {
            name: make(ti.f64, shape, needs_grad=True, needs_dual=True)
            for name, shape in program.shapes.items()
        }
        path = folder / f"program{program.seed}.py"
        path.write_text(program.source)
        names = {"ti": ti, "__name__": path.stem, **self.buffers}
        exec(compile(program.source, str(path), "exec"), names)
        self.kernel = names["run"]
        self.arguments = self.buffers if program.uses_arrays else {}

    def load(self, arrays, role=None):
        for name, buffer in self.buffers.items():
            target = getattr(buffer, role) if role else buffer
            target.from_numpy(arrays.get(name, np.zeros(buffer.shape)))

    def product(self, arrays, role=None):
        buffers = {k: getattr(v, role) if role else v for k, v in self.buffers.items()}
        return sum(np.sum(buffers[name].to_numpy() * array) for name, array in arrays.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_both_modes_agree_with_central_differences(seed, init, tmp_path):
    program = Program(seed)
    init(default_fp=ti.f64, cpu_lanes=[0, 1, 4][seed % 3], debug=seed % 8 == 7)
    instance = Instance(program, tmp_path)
    rng = np.random.default_rng(seed)
    point, direction, weights = (
        {name: rng.uniform(-1, 1, program.shapes[name]) for name in names}
        for names in (program.shapes, program.shapes, OUTPUTS)
    )

    def loss_at(step):
        instance.load({name: point[name] + step * direction[name] for name in point})
        instance.kernel(**instance.arguments)
        return instance.product(weights)

    # A step may happen to cross a jump, and then the other does not.
    differences = [(loss_at(step) - loss_at(-step)) / (2 * step) for step in (1e-6, 1e-8)]
    loss = loss_at(0)
    instance.load(weights, "grad")
    instance.kernel.grad(**instance.arguments)
    reverse = instance.product(direction, "grad")

    instance.load(point)
    instance.load(direction, "dual")
    x, y = instance.buffers["x"], instance.buffers["y"]
    with ti.ad.FwdMode(y, x, seed=direction["x"], clear_gradients=False):
        instance.kernel(**instance.arguments)
    forward = instance.product(weights, "dual")

    assert instance.product(weights) == pytest.approx(loss, rel=1e-10, abs=1e-10), program.source
    assert forward == pytest.approx(reverse, rel=1e-9, abs=1e-9), program.source
    coarse, fine = np.abs(differences)
    if fine > 10 * coarse > 1e4:
        pytest.skip("the program is chaotic: its differences grow as the step shrinks")
    assert pytest.approx(reverse, rel=2e-6, abs=2e-6) in differences, program.source
