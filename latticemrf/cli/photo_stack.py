"""Give the photos of a montage one depth, one set of channels and one colour profile."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latticemrf.io.metadata import Metadata
from latticemrf.io.picture import Picture, as_rgb, is_measurement, rescaled, white_of

_DEFAULT_GAMMA = 2.2  # of grey with no profile, as colour with none is sRGB


def shared_metadata(pictures: list[Picture]) -> Metadata:
    """Return the first resolution among the photos, and the first profile that suits them all."""
    colour = _has_colour(pictures)
    resolutions = (picture.metadata.resolution for picture in pictures)
    profiles = (_profile(picture) for picture in pictures if (picture.colours.ndim == 3) == colour)
    return Metadata(next(filter(None, resolutions), None), next(filter(None, profiles), None))


def in_one_format(
    pictures: list[Picture], sources: list[Path], profile: bytes | None
) -> list[NDArray[Any]]:
    """Give every photo `profile`, and the greatest bit depth and the most channels among them."""
    dtypes = {picture.colours.dtype for picture in pictures}
    if len(dtypes) == 1 or all(dtype.kind in "bu" for dtype in dtypes):
        dtype = np.result_type(*dtypes)
    else:
        dtype = np.dtype(np.float32)
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    has_alpha = any(picture.alpha is not None for picture in pictures)
    colour = _has_colour(pictures)
    photos = []
    for picture, source in zip(pictures, sources, strict=True):
        photo = rescaled(picture.colours, dtype)
        if (own := _profile(picture)) != profile:
            photo = _converted(photo, own, profile, colour, source)
        photo = as_rgb(photo) if colour else photo
        if has_alpha:
            opaque = np.full(photo.shape[:2], white_of(dtype), dtype)
            alpha = opaque if picture.alpha is None else rescaled(picture.alpha, dtype)
            photo = np.dstack([photo, alpha])
        photos.append(photo)
    return photos


def _has_colour(pictures: list[Picture]) -> bool:
    """Count alpha as colour, since `photomontage` takes it only as a fourth channel."""
    return any(picture.colours.ndim == 3 or picture.alpha is not None for picture in pictures)


def _profile(picture: Picture) -> bytes | None:
    return picture.metadata.profile_for(colour=picture.colours.ndim == 3)


def _converted(
    photo: NDArray[Any], old: bytes | None, new: bytes | None, colour: bool, source: Path
) -> NDArray[Any]:
    """Change the numbers so that under the `new` profile they show the same colours."""
    import imagecodecs  # Pillow's ImageCms has no 16-bit colour

    fault = f"{source} has another colour profile than the other photos, and cannot be converted"
    if is_measurement(photo):
        raise ValueError(f"{fault}: its values have a scale of their own")
    if old is None and colour:
        photo = as_rgb(photo)
    default = (
        imagecodecs.cms_profile("srgb")
        if colour
        else imagecodecs.cms_profile("gray", gamma=_DEFAULT_GAMMA)
    )
    try:
        converted = imagecodecs.cms_transform(
            rescaled(photo, np.float32),  # Little CMS approximates curves for whole numbers
            old or default,
            new or default,
            colorspace="rgb" if photo.ndim == 3 else "gray",
            outcolorspace="rgb" if colour else "gray",
        )
    except imagecodecs.CmsError as error:
        raise ValueError(f"{fault}: one of the profiles is damaged") from error
    return rescaled(converted.clip(0, 1), photo.dtype)
