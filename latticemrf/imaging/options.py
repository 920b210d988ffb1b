"""Check the options that the image jobs share."""

from latticemrf.backends import checks

_MAX_SMOOTHNESS = 1e6


def check_smoothness(smoothness: float | None) -> float:
    """Return `smoothness` as a float, which is 1 for None."""
    number = 1.0 if smoothness is None else checks.real_number(smoothness, "smoothness")
    if not 0 <= number <= _MAX_SMOOTHNESS:
        raise ValueError(f"smoothness must be from 0 to {_MAX_SMOOTHNESS:,.0f}, not {number}")
    return number
