"""Sparse fields in saved modules: their kernels, the host's access, and what a save keeps."""

import gc
import json
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from .test_modules import saved  # noqa: F401

Integers = ti.types.ndarray(ti.i32, 2)

# Each has the shape (12, 12). With it goes the shape of the cells that become active together.
LAYOUTS = {
    "pointer": (lambda: ti.root.pointer(ti.ij, 12), (1, 1)),
    "pointer.dense": (lambda: ti.root.pointer(ti.ij, (4, 3)).dense(ti.ij, (3, 4)), (3, 4)),
    "bitmasked": (lambda: ti.root.bitmasked(ti.ij, 12), (1, 1)),
    "bitmasked.dense": (lambda: ti.root.bitmasked(ti.ij, 4).dense(ti.ij, 3), (3, 3)),
    "pointer.pointer.bitmasked": (
        lambda: ti.root.pointer(ti.ij, 2).pointer(ti.ij, 2).bitmasked(ti.ij, 3),
        (1, 1),
    ),
    "dense.bitmasked.pointer.dense": (
        lambda: ti.root.dense(ti.j, 2).bitmasked(ti.i, 3).pointer(ti.ij, 2).dense(ti.ij, (2, 3)),
        (2, 3),
    ),
}
CELLS = [(0, 0), (0, 1), (5, 7), (11, 3), (11, 11)]


@ti.kernel
def visit(space: ti.template(), visits: Integers):
    for i, j in space:
        visits[i, j] += 1


def active_in(field):
    visits = np.zeros(field.shape, np.int32)
    visit(field, visits)
    return visits


def blocks_around(cells, block):
    active = np.zeros((12, 12), np.int32)
    for cell in cells:
        active[tuple(slice(k - k % n, k - k % n + n) for k, n in zip(cell, block, strict=True))] = 1
    return active


def manifest_of(directory):
    return json.loads((directory / "manifest.json").read_bytes())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_saved_kernels_activate_loop_and_deactivate(saved, layout):  # noqa: F811
    make, block = LAYOUTS[layout]
    x, node = ti.field(ti.i32), make()
    node.place(x)

    @ti.kernel
    def deposit(cells: Integers):
        for k in range(cells.shape[0]):
            x[cells[k, 0], cells[k, 1]] += 2

    @ti.kernel
    def measure() -> tuple[ti.i32, ti.i32]:
        count, total = 0, 0
        for i, j in x:
            count += 1
            total += x[i, j]
        return count, total

    @ti.kernel
    def clear():
        top.deactivate_all()

    top = node
    while isinstance(top.parent(), ti.SNode):
        top = top.parent()
    x[3, 3] = 9
    loaded = saved(deposit, measure, clear, x=x)
    assert loaded.measure() == [0, 0]
    active = blocks_around(CELLS, block)
    for _ in range(2):
        loaded.deposit(np.int32(CELLS * 3))
        assert loaded.measure() == [active.sum(), 6 * len(CELLS)]
        assert_array_equal(loaded.x.to_numpy(), 6 * blocks_around(CELLS, (1, 1)))
        assert_array_equal(active_in(loaded.x), active)
        loaded.clear()
        assert loaded.measure() == [0, 0]
    assert x.to_numpy().sum() == 9


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_field_that_is_only_read_keeps_its_values_and_what_is_active(saved, layout):  # noqa: F811
    make, block = LAYOUTS[layout]
    tag, total, pair = ti.field(ti.i8), ti.field(ti.f64), ti.Vector.field(2, ti.i16)
    make().place(tag, total, pair)

    @ti.kernel
    def add_up():
        for i, j in tag:
            total[i, j] += tag[i, j] + pair[i, j].x
            pair[i, j].y += 1

    tags = np.zeros((12, 12), np.int8)
    for number, cell in enumerate(CELLS):  # the first is active, but zero
        tags[cell] = tag[cell] = number
        pair[cell], total[cell] = (10 * number, 5), 5
    loaded = saved(add_up, tag=tag, total=total, pair=pair)
    active = blocks_around(CELLS, block)
    assert_array_equal(active_in(loaded.tag), active)
    loaded.add_up()
    assert_array_equal(loaded.total.to_numpy(), 11 * tags)
    assert_array_equal(loaded.pair.to_numpy(), np.dstack([10 * tags, active]))


