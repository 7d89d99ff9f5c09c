"""Nests over several axes: products, convolutions, permutations and stencils."""

from contextlib import ExitStack

from .writer import Axis, indices, product

I, J, K, H = Axis("i", "n"), Axis("j", "m"), Axis("k", "p"), Axis("h", "w")


def open_loops(nest, stack, axes, over=None):
    """One loop over all the axes, or over the first few with the others inside it."""
    count = nest.pick(len(axes), len(axes), nest.rng.randint(1, len(axes)))
    stack.enter_context(nest.loop(axes[:count], over=over if count == len(axes) else None))
    for axis in axes[count:]:
        stack.enter_context(nest.loop([axis]))


def contract(nest, free, summed, left, right):
    """Sums products of an element at the `left` axes and one at the `right` axes."""
    in_element = nest.chance(0.4)
    order = nest.rng.sample(free + summed, len(free + summed))
    parallel = order[: nest.rng.randint(1, len(order))]
    if in_element and set(parallel) & set(summed):
        nest.is_exact = True
    dtype, width = nest.dtype(), nest.width()
    out = nest.output(dtype, free, width)
    element = out[indices(free)]
    operation, symbol = nest.pick(*[("add", "*")] * 6, ("sub", "*"), ("min", "+"), ("max", "-"))

    def add_to(total):
        with nest.sometimes_masked(0.12, left, right, summed):
            value = f"{nest.read(dtype, left, width)} {symbol} {nest.read(dtype, right)}"
            nest.accumulate(total, operation, value)

    with ExitStack() as stack:
        if in_element:
            over = nest.output("i32", parallel) if len(parallel) <= 4 else None
            stack.enter_context(nest.loop(parallel, over=over))
            for axis in order[len(parallel) :]:
                stack.enter_context(nest.loop([axis]))
            return add_to(element)
        order = free if nest.chance(0.8) else free[::-1]
        open_loops(nest, stack, order, out if order is free else None)
        stack.enter_context(nest.sometimes_masked(0.15, free, free[:1], free[-1:]))
        start = nest.pick(nest.constant(dtype, 0, width), nest.constant(dtype, 2, width), element)
        total = nest.let("total", start)
        with ExitStack() as inner:
            if summed == [K] and nest.chance(0.15):
                outer = nest.rng.choice(free).index
                bounds = nest.pick(f"ti.min({outer} + 1, p)", f"{outer}, p", "1, p, 2")
                inner.enter_context(nest.loop_over(["k"], f"range({bounds})", "p"))
            else:
                open_loops(nest, inner, summed)
            add_to(total)
        bias = nest.read(dtype, free[-1:])
        forms = [f"= {total}"] * 4 + [f"+= {total}", f"= ti.max({total} + {bias}, {start})"]
        return nest.write(f"{element} {nest.rng.choice(forms)}")


def matrix_product(nest):
    batch = [H] * nest.chance(0.15)
    left, right = nest.pick([I, K], [I, K], [K, I]), nest.pick([K, J], [K, J], [J, K])
    contract(nest, [*batch, I, J], [K], batch + left, right)


def matrix_vector(nest):
    batch = [H] * nest.chance(0.2)
    contract(nest, [*batch, J], [K], batch + nest.pick([K, J], [K, J], [J, K]), [K])


