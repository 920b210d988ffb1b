"""Plain lines of output, which no markup or odd file name can spoil."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

_STDERR = 2


def say(text: str) -> None:
    """Write a line to standard output."""
    _write_line(text, sys.stdout)


def complain(kind: str, text: str) -> None:
    """Write an error or a warning to standard error, as one line."""
    _write_line(f"latticemrf: {kind}: {text.strip()}", sys.stderr)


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
