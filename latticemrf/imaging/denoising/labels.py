"""Clean a class map."""

import operator

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.neighbourhood import EIGHT_NEIGHBOURS
from latticemrf.imaging import masks
from latticemrf.imaging.denoising.label_volumes import clean_volume
from latticemrf.imaging.denoising.network import ARCHITECTURE, Network, agreement, count_neighbours
from latticemrf.imaging.denoising.restoration import volume_spacing
from latticemrf.imaging.windows import bounds, widened, within

# A class can gain pixels this far from its bounding box, and is judged on a wider view.
_GROWTH, _CONTEXT = 4, 24
# A pixel keeps its label if every class is less likely than this.
_LEAST_LOG_ODDS = -6.0


@public
def denoise_labels(
    labels: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Remove the mistakes from a class map, such as a classifier's output.

    The network of `denoise` sees each class c against the rest, and where the map's
    neighbouring labels differ. Each pixel p then takes the class of the highest odds::

        x_p = argmax_c P(x_p = c | y) / P(x_p != c | y)

    In a volume, the odds are those of a model of six neighbours, whose noise and smoothness
    are estimated as in `denoise`. A border costs more between classes that seldom touch.

    The order and the size of the numbers do not matter. The time grows with the pixels times the
    number of classes that share a part of the image.

    Parameters
    ----------
    labels : array_like of shape ([D,] H, W)
        Whole numbers, of any real dtype. Three axes are a volume.
    mask : array_like of shape ([D,] H, W), optional
        Not 0 where pixels count. The others may hold anything, and keep their value.
    spacing : (float, float, float), optional
        A voxel's sides, in any unit. The default is all equal.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works.

    Returns
    -------
    array of shape ([D,] H, W)
        Values of `labels`, in its dtype. It is the same kind of array.

    References
    ----------
    Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image
    segmentation", MICCAI 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> clean = np.repeat([[10, 20, 30]], 60, axis=0).repeat(20, axis=1)
    >>> rng = np.random.default_rng(0)
    >>> guesses = rng.choice([10, 20, 30], clean.shape)
    >>> noisy = np.where(rng.random(clean.shape) < 0.2, guesses, clean)
    >>> bool((lm.denoise_labels(noisy) != clean).sum() < (noisy != clean).sum() / 20)
    True
    """
    progress = checks.flag(progress, "progress")
    noisy, origin = masks.take_image(labels, "labels")
    if noisy.ndim not in (2, 3) or 0 in noisy.shape:
        raise ValueError(
            f"labels must have shape (H, W) or (D, H, W), none of them 0, not {noisy.shape}"
        )
    if noisy.ndim == 3 and noisy.shape[2] <= 4 and spacing is None:
        raise ValueError(
            f"labels has shape {noisy.shape}, so it may be an image with channels: give each pixel "
            "one number, or pass spacing=(1, 1, 1) if it is a volume"
        )
    voxel = volume_spacing(spacing, noisy.ndim)
    chosen = choose_backend(backend, origin, 2 * noisy.size)
    with chosen.activate():
        n_bytes = 3 * noisy.nbytes + (0 if voxel is None else 8 * noisy.size)
        require_memory(chosen.xp, n_bytes, f"cleaning {'×'.join(map(str, noisy.shape))} labels")
        counted = masks.take_mask(mask, noisy.shape, noisy)
        with arrays.device_of(noisy):
            masks.require_finite_inside(noisy, "labels", counted)
            values = chosen.asarray(masks.fill_left_out(noisy, counted, 0))
        inside = None if counted is None else chosen.asarray(counted)
        if values.dtype.kind == "f":
            checks.refuse_where(
                values != chosen.xp.floor(values), values, "labels", "it must be a whole number"
            )
        if voxel is None:
            cleaned = _clean_image(values, inside, chosen, progress)
        else:
            cleaned = clean_volume(values, inside, voxel, progress, chosen.name)
        cleaned = arrays.beside(cleaned, noisy)
        if counted is not None:
            with arrays.device_of(noisy):
                cleaned = arrays.namespace(noisy).where(counted, cleaned, noisy)
        result = origin.give_back(cleaned.astype(noisy.dtype, copy=False))
        # Tensors of half precision were widened on the way in.
        return result.to(labels.dtype) if origin.library == "torch" else result


def _clean_image(labels: Array, mask: Array | None, backend: Backend, progress: bool) -> Array:
    network, cover = Network(backend), list(ARCHITECTURE.blocks(labels.shape))
    cleaned = backend.xp.empty(labels.shape, labels.dtype)
    with progress_bar("denoising", len(cover), progress) as advance:
        for core, seen, inner in cover:
            part = None if mask is None else mask[seen]
            cleaned[core] = _likeliest_classes(network, labels[seen], part)[inner]
            advance()
    return cleaned


def _likeliest_classes(network: Network, labels: Array, mask: Array | None) -> Array:
    xp = arrays.namespace(labels)
    cleaned, best = labels.copy(), xp.full(labels.shape, _LEAST_LOG_ODDS, np.float32)
    agreeing, is_joined = agreement(labels, mask), _joined(labels, mask)
    for label in arrays.to_host(xp.unique(labels[is_joined])):
        box = bounds(is_joined & (labels == label))
        seen, grown = (widened(box, margin) for margin in (_CONTEXT, _GROWTH))
        evidence = xp.where(labels[seen] == label, np.float32(1), np.float32(-1))
        if mask is not None:
            evidence *= mask[seen]
        log_odds = network.log_odds(evidence, agreeing[seen])
        log_odds = log_odds[within(grown, seen)]
        cleaned[grown] = xp.where(log_odds > best[grown], label, cleaned[grown])
        best[grown] = xp.maximum(log_odds, best[grown])
    return cleaned


def _joined(labels: Array, mask: Array | None) -> Array:
    """Mark the pixels with two of their own class among eight neighbours, as a line's have.

    The rest are not allowed to stretch their class's box, so thousands of objects stay quick.
    """
    return count_neighbours(labels, EIGHT_NEIGHBOURS, operator.eq, mask) >= 2
