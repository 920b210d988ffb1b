"""The table of commands, and the rule that a failure is one line and a non-zero exit."""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from latticemrf import __version__
from latticemrf.cli.bench.command import bench
from latticemrf.cli.binarize import binarize
from latticemrf.cli.classify import classify
from latticemrf.cli.compiling.command import compile_ahead
from latticemrf.cli.demo import demo
from latticemrf.cli.denoise import denoise
from latticemrf.cli.info import info
from latticemrf.cli.montage import montage
from latticemrf.cli.refine import refine
from latticemrf.cli.segment import segment
from latticemrf.cli.terminal import complain, describe_error, say
from latticemrf.cli.volume_seeds import TwoBoxes

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (denoise, binarize, segment, classify, refine, montage, demo, info, bench):
    app.command(cls=TwoBoxes if command is segment else None)(command)
app.command("compile")(compile_ahead)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"latticemrf {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Markov random fields on image lattices, on CUDA, Numba and NumPy."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings(record=True) as caught:
            status = app(arguments, prog_name="latticemrf", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        status = _INTERRUPTED
    except Exception as error:
        complain("error", describe_error(error))
        return int(getattr(error, "exit_code", 1))
    if status == _INTERRUPTED:
        complain("error", "interrupted")
        return _INTERRUPTED
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        complain("warning", message)
    return int(status or 0)
