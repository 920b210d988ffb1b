"""Check the photo, the mask and the trimap, and bring them to where the work is done."""

import os

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.imaging.grey import channels_last

_BYTES_PER_PIXEL = 24  # alpha twice, a plane of numbers and a few masks
_FEW_LABELS = 63  # larger values are shades
_KNOWN = 0.1  # the share of white within which a trimap's pixel is black or white


def take_photo(
    photo: ArrayLike, channel_axis: int | None, backend: str | None
) -> tuple[Array, Origin, Backend]:
    """Return the photo on its backend and in the caller's layout, and where it came from."""
    image, origin = arrays.take_in(photo, "photo")
    height, width, n_channels = channels_last(image, "photo", channel_axis).shape
    if n_channels > 4:
        raise ValueError(
            f"photo must be grey or RGB, with or without alpha, but has {n_channels:,} channels: "
            "check channel_axis, or choose three of them"
        )
    chosen = Backend("numpy")  # the CPU's backends are alike here, and choosing would load Numba
    is_asked_for = backend is not None or os.environ.get("LATTICEMRF_BACKEND") == "cuda"
    if is_asked_for or origin.gpu is not None:
        chosen = choose_backend(backend, origin, 0)
    with chosen.activate():
        size = f"matting {height}×{width} pixels"
        require_memory(chosen.xp, _BYTES_PER_PIXEL * height * width, size)
        image = chosen.asarray(image)
        checks.require_finite(image, "photo")
    return image, origin, chosen


def take_object(mask: ArrayLike, pixels: Array) -> Array:
    """Return where a mask, a label image or a map of probabilities shows the object."""
    plane = _take_plane(mask, "mask", pixels)
    xp = arrays.namespace(plane)
    if plane.dtype == bool:
        return xp.ascontiguousarray(plane)
    top = float(plane.max())
    if top in (1, 255):
        greys = plane[(plane > 0) & (plane < top)]
        if greys.size and greys.min() == greys.max() and abs(greys[0] / top - 0.5) < 0.01:
            raise ValueError(
                f"mask holds 0, {greys[0]:g} and {top:g}, as a trimap does: pass it as trimap="
            )
    return xp.ascontiguousarray(plane >= (top / 2 if top > _FEW_LABELS else 0.5))


def take_trimap(trimap: ArrayLike, pixels: Array) -> tuple[Array, Array]:
    """Return the pixels that are surely the object's, and those that are unknown."""
    plane = _take_plane(trimap, "trimap", pixels)
    top = float(plane.max())
    white = next((white for white in (1, 255, 65535) if top <= (1 + _KNOWN) * white), top)
    fore, back = plane >= (1 - _KNOWN) * white, plane <= _KNOWN * white
    unknown = ~(fore | back)
    if (unknown.any() or top > 1) and not (fore.all() or (fore.any() and back.any())):
        raise ValueError(
            f"trimap runs from {float(plane.min()):g} to {top:g}, so it marks no sure "
            f"{'background' if fore.any() else 'object'}: use 0 for the background, 0.5 or 128 "
            "for unknown pixels, and 1 or 255 for the object"
        )
    return fore, unknown


def _take_plane(value: ArrayLike, name: str, pixels: Array) -> Array:
    plane, shape = arrays.beside(arrays.take_in(value, name)[0], pixels), pixels.shape[:2]
    if plane.shape != shape:
        raise ValueError(f"{name} must have the photo's size, shape {shape}, not {plane.shape}")
    checks.require_finite(plane, name)
    checks.refuse_where(plane < 0, plane, name, "it must be at least 0, which is the background")
    return plane
