"""Arrays, textures, solvers, and the objects that hold such things."""

import concurrent.futures
import copy
import pickle
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti


@ti.dataclass
class Bead:
    position: ti.math.vec2
    mass: float

    @ti.func
    def weight(self):
        return 10 * self.mass


@ti.dataclass
class Tag:
    number: int


@ti.data_oriented
class Chain:
    def __init__(self):
        self.beads = Bead.field(shape=3)
        self.beads.mass.fill(0.5)
        self.load = ti.field(float, (), needs_grad=True)
        self.steps = ti.ndarray(int, 1)
        self.advance, self.go_back = self.grow, self.square.grad

    @ti.kernel
    def grow(self, steps: ti.types.ndarray()) -> float:
        steps[0] += 1
        total = 0.0
        for i in self.beads:
            self.beads[i].mass *= 2
            total += self.beads[i].weight()
        return total

    @ti.kernel
    def square(self):
        self.load[None] = self.beads[0].mass ** 2

    @ti.kernel
    def first(self) -> Bead:
        bead = self.beads[0]
        self.beads[1] = Bead(bead.position + 1, bead.mass)
        return bead


@ti.data_oriented
class Spring:
    def __init__(self):
        self.length, self.energy = (ti.field(float, (), needs_grad=True) for _ in range(2))
        self.steps = [self.stretch, self.measure, ti.ad.no_grad(self.add_energy)]
        self.constant = self.stiffness

    @classmethod
    @ti.kernel
    def stiffness(cls) -> int:
        return 7

    @ti.kernel
    def add_energy(self):
        self.energy[None] += self.length[None] ** 2

    @ti.ad.no_grad
    def stretch(self):
        self.length[None] += 3

    @ti.ad.grad_replaced
    def measure(self):
        self.add_energy()

    @ti.ad.grad_for(measure)
    def measure_backward(self):
        self.length.grad[None] += 5


@ti.kernel
def increment(values: ti.types.ndarray()):
    for cell in ti.grouped(values):
        values[cell] += 1


@ti.kernel
def corner(texture: ti.types.texture(2)) -> ti.math.vec4:
    return texture.fetch(ti.Vector([1, 0]), 0)


def test_a_duplicate_runs_its_kernels_on_its_own_fields(duplicate):
    chain = Chain()
    assert chain.advance(chain.steps) == 30
    other = duplicate(chain)
    assert [other.advance(other.steps), other.grow(other.steps)] == [60, 120]
    assert (chain.beads[0].mass, chain.steps[0], other.steps[0]) == (1, 1, 3)
    assert other.go_back == other.square.grad
    assert duplicate(chain.grow)(chain.steps) == copy.copy(chain).grow(chain.steps) == 60
    assert chain.beads[0].mass == 2


def test_an_object_may_hold_its_decorated_methods(duplicate):
    spring = Spring()
    other = duplicate(spring)
    with ti.ad.Tape(other.energy):
        for step in other.steps:
            step()
    assert (other.energy[None], other.length.grad[None], other.constant()) == (18, 5, 7)
    assert (spring.energy[None], spring.length[None]) == (0, 0)


def test_a_duplicate_keeps_the_types_of_its_structs(duplicate):
    assert isinstance(duplicate(Chain()).beads[0], Bead)
    assert isinstance(duplicate(Tag.field(shape=1))[0], Tag)
    assert duplicate([Bead, Tag]) == [Bead, Tag]


def test_local_classes_can_be_deep_copied():
    @ti.dataclass
    class Cell:
        size: int

        @ti.func
        def area(self):
            return self.size**2

    @ti.data_oriented
    class Tissue:
        def __init__(self):
            self.cells = Cell.field(shape=1)

        @ti.kernel
        def area(self) -> int:
            return self.cells[0].area()

    tissue = Tissue()
    tissue.cells[0].size = 3
    assert tissue.area() == 9
    other = copy.deepcopy(tissue)
    other.cells[0].size = 4
    assert (tissue.area(), other.area(), isinstance(other.cells[0], Cell)) == (9, 16, True)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("element", [ti.bf16, ti.math.vec3, ti.math.mat2])
