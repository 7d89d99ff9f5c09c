"""A rubber beam swinging from a wall, by implicit finite elements and a sparse solver.

The triangles are corotated and linear. Each frame is one step of backward Euler, which is far
longer than an explicit method could take.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import ivec3, mat2, vec2

GRAVITY = vec2(0, -9.8)
YOUNG, POISSON = 1500.0, 0.3  # the density is 1, and so is the length
SLENDERNESS = 8
DT = 0.015
# In plane stress.
SHEAR, DILATION = YOUNG / (2 + 2 * POISSON), YOUNG * POISSON / (1 - POISSON**2)


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 150

    def __init__(self, cells: int = 64) -> None:
        shape = cells + 1, max(cells // SLENDERNESS, 1) + 1
        self.rest = np.indices(shape).reshape(2, -1).T / cells
        number = np.arange(len(self.rest)).reshape(shape)
        a, b, c, d = number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:]
        self.mesh = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
        self.area = 0.5 / cells**2
        self.fixed = shape[1]  # the first nodes are in the wall
        self.gravity = GRAVITY

        self.position, self.velocity = (ti.field(vec2, len(self.rest)) for _ in range(2))
        self.position.from_numpy(self.rest)
        self.corners = ti.field(ivec3, len(self.mesh))
        self.corners.from_numpy(self.mesh)
        # Of the linear function that is 1 at a corner, on the triangle at rest.
        self.gradient = ti.field(vec2, self.mesh.shape)
        inverse = np.linalg.inv(np.dstack([self.rest[self.mesh], np.ones(self.mesh.shape)]))
        self.gradient.from_numpy(inverse[:, :2].transpose(0, 2, 1))
        self.stress = ti.field(float, len(self.mesh))

        unknowns = 2 * (len(self.rest) - self.fixed)
        self.momentum = ti.ndarray(ti.f64, unknowns)
        self.builder = ti.linalg.SparseMatrixBuilder(
            unknowns, unknowns, 36 * len(self.mesh), ti.f64
        )
        self.solver = ti.linalg.SparseSolver(ti.f64, "LLT")

    @ti.kernel
    def assemble(self, matrix: ti.types.sparse_matrix_builder(), momentum: ti.types.ndarray()):
        """(mass + DT^2 stiffness) velocity = momentum + DT force, for the nodes that are free."""
        for t in self.corners:
            nodes, deformation = self.corners[t], mat2(0)
            for a in ti.static(range(3)):
                deformation += self.position[nodes[a]].outer_product(self.gradient[t, a])
            rotation, stretch = ti.polar_decompose(deformation)
            identity = ti.Matrix.identity(float, 2)
            strain = stretch - identity
            stress = 2 * SHEAR * strain + DILATION * strain.trace() * identity
            self.stress[t] = stress.trace()
            mass = self.area / 3
            for a, b in ti.ndrange(3, 3):
                row, column = 2 * (nodes[a] - self.fixed), 2 * (nodes[b] - self.fixed)
                if row < 0 or column < 0:
                    continue
                g, h = rotation @ self.gradient[t, a], rotation @ self.gradient[t, b]
                stiffness = SHEAR * (g.dot(h) * identity + h.outer_product(g))
                block = DT**2 * self.area * (stiffness + DILATION * g.outer_product(h))
                if a == b:
                    block += mass * identity
                    force = (
                        mass * self.gravity - self.area * rotation @ stress @ self.gradient[t, a]
                    )
                    for i in ti.static(range(2)):
                        momentum[row + i] += mass * self.velocity[nodes[a]][i] + DT * force[i]
                for i, j in ti.static(ti.ndrange(2, 2)):
                    matrix[row + i, column + j] += block[i, j]

    @ti.kernel
    def move(self, solution: ti.types.ndarray()):
        for node in range(self.fixed, self.position.shape[0]):
            row = 2 * (node - self.fixed)
            self.velocity[node] = vec2(solution[row], solution[row + 1])
            self.position[node] += DT * self.velocity[node]

    def advance(self) -> None:
        self.momentum.fill(0)
        self.assemble(self.builder, self.momentum)
        self.solver.factorize(self.builder.build())
        self.move(self.solver.solve(self.momentum))

    def draw(self, gui: ti.GUI) -> None:
        points = 0.8 * self.position.to_numpy() + (0.1, 0.72)
        # Red where it is stretched, and blue where it is squeezed.
        tension = np.tanh(self.stress.to_numpy() / 120)
        tint = np.where(tension > 0, [[0.05], [0.7], [0.75]], [[0.8], [0.45], [0.05]])
        gui.clear(0x0F1528)
        a, b, c = points[self.mesh.T]
        gui.triangles(a, b, c, ti.rgb_to_hex(0.95 - tint * np.abs(tension)))
        gui.line((0.085, 0.6), (0.085, 0.94), radius=8, color=0x8892A8)


if __name__ == "__main__":
    play(Simulation)
