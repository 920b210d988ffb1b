"""Turn an image that Pillow opens into a `Picture`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from latticemrf.io.deep_samples import read_deep_samples
from latticemrf.io.metadata import (
    METRES_PER_INCH,
    RESOLUTION_UNIT,
    X_RESOLUTION,
    Y_RESOLUTION,
    Metadata,
    Resolution,
    Unit,
)
from latticemrf.io.picture import Picture
from latticemrf.io.refusals import MAX_PIXELS, require_one_page, require_size

_pillow_limit_lock = threading.Lock()


def read_only_image(file: BinaryIO, header: bytes) -> Picture:
    """Read a file that is not a TIFF, and that must hold one image."""
    with _our_pixel_limit(), Image.open(file) as image:
        require_size(image.height, image.width)
        if image.format != "MPO":  # a camera JPEG's extra images are previews and depth maps
            require_one_page(getattr(image, "n_frames", 1))
        samples = read_deep_samples(image, file)
        picture = _decode(image) if samples is None else Picture.from_channels(samples)
        exif = image.getexif()
        metadata = Metadata(_resolution(image, exif), image.info.get("icc_profile"))
        picture = replace(picture, lossy=_is_lossy(file, header), metadata=metadata)
        return picture.upright(exif.get(ExifTags.Base.Orientation))


def read_tiff_image(path: Path, index: int) -> Picture:
    """Read the pixels of one image of a TIFF, upright."""
    # A file of its own, since libtiff moves the position behind the back of Python's buffer.
    with _our_pixel_limit(), path.open("rb") as file, Image.open(file) as image:
        if index:
            image.palette = None  # older releases of Pillow apply the first page's to the others
            image.seek(index)
        return replace(_decode(image), lossy="jpeg" in image.info["compression"]).upright(None)


def _decode(image: Image.Image) -> Picture:
    mode = image.mode
    if mode.startswith(("I", "F")):
        values = np.array(image)
        fits = mode.startswith("I") and values.min() >= 0 and values.max() <= 65535
        return Picture(values.astype(np.uint16) if fits else values)
    if mode == "P":
        shown, indices = np.array(image.convert("RGBA")), np.array(image)
        image.apply_transparency()
        palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        return Picture(shown[..., :3], shown[..., 3], indices, palette=palette)
    has_alpha = "transparency" in image.info or mode in ("LA", "La", "PA", "RGBA", "RGBa")
    if mode == "1" and not has_alpha:
        return Picture(np.asarray(image).view(np.uint8) != 0)  # Pillow stores True as 255
    colours = "L" if mode in ("1", "L", "LA", "La") else "RGB"
    return Picture.from_channels(np.array(image.convert(colours + "A" * has_alpha)))


def _resolution(image: Image.Image, exif: Image.Exif) -> Resolution | None:
    """Prefer the format's own resolution to EXIF's, and either to a bare aspect ratio."""
    info = image.info
    in_exif = Resolution.parse(
        exif.get(X_RESOLUTION), exif.get(Y_RESOLUTION), exif.get(RESOLUTION_UNIT, Unit.INCH)
    )
    if image.format in ("JPEG", "MPO"):
        # Pillow's "dpi" may be made up here, or be EXIF's first axis twice.
        x, y = info.get("jfif_density", (0, 0))
        own = Resolution.parse(x, y, info.get("jfif_unit", 0) + 1)
    elif "dpi" in info:
        x, y = map(_whole_dpi, info["dpi"])
        own = Resolution.parse(x, y, Unit.INCH)
    else:
        x, y = info.get("aspect", (0, 0))
        own = Resolution.parse(x, y, Unit.NONE)
    return own if own and own.dpi else in_exif or own


def _whole_dpi(dpi: float) -> float:
    """Undo the rounding to whole pixels per metre, by which 300 dpi reads as 299.9994."""
    return round(dpi) if abs(dpi - round(dpi)) <= METRES_PER_INCH / 2 else dpi


def _is_lossy(file: BinaryIO, header: bytes) -> bool:
    """Recognise a JPEG, an AVIF or a lossy WebP by its content, since names are often wrong."""
    if header[8:12] != b"WEBP":
        return header.startswith(b"\xff\xd8") or header[4:8] == b"ftyp"
    file.seek(12)
    while (chunk := file.read(8)) and not chunk.startswith(b"VP8 "):
        size = int.from_bytes(chunk[4:], "little")
        file.seek(size + size % 2, os.SEEK_CUR)
    return bool(chunk)


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Raise Pillow's limit, a global that is too low for large scans, for one read."""
    with _pillow_limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before
