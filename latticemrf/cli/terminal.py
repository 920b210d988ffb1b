"""Plain lines of output, which no markup or odd file name can spoil."""

import sys
from typing import TextIO


def say(text: str) -> None:
    """Write a line to standard output."""
    _write_line(text, sys.stdout)


def complain(kind: str, text: str) -> None:
    """Write an error or a warning to standard error, as one line."""
    _write_line(f"latticemrf: {kind}: {text.strip()}", sys.stderr)


def wants_progress() -> bool:
    """Tell whether someone is there to watch a progress bar."""
    return sys.stderr.isatty()


def _write_line(text: str, stream: TextIO) -> None:
    line = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