def test_an_ndarray_and_its_gradient(element, shape, duplicate):
    array = ti.ndarray(element, shape, needs_grad=True)
    array.fill(2)
    array.grad.fill(5)
    other, gradient = duplicate((array, array.grad))
    increment(other)
    assert (type(other), other.element_type, other.grad) == (
        type(array),
        array.element_type,
        gradient,
    )
    assert_array_equal(other.to_numpy(), array.to_numpy() + 1)
    assert_array_equal(gradient.to_numpy(), np.full_like(array.to_numpy(), 5))


@pytest.mark.parametrize(
    "declare", [lambda: ti.ndarray(ti.f32, 2), lambda: ti.Texture(ti.Format.r32f, 2)]
)
def test_a_shallow_copy_of_an_array_has_its_own_values_and_the_same_attributes(declare):
    array = declare()
    array.lock = threading.Lock()
    other = copy.copy(array)
    other.from_numpy(np.ones(2, np.float32))
    assert (other.lock, array.to_numpy().sum(), other.to_numpy().sum()) == (array.lock, 0, 2)


def test_a_copy_of_an_ndarray_keeps_its_attributes_under_a_tape():
    array = ti.ndarray(ti.f32, 2, needs_grad=True)
    array.unit = "K"
    with ti.ad.Tape():
        assert copy.copy(array).unit == copy.deepcopy(array).unit == "K"


def test_a_loaded_ndarray_that_finds_no_memory_says_so_and_keeps_its_values(monkeypatch):
    def refuse(self):
        raise MemoryError("no room")

    array = ti.ndarray(ti.i32, 2)
    array.fill(3)
    array = pickle.loads(pickle.dumps(array))
    with monkeypatch.context() as patch:
        patch.setattr(ti.Ndarray, "_allocate", refuse)
        with pytest.raises(MemoryError, match="no room"):
            increment(array)
    increment(array)
    assert array.to_numpy().tolist() == [4, 4]


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
@pytest.mark.parametrize("clears", [True, False])
@pytest.mark.parametrize("load", [pickle.loads, ti.ad.no_grad(pickle.loads)])
def test_what_is_loaded_while_differentiating_is_cleared_as_the_rest_was(make, clears, load):
    @ti.kernel
    def multiply(x: ti.template() if make is ti.field else ti.types.ndarray()):
        product[None] = x[0] * factor[None]

    x = make(ti.f32, 1, needs_grad=True, needs_dual=True)
    factor, product = (ti.field(ti.f32, (), needs_grad=True, needs_dual=True) for _ in range(2))
    x[0], x.grad[0], x.dual[0], factor[None] = 3, 10, 100, 2
    stored = pickle.dumps(x)
    with ti.ad.Tape(product, clear_gradients=clears):
        multiply(loaded := load(stored))
    assert loaded.grad[0] == (2 if clears and make is ti.field else 12)
    with ti.ad.FwdMode(product, factor, clear_gradients=clears):
        multiply(loaded := load(stored))
    assert (product.dual[None], loaded.grad[0]) == (3 if clears else 203, 10)


@pytest.mark.filterwarnings("ignore:.*may lose precision")
def test_what_is_loaded_joins_the_runtime_of_its_first_use(init):
    chain, texture = Chain(), ti.Texture(ti.Format.rg32f, (2, 1))
    texture.from_numpy([[[1, 2]], [[3, 4]]])
    stored = pickle.dumps((chain, texture))
    ti.reset()
    chain, texture = pickle.loads(stored)
    assert ti.cfg is None
    init()
    init(default_fp=ti.f64, default_ip=ti.i64)
    assert (chain.grow(chain.steps), chain.first().mass, chain.beads[1].position.x) == (30, 1, 1)
    assert (chain.beads.mass.dtype, chain.steps.dtype) == (ti.f32, ti.i32)
    assert corner(texture).to_list()[:2] == [3, 4]

    init()
    for freed in (chain.beads, chain.steps, texture):
        with pytest.raises(ti.TaichiRuntimeError, match=r"before the last ti\.init"):
            pickle.dumps(freed)


