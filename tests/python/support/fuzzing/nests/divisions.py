"""Quotients and remainders, by divisors that are constant, invariant or varying."""

from contextlib import ExitStack

import numpy as np

from ..reference import DTYPES
from .arrays import extremes, magnitudes, numbers
from .grids import I, J, open_loops
from .writer import INTEGERS, indices


def operand(nest, dtype, axes):
    if axes and nest.chance(0.25):
        return f"ti.cast({axes[-1].index} + {nest.pick(0, 0, 1, 2, -5, 2**24 - 9)}, ti.{dtype})"
    stored = nest.pick(dtype, dtype, dtype, nest.rng.choice(INTEGERS))
    fill = nest.pick(extremes, extremes, numbers())
    array = nest.array(stored, [axis.extent for axis in axes] or ["1"], fill)
    text = f"ti.cast({array[indices(axes) or '0']}, ti.{dtype})"
    # What is known of a sign or a range picks the instructions.
    return nest.pick(
        *[text] * 5, f"ti.abs({text})", f"ti.max({text}, ti.{dtype}(1))", f"({text} >> 1)"
    )


def division(nest):
    dtype, axes = nest.rng.choice(INTEGERS), [I, J]
    limits = np.iinfo(DTYPES[dtype])
    constants = [0, 1, -1, 2, 3, -3, 7, 10, 64, -64, 127, 255, 641, 65537, limits.min, limits.max]
    constants = [each for each in constants if limits.min <= each <= limits.max]
    with ExitStack() as stack:
        if nest.chance(0.15):
            stack.enter_context(nest.loop(axes, serial=True))
        else:
            open_loops(nest, stack, axes)
        for _ in range(nest.pick(1, 2, 3)):
            a = nest.let("dividend", operand(nest, dtype, nest.pick(axes, axes, [I], [J])))
            b = operand(nest, dtype, nest.pick([], [], [I], [J], axes))
            b = nest.pick(b, b, b, nest.constant(dtype, nest.rng.choice(constants)))
            if nest.chance(0.3):
                # Beside a multiple, a quotient that is slightly off rounds the wrong way.
                a = nest.let("near", f"{a} - {a} % {b} - {nest.constant(dtype, nest.pick(0, 1))}")
            forms = [f"{a} // {b}", f"{a} % {b}"] * 2 + [f"ti.raw_div({a}, {b})"]
            forms += [f"ti.raw_mod({a}, {b})", f"ti.cast({a} % {b} == 0, ti.{dtype})"]
            with nest.sometimes_masked(0.2, axes):
                for form in nest.rng.sample(forms, nest.pick(1, 2)):
                    nest.keep(form, dtype, axes)


def inverse_distances(nest):
    """Long sums of float quotients and roots, which fast math may take from an estimate."""
    dtype, width = nest.pick("f32", "f32", "f64"), nest.width()

    def read(axes, components=0):
        shape = [axis.extent for axis in axes]
        return nest.array(dtype, shape, magnitudes, components)[indices(axes)]

    with nest.loop([I]):
        totals = [nest.let("total", nest.constant(dtype, 0, width)) for _ in range(nest.pick(1, 2))]
        with nest.loop([J]), nest.sometimes_masked(0.3, [I, J]):
            x = nest.let("x", nest.pick(read([I, J]), read([J]), f"{read([I])} + {read([J])}"))
            x = nest.let("square", nest.pick(f"{x} * {x}", f"ti.abs({x})"))
            root = nest.let("root", f"ti.sqrt({x})")
            divisors = [x, root, f"({x} * {root})", f"({root} * {root} * {root})"]
            for total in totals:
                a, divisor = read(nest.pick([J], [I, J]), width), nest.rng.choice(divisors)
                forms = [f"{a} / {divisor}", f"{a} * ({nest.constant(dtype, 1)} / {divisor})"]
                nest.write(f"{total} += {nest.pick(*forms, *forms, f'{a} * {root}')}")
        for total in totals:
            nest.keep(total, dtype, [I], width)
            nest.arrays[-1].is_rounded = True
