"""Runs the gallery's MLS-MPM simulation, and saves it as output/mpm.gif."""

import sys

from taichi_lite.examples._player import play
from taichi_lite.examples.mpm import Simulation

if __name__ == "__main__":
    play(
        Simulation,
        ["--frames", str(Simulation.frames), "--output", "output/mpm.gif", *sys.argv[1:]],
    )
