"""Take `mask=` in, and keep the values of the pixels that it leaves out from mattering.

Inside the library, a mask is a bool array over the spatial axes, or None if every pixel counts.
"""

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin

FINITE_RULE = "it must be finite, or left out with {}="


def take_image(value: ArrayLike, name: str) -> tuple[Array, Origin]:
    """Do what `arrays.take_in` does, but tell the owner of a masked array about `mask=`."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries: pass {name}.data, and mask=~np.ma.getmaskarray({name}) "
            "with one value for each pixel"
        )
    return arrays.take_in(value, name)


def take_mask(
    mask: ArrayLike | None, shape: tuple[int, ...], like: Array, name: str = "mask"
) -> Array | None:
    """Return where pixels count, on the device of `like`. `shape` is that of the spatial axes."""
    if mask is None:
        return None
    given, _ = arrays.take_in(mask, name)
    require_mask_shape(given.shape, shape, name)
    with arrays.device_of(given):
        checks.require_finite(given, name)
        counted = given != 0
        require_some_pixel(bool(counted.any()), name)
        return None if bool(counted.all()) else arrays.beside(counted, like)


def require_mask_shape(found: tuple[int, ...], shape: tuple[int, ...], name: str = "mask") -> None:
    if tuple(found) != tuple(shape):
        raise ValueError(f"{name} must have one value for each pixel, shape {shape}, not {found}")


def require_some_pixel(has_pixel: bool, name: str = "mask") -> None:
    if not has_pixel:
        raise ValueError(f"{name} leaves out every pixel: it must be True where pixels count")


def require_finite_inside(
    image: Array,
    name: str,
    mask: Array | None,
    channel_axis: int | None = -1,
    mask_name: str = "mask",
) -> None:
    """Raise about the first NaN or infinity that counts.

    `image` is in the caller's layout. `channel_axis` is ignored if it has only the mask's axes.
    """
    if image.dtype.kind != "f":
        return
    bad = ~arrays.namespace(image).isfinite(image)
    if mask is not None:
        bad &= _over_channels(mask, image, channel_axis)
    checks.refuse_where(bad, image, name, FINITE_RULE.format(mask_name))


def fill_left_out(
    image: Array, mask: Array | None, value: float | None = None, channel_axis: int | None = -1
) -> Array:
    """Return `image`, in its dtype, with `value` at the left-out pixels.

    The default is a copy of the first pixel that counts, which adds no new value or colour.
    """
    if mask is None:
        return image
    xp, counted = arrays.namespace(image), _over_channels(mask, image, channel_axis)
    if value is not None:
        return xp.where(counted, image, image.dtype.type(value))
    first = np.unravel_index(int(counted.argmax()), counted.shape)
    sides = zip(map(int, first), counted.shape, strict=True)
    pixel = tuple(slice(at, at + 1) if side > 1 else slice(None) for at, side in sides)
    return xp.where(counted, image, image[pixel])


def _over_channels(mask: Array, image: Array, channel_axis: int | None) -> Array:
    """Return a view of `mask` that broadcasts against `image`."""
    if image.ndim == mask.ndim:
        return mask
    return arrays.namespace(mask).expand_dims(mask, channel_axis)
