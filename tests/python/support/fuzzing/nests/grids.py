"""Nests over several axes: products, convolutions, permutations, stencils and tables."""

import itertools
from contextlib import ExitStack

from .arrays import extremes, numbers
from .writer import Axis, indices, is_float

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
            stack.enter_context(nest.loop(parallel))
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
                bounds = nest.pick("ti.min(i + 1, p)", "ti.min(j, p)", "i, p", "1, p, 2")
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


def neighbours(nest, axes):
    """Opens a loop, and gives the index of the neighbour at some steps from the centre."""
    border = nest.pick("bounds", "bounds", "test", "clamp", "wrap")
    stack = ExitStack()

    def neighbour(steps):
        form = {"clamp": "ti.min(ti.max({0} + {2}, 0), {1} - 1)", "wrap": "({0} + {2}) % ({1})"}
        form = form.get(border, "{0} + {2}")
        pairs = zip(axes, steps, strict=True)
        return [form.format(*axis, step) if step else axis.index for axis, step in pairs]

    def enter(over):
        if border == "bounds":
            bounds = ", ".join(f"(1, {nest.bound(axis.extent)} - 1)" for axis in axes)
            trips = " * ".join(axis.extent for axis in axes)
            stack.enter_context(nest.loop_over(indices(axes), f"ti.ndrange({bounds})", trips))
        else:
            open_loops(nest, stack, axes, over)
        if border == "test":
            tests = " and ".join(f"0 < {k} < {extent} - 1" for k, extent in axes)
            stack.enter_context(nest.inside(f"if {tests}"))
        return stack

    return enter, neighbour


def image_filter(nest):
    """Weighted sums of narrow integers, which may or may not fit in 8 or 16 bits."""
    pixel = nest.pick("u8", "u8", "u8", "u8", "u16", "i8", "i16")
    wide = nest.pick("i32", "i32", "i32", "u32", "u16", "i16", "i64", pixel)
    result = nest.pick(pixel, pixel, pixel, "u8", "i16", "u16", "i32")
    channels, layout = nest.pick(1, 2, 3, 3, 3, 4), nest.pick("vector", "vector", "loop", "static")
    width = channels if layout == "vector" and channels > 1 else 0
    last = [Axis("c", str(channels))] * (layout != "vector")
    shape = [axis.extent for axis in [I, J, *last]]
    image = nest.array(pixel, shape, extremes, width)
    out = nest.array(result, shape, None, width, stem="out")
    enter, neighbour = neighbours(nest, [I, J])
    steps = nest.rng.sample(list(itertools.product([-1, 0, 1], repeat=2)), nest.pick(1, 2, 3, 5, 9))
    weights = nest.pick(
        [1], [1], [1, 2, 4], [-1, 1, 2, -2], [28, 29], [127, 128, 129], [256, 257, 1]
    )
    weights = nest.rng.choices(weights, k=len(steps))
    with enter(None if last else out) as stack:
        if last:
            iterable = (
                f"ti.static(range({channels}))" if layout == "static" else f"range({channels})"
            )
            stack.enter_context(nest.loop_over(["c"], iterable, str(channels)))
        total = nest.let("total", nest.constant(wide, nest.pick(0, 0, 1, 4, 127), width))
        for step, weight in zip(steps, weights, strict=True):
            value = f"ti.cast({image[neighbour(step) + indices(last)]}, ti.{wide})"
            nest.write(f"{total} += {value}" + f" * {weight}" * (weight != 1))
        divisor = nest.pick(
            sum(weights) or 1, sum(weights) or 1, 3, 7, 9, 16, 255, 256, 257, -3, 1000
        )
        forms = [f"{{}} // {divisor}"] * 4 + [f"{{}} % {divisor}", f"ti.raw_div({{}}, {divisor})"]
        forms += [f"{{}} >> {nest.pick(1, 4, 7)}", "ti.abs({})", "ti.min(ti.max({}, 0), 255)"]
        forms += [f"ti.min({{}}, {nest.pick(255, 256, 32767, 65535, 65536)})", "{} - 128"]
        for form in nest.rng.choices(forms, k=nest.pick(1, 1, 2)):
            total = nest.let("scaled", form.format(total))
        if width and nest.chance(0.2):
            parts = (f"{total}[{nest.rng.randrange(width)}]" for _ in range(width))
            total = f"ti.Vector([{', '.join(parts)}])"
        with nest.sometimes_masked(0.1, [I, J]):
            nest.write(f"{out[indices([I, J, *last])]} = ti.cast({total}, ti.{result})")


