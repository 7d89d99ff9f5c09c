"""Water, jelly and snow in a box, by the moving least squares material point method (MLS-MPM).

Particles carry the material. Each step scatters their momentum to a grid with atomics, applies
gravity and the walls there, and gathers the new velocities back.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import taichi_lite as ti
from taichi_lite.examples._mpm_picture import SIZE, painter
from taichi_lite.examples._player import play

GRAVITY = 9.8
WATER_STIFFNESS = 300.0  # the bulk modulus; the box is 1 wide and water has density 1
SOLID_SHEAR, SOLID_STIFFNESS = 40.0, 120.0  # Lamé's parameters
SOLID_DENSITY = 0.6
WALL = 3  # cells
SNOW_YIELDS = 0.975, 1.006  # the least and the greatest stretch that snow recovers from
WATER, SNOW = 0, 4  # any other body number is jelly
FRAME_TIME = 0.01


def scene(spacing: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Positions and body numbers: a column of water, three jellies and a snowball."""
    axis = np.arange(0.06, 0.94, spacing)
    z = (axis[:, None] + 1j * axis).ravel()
    z += np.random.default_rng(0).uniform(-0.3, 0.3, (z.size, 2)) @ [spacing, 1j * spacing]
    ring, star, block = z - (0.56 + 0.62j), z - (0.78 + 0.8j), (z - (0.76 + 0.3j)) * np.exp(0.5j)
    shapes = [
        (z.real < 0.38) & (z.imag < 0.8),
        (abs(ring) > 0.055) & (abs(ring) < 0.1),
        abs(star) < 0.08 + 0.03 * np.sin(5 * np.angle(star)),
        (abs(block.real) < 0.11) & (abs(block.imag) < 0.045),
        abs(z - (0.55 + 0.84j)) < 0.085,
    ]
    points = np.concatenate([z[inside] for inside in shapes])
    bodies = np.repeat(range(len(shapes)), [inside.sum() for inside in shapes])
    return np.column_stack([points.real, points.imag]).astype(np.float32), bodies.astype(np.int32)


class Simulation:
    resolution, frames = (SIZE, SIZE), 180

    def __init__(self, cells: int = 128) -> None:
        self.spacing = 0.5 / cells
        positions, bodies = scene(self.spacing)
        count = len(bodies)
        self.dt = dt = 0.016 / cells  # sound crosses about a third of a cell
        self.position = position = ti.Vector.field(2, ti.f32, count)
        self.velocity = velocity = ti.Vector.field(2, ti.f32, count)
        self.body = body = ti.field(ti.i32, count)
        velocity_gradient = ti.Matrix.field(2, 2, ti.f32, count)
        self.deformation = deformation = ti.Matrix.field(2, 2, ti.f32, count)
        grid = ti.Vector.field(3, ti.f32, (cells, cells))  # momentum or velocity, then mass
        position.from_numpy(positions)
        body.from_numpy(bodies)
        deformation.from_numpy(np.tile(np.eye(2, dtype=np.float32), (count, 1, 1)))

        @ti.func
        def stencil(point):
            """The first of the 3x3 nodes around a point, the offset from it, and the weights."""
            corner = ti.cast(point * cells - 0.5, ti.i32)
            offset = point * cells - corner
            low, high = 0.5 * (1.5 - offset) ** 2, 0.5 * (offset - 0.5) ** 2
            return corner, offset, ti.Matrix.rows([low, 1 - low - high, high])

        @ti.func
        def deform(p):
            """Advances a particle's deformation, and gives its mass and Kirchhoff stress."""
            identity = ti.Matrix.identity(ti.f32, 2)
            strain = (identity + dt * velocity_gradient[p]) @ deformation[p]
            volume = strain.determinant()
            mass, stress = 1.0, ti.Matrix.zero(ti.f32, 2, 2)
            if body[p] == WATER:
                # Water remembers only its volume, and does not pull.
                volume = ti.min(volume, 1.0)
                strain = ti.sqrt(volume) * identity
                stress = WATER_STIFFNESS * (volume - 1) * identity
            else:
                mass = SOLID_DENSITY
                if body[p] == SNOW:
                    left, stretch, right = ti.svd(strain)
                    kept = ti.math.clamp(stretch, *SNOW_YIELDS) * identity
                    strain, volume = left @ kept @ right.transpose(), kept.determinant()
                stress = SOLID_SHEAR * (strain @ strain.transpose() - identity)
                stress += SOLID_STIFFNESS * ti.log(ti.max(volume, 0.1)) * identity
            deformation[p] = strain
            return mass, stress

        @ti.kernel
        def step():
            for i, j in grid:
                grid[i, j] = ti.Vector([0.0, 0.0, 0.0])

            for p in position:
                corner, offset, weights = stencil(position[p])
                mass, stress = deform(p)
                affine = mass * velocity_gradient[p] / cells - 4 * cells * dt * stress
                for i, j in ti.static(ti.ndrange(3, 3)):
                    momentum = mass * velocity[p] + affine @ (ti.Vector([i, j]) - offset)
                    share = ti.Vector([momentum.x, momentum.y, mass])
                    grid[corner.x + i, corner.y + j] += weights[i, 0] * weights[j, 1] * share

            for node in ti.grouped(grid):
                mass = grid[node].z
                if mass > 0:
                    flow = grid[node] / mass - ti.Vector([0, GRAVITY * dt, 0])
                    for axis in ti.static(range(2)):
                        if node[axis] <= WALL:
                            flow[axis] = ti.max(flow[axis], 0.0)
                        if node[axis] >= cells - WALL:
                            flow[axis] = ti.min(flow[axis], 0.0)
                    grid[node] = flow

            for p in position:
                corner, offset, weights = stencil(position[p])
                flow, gradient = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
                for i, j in ti.static(ti.ndrange(3, 3)):
                    share = weights[i, 0] * weights[j, 1] * grid[corner.x + i, corner.y + j].xy
                    flow += share
                    gradient += share.outer_product(ti.Vector([i, j]) - offset)
                velocity[p] = flow
                velocity_gradient[p] = 4 * cells * gradient
                position[p] = ti.min(ti.max(position[p] + dt * flow, 1 / cells), 1 - 2 / cells)

        self.step = step
        self.paint = painter(self, margin=WALL / cells)

    def advance(self) -> None:
        for _ in range(round(FRAME_TIME / self.dt)):
            self.step()

    def draw(self, gui: ti.GUI) -> None:
        gui.set_image(self.paint())


if __name__ == "__main__":
    play(Simulation)
