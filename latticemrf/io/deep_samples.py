"""Read the samples of more than 8 bits that Pillow would cut down, in formats other than TIFF."""

import logging
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from latticemrf.io.picture import full_range
from latticemrf.io.refusals import Refused

_PNG_DEPTH_OFFSET, _SGI_BYTES_OFFSET = 24, 3
_JPEG2000_START, _JPEG2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_AVIF_CONFIGURATION, _AVIF_FLAGS_OFFSET, _AVIF_DEEP, _AVIF_12_BITS = b"av1C", 6, 0x40, 0x20
_UNREADABLE = "its samples of more than 8 bits cannot be read in full. Save it as TIFF or PNG"

# libpng gives this advice about its own interface for every valid interlaced file.
logging.getLogger("imagecodecs").addFilter(
    lambda record: "Interlace handling should be turned on" not in record.getMessage()
)


def read_deep_samples(image: Image.Image, file: BinaryIO) -> NDArray[Any] | None:
    """Return uint16 samples, or None if Pillow reads the `image` in `file` at its full depth."""
    reader = _READERS.get(image.format or "")
    if reader is None:
        return None
    file.seek(0)
    return reader(image, file)


def _png(image: Image.Image, file: BinaryIO) -> NDArray[Any] | None:
    header = file.read(_PNG_DEPTH_OFFSET + 1)
    if header[-1] != 16:
        return None
    import imagecodecs

    return imagecodecs.png_decode(header + file.read())


def _ppm(image: Any, file: BinaryIO) -> NDArray[Any] | None:
    decoder, _, offset, arguments = image.tile[0]
    if image.mode != "RGB" or decoder == "raw" or (white := arguments[-1]) < 256:
        return None
    # The same samples are a PGM three times as wide, which Pillow does read in full.
    kind = 2 if decoder == "ppm_plain" else 5
    header = b"P%d %d %d %d\n" % (kind, 3 * image.width, image.height, white)
    file.seek(offset)
    with Image.open(BytesIO(header + file.read())) as grey:
        return np.asarray(grey).astype(np.uint16).reshape(image.height, image.width, 3)


def _jpeg2000(image: Image.Image, file: BinaryIO) -> NDArray[Any] | None:
    content = file.read()
    bits = 1 + (content[content.index(_JPEG2000_START) + _JPEG2000_DEPTH_OFFSET] & 0x7F)
    if bits <= 8 or (image.mode == "I;16" and bits <= 16):
        return None
    import imagecodecs

    samples = imagecodecs.jpeg2k_decode(content)
    if samples.dtype != np.uint16 or image.mode == "CMYK":
        raise Refused(_UNREADABLE)
    return full_range(samples, bits)


def _avif(image: Image.Image, file: BinaryIO) -> NDArray[Any] | None:
    content = file.read()
    flags = content[content.index(_AVIF_CONFIGURATION) + _AVIF_FLAGS_OFFSET]
    if not flags & _AVIF_DEEP:
        return None
    import imagecodecs

    samples = imagecodecs.avif_decode(content)
    # The flags may have been those of a thumbnail or a gain map.
    bits = 12 if flags & _AVIF_12_BITS else 10
    return full_range(samples, bits) if samples.dtype == np.uint16 else None


def _sgi(image: Image.Image, file: BinaryIO) -> None:
    if file.read(_SGI_BYTES_OFFSET + 1)[-1] > 1:
        raise Refused(_UNREADABLE)


_READERS = {"PNG": _png, "PPM": _ppm, "JPEG2000": _jpeg2000, "AVIF": _avif, "SGI": _sgi}
