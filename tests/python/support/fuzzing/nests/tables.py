"""Serial loops that read what their earlier trips stored or carried."""

import itertools
from contextlib import ExitStack

from .arrays import below, extremes, numbers
from .grids import I, J
from .writer import INTEGERS, is_float


def cell_type(nest):
    return nest.pick(nest.dtype(), nest.rng.choice(INTEGERS))


def table(nest):
    """Dynamic programming, as for edit distances and knapsacks."""
    dtype, width = cell_type(nest), nest.pick(0, nest.width())
    fill = numbers(nest.is_exact) if is_float(dtype) else nest.pick(numbers(), extremes)
    cells = other = nest.array(dtype, ["n + 1", "m + 80"], fill, width, stem="out")
    if not cells.is_field and nest.chance(0.15):
        other = nest.view(cells, nest.pick(0, 1))
    order = nest.pick("serial", "serial", "serial", "rows", "in_order")
    nest.in_order = order == "in_order"
    above = "i + 1" if order == "rows" else "i"
    step = nest.pick(1, 1, 1, -1)
    weight = nest.array("i32", ["n"], below("36"))["i"]
    near = [("i + 1", "j + 39")] * 4 + [(above, "j + 39"), (above, "j + 40")] * 2
    near += [("i + 1", f"j + {k}") for k in (nest.pick(38, 37, 32, 25, 24), 40, 41)]
    near += [nest.pick(("i + 1", "j // 2 + 40"), ("i + 1", "42"), (above, f"j + 40 - {weight}"))]
    if nest.is_regular:
        near = [("i + 1", f"j + {40 - step}"), (above, "j + 39"), (above, "j + 40")]
    if nest.chance(0.25):
        near = [("i + 1", "j + 40"), ("i + 1", f"j + 40 {nest.pick('-', '-', '+')} {weight}")]

    here = "i + 1", "j + 40"
    if nest.chance(0.25):
        # One element stays put while the others sweep over it, as for shortest paths.
        near = [here, ("i + 1", f"40 + {weight}")]
        here = nest.rng.choice(near)
    turns = itertools.cycle(nest.rng.sample(near, len(near)))

    def earlier():
        return nest.pick(cells, other)[next(turns)]

    with ExitStack() as stack:
        if order != "rows" and nest.chance(0.15):
            stack.enter_context(nest.loop([I, J], serial=order == "serial"))
        else:
            stack.enter_context(nest.loop([I], serial=order == "serial"))
            bounds = nest.pick(*"mmmm", "0, m, 2", "i % 3, m") if step == 1 else "m - 1, -1, -1"
            stack.enter_context(nest.loop_over(["j"], f"range({bounds})", "m"))
            if nest.chance(0.15):
                nest.write(
                    f"if {nest.rare_condition([I, J])}:", f"    {nest.pick('break', 'continue')}"
                )
        for target in [cells[here], earlier()][: nest.pick(1, 1, 1, 1, 2)]:
            best, term = nest.pick("ti.min", "ti.max"), nest.term(dtype, [J], [I], [I, J])
            gap = nest.constant(dtype, nest.pick(0, 1, 2))
            forms = [f"{best}({earlier()} + {term}, {best}({earlier()} + {gap}, {earlier()}))"] * 2
            forms += [
                f"{best}({earlier()}, {earlier()} - {term})",
                f"{term} + {earlier()}",
                earlier(),
            ]
            if nest.chance(0.3):
                nest.write(
                    f"if {nest.condition([I, J], [J])}:", f"    {target} = {nest.pick(*forms)}"
                )
                nest.write(*["else:", f"    {target} = {nest.pick(*forms)}"] * nest.chance(0.5))
            else:
                nest.write(f"{target} = {nest.pick(*forms)}")
        if nest.chance(0.2):
            nest.keep(earlier(), dtype, [I, J], width)


def scan(nest):
    """Running sums and extremes that may start again, in variables or in the last element."""
    dtype = cell_type(nest)
    out = nest.array(dtype, ["m + 2"], stem="out")
    step = nest.pick(1, 1, 1, -1)
    here, before = out["j + 1"], out[f"j + {1 - step}"]
    variables = [nest.let("running", nest.read(dtype, [])) for _ in range(nest.pick(0, 1, 1, 2))]
    bounds = nest.bound("m") if step == 1 else "m - 1, -1, -1"

    chain = nest.pick(None, None, "ti.min({}, {})", "ti.max({}, {})")

    def advanced(value):
        term = nest.term(dtype, [J], [])
        if chain and nest.chance(0.5):
            return chain.format(chain.format(value, term), nest.read(dtype, [J]))
        forms = ["({} + {})", "({} + {})", "({} - {})", "ti.min({}, {})", "ti.max({}, {})"]
        forms += ["({1} - {0})", f"({{}} if {nest.condition([J])} else {{}})"]
        forms += [f"ti.select({nest.rare_condition([J])}, {{1}}, {{0}})"]
        forms += [] if is_float(dtype) else ["({} ^ {})", "({} | {})", "({} & {})"]
        return nest.rng.choice(forms).format(value, term)

    nest.in_order = not variables and nest.chance(0.5)
    with nest.loop_over(["j"], f"range({bounds})", "m", serial=not nest.in_order):
        for k, target in enumerate(variables or [here]):
            value = nest.pick(*[target] * 4, variables[k - 1]) if variables else before
            for _ in range(nest.pick(0, 1, 1, 1, 2, 2, 3)):
                value = advanced(value)
            if variables and nest.chance(0.2):
                nest.keep(target, dtype, [J])
            with nest.sometimes_masked(0.2, [J]):
                nest.write(f"{target} = {value}")
        if variables:
            with nest.sometimes_masked(0.2, [J]):
                nest.write(f"{here} = {nest.pick(variables[-1], f'{variables[-1]} + {before}')}")
    for variable in variables:
        nest.keep(variable, dtype, [])
