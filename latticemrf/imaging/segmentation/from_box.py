"""Find the object in a box, on thumbnails (after Rother, Kolmogorov and Blake 2004).

Refitting the colour models to their own result can run away, with either side taking over the
other's colours. So each thumbnail is solved twice, once freely and once held by a prior from what
lies outside the box. The two go wrong in different places, and all results vote.
"""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.cuts import Cutter, RepeatedCut
from latticemrf.imaging.segmentation.sizes import box_mask, resize
from latticemrf.imaging.segmentation.thumbnail import (
    Thumbnail,
    blur,
    narrowed,
    number_pieces,
    texture_of,
)
from latticemrf.imaging.windows import Window, bounds, profiles

_THUMBNAIL_PIXELS = (20_000, 12_000, 7_000)
_N_COMPONENTS = 5
_MIN_VARIANCE = 0.8
_COST_LIMIT = 9.0
_ROUNDS = 3
_POTTS_FACTOR = 1.1
_CONVERGED_SHARE = 0.004  # stop once a round changes no more than this share of the object
# With no prior, the first guess is the share of the box that is farthest from the background.
_FIRST_SHARE = 0.3
# The object's mixture also learns the background inside the box, so the costs favour background.
_BACKGROUND_BIAS = 0.8
# These favour the object in turn, until it comes near every side of the box.
_OBJECT_BONUSES = (0.0, 0.7, 1.6)
_SIDE_SHARE = 0.2  # of the box's size: how near to a side counts as reaching it
# Of the largest piece's area. A head above a dark collar is a piece of its own, and a small one.
_LEAST_PIECE = 0.04
# The prior's log odds for each unit of: log depth, the evidence against the colours that lie just
# outside the box, and the probability that a colour is the box's and not the outside's.
_DEPTH_WEIGHT, _RIM_WEIGHT, _NOVELTY_WEIGHT = 0.9, 0.3, 1.8
_RIM_WIDTH = 3
# With less of the thumbnail than this outside the box, the photo's frame stands for the background.
# The object is then taken to be one piece, which is small and near the centre.
_LEAST_OUTSIDE = 0.03
_CENTRE_WEIGHT, _CENTRAL_SHARE, _CENTRAL_ROUNDS = 1.6, 0.12, 5


def overview_of(image: ByteImage) -> ByteImage:
    """Return the copy on the host from which `find_in_box` makes its thumbnails."""
    return image.shrink(image.shape_within(4 * _THUMBNAIL_PIXELS[0])).on_host()


def find_in_box(image: ByteImage, detailed: ByteImage, box: Window, cutter: Cutter) -> Array:
    """Return the object's mask, at the size of the largest thumbnail of `image`.

    `detailed` is its overview.
    """
    shapes = [image.shape_within(size) for size in _THUMBNAIL_PIXELS]
    texture, votes = texture_of(detailed), []
    for shape in dict.fromkeys(shapes):
        thumbnail = Thumbnail(detailed.shrink(shape), cutter.backend, texture)
        search = _Search(thumbnail, box_mask(box, image.shape, shape), cutter)
        votes += [
            resize(mask.astype(np.float32), shapes[0], bilinear=True) for mask in search.masks()
        ]
    shares = np.mean(votes, axis=0)
    return shares > min(0.5, 0.99 * shares.max())


