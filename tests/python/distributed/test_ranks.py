"""`ti.distributed` alone, and under a real mpiexec on this machine."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import local_ranks
import taichi_lite as ti
import two_ranks
from taichi_lite.distributed import Decomposition, _blocks, _sharing
from taichi_lite.examples import coral

from .rank_programs import collectives

needs_mpi = pytest.mark.skipif(not local_ranks.is_available(), reason="needs mpiexec and mpi4py")
on_simulator = pytest.mark.skipif(
    not any(
        Path(folder).match("tests/simulator")
        for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")
    ),
    reason="needs the PTX simulator",
)


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs a program's text on some ranks, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(ranks, text, **variables):
        Path("program.py").write_text(f"import sys, numpy as np, taichi_lite as ti\n{text}")
        return local_ranks.run(ranks, ["program.py"], variables, timeout=120)

    return run


def assert_collectives_hold(ranks, program="collectives.py"):
    job = local_ranks.run(ranks, [Path(collectives.__file__).with_name(program)])
    assert job.returncode == 0, job.stderr
    assert job.stdout.split() == list(collectives.CHECKS)


@pytest.mark.parametrize(
    "check",
    [
        collectives.check_reductions_of_every_container,
        collectives.check_halos,
        collectives.check_kernels_use_the_indices_of_the_whole_grid,
    ],
)
def test_a_process_that_is_alone_needs_no_mpi(check):
    check()
    assert (ti.distributed.rank(), ti.distributed.size()) == (0, 1)
    assert "mpi4py.MPI" not in sys.modules


@needs_mpi
@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.large)])
def test_collectives_under_mpiexec(ranks):
    assert_collectives_hold(ranks)


@needs_mpi
@on_simulator
@pytest.mark.backend("cuda")
def test_a_cuda_aware_mpi_is_handed_device_addresses():
    assert_collectives_hold(2, "cuda_aware.py")


@needs_mpi
@on_simulator
@pytest.mark.backend("cuda")
def test_ranks_take_the_gpus_in_turn(launch):
    program = """
ti.distributed.init()
taken = np.zeros(3, int)
taken[ti.distributed.rank()] = ti._runtime.current().ops.gpu
assert ti.distributed.all_reduce(taken).tolist() == [0, 1, 0]
ti.distributed._sharing._is_cuda_aware = lambda mpi: False
with np.testing.assert_raises_regex(ValueError, "says that it is not"):
    ti.distributed.init(cuda_aware=True)
"""
    job = launch(3, program, PTX_SIMULATOR_DEVICES="2")
    assert job.returncode == 0, job.stderr


@needs_mpi
def test_each_rank_draws_its_own_numbers_unless_a_seed_is_given(launch):
    program = """
import os

@ti.kernel
def fill(numbers: ti.types.ndarray()):
    for i in numbers:
        numbers[i] = ti.random(ti.f64)

def draws(start, **options):
    start(**options)
    numbers = np.zeros((2, 3, 50))
    for row in numbers[ti.distributed.rank()]:
        fill(row)
    return ti.distributed.all_reduce(numbers)

for start in (ti.distributed.init, ti.distributed.init, ti.init):
    own = draws(start)
    assert len(np.unique(own)) == own.size
assert (draws(ti.init, random_seed=0) == own[0]).all()
assert (draws(ti.distributed.init, random_seed=0) == own[0]).all()
os.environ["TI_RANDOM_SEED"] = "0"
assert (draws(ti.distributed.init) == own[0]).all()
"""
    job = launch(2, program)
    assert job.returncode == 0, job.stderr


def coral_by_numpy(state, steps):
    for _ in range(steps):
        weights = np.outer([1, 4, 1], [1, 4, 1]) / 20
        weights[1, 1] = -1
        spread = sum(
            w * np.roll(state, (i - 1, j - 1), (0, 1)) for (i, j), w in np.ndenumerate(weights)
        )
        food, amount = state.transpose(2, 0, 1)
        growth = food * amount**2
        feed, loss = coral.FEED * (1 - food), (coral.FEED + coral.KILL) * amount
        state = (
            state + spread * coral.DIFFUSION.to_list() + np.dstack([feed - growth, growth - loss])
        )
    return state


@needs_mpi
@pytest.mark.large
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_the_example_matches_a_single_process(launch, ranks):
    alone = coral.Simulation(37)
    start = alone.grid.gather(alone.states[0])
    alone.advance(60)
    np.testing.assert_allclose(alone.whole, coral_by_numpy(start.astype(float), 60), atol=1e-4)
    program = """
from taichi_lite.examples import coral
ti.distributed.init()
simulation = coral.Simulation(37)
simulation.advance(60)
if ti.distributed.rank() == 0:
    np.savez("result", whole=simulation.whole, ranks=simulation.grid.ranks)
