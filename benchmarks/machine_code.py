"""Assembles PTX, and counts the instructions of its main loop in the GPU's machine code."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# How much of an element's work an instruction stands for, by its opcode. Compilers unroll and
# vectorise as they see fit, so this is what tells how many elements one trip of a loop covers.
Marker = Callable[[str], int]


def bytes_moved(*prefixes: str) -> Marker:
    def count(opcode: str) -> int:
        name, *modifiers = opcode.split(".")
        bits = [int(match[1]) for m in modifiers if (match := re.fullmatch(r"[US]?(\d+)", m))]
        return (bits[0] // 8 if bits else 4) if name in prefixes else 0

    return count


def count_atomics(opcode: str) -> int:
    """Leaves out the attempts of a compare-and-swap loop on shared memory."""
    return int(opcode.startswith(("RED.", "REDG", "ATOM")) and not opcode.startswith("ATOMS.CAS"))


STORED_BYTES = bytes_moved("STG")
LOADED_BYTES = bytes_moved("LDG")
ATOMICS: Marker = count_atomics
ROOTS: Marker = lambda opcode: int(opcode == "MUFU.RSQ")


@dataclass(frozen=True)
class Function:
    opcodes: list[str]
    loops: list[range]  # from the target of each backward jump to that jump
    registers: int
    spilled_bytes: int  # also any other use of the stack

    def per_element(self, marker: Marker, marks_per_element: int) -> float:
        """The instructions for each element, in the loop that covers the most in a trip.

        Of loops with the marked instructions, only the innermost count. Every instruction within
        one counts once, whether or not it runs. Of two versions of a loop, the shorter counts.
        """

        def marks(loop: range) -> int:
            return sum(marker(self.opcodes[position]) for position in loop)

        marked = [loop for loop in self.loops if marks(loop) >= marks_per_element]
        innermost = [
            loop
            for loop in marked
            if not any(other != loop and other[0] in loop and other[-1] in loop for other in marked)
        ]
        main = max(innermost, key=lambda loop: (marks(loop), -len(loop)))
        return len(main) * marks_per_element / marks(main)


def parse_listing(listing: str) -> tuple[list[str], list[range]]:
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s*/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?([\w.]+)(.*);", line):
            target = re.search(r"`\((\.L_\w+)\)", found[2])
            if found[1].startswith("BRA") and target and target[1] in labels:
                ends[labels[target[1]]] = len(opcodes)
            opcodes.append(found[1])
    return opcodes, [range(start, end + 1) for start, end in ends.items()]


@dataclass(frozen=True)
class Assembler:
    ptxas: Path
    nvdisasm: Path
    architecture: str

    def listing(self, ptx: str, entry: str) -> tuple[str, str]:
        """The machine code of one function, and what ptxas says about it."""
        with tempfile.TemporaryDirectory() as folder:
            source, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
            source.write_text(ptx)
            options = ["--verbose", f"--gpu-name={self.architecture}", f"--entry={entry}"]
            log = run(self.ptxas, *options, source, "--output-file", binary).stderr
            return run(self.nvdisasm, "--print-code", binary).stdout, log

    def assemble(self, ptx: str, entry: str) -> Function:
        listing, log = self.listing(ptx, entry)
        registers = re.findall(r"Used (\d+) registers", log)
        stack = re.findall(r"(\d+) bytes (?:stack frame|spill stores)", log)
        return Function(*parse_listing(listing), int(registers[0]), max(map(int, stack)))


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{Path(command[0]).name} failed: {done.stderr}")
    return done
