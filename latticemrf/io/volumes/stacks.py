"""Read and write a TIFF whose pages are the slices of a volume."""

import math
import re
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray

from latticemrf.backends.memory import require_memory
from latticemrf.io.decoding import opened
from latticemrf.io.formats import is_tiff
from latticemrf.io.metadata import Resolution
from latticemrf.io.refusals import Refused
from latticemrf.io.tiff_reading import find_pages, page_metadata, read_page
from latticemrf.io.volumes.volume import Volume

_MIN_IS_BLACK, _RGB, _PALETTE = 1, 2, 3  # photometric interpretations
_FAX_AND_OLD_JPEG = (2, 3, 4, 6)  # compressions that are left to Pillow
_MICRON = "\N{MICRO SIGN}m"
_MICRONS_PER_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, _MICRON: 1.0, "um": 1.0, "nm": 1e-3}
_LARGEST_CLASSIC_TIFF = 2**32 - 2**25

Geometry = tuple[tuple[float, ...] | None, str | None]


def read_stack(path: Path) -> Volume:
    """Stack the pages, and read the spacing that ImageJ or OME-TIFF gives."""
    with opened(path) as (file, header):
        if not is_tiff(header):
            raise Refused("a volume must be a TIFF, or a NIfTI named .nii or .nii.gz")
        with tifffile.TiffFile(file) as tiff:
            voxels = _with_channels_last(_stacked(tiff, path), tiff)
            first = tiff.pages.first
            resolution = page_metadata(first).resolution
            spacing, unit = _ome_geometry(tiff) or _imagej_geometry(tiff, resolution)
            if not all(0 < side < math.inf for side in spacing or ()):
                spacing = unit = None
            palette = _palette(first) if voxels.ndim == 3 else None
            return Volume(voxels, spacing, None, unit, palette, resolution)


def _stacked(tiff: tifffile.TiffFile, path: Path) -> NDArray[Any]:
    indices = find_pages(tiff)
    first = _read_slice(tiff, path, indices[0])
    require_memory(np, len(indices) * first.nbytes, f"reading {path}")
    voxels = np.empty((len(indices), *first.shape), first.dtype)
    for at, index in enumerate(indices):
        pixels = _read_slice(tiff, path, index) if at else first
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise Refused(
                f"its pages are not one volume: page {at + 1} is {pixels.dtype} of shape "
                f"{pixels.shape}, and page 1 is {first.dtype} of shape {first.shape}"
            )
        voxels[at] = pixels
    return voxels


def _read_slice(tiff: tifffile.TiffFile, path: Path, index: int) -> NDArray[Any]:
    """Keep the numbers of a plain page. Pillow would also walk all the pages before it."""
    page = tiff.pages[index].aspage()
    kind = (page.photometric, page.samplesperpixel)
    is_plain = kind in ((_MIN_IS_BLACK, 1), (_PALETTE, 1), (_RGB, 3))
    is_upright = page.tags.valueof("Orientation", 1) == 1
    if is_plain and is_upright and page.compression not in _FAX_AND_OLD_JPEG:
        if page.dtype is None or page.dtype.kind == "c":
            raise Refused("it is not a plain grey or colour image")
        samples = page.asarray()
        return np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else samples
    picture = read_page(tiff, path, index)
    return picture.on_white() if picture.indices is None else picture.indices


def _with_channels_last(pages: NDArray[Any], tiff: tifffile.TiffFile) -> NDArray[Any]:
    """Gather the channels of a hyperstack, whose pages are not all slices."""
    series = tiff.series[0]
    if tiff.is_ome and len(tiff.series) > 1:
        raise Refused(f"it holds {len(tiff.series)} images. Save each as a file of its own")
    sides = zip(series.axes, series.shape, strict=True)
    across = [(axis, side) for axis, side in sides if axis not in "YXS" and side > 1]
    if len(across) <= 1:
        return pages
    axes, shape = zip(*across, strict=True)
    if len(axes) > 2 or "C" not in axes or pages.ndim > 3 or math.prod(shape) != len(pages):
        raise Refused(
            f"it has the axes {series.axes}, of shape {series.shape}, which is not one volume. "
            "Save each as a file of its own"
        )
    gathered = np.moveaxis(pages.reshape(*shape, *pages.shape[1:]), axes.index("C"), -1)
    return np.ascontiguousarray(gathered)


