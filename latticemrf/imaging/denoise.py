"""Restore a two-level image."""

from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging.grey import channels_last, to_grey
from latticemrf.imaging.methods import find_method
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.restoration import Threshold, fit_restoration
from latticemrf.imaging.tiles import representative_tiles

# The costs, the model's copy of them, the messages and the marginals.
_BYTES_A_PIXEL = 48


def denoise(
    noisy: ArrayLike,
    *,
    noise: float | None = None,
    smoothness: float | None = None,
    method: str = "sum_product",
    channel_axis: int | None = -1,
    rng: Any = None,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Remove the noise from an image of two levels, such as text or a silhouette.

    The clean image x, given the noisy one y, has the energy::

        E(x) = -sum_p log P(y_p | x_p) + smoothness * sum_(p,q) [x_p != x_q]

    over four neighbours. In a two-valued image, ``P(y_p != x_p) = noise``. In a grey one, a
    pixel may be flipped and then has Gaussian noise added to its level. The levels, the
    noise and the smoothness are estimated from the image.

    Parameters
    ----------
    noisy : array_like of shape (H, W) or (H, W, C)
        Any real dtype and any two levels or colours.
    noise : float, optional
        The probability, from 0 to below 0.5, that a pixel is nearer to the wrong level. The
        estimate may differ between the levels, as with dark specks alone.
    smoothness : float, optional
        The Potts weight, at least 0. Estimates run from 0.7, for fine detail, to 5.5.
    method : str
        The solver: ``"sum_product"``, ``"mean_field"`` or ``"gibbs"`` for each pixel's
        likeliest level, which makes the fewest errors; ``"graph_cut"`` or ``"minimize"`` for
        the image of least energy; ``"tree_reweighted"``, ``"max_product"``, ``"anneal"`` or
        ``"icm"`` for one of low energy; ``"sample"`` for one draw.
    channel_axis : int or None
        The axis of the channels, if `noisy` has three axes.
    rng : int, numpy.random.Generator or None
        The seed of ``"gibbs"``, ``"anneal"`` and ``"sample"``. The rest are deterministic.
    progress : bool
        Whether to draw progress bars.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works.

    Returns
    -------
    bool array of shape (H, W)
        True where the image is bright. It is the same kind of array as `noisy`.

    Warns
    -----
    UserWarning
        If no noise below 0.4 explains the image, as with stripes or dither. The image is
        then only thresholded.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> clean = np.zeros((64, 64), bool)
    >>> clean[:, 32:] = True
    >>> noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < 0.1)
    >>> int((noisy != clean).sum()), bool((lm.denoise(noisy) != clean).sum() < 10)
    (424, True)
    """
    noise, smoothness = check_parameters(noise, smoothness)
    solver, generator = find_method(method), checks.generator(rng)
    progress = checks.flag(progress, "progress")
    image, origin = arrays.take_in(noisy, "noisy")
    xp = arrays.namespace(image)
    with arrays.device_of(image), np.errstate(over="ignore", under="ignore"):
        pixels = channels_last(image, "noisy", channel_axis)
        height, width = pixels.shape[:2]
        backend = choose_backend(backend, origin, 2 * height * width).name
        require_memory(xp, _BYTES_A_PIXEL * height * width, f"denoising {height}×{width} pixels")
        checks.require_finite(image, "noisy")

        grey = to_grey(pixels)
        tiles = representative_tiles(grey.shades)
        fitted = fit_restoration(grey, tiles, noise, smoothness, progress, backend)
        if isinstance(fitted, Threshold):
            return origin.give_back(grey.shades > fitted.shade)
        labels = solver.labels(fitted.model(grey.shades), generator, progress, backend)
        return origin.give_back(labels == 1)


def check_parameters(
    noise: float | None, smoothness: float | None
) -> tuple[float | None, float | None]:
    """Check whichever of the two were given."""
    if noise is not None:
        noise = checks.real_number(noise, "noise")
        if not 0 <= noise < 0.5:
            raise ValueError(f"noise must be at least 0 and below 0.5, not {noise}")
    if smoothness is not None:
        smoothness = check_smoothness(smoothness)
    return noise, smoothness
