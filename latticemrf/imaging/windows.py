"""Windows of an image or a volume, as a slice along each axis."""

import numpy as np

from latticemrf.backends.arrays import Array, to_host

Window = tuple[slice, ...]


def widened(window: Window, margin: int) -> Window:
    return tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in window)


def within(window: Window, frame: Window) -> Window:
    """Return where `window` lies in an array that holds `frame`."""
    spans = zip(window, frame, strict=True)
    return tuple(
        slice(max(part.start - whole.start, 0), part.stop - whole.start) for part, whole in spans
    )


def bounds(mask: Array, margin: int = 0) -> Window:
    """Return the window around a mask that is not empty, as far as it lies in the image."""
    rims = [ordered.argmax() for along in profiles(mask) for ordered in (along, along[::-1])]
    before, after = np.maximum(to_host(np.stack(rims)) - margin, 0).reshape(-1, 2).T.tolist()
    spans = zip(before, after, mask.shape, strict=True)
    return tuple(slice(start, side - rim) for start, rim, side in spans)


def profiles(mask: Array) -> list[Array]:
    """Return, for each axis, the places along it that the mask reaches."""
    axes = range(mask.ndim)
    others = (tuple(other for other in axes if other != axis) for axis in axes)
    return [mask.any(axis=each) for each in others]
