"""Read images, read and write volumes, and save and load models."""

import os
from typing import Any

from numpy.typing import NDArray

from latticemrf.backends.files import as_path, obstacle, replacing
from latticemrf.io import formats
from latticemrf.io.saving import archive, models
from latticemrf.io.volumes import files
from latticemrf.io.volumes.volume import Volume

__all__ = ["Volume", "load", "read_image", "read_volume", "save", "write_volume"]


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
        bool for a 1-bit file and otherwise uint8, except that a file of 9 to 16 bits is uint16
        and a signed, wider or floating-point TIFF keeps its dtype.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is not an image, is damaged, has several pages or frames, has more than
        600 megapixels, or cannot be read at its full depth.
    """
    from latticemrf.io.decoding import read_picture  # slow to import, and only images need it

    return read_picture(as_path(path)).on_white()


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a multi-page TIFF or a NIfTI file, with its spacing.

    A TIFF's pages lie along the first axis, and its spacing is that of ImageJ or OME-TIFF. A
    NIfTI's axes are i, j and k, as in nibabel, and its values are scaled as its header says.
    Colours, a hyperstack's channels and a NIfTI's fourth axis come last.

    Parameters
    ----------
    path : str or path-like
        A TIFF, or a file named ``.nii`` or ``.nii.gz``, which needs the extra ``nifti``.

    Returns
    -------
    Volume
        Its `voxels` have shape (D, H, W) or (D, H, W, C).

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged, has pages of different sizes, or holds several volumes.
    """
    return files.read(as_path(path))


def write_volume(volume: Volume, path: str | os.PathLike[str]) -> None:
    """Write a volume with its spacing, whole or not at all.

    Parameters
    ----------
    volume : Volume
        The values are kept exactly. NIfTI stores bool as uint8. A `spacing` that differs from
        that of the `affine` stretches it.
    path : str or path-like
        It ends in ``.tif``, ``.tiff``, ``.nii`` or ``.nii.gz``. An existing file is replaced.

    Raises
    ------
    OSError
        If the file cannot be written. An existing one is then unchanged.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_volume(Volume(np.zeros((5, 8, 8)), spacing=(2.5, 0.7, 0.7)), f"{folder}/a.tif")
    ...     read_volume(f"{folder}/a.tif").spacing
    (2.5, 0.7, 0.7)
    """
    if not isinstance(volume, Volume):
        raise TypeError(
            f"write_volume takes a Volume and then the path, not {type(volume).__name__}: "
            "pass Volume(voxels, spacing)"
        )
    path = as_path(path)
    suffix = formats.suffix_of(path)
    if suffix not in formats.VOLUME_SUFFIXES:
        raise ValueError(f"path must end in one of {', '.join(formats.VOLUME_SUFFIXES)}: {path}")
    if fault := obstacle(path):
        raise OSError(f"cannot write {path}: {fault}")
    with replacing(path) as file:
        files.write(file, volume, suffix)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to an ``.npz`` file, whole or not at all.

    The file holds arrays and a JSON header, and no pickle. Every later release reads it.

    Parameters
    ----------
    model : any model, estimator or torch layer of this library
        An estimator keeps its parameters, and what it has learned if it is fitted.
    path : str or path-like
        The name is used as it is, and an existing file is replaced.

    Raises
    ------
    OSError
        If the file cannot be written. An existing one is then unchanged.
    TypeError
        If the model holds something that only pickle could keep, such as labels of your own class.

    Examples
    --------
    >>> import tempfile
    >>> import latticemrf as lm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(lm.GridMRF.ising((8, 8)), f"{folder}/ising.npz")
    ...     load(f"{folder}/ising.npz").shape
    (8, 8)
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first, and then the path")
    path = as_path(path)
    if fault := obstacle(path):
        raise OSError(f"cannot write {path}: {fault}")
    name, state = models.describe(model)
    with replacing(path) as file:
        archive.write(file, name, state)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    model
        Of the class that was saved, with its arrays on the CPU. A `GridMRF` or a `Chain` gives
        NumPy results, whatever kind of array it was built from.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged, is not a model file, or needs a newer release.
    """
    with as_path(path).open("rb") as file:
        try:
            return models.rebuild(*archive.read(file))
        except (ImportError, MemoryError):
            raise
        except archive.UnreadableError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except Exception as error:  # damage raises all kinds of errors in zipfile and NumPy
            raise ValueError(
                f"cannot load {path}: it is damaged, or is not a model file ({error})"
            ) from error