"""
    job = launch(ranks, program)
    assert job.returncode == 0, job.stderr
    with np.load("result.npz") as result:
        assert result["ranks"].prod() == ranks
        np.testing.assert_allclose(result["whole"], alone.whole, atol=1e-5)


@needs_mpi
@pytest.mark.large
def test_the_gallery_saves_one_picture_under_mpiexec(tmp_path):
    options = ["--size", "33", "--frames", "2", "--no-window", "--output", tmp_path / "coral.png"]
    job = local_ranks.run(2, ["-m", "taichi_lite", "example", "coral", *options])
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("Saved") == 1
    assert np.ptp(ti.tools.imread(str(tmp_path / "coral.png"))[:, :, 0]) > 30


@needs_mpi
@pytest.mark.backend("cpu")
def test_the_benchmark_compares_two_ranks_with_one(capsys):
    assert two_ranks.main(["--cells", "33", "--rounds", "1"]) is None
    assert "two ranks" in capsys.readouterr().out


@needs_mpi
@pytest.mark.backend("cpu")
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("raise KeyError('the mesh is torn')", "Rank 1 of 3 failed:.*the mesh is torn"),
        ("sys.exit(3)", r"rank 1 has exited, while rank 2 waits for it in Decomposition.exchange"),
        ("field = grid.field(ti.f64)", "the same kinds of field"),
    ],
)
def test_one_failing_rank_ends_the_job(launch, failure, message):
    program = f"""
ti.distributed.init()
grid = ti.distributed.Decomposition(9, periodic=True)
field = grid.field(ti.f32)
if ti.distributed.rank() == 1:
    {failure}
grid.exchange(field)
ti.distributed.all_reduce(1)
print("finished")
"""
    job = launch(3, program)
    assert job.returncode != 0
    assert "finished" not in job.stdout
    assert re.search(message, job.stderr, re.DOTALL), job.stderr


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(
    ("library", "message"), [("None", "needs mpi4py"), ("foreign", "2 ranks, but MPI sees one")]
)
def test_a_launched_rank_never_runs_as_if_alone(library, message):
    program = f"""
import sys, taichi_lite as ti
from unittest.mock import Mock
foreign = Mock(COMM_WORLD=Mock(size=1), Is_finalized=lambda: False, get_vendor=lambda: ["Other"])
sys.modules["mpi4py.MPI"] = {library}
ti.distributed.init()
"""
    variables = os.environ | {"PMI_SIZE": "2"}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("shape", "count", "ranks"),
    [
        ((100, 100), 4, (2, 2)),
        ((100, 100), 2, (2, 1)),
        ((10, 1000), 6, (1, 6)),
        ((31, 29, 33), 8, (2, 2, 2)),
        ((3, 15), 7, (1, 7)),
    ],
)
def test_blocks_are_compact_and_even_and_cover_the_grid(shape, count, ranks):
    blocks = _blocks.cut(shape, (2,) * len(shape), (False,) * len(shape), count, None)
    assert blocks.ranks == ranks
    owners = np.zeros(shape, int)
    for rank in range(count):
        block = owners[tuple(map(slice, *blocks.bounds(rank)))]
        block += 1
        assert np.abs(block.shape - np.divide(shape, ranks)).max() < 1
    assert (owners == 1).all()


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [
        ([range(12)] * 3, None, [4, 4, 4]),
        ([range(4), range(4, 6)], None, [4, 2]),
        ([range(8), range(8), range(8, 16)], None, [4, 4, 8]),
        ([range(2)] * 3, None, [1, 1, 1]),
        ([range(64)] * 2, 6, [3, 3]),
    ],
)
def test_ranks_share_the_cores_that_they_may_use(allowed, quota, threads):
    sets = [set(cores) for cores in allowed]
    assert [_sharing.share_of_cores(sets, k, quota) for k in range(len(sets))] == threads


def test_bad_arguments_are_explained(init):
    grid = Decomposition((4, 4), periodic=True)
    field = grid.field(ti.f32)
    field[0, 0] = 1
    read_only = np.broadcast_to(1.0, 3)
    for error, message, attempt in [
        (ValueError, "too small", lambda: Decomposition((2, 9), halo=3, periodic=True)),
        (ValueError, "2 blocks for 1", lambda: Decomposition((4, 4), ranks=(2, 1))),
        (ValueError, "halo", lambda: Decomposition((4, 4), halo=(1, 1, 1))),
        (ValueError, "halo", lambda: Decomposition((4, 4), halo=-1)),
        (ValueError, "shape", lambda: Decomposition((4, 0))),
        (TypeError, "periodic", lambda: Decomposition(4, periodic="yes")),
        (ValueError, r"\(6, 6\)", lambda: grid.exchange(field, ti.field(ti.f32, (4, 4)))),
        (TypeError, "fields", lambda: grid.accumulate(np.zeros((6, 6)))),
        (ValueError, "root", lambda: grid.gather(field, root=1)),
        (TypeError, "list", lambda: ti.distributed.all_reduce([1])),
        (TypeError, "complex", lambda: ti.distributed.all_reduce(np.ones(2, complex))),
        (ValueError, "read-only", lambda: ti.distributed.all_reduce(read_only)),
        (ValueError, "median", lambda: ti.distributed.all_reduce(field, "median")),
    ]:
        with pytest.raises(error, match=message):
            attempt()
    assert field.to_numpy().sum() == 1
    grid.exchange(field)
    init()
    with pytest.raises(ti.TaichiRuntimeError, match="ti.init"):
        grid.exchange(field)