def test_lists_that_are_read_are_kept_and_those_that_grow_start_empty(saved):  # noqa: F811
    given, odd = ti.field(ti.i32), ti.field(ti.i32)
    rows = ti.root.pointer(ti.i, 5)
    rows.dynamic(ti.j, 21, chunk_size=4).place(given)
    rows.dynamic(ti.j, 10_000_000, chunk_size=4).place(odd)

    @ti.kernel
    def pick_odd():
        for i in range(5):
            for j in range(given[i].length()):
                if given[i, j] % 2:
                    odd[i].append(given[i, j])

    @ti.kernel
    def lengths(i: ti.i32) -> tuple[ti.i32, ti.i32]:
        return given[i].length(), odd[i].length()

    for j in range(21):
        given[1, j] = j
    given[3, 9], given[4, 2], odd[0, 6] = 7, 0, 1
    loaded = saved(pick_odd, lengths, odd=odd)
    assert [loaded.lengths(i) for i in range(5)] == [[0, 0], [21, 0], [0, 0], [10, 0], [3, 0]]
    loaded.pick_odd()
    assert [loaded.lengths(i)[1] for i in range(5)] == [0, 10, 0, 1, 0]
    assert [loaded.odd[1, j] for j in range(11)] == [*range(1, 21, 2), 0]


