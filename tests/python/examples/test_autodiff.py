import numpy as np
import pytest

import autodiff_step
import taichi_lite as ti
from taichi_lite.examples import throw


@pytest.mark.init(default_fp=ti.f64)
def test_the_gradient_through_a_bounce_agrees_with_differences():
    simulation = throw.Simulation(12, duration=0.04)
    simulation.launch[None] = (1, -6)
    with ti.ad.Tape(simulation.loss):
        simulation.throw()
    gradient = np.array(simulation.launch.grad[None].to_list())
    assert simulation.velocity[simulation.steps, 0].y > -3

    def loss_at(offset):
        simulation.launch[None] = np.array([1, -6]) + offset
        simulation.throw()
        return simulation.loss[None]

    differences = [(loss_at(step) - loss_at(-step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5)


@pytest.mark.large
def test_the_throws_close_in_on_the_target():
    simulation = throw.Simulation(32)
    for _ in range(25):
        simulation.advance()
    assert simulation.losses[-1] < 0.01 * simulation.losses[0]


@pytest.mark.large
@pytest.mark.backend("cpu")
def test_the_benchmark_reports_time_and_memory(capsys):
    assert (
        autodiff_step.main(["--side", "8", "--cells", "16", "--steps", "2", "--samples", "1"]) == 0
    )
    assert "MiB at peak" in capsys.readouterr().out.splitlines()[1]
