"""The options that several commands share."""

from typing import Annotated

import typer

from latticemrf.backends.arrays import Origin
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging.value_range import DataRange, check_data_range


def _check_data_range(ends: DataRange | None) -> DataRange | None:
    try:
        return check_data_range(ends)
    except ValueError as error:
        raise typer.BadParameter(str(error).replace("data_range", "it")) from error


# Not a Path, which would drop the final slash that marks a folder.
OutputOption = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="PATH",
        help="The file to write, whose extension sets the format, or a FOLDER/, which gets "
        "a TIFF for each TIFF, a NIfTI for each NIfTI and a PNG for any other image.",
    ),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Also replace files whose names you did not type.")
]
BackendOption = Annotated[
    str | None, typer.Option(help="cuda, numba or numpy.", show_default="the fastest")
]
DataRangeOption = Annotated[
    tuple[float, float] | None,
    typer.Option(
        metavar="BLACK WHITE",
        help="The values of black and white, for a signed or floating-point file.",
        show_default="found from the values",
        callback=_check_data_range,
    ),
]


def check_backend(name: str | None) -> None:
    """Check the backend first, so that a broken one gives one error, not one per input."""
    choose_backend(name, Origin(), 0)