def stencil(nest):
    if nest.chance(0.7):
        nest.storages = ["blocked"] * 4 + [nest.rng.choice(nest.storages)]
    axes = [I, J, K][: nest.pick(1, 2, 2, 3, 3)]
    dtype, width = nest.dtype(), nest.width()
    source, out = (nest.output(dtype, axes, width) for _ in range(2))
    if source.storage == "blocked" and nest.chance(0.2):
        source.block = tuple(nest.pick(1, 2, 3, 4, 8) for _ in axes)
    enter, neighbour = neighbours(nest, axes)
    with enter(out), nest.sometimes_masked(0.15, axes):
        steps = [[nest.pick(-1, 0, 0, 1) for _ in axes] for _ in range(nest.rng.randint(1, 6))]
        nest.write(f"{out[indices(axes)]} = {' + '.join(source[neighbour(k)] for k in steps)}")


def table(nest):
    """Dynamic programming, which reads what earlier trips stored."""
    dtype, width = nest.dtype(), nest.width()
    fill = numbers(nest.is_exact) if is_float(dtype) else nest.pick(numbers(), extremes)
    cells = other = nest.array(dtype, ["n + 1", "m + 4"], fill, width, stem="out")
    if not cells.is_field and nest.chance(0.25):
        other = nest.view(cells, nest.pick(0, 1))
    order = nest.pick("serial", "serial", "serial", "rows", "in_order")
    nest.in_order = order == "in_order"
    above = "i + 1" if order == "rows" else "i"
    here = cells["i + 1", "j + 2"]
    near = [("i + 1", "j + 1")] * 3 + [(above, "j + 1"), (above, "j + 2"), ("i + 1", "j")]
    near += [("i + 1", "j + 2"), ("i + 1", "j // 2"), ("i + 1", "2")]

    def earlier():
        return nest.pick(cells, other)[nest.rng.choice(near)]

    with ExitStack() as stack:
        if order != "rows" and nest.chance(0.2):
            stack.enter_context(nest.loop([I, J], serial=order == "serial"))
        else:
            stack.enter_context(nest.loop([I], serial=order == "serial"))
            bounds = nest.pick("m", "m", "m", "m", "m - 1, -1, -1", "0, m, 2", "i % 3, m")
            stack.enter_context(nest.loop_over(["j"], f"range({bounds})", "m"))
            if nest.chance(0.15):
                nest.write(f"if {nest.condition([I, J])}:", f"    {nest.pick('break', 'continue')}")
        for target in [here, other[nest.rng.choice(near)]][: nest.pick(1, 1, 1, 2)]:
            best, term = nest.pick("ti.min", "ti.max"), nest.term(dtype, [J], [I], [I, J])
            forms = [f"{best}({earlier()} + {term}, {best}({earlier()}, {earlier()}))"] * 2
            forms += [f"{term} + {earlier()}", earlier()]
            if nest.chance(0.3):
                nest.write(
                    f"if {nest.condition([I, J], [J])}:", f"    {target} = {nest.pick(*forms)}"
                )
                nest.write(*["else:", f"    {target} = {nest.pick(*forms)}"] * nest.chance(0.5))
            else:
                nest.write(f"{target} = {nest.pick(*forms)}")
        if nest.chance(0.2):
            nest.keep(earlier(), dtype, [I, J], width)
