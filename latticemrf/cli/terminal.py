"""Plain lines of output, which no markup or odd file name can spoil."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

_STDERR = 2
# The cures in the library's messages, and their wording on the command line.
_FLAGS = {
    "data_range=(black, white)": "--data-range BLACK WHITE",
    "channel_axis=None": "--volume",
    "noisy may be a class map": "the input may be a class map",
    "denoise_labels, or the command's --labels": "--labels",
    ", or left out with mask=": "",  # the commands leave out a photo's NaN pixels themselves
}


def say(text: str) -> None:
    """Write a line to standard output."""
    _write_line(text, sys.stdout)


def complain(kind: str, text: str) -> None:
    """Write an error or a warning to standard error, as one line."""
    for cure, flag in _FLAGS.items():
        text = text.replace(cure, flag)
    _write_line(f"latticemrf: {kind}: {text.strip()}", sys.stderr)


def describe_error(error: Exception) -> str:
    """Say what went wrong, in words for a user."""
    if hasattr(error, "format_message"):  # a usage error, whose class typer does not export
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "latticemrf"
        return f"{error.format_message()} (see {command} --help)"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | RuntimeError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return f"{type(error).__name__}: {error}"


def wants_progress() -> bool:
    """Tell whether someone is there to watch a progress bar."""
    return sys.stderr.isatty()


@contextmanager
def decoders_muted() -> Iterator[None]:
    """Drop what decoders, libtiff among them, write to standard error before they fail."""
    saved = os.dup(_STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
        yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)


def _write_line(text: str, stream: TextIO) -> None:
    line = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