def row_updates(nest):
    """Each trip of a loop updates a whole row, perhaps from what an earlier one left there."""
    dtype, width = nest.dtype(), nest.pick(0, nest.width())
    serial = nest.chance(0.3)
    out = nest.array(dtype, ["n + 1", "2 * m + p + 1"], None, width, stem="out")
    columns = ["j"] * 8 + ["j + 1", "2 * j", "2 * j + 1", "k", "j + k"]
    with nest.loop([I], serial), nest.loop([K]):
        factor = nest.let("factor", nest.read(dtype, [I, K]))
        bounds = nest.pick(*[nest.bound("m")] * 5, "ti.min(k, m)", "ti.min(i, m)")
        with nest.loop_over(["j"], f"range({bounds})", "m"), nest.sometimes_masked(0.1, [K, J]):
            for _ in range(nest.pick(1, 1, 2)):
                row = nest.pick("i", "i", "i + 1", "k % (n + 1)") if serial else "i"
                target, source = (
                    out["i", nest.rng.choice(columns)],
                    out[row, nest.rng.choice(columns)],
                )
                term = f"{factor} * {nest.read(dtype, [K, J], width)}"
                forms = [f"+= {term}", f"= {term} - {target}", f"= ti.max({source}, {term})"]
                nest.write(f"{target} {nest.pick(*forms, *forms, f'= {term}')}")
            if nest.chance(0.2):
                nest.keep(target, dtype, nest.pick([I, J], [I, K, J]), width)


def convolution(nest):
    taps = [Axis("k", nest.pick("p", "3", "5")), Axis("h", nest.pick("w", "3", "2"))]
    count, stride = nest.pick(1, 2, 2), nest.pick("", "", "", "2 * ")
    free, taps = [I, J][-count:], taps[:count]
    window = [
        Axis(f"{stride}{axis.index} + {tap.index}", f"{stride}{axis.extent} + {tap.extent}")
        for axis, tap in zip(free, taps, strict=True)
    ]
    rows = [I] * (count == 1 and nest.chance(0.5))
    contract(nest, rows + free, taps, rows + window, taps)


def nearest_centre(nest):
    """A serial loop whose trips each sum over a row, and then use that sum in order."""
    dtype, width = nest.dtype(), nest.pick(0, nest.width())
    scratch = nest.output(dtype, [I, Axis("j", "m + p")])
    with nest.loop([I]), nest.sometimes_masked(0.15, [I]):
        best, where = nest.let("best", nest.constant(dtype, 100)), nest.let("where", "-1")
        with nest.loop([K]):
            total = nest.let("total", nest.constant(dtype, 0, width))
            bounds = nest.pick(*[nest.bound("m")] * 6, "ti.min(k, m)", "ti.min(i, m)")
            with (
                nest.loop_over(["j"], f"range({bounds})", "m"),
                nest.sometimes_masked(0.15, [J], [K]),
            ):
                # The last two depend on the trips before.
                own = nest.pick(
                    *[nest.read(dtype, [I, J])] * 5, scratch["i", "j"], f"({where} % 2)"
                )
                own = f"ti.cast({own}, ti.{dtype})"
                other = nest.read(dtype, nest.pick([K, J], [K, J], [J, K]), width)
                nest.write(
                    f"{total} += {nest.pick(f'{own} * {other}', f'ti.abs({own} - {other})')}"
                )
            total += f"[{width - 1}]" * bool(width)
            for use in nest.rng.sample(["least", "store", "feed back"], nest.pick(1, 2)):
                if use == "least":
                    nest.write(
                        f"if {total} < {best}:", f"    {best} = {total}", f"    {where} = ti.i32(k)"
                    )
                elif use == "store":
                    nest.keep(total, dtype, [I, K])
                else:
                    nest.write(f"{scratch['i', 'k']} = ti.cast({total} > 0, ti.{dtype})")
        nest.keep(best, dtype, [I])
        nest.keep(where, "i32", [I])


def permutation(nest):
    axes = [I, J, K, H][: nest.pick(2, 2, 2, 2, 3, 3, 4)]
    if len(axes) > 2 and nest.chance(0.3):
        axes[-1] = Axis(axes[-1].index, nest.pick("2", "3", "4"))
    dtype, width = nest.dtype(sums=False), nest.width()
    written = axes if nest.chance(0.6) else nest.rng.sample(axes, len(axes))
    read = written[::-1] if nest.chance(0.6) else nest.rng.sample(axes, len(axes))
    out = nest.output(dtype, written, width)
    with ExitStack() as stack:
        open_loops(nest, stack, axes, out if written == axes else None)
        if len(axes) == 2 and nest.chance(0.1):
            square = nest.array(dtype, ["n + m"] * 2, None, width, stem="out")
            with nest.inside("if i < j"):
                kept = nest.let("kept", square["i", "j"])
                nest.write(
                    f"{square['i', 'j']} = {square['j', 'i']}", f"{square['j', 'i']} = {kept}"
                )
        with nest.sometimes_masked(0.15, axes, read):
            value = nest.read(dtype, read, width)
            if nest.chance(0.3):
                value = nest.term(dtype, read, axes, axes[:1], components=width)
            nest.write(f"{out[indices(written)]} {nest.pick('=', '=', '=', '+=')} {value}")


