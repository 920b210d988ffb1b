"""The photomontage call and its result."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.imaging.montage.alignment.registration import find_warps
from latticemrf.imaging.montage.alignment.resampling import warp_nearest, warp_stack
from latticemrf.imaging.montage.blending import blend_seams
from latticemrf.imaging.montage.energy import Energy
from latticemrf.imaging.montage.labeling import choose_labels, count_steps
from latticemrf.imaging.montage.objectives import (
    Objective,
    find_objective,
    finish_costs,
    objective_costs,
)
from latticemrf.imaging.montage.stack import (
    Stack,
    check_coverage,
    check_mask,
    check_photos,
    check_strokes,
    make_stack,
    pinned_outside,
)
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.value_range import check_data_range

# Bytes per pixel: first for each photo's costs and coverage, then for labels, strokes and blending.
_BYTES_PER_PHOTO_PIXEL = 8
_BYTES_PER_PIXEL = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Montage:
    """One image made from parts of several photos.

    Attributes
    ----------
    image : array
        It has the shape and dtype of one photo, and is 0 where no photo covers.
    labels : int32 array of shape (H, W)
        The index in `photos` of each pixel's source, from 0, or -1 where no photo covers.
    energy : float
        ``E(labels)`` at full size, as `photomontage` defines it.
    backend : str
        The backend that ran the cuts.
    """

    image: ArrayLike
    labels: ArrayLike
    energy: float
    backend: str


@public
def photomontage(
    photos: ArrayLike,
    *,
    strokes: ArrayLike | None = None,
    objective: str = "strokes",
    masks: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    smoothness: float | None = None,
    blend: bool = False,
    align: bool = False,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> Montage:
    """Combine photos of one scene along seams that are hard to see.

    Pixel p comes from photo ``x_p``. Expansion moves lower the energy::

        E(x) = sum_p cost_p(x_p) + smoothness * sum_(p,q) w_pq V_pq(x_p, x_q)
        V_pq(a, b) = ||I_a(p) - I_b(p)|| + ||I_a(q) - I_b(q)||

    over four neighbours. The objective sets the costs, and ``w_pq`` falls with the photos'
    contrast between p and q, so seams run where the photos agree or along edges. Colours are
    scaled to span 0 to 1, without regard to outliers such as hot pixels and padding. Large photos
    are solved small, then refined at full size.

    Parameters
    ----------
    photos : sequence of L arrays of shape (H, W) or (H, W, C), or a stack of them
        One size and one real dtype. Four channels are RGBA, and an alpha of 0 does not cover.
    strokes : array_like of shape (H, W), optional
        0 is unmarked, and k takes the pixel from ``photos[k - 1]`` whatever the objective.
    objective : {"strokes", "sharpest", "median", "brightest", "darkest"}
        What unmarked pixels prefer. ``"strokes"`` has no preference, and needs strokes or
        coverage. ``"sharpest"`` stacks focus, and ``"median"`` removes passers-by from
        three or more photos.
    masks : sequence of L arrays of shape (H, W), or a stack of them, optional
        Nonzero where each photo covers the canvas, as in a panorama.
    mask : array_like of shape (H, W), optional
        True where pixels count. The others may hold anything in any photo, even NaN. They have
        no effect, and come back as pixels that no photo covers.
    data_range : float or (float, float), optional
        White, or black and white: the values that are scaled to 0 and 1. The default is the
        range of the photos without their outliers.
    smoothness : float, optional
        Multiplies the cost of seams: more gives fewer, larger pieces. None means 1.
    blend : bool
        Whether to hide steps in exposure, by fitting the image to its photos' gradients.
    align : bool
        Whether to shift, zoom and rotate the photos onto the first, in whose frame the strokes
        and the result then lie.
    channel_axis : int or None
        The axis of the channels within one photo, if it has three axes.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where the job runs. The default is the fastest that works.

    Returns
    -------
    Montage
        Its arrays are of the same kind as the first photo. Without `blend` and `align`, each
        pixel is exactly that of the photo that its label names.

    References
    ----------
    Agarwala et al., "Interactive digital photomontage", ACM Transactions on Graphics 23(3), 2004.

    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 23(11), 2001.

    Pérez, Gangnet and Blake, "Poisson image editing", ACM Transactions on Graphics 22(3), 2003.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> photos = np.full((3, 8, 8), 200, np.uint8)
    >>> photos[0, :2, :2] = photos[1, 3:5, 3:5] = photos[2, 6:, 6:] = 0
    >>> np.unique(lm.photomontage(photos, objective="median").image)
    array([200], dtype=uint8)
    """
    goal, multiplier = find_objective(objective), check_smoothness(smoothness)
    blend, align = checks.flag(blend, "blend"), checks.flag(align, "align")
    progress, limits = checks.flag(progress, "progress"), check_data_range(data_range)
    pixels, origin, has_channels = check_photos(photos, channel_axis)
    count, (height, width) = len(pixels), pixels[0].shape[:2]
    chosen = choose_backend(backend, origin, count * height * width)
    place = Backend("numpy") if pixels[0].dtype.char == "g" else chosen  # a GPU has no long double
    with chosen.activate():
        require_memory(
            place.xp,
            (count * _BYTES_PER_PHOTO_PIXEL + _BYTES_PER_PIXEL) * height * width
            + (count * (1 + align) + 1) * pixels[0].nbytes,
            f"a montage of {count} photos of {height}×{width} pixels",
        )
        pixels = list(map(place.asarray, pixels))
        counted = check_mask(mask, pixels)
        covers = check_coverage(pixels, masks, counted)
        pins = check_strokes(strokes, covers, counted)
        if count > 1 and pins.max() < 0:
            _require_a_choice(objective, pixels, covers, counted, masks is not None)

        with progress_bar("montage", count_steps(pixels[0]) + 2, progress) as advance:
            stack = make_stack(pixels, covers, limits)
            if align:
                stack, costs = _aligned_with_costs(stack, goal, counted)
                pins[pinned_outside(pins, stack.covers)] = -1
            else:
                costs = objective_costs(stack, goal)
            finish_costs(costs, stack)
            advance()
            energy = Energy(stack, costs, pins, goal, multiplier)
            labels = choose_labels(energy, chosen.name, advance)
            total = energy.total(labels)
            labels[~energy.covered] = -1
            image = _composite(stack, labels)
            if blend:
                blend_seams(stack, labels, image)
            advance()
        image = np.moveaxis(image, -1, channel_axis or 0) if has_channels else image[..., 0]
        return Montage(
            image=origin.give_back(place.xp.ascontiguousarray(image)),
            labels=origin.give_back(labels),
            energy=total,
            backend=chosen.name,
        )


def _require_a_choice(
    objective: str, photos: list[Array], covers: Array, mask: Array | None, has_masks: bool
) -> None:
    """Raise if, with no strokes, nothing says which of several photos to take."""
    if objective == "strokes" and not has_masks:
        if (covers if mask is None else covers | ~mask).all():
            raise ValueError(
                "objective='strokes' needs strokes, or coverage from masks or alpha, but no pixel "
                "is marked or left out. Mark some, or choose an objective such as 'sharpest' or "
                "'median'"
            )
    elif objective == "median" and len(photos) == 2 and _differ(photos, covers):
        raise ValueError(
            "objective='median' cannot tell which of two photos shows the background: add a "
            "third photo, or mark what to keep with strokes"
        )


def _differ(pair: list[Array], covers: Array) -> bool:
    return bool((pair[0] != pair[1])[covers.all(axis=0)].any())


def _aligned_with_costs(stack: Stack, goal: Objective, mask: Array | None) -> tuple[Stack, Array]:
    warps = find_warps(stack)
    aligned = warp_stack(stack, warps, mask)
    if not goal.precedes_alignment:
        return aligned, objective_costs(aligned, goal)
    costs = objective_costs(stack, goal)
    for plane, warp in zip(costs, warps, strict=True):
        plane[...] = warp_nearest(warp, plane)[0]
    return aligned, costs


def _composite(stack: Stack, labels: Array) -> Array:
    image = np.zeros_like(stack.photos[0], order="C")
    for label, photo in enumerate(stack.photos):
        np.copyto(image, photo, where=(labels == label)[..., None])
    return image
