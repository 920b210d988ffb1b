"""Cut an object out of a photo or a volume."""

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.segmentation import inputs
from latticemrf.imaging.segmentation.colours import to_byte_image
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.selection import Selection
from latticemrf.imaging.segmentation.sizes import box_mask
from latticemrf.imaging.value_range import check_data_range


@public
def extract_foreground(
    photo: ArrayLike,
    *,
    box: ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    background: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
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

    over neighbouring pixels. P is a Gaussian mixture for each side, refitted between minimum cuts.
    The prior grows with the geodesic distance from a side's strokes or from outside the box, and w
    is low across the photo's edges. The object is found on small copies, and its outline at full
    size. With a box, strokes correct the box's result as in `Cutout`, so those that agree with it
    change nothing.

    Parameters
    ----------
    photo : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        An image or a volume, in any real dtype. Three channels are taken for RGB, and four for
        RGBA.
    box : sequence of 4 or 6 ints, optional
        ``(top, left, bottom, right)``, or ``(front, top, left, back, bottom, right)`` in a volume,
        with exclusive ends. Unmarked pixels outside it are background.
    foreground, background : array_like of shape (H, W) or (D, H, W), optional
        Masks of strokes. Pixels that are not 0 keep that label, even outside the box.
        `foreground` is needed if there is no box.
    mask : array_like of shape (H, W) or (D, H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back as False.
        Marks on them are ignored.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. The default is all equal.
    data_range : float or (float, float), optional
        White, or black and white. Values beyond them are clipped. The default is found from the
        photo, without its outliers.
    smoothness : float, optional
        Multiplies the cost of the outline. At least 0, and 1 by default.
    channel_axis : int or None
        The axis of the channels, or None for a grey volume. A box of six numbers or strokes of
        three axes say so too.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the job runs. On a GPU, only the small copies go to the host.

    Returns
    -------
    bool array of shape (H, W) or (D, H, W)
        True on the object. It is the same kind of array as `photo`.

    Raises
    ------
    ValueError
        If there is neither a box nor an object stroke, the box is empty or reaches outside the
        image, a mask has another size, or a pixel is in both masks.

    See Also
    --------
    Cutout : The same, ready for corrections.
    matte : Soft edges for the mask.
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
    progress = checks.flag(progress, "progress")
    pixels, frame, origin = inputs.take_photo(
        photo, mask, spacing, channel_axis, backend, [foreground, background], box
    )
    with frame.backend.activate():
        cutter = Cutter(check_smoothness(smoothness), frame.backend)
        hints = inputs.take_hints(frame, box, foreground, background)
        with progress_bar("extract foreground", 1, progress) as advance:
            selection = select_object(pixels, frame, cutter, hints, data_range)
            advance()
        return origin.give_back(selection.mask)


def select_object(
    pixels: Array,
    frame: inputs.Frame,
    cutter: Cutter,
    hints: inputs.Hints,
    data_range: ArrayLike | None,
) -> Selection:
    """Start from the mask, or else the box, or else the strokes. Strokes then correct it."""
    regions, shape, counted = list(hints.strokes), frame.shape, frame.counted
    if hints.mask is not None:
        regions += [np.flatnonzero(hints.mask)]
    elif hints.box is not None:
        inside = box_mask(hints.box, shape, shape, frame.backend.xp)
        regions += [np.flatnonzero(fill_left_out(inside, counted, False))]
    image = to_byte_image(pixels, counted, frame.spacing, check_data_range(data_range), regions)
    selection = Selection(image, hints.box, cutter)
    if hints.mask is not None:
        selection.start_from_mask(hints.mask)
    elif hints.box is not None:
        selection.start_from_box()
    else:
        selection.start_from_strokes(hints.strokes)
    selection.correct(hints.strokes, [])
    return selection
