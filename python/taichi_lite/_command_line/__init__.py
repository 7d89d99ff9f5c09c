"""The commands of `python -m taichi_lite`."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
from collections.abc import Sequence

from taichi_lite import examples
from taichi_lite._command_line.diagnosis import diagnose
from taichi_lite._command_line.scripts import run_script
from taichi_lite.examples._player import play


def main(command_line: Sequence[str] | None = None) -> None:
    modules = pkgutil.iter_modules(examples.__path__)
    names = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m taichi_lite")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a script that imports taichi, unedited")
    run.add_argument("script")
    example = commands.add_parser("example", help="run an example, or list them")
    example.add_argument("name", nargs="?", choices=names)
    for command in (run, example):
        command.add_argument("arguments", nargs=argparse.REMAINDER, help="are passed on to it")
    commands.add_parser("diagnose", help="report the processor, the driver and the GPU")
    options = parser.parse_args(command_line)

    if options.command == "diagnose":
        for subject, finding in diagnose():
            print(f"{subject + ':':16}{finding}", flush=True)
    elif options.command == "run":
        if not os.path.isfile(options.script):
            run.error(f"there is no file {options.script}")
        run_script(options.script, options.arguments)
    elif options.name:
        module = importlib.import_module(f"{examples.__name__}.{options.name}")
        play(module.Simulation, options.arguments)
    else:
        for name in names:
            description = importlib.import_module(f"{examples.__name__}.{name}").__doc__ or ""
            print(f"{name:13}{description.partition('.')[0]}")
