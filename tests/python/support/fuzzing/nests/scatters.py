"""Nests whose iterations meet in atomics: reductions along axes, histograms and compaction."""

from contextlib import ExitStack

from .arrays import below, constant
from .grids import I, J, K, open_loops
from .writer import Axis, indices, is_float, product


def shared_operation(nest, dtype):
    operation = nest.operation(dtype)
    return "add" if operation == "mul" and is_float(dtype) else operation


def axis_reduction(nest):
    """Row, column and pooled reductions, and those of everything."""
    nest.is_exact = True
    axes = [I, J, K][: nest.pick(1, 2, 2, 2, 2, 3)]
    dtype = nest.dtype()
    over = nest.output(dtype, axes)
    total, operation = nest.let("total", nest.constant(dtype, 1)), shared_operation(nest, dtype)
    with ExitStack() as stack:
        open_loops(nest, stack, axes, over)
        for _ in range(nest.pick(1, 1, 2, 3)):
            kept = []
            for k, extent in axes:
                pooled = Axis(f"{k} // {nest.pick(2, 2, 3, 4, 16)}", extent)
                other = nest.pick(
                    pooled, pooled, Axis(f"{k} % 4", "4"), Axis(f"{k} + 1", f"{extent} + 1")
                )
                kept += nest.pick([], [], [Axis(k, extent)], [Axis(k, extent)], [other])
            if len(axes) > 1 and nest.chance(0.1):
                kept = [nest.pick(Axis("i + j", "n + m"), Axis("i - j + m", "n + m"))]
            with nest.sometimes_masked(0.25, axes, axes[:1], axes[-1:]):
                if kept:
                    update(nest, nest.pick(dtype, nest.dtype()), kept, axes)
                else:
                    nest.accumulate(
                        total, operation, nest.operand(operation, dtype, axes), plain=0.2
                    )
    nest.keep(total, dtype, [])


def update(nest, dtype, kept, axes):
    operation, width = shared_operation(nest, dtype), nest.width()
    kept = kept[::-1] if nest.chance(0.15) else kept
    out = nest.array(dtype, [f"{axis.extent} + 1" for axis in kept], None, width, stem="out")
    for shift in ["", " + 1"][: nest.pick(1, 1, 1, 2)]:
        value = nest.operand(operation, dtype, axes, axes[-1:], components=width)
        target = out[[*indices(kept[:-1]), kept[-1].index + shift]]
        nest.accumulate(target, operation, value, plain=0.1)


def chosen_bin(nest, axes):
    extent = nest.pick("t + 1", "t + 1", "3", "256")
    dtype = nest.pick("i32", "i32", "i32", "u8", "i64", "u16")
    bins = nest.array(dtype, [axis.extent for axis in axes], below(extent))
    return Axis(nest.let("bin", f"ti.cast({bins[indices(axes)]}, ti.i32)"), extent)


def histogram(nest):
    nest.is_exact = True
    axes = [I, J][: nest.pick(1, 1, 2)]
    with ExitStack() as stack:
        open_loops(nest, stack, axes, nest.output("i32", axes))
        for _ in range(nest.pick(1, 1, 2)):
            chosen = chosen_bin(nest, nest.pick(axes, axes, axes[:1]))
            kept = nest.pick([chosen], [chosen], [axes[0], chosen], [chosen, axes[-1]])
            with nest.sometimes_masked(0.3, axes):
                update(nest, nest.dtype(), kept, axes)


def compaction(nest):
    """Takes slots from one counter, or from that of a cell. They come in any order."""
    axes = [I, J][: nest.pick(1, 1, 2)]
    counter_type, step = nest.pick("i32", "i32", "i32", "u32", "i64"), nest.pick(1, 1, 1, 1, 2)
    kind = nest.pick("variable", "element", "row", "cell", "cell", "cell")
    capacity = f"{step} * {product(axis.extent for axis in axes)} + 3"
    # A slot beyond the capacity is dropped, so what is stored must not depend on who got it.
    overflows = nest.chance(0.5 if kind == "cell" else 0.1)
    if overflows:
        capacity = "w + 4"
    counter = nest.let("count", nest.constant(counter_type, nest.pick(0, 0, 3)))
    total, stored = counter, []
    with ExitStack() as stack:
        open_loops(nest, stack, axes, nest.output("i32", axes))
        stack.enter_context(nest.sometimes_masked(0.4 if kind == "cell" else 0.9, axes))
        cell = {"row": axes[:1], "variable": [], "element": []}.get(kind)
        cell = [chosen_bin(nest, axes)] if cell is None else cell
        if kind != "variable":
            at = cell or [Axis("0", "1")]
            fill = nest.pick(constant(0), below("4"))
            counter = nest.array(counter_type, [at[0].extent], fill, stem="out")[at[0].index]
        taken = step
        if step == 2 and not overflows and nest.chance(0.5):
            taken = nest.let("taken", f"1 + ti.i32({nest.condition(axes)})")
        slot = nest.let("slot", f"ti.cast(ti.atomic_add({counter}, {taken}), ti.i32)")
        if overflows:
            stack.enter_context(nest.inside(f"if {slot} + {step} <= {capacity}"))
        for _ in range(nest.pick(1, 1, 2)):
            dtype, width = nest.dtype(sums=False), nest.width()
            shape = [*(axis.extent for axis in cell), capacity]
            out = nest.array(dtype, shape, constant(77), width, stem="out")
            out.is_unordered = not overflows
            for k in range(step):
                value = nest.term(dtype, cell if overflows else axes, components=width)
                with nest.inside(f"if {k} < {taken}"):
                    nest.write(f"{out[[*indices(cell), f'{slot} + {k}']]} = {value}")
            stored.append((out, width))
    nest.keep(total, counter_type, [])
    if len(stored) == 2 and not overflows:
        # What one iteration stored must lie in the same slot of both arrays.
        slots = [*(Axis("i", axis.extent) for axis in cell), Axis("j", capacity)]
        with nest.loop(slots, whole=True):
            first, second = (out[indices(slots)] + "[0]" * bool(width) for out, width in stored)
            nest.keep(f"ti.i32({first} > 1) + 2 * ti.i32({second} > 1)", "i32", slots)
            nest.arrays[-1].is_unordered = True


def ring_buffers(nest):
    """Each item goes to the next place of its bin, in order, and may overwrite an earlier one."""
    with ExitStack() as stack:
        stack.enter_context(nest.loop([I], serial=True))
        axes = [I]
        if nest.chance(0.3):
            stack.enter_context(nest.loop([J]))
            axes = [I, J]
        stack.enter_context(nest.sometimes_masked(0.3, axes))
        cell = chosen_bin(nest, axes)
        counter = nest.array(nest.pick("i32", "i64", "u8"), [cell.extent], below("4"), stem="out")
        slot = nest.let("slot", f"ti.cast({counter[cell.index]}, ti.i32)")
        nest.accumulate(counter[cell.index], "add", nest.constant(counter.dtype, 1))
        capacity = nest.pick(1, 2, 8)
        for _ in range(nest.pick(1, 1, 2)):
            dtype, width = nest.dtype(sums=False), nest.width()
            out = nest.array(dtype, [cell.extent, str(capacity)], constant(77), width, stem="out")
            place = out[[cell.index, f"{slot} % {capacity}"]]
            if nest.chance(0.15):
                nest.keep(place, dtype, axes, width)
            nest.write(f"{place} = {nest.term(dtype, axes, components=width)}")
