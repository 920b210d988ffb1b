"""Split a photo or a volume into the classes that seeds mark."""

import math

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.segmentation import inputs
from latticemrf.imaging.segmentation.boundary import pyramid, sharpen
from latticemrf.imaging.segmentation.colours import to_byte_image
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.from_strokes import absorb_doubtful_islands, grow_strokes
from latticemrf.imaging.segmentation.marks import Marks
from latticemrf.imaging.segmentation.sizes import thumbnail_shape
from latticemrf.imaging.segmentation.thumbnail import Thumbnail
from latticemrf.imaging.value_range import check_data_range

_THUMBNAIL_PIXELS = 24_000
# Costs, distances and an expansion's flows, for each class at each pixel of the thumbnail.
_BYTES_PER_VALUE = 64


@public
def segment(
    photo: ArrayLike,
    seeds: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    smoothness: float | None = None,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Give every pixel one of the classes that the seeds mark.

    The labels x, for colours c, lower the energy::

        E(x) = sum_p (-log P(c_p | x_p) + prior_p(x_p))
               + smoothness * sum_(p,q) w_pq [x_p != x_q]

    over neighbouring pixels. P is a Gaussian mixture for each class, refitted between graph cuts.
    The prior grows with the geodesic distance from a class's seeds, and w is low across the
    photo's edges. The regions are found on a small copy, and their outlines at full size.

    Parameters
    ----------
    photo : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        An image or a volume, in any real dtype. Three channels are taken for RGB, and four for
        RGBA.
    seeds : array_like of shape (H, W) or (D, H, W)
        0 for an unmarked pixel, and a positive whole number for each class. Marked pixels
        keep their value. In a volume, seeds on a slice or two are enough.
    mask : array_like of shape (H, W) or (D, H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back as 0.
        Marks on them are ignored.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. The default is all equal.
    data_range : float or (float, float), optional
        White, or black and white. Values beyond them are clipped. The default is found from the
        photo, without its outliers.
    smoothness : float, optional
        Multiplies the cost of the outlines. At least 0, and 1 by default.
    channel_axis : int or None
        The axis of the channels, or None for a grey volume. Seeds of three axes say so too.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the job runs. On a GPU, only the small copy goes to the host.

    Returns
    -------
    array of shape (H, W) or (D, H, W)
        The seeds' own values, in their dtype. It is the same kind of array as `photo`.

    Raises
    ------
    ValueError
        If `seeds` has another size, marks no pixel, or holds a negative or fractional value.

    See Also
    --------
    extract_foreground : One object, from a box or strokes.
    segment_classes : Classes with no seeds.

    References
    ----------
    Bai and Sapiro, "A geodesic framework for fast interactive image and video segmentation and
    matting", ICCV 2007.

    Rother, Kolmogorov and Blake, "GrabCut: interactive foreground extraction using iterated graph
    cuts", ACM Transactions on Graphics 23(3), 2004.

    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 23(11), 2001.

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.segment([[10, 12, 120, 123, 250, 247]], [[3, 0, 0, 7, 0, 9]])
    array([[3, 3, 7, 7, 9, 9]])
    """
    smoothness, progress = check_smoothness(smoothness), checks.flag(progress, "progress")
    given_range = check_data_range(data_range)
    pixels, frame, origin = inputs.take_photo(photo, mask, spacing, channel_axis, backend, [seeds])
    with frame.backend.activate():
        cutter, counted = Cutter(smoothness, frame.backend), frame.counted
        values, marks = _take_seeds(seeds, frame)
        if len(values) == 1:
            everywhere = np.broadcast_to(values, marks.shape).copy()
            return origin.give_back(fill_left_out(everywhere, counted, 0))
        shape = thumbnail_shape(frame.shape, frame.spacing, _THUMBNAIL_PIXELS)
        n_bytes = _BYTES_PER_VALUE * len(values) * math.prod(shape)
        require_memory(np, n_bytes, f"segmenting into the {len(values):,} classes of seeds")
        image = to_byte_image(pixels, counted, frame.spacing, given_range, marks.places())
        with progress_bar("segment", 2, progress) as advance:
            small = cutter.on_host
            thumbnail = Thumbnail(image.shrink(shape).on_host(), small.backend)
            labels = grow_strokes(thumbnail, marks.masks(shape), small, absorb_doubtful_islands)
            advance()
            labels = sharpen(pyramid(image, shape), labels, marks, cutter)
            advance()
        return origin.give_back(fill_left_out(values[labels], counted, 0))


def _take_seeds(value: ArrayLike, frame: inputs.Frame) -> tuple[ArrayLike, Marks]:
    """Return the classes' values in rising order, and marks that index them."""
    seeds = inputs.take_layer(value, "seeds", frame)
    bad = seeds < 0
    if seeds.dtype.kind == "f":
        bad |= seeds != np.floor(seeds)
    checks.refuse_where(bad, seeds, "seeds", "a seed is a positive whole number, or 0 if unmarked")
    marked = seeds != 0
    given = seeds[marked].astype(seeds.dtype.newbyteorder("="))
    if not given.size:
        raise ValueError(
            f"seeds marks no pixel{frame.inside}: give each class a stroke of its own number"
        )
    values = np.unique(given)
    return values, Marks.at(marked, np.searchsorted(values, given), len(values))
