"""An image that is ready to be written."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from latticemrf.io.metadata import Metadata

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class Raster:
    """Grey or RGB `pixels`, with or without alpha, or indices into an RGB or RGBA `palette`."""

    pixels: NDArray[Any]
    metadata: Metadata = field(default_factory=Metadata)
    palette: NDArray[np.uint8] | None = None

    @property
    def profile(self) -> bytes | None:
        """The colour profile, if it is one for this kind of pixel."""
        has_rgb = self.pixels.ndim == 3 and self.pixels.shape[2] > 2
        return self.metadata.profile_for(colour=has_rgb or self.palette is not None)

    def storable(self) -> "Raster":
        """Give up a palette that is too long for any format, and keep its indices as grey."""
        if self.palette is None or len(self.palette) <= 256:
            return self
        return Raster(self.pixels.astype(np.uint16), self.metadata)

    def to_pillow(self) -> "Image.Image":
        """Convert pixels of up to 8 bits."""
        from PIL import Image  # slow to import, and `--help` does not need it

        if self.palette is None:
            return Image.fromarray(self.pixels)
        image = Image.fromarray(self.pixels.astype(np.uint8))
        image.putpalette(self.palette.tobytes(), "RGBA"[: self.palette.shape[1]])
        return image
