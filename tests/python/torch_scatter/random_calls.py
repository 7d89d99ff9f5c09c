"""Makes a call of one of the 25 functions from a seed, with the reference's result for it."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch

from . import reference

REDUCTIONS = ["sum", "add", "mean", "min", "max"]
NAMES = [
    *(f"scatter_{each}" for each in [*REDUCTIONS, "mul", "std", "logsumexp"]),
    *(f"segment_{each}_{layout}" for each in REDUCTIONS for layout in ("coo", "csr")),
    *"scatter segment_coo segment_csr gather_coo gather_csr".split(),
    *("scatter_softmax", "scatter_log_softmax"),
]


@dataclass
class Call:
    name: str
    src: torch.Tensor
    positions: torch.Tensor
    out: torch.Tensor | None
    options: dict
    expected: Callable  # of src and out

    def run(self, package, src, out):
        options = self.options if out is None else self.options | {"out": out.clone()}
        return getattr(package, self.name)(src, self.positions, **options)


def random_call(seed, device="cpu", dtypes=(torch.float64, torch.float64, torch.int32)):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    name = NAMES[seed % len(NAMES)]
    layout = name[-3:] if name[-3:] in ("coo", "csr") else "index"
    kind = name.removesuffix(f"_{layout}").partition("_")[2]
    is_gather = name.startswith("gather")
    needs_floats = kind in ("std", "logsumexp", "softmax", "log_softmax")
    dtype = dtypes[0] if needs_floats else rng.choice(dtypes)

    def integers(limit, shape):
        return torch.randint(limit, shape, generator=generator).to(device)

    def values(shape):
        order = rng.sample(range(len(shape)), len(shape))
        stored = [shape[axis] for axis in order]
        # Small integers bring ties and zeros.
        made = integers(7, stored) - 3
        if dtype.is_floating_point and rng.random() < 0.6:
            made = torch.randn(stored, generator=generator, dtype=torch.float64).to(device)
        return made.to(dtype).permute([order.index(axis) for axis in range(len(shape))])

    shape = [rng.choice([0, *[1, 2, 3] * 6]) for _ in range(rng.randint(1, 3))]
    axis, count = rng.randrange(len(shape)), rng.randint(1, 4)
    shape[axis] = rng.choice([0, 1, 2, 4, 5, 6, 7])
    rank = rng.choice([1, rng.randint(1, len(shape))]) if layout == "index" else axis + 1
    extents = [rng.choice([1, each, each]) for each in shape[:rank]]
    if layout == "index" and rank == 1:
        extents = [rng.choice([1, *[shape[axis]] * 5])]
    elif layout == "csr" or is_gather:
        extents[-1] = count + 1 if layout == "csr" else shape[axis]
    positions = integers(shape[axis] + 1 if layout == "csr" else count, extents)
    positions = positions if layout == "index" else positions.sort().values
    positions = positions.to(rng.choice([torch.int64, torch.int64, torch.int32]))

    options = {"dim": axis - rng.choice([0, len(shape)])} if layout == "index" else {}
    if not kind and not is_gather:
        options["reduce"] = rng.choice(REDUCTIONS + ["mul"] * (layout == "index"))
    reduce = options.get("reduce", kind).replace("add", "sum")
    has_out = "softmax" not in kind and rng.random() < 0.4
    largest = int(positions.max()) if positions.numel() and (shape[axis] or is_gather) else -1
    if layout != "csr" and not is_gather and not has_out:
        if rng.random() < 0.5:
            options["dim_size"] = count
        else:
            count = largest + 1
    if name == "gather_csr" and not has_out:
        shape[axis] = max(largest, 0)
    grouped = [*shape[:axis], count, *shape[axis + 1 :]]
    src = values(grouped if is_gather else shape)
    out = values(shape if is_gather else grouped) if has_out else None
    numbers = reference.group_numbers(positions, layout, axis, shape)

    def expected(src, out):
        if is_gather:
            return reference.gather(src, numbers, axis, out)
        if "softmax" in kind:
            return reference.normalise(src, numbers, axis, getattr(torch, kind))
        start = None if layout == "csr" else out
        result = reference.reduce_groups(
            src, numbers, axis, count, reduce, start, layout != "index"
        )
        return result[0] if "reduce" in options and isinstance(result, tuple) else result

    if kind == "std" and has_out:
        out = out.abs() + 1
    return Call(name, src, positions, out, options, expected)
