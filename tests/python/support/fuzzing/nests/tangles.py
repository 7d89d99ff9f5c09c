"""Nests that are nearly regular, where a pass has to notice the one thing that is not: an index
that comes from memory, an element that is changed and restored, or a branch that stores."""

from .arrays import below
from .grids import I
from .writer import Axis

EXTENTS = {"j": "m", "k": "p"}


class Tangle:
    """Writes the body of one iteration, which changes only its own rows."""

    def __init__(self, nest):
        self.nest = nest
        self.oddness = nest.pick(0.05, 0.15, 0.3)
        self.rows = {
            k: [nest.array("i32", ["n", f"{extent} + 4"], stem="out") for _ in range(2)]
            for k, extent in EXTENTS.items()
        }
        self.cursors = nest.array("i32", ["n", "4"], stem="out")
        self.loops = []
        self.variables = [nest.let("total", nest.constant("i32", 0))]

    def is_odd(self):
        return self.nest.chance(self.oddness)

    def cursor(self):
        place = f"({self.nest.rng.choice(self.variables)} & 3)" if self.is_odd() else None
        return self.cursors[["i", place or str(self.nest.pick(0, 0, 1))]]

    def index(self, k):
        nest = self.nest
        if not self.is_odd():
            return nest.pick(k, k, k, k, f"{k} + 1")
        if nest.chance(0.5):
            return nest.pick(f"{k} + ({self.cursor()} & 3)", f"{k} + 3", "(w & 3)")
        axis = nest.pick(Axis(k, EXTENTS[k]), Axis("0", "1"))
        return f"{k} + {nest.array('i32', [axis.extent], below('4'))[axis.index]}"

    def element(self):
        if not self.loops or self.is_odd():
            return self.cursor()
        k = self.loops[0] if self.is_odd() else self.loops[-1]
        return self.nest.rng.choice(self.rows[k])[["i", self.index(k)]]

    def leaf(self):
        nest = self.nest
        if nest.chance(0.15):
            return nest.rng.choice(self.variables)
        if not self.loops or nest.chance(0.15):
            return self.element()
        k = nest.pick(self.loops[0], self.loops[-1])
        if len(self.loops) == 2 and nest.chance(0.5):
            return nest.read("i32", [Axis(each, EXTENTS[each]) for each in self.loops])
        return nest.array("i32", ["n", f"{EXTENTS[k]} + 4"])[["i", self.index(k)]]

    def value(self):
        form = self.nest.pick("{}", "{} * {}", "{} * {}", "({} + {})", "ti.min({}, {})")
        return form.format(*(self.leaf() for _ in range(form.count("{}"))))

    def statement(self):
        nest, total = self.nest, self.nest.pick(self.variables[-1], *self.variables)
        if self.is_odd():
            return nest.pick(self.branch, self.branch, self.perturb)()
        nest.write(
            nest.pick(
                lambda: f"{total} += {self.value()}",
                lambda: f"{total} += {self.value()}",
                lambda: f"{total} = {nest.pick('3 * ', '', '-')}{total} + {self.value()}",
                lambda: f"{self.element()} += {self.value()}",
                lambda: f"{self.element()} = {nest.pick(total, self.value())}",
            )()
        )

    def branch(self):
        nest = self.nest
        weight = nest.let("weight", nest.constant("i32", 1))
        with nest.inside(f"if {self.leaf()} & 3 != 0"):
            nest.write(f"{self.element()} = {self.value()}", f"{weight} = {self.leaf()}")
        nest.write(f"{nest.rng.choice(self.variables)} += {weight} * {self.leaf()}")

    def perturb(self):
        nest, k = self.nest, self.loops[-1:] or ["0"]
        element = nest.rng.choice(self.rows.get(k[0], [self.cursors]))[["i", *k]]
        old = nest.let("old", element)
        nest.write(f"{element} = {old} + 100")
        self.statement()
        nest.write(f"{element} = {old}")

    def loop(self, k, *inner):
        nest, known = self.nest, len(self.variables)
        with nest.loop([Axis(k, EXTENTS[k])], serial=True):
            self.loops.append(k)
            if inner:
                if nest.chance(0.6):
                    self.variables.append(nest.let("partial", nest.constant("i32", 0)))
                for _ in range(nest.pick(1, 1, 1, 2)):
                    self.loop(*inner)
            for _ in range(nest.pick(0, 1, 2) if inner else nest.pick(1, 1, 2, 3)):
                self.statement()
            self.loops.pop()
        del self.variables[known:]


def tangle(nest):
    nest.is_regular = True
    with nest.loop([I], serial=nest.chance(0.25)):
        body = Tangle(nest)
        body.loop(*nest.pick("j", "kj", "kj"))
        nest.keep(body.variables[0], "i32", [I])
