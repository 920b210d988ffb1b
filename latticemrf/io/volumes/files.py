"""Choose a volume's format, and check what is to be written."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.io import formats
from latticemrf.io.volumes.volume import Volume


def read(path: Path) -> Volume:
    """Read a NIfTI, which is known by its name, or a TIFF. Each is slow to import."""
    if formats.is_nifti(path):
        from latticemrf.io.volumes.nifti import read_nifti

        return read_nifti(path)
    from latticemrf.io.volumes.stacks import read_stack

    return read_stack(path)


def write(file: BinaryIO, volume: Volume, suffix: str) -> None:
    """Write in the format of one of `formats.VOLUME_SUFFIXES`."""
    if suffix in formats.NIFTI_SUFFIXES:
        from latticemrf.io.volumes.nifti import write_nifti

        write_nifti(file, _checked(volume), compressed=suffix.endswith(".gz"))
    else:
        from latticemrf.io.volumes.stacks import write_stack

        write_stack(file, _checked(volume))


def _checked(volume: Volume) -> Volume:
    voxels = arrays.to_host(arrays.take_in(volume.voxels, "voxels")[0])
    if voxels.ndim not in (3, 4) or 0 in voxels.shape:
        raise ValueError(
            f"voxels must have shape (D, H, W) or (D, H, W, C), none of them 0, not {voxels.shape}"
        )
    spacing, affine = volume.spacing, volume.affine
    if spacing is not None:
        check_spacing(spacing, 3)
        spacing = tuple(map(float, spacing))
    if affine is not None:
        affine = arrays.to_host(arrays.take_in(affine, "affine")[0]).astype(np.float64)
        if affine.shape != (4, 4):
            raise ValueError(f"affine must have shape (4, 4), not {affine.shape}")
        checks.require_finite(affine, "affine")
    return replace(volume, voxels=voxels, spacing=spacing, affine=affine)
