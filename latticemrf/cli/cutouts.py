"""Make a photo transparent outside an object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli.reading import finite_pixels
from latticemrf.io.picture import Picture, rescaled, white_of


def hard_cutout(photo: Picture, mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the photo at its own bit depth, with an alpha of 0 outside the mask."""
    return _with_alpha(_colours(photo), mask, photo)


def soft_cutout(
    photo: Picture, mask: NDArray[np.bool_], settled: NDArray[np.bool_], **options: Any
) -> NDArray[Any]:
    """Return the object's own colours, with the alpha of `lm.matte`, which takes `options`.

    The `settled` pixels keep the mask's value and the photo's colour.
    """
    from scipy import ndimage  # slow to import, and `--help` does not need it

    colours, counted = _colours(photo), finite_pixels(photo)
    if counted is not None:  # the nearest colour adds no edge of its own
        nearest = ndimage.distance_transform_edt(~counted, None, False, return_indices=True)
        colours = colours[tuple(nearest)]
    image = colours if photo.alpha is None else np.dstack([colours, photo.alpha])
    alpha, foreground = lm.matte(image, mask, return_foreground=True, **options)
    alpha[settled], foreground[settled] = mask[settled], image[settled]
    if photo.alpha is not None:
        foreground = foreground[..., :-1]
    return _with_alpha(foreground, alpha if counted is None else alpha * counted, photo)


def _colours(photo: Picture) -> NDArray[Any]:
    return rescaled(photo.colours, np.uint8) if photo.colours.dtype == bool else photo.colours


def _with_alpha(colours: NDArray[Any], alpha: NDArray[Any], photo: Picture) -> NDArray[Any]:
    opacity = np.full(alpha.shape, white_of(colours.dtype), colours.dtype)
    soft = alpha < 1  # as a float, a wide integer's white would round out of range
    levels = alpha[soft] * np.float64(white_of(colours.dtype))
    opacity[soft] = levels if colours.dtype.kind == "f" else np.rint(levels)
    # A product would thin an edge that the photo's own alpha has already cut.
    return np.dstack([colours, opacity if photo.alpha is None else np.fmin(opacity, photo.alpha)])
