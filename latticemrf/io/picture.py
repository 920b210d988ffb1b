"""What an image file holds, before its transparency is flattened."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from latticemrf.io.metadata import TRANSPOSING, Metadata


@dataclass(frozen=True)
class Picture:
    """Grey or RGB `colours`, their `alpha` if any, and the `indices` into a `palette` of RGBA.

    A `lossy` file, such as a JPEG, did not keep the exact colours.
    """

    colours: NDArray[Any]
    alpha: NDArray[Any] | None = None
    indices: NDArray[Any] | None = None
    lossy: bool = False
    palette: NDArray[np.uint8] | None = None
    metadata: Metadata = field(default_factory=Metadata)

    @classmethod
    def from_channels(cls, image: NDArray[Any]) -> "Picture":
        """Split an array whose second or fourth channel, if that is its last, is alpha."""
        if image.ndim == 2 or image.shape[2] not in (2, 4):
            return cls(image)
        return cls(image[..., 0] if image.shape[2] == 2 else image[..., :3], image[..., -1])

    def upright(self, orientation: Any) -> "Picture":
        """Apply an EXIF orientation. Drop an opaque alpha, and the axis of a single channel."""
        alpha, indices = self.alpha, self.indices
        if alpha is not None and (alpha == white_of(alpha.dtype)).all():
            alpha = None
        return Picture(
            _upright(self.colours, orientation),
            None if alpha is None else _upright(alpha, orientation),
            None if indices is None else _upright(indices, orientation),
            self.lossy,
            self.palette,
            self.metadata.upright(orientation),
        )

    def on_white(self) -> NDArray[Any]:
        """Return what a viewer shows on a white page."""
        if self.alpha is None:
            return self.colours
        white = white_of(self.colours.dtype)
        alpha = self.alpha if self.colours.ndim == 2 else self.alpha[..., None]
        ink = (white - self.colours) * (alpha / np.float32(white))
        return np.asarray(white - (ink if white == 1 else np.rint(ink)), self.colours.dtype)

    def shown(self) -> NDArray[np.uint8]:
        """Return 8-bit RGB on white. Measurements are stretched from black to white."""
        image = self.on_white()
        if is_measurement(image):
            low, high = float(np.nanmin(image)), float(np.nanmax(image))
            image = (image - np.float64(low)) / (high - low or 1)
        return as_rgb(rescaled(image, np.uint8))


def is_measurement(image: NDArray[Any]) -> bool:
    """Tell whether the values have a scale of their own, rather than their dtype's range."""
    if image.dtype.kind == "f":  # resampling overshoots a little
        return bool((image < -0.5).any() or (image > 1.5).any())
    return bool(image.dtype.itemsize > 2 or image.min() < 0)


def white_of(dtype: DTypeLike) -> int:
    """Return the value of white, and of full opacity."""
    kind: Any = np.dtype(dtype)
    return 1 if kind.kind in "bf" else int(np.iinfo(kind).max)


def rescaled(image: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Convert to another dtype so that black stays black and white stays white."""
    # skimage.util.img_as_ubyte truncates 16 bits, and does not scale a dark image at all.
    if image.dtype == dtype:
        return image
    white = white_of(dtype)
    if image.dtype == bool:
        return np.asarray(image * np.asarray(white, dtype))
    scaled = image * np.float32(white / white_of(image.dtype))
    if np.dtype(dtype).kind != "f":
        scaled = np.rint(np.nan_to_num(scaled, copy=False).clip(0, white))
    return np.asarray(scaled, dtype)


def full_range(samples: NDArray[Any], bits: int) -> NDArray[Any]:
    """Stretch unsigned samples of `bits` bits so that white is their dtype's largest value."""
    if bits == 8 * samples.itemsize:
        return samples
    return np.asarray(np.rint(samples * (white_of(samples.dtype) / (2**bits - 1))), samples.dtype)


def as_rgb(image: NDArray[Any]) -> NDArray[Any]:
    """Repeat a grey image in three channels."""
    return image if image.ndim == 3 else np.dstack([image] * 3)


def _upright(image: NDArray[Any], orientation: Any) -> NDArray[Any]:
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if orientation in TRANSPOSING:
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return np.ascontiguousarray(image)
