"""Write an image or an array whole or not at all, and never over a file that must stay."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from latticemrf.backends.files import obstacle, replacing
from latticemrf.io import formats
from latticemrf.io.raster import Raster
from latticemrf.io.volumes import files
from latticemrf.io.volumes.volume import Volume

ARRAY_SUFFIX = ".npy"
_EXISTS = "it exists already. Add --overwrite to replace it"


@dataclass(frozen=True)
class Target:
    """Where an output goes. A name that the user typed may `overwrite` a file without a flag."""

    path: Path
    overwrite: bool = True

    @property
    def suffix(self) -> str:
        """The extension that sets the format."""
        return formats.suffix_of(self.path)


class Inputs:
    """The files that no output may replace, under whatever name or link."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._identities = {_identity(path) for path in paths} - {None}

    def __contains__(self, path: object) -> bool:
        return isinstance(path, Path) and _identity(path) in self._identities


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_output_name(path: Path) -> bool:
    """Tell whether the extension names a format that can be written."""
    return formats.suffix_of(path) in (*formats.SUFFIXES, *formats.NIFTI_SUFFIXES, ARRAY_SUFFIX)


def check_output(
    target: Target,
    inputs: Container[Path] = (),
    *,
    alpha: bool = False,
    palette: bool = False,
    pages: bool = False,
    array: bool = False,
    volume: bool = False,
) -> None:
    """Fail before the work starts if `target` could not be written, or not hold what is named."""
    needs = [
        (array and volume, "to hold probabilities, ", (ARRAY_SUFFIX, *formats.VOLUME_SUFFIXES)),
        (volume, "to hold a volume, ", formats.VOLUME_SUFFIXES),
        (array, "to hold probabilities, ", (ARRAY_SUFFIX,)),
        (pages, "to hold several pages, ", formats.TIFF_SUFFIXES),
        (alpha, "to hold transparency, ", formats.WITH_ALPHA),
        (palette, "to hold labels, ", formats.WITH_PALETTE),
        (True, "", formats.SUFFIXES),
    ]
    reason, suffixes = next((reason, suffixes) for needed, reason, suffixes in needs if needed)
    fault = obstacle(target.path)
    if not fault and target.suffix not in suffixes:
        fault = f"{reason}its extension must be {'one of ' * (len(suffixes) > 1)}"
        fault += ", ".join(suffixes)
        if target.suffix in formats.NIFTI_SUFFIXES:
            fault += ". NIfTI is for volumes"
    elif not fault and target.path in inputs:
        fault = "it is the input"
    elif not fault and not target.overwrite and os.path.lexists(target.path):
        fault = _EXISTS
    if fault:
        raise ValueError(f"cannot write {target.path}: {fault}")


def check_exact(target: Target, dtype: np.dtype[Any]) -> None:
    """Fail if the format would rescale labels of `dtype`, and so merge them."""
    if dtype.kind != "b" and formats.stored_dtype(dtype, target.suffix) != dtype:
        holders = "PNG and TIFF keep" if dtype == np.uint16 else "TIFF keeps"
        raise ValueError(f"cannot write {target.path}: only {holders} these labels of {dtype}")


def write_image(target: Target, raster: Raster) -> None:
    """Write an image as exactly as the extension's format allows."""
    from latticemrf.io.encoding import encode  # slow to import, and `--help` does not need it

    with _failures_named(target), _drafting(target) as file:
        file.write(encode(raster, target.suffix))


def write_pages(target: Target, pages: Iterable[Raster]) -> None:
    """Write a TIFF, and hold one of its pages in memory at a time."""
    from latticemrf.io.tiff_writing import append_page  # slow to import

    # Appending reads the pages before, and a draft is open only for writing.
    with _drafting(target) as draft, Path(draft.name).open("r+b") as file:
        for page in pages:
            with _failures_named(target):
                append_page(file, page)


def write_volume(target: Target, volume: Volume) -> None:
    """Write a TIFF stack or a NIfTI file."""
    with _failures_named(target), _drafting(target) as file:
        files.write(file, volume, target.suffix)


def write_array(target: Target, array: NDArray[Any]) -> None:
    """Write an array in NumPy's format."""
    with _failures_named(target), _drafting(target) as file:
        np.save(file, array)


@contextmanager
def _drafting(target: Target) -> Iterator[BinaryIO]:
    """Open a temporary file, which gets the target's name if the block succeeds."""
    with replacing(target.path) as file:
        yield file
        if not target.overwrite:
            # A file may have appeared since the check, so claim the name atomically. Syncing
            # first leaves the claim empty for only an instant.
            file.flush()
            os.fsync(file.fileno())
            try:
                target.path.touch(exist_ok=False)
            except FileExistsError as error:
                raise FileExistsError(error.errno, _EXISTS, target.path) from None


@contextmanager
def _failures_named(target: Target) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # encoders raise all kinds of errors for sizes they cannot hold
        raise OSError(
            f"cannot write {target.path}: {getattr(error, 'strerror', None) or error}"
        ) from error
