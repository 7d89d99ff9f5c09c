import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taichi_lite.examples import mpm


def masses(simulation):
    return np.where(simulation.body.to_numpy() == mpm.WATER, 1, mpm.SOLID_DENSITY)


def energy(simulation):
    """Kinetic and gravitational energy. The elastic part starts at zero and is never negative."""
    kinetic = 0.5 * (simulation.velocity.to_numpy() ** 2).sum(axis=1)
    return masses(simulation) @ (kinetic + mpm.GRAVITY * simulation.position.to_numpy()[:, 1])


def test_only_gravity_changes_momentum_away_from_the_walls(schedule):
    simulation = mpm.Simulation(cells=64)
    positions = 0.5 + 0.7 * (simulation.position.to_numpy() - 0.5)
    # A converging flow, so that there is stress between the particles.
    velocities = (0.3, 0.5) - 2 * (positions - 0.5)
    simulation.position.from_numpy(positions)
    simulation.velocity.from_numpy(velocities.astype(np.float32))
    steps = 100
    for _ in range(steps):
        simulation.step()

    weights = masses(simulation)
    result = simulation.velocity.to_numpy()
    free_fall = velocities - (0, mpm.GRAVITY * steps * simulation.dt)
    assert np.abs(result - free_fall).max() > 0.1
    np.testing.assert_allclose(
        np.average(result, 0, weights), np.average(free_fall, 0, weights), atol=1e-4
    )


@pytest.mark.large
def test_the_dam_breaks_without_gaining_energy():
    simulation = mpm.Simulation(cells=48)
    initial = energy(simulation)
    for _ in range(10):
        for _ in range(150):
            simulation.step()
        assert energy(simulation) < 1.001 * initial
    water = simulation.position.to_numpy()[simulation.body.to_numpy() == mpm.WATER]
    assert water[:, 0].max() > 0.7


def test_snow_forgets_a_stretch_that_jelly_remembers():
    simulation = mpm.Simulation(cells=32)
    simulation.deformation.fill([[1.05, 0], [0, 0.9]])
    simulation.step()
    body = simulation.body.to_numpy()
    stretches = np.linalg.svd(simulation.deformation.to_numpy(), compute_uv=False)
    assert np.abs(stretches[body == mpm.SNOW] - mpm.SNOW_YIELDS[::-1]).max() < 1e-5
    assert np.abs(stretches[body == 1] - (1.05, 0.9)).max() < 1e-5


@pytest.mark.large
def test_the_demo_saves_an_animation(tmp_path):
    path = tmp_path / "new" / "mpm.gif"
    options = ["--cells", "64", "--frames", "3", "--no-window", "--output", path]
    script = Path(__file__).parents[3] / "examples/mpm.py"
    assert str(path) in subprocess.check_output([sys.executable, script, *options], text=True)
    with Image.open(path) as animation:
        assert animation.n_frames == 3
