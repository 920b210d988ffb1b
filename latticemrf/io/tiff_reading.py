"""Find the pages of a TIFF, and read each at its own depth."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from latticemrf.io.metadata import Metadata, Resolution, Unit
from latticemrf.io.picture import Picture, full_range, white_of
from latticemrf.io.pillow_reading import read_tiff_image
from latticemrf.io.refusals import Refused, require_size

_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _CMYK = 0, 1, 2, 5  # photometric interpretations
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2  # extra samples
_UNSIGNED = 1  # a sample format


def find_pages(tiff: tifffile.TiffFile) -> list[int]:
    """Return the indices of the images that are pages, once it is clear that all are whole."""
    first = tiff.pages.first
    if first.is_reduced and (len(tiff.pages) > 1 or first.subifds):
        raise Refused("its first image is only a preview, as in a camera's raw file")
    indices = []
    for index in range(len(tiff.pages)):
        page = tiff.pages[index].aspage()
        # Scanners and GeoTIFF writers add thumbnails, overviews and masks, which are not pages.
        if index == 0 or not (page.is_reduced or page.is_mask):
            _check_page(page, tiff.filehandle.size)
            indices.append(index)
    # tifffile stops at a link that leads nowhere, and takes the pages before it for all.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise Refused("it is cut short")
    if first.imagedepth > 1 or (tiff.imagej_metadata or {}).get("images", 1) > len(tiff.pages):
        raise Refused("it is a stack whose slices are not pages. Save each as a page")
    return indices


def read_page(tiff: tifffile.TiffFile, path: Path, index: int) -> Picture:
    """Read the image at `index` of the TIFF that was opened from `path`."""
    page = tiff.pages[index].aspage()
    tags = {tag.name: tag.value for tag in page.tags}
    metadata, orientation = page_metadata(page), tags.get("Orientation")
    is_deep = np.max(page.bitspersample) > 8 or page.sampleformat != _UNSIGNED
    kind = tags.get("PhotometricInterpretation", _MIN_IS_BLACK)
    # Pillow would cut these samples down to unsigned bytes.
    if is_deep and kind in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _CMYK):
        return replace(_decode(page, tags), metadata=metadata).upright(orientation)
    # Pillow turns a TIFF's pixels itself.
    return replace(read_tiff_image(path, index), metadata=metadata.upright(orientation))


def _check_page(page: tifffile.TiffPage, file_size: int) -> None:
    require_size(page.imagelength, page.imagewidth)
    if np.add(page.dataoffsets, page.databytecounts).max() > file_size:
        raise Refused("it is cut short")


def page_metadata(page: tifffile.TiffPage) -> Metadata:
    value = page.tags.valueof
    x, y = (_quotient(value(name)) for name in ("XResolution", "YResolution"))
    profile = value("InterColorProfile")
    return Metadata(
        Resolution.parse(x, y, value("ResolutionUnit", Unit.INCH)),
        profile if isinstance(profile, bytes) else None,
    )


def _quotient(value: Any) -> Any:
    return value[0] / value[1] if isinstance(value, tuple) and value[1] else value


def _decode(page: tifffile.TiffPage, tags: dict[str, Any]) -> Picture:
    samples, bits = page.asarray(), int(np.max(page.bitspersample))
    if samples.ndim == 2:
        samples = samples[..., None]
    elif tags.get("PlanarConfiguration") == 2:
        samples = np.moveaxis(samples, 0, -1)
    if samples.ndim != 3 or samples.dtype.kind not in "iuf":
        raise Refused("it is not a plain grey or colour image")
    white = white_of(samples.dtype)
    if samples.dtype.kind == "u":
        samples = full_range(samples, bits)
    kind = tags.get("PhotometricInterpretation", _MIN_IS_BLACK)
    n_colours = {_RGB: 3, _CMYK: 4}.get(kind, 1)
    colours, extra = samples[..., :n_colours], samples[..., n_colours:]
    if kind in (_MIN_IS_WHITE, _CMYK):
        colours = white - colours
    if kind == _CMYK:
        colours = (colours[..., :3] * (colours[..., 3:] / white)).astype(samples.dtype)
    if not extra.size:
        return Picture(colours)
    meaning = np.ravel(tags.get("ExtraSamples", _ALPHA))[0]
    if meaning == _PREMULTIPLIED_ALPHA:
        alpha = extra[..., :1]
        straight = np.minimum(colours, alpha) / np.where(alpha > 0, alpha, 1) * white
        colours = (straight if white == 1 else np.rint(straight)).astype(samples.dtype)
    if meaning in (_PREMULTIPLIED_ALPHA, _ALPHA):
        return Picture(colours, extra[..., 0])
    if n_colours == 1:
        raise Refused(f"it has {samples.shape[2]} channels that are not colours")
    return Picture(colours)
