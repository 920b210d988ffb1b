"""Read and write a command's volumes: a NIfTI file, or a TIFF with ``--volume``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from latticemrf.cli.output import Target, write_volume
from latticemrf.cli.reading import quietly, read_quietly
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.io import formats
from latticemrf.io.picture import Picture
from latticemrf.io.volumes import files
from latticemrf.io.volumes.volume import Volume

Spacing = tuple[float, float, float]


def _check_spacing(sides: Spacing | None) -> Spacing | None:
    try:
        check_spacing(sides, 3)
    except ValueError as error:
        raise typer.BadParameter("each side must be positive and finite") from error
    return sides


VolumeOption = Annotated[
    bool,
    typer.Option("--volume", help="Take a TIFF's pages for one volume. A NIfTI is always one."),
]
SpacingOption = Annotated[
    Spacing | None,
    typer.Option(
        metavar="D H W",
        help="A voxel's sides: a TIFF's z, y and x, or a NIfTI's i, j and k.",
        show_default="the file's, or all equal",
        callback=_check_spacing,
    ),
]


def is_volume(source: Path, volume: bool, spacing: Spacing | None) -> bool:
    """Tell whether an input is a volume, given ``--volume``. Only a volume takes ``--spacing``."""
    if volume or formats.is_nifti(source):
        return True
    if spacing is not None:
        raise ValueError(f"{source}: --spacing is for volumes. Add --volume if this is one")
    return False


def read_unless_stack(path: Path) -> Picture:
    """Read an input that was given without ``--volume``, and name that flag if it has pages."""
    from latticemrf.io.decoding import count_pages  # slow to import, and `--help` does not need it

    with quietly():
        n_pages = count_pages(path)
    if n_pages > 1:
        raise ValueError(
            f"cannot read {path}: it has {n_pages} pages. Add --volume if they are the slices of "
            "a volume, or save each as a file of its own"
        )
    return read_quietly(path)


def read_volume(path: Path, spacing: Spacing | None = None) -> Volume:
    """Read a volume. A `spacing` replaces the file's."""
    with quietly():
        volume = files.read(path)
    if len(volume.voxels) == 1 and not formats.is_nifti(path):
        raise ValueError(f"cannot read {path} as a volume: it has only one page")
    return volume if spacing is None else replace(volume, spacing=spacing)


def read_same_grid(path: Path, volume: Volume) -> Volume:
    """Read a volume whose voxels must be those of `volume`."""
    other = read_volume(path)
    shape, wanted = other.voxels.shape[:3], volume.voxels.shape[:3]
    if shape != wanted:
        raise ValueError(
            f"{path} has another shape than the volume: {shape}, not {wanted}"
            + (". Its axes seem to be in the opposite order" if shape == wanted[::-1] else "")
        )
    if other.affine is not None and volume.affine is not None:
        # An identity is what a script writes when it does not care.
        places = (volume.affine, np.eye(4))
        if not any(np.allclose(other.affine, place, rtol=1e-3, atol=1e-2) for place in places):
            raise ValueError(f"{path} has another affine than the volume: resample it to match")
    return other


def job_options(volume: Volume) -> dict[str, Any]:
    """Return the `channel_axis`, the `spacing`, and the `mask` that leaves out NaN and infinity."""
    voxels, mask = volume.voxels, None
    if voxels.dtype.kind == "f":
        finite = np.isfinite(voxels).reshape(*voxels.shape[:3], -1).all(axis=3)
        if not finite.any():
            raise ValueError("every voxel is NaN or infinite")
        mask = None if finite.all() else finite
    return {
        "channel_axis": 3 if voxels.ndim == 4 else None,
        "spacing": volume.spacing,
        "mask": mask,
    }


def write_like(
    target: Target, voxels: NDArray[Any], like: Volume, palette: NDArray[Any] | None = None
) -> None:
    """Write a result with the geometry of its input. A TIFF shows labels in the `palette`."""
    if like.affine is not None and target.suffix in formats.NIFTI_SUFFIXES:
        # Whatever --spacing said, a viewer must lay the result over its input.
        like = replace(like, spacing=None)
    if palette is not None and voxels.dtype.kind in "iu" and voxels.min() >= 0:
        voxels = voxels.astype(np.min_scalar_type(int(voxels.max())))
    write_volume(target, replace(like, voxels=voxels, palette=palette))
