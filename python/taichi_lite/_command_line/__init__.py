"""The commands of `taichi-lite`, which is the same as `python -m taichi_lite`."""

from __future__ import annotations

import argparse
import functools
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from taichi_lite import examples
from taichi_lite._command_line.diagnosis import diagnose
from taichi_lite._command_line.recorder import Recorder
from taichi_lite._command_line.scripts import has_module, run_module, run_script
from taichi_lite._gui.screen import USUAL_REFRESH_RATE
from taichi_lite.aot import _marks
from taichi_lite.examples._player import play
from taichi_lite.tools._film import Film

_FRAME_RATE = USUAL_REFRESH_RATE  # so the film plays as fast as the program would
_SLOWEST, _FASTEST = 0.01, 1000  # frames a second


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not (has_module if options.module else os.path.isfile)(options.script):
        parser.error(f"there is no {'module' if options.module else 'file'} {options.script}")
    run = run_module if options.module else run_script
    program = functools.partial(run, options.script, options.arguments)
    if options.record is None:
        if options.frames is not None or options.fps is not None:
            parser.error("--frames and --fps need --record; a script's own options follow its name")
        program()
        return
    if options.frames is not None and options.frames < 1:
        parser.error("a film has at least one frame")
    if options.fps is not None and not _SLOWEST <= options.fps <= _FASTEST:
        parser.error(f"--fps is from {_SLOWEST} to {_FASTEST}")
    try:
        film = Film(options.record, options.fps or _FRAME_RATE)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        parser.error(f"cannot record: {error}")
    Recorder(film, options.frames).run(program)


def _export(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not os.path.isfile(options.script):
        parser.error(f"there is no file {options.script}")
    output = options.output.absolute()  # the script may change its directory
    # Under another name than `__main__`, the script defines its kernels without running them.
    run_script(options.script, [], Path(options.script).stem)
    if not _marks.marks:
        parser.error(f"{options.script} marks no kernel with @ti.aot.export")
    module = _marks.module_of_marks()
    (module.archive if output.suffix == ".tcm" else module.save)(output)


def _import_from_working_directory() -> None:
    """`python -m` searches there first, but Python gives an installed command its own folder."""
    if sys.path[:1] == [os.path.dirname(os.path.realpath(sys.argv[0]))]:
        try:
            sys.path[0] = os.getcwd()
        except FileNotFoundError:  # it has been deleted
            del sys.path[0]


def main(command_line: Sequence[str] | None = None, program: str = "taichi-lite") -> None:
    """`program` is the command's name in usage lines and errors."""
    if command_line is None:
        _import_from_working_directory()
    modules = pkgutil.iter_modules(examples.__path__)
    names = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog=program)
    commands = parser.add_subparsers(dest="command", required=True)
    # With abbreviations, a script's own `--f` would be refused as ambiguous.
    run = commands.add_parser(
        "run",
        help="run a script that imports taichi, or a torch_scatter that is missing, unedited",
        allow_abbrev=False,
    )
    run.add_argument("--record", type=Path, metavar="FILM", help="film it, as a .mp4 or .gif")
    run.add_argument("--frames", type=int, metavar="N", help="end it after filming so many")
    run.add_argument("--fps", type=float, help=f"the film's frame rate, by default {_FRAME_RATE}")
    run.add_argument(
        "-m", dest="module", action="store_true", help="the script is a module, such as pytest"
    )
    run.add_argument("script")
    example = commands.add_parser("example", help="run an example, or list them")
    example.add_argument("name", nargs="?", choices=names)
    for command in (run, example):
        command.add_argument("arguments", nargs=argparse.REMAINDER, help="are passed on to it")
    export = commands.add_parser("export", help="save the kernels marked with @ti.aot.export")
    export.add_argument("script")
    export.add_argument("output", type=Path, help="a directory, or a .tcm file")
    commands.add_parser("diagnose", help="report the processor, the driver and the GPU")
    options = parser.parse_args(command_line)

    if options.command == "diagnose":
        for subject, finding in diagnose():
            print(f"{subject + ':':16}{finding}", flush=True)
    elif options.command == "run":
        _run(run, options)
    elif options.command == "export":
        _export(export, options)
    elif options.name:
        module = importlib.import_module(f"{examples.__name__}.{options.name}")
        play(module.Simulation, options.arguments, f"{program} example {options.name}")
    else:
        for name in names:
            description = importlib.import_module(f"{examples.__name__}.{name}").__doc__ or ""
            first_sentence = re.split(r"\.(?:\s|$)", description)[0]
            print(f"{name:13}{' '.join(first_sentence.split())}")
