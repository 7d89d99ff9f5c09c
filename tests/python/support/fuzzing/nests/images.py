"""Arithmetic on narrow pixels, whose results may or may not fit in 8 or 16 bits."""

import itertools
from contextlib import ExitStack

from .arrays import below, extremes
from .grids import I, J, neighbours
from .writer import Axis, indices

WEIGHTS = [[1], [1], [1, 2, 4], [-1, 1, 2, -2], [28, 29], [127, 128, 129], [256, 257, 1]]
LIMITS = [
    0,
    1,
    2,
    3,
    7,
    100,
    127,
    128,
    129,
    255,
    256,
    257,
    32767,
    32768,
    65535,
    65536,
    -1,
    -128,
    -129,
]


def pixel_type(nest):
    return nest.pick("u8", "u8", "u8", "u8", "u16", "i8", "i16")


def add_window(nest, total, pixel_at):
    """Adds up weighted neighbours, in loops or one by one."""
    weights = nest.rng.choice(WEIGHTS)
    if nest.chance(0.3):
        with ExitStack() as window:
            for name in ("down", "across"):
                window.enter_context(nest.loop_over([name], f"range(-1, {nest.pick(1, 2)})", "3"))
            nest.write(f"{total} += {pixel_at(['down', 'across'])} * {weights[0]}")
        return
    for step in nest.rng.sample(
        list(itertools.product([-1, 0, 1], repeat=2)), nest.pick(1, 2, 3, 5, 9)
    ):
        nest.write(f"{total} += {pixel_at(step)} * {nest.rng.choice(weights)}")


def scaled(nest, value):
    divisor = nest.pick(3, 5, 7, 9, 9, 16, 25, 255, 256, 257, -3, 1000)
    forms = [f"{{}} // {divisor}"] * 4 + [f"{{}} % {divisor}", f"ti.raw_div({{}}, {divisor})"]
    forms += [f"{{}} >> {nest.pick(1, 4, 7)}", "ti.abs({})", "ti.min(ti.max({}, 0), 255)"]
    forms += [f"ti.min({{}}, {nest.pick(255, 256, 32767, 65535, 65536)})", "{} - 128"]
    for form in nest.rng.choices(forms, k=nest.pick(1, 1, 2)):
        value = nest.let("scaled", form.format(value))
    return value


def image_filter(nest):
    pixel = pixel_type(nest)
    wide = nest.pick("i32", "i32", "i32", "u32", "u16", "i16", "i64", pixel)
    result = nest.pick(pixel, pixel, pixel, "u8", "i16", "u16", "i32")
    channels = nest.pick(1, 2, 3, 3, 3, 4)
    layout = nest.pick("vector", "vector", "loop", "static", "axis")
    width = channels if layout == "vector" and channels > 1 else 0
    count = "w % 4 + 1" if layout == "axis" and nest.chance(0.4) else str(channels)
    last = [Axis("c", count)] * (layout != "vector")
    shape = [axis.extent for axis in [I, J, *last]]
    # An array may have a channel that the loop leaves out.
    spare = [*shape[:2], *(f"{count} + 1" for _ in last)]
    image = nest.array(pixel, nest.pick(*[shape] * 6, spare), extremes, width)
    out = nest.array(result, shape, None, width, stem="out")
    enter, neighbour = neighbours(nest, [I, J])
    with enter(out, last) if layout in ("vector", "axis") else enter(None) as stack:
        if layout in ("loop", "static"):
            iterable = f"ti.static(range({count}))" if layout == "static" else f"range({count})"
            stack.enter_context(nest.loop_over(["c"], iterable, count))
        total = nest.let("total", nest.constant(wide, nest.pick(0, 0, 1, 4, 127), width))
        add_window(
            nest,
            total,
            lambda step: f"ti.cast({image[neighbour(step) + indices(last)]}, ti.{wide})",
        )
        total, element = scaled(nest, total), out[indices([I, J, *last])]
        if nest.chance(0.3):
            # Most of these treat the channels unlike, or use the pixel's position.
            others = [element, nest.read("i32", [I]), nest.read("i32", last, width), "j"]
            others += [nest.read("i32", [I, J]), *indices(last)]
            total = nest.let("mixed", f"{total} + {nest.rng.choice(others)}")
        if width and nest.chance(0.15):
            parts = (f"{total}[{nest.rng.randrange(width)}]" for _ in range(width))
            total = f"ti.Vector([{', '.join(parts)}])"
        with nest.sometimes_masked(0.15, [I, J, *last], [I, J], [I]):
            nest.write(f"{element} = ti.cast({total}, ti.{result})")