@pytest.mark.backend("cpu")
@pytest.mark.parametrize("level", ["x86-64", "native"])
def test_threads_of_a_loaded_module_activate_and_append_together(saved, init, level):  # noqa: F811
    init(cpu_target=level, cpu_max_num_threads=4)
    counts, members = ti.field(ti.i32), ti.field(ti.i32)
    blocks = ti.root.pointer(ti.i, 512)
    blocks.dense(ti.i, 16).place(counts)
    blocks.dynamic(ti.j, 4096).place(members)

    @ti.kernel
    def sort(keys: ti.types.ndarray(ti.i32, 1)) -> ti.i64:
        blocks.deactivate_all()
        for p in keys:
            counts[keys[p]] += 1
            members[keys[p] // 16].append(p)
        total = ti.i64(0)
        for block, k in members:
            total += ti.i64(block) * members[block, k]
        return total

    loaded = saved(sort, counts=counts)
    for most in (8192, 4096, 6000):
        keys = np.random.default_rng(most).integers(0, most, 400_000, np.int32)
        assert loaded.sort(keys) == (keys // 16) @ np.arange(len(keys))
        assert_array_equal(loaded.counts.to_numpy(), np.bincount(keys, minlength=8192))


def test_nodes_below_a_list_are_kept(saved):  # noqa: F811
    x, y = ti.field(ti.i32), ti.field(ti.i32)
    items = ti.root.dynamic(ti.i, 7, chunk_size=4)
    items.dense(ti.ij, 2).place(x)
    items.pointer(ti.j, 3).place(y)

    @ti.kernel
    def measure() -> tuple[ti.i32, ti.i32]:
        return ti.length(items, []), x[13, 1] + y[2, 1]

    x[13, 1], y[2, 1] = 40, 2
    loaded = saved(measure, x=x, y=y)
    assert loaded.measure() == [7, 42]
    assert_array_equal(loaded.x.to_numpy(), x.to_numpy())
    assert np.argwhere(active_in(loaded.y)).tolist() == [[2, 1]]


def test_kernels_may_use_nodes_and_no_field(saved):  # noqa: F811
    outer = ti.root.pointer(ti.i, 6)
    inner = outer.bitmasked(ti.i, 4)
    marks = ti.root.bitmasked(ti.i, 6)
    inner.place(ti.field(ti.i32))

    @ti.kernel
    def prepare():
        ti.activate(outer, 1)
        ti.activate(inner, 18)
        ti.activate(marks, 0)

    @ti.kernel
    def move():
        for i in outer:
            ti.activate(marks, i)
            ti.deactivate(outer, i)

    @ti.kernel
    def bits() -> tuple[ti.i32, ti.i32, ti.i32]:
        blocks, cells, marked = 0, 0, 0
        for i in range(6):
            blocks += ti.is_active(outer, i) << i
            marked += ti.is_active(marks, i) << i
        for i in inner:
            cells += 1 << i
        return blocks, cells, marked

    prepare()
    loaded = saved(move, bits)
    assert loaded.bits() == [0b10010, 1 << 18, 0]
    loaded.move()
    assert loaded.bits() == [0, 0, 0b10010]


def test_a_loop_over_a_field_reads_it(saved):  # noqa: F811
    region, y = ti.field(ti.u8), ti.field(ti.i32)
    ti.root.bitmasked(ti.i, 6).place(region, y)

    @ti.kernel
    def number():
        for i in region:
            y[i] = i

    region[2] = region[5] = 1
    loaded = saved(number, y=y)
    loaded.number()
    assert loaded.y.to_numpy().tolist() == [0, 0, 2, 0, 0, 5]


def test_cells_that_no_write_may_activate_are_kept(saved):  # noqa: F811
    x, block = ti.field(ti.i32), ti.root.pointer(ti.i, 3)
    block.dense(ti.i, 2).place(x)

    @ti.kernel
    def spread():
        ti.no_activate(block)
        for i in x:
            x[(i + 1) % 6] += 1

    x[2] = 50
    loaded = saved(spread, x=x)
    loaded.spread()
    assert loaded.x.to_numpy().tolist() == [0, 0, 0, 1, 0, 0]


def test_the_files_follow_what_is_active(tmp_path):
    half = 2**17
    x = ti.field(ti.f32)
    leaves = ti.root.pointer(ti.ij, 256).pointer(ti.ij, 128).dense(ti.ij, 8)
    leaves.place(x, offset=(-half, -half))

    @ti.kernel
    def look_up(i: ti.i32, j: ti.i32) -> ti.f32:
        return x[i, j]

    module = ti.aot.Module()
    module.add_kernel(look_up)
    cells = [(-half, half - 1), (0, -1), (half - 1, half - 1)]
    for count, cell in enumerate(cells, 1):
        x[cell] = count
        module.save(tmp_path)
        assert 256 * count < sum(f.stat().st_size for f in tmp_path.glob("field-*")) < 400 * count
    loaded = ti.aot.load(tmp_path)
    assert [loaded.look_up(*cell) for cell in [*cells, (0, 0)]] == [1, 2, 3, 0]


def test_the_host_and_new_kernels_use_loaded_fields(saved):  # noqa: F811
    v, ids = ti.Vector.field(2, ti.f32), ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(v, offset=-4)
    ti.root.dynamic(ti.i, 8).place(ids)
    loaded = saved(v=v, height=v.get_scalar_field(1), ids=ids)
    loaded.v[-3] = 1, 2

    @ti.kernel
    def list_cells() -> ti.i32:
        ti.loop_config(serialize=True)
        for i in loaded.v:
            loaded.height[i] += 10
            loaded.ids.append(i)
        return loaded.ids.length()

    assert list_cells() == 2
    assert loaded.ids.to_numpy().tolist() == [-4, -3, 0, 0, 0, 0, 0, 0]
    assert loaded.v.to_numpy().tolist() == [[0, 10], [1, 12], *[[0, 0]] * 6]
    loaded.height.fill(3)
    assert loaded.height.to_numpy().tolist() == [3, 3, 0, 0, 0, 0, 0, 0]
    loaded.height.from_numpy(np.float32([0, 0, 0, 0, 0, 0, 0, 5]))
    assert (list_cells(), loaded.v[3].to_list()) == (6, [0, 15])
    again = saved(list_cells, ids=loaded.ids, v=loaded.v)
    assert (again.list_cells(), again.v[3].to_list()) == (4, [0, 10])


def test_deactivating_a_field_a_struct_or_a_module(saved, init):  # noqa: F811
    x, y, unnamed = (ti.field(ti.i32) for _ in range(3))
    pairs = ti.Struct.field({"a": ti.i32, "b": ti.f32})
    rows = ti.root.dense(ti.i, 2)
    rows.pointer(ti.i, 2).bitmasked(ti.i, 2).place(x)
    rows.dynamic(ti.j, 4).place(y)
    ti.root.pointer(ti.i, 4).place(unnamed)
    ti.root.pointer(ti.i, 4).place(pairs)

    @ti.kernel
    def values() -> tuple[ti.i32, ti.i32, ti.i32, ti.i32]:
        return x[1], y[1, 1], pairs[1].a, unnamed[1]

    x[1], y[1, 1], pairs.a[1], unnamed[1] = 1, 2, 3, 4
    loaded = saved(values, x=x, y=y, pairs=pairs, dense=ti.field(ti.i32, 1))
    for part, left in [
        (loaded.x, [0, 2, 3, 4]),
        (loaded.pairs, [0, 2, 0, 4]),
        (loaded.y, [0, 0, 0, 4]),
        (loaded, [0, 0, 0, 0]),
    ]:
        part.deactivate_all()
        assert loaded.values() == left
    with pytest.raises(ti.TaichiRuntimeTypeError, match="dense"):
        loaded.dense.deactivate_all()
    init()
    for part in (loaded, loaded.x):
        with pytest.raises(ti.TaichiRuntimeError, match="loaded module"):
            part.deactivate_all()


@pytest.mark.parametrize("clearer", ["module", "field", "kernel"])
def test_a_tape_sees_a_loaded_field_change(saved, clearer):  # noqa: F811
    weights, others = ti.field(ti.f32), ti.field(ti.f32)
    ti.root.pointer(ti.i, 4).dynamic(ti.j, 4).place(weights, others)
    loaded = saved(weights=weights, others=others)
    x, loss = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))

    @ti.kernel
    def weigh():
        for i, j in loaded.weights:
            loss[None] += (loaded.weights[i, j] + 100) * x[None]

    @ti.kernel
    def empty_lists():
        for i in range(4):
            loaded.weights[i].deactivate()

    clear = {"module": loaded.deactivate_all, "field": loaded.weights.deactivate_all}
    loaded.weights[1, 1], loaded.others[1, 0] = 3, 4
    with ti.ad.Tape(loss):
        weigh()
        clear.get(clearer, empty_lists)()
        loaded.weights[2, 0], loaded.others[2, 0] = 20, 30
        weigh()
    assert x.grad[None] == 203 + 120
    for field, value in [(loaded.weights, 20), (loaded.others, 30)]:
        assert (field[2, 0], field.to_numpy().sum()) == (value, value)
    assert np.argwhere(active_in(loaded.weights)).tolist() == [[2, 0]]


