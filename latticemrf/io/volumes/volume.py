"""A volume, and what its file says about its voxels."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels and their geometry, as `read_volume` returns them and `write_volume` takes them.

    ``dataclasses.replace(volume, voxels=labels)`` gives a result the geometry of its input.

    Attributes
    ----------
    voxels : ndarray of shape (D, H, W) or (D, H, W, C)
        A TIFF's pages lie along the first axis. A NIfTI's axes are i, j and k, as in nibabel.
    spacing : (float, float, float) or None
        A voxel's side along each of the three axes, if it is known.
    affine : ndarray of shape (4, 4) or None
        The map from a voxel's index to its place in the world. Only NIfTI keeps it.
    unit : str or None
        Of `spacing`, such as ``"mm"`` or ``"micron"``.
    palette : uint8 ndarray of shape (n, 3) or None
        The colour of each value, if the voxels are indices. Only TIFF keeps it.
    header : object
        What else a file of the same format inherits, such as a NIfTI's qform and sform codes.
    """

    voxels: NDArray[Any]
    spacing: tuple[float, ...] | None = None
    affine: NDArray[Any] | None = None
    unit: str | None = None
    palette: NDArray[Any] | None = field(default=None, repr=False)
    header: Any = field(default=None, repr=False)