def look_up(nest):
    """Bytes pick the entries of a table, which may have fewer than 256."""
    axes, width = [I, J][: nest.pick(1, 2)], nest.width()
    entries = nest.pick("256", "256", "300", "t % 256 + 1")
    dtype = nest.pick("u8", "u8", "u8", "i8", "u16")
    table = nest.array(dtype, [entries], extremes)
    fill = below(entries) if "t" in entries else extremes
    pixels = nest.array("u8", [axis.extent for axis in axes], fill, width)
    out = nest.output(dtype, axes, width)
    with nest.loop(axes, over=out), nest.sometimes_masked(0.3, axes):
        pixel = nest.let("pixel", pixels[indices(axes)])
        parts = [f"{pixel}[{k}]" for k in range(width)] or [pixel]
        found = ", ".join(table[f"ti.i32({part})"] for part in parts)
        nest.write(f"{out[indices(axes)]} = {f'ti.Vector([{found}])' if width else found}")


def narrow_arithmetic(nest):
    """Expressions, branches and loops from which the compiler works out ranges."""
    wide = nest.pick("i32", "i32", "i32", "u32", "i64", "u64")

    def number():
        return nest.constant(wide, nest.rng.choice([k for k in LIMITS if k >= 0 or wide[0] == "i"]))

    def expression(values):
        a, b, c = nest.rng.choice(values), nest.pick(nest.rng.choice(values), number()), number()
        forms = [
            f"{a} {symbol} {b}" for symbol in ["+", "+", "-", "-", "*", "&", "|", "^", "//", "%"]
        ]
        forms += [f"ti.{name}({a}, {b})" for name in ["min", "max", "raw_div", "raw_mod"]]
        forms += [f"{a} {nest.pick('<<', '>>')} {nest.pick(1, 4, 7, 8, 15, 16)}", f"{a} // {c}"]
        forms += [f"ti.abs({a} - {b})", f"-{a}", f"~{a}", f"ti.select({a} < {b}, {a}, {c})"]
        return nest.pick(*forms, f"ti.cast(ti.cast({a}, ti.{pixel_type(nest)}), ti.{wide})")

    def block(values, depth):
        values = list(values)
        for _ in range(nest.rng.randint(2, 4)):
            values.append(nest.let("v", expression(values)))
            if depth == 2 or nest.chance(0.7):
                continue
            if nest.chance(0.3):
                k = nest.name("k")
                inside = nest.loop_over([k], f"range({nest.pick(2, 5, 'p % 9')})", "8")
                with inside:
                    last = block([*values, values[-1], f"ti.cast({k}, ti.{wide})"], 2)
                    nest.write(f"{values[-1]} = {last}")
                continue
            tests = [
                f"{nest.rng.choice(values)} {nest.pick('<', '<=', '>', '>=')} {number()}"
                for _ in "ab"
            ]
            for header in [
                f"if {nest.pick(tests[0], ' and '.join(tests), ' or '.join(tests))}",
                "else",
            ]:
                with nest.inside(header):
                    last = block(values, depth + 1)
                    nest.write(f"{values[-1]} = {last}")
                    if nest.chance(0.5):
                        nest.keep(last, wide, [I])
        return values[-1]

    with nest.loop([I]):
        pixels = [
            nest.array(pixel_type(nest), ["n"], extremes)["i"] for _ in range(nest.pick(1, 2, 3))
        ]
        values = [nest.let("v", f"ti.cast({each}, ti.{wide})") for each in pixels]
        for dtype in (wide, pixel_type(nest)):
            nest.keep(f"ti.cast({block(values, 0)}, ti.{dtype})", dtype, [I])


def sampling(nest):
    """Reads single components of the cells around a place that the data gives."""
    dtype, width = nest.pick("f32", "f32", "i32", "f64", "u8"), nest.pick(0, 2, 2, 3, 4)
    grid = nest.array(dtype, ["t + 2", "w + 4"], None, width, nest.pick("field", "field", None))
    with nest.loop([I]), nest.sometimes_masked(0.3, [I]):
        row, column = (
            nest.let("at", nest.array("i32", [I.extent], below(extent))[I.index])
            for extent in ("t + 1", "w + 1")
        )
        for _ in range(nest.pick(2, 4, 6)):
            cell = grid[[f"{row} + {nest.pick(0, 0, 1)}", f"{column} + {nest.pick(0, 1, 2, 3)}"]]
            nest.keep(cell + f"[{nest.rng.randrange(width or 1)}]" * bool(width), dtype, [I])
