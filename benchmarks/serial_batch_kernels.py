"""Serial loops in which each world has a column of every field, for any package like Taichi.

Each takes a divisor for the amount of work.
"""

import numpy as np

import taichi_lite as ti
from workloads import Job

WORLDS = 2000
JOINTS = 18


def _job(kernel, result):
    def step():
        kernel()
        ti.sync()

    return Job(step, result.to_numpy)


def chain_poses(shrink):
    """Forward kinematics of a planar tree of links."""
    worlds = WORLDS // shrink
    parent, angle = ti.field(ti.i32, JOINTS), ti.field(ti.f32, (JOINTS, worlds))
    pose = ti.Vector.field(3, ti.f32, (JOINTS, worlds))
    parent.from_numpy((np.arange(JOINTS, dtype=np.int32) - 1) // 2)
    angle.from_numpy(np.random.default_rng(0).uniform(0.1, 0.3, angle.shape).astype(np.float32))

    @ti.kernel
    def run():
        ti.loop_config(serialize=True)
        for world in range(worlds):
            for link in range(JOINTS):
                base = ti.math.vec3(0)
                if parent[link] >= 0:
                    base = pose[parent[link], world]
                turn = angle[link, world]
                pose[link, world] = base + ti.Vector([ti.cos(base.z), ti.sin(base.z), turn])

    return _job(run, pose)


def factor_masses(shrink):
    """The Cholesky factor of each world's mass matrix."""
    worlds = WORLDS // shrink
    mass, factor = (ti.field(ti.f32, (JOINTS, JOINTS, worlds)) for _ in range(2))
    scales = np.random.default_rng(0).uniform(1, 2, worlds)
    mass.from_numpy(((np.eye(JOINTS) + 0.5)[..., None] * scales).astype(np.float32))

    @ti.kernel
    def run():
        ti.loop_config(serialize=True)
        for world in range(worlds):
            for i in range(JOINTS):
                for j in range(i + 1):
                    rest = mass[i, j, world]
                    for k in range(j):
                        rest -= factor[i, k, world] * factor[j, k, world]
                    factor[i, j, world] = ti.sqrt(rest) if i == j else rest / factor[j, j, world]

    return _job(run, factor)