def test_threads_may_race_to_the_first_use():
    x, array = ti.field(ti.i32, 100_000), ti.ndarray(ti.i32, 100_000)
    x.fill(1)
    array.fill(2)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            grids = pickle.loads(pickle.dumps([x] * 4 + [array] * 4))
            assert list(pool.map(lambda grid: grid[99_999], grids)) == [1] * 4 + [2] * 4


@pytest.mark.large
def test_a_simulation_goes_to_a_spawned_worker_and_back(tmp_path):
    program = """
        import concurrent.futures, multiprocessing
        import taichi_lite as ti

        @ti.data_oriented
        class Rod:
            def __init__(self):
                self.heat = ti.field(float)
                ti.root.pointer(ti.i, 4).place(self.heat)
                self.heat[1] = 2

            @ti.kernel
            def warm(self):
                for i in self.heat:
                    self.heat[i] += 1

        def work(rod, starts_afresh):
            if starts_afresh:
                ti.init(default_fp=ti.f64, offline_cache=False)
            rod.warm()
            return rod

        if __name__ == "__main__":
            rod = Rod()
            rod.warm()
            context = multiprocessing.get_context("spawn")
            with concurrent.futures.ProcessPoolExecutor(1, mp_context=context) as pool:
                for starts_afresh in (False, True, True):
                    rod = pool.submit(work, rod, starts_afresh).result(60)
            print(*rod.heat.to_numpy())
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    printed = subprocess.check_output([sys.executable, tmp_path / "program.py"], timeout=120)
    assert printed == b"0.0 6.0 0.0 0.0\n"


@pytest.mark.backend("cuda")
def test_a_simulation_moves_between_the_backends(init, monkeypatch):
    monkeypatch.delenv("TI_ARCH")
    chain = Chain()
    chain.marks = ti.field(ti.i32)
    ti.root.pointer(ti.i, 9).dynamic(ti.j, 9).place(chain.marks)
    for step, arch in enumerate([ti.cpu, ti.cuda, ti.cpu]):
        chain.marks[step, 6] = step + 1
        stored = pickle.dumps(chain)
        init(arch=arch)
        chain = pickle.loads(stored)
        assert chain.grow(chain.steps) == 30 * 2**step
    assert chain.marks.to_numpy()[:4, 6].tolist() == [1, 2, 3, 0]


def test_builders_solvers_and_scans_go_on_working(duplicate):
    @ti.kernel
    def add_diagonal(builder: ti.types.sparse_matrix_builder(), value: float):
        for i in range(2):
            builder[i, i] += value

    builder, solver = ti.linalg.SparseMatrixBuilder(2, 2, 4), ti.linalg.SparseSolver()
    add_diagonal(builder, 4)
    matrix = builder.build()
    solver.compute(matrix)
    matrix[0, 0] = 9
    add_diagonal(builder, 1)
    builder, solver, scan = duplicate((builder, solver, ti.algorithms.PrefixSumExecutor(3)))
    add_diagonal(builder, 2)
    assert builder.build()[1, 1] == 3
    assert_allclose(solver.solve(np.float32([4, 8])), [1, 2])
    counts = ti.field(ti.i32, 3)
    counts.fill(1)
    scan.run(counts)
    assert counts[2] == 3


def test_what_is_tied_to_its_process_says_so(duplicate, tmp_path):
    module = ti.aot.Module()
    module.add_field("x", ti.field(ti.f32, 2))
    module.save(tmp_path)
    loaded, builder = ti.aot.load(tmp_path), ti.graph.GraphBuilder()
    tape = ti.ad.Tape(ti.field(ti.f32, (), needs_grad=True))
    gui = ti.GUI(res=8, show_gui=False)
    for tied in (module, loaded, loaded.x, builder, builder.compile(), tape, gui):
        with pytest.raises(TypeError, match=f"a {type(tied).__name__} cannot be pickled or copied"):
            duplicate({"part": tied})
