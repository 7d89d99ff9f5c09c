"""Two balls of water that collide over an endless floor, by MLS-MPM on a sparse 3-D grid.

The grid is 65,536 cells across, and only the blocks that particles touch have memory. Each step
deactivates them all, and scattering the particles activates those that it needs. The tiles on the
floor lie below the active blocks.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import mat3, vec3, vec4

GRAVITY = 9.8
STIFFNESS = 200.0  # the bulk modulus, at a density of 1
FLOOR_DRAG = 5.0  # the share of its speed that water on the floor loses in a second
RADIUS = 0.17
# The centre, the velocity and the colour of each ball.
BALLS = [
    ((-0.42, 0.42, 0.03), (2.2, 0.9, 0.0), (0.16, 0.58, 0.95)),
    ((0.42, 0.46, -0.03), (-2.2, 0.7, 0.0), (1.0, 0.5, 0.3)),
]
BLOCK, HALF_WIDTH = 4, 2**15  # in cells
FRAME_TIME = 0.008
# The rows point right, up and at the viewer.
CAMERA = np.array([[0.866, 0, -0.5], [-0.25, 0.866, -0.433], [0.433, 0.5, 0.75]])


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 110

    def __init__(self, cells: int = 64) -> None:
        """`cells` is how many lie along one unit of length."""
        self.cells, self.dt = cells, 0.02 / cells
        axis = np.arange(-RADIUS, RADIUS, 0.5 / cells)
        ball = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).reshape(-1, 3)
        ball += np.random.default_rng(0).uniform(-0.2, 0.2, ball.shape) / cells
        ball = ball[np.linalg.norm(ball, axis=1) < RADIUS]
        centres, velocities, self.colours = np.repeat(BALLS, len(ball), axis=0).swapaxes(0, 1)

        count = len(centres)
        self.position, self.velocity = ti.field(vec3, count), ti.field(vec3, count)
        self.velocity_gradient, self.volume = ti.field(mat3, count), ti.field(ti.f32, count)
        self.position.from_numpy(centres + np.tile(ball, (len(BALLS), 1)))
        self.velocity.from_numpy(velocities)
        self.volume.fill(1)

        self.grid = ti.field(vec4)  # momentum or velocity, then mass
        self.top = ti.root.pointer(ti.ijk, 64)
        self.blocks = self.top.pointer(ti.ijk, 16).pointer(ti.ijk, 16)
        self.blocks.dense(ti.ijk, BLOCK).place(self.grid, offset=(-HALF_WIDTH,) * 3)

    @ti.func
    def stencil(self, point):
        """The first of the 3x3x3 nodes around a point, the offset from it, and the weights."""
        corner = ti.floor(point * self.cells - 0.5, ti.i32)
        offset = point * self.cells - corner
        low, high = 0.5 * (1.5 - offset) ** 2, 0.5 * (offset - 0.5) ** 2
        return corner, offset, ti.Matrix.rows([low, 1 - low - high, high])

    @ti.kernel
    def transfer(self):
        for p in self.position:
            corner, offset, weights = self.stencil(self.position[p])
            # Water does not pull, so it never counts as stretched.
            volume = ti.min(self.volume[p] * (1 + self.dt * self.velocity_gradient[p].trace()), 1.0)
            self.volume[p] = volume
            push = 4 * self.cells * self.dt * STIFFNESS * (1 - volume)
            affine = self.velocity_gradient[p] / self.cells + push * ti.Matrix.identity(ti.f32, 3)
            for step in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = weights[step.x, 0] * weights[step.y, 1] * weights[step.z, 2]
                momentum = self.velocity[p] + affine @ (step - offset)
                self.grid[corner + step] += weight * vec4(momentum, 1)

        for node in ti.grouped(self.grid):
            mass = self.grid[node].w
            if mass > 0:
                flow = self.grid[node].xyz / mass - vec3(0, GRAVITY * self.dt, 0)
                if node.y <= 0:
                    flow *= 1 - FLOOR_DRAG * self.dt
                    flow.y = ti.max(flow.y, 0.0)
                self.grid[node] = vec4(flow, mass)

        for p in self.position:
            corner, offset, weights = self.stencil(self.position[p])
            flow, gradient = vec3(0), mat3(0)
            for step in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = weights[step.x, 0] * weights[step.y, 1] * weights[step.z, 2]
                share = weight * self.grid[corner + step].xyz
                flow += share
                gradient += share.outer_product(step - offset)
            self.velocity[p] = flow
            self.velocity_gradient[p] = 4 * self.cells * gradient
            self.position[p] += self.dt * flow

    @ti.kernel
    def list_blocks(self, out: ti.types.ndarray()) -> int:
        """Writes the first cell of each active block, as far as there is room, and counts them."""
        count = 0
        for block in ti.grouped(self.blocks):
            row = ti.atomic_add(count, 1)
            if row < out.shape[0]:
                for axis in ti.static(range(3)):
                    out[row, axis] = block[axis] * BLOCK - HALF_WIDTH
        return count

    def active_blocks(self) -> np.ndarray:
        cells = np.empty((self.list_blocks(np.empty((0, 3), np.int32)), 3), np.int32)
        self.list_blocks(cells)
        return cells

    def step(self) -> None:
        self.top.deactivate_all()
        self.transfer()

    def advance(self) -> None:
        for _ in range(round(FRAME_TIME / self.dt)):
            self.step()

    def draw(self, gui: ti.GUI) -> None:
        points = self.position.to_numpy()
        # The camera backs away as the water spreads.
        zoom = 0.42 / max(np.percentile(np.hypot(points[:, 0], points[:, 2]), 98), 0.6)

        def on_screen(places: np.ndarray) -> np.ndarray:
            return np.asarray(zoom * places @ CAMERA[:2].T + (0.5, 0.38))

        gui.clear(0x0F1528)
        tiles = np.unique(self.active_blocks() * (1, 0, 1), axis=0)
        sides = np.array([(0, 0, 0), (1, 0, 0), (1, 0, 1), (0, 0, 1)]) * (BLOCK - 0.5)
        a, b, c, d = (on_screen((tiles + side) / self.cells) for side in sides)
        gui.triangles(np.vstack([a, a]), np.vstack([b, c]), np.vstack([c, d]), 0x26335A)

        # Fast water is foamy, and the near side of the water is brighter than the far one.
        depth = points @ CAMERA[2]
        foam = np.clip(np.linalg.norm(self.velocity.to_numpy(), axis=1) / 4 - 0.4, 0, 0.8)
        light = np.clip(0.85 + 0.9 * zoom * (depth - depth.mean()), 0.45, 1)
        colours = (self.colours + foam[:, None] * (1 - self.colours)) * light[:, None]
        far_to_near = np.argsort(depth)
        radius = max(0.9, 0.45 * zoom * self.resolution[0] / self.cells)
        gui.circles(on_screen(points[far_to_near]), radius, ti.rgb_to_hex(colours[far_to_near].T))


if __name__ == "__main__":
    play(Simulation)
