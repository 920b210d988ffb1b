"""Cut an object out of a photo."""

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.progress import progress_bar
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.segmentation import inputs
from latticemrf.imaging.segmentation.boundary import Window, box_mask, sharpen
from latticemrf.imaging.segmentation.colours import ByteImage, to_byte_image
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.from_box import find_in_box
from latticemrf.imaging.segmentation.from_strokes import (
    grow_strokes,
    guess_background,
    keep_stroked_objects,
)
from latticemrf.imaging.segmentation.marks import Marks, resample, shape_within
from latticemrf.imaging.segmentation.thumbnail import Thumbnail
from latticemrf.imaging.value_range import check_data_range

_CONTEXT = 0.25  # the margin on each side of the box, as a share of its size
# Thumbnails of these sizes vote, since one alone can settle on the wrong colours.
_BOX_THUMBNAIL_PIXELS = (20_000, 11_000, 6_000)
_STROKE_THUMBNAIL_PIXELS = 24_000


def extract_foreground(
    photo: ArrayLike,
    *,
    box: ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    background: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    smoothness: float | None = None,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Find an object from a box around it, from strokes, or from both.

    The mask x, for colours c, lowers the energy::

        E(x) = sum_p (-log P(c_p | x_p) + prior_p(x_p))
               + smoothness * sum_(p,q) w_pq [x_p != x_q]

    over neighbouring pixels. P is a Gaussian mixture for each side, refitted between minimum
    cuts. The prior grows with the geodesic distance from a side's strokes, and w is low across
    the photo's edges. The object is found on a small copy, and its outline at full size.

    Parameters
    ----------
    photo : array_like of shape (H, W) or (H, W, C)
        Any real dtype. Three channels are taken for RGB, and four for RGBA.
    box : sequence of 4 ints, optional
        ``(top, left, bottom, right)``, with exclusive ends. Unmarked pixels outside it are
        background.
    foreground, background : array_like of shape (H, W), optional
        Masks of strokes. Pixels that are not 0 keep that label, even outside the box.
        `foreground` is needed if there is no box.
    mask : array_like of shape (H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back as False.
        Marks on them are ignored.
    data_range : float or (float, float), optional
        White, or black and white. Values beyond them are clipped. The default is found from the
        photo, without its outliers.
    smoothness : float, optional
        Multiplies the cost of the outline. At least 0, and 1 by default.
    channel_axis : int or None
        The axis of the channels, if `photo` has three axes.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the cuts run. The colour models always run on the CPU.

    Returns
    -------
    bool array of shape (H, W)
        True on the object. It is the same kind of array as `photo`.

    Raises
    ------
    ValueError
        If there is neither a box nor an object stroke, the box is empty or reaches outside the
        image, a mask has another size, or a pixel is in both masks.

    See Also
    --------
    segment : Any number of classes.

    References
    ----------
    Rother, Kolmogorov and Blake, "GrabCut: interactive foreground extraction using iterated graph
    cuts", ACM Transactions on Graphics 23(3), 2004.

    Bai and Sapiro, "A geodesic framework for fast interactive image and video segmentation and
    matting", ICCV 2007.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> photo = np.random.default_rng(0).normal(0.3, 0.03, (60, 80, 3))
    >>> photo[20:40, 30:60, 0] += 0.4
    >>> int(lm.extract_foreground(photo, box=(15, 25, 45, 65)).sum())
    600
    """
    smoothness, progress = check_smoothness(smoothness), checks.flag(progress, "progress")
    given_range = check_data_range(data_range)
    with np.errstate(over="ignore", under="ignore"):
        pixels, counted, origin = inputs.take_photo(photo, mask, channel_axis)
        cutter, shape = inputs.make_cutter(smoothness, backend, origin), pixels.shape[:2]
        window = None if box is None else inputs.take_box(box, shape)
        fore = inputs.take_strokes(foreground, "foreground", shape, counted)
        back = inputs.take_strokes(background, "background", shape, counted)
        checks.refuse_where(fore & back, fore, "foreground", "that pixel is in background too")
        regions = [fore, back]
        if window is not None:
            regions.append(fill_left_out(box_mask(window, shape, shape), counted, False))
            if not regions[-1].any():
                raise ValueError("mask leaves out every pixel in the box")
        elif not fore.any():
            raise ValueError(
                f"there is no object stroke{'' if counted is None else ' inside mask'}: "
                "mark a pixel in foreground, or give a box"
            )
        image = to_byte_image(pixels, counted, given_range, map(np.flatnonzero, regions))
        with progress_bar("extract foreground", 1, progress) as advance:
            if window is None:
                found = _from_strokes(image, fore, back, cutter)
            else:
                found = _from_box(image, window, fore, back, cutter)
            advance()
        return origin.give_back(fill_left_out(found | fore, counted, False))


def _marks(fore: Array, back: Array) -> Marks:
    marked = fore | back
    return Marks.at(marked, fore[marked], 2)


def _from_strokes(image: ByteImage, fore: Array, back: Array, cutter: Cutter) -> Array:
    marks = _marks(fore, back)
    thumbnail = Thumbnail(image.shrink(shape_within(image.shape, _STROKE_THUMBNAIL_PIXELS)))
    strokes = hints = marks.masks(thumbnail.shape)
    if not strokes[0].any():
        hints = np.stack([guess_background(thumbnail, strokes[1]), strokes[1]])
    labels = grow_strokes(thumbnail, strokes, cutter, keep_stroked_objects, hints)
    return sharpen(image, labels, marks, cutter) == 1


def _from_box(
    image: ByteImage,
    box: Window,
    fore: Array,
    back: Array,
    cutter: Cutter,
) -> Array:
    mask = np.zeros(image.shape, bool)
    crop, inner = _with_context(box)
    image, marks = image.select(lambda layer: layer[crop]), _marks(fore[crop], back[crop])
    shapes = [shape_within(image.shape, size) for size in _BOX_THUMBNAIL_PIXELS]
    largest = image.shrink(shape_within(image.shape, 16 * _BOX_THUMBNAIL_PIXELS[0]))
    votes = np.zeros(shapes[0], np.int8)
    for shape in shapes:
        inside = box_mask(inner, image.shape, shape)
        found = find_in_box(Thumbnail(largest.shrink(shape)), inside, marks.masks(shape), cutter)
        votes += resample(found, shapes[0])
    mask[crop] = sharpen(image, 2 * votes > len(shapes), marks, cutter, inner) == 1
    return mask


def _with_context(box: Window) -> tuple[Window, Window]:
    """Return the box with its surroundings, and the box's place in them."""
    outer, inner = [], []
    for side in box:
        margin = max(2, round(_CONTEXT * (side.stop - side.start)))
        start = max(side.start - margin, 0)
        outer.append(slice(start, side.stop + margin))
        inner.append(slice(side.start - start, side.stop - start))
    return (outer[0], outer[1]), (inner[0], inner[1])
