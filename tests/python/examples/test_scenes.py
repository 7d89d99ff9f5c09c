"""The physics of the examples that `ti.ui` draws, and the light that their kernels work out."""

import numpy as np
import pytest

from taichi_lite.examples import _coast as coast
from taichi_lite.examples import _desert as desert
from taichi_lite.examples import lighthouse, silk


def water_of(simulation):
    is_present = simulation.is_present.to_numpy() == 1
    return simulation.position.to_numpy()[is_present], simulation.velocity.to_numpy()[is_present]


def test_a_squeezed_drop_bursts_and_keeps_its_momentum():
    simulation = lighthouse.Simulation(13)
    simulation.is_present.fill(0)
    simulation.pour(np.random.default_rng(0).normal((0.7, 0.8, 0.8), 0.04, (40, 3)), speed=0.2)
    _, before = water_of(simulation)
    for _ in range(3):
        simulation.step()
    _, after = water_of(simulation)
    fall = lighthouse.GRAVITY * 3 * simulation.dt
    np.testing.assert_allclose(after.mean(axis=0), before.mean(axis=0) - (0, fall, 0), atol=1e-4)
    assert after.std(axis=0).min() > 2 * before.std(axis=0).max()


@pytest.mark.large
def test_a_breaking_wave_gains_no_energy_and_stays_out_of_the_rocks():
    simulation = lighthouse.Simulation(64)
    energies, highest_at_the_tower = [], 0
    for _ in range(80):
        simulation.advance()
        position, velocity = water_of(simulation)
        energies.append((velocity**2).sum() / 2 + lighthouse.GRAVITY * position[:, 1].sum())
        is_near = np.hypot(*(position[:, ::2] - (coast.TOWER_X, coast.TOWER_Z)).T) < 0.3
        highest_at_the_tower = max(highest_at_the_tower, position[is_near, 1].max())
    assert max(energies) < 1.01 * energies[0]
    assert highest_at_the_tower > 4 * coast.DEPTH
    assert (coast.clearance(position) < -2 * simulation.dx).mean() < 0.005


def level_banner(cells):
    """One banner that lies level and free in still air, 2 above the origin."""
    simulation = silk.Simulation(cells, silk.BANNERS[:1])
    x, z = np.moveaxis(simulation.pattern.to_numpy(), -1, 0)
    simulation.position.from_numpy(np.dstack([x, np.full_like(x, 2), z - z.mean()])[None])
    simulation.is_free.fill(1)
    return simulation


def test_a_level_banner_falls_as_a_body_with_quadratic_drag():
    simulation, steps = level_banner(8), 50
    for _ in range(steps):
        simulation.step()
    terminal = np.sqrt(silk.GRAVITY / (silk.PRESSURE + silk.FRICTION))
    speed = terminal * np.tanh(silk.GRAVITY * steps * simulation.dt / terminal)
    velocity = simulation.velocity.to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(velocity, np.tile((0, -speed, 0), (len(velocity), 1)), atol=0.02)
    assert speed > 0.9 * terminal


@pytest.mark.large
@pytest.mark.parametrize("cells", [32, 96])
def test_the_strongest_wind_hardly_stretches_a_banner(cells):
    simulation = silk.Simulation(cells, silk.BANNERS[:2])
    hoist = simulation.position.to_numpy()[:, 0]
    simulation.wind_speed, simulation.gustiness = 11, 1.5
    for _ in range(100):
        simulation.advance()
    position = simulation.position.to_numpy()
    lengths = np.linalg.norm(np.diff(position, axis=1), axis=-1).sum(axis=1)
    np.testing.assert_allclose(lengths, silk.LENGTH, rtol=0.12)
    np.testing.assert_array_equal(position[:, 0], hoist)


@pytest.mark.large
def test_a_banner_shades_the_sand_that_sees_the_sun_through_it():
    simulation = level_banner(96)
    simulation.shade((0, 1, 5))
    sand = simulation.dunes.position.to_numpy()
    x, _, z = (sand + (2 - sand[:, 1:2]) / desert.SUN[1] * desert.SUN).T
    darkening = (simulation.dunes.paint.to_numpy() - simulation.dunes.colour.to_numpy())[:, 0]
    is_behind = (x > 0.3) & (x < 2) & (abs(z) < 0.15)
    assert is_behind.sum() > 50
    assert darkening[is_behind].min() > 0.1
    assert darkening[(x > 0.3) & (abs(z) > 0.8) & (z > -0.05)].max() < 1e-6
