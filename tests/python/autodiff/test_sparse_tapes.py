"""A tape or forward mode gives the slope of what ran, however the active cells change meanwhile."""

import threading

import numpy as np
import pytest

import taichi_lite as ti

from ..support.sparse_scene import (
    CELLS,
    LAYOUTS,
    SEPARATE,
    SHARED,
    Scene,
    gather,
    measure,
    mix,
    scatter,
)

pytestmark = pytest.mark.init(default_fp=ti.f64)


@pytest.fixture(params=LAYOUTS)
def s(request):
    return Scene(request.param, "borrowed" if request.param == "nested" else "beside")


def stepper(s, clear):
    def step(shift):
        clear()
        scatter(s.x, s.u, shift)
        mix(s.u, s.v)
        measure(s.v, s.x, s.loss)
        gather(s.v, s.x, shift)

    return step


def steps(step):
    return lambda: [step(shift) for shift in (0, 1, 9)]


@pytest.mark.parametrize("placement", SHARED + SEPARATE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_steps_that_clear_the_grid(layout, placement):
    s = Scene(layout, placement)

    @ti.kernel
    def clear():
        s.node.deactivate_all()

    s.check(steps(stepper(s, s.node.deactivate_all)))
    s.check(steps(stepper(s, clear)))
    s.check(steps(stepper(s, lambda: None)))


def test_clearing_every_tree_after_each_step(s):
    step = stepper(s, lambda: None)
    s.check(steps(lambda shift: (step(shift), ti.deactivate_all_snodes())))


@pytest.mark.parametrize("placement", ["lazy", "dense"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_deactivating_some_cells(layout, placement):
    s = Scene(layout, placement)

    @ti.kernel
    def thin():
        for i in range(0, s.node.shape[0], 2):
            ti.deactivate(s.node, i)

    s.check(steps(stepper(s, thin)))


def test_a_dense_field_with_sparse_derivatives_outlasts_the_clearing_of_every_tree():
    s, y = Scene("pointer"), ti.field(float)
    ti.root.dense(ti.i, CELLS).place(y)
    ti.root.pointer(ti.i, 8).dense(ti.i, 4).place(y.grad, y.dual)

    def program():
        y.fill(0)
        scatter(s.x, y, 0)
        ti.deactivate_all_snodes()
        measure(y, s.x, s.loss)

    s.check(program)


def test_a_whole_step_in_one_kernel(s):
    @ti.kernel
    def step(shift: int):
        s.node.deactivate_all()
        for p in s.x:
            s.u[p * 5 + shift] += s.x[p] ** 2
        for i in s.u:
            s.v[i] += ti.cos(s.u[i])
        for i in s.v:
            s.loss[None] += s.v[i] * s.x[i % 4]

    s.check(steps(step))


def test_deactivating_cells_after_their_use(s):
    @ti.kernel
    def consume():
        for i in s.u:
            s.loss[None] += s.u[i] ** 3 + s.x[0]
        for i in s.node:
            if i % 2 == 0:
                ti.deactivate(s.node, i)
        s.loss[None] += s.u[0] * s.x[1] + s.u[5] ** 2

    s.check(steps(lambda shift: (scatter(s.x, s.u, shift), consume())))


def test_a_write_to_the_cell_that_its_iteration_has_deactivated():
    s = Scene("bitmasked")

    @ti.kernel
    def consume():
        for i in s.u:
            old = s.u[i]
            if i % 2 == 0:
                ti.deactivate(s.node, i)
            s.u[i] = old * old
        for i in range(CELLS):
            s.u[i] += s.x[2]
            s.loss[None] += ti.sin(s.u[i])

    s.check(lambda: (scatter(s.x, s.u, 0), consume()))


def test_deactivating_and_activating_again_ends_derivatives(s):
    @ti.kernel
    def renew():
        ti.deactivate(s.node, 0)
        ti.activate(s.node, 0)

    s.check(steps(stepper(s, renew)))
    s.check(steps(stepper(s, ti.ad.no_grad(renew))))


def test_a_loop_that_activates_cells_of_its_own_field(s):
    @ti.kernel
    def grow():
        for i in s.u:
            s.v[(i + 6) % CELLS] += ti.cos(s.u[i]) * s.x[i % 4]

    s.check(lambda: (scatter(s.x, s.u, 0), grow(), grow(), measure(s.v, s.x, s.loss)))


def test_a_sum_over_cells_that_the_kernel_then_adds_to(s):
    @ti.kernel
    def normalise():
        total = 0.0
        for i in s.u:
            total += s.u[i] ** 2 + s.x[1]
        s.u[27] = total * total

    s.check(lambda: (scatter(s.x, s.u, 0), normalise(), measure(s.u, s.x, s.loss)))


def test_updates_in_place(s):
    @ti.kernel
    def step():
        for i in s.u:
            s.u[i] = ti.sin(s.u[i]) * s.x[i % 4] + 0.5

    s.check(lambda: (scatter(s.x, s.u, 0), step(), step(), measure(s.u, s.x, s.loss)))


def test_a_loop_over_a_node_that_asks_what_is_active(s):
    @ti.kernel
    def spread():
        for i in s.node:
            s.loss[None] += s.x[i % 4] ** 2
        for i in range(s.node.shape[0]):
            if not ti.is_active(s.node, i):
                s.v[i * s.span] = s.x[i % 4] * s.x[0]

    s.check(lambda: (scatter(s.x, s.u, 0), spread(), measure(s.v, s.x, s.loss)))


def test_nested_and_serial_struct_fors(s):
    @ti.kernel
    def fold():
        for p in s.x:
            product = s.x[p]
            for i in s.u:
                product = 0.5 * ti.sin(product) + 0.3 * s.u[i] * product
            s.loss[None] += product
        ti.loop_config(serialize=True)
        for i in s.u:
            s.u[i] += 0.3 * ti.sin(s.u[(i + CELLS - 1) % CELLS])

    s.check(steps(lambda shift: (scatter(s.x, s.u, shift), fold())))


def test_a_loop_whose_iterations_need_their_order(s):
    @ti.kernel
    def fold():
        for i in s.u:
            s.loss[None] = ti.sin(s.loss[None]) + s.u[i]

    with pytest.warns(UserWarning):
        s.check(lambda: (scatter(s.x, s.u, 0), fold()), modes=["reverse"])


def test_racing_stores_and_maxima_from_a_sparse_loop(s):
    y = ti.field(float, 2)

    @ti.kernel
    def pick():
        for i in s.u:
            if i == 5:
                y[i % 5] = s.u[i] + s.x[3]
        for i in s.u:
            ti.atomic_max(y[1], s.u[i])
        s.loss[None] = y[0] * y[1]

    s.check(lambda: (y.fill(0), scatter(s.x, s.u, 0), pick()))


@pytest.mark.parametrize("placement", ["beside", "dense"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_dropped_writes_have_no_derivative(layout, placement):
    s = Scene(layout, placement)

    @ti.kernel
    def add_where_active():
        ti.no_activate(s.node)
        for i in range(CELLS):
            s.u[i] += s.x[i % 4] ** 2
        ti.activate(s.node, 28 // s.span)

    def program():
        scatter(s.x, s.u, 0)
        add_where_active()
        scatter(s.x, s.u, 9)
        measure(s.u, s.x, s.loss)

    s.check(program)


@pytest.mark.parametrize("placement", ["lazy", "borrowed", "tree", "dense"])
def test_python_reads_and_writes(placement):
    s = Scene("nested", placement)

    def program():
        scatter(s.x, s.u, 0)
        measure(s.u, s.x, s.loss)
        s.u[30] = s.u[5] * s.u[23] + s.x[1] * s.u[6]
        s.u[0] = 4
        s.v.fill(s.x[2] * 2)
        s.u[23] = 1
        measure(s.u, s.x, s.loss)
        measure(s.v, s.x, s.loss)
        saved = s.u.to_numpy()
        s.node.deactivate_all()
        s.v.from_numpy(saved)
        measure(s.v, s.x, s.loss)
        s.u.copy_from(s.v)
        measure(s.u, s.x, s.loss)

    s.check(program)


def test_a_no_grad_function_that_changes_the_tree(s):
    @ti.ad.no_grad
    def restart():
        s.node.deactivate_all()
        s.u[13] = 2

    s.check(steps(stepper(s, restart)))


def test_a_preview_that_loads_the_state_again(s):
    @ti.ad.no_grad
    def preview():
        saved = s.u.to_numpy()
        s.node.deactivate_all()
        s.u[30] = 1
        s.node.deactivate_all()
        s.u.from_numpy(saved)

    s.check(lambda: (scatter(s.x, s.u, 0), preview(), measure(s.u, s.x, s.loss)))


@pytest.mark.parametrize("by", ["kernels", "a tape"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hand_written_gradient_that_fills_the_grid_again(layout, by):
    s = Scene(layout, "lazy")

    def fill_grid(shift):
        s.node.deactivate_all()
        scatter(s.x, s.u, shift)
        mix(s.u, s.v)

    @ti.ad.grad_replaced
    def step(shift):
        fill_grid(shift)
        measure(s.v, s.x, s.loss)

    @ti.ad.grad_for(step)
    def step_grad(shift):
        if by == "kernels":
            fill_grid(shift)
            measure.grad(s.v, s.x, s.loss)
            mix.grad(s.u, s.v)
            scatter.grad(s.x, s.u, shift)
            return
        loss = s.loss[None]
        with ti.ad.Tape():
            step.__wrapped__(shift)
        s.loss[None] = loss

    s.check(lambda: (scatter(s.x, s.u, 20), measure(s.u, s.x, s.loss), steps(step)()))


def test_grad_check_runs_the_changes_again(s):
    s.check(steps(stepper(s, s.node.deactivate_all)), modes=["reverse"], grad_check=[s.x])


@pytest.mark.init(default_fp=ti.f64, debug=True)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_validation_follows_sparse_fields(layout):
    s = Scene(layout)

    def program():
        scatter(s.x, s.u, 0)
        mix(s.u, s.v)
        measure(s.v, s.x, s.loss)

    s.check(program, modes=["reverse"], validation=True)
    for overwrite in (lambda: scatter(s.x, s.u, 0), lambda: s.u.fill(1)):
        s.reset()
        with pytest.raises(ti.TaichiAssertionError, match="overwrites"):
            with ti.ad.Tape(s.loss, validation=True):
                program()
                overwrite()


def test_lists():
    s = Scene("pointer")
    items = ti.Vector.field(2, float)
    lists = ti.root.pointer(ti.i, 3).dynamic(ti.j, 40, chunk_size=2)
    lists.place(items)

    @ti.kernel
    def push(shift: int):
        for p in s.x:
            items[(p + shift) % 3].append([s.x[p] ** 2, s.x[p] * s.x[0]])

    @ti.kernel
    def add_up():
        for i in range(3):
            for j in range(items[i].length()):
                s.loss[None] += items[i, j][0] * items[i, j][1]
            items[i].append([s.x[i], 1.0])
        for i, j in items:
            s.loss[None] += ti.sin(items[i, j].sum()) * s.x[i]

    @ti.kernel
    def restart(i: int):
        first = ti.Vector([0.0, 0.0])
        for j in range(items[i].length()):
            first += items[i, j]
        items[i].deactivate()
        items[i].append(first * s.x[3])

    s.check(steps(lambda shift: (push(shift), add_up(), restart(1), add_up())))


def test_a_vector_whose_components_lie_in_different_nodes():
    s, pairs = Scene("pointer"), ti.Vector.field(2, float)
    top = ti.root.pointer(ti.ij, (3, 2))
    first, second = top.bitmasked(ti.ij, (3, 5)), top.pointer(ti.j, 5).dense(ti.i, 3)
    first.place(pairs.get_scalar_field(0), offset=(-4, 2))
    second.place(pairs.get_scalar_field(1), offset=(-4, 2))

    @ti.kernel
    def step(shift: int):
        for p in s.x:
            pairs[p * 2 - 4, 2 + shift][p % 2] += s.x[p] ** 2
        for i, j in pairs:
            pairs[i, j] = ti.sin(pairs[i, j] + pairs[i, j].yx)
        for i, j in ti.ndrange((-4, 5), (2, 12)):
            s.loss[None] += ti.sin(pairs[i, j].sum() + i)

    s.check(steps(lambda shift: (step(shift), first.deactivate_all(), step(0))))


def test_struct_fields_and_integers_that_choose_cells():
    s = Scene("pointer")
    cells = ti.Struct.field({"weight": float, "next": int, "pair": ti.types.vector(2, float)})
    top = ti.root.pointer(ti.i, 8)
    top.bitmasked(ti.i, 4).place(cells)

    @ti.kernel
    def link(shift: int):
        for p in s.x:
            cells[p * 3 + shift].weight = s.x[p]
            cells[p * 3 + shift].next = (p + 1) % 4 * 3 + shift
            cells[p * 3 + shift].pair = [s.x[0], s.x[p] ** 2]

    @ti.kernel
    def follow():
        for i in cells:
            s.loss[None] += cells[cells[i].next].weight * cells[i].pair.norm()

    s.check(steps(lambda shift: (top.deactivate_all(), link(shift), follow())))


def test_results_and_arguments_of_kernels(s):
    @ti.kernel
    def take_total() -> float:
        total = 0.0
        for i in s.u:
            total += s.u[i] ** 2
        s.node.deactivate_all()
        return total

    @ti.kernel
    def put(value: float):
        s.v[17] += ti.sin(value)

    def step(shift):
        scatter(s.x, s.u, shift)
        put(take_total())
        measure(s.v, s.x, s.loss)

    s.check(steps(step))


def test_factors_that_are_stored_in_a_sparse_field():
    s, left, values = Scene("pointer"), *(ti.Matrix.field(2, 2, float) for _ in range(2))
    ti.root.pointer(ti.i, 2**20).dense(ti.i, 2**10).place(left, values)

    @ti.kernel
    def factorise(skew: float):
        for i in range(1):
            matrix = ti.Matrix([[s.x[0], skew * s.x[1]], [skew * s.x[2], s.x[0] + skew]])
            left[i], values[i], _ = ti.svd(matrix)

    @ti.kernel
    def multiply():
        for i in range(1):
            s.loss[None] += (left[i] @ values[i] @ left[i].transpose())[0, 1]

    s.check(lambda: (factorise(1), multiply()))
    with pytest.raises(ti.TaichiRuntimeError, match="equal"), ti.ad.Tape(s.loss):
        factorise(0)
        multiply()


def test_forward_mode_refuses_a_contended_maximum_that_adds_to_its_own_loop(s):
    @ti.kernel
    def spread():
        for i in s.u:
            ti.atomic_max(s.v[i // 2], s.u[i])

    def program():
        scatter(s.x, s.u, 0)
        spread()
        measure(s.v, s.x, s.loss)

    s.check(program, modes=["reverse"])
    with pytest.raises(
        (ti.TaichiSyntaxError, ti.TaichiRuntimeError), match="changes which sparse cells"
    ):
        s.check(program, modes=["forward"])


@pytest.mark.parametrize("mode", ["Tape", "FwdMode"])
def test_refilling_needs_derivatives_that_share_the_cells(mode):
    s = Scene("pointer", "dense")

    @ti.kernel
    def refill():
        ti.deactivate(s.node, 0)
        s.u[0] += s.x[0]

    block = ti.ad.Tape(s.loss) if mode == "Tape" else ti.ad.FwdMode(s.loss, s.x, np.ones(4))
    with pytest.raises(ti.TaichiRuntimeError, match="refill.*cells of its own"), block:
        refill()


def test_another_thread_may_not_deactivate(s):
    def program():
        scatter(s.x, s.u, 0)
        measure(s.u, s.x, s.loss)
        thread = threading.Thread(target=s.node.deactivate_all)
        thread.start()
        thread.join()

    with pytest.raises(ti.TaichiRuntimeError, match="active cells"), ti.ad.Tape(s.loss):
        program()
