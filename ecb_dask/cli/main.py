"""Parses the command line, runs a subcommand, and turns the way it ended into an exit code."""

import argparse
import os
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from ecb_dask import __version__
from ecb_dask.cli.garbage import collect_rarely
from ecb_dask.cli.streams import outlive_closed_pipes, say
from ecb_dask.cluster.signals import NO_SPACE, RESUMABLE, STOPPED, Stopped, stop_on_signals
from ecb_dask.errors import InputError, InputWarning

COMMANDS = [
    "demo",
    "fit",
    "predict",
    "evaluate",
    "export",
    "ingest",
    "label",
    "labels",
    "report",
    "suggest",
    "template",
]

BAD_INPUT = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    if argv is None:  # The process is ours.
        collect_rarely()
        # Idle threads of OpenBLAS would spin on every core, beside the workers.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        outlive_closed_pipes()
    try:
        with stop_on_signals(), warnings.catch_warnings():
            _show_input_warnings_plainly()
            args = _parser().parse_args(argv)
            args.run(args)
    except InputError as error:
        return _fail(BAD_INPUT, f"error: {error}")
    except KeyboardInterrupt:
        return _fail(RESUMABLE, STOPPED)
    except Stopped as error:
        return _fail(RESUMABLE, f"stopped: {error}, then run the same command to resume")
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        return _fail(RESUMABLE, f"stopped: {error.strerror}; make room and run the same command to resume")
    return 0


def _parser() -> Parser:
    parser = Parser(prog="ecb", description="Label millions of rows from a few hundred labels.")
    parser.add_argument("--version", action="version", version=f"ecb-dask {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"ecb_dask.cli.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _show_input_warnings_plainly() -> None:
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, InputWarning):
            say(f"warning: {message}")
        else:
            usual(message, category, *place, **more)

    warnings.simplefilter("default", InputWarning)
    warnings.showwarning = show


def _fail(code: int, message: str) -> int:
    say(message)
    return code
