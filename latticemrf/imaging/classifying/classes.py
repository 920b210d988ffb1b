"""Split an image or a volume into classes, with no seeds."""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.memory import require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.call import check_stopping
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.imaging import masks
from latticemrf.imaging.classifying.features import to_features
from latticemrf.imaging.classifying.gaussians import fit_means
from latticemrf.imaging.classifying.hidden_mrf import HiddenMRF
from latticemrf.imaging.grey import LUMA, channels_last, count_spatial_axes
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.value_range import DataRange, check_data_range
from latticemrf.imaging.windows import Window, bounds

_MAX_CLASSES = 255
_BYTES_PER_PIXEL, _BYTES_PER_CLASS, _BYTES_PER_CHANNEL = 64, 32, 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Classification:
    """The classes that `segment_classes` found, from dark to bright.

    Attributes
    ----------
    labels : int32 array of shape (H, W) or (D, H, W)
        Each pixel's most probable class, from 1. Left-out pixels are 0.
    probabilities : float32 array of shape (..., n_classes)
        Entry k belongs to label k + 1. All are 0 at a left-out pixel.
    means : float64 array of shape (n_classes,) or (n_classes, C)
        In the image's own units, where the bias field is 1.
    bias_field : float32 array of the shape of `labels`, or None
        The gain, whose mean is 1. It is 1 at a left-out pixel.
    potts_weight : float
        The cost of a boundary between two nearest neighbours, `smoothness` included.
    n_iter : int
        The rounds of EM that were run.
    converged : bool
        Whether the last round changed the classes by no more than `tol`.
    """

    labels: ArrayLike
    probabilities: ArrayLike
    means: ArrayLike
    bias_field: ArrayLike | None
    potts_weight: float
    n_iter: int
    converged: bool


