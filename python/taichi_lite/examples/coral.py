"""Gray-Scott reaction and diffusion, alone or on many ranks.

    mpiexec -n 4 taichi-lite example coral

Lengths are in cells and times in steps. The grid wraps around on both axes.
"""

import numpy as np

import taichi_lite as ti
from taichi_lite.examples._player import play
from taichi_lite.math import vec2

# Of the food, and of the coral that turns it into more of itself.
DIFFUSION = vec2(0.8, 0.4)
FEED, KILL = 0.0545, 0.062
SEEDS = [(0.5, 0.5), (0.2, 0.3), (0.75, 0.15), (0.85, 0.7), (0.3, 0.8), (0.0, 0.0)]
COLOURS = np.array([(0.03, 0.07, 0.16), (0.05, 0.35, 0.45), (0.95, 0.45, 0.35), (1, 0.93, 0.8)])


@ti.data_oriented
class Simulation:
    resolution, frames = (512, 512), 120

    def __init__(self, cells: int = 256) -> None:
        self.cells = cells
        self.grid = ti.distributed.Decomposition((cells, cells), halo=1, periodic=True)
        self.states = [self.grid.field(vec2) for _ in range(2)]
        self.sow(self.states[0])

    @ti.kernel
    def sow(self, state: ti.template()):
        for cell in ti.grouped(self.grid.owned()):
            state[cell] = vec2(1, 0)
            for x, y in ti.static(SEEDS):
                apart = ti.abs(cell - ti.Vector([int(x * self.cells), int(y * self.cells)]))
                if ti.min(apart, self.cells - apart).norm_sqr() < 20:
                    state[cell] = vec2(0.5, 0.5)

    @ti.kernel
    def react(self, old: ti.template(), new: ti.template()):
        for i, j in self.grid.owned():
            here = old[i, j]
            sides = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            corners = old[i - 1, j - 1] + old[i - 1, j + 1] + old[i + 1, j - 1] + old[i + 1, j + 1]
            food, coral = here
            growth = food * coral**2
            reaction = vec2(FEED * (1 - food) - growth, growth - (FEED + KILL) * coral)
            after = here + DIFFUSION * (0.2 * sides + 0.05 * corners - here) + reaction
            # Far from the coral its amount would be subnormal, which is slow on a CPU.
            new[i, j] = ti.select(after < 1e-12, 0.0, after)

    def step(self) -> None:
        self.grid.exchange(self.states[0])
        self.react(*self.states)
        self.states.reverse()

    def advance(self, steps: int = 40) -> None:
        for _ in range(steps):
            self.step()
        self.whole = self.grid.gather(self.states[0])  # None but on rank 0, which draws

    def draw(self, gui: ti.GUI) -> None:
        nearest = np.arange(self.resolution[0]) * self.cells // self.resolution[0]
        coral = self.whole[nearest][:, nearest, 1]
        levels = np.linspace(0, 0.4, len(COLOURS))
        gui.set_image(np.dstack([np.interp(coral, levels, channel) for channel in COLOURS.T]))


if __name__ == "__main__":
    play(Simulation)