class _Search:
    """The search for the object on one thumbnail."""

    def __init__(self, thumbnail: Thumbnail, inside: Array, cutter: Cutter) -> None:
        self.thumbnail, self.inside = thumbnail, inside
        self.has_outside = (~inside & thumbnail.usual).mean() >= _LEAST_OUTSIDE
        self.background = ~inside & thumbnail.counted
        if not self.has_outside:
            self.background |= thumbnail.frame()
        self.free = narrowed(inside, thumbnail.counted)
        self.depth = thumbnail.graph.distance_from(self.background)
        self.window = bounds(inside, margin=1)
        weights = _weights_within(thumbnail.weights, self.window)
        self.cut = RepeatedCut(cutter, weights, _POTTS_FACTOR)

    def masks(self) -> list[Array]:
        prior = self._outside_prior() - _BACKGROUND_BIAS
        power = (
            self.thumbnail.thin_axes().count(False) / 2
        )  # turns a share of area into one of volume
        if not self.has_outside:
            sides = zip(prior.shape, self.thumbnail.thin_axes(), strict=True)
            places = np.ix_(*(np.linspace(-1, 1, side) * (not is_thin) for side, is_thin in sides))
            prior -= _CENTRE_WEIGHT * (sum(place * place for place in places) - 0.1)
            central = self._highest(prior, _CENTRAL_SHARE**power)
            return [self._refit(central, ~central, prior, _CENTRAL_ROUNDS)]
        likeliest = self._highest(prior, np.clip((prior[self.free] > 0).mean(), 0.1, 0.9))
        deepest = self._highest(self.depth, _FIRST_SHARE**power)
        return [
            self._refit(likeliest, ~likeliest, prior, _ROUNDS),
            self._refit(deepest, self.background, -_BACKGROUND_BIAS, _ROUNDS + 1),
        ]

    def _outside_prior(self) -> Array:
        from scipy import ndimage, special

        rim = ndimage.maximum_filter(self.inside, 2 * _RIM_WIDTH + 1)
        regions = self.free, self.background, narrowed(self.background, rim)
        within, outside, on_rim = self._colour_costs(*regions)
        novelty = blur(special.expit(outside - within), 1, self.thumbnail.spacing)
        depth = self.depth / max(float(np.quantile(self.depth[self.free], 0.9)), 1e-3)
        return (
            _DEPTH_WEIGHT * np.log(0.1 + depth)
            + _RIM_WEIGHT * np.clip(on_rim - within, -3, 3)
            + _NOVELTY_WEIGHT * (novelty - 0.5)
        )

    def _highest(self, values: Array, share: float) -> Array:
        return self.free & (values >= np.quantile(values[self.free], 1 - share))

    def _colour_costs(self, *regions: Array) -> Array:
        return self.thumbnail.colour_costs(regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT)

    def _refit(self, mask: Array, rest: Array, prior: Array | float, n_rounds: int) -> Array:
        """Fit the colour models to `mask` and to the `rest`, and cut again, a few times."""
        for _ in range(n_rounds):
            back, fore = self._colour_costs(self.background | rest, mask)
            gains, found = np.where(self.inside, back - fore + prior, -np.inf), np.zeros_like(mask)
            for bonus in _OBJECT_BONUSES:
                found[self.window] = self.cut.solve(gains[self.window] + bonus)
                found = self._main_pieces(self.thumbnail.fill(found) & self.inside, gains)
                if self._fills_box(found):
                    break
            if not found.any():
                break  # nothing stands out, so the last guess is the best there is
            change, mask, rest = np.count_nonzero(found != mask), found, ~found
            if change <= _CONVERGED_SHARE * np.count_nonzero(mask):
                break
        return mask

    def _main_pieces(self, mask: Array, gains: Array) -> Array:
        pieces, n_pieces = number_pieces(mask)
        if n_pieces < 2:
            return mask
        if not self.has_outside:
            return pieces == 1 + np.bincount(pieces[mask], gains[mask])[1:].argmax()
        sizes = np.bincount(pieces[mask])
        return (sizes >= _LEAST_PIECE * sizes.max())[pieces]

    def _fills_box(self, mask: Array) -> bool:
        """Tell whether the mask comes near all sides, as in a box that a person drew."""
        if not self.has_outside:
            return bool(mask.any())
        for profile in profiles(mask[bounds(self.inside)]):
            reach = max(1, round(_SIDE_SHARE * len(profile)))
            if not (profile[:reach].any() and profile[-reach:].any()):
                return False
        return True


def _weights_within(weights: list[Array], window: Window) -> list[Array]:
    """Crop the weights of the edges along each axis. The first are along the last."""
    return [
        each[*window[:axis], window[axis].start : window[axis].stop - 1, *window[axis + 1 :]]
        for each, axis in zip(weights, reversed(range(len(window))), strict=True)
    ]
