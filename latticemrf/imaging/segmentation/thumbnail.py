"""A shrunken copy of the photo, on which the regions are found."""

from collections.abc import Iterable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.cuts import outline_weights
from latticemrf.imaging.segmentation.geodesic.solver import GeodesicGraph
from latticemrf.imaging.segmentation.mixture import fit_mixtures, monomials, spread_sample

EIGHT_CONNECTED = np.ones((3, 3), bool)
_TEXTURE_WEIGHT, _LEAST_TEXTURE = 5.0, 0.3


class Thumbnail:
    """A small image's `colours` ``(C, H, W)``, edge `weights`, geodesic `graph` and colour models.

    `counted` and `usual` are the image's masks. A left-out cell copies the nearest that counts.
    A `texture` of any size is one more channel for the colour models.
    """

    def __init__(self, image: ByteImage, backend: Backend, texture: Array | None = None) -> None:
        self.shape, everything = image.shape, np.ones(image.shape, bool)
        self.counted = everything if image.counted is None else image.counted
        self.usual = everything if image.usual is None else image.usual
        self._nearest = _nearest_in(self.counted)
        self.colours = self.fill(image.colours())
        self.weights = outline_weights(self.colours, image, connectivity=4)
        self.backend, self.graph = backend, GeodesicGraph(self.colours, backend)
        planes = [] if texture is None else [self.fill(resize_plane(texture, self.shape))]
        self._features = np.reshape([*self.colours, *planes], (-1, everything.size))
        self._terms = monomials(self._features)

    def fill(self, values: Array) -> Array:
        """Give each left-out cell of ``(..., H, W)`` the value of the nearest that counts."""
        return values if self._nearest is None else values[..., *self._nearest]

    def colour_costs(
        self, regions: Iterable[Array], n_components: int, min_variance: float, limit: float
    ) -> Array:
        """Return ``-log p(colour)`` ``(L, H, W)`` under a mixture fitted to each mask's pixels."""
        index = np.stack([spread_sample(narrowed(region, self.counted)) for region in regions])
        samples = self._features.take(index, axis=1)
        mixtures = fit_mixtures(samples, n_components, min_variance)
        return mixtures.costs(self._terms, limit).reshape(-1, *self.shape)

    def frame(self) -> Array:
        """Return the mask of the outermost pixels, and of the rim within any padding."""
        from scipy import ndimage

        frame = np.ones(self.shape, bool)
        frame[1:-1, 1:-1] = False
        if self.usual.all():
            return frame
        padding = pieces_touching(~self.usual, frame)
        return (frame | ndimage.binary_dilation(padding, EIGHT_CONNECTED)) & self.counted


def texture_of(image: ByteImage) -> Array:
    """Return the log of the local contrast in lightness, scaled like a colour."""
    from scipy import ndimage

    lightness = image.colours()[0]
    detail = ndimage.gaussian_filter(abs(lightness - ndimage.uniform_filter(lightness, 3)), 2)
    return _TEXTURE_WEIGHT * np.log(_LEAST_TEXTURE + detail)


def resize_plane(plane: Array, shape: tuple[int, int]) -> Array:
    """Resize a float32 plane, bilinearly."""
    from PIL import Image

    return np.asarray(Image.fromarray(plane).resize(shape[::-1], Image.Resampling.BILINEAR))


def narrowed(region: Array, mask: Array | None) -> Array:
    """Return the part of `region` in `mask`, or all of it if that would be empty."""
    return region if mask is None or not (region & mask).any() else region & mask


def _nearest_in(mask: Array) -> Array | None:
    from scipy import ndimage

    if mask.all():
        return None
    return ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)


def pieces_touching(region: Array, anchors: Array) -> Array:
    """Return the connected pieces of `region` that hold a pixel of `anchors`."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(region, EIGHT_CONNECTED)
    kept = np.zeros(n_pieces + 1, bool)
    kept[pieces[anchors & region]] = True
    return kept[pieces]
