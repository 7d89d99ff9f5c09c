"""Random loads, stores and atomics on numbers that share words. Python runs the same loop body."""

import random
import runpy
import textwrap

import numpy as np

import taichi_lite as ti

from ..quantized import bitpacked, quant, wrapped

COUNT = 60
NAMES = "abcde"  # three members of one word, a quant array and an ordinary field

KERNEL = """
import taichi_lite as ti

@ti.kernel
def update(a: ti.template(), b: ti.template(), c: ti.template(), d: ti.template(),
           e: ti.template()):
    ti.loop_config(serialize={serial})
    for i in range({count}):
{body}
"""


class _Wrapping(list):
    def __init__(self, values, bits, signed):
        super().__init__(wrapped(values, bits, signed))
        self.format = bits, signed

    def __setitem__(self, index, value):
        super().__setitem__(index, int(wrapped(value, *self.format)))


class Updates:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed = seed
        self.word = rng.choice([16, 32, 64])
        widths = [rng.randint(1, min(self.word // 3, 12)) for _ in "abcd"]
        self.formats = [*((bits, rng.random() < 0.5) for bits in widths), (32, True)]
        self.per_word = rng.choice([n for n in (2, 3, 5, 10) if n * widths[3] <= self.word])
        self.parent = rng.choice(["dense", "pointer", "bitmasked"])
        self.serial = rng.random() < 0.3
        # In parallel, an iteration keeps to one element, which the compiler may or may not see.
        own = ["i", f"{COUNT - 1} - i", f"i * 7 % {COUNT}"]
        self.indices = own if self.serial else [rng.choice(own)]
        self.body = self._block(2)

    def _element(self):
        return f"{self.rng.choice(NAMES)}[{self.rng.choice(self.indices)}]"

    def _value(self):
        rng = self.rng
        terms = [rng.choice([self._element(), "i", str(rng.randint(-9, 99))]) for _ in "ab"]
        return f" {rng.choice('+-^')} ".join(terms)

    def _block(self, depth):
        rng, lines = self.rng, []
        for _ in range(rng.randint(2, 6)):
            if depth and rng.random() < 0.2:
                head = rng.choice([f"if ({self._value()}) & 1:", f"for _{depth} in range(i % 3):"])
                lines += [head, textwrap.indent(self._block(depth - 1), "    ")]
            else:
                operator = rng.choice(["=", "=", "=", "+=", "-=", "*=", "^=", "|=", "&="])
                lines.append(f"{self._element()} {operator} {self._value()}")
        return "\n".join(lines)

    def source(self):
        body = textwrap.indent(self.body, " " * 8)
        return KERNEL.format(serial=self.serial, count=COUNT, body=body)

    def _start(self):
        rng = np.random.default_rng(self.seed)
        return [_Wrapping(rng.integers(0, 4096, COUNT), *each) for each in self.formats]

    def run(self, folder):
        (folder / "updates.py").write_text(self.source())
        fields = [ti.field(quant.int(*each, ti.i32)) for each in self.formats[:4]]
        blocks = getattr(ti.root, self.parent)(ti.i, 2)
        bitpacked(blocks.dense(ti.i, COUNT // 2), *fields[:3], bits=self.word)
        words = blocks.dense(ti.i, COUNT // 2 // self.per_word)
        words.quant_array(ti.i, self.per_word, self.word).place(fields[3])
        fields.append(ti.field(ti.i32, COUNT))
        for field, values in zip(fields, self._start(), strict=True):
            field.from_numpy(np.array(values))
        runpy.run_path(folder / "updates.py")["update"](*fields)
        return [field.to_numpy().tolist() for field in fields]

    def expected(self):
        lists = self._start()
        for i in range(COUNT):
            exec(self.body, dict(zip(NAMES, lists, strict=True), i=i))
        return lists