@public
def segment_classes(
    image: ArrayLike,
    n_classes: int,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    bias_field: bool = False,
    smoothness: float | None = None,
    max_iter: int = 50,
    tol: float = 0.005,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> Classification:
    """Find classes of similar values that form regions, such as a brain's tissues.

    The labels x of values y follow a hidden Markov random field with the energy::

        E(x) = sum_p -log N(y_p; b_p mean(x_p), covariance(x_p))
               + beta * sum_(p,q) [x_p != x_q] / length_pq

    over 8 neighbours in an image and 6 in a volume. Mean-field EM fits the means, the covariances,
    beta and the gain b, starting from k-means. Classes share a covariance unless theirs clearly
    differ.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        An image or a volume, in any real dtype. Hot pixels and padding feed no estimate.
    n_classes : int
        From 2 to 255.
    mask : array_like of shape (H, W) or (D, H, W), optional
        Not 0 where pixels count. The others may hold anything, and get the label 0.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. The default is all equal.
    data_range : float or (float, float), optional
        White, or black and white. Values beyond them are clipped.
    bias_field : bool
        Whether to fit b, a cubic polynomial of the position, for an MRI coil's bias or uneven
        light. It multiplies the height above black, which is 0 by default, in every channel.
    smoothness : float, optional
        Multiplies beta once the model has been fitted. At least 0, and 1 by default.
    max_iter : int
        The most rounds of EM to run. At least 1.
    tol : float
        Stop when a round moves no more than this share of any class.
    channel_axis : int or None
        The axis of the channels, or None for a grey volume. A `mask` or a `spacing` of three axes
        says so too.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works.

    Returns
    -------
    Classification
        Its arrays are of the same kind as `image`.

    Raises
    ------
    ValueError
        If the image has fewer distinct values than `n_classes`, or a bias field is asked for and
        much of it lies below 0 with no `data_range`.

    See Also
    --------
    segment : Classes from seeds.

    References
    ----------
    Zhang, Brady and Smith, "Segmentation of brain MR images through a hidden Markov random field
    model and the expectation-maximization algorithm", IEEE Transactions on Medical Imaging 20(1),
    2001.

    Celeux, Forbes and Peyrard, "EM procedures using mean field-like approximations for Markov
    model-based image segmentation", Pattern Recognition 36(1), 2003.

    Van Leemput, Maes, Vandermeulen and Suetens, "Automated model-based bias field correction of MR
    images of the brain", IEEE Transactions on Medical Imaging 18(10), 1999.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> stripes = np.repeat([50, 10, 90], 20) + np.random.default_rng(0).normal(0, 9, (60, 60))
    >>> found = lm.segment_classes(stripes, 3)
    >>> found.labels[30, 10::20], found.means.round(-1)
    (array([2, 1, 3], dtype=int32), array([10., 50., 90.]))
    """
    n_classes = checks.whole_number(n_classes, "n_classes", 2, _MAX_CLASSES)
    max_iter, tol = check_stopping(checks.whole_number(max_iter, "max_iter", 1), tol)
    has_bias, progress = checks.flag(bias_field, "bias_field"), checks.flag(progress, "progress")
    smoothness, given_range = check_smoothness(smoothness), check_data_range(data_range)
    image, origin = masks.take_image(image, "image")
    n_axes = count_spatial_axes(image, "image", channel_axis, spacing=spacing, layers=[mask])
    sides = check_spacing(spacing, n_axes)
    pixels, counted, shape, window = _take_pixels(image, mask, channel_axis, n_axes, n_classes)
    n_pixels = math.prod(pixels.shape[:-1])
    chosen = choose_backend(backend, origin, n_pixels * n_classes)

    with chosen.activate(), one_blas_thread():
        n_bytes = (_BYTES_PER_PIXEL + _BYTES_PER_CLASS * n_classes) * n_pixels
        n_bytes += (_BYTES_PER_CHANNEL + pixels.itemsize) * pixels.size
        require_memory(chosen.xp, n_bytes, _purpose(shape, n_classes))
        with arrays.device_of(pixels):
            pixels = chosen.asarray(pixels)
            counted = None if counted is None else chosen.asarray(counted)
        features = to_features(pixels, counted, given_range)
        if has_bias:
            _require_signal(pixels, features.usual, given_range)
        model = HiddenMRF(features, n_classes, sides, has_bias, chosen)
        n_iter, converged = 0, False
        with progress_bar("segment classes", max_iter, progress) as advance:
            while n_iter < max_iter and not converged:
                n_iter, converged = n_iter + 1, model.iterate() <= tol
                advance()
        if smoothness != 1:
            model.scale_weight(smoothness)

        def in_place(values: Array, outside: int) -> ArrayLike:
            whole = chosen.xp.full((*shape, *values.shape[n_axes:]), outside, values.dtype)
            whole[window] = masks.fill_left_out(values, counted, outside)
            return origin.give_back(whole)

        means = _means_of(pixels, model, given_range)
        order = np.argsort(_brightness(means), kind="stable")
        probabilities = model.probabilities.take(chosen.asarray(order), axis=-1)
        labels, excess = reduce_last_axis(-probabilities, "argmin"), model.excess()
        return Classification(
            labels=in_place(labels.astype(np.int32) + 1, 0),
            probabilities=in_place(probabilities, 0),
            means=origin.give_back(means[order] if image.ndim > n_axes else means[order, 0]),
            bias_field=None if excess is None else in_place(1 + excess, 1),
            potts_weight=model.potts_weight,
            n_iter=n_iter,
            converged=converged,
        )


def _take_pixels(
    image: Array, mask: ArrayLike | None, channel_axis: int | None, n_axes: int, n_classes: int
) -> tuple[Array, Array | None, tuple[int, ...], Window]:
    """Return the pixels ``(..., C)`` and the mask around that mask, the full shape, and where."""
    pixels = channels_last(image, "image", channel_axis, n_axes=n_axes)
    shape = pixels.shape[:-1]
    with arrays.device_of(image):
        n_bytes = 4 * (n_classes + 2) * math.prod(shape)  # the result
        require_memory(arrays.namespace(image), n_bytes, _purpose(shape, n_classes))
        counted = masks.take_mask(mask, shape, image)
        masks.require_finite_inside(image, "image", counted, channel_axis)
        window = (np.s_[:],) * n_axes if counted is None else bounds(counted)
    return pixels[window], None if counted is None else counted[window], shape, window


def _purpose(shape: tuple[int, ...], n_classes: int) -> str:
    return f"finding {n_classes} classes in {'×'.join(map(str, shape))} pixels"


def _require_signal(pixels: Array, usual: Array, data_range: DataRange | None) -> None:
    """Raise if 0 cannot be black, as in CT or in a standardised image. Noise may dip below it."""
    if data_range is None:
        shares = arrays.beside(np.array([0.1, 0.99]), pixels)
        low, high = np.quantile(pixels[usual].astype(np.float32), shares).tolist()
        if low < -high / 4:
            raise ValueError(
                f"a bias field multiplies the height above black, but a tenth of image lies below "
                f"{low:.4g}: pass data_range=(black, white)"
            )


def _means_of(pixels: Array, model: HiddenMRF, data_range: DataRange | None) -> Array:
    """Return the classes' means ``(L, C)`` in the image's own units."""
    sample = pixels[np.unravel_index(model.index, pixels.shape[:-1])].astype(np.float64).T
    sample = sample.clip(*data_range) if data_range else sample
    black = np.full(len(sample), data_range[0] if data_range else 0.0)
    unit = float(abs(sample).max())  # the sums may overflow
    return unit * fit_means(sample / unit, model.masses, model.excess_at_sample(), black / unit)


def _brightness(means: Array) -> Array:
    return means[:, :3] @ LUMA if means.shape[1] in (3, 4) else means.mean(axis=1)