def _palette(page: tifffile.TiffPage) -> NDArray[np.uint8] | None:
    if page.photometric != _PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)


def _ome_geometry(tiff: tifffile.TiffFile) -> Geometry | None:
    if not tiff.ome_metadata:
        return None
    pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
    given = {} if pixels is None else pixels.attrib
    sides = tuple(float(given.get(f"PhysicalSize{axis}", "nan")) for axis in "ZYX")
    units = [given.get(f"PhysicalSize{axis}Unit", _MICRON) for axis in "ZYX"]
    return _in_one_unit(sides, units)


def _imagej_geometry(tiff: tifffile.TiffFile, resolution: Resolution | None) -> Geometry:
    given = tiff.imagej_metadata or {}
    if "spacing" not in given and "unit" not in given:
        return None, None
    # ImageJ leaves out a side of 1, and escapes what is not ASCII.
    y, x = (1 / resolution.y, 1 / resolution.x) if resolution else (1.0, 1.0)
    sides = (abs(float(given.get("spacing", 1))), y, x)
    names = (given.get(key, given.get("unit", "")) for key in ("zunit", "yunit", "unit"))
    units = [re.sub(r"\\u(\w{4})", lambda code: chr(int(code[1], 16)), str(n)) for n in names]
    return _in_one_unit(sides, units)


def _in_one_unit(sides: tuple[float, ...], units: list[str]) -> Geometry:
    """Convert to the unit of the last side. The fractions of TIFF keep about seven digits."""
    unit = units[-1]
    if len(set(units)) > 1:
        sizes = [_MICRONS_PER_UNIT.get(each.replace("micron", "um"), math.nan) for each in units]
        sides = tuple(side * size / sizes[-1] for side, size in zip(sides, sizes, strict=True))
    return tuple(float(f"{side:.7g}") for side in sides), unit or None


def write_stack(file: BinaryIO, volume: Volume) -> None:
    """Write an ImageJ stack. Channels other than RGB get pages of their own."""
    voxels, spacing, palette = volume.voxels, volume.spacing, volume.palette
    n_channels = math.prod(voxels.shape[3:])
    is_rgb = n_channels == 3 and voxels.dtype == np.uint8
    pages = voxels
    if not is_rgb:
        n_pages = len(voxels) * n_channels
        pages = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), -1, 1)
        pages = pages.reshape(n_pages, *voxels.shape[1:3])
    # By hand, since tifffile's own ImageJ mode takes few dtypes.
    fields: dict[str, object] = {"ImageJ": "1.11a", "images": len(pages), "slices": len(voxels)}
    if len(pages) > len(voxels):
        fields |= {"channels": n_channels, "hyperstack": "true", "mode": "grayscale"}
    options: dict[str, Any] = {"photometric": "rgb" if is_rgb else "minisblack"}
    if spacing is not None:
        fields["spacing"] = spacing[0]
        if volume.unit:
            fields["unit"] = re.sub(r"[^ -~]", lambda c: f"\\u{ord(c[0]):04X}", volume.unit)
        options |= {"resolution": (1 / spacing[2], 1 / spacing[1]), "resolutionunit": "NONE"}
    elif isinstance(known := volume.header, Resolution):
        options |= {"resolution": (known.x, known.y), "resolutionunit": int(known.unit)}
    if palette is not None and voxels.ndim == 3 and voxels.dtype == np.uint8:
        colours = np.zeros((256, 3), np.uint16)
        colours[: len(palette)] = np.asarray(palette)[:256, :3]
        options |= {"photometric": "palette", "colormap": 257 * colours.T}
    tifffile.imwrite(
        file,
        pages,
        bigtiff=voxels.nbytes > _LARGEST_CLASSIC_TIFF,
        compression="zlib",
        description="".join(f"{key}={value}\n" for key, value in fields.items()),
        metadata=None,
        **options,
    )
