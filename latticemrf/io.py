"""Read image files."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray
from PIL import Image

__all__ = ["read_image"]

_MAX_PIXELS = 600_000_000
_TOO_LARGE = f"it has more than {_MAX_PIXELS // 10**6} megapixels"
_TIFF_SUFFIXES = (".tif", ".tiff")
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _CMYK = 0, 1, 2, 5  # TIFF's photometric interpretations
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2  # TIFF's extra samples
_pillow_limit_lock = threading.Lock()


class _Refused(Exception):
    """The file can be decoded, but not as one image of a bearable size."""


def read_image(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read an image file as a viewer shows it on a white page.

    EXIF rotation is applied, palettes and CMYK become RGB, larger values are brighter, and
    a pixel of opacity a becomes ``a * colour + (1 - a) * white``. Colour profiles and gamma
    are not applied.

    Parameters
    ----------
    path : str or path-like
        A local file: PNG, JPEG, TIFF, GIF, BMP, WebP, PNM or another that Pillow reads.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        bool for a 1-bit file and otherwise uint8, except that 16-bit grey is uint16 and a
        TIFF of more than 8 bits keeps its dtype.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is not an image, is damaged, has several pages or frames, or has more than
        600 megapixels.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}")
    # imageio gets an open file, since it takes some names for URLs or archives.
    with Path(path).open("rb") as file:
        try:
            image = _read_tiff(file) if Path(path).suffix.lower() in _TIFF_SUFFIXES else None
            return _read_with_pillow(file) if image is None else image
        except MemoryError:
            raise
        except Exception as error:  # decoders raise all kinds of errors for damaged files
            raise ValueError(f"cannot read {os.fspath(path)}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    if isinstance(error, _Refused):
        return str(error)
    if isinstance(error.__cause__ or error, Image.DecompressionBombError):
        return _TOO_LARGE
    return "it is damaged, cut short or not an image"


def _require_one_image(n_pages: int, height: int, width: int) -> None:
    if height * width > _MAX_PIXELS:
        raise _Refused(_TOO_LARGE)
    if n_pages > 1:
        raise _Refused(f"it has {n_pages} pages or frames. Save each as a file of its own")


def _read_tiff(file: BinaryIO) -> NDArray[Any] | None:
    """Read a TIFF of more than 8 bits a sample, which Pillow would cut down. Check the rest."""
    try:
        tiff: Any = iio.imopen(file, "r", plugin="tifffile")
    except OSError:
        return None  # another format under this name
    with tiff:
        tags = tiff.metadata(index=..., page=0)
        _require_one_image(1, tags["ImageLength"], tags["ImageWidth"])
        part = "Tile" if "TileOffsets" in tags else "Strip"
        ends = np.add(tags[f"{part}Offsets"], tags.get(f"{part}ByteCounts", 0))
        if ends.max() > file.seek(0, os.SEEK_END):
            raise _Refused("it is cut short")
        bits = int(np.max(tags.get("BitsPerSample", 1)))
        if bits <= 8 or tags.get("PhotometricInterpretation") not in (
            None,
            _MIN_IS_WHITE,
            _MIN_IS_BLACK,
            _RGB,
            _CMYK,
        ):
            return None
        n_pages = tiff.properties(index=..., page=...).n_images
        _require_one_image(n_pages, tags["ImageLength"], tags["ImageWidth"])
        samples = tiff.read(index=..., page=0)
    return _upright(_tiff_colours(samples, tags, bits), tags.get("Orientation"))


def _tiff_colours(samples: NDArray[Any], tags: dict[str, Any], bits: int) -> NDArray[Any]:
    if samples.ndim == 2:
        samples = samples[..., None]
    elif tags.get("PlanarConfiguration") == 2:
        samples = np.moveaxis(samples, 0, -1)
    if samples.ndim != 3 or samples.dtype.kind not in "iuf":
        raise _Refused("it is not a plain grey or colour image")
    white = _white(samples)
    if samples.dtype.kind == "u" and bits < 8 * samples.itemsize:
        samples = np.rint(samples * (white / (2**bits - 1))).astype(samples.dtype)
    kind = tags.get("PhotometricInterpretation", _MIN_IS_BLACK)
    n_colours = {_RGB: 3, _CMYK: 4}.get(kind, 1)
    colours, extra = samples[..., :n_colours], samples[..., n_colours:]
    if kind in (_MIN_IS_WHITE, _CMYK):
        colours = white - colours
    if kind == _CMYK:
        colours = (colours[..., :3] * (colours[..., 3:] / white)).astype(samples.dtype)
    if not extra.size:
        return colours
    meaning = np.ravel(tags.get("ExtraSamples", _ALPHA))[0]
    if meaning == _PREMULTIPLIED_ALPHA:
        return np.minimum(colours, extra[..., :1]) + (white - extra[..., :1])  # type: ignore[no-any-return]
    if meaning == _ALPHA:
        return _on_white(colours, extra[..., :1])
    if n_colours == 1:
        raise _Refused(f"it has {samples.shape[2]} channels that are not colours")
    return colours


def _read_with_pillow(file: BinaryIO) -> NDArray[Any]:
    file.seek(0)
    reader: Any  # imageio's annotations leave out its plugins' options
    with _our_pixel_limit(), iio.imopen(file, "r", plugin="pillow") as reader:
        n_frames, height, width = reader.properties(index=...).shape[:3]
        _require_one_image(1, height, width)
        about = reader.metadata(index=0)
        # The further images in a camera's JPEG are previews and depth maps.
        _require_one_image(1 if "mp" in about else n_frames, height, width)
        mode, key = about["mode"], about.get("transparency")
        is_deep = mode.startswith(("I", "F"))
        has_alpha = not is_deep and (
            key is not None or mode in ("LA", "La", "P", "PA", "RGBA", "RGBa")
        )
        if mode in ("1", "L", "LA", "La") or is_deep:
            image = reader.read(index=0, mode="LA" if has_alpha else None)
        else:
            image = reader.read(index=0, mode="RGBA" if has_alpha else "RGB")
        # Read last, since Pillow turns a TIFF itself while loading, and then drops the tag.
        orientation = reader.metadata(index=0, exclude_applied=False).get("Orientation")
    if has_alpha:
        image = _on_white(image[..., :-1], image[..., -1:])
    elif mode == "1":
        image = image.view(np.uint8) != 0  # Pillow stores True as 255
    elif mode.startswith("I") and image.min() >= 0 and image.max() <= 65535:
        image = image.astype(np.uint16)
        if key is not None:
            image[image == key] = 65535
    return _upright(image, orientation)


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Raise Pillow's limit, a global that is too low for large scans, for one read."""
    with _pillow_limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, _MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _white(image: NDArray[Any]) -> int:
    return 1 if image.dtype.kind == "f" else int(np.iinfo(image.dtype).max)


def _on_white(colours: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    white = _white(colours)
    if (alpha == white).all():
        return colours
    ink = (white - colours) * (alpha / np.float32(white))
    return np.asarray(white - (ink if white == 1 else np.rint(ink)), colours.dtype)


def _upright(image: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """Apply an EXIF orientation, and drop the axis of a single channel."""
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return np.ascontiguousarray(image)
