"""Nests whose inner loops run along rows: reductions, searches, maps and recurrences."""

from contextlib import ExitStack, contextmanager, nullcontext

from .arrays import below, ended_by_one, row_starts
from .writer import INTEGERS, Axis, indices, is_float


class Rows:
    """Writes the body of one iteration of the `outer` axes."""

    def __init__(self, nest, outer, count):
        self.nest, self.outer = nest, outer
        self.count = count  # an i32 variable that all the iterations share
        self.dtype = nest.dtype()
        self.results = []  # of earlier loops, small enough to be terms of later ones
        self.stored = []  # the elements that earlier loops wrote, with their types
        self.bounds = nest.pick(
            *["whole"] * 6, "part", "ragged", "ragged", "csr", "csr", "step", "back"
        )
        if len(outer) != 1 and self.bounds == "csr":
            self.bounds = "ragged"
        self.column = Axis("j", "m")
        self.element = [*outer, self.column]
        self.scopes = [self.element, self.element, [self.column], outer]
        self.range = self.choose_range()

    def choose_range(self):
        nest, outer = self.nest, self.outer
        if self.bounds == "csr":
            starts = nest.array(nest.pick("i32", "i32", "i64"), ["n + 1"], row_starts("m"))
            self.column = Axis("j", "(n + 1) * m")
            self.element = [self.column]
            self.scopes = [self.element, self.element, outer]
            return f"{starts['i']}, {starts['i + 1']}"
        if self.bounds == "ragged" and outer:
            ends = nest.array("i32", [axis.extent for axis in outer], below("m + 1"))[
                indices(outer)
            ]
            return nest.pick(ends, ends, f"{ends}, m", "ti.min(i + 1, m)", "i + 1, m", "m - i")
        if self.bounds == "back":
            return nest.pick("m - 1, -1, -1", "m - 2, 0, -1")
        if self.bounds == "step":
            return nest.pick("0, m, 2", "m - 1, -1, -2", "1, m, 3", "ti.i64(m)")
        return nest.pick("1, m", "3, m - 1", "m // 2, m") if self.bounds == "part" else None

    @contextmanager
    def loop(self, may_continue=False):
        nest = self.nest
        bounds = self.range or nest.bound("m")
        counter = None if self.range or may_continue or nest.chance(0.85) else nest.let("at", "0")
        if counter:
            loop = nest.repeated(f"while {counter} < {bounds}", "m", serial=True)
        else:
            loop = nest.loop_over(["j"], f"range({bounds})", "m", serial=True)
        with loop:
            nest.write(*[f"j = {counter}"] * bool(counter))
            yield
            if nest.chance(0.1):
                self.share()
            nest.write(*[f"{counter} += 1"] * bool(counter))
        if counter:
            nest.keep(counter, "i32", self.outer)

    def share(self):
        """An update that the iterations of the outer loop meet in."""
        nest = self.nest
        target = nest.pick(
            self.count, nest.output("i32", [self.column])["j"], nest.array("i32", ["7"])["j % 7"]
        )
        with nest.sometimes_masked(0.3, *self.scopes):
            nest.write(f"{target} += {nest.term('i32', *self.scopes)}")

    def some_dtype(self):
        return self.dtype if self.nest.chance(0.7) else self.nest.dtype()

    def term(self, dtype, components=0):
        nest = self.nest
        text = nest.term(dtype, *self.scopes, components=components)
        known = [text for text, each in self.results + self.stored if each == dtype]
        if known and nest.chance(0.7):
            return f"({text} {nest.pick('+', '-')} {nest.rng.choice(known)})"
        return text

    def start(self, operation, dtype, components=0):
        nest = self.nest
        if nest.chance(0.25):
            return nest.read(dtype, self.outer, components)
        value = {"mul": 1, "and": 127, "min": 100, "max": 0 if dtype[0] == "u" else -100}
        if is_float(dtype) and nest.chance(0.5):
            value |= {"min": "INFINITY", "max": "-INFINITY", "add": "-0.0"}
        return nest.constant(dtype, value.get(operation, 0), components)

    def reduce(self):
        nest, totals = self.nest, []
        for _ in range(nest.pick(1, 1, 1, 2, 3)):
            dtype, width = self.some_dtype(), nest.width()
            operation = nest.operation(dtype)
            in_element = self.outer and nest.chance(0.15)
            if in_element:
                total = nest.output(dtype, self.outer, width)[indices(self.outer)]
            else:
                total = nest.let("total", self.start(operation, dtype, width))
            totals.append((total, operation, dtype, width, in_element))
        with ExitStack() as stack:
            scopes = self.scopes
            if nest.chance(0.2):
                stack.enter_context(nest.loop([Axis("k", "p")], serial=True))
                scopes = [[Axis("k", "p"), self.column], *scopes, [Axis("k", "p")]]
            skips = nest.chance(0.08)
            stack.enter_context(self.loop(may_continue=skips))
            if skips:
                nest.write(f"if {nest.condition(*scopes)}:", "    continue")
            for total, operation, dtype, width, _ in totals * nest.pick(1, 1, 1, 1, 2):
                with nest.sometimes_masked(0.25, *scopes):
                    if operation in ("add", "min", "max") and scopes is self.scopes:
                        value = self.term(dtype, width)
                    else:
                        value = nest.operand(operation, dtype, *scopes, components=width)
                    nest.accumulate(total, operation, value, plain=0.5)
        for total, operation, dtype, width, in_element in totals:
            if not in_element:
                nest.keep(total, dtype, self.outer, width)
            if not width and (operation in ("min", "max") or not is_float(dtype)):
                self.results.append((total, dtype))

    def combine_truths(self):
        nest = self.nest
        flag = nest.let("flag", nest.condition(self.outer))
        count = nest.let("count", nest.constant(dtype := nest.rng.choice(INTEGERS), 0))
        with self.loop():
            usual, rare = nest.condition(*self.scopes), nest.rare_condition(self.element)
            forms = [f"{flag} or {rare}", f"{flag} and not {rare}", f"{flag} != ({usual})"]
            forms += [f"{flag} | ({rare})", f"{flag} & (not {rare})", f"{flag} ^ ({usual})"]
            forms += [f"ti.max({flag}, {rare})", f"ti.select({rare}, 1 > 0, {flag})"]
            nest.write(f"{flag} = {nest.rng.choice(forms)}")
            nest.write(*[f"{count} += {usual}"] * nest.chance(0.5))
        nest.keep(flag, "i32", self.outer)
        nest.keep(count, dtype, self.outer)

    def count_in_vector(self):
        """A local vector that is indexed at run time, and read by the loops that follow."""
        nest, length = self.nest, self.nest.pick(3, 20)
        counts = nest.let("counts", nest.constant("i32", 0, length))
        with self.loop():
            nest.write(f"{counts}[{nest.read('i32', self.element)} % {length}] += 1")
        self.results.append((f"{counts}[{nest.read('i32', self.outer)} % {length}]", "i32"))
        self.stored.append((f"{counts}[j % {length}]", "i32"))
        nest.keep(f"{counts}[2]", "i32", self.outer)

    def list_matches(self):
        """Builds the row's own list, as a neighbour search does."""
        nest = self.nest
        out = nest.output("i32", [*self.outer, Axis("", "m + 1")])
        length = nest.let("length", "0")
        with self.loop(), nest.inside(f"if {nest.condition(*self.scopes)}"):
            nest.write(f"{out[[*indices(self.outer), length]]} = ti.i32(j)", f"{length} += 1")
        nest.keep(length, "i32", self.outer)

    def find_best(self):
        nest, dtype, other = self.nest, self.some_dtype(), self.nest.dtype()
        operation, comparison = nest.pick(("min", "<"), ("min", "<="), ("max", ">"), ("max", ">="))
        best, where = nest.let("best", self.start(operation, dtype)), nest.let("where", "-1")
        payload = nest.let("payload", nest.constant(other, 7))
        with self.loop(), nest.sometimes_masked(0.2, *self.scopes):
            value = nest.let("value", self.term(dtype))
            test = nest.pick(
                *[f"{value} {comparison} {best}"] * 5, f"not {best} {comparison} {value}"
            )
            if nest.chance(0.2):
                nest.write(f"{where} = ti.select({test}, ti.i32(j), {where})")
                nest.write(f"{best} = ti.{operation}({best}, {value})")
            else:
                with nest.inside(f"if {test}"):
                    # Without the first assignment, the loop finds the last match.
                    nest.write(*[f"{best} = {value}"] * nest.chance(0.9), f"{where} = ti.i32(j)")
                    if nest.chance(0.5):
                        value = nest.term(other, *self.scopes)
                        with nest.sometimes_masked(0.1, *self.scopes):
                            nest.write(f"{payload} {nest.pick(*'=====', '+=')} {value}")
                if nest.chance(0.1):
                    with nest.inside("else"):
                        nest.write(f"{payload} {nest.pick('=', '+=')} {nest.constant(other, 1)}")
        for name, each in [(best, dtype), (where, "i32"), (payload, other)]:
            nest.keep(name, each, self.outer)
        self.results.append((best, dtype))

    def search(self):
        nest, dtype = self.nest, self.some_dtype()
        found, total = nest.let("found", "-1"), nest.let("total", nest.constant(dtype, 0))
        with self.loop():
            conditions = [nest.rare_condition(self.element)]
            conditions += [nest.condition(self.element)] * nest.chance(0.2)
            if nest.chance(0.3):
                integer = nest.rng.choice(INTEGERS)
                conditions = [
                    f"{nest.read(integer, self.outer)} % ti.cast(j + 2, ti.{integer}) == 0"
                ]
            steps = [[f"if {' and '.join(conditions)}:", f"    {found} = ti.i32(j)", "    break"]]
            if nest.chance(0.3):
                steps[0].insert(1, f"    {total} = {self.term(dtype)}")
            if nest.chance(0.2):
                steps.append([f"{total} += {self.term(dtype)}"])
            if nest.chance(0.2):
                steps.append([f"{nest.output('i32', self.element)[indices(self.element)]} = 9"])
            if nest.chance(0.15):
                steps.append([f"if {total} > {nest.constant(dtype, 20)}:", "    break"])
            nest.rng.shuffle(steps)
            nest.write(*(line for step in steps for line in step))
        nest.keep(found, "i32", self.outer)
        nest.keep(total, dtype, self.outer)

    def search_to_sentinel(self):
        """Its range goes past the end of the array, which it never reaches."""
        nest = self.nest
        shape = [*(axis.extent for axis in self.outer), "m + 1"]
        row = nest.array(nest.pick("i32", "u8", "f64"), shape, ended_by_one, storage="array")
        found = nest.let("found", "-1")
        with nest.loop_over(["j"], f"range({nest.pick('m + 50', '1000000')})", "m", serial=True):
            element = row[[*indices(self.outer), "j"]]
            nest.write(f"if {element} > 0:", f"    {found} = j", "    break")
        nest.keep(found, "i32", self.outer)

    def normalise(self):
        """A softmax, whose exponentials are of 0 and of minus infinity so as to be exact."""
        nest, dtype = self.nest, self.some_dtype()
        element = nest.output(dtype, self.element)[indices(self.element)]
        total = nest.let("total", nest.constant(dtype, 1))
        with self.loop(), nest.sometimes_masked(0.15, *self.scopes):
            value = f"ti.abs({self.term(dtype)})"
            if is_float(dtype) and nest.chance(0.3):
                power = f"ti.select({nest.condition(*self.scopes)}, 0.0, -INFINITY)"
                value = f"ti.exp(ti.cast({power}, ti.{dtype}))"
            value = nest.let("value", value)
            nest.write(f"{element} = {value}", f"{total} += {nest.pick(value, element)}")
        if nest.chance(0.5):
            with self.loop():
                nest.write(f"{element} {'/=' if is_float(dtype) else '//='} {total}")
        else:
            nest.keep(total, dtype, self.outer)
            self.stored.append((element, dtype))

    def map(self):
        nest, dtype, width = self.nest, self.some_dtype(), self.nest.width()
        element = nest.output(dtype, self.element, width)[indices(self.element)]
        with self.loop(), nest.sometimes_masked(0.25, *self.scopes):
            nest.write(f"{element} {nest.pick('=', '=', '+=')} {self.term(dtype, width)}")
        if not width:
            self.stored.append((element, dtype))

    def carry(self):
        """Looks like a reduction, but each trip needs the value so far."""
        nest, dtype = self.nest, self.some_dtype()
        total, other = (nest.let("total", self.start("add", dtype)) for _ in range(2))
        element = nest.output(dtype, self.element)[indices(self.element)]
        with self.loop():
            term, three = self.term(dtype), nest.constant(dtype, 3)
            forms = [
                [f"{total} += {term}", f"{element} = {total}"],
                [f"{element} = {total}", f"{total} = ti.max({total}, {term})"],
                [f"{total} = {term} - {total}"],
                [f"{total} = ti.max({total} + {term}, {three})"],
                [f"{total} += {term}", f"{other} = ti.max({other}, {total})"],
                [f"if {total} < {three}:", f"    {total} += {term}"],
                [f"{element} = {total}", f"{total} = {term}"],
                [f"{other} = {total}", f"{total} += {term}"],
                [f"{total} = {term}"],
                [
                    f"{total} += {term}",
                    f"if {nest.condition(self.element)}:",
                    f"    {total} = {three}",
                ],
                [f"{total} += {term}", f"{total} = ti.min({total}, {other})"],
            ]
            if not is_float(dtype):
                forms += [
                    [f"{total} = {total} * {three} + {term}"],
                    [f"{total} += {total} ^ {term}"],
                ]
            nest.write(*nest.rng.choice(forms))
        nest.keep(total, dtype, self.outer)
        nest.keep(other, dtype, self.outer)

    def overlap(self):
        """Stores to a row where other trips load, perhaps under another name."""
        nest, dtype = self.nest, self.some_dtype()
        if self.bounds == "csr":
            return self.map()
        shape = [*(axis.extent for axis in self.outer), "m + 40"]
        row = other = nest.array(dtype, shape, stem="out")
        if not row.is_field and nest.chance(0.5):
            other = nest.view(row, nest.pick(0, 1, 3))
        listed = nest.array("i32", ["m"], below("m"))["j"]
        columns = ["j", "j", "j", "j + 1", "j + 1", "j + 2", "j + 7", "j + 16", "j + 33", "m - j"]
        columns += ["j // 2", "0", "m // 2", listed]
        target, source = (
            each[[*indices(self.outer), nest.rng.choice(columns)]]
            for each in nest.rng.sample([row, other], 2)
        )
        with self.loop(), nest.sometimes_masked(0.2, *self.scopes):
            term = nest.term(dtype, *self.scopes)
            forms = [f"= {term} + {source}", f"= {source}", f"+= {term}", f"= {term}"]
            nest.write(f"{target} {nest.rng.choice(forms)}")
            if nest.chance(0.3):
                nest.keep(source, dtype, self.element)
        return None

    def write(self):
        steps = [self.reduce] * 6 + [self.find_best, self.normalise] * 2
        steps += [self.combine_truths, self.search_to_sentinel, self.search]
        steps += [self.count_in_vector, self.list_matches]
        steps += [self.search, self.map, self.carry, self.overlap] * 2
        for step in self.nest.rng.choices(steps, k=self.nest.pick(1, 1, 1, 2, 2, 3)):
            step()


def rows(nest):
    outer = [Axis("i", "n"), Axis("h", "w")][: nest.pick(1, 1, 1, 1, 2)]
    count = nest.let("count", "0")
    with nest.loop(outer, over=nest.output("i32", outer)), nest.sometimes_masked(0.2, outer):
        Rows(nest, outer, count).write()
    nest.keep(count, "i32", [])


def serial_rows(nest):
    outer, count = [Axis("i", "n")] * nest.chance(0.5), nest.let("count", "0")
    with nest.loop(outer, serial=True) if outer else nullcontext():
        Rows(nest, outer, count).write()
    nest.keep(count, "i32", [])
