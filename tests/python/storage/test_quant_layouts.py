"""Bitpacked fields and quant arrays in layouts, from the host and in modules."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..aot.test_files import edit_manifest
from ..support.quantized import BIT, bit_grid, bitpacked, quant

PARENTS = {
    "dense": lambda: ti.root.dense(ti.ij, (4, 6)),
    "blocked": lambda: ti.root.dense(ti.ij, 2).dense(ti.ij, (2, 3)),
    "pointer": lambda: ti.root.pointer(ti.ij, 2).dense(ti.ij, (2, 3)),
    "bitmasked": lambda: ti.root.bitmasked(ti.ij, (4, 6)),
}


@ti.kernel
def number_cells(field: ti.template()):
    for i, j in field:
        field[i, j] += (i - j) % 3


@ti.kernel
def count_cells(space: ti.template()) -> ti.types.vector(2, int):
    parallel, serial = 0, 0
    for _ in ti.grouped(space):
        parallel += 1
    ti.loop_config(serialize=True)
    for _ in ti.grouped(space):
        serial += 1
    return [parallel, serial]


@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize("per_word", [None, (1, 8), (3, 1), (2, 3)])
def test_a_field_works_under_each_node_with_an_offset(parent, per_word):
    node, field, other = PARENTS[parent](), ti.field(quant.int(4)), ti.field(quant.int(3))
    if per_word:
        for each in (field, other):
            node.quant_array(ti.ij, per_word, 32).place(each, offset=(-3, 5))
    else:
        bitpacked(node, other, field, bits=8, offset=(-3, 5))
    assert field.shape == tuple(np.multiply((4, 6), per_word or 1))
    values = np.random.default_rng(0).integers(1, 4, field.shape)
    other.from_numpy(-values)
    field.from_numpy(values)
    field[-2, 7] = values[1, 2] = -8
    number_cells(field)
    i, j = np.indices(field.shape)
    assert_array_equal(field.to_numpy(), values + (i - j - 8) % 3)
    assert field[-1, 9] == values[2, 4] + 2
    assert count_cells(field).to_list() == [values.size] * 2
    field.fill(-7)
    assert (field.to_numpy() == -7).all()
    assert other[-3, 5] == -values[0, 0] and (other.to_numpy() < 0).all()


def test_a_write_activates_a_whole_word_of_a_quant_array():
    field = ti.field(BIT)
    words = ti.root.pointer(ti.i, 4).bitmasked(ti.i, 4)
    array = words.quant_array(ti.i, 8, 8)
    array.place(field)

    @ti.kernel
    def set_some():
        for i in range(128):
            if i == 11 or i == 100:
                field[i] = i == 11

    @ti.kernel
    def drop():
        ti.deactivate(words, 1)

    set_some()
    assert count_cells(field).to_list() == count_cells(array).to_list() == [16, 16]
    field.fill(1)
    drop()
    assert np.flatnonzero(field.to_numpy()).tolist() == list(range(96, 104))
    assert field.parent() is array and field.parent(2) is words


def test_a_list_takes_bitpacked_fields():
    kind, size = ti.field(quant.int(4)), ti.field(quant.fixed(12, scale=0.25))
    lists = ti.root.dense(ti.i, 3).dynamic(ti.j, 64, chunk_size=8)
    bitpacked(lists, kind, size, bits=16)

    @ti.kernel
    def fill():
        for k in range(60):
            ti.append(lists, k % 3, [k % 3 - 1, k / 4])

    fill()
    kind.fill(2)
    assert kind.parent(2) is lists
    assert_array_equal(kind.to_numpy().sum(1), [40] * 3)
    assert_array_equal(np.sort(size.to_numpy()[:, :20]), np.arange(60).reshape(20, 3).T / 4)


def test_a_matrix_may_span_words_and_take_run_time_indices():
    m = ti.Matrix.field(2, 2, quant.fixed(10, scale=0.5))
    node = ti.root.dense(ti.i, 40)
    bitpacked(node, m.get_scalar_field(1, 1), m.get_scalar_field(0, 0), m.get_scalar_field(0, 1))
    bitpacked(node, m.get_scalar_field(1, 0), bits=16)
    m.fill([[1, 2], [3, 4]])

    @ti.kernel
    def update():
        for i in m:
            m[i][i % 2, i // 2 % 2] += m[i][1 - i % 2, 0]

    update()
    expected, i = np.tile([[1.0, 2], [3, 4]], (40, 1, 1)), np.arange(40)
    expected[i, i % 2, i // 2 % 2] += expected[i, 1 - i % 2, 0]
    assert_array_equal(m.to_numpy(), expected)
    m[3][0, 1] = -9
    assert m.get_scalar_field(0, 1)[3] == -9 and m[3][1, 1] == expected[3, 1, 1]


def test_a_struct_field_may_be_bitpacked():
    cells = ti.Struct.field({"age": quant.int(5, False), "at": ti.types.vector(2, quant.int(9))})
    bitpacked(ti.root.dense(ti.i, 20), cells)

    @ti.kernel
    def start():
        for i in cells:
            cells[i].age = 2 * i
            cells[i].at = [i, -i]

    start()
    cells[1] = cells[19]
    assert (cells[1].age, cells[1].at.to_list()) == (6, [19, -19])
    assert_array_equal(cells.to_numpy()["at"][2:, 1], -np.arange(2, 20))


def test_copies_convert_and_share_no_memory():
    plain, bits = ti.field(ti.i32, (2, 64)), bit_grid(2, 64)
    sparse = ti.field(BIT)
    ti.root.pointer(ti.ij, 2).quant_array(ti.j, 32, 32).place(sparse)
    plain.from_numpy(np.arange(128).reshape(2, 64) % 3 * [[0], [1]])
    expected = plain.to_numpy() % 2
    bits.copy_from(plain)
    sparse.copy_from(bits)
    plain.copy_from(sparse)
    np.asarray(bits)[:] = 1
    for values in (np.asarray(bits), sparse.to_numpy(), plain.to_numpy()):
        assert_array_equal(values, expected)
    assert count_cells(sparse)[0] == 128
    with pytest.raises(BufferError, match="without a copy"):
        bits.__dlpack__(copy=False)


def test_tensors_have_the_compute_type():
    torch = pytest.importorskip("torch")
    field = bitpacked(ti.root.dense(ti.i, 3), ti.field(quant.fixed(8, scale=0.5)))
    field.from_torch(torch.tensor([0.4, -3.1, 7]))
    assert field.to_torch().dtype == torch.float32
    assert field.to_torch().tolist() == [0.5, -3, 7]


def test_host_threads_spare_each_others_bits():
    field = bit_grid(1, 32, quant.int(8, False), 4)

    def count(column):
        for _ in range(200):
            field[0, column] += 1

    threads = [threading.Thread(target=count, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert field.to_numpy()[0, :4].tolist() == [200] * 4


@pytest.mark.parametrize("parent", ["dense", "pointer"])
def test_a_module_keeps_the_members_that_it_only_reads(parent, tmp_path):
    table, total = ti.Vector.field(2, quant.float(5, 8)), ti.field(quant.fixed(11, scale=0.5))
    pack, flags = ti.BitpackedFields(32), ti.field(BIT)
    pack.place(table, shared_exponent=True)
    pack.place(total)
    PARENTS[parent]().place(pack, offset=(1, 0)).quant_array(ti.j, 8, 8).place(flags)
    table.from_numpy(np.ones((4, 6, 2)) * [3, -0.5])
    total.fill(100)

    @ti.kernel
    def add():
        for i, j in total:
            total[i, j] += table[i, j].sum()
            flags[i - 1, 3 * j] = 1

    module = ti.aot.Module()
    module.add_kernel(add)
    for name, field in [("table", table), ("total", total), ("flags", flags)]:
        module.add_field(name, field)
    module.save(tmp_path)
    loaded = ti.aot.load(tmp_path)
    loaded.table[1, 0] = [8, 1]
    loaded.add()
    number_cells(loaded.total)
    assert (loaded.total[1, 0], loaded.total[4, 4]) == (10, 2.5)
    assert np.flatnonzero(loaded.flags.to_numpy()[2]).tolist() == [0, 3, 6, 9, 12, 15]


@pytest.mark.parametrize(
    "damage",
    [
        lambda field: field["packings"][0]["members"][0].update(bits=2),
        lambda field: field["packings"][0]["members"][0].update(shift=70),
        lambda field: field["packings"][0].update(member=1),
        lambda field: field["packings"][0].update(per_word=[32]),
        lambda field: field["packings"].clear(),
        lambda field: field.update(extents=[2, 128]),
        lambda field: field.update(dtype="f64"),
    ],
)
def test_a_module_with_an_impossible_packing_is_refused(damage, tmp_path):
    module = ti.aot.Module()
    module.add_field("bits", bit_grid(2, 64))
    module.save(tmp_path)
    edit_manifest(tmp_path, lambda root: damage(root["module"]["fields"][0]), seal=True)
    with pytest.raises(ti.TaichiRuntimeError, match="not a valid manifest"):
        ti.aot.load(tmp_path)


def test_cooperating_threads_and_recursion_spare_their_neighbours():
    field = ti.field(quant.int(8))
    ti.root.dense(ti.i, 16).quant_array(ti.i, 4, 32).place(field)

    @ti.real_func
    def add_down_from(n: int, i: int):
        if n > 0:
            field[i] += n
            add_down_from(n - 1, i)

    @ti.kernel
    def sum_and_reverse():
        for i in field:
            add_down_from(i % 16, i)
        ti.loop_config(block_dim=16)
        for i in field:
            opposite = field[i ^ 15]
            ti.simt.block.sync()
            field[i] = opposite

    sum_and_reverse()
    assert_array_equal(field.to_numpy(), np.tile(np.arange(16).cumsum()[::-1], 4))


def bits(count=4):
    return ti.field(quant.int(count))


def array(count=8):
    return ti.root.quant_array(ti.i, count, 32)


def add_after_placing():
    pack = ti.BitpackedFields(32)
    ti.root.place(pack)
    pack.place(bits())


def floats(*exponents):
    return [ti.field(quant.float(exponent, 4)) for exponent in exponents]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ti.field(BIT, 4), "takes no shape"),
        (lambda: ti.root.dense(ti.i, 4).place(bits()), "put it in a ti.BitpackedFields"),
        (lambda: ti.ndarray(BIT, 4), "ndarray cannot hold"),
        (lambda: ti.field(quant.fixed(4), needs_grad=True), "no derivative"),
        (lambda: bits()[0], "is not placed"),
        (lambda: ti.BitpackedFields(24), "8, 16, 32 or 64"),
        (lambda: bitpacked(ti.root, bits(20), bits(13)), "need 33 bits"),
        (lambda: bitpacked(ti.root, ti.field(ti.i8)), "not one of i8"),
        (lambda: bitpacked(ti.root, *[bits()] * 2), "only once"),
        (lambda: bitpacked(ti.root, *floats(5), shared_exponent=True), "At least 2 fields"),
        (lambda: bitpacked(ti.root, *floats(5, 6), shared_exponent=True), "the same `exp`"),
        (lambda: bitpacked(ti.root, bits(), bits(), shared_exponent=True), "quantised floats"),
        (add_after_placing, "in a layout already"),
        (lambda: array(9).place(bits()), "need 36 bits"),
        (lambda: array(2).place(*floats(3)), "put floats in bitpacked fields"),
        (lambda: array().place(bits(), bits()), "exactly one"),
        (lambda: array().place(bits()).place(bits()), "exactly one"),
        (lambda: array().dense(ti.i, 2), "no node can go under"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=message):
        misuse()


@pytest.mark.init(debug=True)
def test_an_index_is_checked_against_the_elements():
    field = bit_grid(2, 64)

    @ti.kernel
    def set_two(j: int):
        field[1, 3] = 1
        field[1, j] = 1

    with pytest.raises(ti.TaichiAssertionError, match=r"\[1, 64\] is out of bounds.*\(2, 64\)"):
        set_two(64)
        ti.sync()
    assert field[1, 3] == 1
    with pytest.raises(IndexError):
        field[0, 64]
