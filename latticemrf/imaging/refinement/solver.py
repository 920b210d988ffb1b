"""Mean-field in the fully connected CRF of Krähenbühl and Koltun."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.gradients import warn_of_lost_gradient
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.call import Callback, Loop, check_stopping
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.grid.results import Marginals
from latticemrf.imaging import masks
from latticemrf.imaging.refinement import inputs
from latticemrf.imaging.refinement.defaults import default_sigmas, fill_weights
from latticemrf.imaging.refinement.extra_kernels import check_extra_kernels
from latticemrf.imaging.refinement.options import (
    check_compatibility,
    check_sigmas,
    check_weight,
    spatial_sigmas,
)
from latticemrf.imaging.value_range import check_data_range


@public
def refine(
    probabilities: ArrayLike,
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    logits: bool = False,
    spatial_sigma: ArrayLike | None = None,
    spatial_weight: float | None = None,
    bilateral_sigma: ArrayLike | None = None,
    intensity_sigma: ArrayLike = 13.0,
    bilateral_weight: float | None = None,
    extra_kernels: Sequence[Mapping[str, Any]] = (),
    compatibility: ArrayLike | None = None,
    max_iter: int = 5,
    tol: float = 0.0,
    callback: Callback | None = None,
    label_axis: int = -1,
    channel_axis: int | None = -1,
    backend: str | None = None,
    progress: bool = False,
) -> Marginals:
    """Sharpen a classifier's probabilities along an image's edges, with a fully connected CRF.

    Every pixel p is tied to every pixel n, and each iteration updates them all::

        q_p(a) ∝ probabilities[p, a] exp(-sum_n K(p, n) sum_b compatibility[a, b] q_n(b))

        K = spatial_weight * G(spatial_sigma)
            + bilateral_weight * G(bilateral_sigma, intensity_sigma)

    Each G is a Gaussian of the distance between pixels, and the second also of the distance
    between their colours. It is divided by the square roots of its sums at p and at n, as in
    pydensecrf. A permutohedral lattice approximates the sums in time linear in the pixels.

    For volumes, read ``D, H, W`` for ``H, W`` below. Four axes of `probabilities` are a batch of
    images, unless `spacing` has three numbers or `channel_axis` is None. Five are a batch of
    volumes.

    Parameters
    ----------
    probabilities : array_like of shape (H, W), (H, W, L) or (B, H, W, L)
        They sum to 1 at each pixel, or are all 0 where nothing is known. Those below 1e-5 are
        raised to it, so a hard mask is refined too. A map ``(H, W)``, or L = 1, is the probability
        of an object, and the result has two labels: 0 for the background and 1 for the object.
    image : array_like of shape (H, W), (H, W, C), (B, H, W) or (B, H, W, C)
        Up to 32 channels, in any real dtype.
    mask : array_like of shape (H, W) or (B, H, W), optional
        Not 0 where pixels count. The others send no messages, and may hold anything in
        `probabilities` and `image`. They come back with equal probabilities and label 0.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. Three numbers always mean a volume.
    data_range : float or (float, float), optional
        White, or black and white. The default is the standard range, such as 0..1, 0..255 or
        12 bits, that holds the image without its outliers. A batch has one range.
    logits : bool
        Whether `probabilities` holds scores before the softmax, or before the sigmoid for a map.
        They are not clipped, and -inf forbids a label.
    spatial_sigma, bilateral_sigma : float, or one for each spatial axis, optional
        The kernels' widths in units of a pixel's shortest side, at least 0.01. A pair is (rows,
        columns). The defaults are 0.7% and 6% of ``sqrt(H * W)``, and at least 0.7 and 2. A volume
        takes those of its largest cross-section, divided by ``sqrt(2)``.
    intensity_sigma : float or C floats
        The bilateral kernel's width in grey levels of 0..255, whatever the image's range.
    spatial_weight, bilateral_weight : float, optional
        From 0, which skips the kernel, to 1e6. By default the bilateral weight is
        ``2 + 4 * log(odds)``, where the odds are the mean probability of the likeliest label over
        that of the runner-up, in each item of a batch. The spatial weight is 0.3 times the
        bilateral weight, or times its default if that kernel is skipped.
    extra_kernels : list of dict
        Further terms of K. Each has a ``"weight"``, and ``"features"`` with their
        ``"feature_sigma"``, or a ``"spatial_sigma"``, or all three. The features are laid out as
        `image` is, with up to 32 channels. Their width is in their own unit, and is one number or
        one for each channel. With no spatial width, a pixel's place does not count.
    compatibility : array_like of shape (L, L), optional
        The cost of each pair of labels, averaged with its transpose. The default is 1 where
        they differ and 0 where they agree.
    max_iter : int
        The most iterations to run.
    tol : float
        Stop when an iteration changes no probability by more than this. 0 runs exactly
        `max_iter` iterations.
    label_axis : int
        The axis of the labels, in `probabilities` and in the result's. It is 1 for a torch
        network's ``(B, L, H, W)``.
    channel_axis : int or None
        The axis of the channels, if `image` has one. It is 1 for ``(B, C, H, W)``. None makes
        three axes a grey volume.
    callback, backend, progress
        As for `sample`.

    Returns
    -------
    Marginals
        Arrays of the kind of `probabilities`, with no gradient. `log_partition` is None.

    Warns
    -----
    UserWarning
        If a tensor requires a gradient, outside `torch.no_grad`. To train through the CRF, use
        `latticemrf.torch.DenseCRFLayer`.

    Raises
    ------
    ValueError
        If the image fits no standard range, as after standardising, and `data_range` is not given.

    References
    ----------
    Krähenbühl and Koltun, "Efficient inference in fully connected CRFs with Gaussian edge
    potentials", NeurIPS 2011.

    Adams, Baek and Davis, "Fast high-dimensional filtering using the permutohedral lattice",
    Computer Graphics Forum 29(2), 2010.

    Examples
    --------
    >>> import latticemrf as lm
    >>> image = [[0, 0, 0, 255, 255, 255]]
    >>> lm.refine([[0.1, 0.2, 0.6, 0.7, 0.9, 0.8]], image).labels
    array([[0, 0, 0, 1, 1, 1]], dtype=int32)
    """
    max_iter, tol = check_stopping(max_iter, tol)
    logits = checks.flag(logits, "logits")
    given_range = check_data_range(data_range)
    given, origin = masks.take_image(probabilities, "probabilities")
    tensors = {"probabilities": probabilities, "image": image}
    image, image_origin = masks.take_image(image, "image")
    n_axes = inputs.count_spatial_axes(given, image, channel_axis, spacing, mask)
    label_axis = inputs.label_axis_of(given, label_axis, n_axes)
    axis = None if given.ndim == n_axes else label_axis
    view = inputs.image_view(image, channel_axis, given, axis, n_axes)
    shape, n_labels = view.shape[:-1], 2 if axis is None else max(given.shape[axis], 2)

    sides = check_spacing(spacing, n_axes)
    narrow, wide = default_sigmas(shape[-n_axes:], sides)
    spatial_sigma = narrow if spatial_sigma is None else spatial_sigma
    bilateral_sigma = wide if bilateral_sigma is None else bilateral_sigma
    spatial = spatial_sigmas(spatial_sigma, "spatial_sigma", n_axes, sides)
    bilateral = spatial_sigmas(bilateral_sigma, "bilateral_sigma", n_axes, sides)
    intensity = check_sigmas(intensity_sigma, "intensity_sigma", view.shape[-1], "channel")
    if spatial_weight is not None:
        spatial_weight = check_weight(spatial_weight, "spatial_weight")
    if bilateral_weight is not None:
        bilateral_weight = check_weight(bilateral_weight, "bilateral_weight")
    extra = check_extra_kernels(extra_kernels, shape, n_axes, sides, channel_axis)
    table = check_compatibility(compatibility, n_labels)
    tensors |= {f"extra_kernels[{k}]": each.get("features") for k, each in enumerate(extra_kernels)}
    warn_of_lost_gradient("refine", "DenseCRFLayer", **tensors)

    n_pixels = math.prod(shape)
    place = image_origin if origin.gpu is None else origin
    chosen = choose_backend(backend, place, n_pixels * n_labels)
    with chosen.activate():
        # The minimum for any backend. Each checks again once it has counted its vertices.
        n_bytes = n_pixels * (8 * n_labels + 12 * view.shape[-1] + 52)
        require_memory(chosen.xp, n_bytes, f"refining {n_pixels:,} pixels with {n_labels} labels")
        counted = masks.take_mask(mask, shape, image)
        with arrays.device_of(given):
            values = inputs.label_values(given, axis, logits, counted)
        with arrays.device_of(image):
            masks.require_finite_inside(image, "image", counted, channel_axis)
            if bilateral_weight != 0:
                guide = inputs.grey_levels(view, counted, given_range)
            else:  # only its shape is read
                guide = arrays.namespace(image).zeros((*shape, 1), np.float32)
        extra_guides = [kernel.guide(counted) for kernel in extra]
        guide = chosen.asarray(guide.reshape(-1, *guide.shape[-n_axes - 1 :]))
        values = chosen.asarray(values.reshape(len(guide), -1, *values.shape[-2:]))
        if counted is not None:
            counted = chosen.asarray(counted.astype(np.float32).reshape(-1))
        steps, loop = chosen.steps("imaging.refinement"), Loop(shape, origin, chosen, n_axes)
        widths = spatial, bilateral + intensity
        filled = fill_weights(spatial_weight, bilateral_weight, values, logits)
        kernels = [
            (steps.build_lattice(guide, widths[k], counted), filled[k])
            for k, weight in enumerate((spatial_weight, bilateral_weight))
            if weight != 0
        ]
        for kernel, features in zip(extra, extra_guides, strict=True):
            own = guide if features is None else chosen.asarray(features)
            own, is_spatial = own.reshape(*guide.shape[:-1], -1), bool(kernel.spatial_sigmas)
            lattice = steps.build_lattice(own, kernel.sigmas, counted, is_spatial)
            kernels.append((lattice, chosen.xp.full(len(guide), kernel.weight, np.float32)))
        table = None if table is None else chosen.asarray(table)
        # The last iteration always measures its change.
        n_unread = 0 if tol or callback is not None else max(max_iter - 1, 0)
        field = steps.start_field(values, logits, kernels, table, n_unread)

        def labels() -> arrays.Array:
            return steps.field_labels(field).reshape(guide.shape[:-1])

        outcome = loop.iterate(
            lambda n_iter, check: steps.update_field(field, check, n_iter == max_iter),
            labels,
            name="refine",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
        found = loop.give_back(labels())
        refined = steps.field_probabilities(field).reshape(*shape, n_labels)
        return Marginals(
            probabilities=origin.give_back(chosen.xp.moveaxis(refined, -1, label_axis)),
            labels=found,
            log_partition=None,
            **loop.report(outcome),
        )
