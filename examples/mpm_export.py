"""Saves the simulation of mpm.py as a module, for the C++ program in mpm_application/."""

import argparse
from pathlib import Path

import mpm
import taichi_lite as ti


def export(simulation, directory, arch):
    position = simulation.position

    @ti.kernel
    def count_particles(counts: ti.types.ndarray(ti.i32, 2)) -> ti.math.vec2:
        """Adds each particle to its cell of a picture, and gives their mean position."""
        rows, columns = counts.shape
        total = ti.math.vec2(0)
        for p in position:
            counts[int((1 - position[p].y) * rows), int(position[p].x * columns)] += 1
            total += position[p]
        return total / position.shape[0]

    module = ti.aot.Module(arch)
    module.add_kernel(simulation.step)
    module.add_kernel(count_particles)
    fields = {"position": position, "body": simulation.body, "deformation": simulation.deformation}
    for name, field in fields.items():
        module.add_field(name, field)
    module.save(directory)
    # A module's fields start at zero, so the scene travels beside it.
    for name, field in fields.items():
        field.to_numpy().tofile(directory / f"{name}.bin")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="cpu", choices=["cpu", "cuda"], help="needs no GPU here")
    parser.add_argument("--cells", type=int, default=128, help="along each side of the grid")
    parser.add_argument("--output", type=Path, default=Path("output"), help="gets a folder, mpm")
    arguments = parser.parse_args()
    if arguments.cells < 32:
        parser.error("it takes at least 32 cells")
    ti.init(arch=ti.cpu)
    directory = arguments.output / "mpm"
    export(mpm.Simulation(arguments.cells), directory, getattr(ti, arguments.arch))
    print(f"Saved {directory.resolve()}")


if __name__ == "__main__":
    main()
