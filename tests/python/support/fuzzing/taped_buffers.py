"""The fields and arrays of a random taped program, and the source that declares them."""

from dataclasses import dataclass

import numpy as np

# A line has a scalar for each iteration and a grid has a few that iterations share. A history has
# a line for each time step. Weights never depend on an input.
STATE = "line", "vector", "scalar", "grid", "history"
INDICES = "index", "permutation"
CELLS = 3


@dataclass(frozen=True)
class Buffer:
    name: str
    kind: str
    shape: tuple
    storage: str = "field"  # or "placed" on a shared SNode, "ndarray" or "numpy"
    needs_grad: bool | None = None  # None leaves the option out
    first_row: int = 0
    layout: str = ""

    @property
    def is_argument(self):
        return self.storage in ("ndarray", "numpy")

    @property
    def array_shape(self):
        return (*self.shape, 2) if self.kind == "vector" else self.shape

    def at(self, *index):
        if self.first_row:
            index = f"{index[0]} + {self.first_row}".replace("+ -", "- "), *index[1:]
        return f"{self.name}[{', '.join(map(str, index)) or None}]"

    def random_values(self, rng):
        if self.kind == "permutation":
            return rng.permutation(self.shape[0]).astype(np.int32)
        if self.kind == "index":
            return rng.integers(0, self.shape[0], self.shape, np.int32)
        return rng.uniform(-1, 1, self.array_shape)

    def declaration(self):
        if self.storage == "numpy":
            dtype = "int32" if self.kind in INDICES else "float64"
            return f"{self.name} = np.zeros({self.shape}, np.{dtype})"
        dtype = "i32" if self.kind in INDICES else "f64"
        function, arguments = "field", [f"ti.{dtype}"]
        if self.storage == "ndarray":
            function = "ndarray"
        if self.kind == "vector":
            function, arguments = f"Vector.{function}", ["2", *arguments]
        if self.storage != "placed":
            arguments.append(f"shape={self.shape}")
        if self.first_row:
            arguments.append(f"offset=({self.first_row}, 0)")
        if self.layout:
            arguments.append(self.layout)
        if self.needs_grad is not None:
            arguments.append(f"needs_grad={self.needs_grad}, needs_dual={self.needs_grad}")
        return f"{self.name} = ti.{function}({', '.join(arguments)})"


LOSS = Buffer("loss", "scalar", (), needs_grad=True)


def random_buffer(rng, name, kind, size, steps, needs_grad):
    shape = {"scalar": (), "grid": (CELLS,), "history": (steps + 1, size)}.get(kind, (size,))
    storages = ["field", "field", "ndarray"] + ["placed"] * 2 * (shape == (size,))
    if kind not in STATE:
        storages += ["numpy"] * (4 if kind == "weights" else 1)
        needs_grad = False if kind == "weights" else None
    storage = rng.choice(storages)
    first_row, layout = 0, ""
    if storage == "field" and kind == "history":
        first_row, layout = rng.choice([0, 0, -2, 3]), rng.choice(["", "", "order='ji'"])
    if storage == "field" and kind == "vector":
        layout = rng.choice(["", "layout=ti.Layout.SOA"])
    return Buffer(name, kind, shape, storage, needs_grad, first_row, layout)


def declarations(rng, buffers, size):
    lines = [buffer.declaration() for buffer in buffers]
    placed = [buffer for buffer in buffers if buffer.storage == "placed"]
    values = [buffer.name for buffer in placed]
    derivatives = [
        f"{buffer.name}.{role}"
        for buffer in placed
        for role in ("grad", "dual")
        if buffer.needs_grad
    ]
    node = f"ti.root.dense(ti.i, {size})"
    if size % 4 == 0 and rng.random() < 0.5:
        node = f"ti.root.dense(ti.i, {size // 4}).dense(ti.i, 4)"
    groups = rng.choice([[values + derivatives], [values, derivatives]])
    return lines + [f"{node}.place({', '.join(group)})" for group in groups if group]
