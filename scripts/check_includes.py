"""Rejects an include that points against the order of dependencies between the C++ folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include from itself and from those before it.
LAYERS = ("runtime", "taichi_lite", "codegen", "ops", "python")
# The one folder that may include each of these libraries.
LIBRARY_OWNERS = {
    "llvm": "codegen",
    "llvm-c": "codegen",
    "pybind11": "python",
    "Python.h": "python",
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def objection(layer: str, header: str) -> str | None:
    """Why a file under the folder `layer` may not include `header`, if it may not."""
    parts = header.split("/")
    if ".." in parts:
        return 'name the header from the root, as "taichi_lite/..."'
    if LIBRARY_OWNERS.get(parts[0], layer) != layer:
        return f"only {LIBRARY_OWNERS[parts[0]]}/ may use {parts[0]}"
    # runtime/x.h is included as taichi_lite/runtime/x.h, and taichi_lite/ir/x.h as it stands.
    target = parts[1] if parts[0] == "taichi_lite" and parts[1] in LAYERS else parts[0]
    if target in LAYERS and LAYERS.index(target) > LAYERS.index(layer):
        return f"{layer}/ may not depend on {target}/"
    return None


def violations(root: Path) -> Iterator[str]:
    for layer in LAYERS:
        for path in sorted([*(root / layer).rglob("*.h"), *(root / layer).rglob("*.cpp")]):
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
                if (match := INCLUDE.match(line)) and (reason := objection(layer, match[1])):
                    yield f"{path.relative_to(root)}:{number}: {match[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parent.parent)) or None)
