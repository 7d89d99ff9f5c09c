"""Random programs that fill, thin out and clear sparse trees, for their derivatives.

None has a race that could change its loss, and none decides anything by a float. So central
differences of a plain run give the true slopes.
"""

import random
import textwrap

from ..sparse_scene import CELLS

# Chains of nodes over CELLS indices.
CHAINS = [
    [("pointer", 8), ("dense", 4)],
    [("pointer", 32)],
    [("bitmasked", 32)],
    [("bitmasked", 4), ("dense", 8)],
    [("pointer", 4), ("bitmasked", 8)],
    [("bitmasked", 2), ("pointer", 4), ("dense", 4)],
    [("dense", 2), ("pointer", 2), ("pointer", 4), ("bitmasked", 2)],
]
PLACEMENTS = ["beside", "lazy", "borrowed", "borrowed", "dense", "tree"]

# `a` and `b` are different fields, `node` is above `a`, and `o` is the first index of all fields.
KERNEL_PARTS = [
    "for p in x:\n    {a}[{o} + (p * {m} + {k}) % N] += ti.sin(x[p] * {c})",
    "for p in x:\n    {a}[{o} + (p * {m} + {k}) % N] = ti.cos(x[p] + {c})",
    "for p in x:\n    x[p] += 0.3 * ti.sin({a}[{o} + (p * {m} + {k}) % N] * x[p])",
    "for i in {a}:\n    {a}[i] = ti.sin({a}[i] + {c}) * x[i % 4]",
    "for i in {a}:\n    {b}[i] += ti.cos({a}[i] * {a}[{o} + (i + {k}) % N] + x[i % 4])",
    "for i in {a}:\n    {b}[{o} + (i * {m} + {k}) % N] = ti.sin({a}[i] + x[i % 4])",
    "for i in {a}:\n    loss[None] += ti.sin({a}[i] + {b}[i] + i) * x[i % 4]",
    "for i in range(N):\n    loss[None] += ti.sin({a}[{o} + i] * {c} + i)",
    "for i in {node}:\n    loss[None] += 0.1 * x[i % 4] ** 2",
    "for i in range({cells}):\n    if ti.is_active({node}, i):\n        loss[None] += x[i % 4]",
    "for p in x:\n    t = x[p]\n    for i in {a}:\n        t = ti.sin(t + {a}[i]) * 0.9\n"
    "    loss[None] += t",
    "s{n} = 0.0\nfor i in {a}:\n    s{n} += {a}[i] + x[0]\n{b}[{o} + {k}] += ti.sin(0.2 * s{n})",
    "ti.loop_config(serialize=True)\nfor i in {a}:\n    x[i % 4] += 0.2 * ti.sin({a}[i] * x[0])",
    "{a}[{o} + {k}] = {a}[{o} + {m}] * x[1] + 1",
    "ti.activate({node}, {k} % {cells})",
    "for p in x:\n    items[p % 2].append(ti.sin({a}[{o} + (p + {k}) % N] + x[p]))",
    "for i, j in items:\n    {a}[{o} + (i + {k}) % N] += 0.3 * ti.cos(items[i, j])",
    "for i in range(2):\n    for j in range(items[i].length()):\n"
    "        loss[None] += ti.sin(items[i, j] + x[i])",
]
DEACTIVATING_PARTS = [
    "{node}.deactivate_all()",
    "ti.deactivate({node}, {k} % {cells})",
    "for i in range({cells}):\n    if (i + {k}) % 3 == 0:\n        ti.deactivate({node}, i)",
    "items[{k} % 2].deactivate()",
]
PYTHON_STEPS = [
    "{node}.deactivate_all()",
    "ti.deactivate_all_snodes()",
    "{a}[{o} + {k}] = {b}[{o} + {m}] * x[2] + {a}[{o} + {k}]",
    "{a}[{o} + {k}] = {c}",
    "{a}.fill(x[3] * {c})",
    "{a}.fill(0)",
    "{a}.copy_from({b})",
]


