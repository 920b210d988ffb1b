"""Check the Gaussian kernels and the compatibility table of `refine`."""

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.imaging.refinement.permutohedral import LEAST_SIGMA

_MAX_COST = 1e6


def check_sigmas(
    value: ArrayLike, name: str, count: int, each: str, least: float = LEAST_SIGMA
) -> list[float]:
    """Return `count` widths, from one number or from one for `each` axis or channel."""
    sigmas = arrays.to_host(arrays.take_in(value, name)[0]).astype(np.float64)
    if sigmas.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be one number, or {count} with one for each {each}, "
            f"not of shape {sigmas.shape}"
        )
    checks.require_finite(sigmas, name)
    rule = f"a kernel's width must be at least {least}. A weight of 0 turns a kernel off"
    checks.refuse_where(sigmas < least, sigmas, name, rule)
    return [float(sigma) for sigma in np.broadcast_to(sigmas, count)]


def spatial_sigmas(
    value: ArrayLike, name: str, n_axes: int, spacing: tuple[float, ...] | None
) -> list[float]:
    """Return the widths in pixels, in the lattice's order: along columns first."""
    sigmas = np.divide(check_sigmas(value, name, n_axes, "axis"), spacing or 1)
    return [max(float(sigma), LEAST_SIGMA) for sigma in sigmas[::-1]]


def check_weight(value: float, name: str) -> float:
    """Return a kernel's weight as a float."""
    weight = checks.real_number(value, name)
    if not 0 <= weight <= _MAX_COST:
        raise ValueError(f"{name} must be from 0 to {_MAX_COST:,.0f}, not {weight}")
    return weight


def check_compatibility(value: ArrayLike | None, n_labels: int) -> Array | None:
    """Return the table's symmetric part on the host, since a pair of pixels has no order."""
    if value is None:
        return None
    table = arrays.to_host(arrays.take_in(value, "compatibility")[0]).astype(np.float64)
    if table.shape != (n_labels, n_labels):
        raise ValueError(f"compatibility must have shape {(n_labels, n_labels)}, not {table.shape}")
    rule = f"a cost must be within ±{_MAX_COST:,.0f}"
    checks.refuse_where(~(abs(table) <= _MAX_COST), table, "compatibility", rule)
    # Subtracting a constant changes no probability, and the median leaves most entries at 0.
    return np.ascontiguousarray((table + table.T) / 2 - np.median(table), np.float32)
