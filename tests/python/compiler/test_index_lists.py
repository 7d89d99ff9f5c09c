"""Loops that read and assign the particles that a list names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti

Array = ti.types.ndarray()
COUNT = 203


def relaxed(stress, library):
    for _ in range(8):
        stress = library.sin(stress) + library.sqrt(stress * stress + 1) / 2
    return stress


def kernel_for(particles):
    @ti.kernel
    def relax(members: Array):
        for k in members:
            p = members[k]
            if particles[p].visits >= 0:
                particles[p].stress = relaxed(particles[p].stress, ti)
                particles[p].visits += 1

    return relax


@pytest.fixture
def particles(runtime):
    field = ti.Struct.field({"stress": ti.math.vec3, "visits": int}, COUNT)
    field.stress.from_numpy(np.random.default_rng(0).uniform(-1, 1, (COUNT, 3)))
    return field


def check(particles, members):
    visits = np.resize([0, 0, -1], COUNT).astype(np.int32)
    particles.visits.from_numpy(visits)
    stress = particles.stress.to_numpy()
    kernel_for(particles)(members)
    for p in members[visits[members] >= 0]:
        stress[p] = relaxed(stress[p], np)
        visits[p] += 1
    assert_allclose(particles.stress.to_numpy(), stress, rtol=1e-12)
    assert particles.visits.to_numpy().tolist() == visits.tolist()


@pytest.mark.init(default_fp=ti.f64)
def test_each_listed_particle_is_updated(schedule, particles):
    check(particles, np.random.default_rng(1).permutation(COUNT)[:150])


@pytest.mark.backend("cpu")
@pytest.mark.init(default_fp=ti.f64, cpu_max_num_threads=1, cpu_lanes=8)
def test_lanes_that_hold_the_same_particle_lose_no_update(particles):
    check(particles, np.random.default_rng(1).integers(0, 11, 45))


@pytest.mark.backend("cpu")
@pytest.mark.init(default_fp=ti.f64, cpu_target="x86-64-v3")
def test_a_long_update_keeps_its_lanes(particles):
    assert ti.inspect(kernel_for(particles), np.arange(COUNT)).loops[0].lanes > 1


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(("dtype", "lanes"), [(ti.f32, 8), (ti.f64, 4)])
def test_a_long_body_that_gathers_takes_one_register_of_its_type(init, dtype, lanes):
    init(default_fp=dtype, cpu_target="x86-64-v3")
    tensors, products = ti.Matrix.field(4, 4, float, COUNT), ti.Matrix.field(4, 4, float, COUNT)

    @ti.kernel
    def multiply(left: Array, right: Array):
        for k in left:
            a, b, c = tensors[left[k]], tensors[right[k]], tensors[left[k] + right[k]]
            products[k] = a @ b @ c + a + b

    members = np.zeros(COUNT, np.int32)
    assert ti.inspect(multiply, members, members).loops[0].lanes == lanes


@ti.func
def nearest_image(gap):
    return gap - 1 if gap > 0.5 else gap + 1 if gap < -0.5 else gap


@ti.kernel
def sum_common_neighbours(lists: Array, counts: Array, points: Array, sums: Array):
    for i in counts:
        for m in range(counts[i]):
            j, total = lists[i, m], ti.Vector.zero(ti.f64, 3)
            for s in range(counts[j]):
                for h in range(counts[i]):
                    k = lists[i, h]
                    if lists[j, s] == k:
                        for axis in ti.static(range(3)):
                            total[axis] += nearest_image(points[i, axis] - points[k, axis])
                            total[axis] += nearest_image(points[j, axis] - points[k, axis])
            sums[i] += total.norm_sqr()


def test_work_on_the_entries_that_two_lists_share(schedule):
    generator = np.random.default_rng(0)
    lists = generator.integers(0, 41, (41, 9), np.int32)
    counts = generator.integers(0, 10, 41, np.int32)
    points, sums = generator.random((41, 3)), np.zeros(41)
    sum_common_neighbours(lists, counts, points, sums)

    rows = [row[:count] for row, count in zip(lists, counts, strict=True)]
    gaps = points[:, None] - points
    gaps -= gaps.round()
    expected = np.zeros(41)
    for i, row in enumerate(rows):
        for j in row:
            common = [k for k in rows[j] for other in row if k == other]
            expected[i] += ((gaps[i, common] + gaps[j, common]).sum(0) ** 2).sum()
    assert_allclose(sums, expected, atol=1e-12)
    inspection = ti.inspect(sum_common_neighbours, lists, counts, points, sums)
    assert inspection.loops[0].lanes > 1 or "masked.gather" not in inspection.llvm_ir
