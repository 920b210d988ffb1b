"""A text file as a row of numbers, with errors that give the line."""

import bisect
import itertools
import math
import re
from pathlib import Path
from typing import NoReturn

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory

LARGEST = 2**31 - 1
# The most that a byte of the file costs, when every word is one digit.
_BYTES_PER_BYTE = 40


class Words:
    """The words of a file, and a position among them. `numbers` is NaN for other words."""

    def __init__(self, path: Path) -> None:
        require_memory(np, _BYTES_PER_BYTE * path.stat().st_size, f"reading {path}")
        self.path, self.position = path, 0
        self._text = re.sub("#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
        self.words = self._text.split()
        self.numbers = np.fromiter(map(_number, self.words), np.float64, len(self.words))

    def line_lengths(self) -> list[int]:
        """Count the words on each line."""
        return [len(line.split()) for line in self._text.split("\n")]

    def refuse(self, position: int, fault: str) -> NoReturn:
        """Raise about a word, or about the last one if `position` is past the end."""
        ends = list(itertools.accumulate(self.line_lengths()))
        line = 1 + bisect.bisect_right(ends, min(position, len(self.words) - 1))
        raise ValueError(f"{self.path}, line {line}: {fault}")

    def expected(self, position: int, what: str) -> NoReturn:
        if position >= len(self.words):
            self.refuse(position, f"expected {what}, but the file ends")
        word = self.words[position]
        if "\0" in word or "\ufffd" in word:
            self.refuse(position, f"expected {what}, but this is not ASCII or UTF-8 text")
        self.refuse(position, f"expected {what}, not {word[:40]!r}")

    def integer(self, what: str, least: int = 0, most: int = LARGEST) -> int:
        """Take the next word as a whole number from `least` to `most`."""
        return int(self.integers(1, what, least, most)[0])

    def integers(self, count: int, what: str, least: int = 0, most: int = LARGEST) -> Array:
        """Take `count` whole numbers. In `what`, ``{}`` stands for a number's place among them."""
        values = self.numbers[self.position : self.position + count]
        whole = (values >= least) & (values <= most) & (values == np.floor(values))
        good = np.append(whole, len(values) == count)
        if not good.all():
            place = int(good.argmin())
            limits = f"at least {least}" if most == LARGEST else f"{least} to {most}"
            if place < len(values) and values[place] > most == LARGEST:
                limits = f"at most {LARGEST}"
            self.expected(self.position + place, f"{what.format(place)} (an integer, {limits})")
        self.position += count
        return values.astype(np.int64)


def with_plain_exponent(word: str) -> str:
    """Fortran writes 1D-3 for 1e-3."""
    return word.lower().replace("d", "e")


def _number(word: str) -> float:
    try:
        return math.nan if "_" in word else float(word)  # Python would read 1_0 as 10
    except ValueError:
        return _number(with_plain_exponent(word)) if "d" in word.lower() else math.nan