class SparseProgram:
    """Its source defines `x`, `loss`, the sparse `fields` and `run()`."""

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self._origin = rng.choice([0, 0, -8])
        self._nodes = {}  # for each field, the name and the extent of each sparse node above it
        self._has_separate = False
        self._lines = [
            f"N = {CELLS}",
            "x = ti.field(float, 4, needs_grad=True, needs_dual=True)",
            "loss = ti.field(float, (), needs_grad=True, needs_dual=True)",
            "items = ti.field(float)",
            f"heads = ti.root.{rng.choice(['dense', 'pointer'])}(ti.i, 2)",
            "heads.dynamic(ti.j, 256, 4).place(items)",
        ]
        self._add_tree("u", "v")
        self._add_tree("w")
        kernels = [self._add_kernel(number) for number in range(rng.randint(2, 4))]
        steps = [
            rng.choice(kernels) if rng.random() < 0.75 else self._filled(rng.choice(PYTHON_STEPS))
            for _ in range(rng.randint(4, 10))
        ]
        first = [self._filled(KERNEL_PARTS[0], field) for field in "uw"]
        last = [self._filled(KERNEL_PARTS[6], field) for field in "uvw"]
        self._define("@ti.kernel\ndef start", first)
        self._define("@ti.kernel\ndef finish", [*last, "loss[None] += x[0] * x[3]"])
        self._define("def run", ["start()", *steps, "finish()"])
        self.source = "\n".join([*self._lines, "fields = u, v, w", ""])

    def _add_tree(self, *fields):
        rng, names = self._rng, ", ".join(fields)
        self._lines += [f"{field} = ti.field(float)" for field in fields]
        chain, parent, cells, sparse = rng.choice(CHAINS), "ti.root", 1, []
        for level, (kind, extent) in enumerate(chain):
            name, cells = f"{fields[0]}{level}", cells * extent
            self._lines.append(f"{name} = {parent}.{kind}(ti.i, {extent})")
            sparse += [] if kind == "dense" else [(name, cells)]
            parent = name
        self._nodes |= dict.fromkeys(fields, sparse)
        self._lines.append(f"{parent}.place({names}, offset={self._origin})")
        placement = rng.choice(PLACEMENTS)
        self._has_separate |= placement in ("dense", "tree")
        holder = {"beside": parent, "dense": "ti.root.dense(ti.i, N)"}.get(
            placement, "ti.root.pointer(ti.i, 4).bitmasked(ti.i, 8)"
        )
        if placement == "lazy":
            self._lines += [f"{parent}.lazy_grad()", f"{parent}.lazy_dual()"]
        elif placement != "borrowed":
            derivatives = ", ".join(f"{field}.grad, {field}.dual" for field in fields)
            self._lines.append(f"{holder}.place({derivatives}, offset={self._origin})")

    def _filled(self, template, a=None):
        rng = self._rng
        a = a or rng.choice("uvw")
        node, cells = rng.choice(self._nodes[a])
        return template.format(
            a=a,
            b=rng.choice([field for field in "uvw" if field != a]),
            node=node,
            cells=cells,
            o=self._origin,
            k=rng.randrange(CELLS),
            m=rng.choice([1, 3, 5, 7]),
            c=round(rng.uniform(0.5, 1.5), 2),
            n=rng.randrange(10**6),
        )

    def _add_kernel(self, number):
        """With derivatives in cells of their own, a kernel that deactivates does nothing else."""
        rng = self._rng
        choices = KERNEL_PARTS + 2 * DEACTIVATING_PARTS
        if self._has_separate:
            choices = DEACTIVATING_PARTS if rng.random() < 0.3 else KERNEL_PARTS
        parts = [self._filled(rng.choice(choices)) for _ in range(rng.randint(1, 4))]
        self._define(f"@ti.kernel\ndef kernel{number}", parts)
        return f"kernel{number}()"

    def _define(self, head, parts):
        self._lines += [f"{head}():", textwrap.indent("\n".join(parts), "    ")]
