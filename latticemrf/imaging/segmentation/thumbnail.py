"""A shrunken copy of the photo, on which the regions are found."""

from collections.abc import Iterable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.cuts import outline_weights
from latticemrf.imaging.segmentation.geodesic.solver import GeodesicGraph
from latticemrf.imaging.segmentation.mixture import fit_mixtures, monomials, spread_sample
from latticemrf.imaging.segmentation.sizes import Spacing, resize

_TEXTURE_WEIGHT, _LEAST_TEXTURE = 5.0, 1.5
# A volume that is thinner than this share of its width is a slab, which objects pass through.
_SLAB_SHARE = 1 / 3
# In units of colour, and in cells.
_TOLERATED_NOISE, _WIDEST_BLUR = 2.0, 1.0
_MEDIAN_STEP = 0.954  # the median of |a - b| for two standard normal values


class Thumbnail:
    """A small image's `colours` ``(C, ...)``, edge `weights`, geodesic `graph` and colour models.

    `counted` and `usual` are the image's masks. A left-out cell copies the nearest that counts.
    A `texture` of any size is one more channel for the colour models.
    """

    def __init__(self, image: ByteImage, backend: Backend, texture: Array | None = None) -> None:
        self.shape, everything = image.shape, np.ones(image.shape, bool)
        self.counted = everything if image.counted is None else image.counted
        self.usual = everything if image.usual is None else image.usual
        self.spacing, self._nearest = image.spacing, _nearest_in(self.counted, image.spacing)
        self.colours = self.fill(image.colours())
        if len(self.shape) > 2:
            self.colours = _denoised(self.colours, self.usual, self.spacing)
        self.weights = outline_weights(self.colours, image, connectivity=2 * len(self.shape))
        self.backend, self.graph = backend, GeodesicGraph(self.colours, backend, self.spacing)
        planes = [] if texture is None else [self.fill(resize(texture, self.shape, bilinear=True))]
        self._features = np.reshape([*self.colours, *planes], (-1, everything.size))
        self._terms = monomials(self._features)

    def fill(self, values: Array) -> Array:
        """Give each left-out cell of `values` the value of the nearest that counts."""
        return values if self._nearest is None else values[..., *self._nearest]

    def colour_costs(
        self, regions: Iterable[Array], n_components: int, min_variance: float, limit: float
    ) -> Array:
        """Return ``-log p(colour)`` ``(L, ...)`` under a mixture fitted to each mask's pixels."""
        index = np.stack([spread_sample(narrowed(region, self.counted)) for region in regions])
        samples = self._features.take(index, axis=1)
        mixtures = fit_mixtures(samples, n_components, min_variance)
        return mixtures.costs(self._terms, limit).reshape(-1, *self.shape)

    def frame(self) -> Array:
        """Return the mask of the outermost pixels, and of the rim within any padding."""
        from scipy import ndimage

        frame = np.ones(self.shape, bool)
        frame[tuple(np.s_[:] if is_thin else np.s_[1:-1] for is_thin in self.thin_axes())] = False
        if self.usual.all():
            return frame
        padding = pieces_touching(~self.usual, frame)
        return (frame | ndimage.binary_dilation(padding, _touching(padding))) & self.counted

    def thin_axes(self) -> list[bool]:
        """Tell, for each axis, whether the thumbnail is a slab across it."""
        lengths = np.multiply(self.shape, self.spacing or 1)
        return list((lengths < _SLAB_SHARE * np.sort(lengths)[-2]).tolist())


def texture_of(image: ByteImage) -> Array:
    """Return the log of the local contrast in lightness, scaled like a colour."""
    from scipy import ndimage

    lightness = image.colours()[0]
    detail = blur(abs(lightness - ndimage.uniform_filter(lightness, 3)), 2, image.spacing)
    return _TEXTURE_WEIGHT * np.log(_LEAST_TEXTURE + detail)


def blur(values: Array, sigma: float, spacing: Spacing) -> Array:
    """Blur by a Gaussian, which spans fewer pixels along an axis on which they are long."""
    from scipy import ndimage

    return ndimage.gaussian_filter(values, sigma / np.maximum(spacing or 1, 1))


def _denoised(colours: Array, usual: Array, spacing: Spacing) -> Array:
    """Blur a volume as far as its noise asks, since paths through noise all cost the same.

    A scan is often far noisier than a photo, and its cells average fewer pixels.
    """
    axis = int(np.argmax(usual.shape))
    steps = abs(np.diff(colours, axis=axis + 1)[:, np.delete(usual, 0, axis)]).max(axis=0)
    # A constant background says nothing about the noise, and a clean volume has few steps at all.
    if np.count_nonzero(steps) <= 0.1 * len(steps):
        return colours
    n_averaged = (np.median(steps[steps > 0]) / _MEDIAN_STEP / _TOLERATED_NOISE) ** 2
    if n_averaged <= 1:
        return colours
    # A Gaussian of width s averages 2 sqrt(pi) s cells along each axis.
    width = min(n_averaged ** (1 / 3) / (2 * np.sqrt(np.pi)), _WIDEST_BLUR)
    return np.stack([blur(channel, width, spacing) for channel in colours])


def narrowed(region: Array, mask: Array | None) -> Array:
    """Return the part of `region` in `mask`, or all of it if that would be empty."""
    return region if mask is None or not (region & mask).any() else region & mask


def _nearest_in(mask: Array, spacing: Spacing) -> Array | None:
    from scipy import ndimage

    if mask.all():
        return None
    return ndimage.distance_transform_edt(
        ~mask, spacing, return_distances=False, return_indices=True
    )


def _touching(image: Array) -> Array:
    """Return the structure in which pixels that share a corner are neighbours."""
    return np.ones((3,) * image.ndim, bool)


def number_pieces(region: Array) -> tuple[Array, int]:
    """Number the connected pieces of `region` from 1, and count them."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(region, _touching(region))
    return pieces, n_pieces


def pieces_touching(region: Array, anchors: Array) -> Array:
    """Return the connected pieces of `region` that hold a pixel of `anchors`."""
    pieces, n_pieces = number_pieces(region)
    kept = np.zeros(n_pieces + 1, bool)
    kept[pieces[anchors & region]] = True
    return kept[pieces]
