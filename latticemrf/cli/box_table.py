"""Read a table of boxes, as a spreadsheet or a detector saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from latticemrf.cli.roles import Box

SAVE_AS_UTF8 = "save the file as CSV UTF-8"
_DELIMITERS = ",;\t|"
# In order of preference: beside a file's name, "name" is often the object's class.
_NAME_HEADERS = (
    *("filename", "file", "filepath", "path", "imagepath", "imagename", "photoname"),
    *("image", "photo", "name", "imageid", "id"),
)
# Corners come first, since beside them "width" and "height" are often the photo's.
_BOX_HEADERS = (
    ("top", "left", "bottom", "right"),
    ("ymin", "xmin", "ymax", "xmax"),
    ("y0", "x0", "y1", "x1"),
    ("y1", "x1", "y2", "x2"),
    ("top", "left", "height", "width"),
    ("y", "x", "height", "width"),
    ("y", "x", "h", "w"),
)
_NUMBER = re.compile(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


@dataclass(frozen=True)
class BoxRow:
    """One line of the table. Its `cells`, by header, are parsed only if a photo needs them."""

    line: int
    name: str
    cells: dict[str, str]
    overflows: bool  # it has more cells than the header

    def box(self, shape: tuple[int, ...]) -> Box:
        """Return ``(top, left, bottom, right)`` for a photo of `shape`, in whole pixels."""
        if self.overflows:
            raise ValueError("it has more cells than the header. Quote any cell that has a comma")
        numbers = [_parse_number(text, header, max(shape)) for header, text in self.cells.items()]
        if max(numbers) <= 1 and any(number % 1 for number in numbers):
            raise ValueError("the box seems to be in shares of the photo's size. Give it in pixels")
        top, left, bottom, right = numbers
        if self.cells.keys() & {"height", "h"}:
            bottom, right = top + bottom, left + right
        return round(top), round(left), round(bottom), round(right)


def read_box_table(path: Path) -> list[BoxRow]:
    """Return the rows under the first line that names the columns, whatever the delimiter."""
    # Another encoding matters only where it spoils a photo's name, and is reported there.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} is a workbook, or text in UTF-16: {SAVE_AS_UTF8}")
    for delimiter in _DELIMITERS:
        lines = _split(text, delimiter, path)
        for number, cells in lines:
            headers = [re.sub(r"\(.*\)|\[.*\]|[\W_]|px$", "", cell.lower()) for cell in cells]
            if wanted := _choose_columns(headers):
                if repeated := [header for header in wanted if headers.count(header) > 1]:
                    raise ValueError(
                        f"{path}, line {number}: two columns are named {repeated[0]}. Rename one"
                    )
                rows = [_row(*line, headers, wanted) for line in lines if line[1] != cells]
                if not rows:
                    raise ValueError(f"{path} has no boxes under its header on line {number}")
                return rows
    raise ValueError(
        f"{path} has no line that names its columns. Start it with name,top,left,bottom,right "
        f"or name,x,y,width,height, in any order, and {SAVE_AS_UTF8}"
    )


def _split(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {reader.line_num}: {error}. Close any quote, and {SAVE_AS_UTF8}"
        ) from error


def _choose_columns(headers: list[str]) -> tuple[str, ...]:
    names = [header for header in _NAME_HEADERS if header in headers]
    sides = [four for four in _BOX_HEADERS if set(four) <= set(headers)]
    return (names[0], *sides[0]) if names and sides else ()


def _row(line: int, cells: list[str], headers: list[str], wanted: tuple[str, ...]) -> BoxRow:
    named = dict(zip(headers, cells, strict=False))
    sides = {header: named.get(header, "") for header in wanted[1:]}
    return BoxRow(line, named.get(wanted[0], ""), sides, any(cells[len(headers) :]))


def _parse_number(text: str, header: str, longest_side: int) -> float:
    bare = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|^'|\s*px$", "", text)
    if not _NUMBER.fullmatch(bare):
        raise ValueError(f"{header} is {repr(text) if text else 'empty'}. Give a number of pixels")
    if _MAYBE_THOUSANDS.fullmatch(bare):
        whole = int(re.sub("[.,]", "", bare))
        if whole <= max(longest_side, 9999):
            raise ValueError(
                f"{header} is {text}, which could be {whole} or about {round(whole / 1000)}. "
                "Write whole numbers, with no separator"
            )
    return float(bare.replace(",", "."))
