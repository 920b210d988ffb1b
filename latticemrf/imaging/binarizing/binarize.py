"""Split a scan into ink and paper."""

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.pieces import pieces
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging import masks
from latticemrf.imaging.grey import LUMA, MAX_COLOUR_CHANNELS, channels_last
from latticemrf.imaging.value_range import DataRange, check_data_range, find_range

_BYTES_PER_PIXEL = 90


@public
def binarize(
    scan: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Split a scan into ink and paper.

    Stains, shadows, highlights and ink that shows through from the back become paper. Writing is
    ink, whether it is darker or lighter than the page. A graph cut minimises, over four
    neighbours::

        E(x) = -sum_p log P(x_p | scan) + sum_(p,q) w_pq [x_p != x_q]

    P comes from a small convolutional network. w is constant, but 0 along Canny edges.

    Parameters
    ----------
    scan : array_like of shape (H, W) or (H, W, C)
        Grey or colour, in any real dtype.
    mask : array_like of shape (H, W), optional
        True where pixels count. The others may hold anything, NaN included, and become paper.
    data_range : float or (float, float), optional
        White, or black and white. By default they are found from the values.
    channel_axis : int or None
        The axis of the channels, if `scan` has three axes. The last of two or four is alpha,
        and what is transparent is paper. More than four need `channel_axis=2` or a `mask`.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the whole job runs. The default is the fastest that works.

    Returns
    -------
    bool array of shape (H, W)
        True for paper. It is the same kind of array as `scan`.

    References
    ----------
    Howe, "Document binarization with automatic parameter tuning", International Journal on
    Document Analysis and Recognition 16(3), 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> scan = np.tile(np.linspace(90.0, 250.0, 60), (40, 1))  # paper under uneven light
    >>> scan[18:22, 5:55] *= 0.4
    >>> int((~lm.binarize(scan)).sum())
    200
    """
    from latticemrf.imaging.binarizing.solver import find_paper  # slow to import

    progress, data_range = checks.flag(progress, "progress"), check_data_range(data_range)
    image, origin = masks.take_image(scan, "scan")
    height, width, n_channels = channels_last(image, "scan", channel_axis).shape
    if n_channels > MAX_COLOUR_CHANNELS and channel_axis == -1 and mask is None:
        raise ValueError(
            f"scan has shape {image.shape}, so it may be a stack of pages: binarize them one at a "
            f"time, or pass channel_axis=2 if it does have {n_channels:,} channels"
        )
    chosen = choose_backend(backend, origin, 16 * height * width)
    with chosen.activate():
        size = f"a scan of {height}×{width} pixels"
        require_memory(chosen.xp, _BYTES_PER_PIXEL * height * width, size)
        image = chosen.asarray(image)
        mask = masks.take_mask(mask, (height, width), image)
        masks.require_finite_inside(image, "scan", mask, channel_axis)
        pixels = masks.fill_left_out(channels_last(image, "scan", channel_axis), mask)
        grey, mask = _brightness(pixels, mask, data_range)

        darkest, brightest = grey.min(), grey.max()
        is_binary = darkest < 0.75 * brightest and ((grey == darkest) | (grey == brightest)).all()
        if is_binary or darkest == brightest:
            return origin.give_back(masks.fill_left_out(grey == brightest, mask, True))
        return origin.give_back(find_paper(grey, mask, chosen, progress))


def _brightness(
    pixels: Array, mask: Array | None, data_range: DataRange | None
) -> tuple[Array, Array | None]:
    """Return float32 brightness from black at 0 to white at 1, and the pixels that hold data."""
    n_colours = {2: 1, 4: 3}.get(pixels.shape[2], pixels.shape[2])
    colours, alpha = pixels[..., :n_colours], pixels[..., n_colours:]
    found = find_range(colours, mask, data_range)
    black, white = found.black, found.white
    if not found.is_clear:
        black, white = min(found.low, 0), found.high
    if found.has_outliers:
        # Dark outliers that are no darker than black are ink on a clean page.
        has_data = ~(found.outliers(colours) & ((colours < black) | (colours > white)).any(axis=2))
        mask = has_data if mask is None else mask & has_data
        colours = masks.fill_left_out(colours, mask)

    half_span = (white / 2 - black / 2) or 1.0
    grey = arrays.namespace(colours).zeros(colours.shape[:2], np.float32)
    for rows in pieces(grey, grey.shape[:1], grey.shape[1]):
        for channel, share in enumerate(LUMA if n_colours == 3 else [1 / n_colours] * n_colours):
            values = np.multiply(colours[rows][..., channel], 0.5, dtype=np.float64)
            grey[rows] += np.clip((values - black / 2) / half_span, 0, 2) * share
    if alpha.size and alpha.min() < (opaque := float(alpha.max())) > 0:
        grey = 1 - (1 - grey) * (alpha[..., 0].clip(0) / opaque).astype(np.float32)
    # Rounding gives a float scan the same result as the same scan in integers.
    return np.rint(grey * 65535) / 65535, mask