def neighbours(nest, axes, reach=1):
    """Gives two functions. One opens the loop, and the other has the index some steps away."""
    border = nest.pick("bounds", "bounds", "test", "clamp", "wrap")
    stack = ExitStack()

    def neighbour(steps):
        form = {"clamp": "ti.min(ti.max({0} + {2}, 0), {1} - 1)", "wrap": "({0} + {2}) % ({1})"}
        form = form.get(border, "{0} + {2}")
        pairs = zip(axes, steps, strict=True)
        return [form.format(*axis, step) if step else axis.index for axis, step in pairs]

    def enter(over, further=()):
        every = [*axes, *further]
        if border == "bounds":
            bounds = [f"({reach}, {nest.bound(axis.extent)} - {reach})" for axis in axes]
            iterable = f"ti.ndrange({', '.join(bounds + [axis.extent for axis in further])})"
            trips = product(axis.extent for axis in every)
            stack.enter_context(nest.loop_over(indices(every), iterable, trips))
        else:
            open_loops(nest, stack, every, over)
        if border == "test":
            tests = " and ".join(f"{reach} <= {k} < {extent} - {reach}" for k, extent in axes)
            stack.enter_context(nest.inside(f"if {tests}"))
        return stack

    return enter, neighbour


def stencil(nest):
    if nest.chance(0.8):
        nest.storages = ["blocked"] * 6 + [nest.rng.choice(nest.storages)]
        nest.constant_share = nest.pick(1, 1, 1, 0.5)
    axes, reach = [I, J, K][: nest.pick(1, 2, 2, 3, 3)], nest.pick(1, 1, 1, 2, 5, 9)
    dtype, width = nest.dtype(), nest.width()
    source, out = (nest.output(dtype, axes, width) for _ in range(2))
    if source.storage == "blocked" and nest.chance(0.15):
        source.block = tuple(nest.pick(1, 2, 3, 4, 8) for _ in axes)
    enter, neighbour = neighbours(nest, axes, reach)
    with enter(out), nest.sometimes_masked(0.15, axes):
        for _ in range(nest.pick(1, 1, 2)):
            steps = [
                [nest.pick(0, nest.rng.randint(-reach, reach)) for _ in axes]
                for _ in range(nest.rng.randint(1, 5))
            ]
            terms = [source[neighbour(step)] for step in steps]
            terms += [nest.pick(out[indices(axes)], nest.term(dtype, axes))] * nest.chance(0.3)
            nest.write(f"{out[indices(axes)]} {nest.pick('=', '=', '+=')} {' + '.join(terms)}")


def triangle(nest):
    """The bounds of the inner loop move with the outer index."""
    dtype = nest.dtype()
    operation, column = nest.operation(dtype), Axis("j", "n + m")
    bounds = nest.pick("m - i", "i, m", "i + 1, m", "i, i + m", "m - 2 * i", "ti.i64(m) - i")
    with nest.loop([I]), nest.sometimes_masked(0.25, [I]):
        total = nest.let("total", nest.constant(dtype, 1))
        with nest.loop_over(["j"], f"range({bounds})", "m", serial=True):
            shifted = Axis("i + j", "2 * n + m")
            term = nest.operand(operation, dtype, [column], [shifted], [I])
            nest.accumulate(total, operation, term)
        nest.keep(total, dtype, [I])
