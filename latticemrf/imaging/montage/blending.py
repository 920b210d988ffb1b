"""Hide the steps across seams, in the gradient domain (Pérez, Gangnet and Blake 2003)."""

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS
from latticemrf.imaging.montage.energy import at_labels
from latticemrf.imaging.montage.stack import Stack
from latticemrf.imaging.montage.tones import Scale
from latticemrf.imaging.sums import group_sums

# Only holes in the coverage take more than one iteration, and long, thin ones take the most.
_MAX_ITER = 200
_TOLERANCE = 1e-4


def blend_seams(stack: Stack, labels: Array, image: Array) -> None:
    """Add to `image` ``(H, W, C)`` the correction that best matches its photos' gradients.

    Outliers take no part, and keep their values.
    """
    covered = at_labels(stack.usable, labels) & (labels >= 0)
    labels, scale = np.where(covered, labels, -1), Scale(stack.values.low, stack.values.high)
    seams = [_seam_errors(stack, scale, labels, kind) for kind in range(2)]
    pieces, n_pieces = scipy_for(covered).label(covered)
    for channel in range(stack.n_colours):
        divergence = np.zeros_like(labels, np.float32)
        for here, there, errors in seams:
            divergence[here] += errors[channel]
            divergence[there] -= errors[channel]
        if divergence.any():
            correction = _solve_poisson(divergence, covered)
            # Nothing ties separate pieces together, so each keeps its own mean.
            if n_pieces == 1:
                correction -= (correction * covered).sum(dtype=float) / covered.sum()
            else:
                groups, limit = pieces.ravel(), float(abs(correction).max()) * covered.size + 1
                sums = group_sums(groups, correction.ravel(), n_pieces + 1, limit)
                correction -= (sums / np.bincount(groups))[pieces]
            plane = image[..., channel] + correction.astype(float) * 2 * scale.half_span
            np.copyto(image[..., channel], stack.as_pixels(plane), where=covered)


def _seam_errors(
    stack: Stack, scale: Scale, labels: Array, kind: int
) -> tuple[tuple[Array, Array], tuple[Array, Array], Array]:
    """Return both ends of each seam edge of one kind, and its colour step minus the target step.

    The target is the mean step of whichever of the edge's two photos cover both ends, or else 0.
    """
    first, second = FOUR_NEIGHBOURS.edge_ends(labels, kind)
    y, x = np.nonzero((first != second) & (first >= 0) & (second >= 0))
    here, there = (y, x), (y + kind, x + 1 - kind)
    xp = namespace(labels)
    step, target = xp.zeros((2, stack.n_colours, len(y)), np.float32)
    n_covering = xp.zeros(len(y), np.float32)
    for label, cover in enumerate(stack.usable):
        starts, ends = labels[here] == label, labels[there] == label
        before, after = (
            np.where(cover[end], scale.linear(stack.planes(label, end)), 0) for end in (here, there)
        )
        step += after * ends - before * starts
        covers_edge = (starts | ends) & cover[here] & cover[there]
        target += (after - before) * covers_edge
        n_covering += covers_edge
    return here, there, step - target / np.maximum(n_covering, 1)


def _solve_poisson(divergence: Array, covered: Array) -> Array:
    """Invert the Laplacian of the covered pixels by conjugate gradients.

    The preconditioner is the exact inverse for the whole rectangle, by cosine transforms.
    """
    fft = scipy_for(divergence, "fft")
    rows, columns = (4 * np.sin(np.pi / 2 * np.arange(n) / n) ** 2 for n in covered.shape)
    rows, columns = (beside(each.astype(np.float32), covered) for each in (rows, columns))
    eigenvalues = rows[:, None] + columns
    eigenvalues[0, 0] = np.inf  # the solution is defined only up to a constant

    def precondition(values: Array) -> Array:
        spectrum = fft.dctn(values)
        spectrum /= eigenvalues
        return fft.idctn(spectrum, overwrite_x=True)

    direction = precondition(divergence)
    if covered.all():
        return direction
    solution, residual = np.zeros_like(divergence), divergence
    error = first_error = _dot(residual, direction)
    for _ in range(_MAX_ITER):
        change = _laplacian(direction, covered)
        length = error / _dot(direction, change)
        solution += length * direction
        residual = residual - length * change
        smoothed = precondition(residual)
        previous, error = error, _dot(residual, smoothed)
        if error <= _TOLERANCE**2 * first_error:
            break
        direction = smoothed + error / previous * direction
    return solution


def _laplacian(values: Array, covered: Array) -> Array:
    total = np.zeros_like(values)
    for kind in range(2):
        step = np.subtract(*FOUR_NEIGHBOURS.edge_ends(values, kind))
        step *= np.logical_and(*FOUR_NEIGHBOURS.edge_ends(covered, kind))
        here, there = FOUR_NEIGHBOURS.edge_ends(total, kind)
        here += step
        there -= step
    return total


def _dot(one: Array, other: Array) -> float:
    """Multiply and sum without BLAS, whose result depends on its number of threads."""
    return float(np.einsum("hw,hw->h", one, other).sum(dtype=float))
