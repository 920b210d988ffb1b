"""Restore a two-level image."""

import math
from typing import Any

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging import masks
from latticemrf.imaging.denoising.learned import Learned
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, method_for
from latticemrf.imaging.denoising.restoration import (
    Threshold,
    check_options,
    fit_restoration,
    volume_spacing,
)
from latticemrf.imaging.grey import channels_last, count_spatial_axes, to_grey
from latticemrf.imaging.value_range import check_data_range

# The most that is needed: the Potts model's costs, its copy of them, messages and marginals.
_BYTES_PER_PIXEL = {2: 48, 3: 56}  # by the number of spatial axes


@public
def denoise(
    noisy: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    noise: float | None = None,
    smoothness: float | None = None,
    method: str = DEFAULT_METHOD,
    channel_axis: int | None = -1,
    rng: Any = None,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Remove the noise from an image or a volume of two levels, such as text or a silhouette.

    By default each pixel p takes its likelier level, given the noisy image y. A small
    convolutional network gives the costs ``-log P(x_p | y)`` from the pixels within 40 of p. It
    has learned strokes, lines, dots and halftones, and noise that is clumped or varies over the
    page. A grey image's two levels are estimated first.

    With `noise`, `smoothness` or another `method`, the model is the Potts energy::

        E(x) = -sum_p log P(y_p | x_p) + smoothness * sum_(p,q) [x_p != x_q]

    over four neighbours. In a two-valued image, ``P(y_p != x_p) = noise``. In a grey one, a
    pixel may be flipped and then has Gaussian noise added to its level. A parameter that is not
    given is fitted to the network's result.

    A volume always gets the Potts energy, over six neighbours, with `smoothness` divided by their
    distance. `noise` is then measured by the specks in flat regions, and `smoothness` is the
    weight that best predicts hidden voxels.

    Parameters
    ----------
    noisy : array_like of shape ([D,] H, W) or ([D,] H, W, C)
        Any real dtype and any two levels or colours.
    mask : array_like of shape ([D,] H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back False.
    spacing : (float, float, float), optional
        A voxel's sides, in any unit. It makes `noisy` a volume. The default is all equal.
    data_range : float or (float, float), optional
        White, or black and white. It decides whether a blank page is bright, and no value within
        it is taken for an outlier. The default is found from the image.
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
        The axis of the channels, if there is one. None makes three axes a volume. For an image of
        more than four channels, say 2 and not -1.
    rng : int, numpy.random.Generator or None
        The seed of ``"gibbs"``, ``"anneal"`` and ``"sample"``. The rest are deterministic.
    progress : bool
        Whether to draw progress bars.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works.

    Returns
    -------
    bool array of shape ([D,] H, W)
        True where the image is bright. It is the same kind of array as `noisy`.

    Raises
    ------
    ValueError
        If `noisy` could be a volume or many channels, or seems to be a class map, which
        `denoise_labels` cleans.

    Warns
    -----
    UserWarning
        If `noisy` may be a class map, or is one but `noise` or `smoothness` was given.

    References
    ----------
    Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image
    segmentation", MICCAI 2015.

    Greig, Porteous and Seheult, "Exact maximum a posteriori estimation for binary images",
    Journal of the Royal Statistical Society B 51(2), 1989.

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
    options, generator = check_options(noise, smoothness, method), checks.generator(rng)
    progress = checks.flag(progress, "progress")
    given_range = check_data_range(data_range)
    image, origin = masks.take_image(noisy, "noisy")
    with arrays.device_of(image):
        n_axes = count_spatial_axes(image, "noisy", channel_axis, spacing=spacing, layers=[mask])
    sides = channels_last(image, "noisy", channel_axis, n_axes=n_axes).shape[:-1]
    voxel = volume_spacing(spacing, n_axes)
    chosen = choose_backend(backend, origin, 2 * math.prod(sides))
    with chosen.activate():
        n_bytes = _BYTES_PER_PIXEL[n_axes] * math.prod(sides)
        require_memory(chosen.xp, n_bytes, f"denoising {'×'.join(map(str, sides))} pixels")
        image = chosen.asarray(image)
        pixels = channels_last(image, "noisy", channel_axis, n_axes=n_axes)
        counted = masks.take_mask(mask, sides, image)
        masks.require_finite_inside(image, "noisy", counted, channel_axis)

        grey = to_grey(pixels, counted, given_range)
        fitted, shades = fit_restoration(pixels, grey, options, voxel, chosen, progress)
        if isinstance(fitted, Threshold):
            bright = fitted.restore(shades)
        elif isinstance(fitted, Learned):
            bright = fitted.restore(shades[None], chosen, progress)[0]
        else:
            mrf = fitted.model(shades)
            labels = method_for(method, n_axes).labels(mrf, generator, progress, chosen.name)
            bright = labels == 1
        return origin.give_back(masks.fill_left_out(bright, counted, False))
