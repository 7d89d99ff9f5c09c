"""An invariant or a known solution for each example but MPM, which has a file of its own."""

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.examples import cloth, nbody, path_tracer, smoke, splash, wake


def test_smoke_rises_in_a_flow_without_divergence():
    simulation = smoke.Simulation(12)
    simulation.smoke[4, 3] = (50, 0, 0)
    simulation.advance(sweeps=70)
    velocity = simulation.velocity.to_numpy()
    divergence = sum(np.diff(velocity[..., k], axis=k, append=0) for k in range(2))
    assert velocity[4, 3, 1] > 0.01
    assert np.abs(divergence).max() < 1e-3 * velocity[4, 3, 1]


def test_springs_do_not_move_the_cloth_s_centre_of_mass():
    simulation = cloth.Simulation(8)
    crumpled = simulation.position.to_numpy() + np.random.default_rng(0).normal(0, 0.01, (8, 8, 3))
    simulation.position.from_numpy(crumpled + (0, 1, 0))
    for _ in range(20):
        simulation.step()
    velocity = simulation.velocity.to_numpy().reshape(-1, 3)
    assert velocity.std(axis=0).min() > 0.01
    fall = cloth.GRAVITY * 20 * simulation.dt
    np.testing.assert_allclose(velocity.mean(axis=0), (0, -fall, 0), atol=1e-4)


@pytest.mark.large
def test_the_cloth_stays_on_the_ball():
    simulation = cloth.Simulation(24)
    for _ in range(100):
        simulation.advance()
    distance = np.linalg.norm(simulation.position.to_numpy(), axis=2)
    assert distance.min() == pytest.approx(cloth.BALL_RADIUS, abs=0.015)
    assert simulation.position[0, 0].y < 0 < simulation.position[12, 12].y


def test_the_splash_keeps_its_momentum_far_from_where_it_began():
    simulation = splash.Simulation(8)
    count = simulation.position.shape[0]
    start = simulation.position.to_numpy() + (-300, 200, 1000)
    velocity = np.random.default_rng(0).normal(0, 1, (count, 3))
    simulation.position.from_numpy(start)
    simulation.velocity.from_numpy(velocity)
    for _ in range(3):
        simulation.step()
    expected = velocity.mean(axis=0) - (0, splash.GRAVITY * 3 * simulation.dt, 0)
    np.testing.assert_allclose(simulation.velocity.to_numpy().mean(axis=0), expected, atol=1e-4)


def test_the_splash_activates_the_blocks_that_its_particles_touch_and_no_others():
    simulation = splash.Simulation(8)
    simulation.step()
    corners = np.floor(simulation.position.to_numpy() * 8 - 0.5).astype(int)
    simulation.step()
    nodes = corners[:, None] + np.array(list(np.ndindex(3, 3, 3)))
    expected = np.unique(nodes.reshape(-1, 3) // splash.BLOCK * splash.BLOCK, axis=0)
    assert sorted(simulation.active_blocks().tolist()) == expected.tolist()


def test_two_bodies_follow_their_circular_orbit():
    simulation = nbody.Simulation(2)
    rate = np.sqrt(2 * (0.5**2 + nbody.SOFTENING**2) ** -1.5)
    simulation.position.from_numpy(np.array([[0.25, 0], [-0.25, 0]]))
    simulation.velocity.from_numpy(rate * np.array([[0, 0.25], [0, -0.25]]))
    for _ in range(100):
        simulation.step()
    angle = rate * 100 * nbody.DT
    expected = np.outer([0.25, -0.25], [np.cos(angle), np.sin(angle)])
    np.testing.assert_allclose(simulation.position.to_numpy(), expected, atol=1e-4)


def test_a_shear_wave_decays_at_the_rate_of_the_viscosity():
    simulation = wake.Simulation(16)
    simulation.radius, simulation.viscosity = 0.0, 1 / 6
    wavenumber, steps = 2 * np.pi / 16, 20
    wave = 0.01 * np.sin(wavenumber * np.arange(16))
    velocity = np.zeros((48, 16, 2))
    velocity[..., 0] = wake.INFLOW + wave
    simulation.velocity.from_numpy(velocity)
    simulation.start_from_velocity()
    simulation.advance(steps)
    # Nothing from either end has reached the middle yet.
    expected = wake.INFLOW + wave * np.exp(-simulation.viscosity * wavenumber**2 * steps)
    np.testing.assert_allclose(simulation.velocity.to_numpy()[24, :, 0], expected, atol=5e-5)


@pytest.mark.parametrize(
    ("material", "albedo"),
    [(path_tracer.MATTE, 0.5), (path_tracer.METAL, 0.8), (path_tracer.GLASS, 1)],
)
def test_a_ball_under_a_uniform_sky_is_as_bright_as_its_albedo(material, albedo):
    class Furnace(path_tracer.Simulation):
        @ti.func
        def sky(self, direction):
            return ti.math.vec3(1)

    simulation = Furnace(8, [((0, 0.9, 0), 3, (albedo,) * 3, material)])
    simulation.advance()
    np.testing.assert_allclose(simulation.light.to_numpy() / simulation.paths, albedo, rtol=1e-5)
