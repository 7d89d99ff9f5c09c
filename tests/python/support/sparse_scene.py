"""Sparse fields in many layouts, and the slopes of a program that uses them."""

import numpy as np

import taichi_lite as ti

CELLS = 32
POINT = np.array([0.3, 0.7, 1.1, 1.9])


def pointer(top):
    block = top.pointer(ti.i, 8)
    return block, block.dense(ti.i, 4)


def bitmasked(top):
    cells = top.bitmasked(ti.i, CELLS)
    return cells, cells


def nested(top):
    cells = top.pointer(ti.i, 2).pointer(ti.i, 4).bitmasked(ti.i, 4)
    return cells, cells


# Each gives the lowest sparse node, and the node that holds the fields.
LAYOUTS = {"pointer": pointer, "bitmasked": bitmasked, "nested": nested}
SHARED = ["beside", "lazy", "borrowed"]
SEPARATE = ["sibling", "tree", "dense"]


class Checker:
    """For programs that take four numbers in `x` to `loss`, by way of the sparse `fields`."""

    def __init__(self, x, loss, fields):
        self.x, self.loss, self.fields = x, loss, fields

    def run(self, program, point=POINT):
        self.reset(point)
        program()
        return self.loss[None]

    def reset(self, point=POINT):
        ti.deactivate_all_snodes()
        self.x.from_numpy(point)
        self.loss[None] = 0

    def state(self):
        return [
            self.loss[None],
            *map(active_cells, self.fields),
            *(f.to_numpy() for f in self.fields),
        ]

    def differences(self, program, step=1e-6):
        ends = [[self.run(program, POINT + d) for d in (-h, h)] for h in step * np.eye(4)]
        return np.diff(ends).ravel() / (2 * step)

    def check(self, program, modes=("reverse", "forward"), **options):
        """Each mode gives the slopes of central differences, and ends as a plain run does."""
        slopes = self.differences(program)
        assert np.abs(slopes).max() > 1e-3
        self.run(program)
        plain = self.state()
        for mode in modes:
            self.reset()
            if mode == "reverse":
                with ti.ad.Tape(self.loss, **options):
                    program()
                found, expected = self.x.grad.to_numpy(), slopes
            else:
                seed = np.array([1.0, -2.0, 0.5, 3.0])
                with ti.ad.FwdMode(self.loss, self.x, seed):
                    program()
                found, expected = self.loss.dual[None], slopes @ seed
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=mode)
            for left, wanted in zip(self.state(), plain, strict=True):
                np.testing.assert_allclose(left, wanted, rtol=1e-10, atol=1e-10, err_msg=mode)


class Scene(Checker):
    """`x` is the dense input, and `u` and `v` are sparse and share their cells."""

    def __init__(self, layout, placement="beside"):
        both = {"needs_grad": True, "needs_dual": True}
        self.u, self.v = ti.field(float, name="u"), ti.field(float, name="v")
        super().__init__(ti.field(float, 4, **both), ti.field(float, (), **both), [self.u, self.v])
        top = ti.root.pointer(ti.i, 1) if placement == "sibling" else ti.root
        self.node, holder = LAYOUTS[layout](top)
        self.span = CELLS // self.node.shape[0]  # of the fields' indices, in one cell of the node
        holder.place(self.u, self.v)
        derivatives = [self.u.grad, self.v.grad, self.u.dual, self.v.dual]
        if placement == "beside":
            holder.place(derivatives)
        elif placement == "lazy":
            holder.lazy_grad()
            holder.lazy_dual()
        elif placement == "dense":
            ti.root.dense(ti.i, CELLS).place(derivatives)
        elif placement != "borrowed":
            LAYOUTS[layout](top)[1].place(derivatives)


@ti.kernel
def _mark(field: ti.template(), marks: ti.types.ndarray()):
    for i in field:
        marks[i % marks.shape[0]] = 1


def active_cells(field):
    """A 1 for each active cell. Negative indices count from the end."""
    marks = np.zeros(field.shape, np.int32)
    _mark(field, marks)
    return marks


@ti.kernel
def scatter(x: ti.template(), u: ti.template(), shift: int):
    for p in x:
        for k in ti.static(range(2)):
            u[(p * 5 + shift + k) % CELLS] += ti.sin(x[p] + k)


@ti.kernel
def mix(u: ti.template(), v: ti.template()):
    for i in u:
        v[i] = u[i] * u[(i + 1) % CELLS] + ti.cos(u[i])


@ti.kernel
def measure(v: ti.template(), x: ti.template(), loss: ti.template()):
    """Every active cell counts, even one that holds zero."""
    for i in v:
        loss[None] += ti.sin(v[i] + i) * x[i % 4]


@ti.kernel
def gather(v: ti.template(), x: ti.template(), shift: int):
    for p in x:
        x[p] += 0.3 * v[(p * 5 + shift) % CELLS] * v[(p * 7 + shift + 1) % CELLS] + 0.1 * v[p * 8]
