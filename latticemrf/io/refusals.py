"""Refuse an image file in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from latticemrf.io.formats import is_nifti

MAX_PIXELS = 600_000_000
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"


class Refused(Exception):
    """The file can be decoded, but not whole or not within the size limit."""


def require_size(height: int, width: int) -> None:
    """Refuse an image that is too large, before it is decoded."""
    if height * width > MAX_PIXELS:
        raise Refused(_TOO_LARGE)


def require_one_page(n_pages: int) -> None:
    """Refuse a file of which all pages but one would be dropped."""
    if n_pages > 1:
        raise Refused(f"it has {n_pages} pages or frames. Save each as a file of its own")


@contextmanager
def explained(path: Path, header: bytes) -> Iterator[None]:
    """Turn a failure to decode the file that starts with `header` into a `ValueError`."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # decoders raise all kinds of errors for damaged files
        raise ValueError(f"cannot read {path}: {_reason(error, path, header)}") from error


def _reason(error: Exception, path: Path, header: bytes) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if header and is_nifti(path):
        return "it is a NIfTI volume, and an image is needed here"
    if header.startswith(b"%PDF"):
        return "it is a PDF. Save each page as an image"
    if header[4:11] == b"ftyphei":
        return "it is HEIC. Save it as JPEG or PNG"
    return "it is damaged, cut short or not an image"