def test_only_a_tree_with_contents_to_save_is_kept_alive(tmp_path, init):
    @ti.kernel
    def copy(source: ti.template(), target: ti.template()) -> ti.i32:
        target[1] += source[1]
        return target[1]

    source, target = ti.field(ti.i32), ti.field(ti.i32)
    for field in (source, target):
        ti.root.pointer(ti.i, 4).place(field)
        field[1] = 3
    module = ti.aot.Module()
    module.add_kernel(copy, {"source": source, "target": target})
    trees = [weakref.ref(field._sparse_node().tree) for field in (source, target)]
    del source, target, field
    init()
    gc.collect()
    assert trees[1]() is None
    module.save(tmp_path)
    assert [ti.aot.load(tmp_path).copy() for _ in range(2)] == [3, 3]


def test_a_gradient_may_be_placed_between_two_kernels(tmp_path):
    x, y, loss = ti.field(ti.f32), ti.field(ti.f32), ti.field(ti.f32, (), needs_grad=True)
    block = ti.root.pointer(ti.i, 4)
    block.dense(ti.i, 2).place(x)
    block.bitmasked(ti.i, 2).place(y)

    @ti.kernel
    def square():
        for i in x:
            loss[None] += x[i] ** 2

    @ti.kernel
    def clear():
        block.deactivate_all()

    module, too_early = ti.aot.Module(), ti.aot.Module()
    x[3] = 5
    module.add_kernel(square)
    too_early.add_kernel(clear)
    ti.root.lazy_grad()
    module.add_kernel(square.grad)
    module.add_kernel(clear)
    for name, field in {"loss": loss, "dloss": loss.grad, "dx": x.grad}.items():
        module.add_field(name, field)
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)
    loaded.square()
    loaded.dloss[None] = 1
    loaded.square_grad()
    assert (loaded.loss[None], loaded.dx[3]) == (25, 10)
    loaded.clear()
    loaded.dx[2] = 1
    assert loaded.dx.to_numpy().tolist() == [0, 0, 1, 0, 0, 0, 0, 0]
    for add in (
        lambda: too_early.add_kernel(square.grad),
        lambda: too_early.add_field("g", x.grad),
    ):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="has gained a gradient"):
            add()


@pytest.mark.parametrize("saved_for", [ti.cpu, ti.cuda])
def test_only_a_sparse_module_needs_the_new_versions(tmp_path, saved_for):
    dense, sparse = ti.field(ti.i32, (2, 2)), ti.field(ti.i32)
    ti.root.pointer(ti.ij, 2).place(sparse)
    module = ti.aot.Module(saved_for)
    for name, field, versions in [("dense", dense, (1, 1)), ("sparse", sparse, (3, 2))]:
        module.add_kernel(visit, {"space": field}, name)
        module.save(tmp_path)
        manifest = manifest_of(tmp_path)
        assert (manifest["format_version"], manifest["abi_version"]) == versions
        assert ('"trees"' in json.dumps(manifest)) == (field is sparse)
