"""Read and write NIfTI, through nibabel."""

import gzip
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from latticemrf.backends.memory import require_memory
from latticemrf.io.refusals import Refused, explained
from latticemrf.io.volumes.volume import Volume

try:
    import nibabel
except ImportError as error:
    raise ImportError("NIfTI files need the nifti extra: pip install nibabel") from error

_UNITS = {
    "m": "meter",
    "meter": "meter",
    "mm": "mm",
    **dict.fromkeys(["micron", "microns", "um", "\N{MICRO SIGN}m"], "micron"),
}
_LONGEST_NIFTI1_SIDE = 2**15 - 1


def read_nifti(path: Path) -> Volume:
    """Read the voxels with their scaling applied. A fourth axis is one of channels."""
    with path.open("rb"), explained(path, b""):  # a missing file is an OSError
        image = nibabel.load(path, mmap=False)
        sides, further = (*image.shape, 1, 1)[:3], [n for n in image.shape[3:] if n > 1]
        dtype = image.get_data_dtype()
        if len(further) + bool(dtype.names) > 1:
            raise Refused(f"it has shape {image.shape}, which is more than one volume")
        if dtype.kind == "c":
            raise Refused("its values are complex. Save their magnitude")
        require_memory(np, 2 * math.prod(image.shape) * dtype.itemsize, f"reading {path}")
        voxels = np.asarray(image.dataobj).reshape(*sides, *further)
        if dtype.names:  # RGB, with or without alpha
            voxels = structured_to_unstructured(voxels)[..., :3]
        unit = image.header.get_xyzt_units()[0]
        return Volume(
            np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("=")),
            _spacing_of(image.header),
            image.affine,
            None if unit == "unknown" else unit,
            header=image.header,
        )


def _spacing_of(header: Any) -> tuple[float, ...] | None:
    # By way of the shortest decimal, so that a float32 0.7 comes back as 0.7.
    sides = tuple(float(str(side)) for side in header["pixdim"][1:4])
    return sides if all(0 < side < math.inf for side in sides) else None


def write_nifti(file: BinaryIO, volume: Volume, compressed: bool) -> None:
    """Write the voxels unscaled. A `spacing` that the affine does not have stretches it."""
    voxels, affine, spacing = volume.voxels, volume.affine, volume.spacing
    dtype = {"?": np.uint8, "e": np.float32}.get(voxels.dtype.char, voxels.dtype)
    header = volume.header if isinstance(volume.header, nibabel.Nifti1Header) else None
    if affine is None:
        affine = np.diag([*(spacing or (1.0, 1.0, 1.0)), 1.0])
    elif spacing is not None and (header is None or spacing != _spacing_of(header)):
        affine = affine * np.append(np.divide(spacing, np.linalg.norm(affine[:3, :3], axis=0)), 1)
    is_large = isinstance(header, nibabel.Nifti2Header) or max(voxels.shape) > _LONGEST_NIFTI1_SIDE
    kind = nibabel.Nifti2Image if is_large else nibabel.Nifti1Image
    image = kind(voxels.astype(dtype, copy=False), affine, header, dtype=dtype)
    # These describe the values of the input, which a result does not have.
    image.header["cal_min"] = image.header["cal_max"] = 0
    image.header.set_intent("none")
    time_unit = image.header.get_xyzt_units()[1]
    image.header.set_xyzt_units(_UNITS.get(volume.unit or "", "unknown"), time_unit)
    with gzip.GzipFile("", "wb", 1, file, mtime=0) if compressed else nullcontext(file) as stream:
        image.to_stream(stream)
