"""Turn a `Raster` into a file's bytes, as exactly as the format allows."""

import struct
import warnings
import zlib
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from latticemrf.io import formats
from latticemrf.io.metadata import METRES_PER_INCH, Resolution
from latticemrf.io.picture import Picture, as_rgb, is_measurement, rescaled
from latticemrf.io.raster import Raster
from latticemrf.io.tiff_writing import encode_tiff

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PNG_HEADER_SIZE, _JFIF_DENSITY_OFFSET = 33, 13
_MAX_PNG_DENSITY, _MAX_JFIF_DENSITY = 2**31 - 1, 2**16 - 1


def encode(raster: Raster, suffix: str) -> bytes:
    """Encode in the format of a lower-case extension. Warn of depth or shape that it loses."""
    if suffix in formats.TIFF_SUFFIXES:
        return encode_tiff(raster)
    raster = _fitted(raster, suffix)
    resolution = raster.metadata.resolution
    if suffix == ".png":
        return _encode_png(raster)
    if suffix in formats.JPEG_SUFFIXES:
        return _encode_jpeg(raster)
    if suffix == ".webp":
        profile = raster.profile or b""
        return _save(raster, "WEBP", lossless=True, icc_profile=profile, exif=_exif(resolution))
    if suffix == ".bmp" and resolution and resolution.dpi:
        return _save(raster, "BMP", dpi=resolution.dpi)
    if resolution and not np.isclose(resolution.x, resolution.y, rtol=0.01):
        warnings.warn(
            f"{suffix} cannot say that the pixels are not square, so the output looks stretched. "
            "PNG and TIFF can",
            stacklevel=1,
        )
    if suffix == ".bmp":
        return _save(raster, "BMP", dpi=(0, 0))  # unknown, where Pillow would make up 96
    return _encode_pnm(raster) if suffix in formats.PNM_SUFFIXES else _save(raster, "GIF")


def _fitted(raster: Raster, suffix: str) -> Raster:
    """Convert to the palette, channels and depth that a format other than TIFF can hold."""
    if raster.palette is not None:
        if suffix not in formats.WITH_PALETTE:
            raster = Raster(raster.palette[raster.pixels], raster.metadata)
        elif (raster := raster.storable()).palette is not None:
            return raster
        elif suffix == ".bmp":
            raise ValueError("only PNG and TIFF keep labels above 255")
    image = raster.pixels
    if is_measurement(image):
        raise ValueError(
            f"only TIFF can hold {image.dtype} values from {image.min():g} to {image.max():g}"
        )
    if suffix not in formats.WITH_ALPHA:
        image = Picture.from_channels(image).on_white()
    dtype = formats.stored_dtype(image.dtype, suffix)
    if dtype.itemsize < image.itemsize:
        warnings.warn(
            f"{suffix} keeps at most {8 * dtype.itemsize} of the image's {8 * image.itemsize} "
            "bits. TIFF keeps all",
            stacklevel=1,
        )
    image = rescaled(image, dtype)
    if suffix in (".pbm", ".pgm") and image.ndim == 3:
        image = np.rint(image @ _LUMA).astype(dtype)
    if suffix == ".pbm":
        image = image > 127
    if suffix in (".ppm", ".webp"):  # they have no grey
        split = Picture.from_channels(image)
        image = np.dstack([as_rgb(split.colours), *([] if split.alpha is None else [split.alpha])])
    return replace(raster, pixels=image)


def _save(raster: Raster, name: str, **options: Any) -> bytes:
    content = BytesIO()
    raster.to_pillow().save(content, name, **options)
    return content.getvalue()


def _encode_png(raster: Raster) -> bytes:
    """Add the metadata here: Pillow writes no 16-bit colour, and imagecodecs no metadata."""
    if raster.palette is None and raster.pixels.dtype == np.uint16:
        import imagecodecs

        content = bytes(imagecodecs.png_encode(np.ascontiguousarray(raster.pixels)))
    else:
        content = _save(raster, "PNG")
    chunks = BytesIO()
    if raster.profile:
        PngImagePlugin.putchunk(chunks, b"iCCP", b"ICC Profile\0\0", zlib.compress(raster.profile))
    if resolution := raster.metadata.resolution:
        density = _density(resolution, 1 / METRES_PER_INCH, _MAX_PNG_DENSITY)
        PngImagePlugin.putchunk(chunks, b"pHYs", struct.pack(">II?", *density))
    return content[:_PNG_HEADER_SIZE] + chunks.getvalue() + content[_PNG_HEADER_SIZE:]


def _encode_jpeg(raster: Raster) -> bytes:
    resolution = raster.metadata.resolution
    exif = _exif(resolution if resolution and resolution.dpi else None)
    content = bytearray(_save(raster, "JPEG", quality=95, icc_profile=raster.profile, exif=exif))
    if resolution:  # Pillow's `dpi` cannot give a bare aspect ratio
        x, y, has_unit = _density(resolution, 1, _MAX_JFIF_DENSITY)
        struct.pack_into(">?HH", content, _JFIF_DENSITY_OFFSET, has_unit, x, y)
    return bytes(content)


def _encode_pnm(raster: Raster) -> bytes:
    pixels = raster.pixels
    if pixels.dtype != np.uint16:
        return _save(raster, "PPM")
    # Pillow writes no 16-bit colour.
    header = b"P%d\n%d %d\n65535\n" % (6 if pixels.ndim == 3 else 5, *pixels.shape[1::-1])
    return header + pixels.astype(">u2").tobytes()


def _exif(resolution: Resolution | None) -> bytes:
    if resolution is None:
        return b""
    exif = Image.Exif()
    exif.update(resolution.tags())
    return exif.tobytes()


def _density(resolution: Resolution, inches: float, limit: int) -> tuple[int, int, bool]:
    """Return whole pixels per so many `inches` and True, or failing that their ratio and False."""
    if dpi := resolution.dpi:
        x, y = (round(value * inches) for value in dpi)
        if min(x, y) >= 1 and max(x, y) <= limit:
            return x, y, True
    larger = max(resolution.x, resolution.y)
    is_whole = resolution.x % 1 == resolution.y % 1 == 0 and larger <= limit
    scale = 1 if is_whole else _MAX_JFIF_DENSITY / larger
    return max(1, round(resolution.x * scale)), max(1, round(resolution.y * scale)), False
