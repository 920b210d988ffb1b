"""Give each photo the box of the row that names it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from latticemrf.cli.batch import folded
from latticemrf.cli.box_table import SAVE_AS_UTF8, BoxRow, read_box_table
from latticemrf.cli.roles import Box
from latticemrf.cli.terminal import complain

_MAX_LISTED = 3
_THOUSANDS = re.compile(r"\d{1,3}([,.\s]\d{3})+")
_NUMBER = re.compile(r"\d+([.,]0+)?|\d([.,]\d+)?e\+\d\d?")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")

# How well a row names a photo: the folders in common, then how literal the name is.
Closeness = tuple[int, bool, bool]


def check_box(box: Box, shape: tuple[int, int]) -> None:
    """Raise unless the box holds a pixel, and lies in a photo of `shape`."""
    (top, left, bottom, right), (height, width) = box, shape
    described = f"box (top={top}, left={left}, bottom={bottom}, right={right})"
    if bottom <= top or right <= left:
        raise ValueError(f"{described} is empty: it needs top < bottom and left < right")
    if min(box) < 0 or bottom > height or right > width:
        is_transposed = min(box) >= 0 and right <= height and bottom <= width
        raise ValueError(
            f"{described} reaches outside the image, which has {height} rows and {width} columns. "
            + ("Give y before x, for the upright photo" if is_transposed else "Trim it to fit")
        )


class Boxes:
    """A table of boxes, matched with the photos. A bad row fails only its own photo."""

    def __init__(self, path: Path, photos: Sequence[Path]) -> None:
        self._path = path
        self._claims: dict[Path, list[tuple[Closeness, BoxRow, list[Path]]]] = defaultdict(list)
        self._unused: list[BoxRow] = []
        by_key: dict[str | Decimal, set[Path]] = defaultdict(set)
        for photo in photos:
            number = Decimal(photo.stem) if photo.stem.isdecimal() else ""
            for key in {folded(photo.name), folded(photo.stem), number} - {""}:
                by_key[key].add(photo)
        for row in read_box_table(path):
            # Windows paths take both kinds of slash.
            named = PureWindowsPath(row.name)
            keys = (folded(named.name), _as_number(row.name))
            found = {photo: _closeness(named, photo) for key in keys for photo in by_key[key]}
            best = sorted(photo for photo in found if found[photo] == max(found.values()))
            for photo in best:
                self._claims[photo].append((found[photo], row, best))
            if not best:
                self._unused.append(row)

    def report_unused(self) -> None:
        """Warn of the rows that name none of the photos."""
        if self._unused:
            listed = [f"line {row.line} ({row.name!r})" for row in self._unused[:_MAX_LISTED]]
            rest = len(self._unused) - len(listed)
            rows = ", ".join(listed) + (f" and {rest} more" if rest else "")
            complain("warning", f"{self._path}: no photo was given for {rows}{self._hint()}")

    def of(self, photo: Path, shape: tuple[int, int]) -> Box:
        """Return the box of `photo`, whose upright size is `shape`."""
        claims = self._claims[photo]
        if not claims:
            raise ValueError(f"{self._path} has no row for {photo.name}. Add one{self._hint()}")
        closest = max(closeness for closeness, *_ in claims)
        lines: dict[Box, int] = {}
        for closeness, row, photos in claims:
            # Only its folder sets a row aside: "dog" beside "dog.jpg" is a second box.
            if closeness[0] < closest[0] or (len(photos) > 1 and closeness < closest):
                continue
            try:
                if len(photos) > 1:
                    raise ValueError(
                        f"{row.name!r} could be {photos[0]} or {photos[1]}. Write the name in full"
                    )
                box = row.box(shape)
                check_box(box, shape)
            except ValueError as error:
                raise ValueError(f"{self._path}, line {row.line}: {error}") from error
            lines.setdefault(box, row.line)
        if len(lines) > 1:
            first, second, *_ = lines.values()
            raise ValueError(
                f"{self._path}, lines {first} and {second} give {photo.name} different boxes. "
                "Keep one"
            )
        return next(iter(lines))

    def _hint(self) -> str:
        """Point to a name that was damaged when the file was saved."""
        for row in self._unused:
            if "\N{REPLACEMENT CHARACTER}" in row.name:
                return f". The name on line {row.line} is in another encoding: {SAVE_AS_UTF8}"
            if _ROUNDED.fullmatch(row.name):
                return (
                    f". A spreadsheet has rounded the name on line {row.line} to {row.name}: "
                    "write names with their extension"
                )
        return ""


def _as_number(name: str) -> Decimal | str:
    """Undo what a spreadsheet does to a name of digits: 007 may be 7 or 7.0, and 1234 1,234."""
    name = name.lower().lstrip("'=").strip('"')
    if _THOUSANDS.fullmatch(name):
        return Decimal(re.sub(r"\D", "", name))
    return Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else ""


def _closeness(named: PureWindowsPath, photo: Path) -> Closeness:
    folders = (map(folded, path.parts[-2::-1]) for path in (named, photo.absolute()))
    shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(*folders, strict=False)))
    spellings = photo.name, photo.stem
    is_text = folded(named.name) in map(folded, spellings)
    return len(shared), is_text, named.name in spellings
