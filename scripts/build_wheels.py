"""Builds a source archive and manylinux wheels in dist/, and checks them."""

import argparse
import shutil
import subprocess
import sys

from wheels import building, checks, environments
from wheels.environments import ROOT, run, say

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


def build(versions: list[str]) -> None:
    work, dist = ROOT / "build-wheel", ROOT / "dist"
    shutil.rmtree(work, ignore_errors=True)
    toolchain = environments.extension_toolchain()

    say("Packing the source archive, which the wheels are built from")
    archive, source = building.source_archive(work), work / "source"
    building.unpack(archive, source)
    say("Building the C++ runtime")
    native = building.runtime(source, environments.runtime_toolchain(), work / "runtime")

    products = [archive]
    for version in versions:
        say(f"Building the wheel for Python {version}")
        python = environments.python(version)
        wheel = building.wheel(source, toolchain, python, native, work / version)
        say(f"Checking {wheel.name}")
        if problems := list(checks.problems(wheel, toolchain, python)):
            sys.exit("\n".join(f"error: {wheel.name} {problem}" for problem in problems))
        products.append(wheel)
    run(sys.executable, "-m", "twine", "check", "--strict", *products)

    dist.mkdir(exist_ok=True)
    for product in products:
        say(f"Built dist/{product.name}, {product.stat().st_size / 1e6:.1f} MB")
        product.replace(dist / product.name)
    shutil.rmtree(work)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run wheel", description=__doc__)
    parser.add_argument("versions", nargs="*", metavar="VERSION", help="of Python; all by default")
    versions = parser.parse_args().versions or VERSIONS
    if unknown := [version for version in versions if version not in VERSIONS]:
        parser.error(f"there is no wheel for Python {unknown[0]}, only for {', '.join(VERSIONS)}")
    try:
        build(list(dict.fromkeys(versions)))
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
