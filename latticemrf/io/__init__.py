"""Read image files, and save and load models."""

import os
from typing import Any

from numpy.typing import NDArray

from latticemrf.backends.files import as_path, obstacle, replacing
from latticemrf.io.saving import archive, models

__all__ = ["load", "read_image", "save"]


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
