"""Split a scan into ink and paper."""

from collections.abc import Iterator

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import choose_backend
from latticemrf.grid import checks
from latticemrf.grid.graph_cut import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.grid.progress import progress_bar
from latticemrf.imaging.grey import LUMA, channels_last

# Grey levels are scaled so that the paper is this bright. The costs are in those levels.
_PAPER = 200.0
_SMOOTHNESS = 200.0
_SURELY_PAPER = 500.0
_SURROUND_SIGMA = 20.0
_EDGE_SIGMA = 0.6
# Canny's thresholds, as shares of the steepest gradient.
_LOW_THRESHOLD = 0.1
_HIGH_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6)
# Grain alone gives no gradient this many times the usual one, nor do smooth shadows this much.
_ABOVE_GRAIN = 6.0
_LEAST_GRADIENT = 16.0
_BYTES_A_PIXEL = 100


def binarize(
    scan: ArrayLike,
    *,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Split a scan of dark ink on lighter paper into the two (after Howe 2013).

    Stains, shadows and ink that shows through from the back become paper. A graph cut
    minimises, over four neighbours::

        E(x) = sum_p [x_p is paper] * laplacian(I)_p + sum_(p,q) w_pq [x_p != x_q]

    The Laplacian is positive in dark strokes, whatever the lighting. w is constant, but 0 along
    Canny edges, whose threshold is the one at which the result changes least.

    Parameters
    ----------
    scan : array_like of shape (H, W) or (H, W, C)
        Grey or colour, in any real dtype. Invert a scan of light writing on a dark ground.
    channel_axis : int or None
        The axis of the channels, if `scan` has three axes. Alpha is ignored.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the cuts run. The filters run on the host.

    Returns
    -------
    bool array of shape (H, W)
        True for paper. It is the same kind of array as `scan`.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> scan = np.tile(np.linspace(90.0, 250.0, 60), (40, 1))  # paper under uneven light
    >>> scan[18:22, 5:55] *= 0.4
    >>> int((~lm.binarize(scan)).sum())
    200
    """
    progress = checks.flag(progress, "progress")
    image, origin = arrays.take_in(scan, "scan")
    with arrays.device_of(image):
        pixels = channels_last(image, "scan", channel_axis)
        height, width = pixels.shape[:2]
        backend = choose_backend(backend, origin, 2 * height * width).name
        require_memory(np, _BYTES_A_PIXEL * height * width, f"a scan of {height}×{width} pixels")
        checks.require_finite(image, "scan")
    grey = _grey_levels(arrays.to_host(pixels))
    darkest = grey == grey.min()
    if not darkest.all() and (darkest | (grey == grey.max())).all():  # it is binary already
        return origin.give_back(~darkest)

    unary, previous, best, least = _unary_costs(grey), None, None, np.inf
    with progress_bar("binarize", len(_HIGH_THRESHOLDS), progress) as advance:
        for edges in _edge_maps(grey):
            mrf = GridMRF(unary, Potts(_SMOOTHNESS), weights=_weights(grey, edges))
            paper = graph_cut(mrf, backend=backend).labels == 0
            if previous is not None and (change := np.count_nonzero(paper != previous)) < least:
                best, least = previous, change
            previous = paper
            advance()
    return origin.give_back(np.ones(grey.shape, bool) if best is None else best)


def _grey_levels(pixels: Array) -> Array:
    """Return float32 brightness with the paper at `_PAPER`, so that the dtype does not matter."""
    n_channels = pixels.shape[2]
    shares = {2: (1.0,), 3: LUMA, 4: LUMA}.get(n_channels, (1 / n_channels,) * n_channels)
    grey = sum(share * pixels[..., k].astype(np.float64) for k, share in enumerate(shares))
    grey = grey - min(np.min(grey), 0)
    paper = np.quantile(grey, 0.9) or grey.max() or 1.0
    # Rounding keeps a float scan's result equal to that of its integer twin.
    return (np.rint(np.minimum(grey / paper, 4) * _PAPER * 64) / 64).astype(np.float32)


def _unary_costs(grey: Array) -> Array:
    """Return the costs of paper and of ink. Paper comes first, so that it wins a tie."""
    from scipy import ndimage  # slow to import

    unary = np.zeros((*grey.shape, 2), np.float32)
    unary[..., 0] = ndimage.laplace(grey, mode="nearest")
    # Without these, a stain that is ringed by strokes could pass for ink.
    lift = grey - ndimage.gaussian_filter(grey, _SURROUND_SIGMA)
    bright = lift > 2 * np.sqrt(ndimage.gaussian_filter(lift * lift, _SURROUND_SIGMA))
    unary[bright, 0] = -_SURELY_PAPER
    return unary


def _edge_maps(grey: Array) -> Iterator[Array]:
    """Yield Canny's edges at each high threshold, or nothing if the page is blank."""
    from scipy import ndimage  # slow to import
    from skimage.feature import canny

    smooth = ndimage.gaussian_filter(grey, _EDGE_SIGMA, mode="nearest")
    gradient = np.hypot(*(ndimage.sobel(smooth, axis) for axis in (0, 1)))
    steepest = float(gradient.max())
    floor = max(_ABOVE_GRAIN * float(np.median(gradient)), _LEAST_GRADIENT)
    if steepest <= floor:
        return
    low = _LOW_THRESHOLD * steepest
    ridges = canny(grey, _EDGE_SIGMA, low, low, mode="nearest")
    # Hysteresis for all thresholds at once: a ridge is kept if its steepest point passes.
    groups, count = ndimage.label(ridges, np.ones((3, 3)))
    peaks = np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, groups[ridges], gradient[ridges])
    for share in _HIGH_THRESHOLDS:
        yield (peaks > share * steepest)[groups]


def _weights(grey: Array, edges: Array) -> list[Array]:
    """Let labels differ for free between an edge pixel and a brighter neighbour."""
    weights = []
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        rising, falling = grey[first] < grey[second], grey[first] > grey[second]
        weights.append(~((edges[first] & rising) | (edges[second] & falling)))
    return weights
