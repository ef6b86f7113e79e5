"""What both commands share: argument types, tables and the exit status."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import fastsim
from fastsim.progress import say

DEFAULT_DATASETS = ("global", "forest")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def whole_number(text: str) -> int:
    """Accepts 1000000, 1_000_000 and 1e6."""
    try:
        return int(text)
    except ValueError:
        try:
            if float(text).is_integer():
                return int(float(text))
        except ValueError:
            pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list]:
    def list_with_commas(text: str) -> list:  # argparse names the function in its error
        return [kind(word.strip()) for word in text.split(",")]

    return list_with_commas


def full_path(path: Path) -> Path:
    """With links followed, so that "." has a name. Path.resolve would raise on a loop of links."""
    return Path(os.path.realpath(path))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


class Commands:
    def __init__(self, program: str, description: str) -> None:
        self._parser = _Parser(prog=program, description=description)
        self._parser.add_argument("--version", action="version", version=f"fastsim21 {fastsim.__version__}")
        self._commands = self._parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(
        self, name: str, function: Callable[..., int | None], summary: str, *, continues: bool = False
    ) -> argparse.ArgumentParser:
        """`continues` says whether the command, once stopped, takes up its work again."""
        parser = self._commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        parser.set_defaults(command=function, continues=continues)
        return parser

    def run(self, argv: Sequence[str] | None) -> int:
        """Call the chosen subcommand, and turn the errors that we know into one line and an exit status."""
        for name in "stdout", "stderr":  # a closed one is None, and its number would go to the next file opened
            setattr(sys, name, getattr(sys, name) or Path(os.devnull).open("w"))  # noqa: SIM115
        arguments = self._parser.parse_args(argv)
        if "command" not in arguments:
            self._parser.print_help()
            return 2
        gc.set_threshold(100_000)  # the collector otherwise takes a sixth of the time that imports do
        atexit.register(gc.freeze)
        # SLURM warns with USR1 and cancels with TERM.
        handlers = {number: signal.signal(number, _interrupt) for number in (signal.SIGTERM, signal.SIGUSR1)}
        try:
            status = arguments.command(arguments) or 0
            sys.stdout.flush()
            return status
        except (fastsim.InputError, fastsim.RunError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2 if isinstance(error, fastsim.InputError) else 1
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except OSError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print(f"Stopped.{' The same command continues from here.' * arguments.continues}", file=sys.stderr)
            return 1
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--column", metavar="NAME", help="all or part of the spectrum's heading, where that is not clear")
    add("--unit", help="K, mK, Jy, mJy, ..., flux (normalised), absorption (1 - F) or tau, if the file lacks it")
    add("--frequency-unit", metavar="UNIT", help="Hz, kHz, MHz, GHz or z (default: from the header or the values)")
    add("--row", type=whole_number, help="take only this spectrum of the file, or observation of a dataset, from 0")


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("column", "unit", "frequency_unit", "row")}


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of --set."""
    from fastsim.recipes.settings import parse_setting

    return dict(map(parse_setting, arguments.set))


def draw(plot: Callable[[Path], object], named: Path | None, default: Path) -> None:
    """A figure that cannot be written must not cost the result that was printed."""
    from fastsim.figures import free_figure_path

    path = named or free_figure_path(default)
    try:
        plot(path)
        say(f"Figure: {path}")
    except OSError as error:
        say(f"No figure: {path} cannot be written ({error.strerror}); choose another place for it.")
