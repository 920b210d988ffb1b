"""Two NumPy checkerboard samplers for the periodic Ising model with no field.

Each returns labels ``(side, side)`` after `n_sweeps` heat-bath sweeps from a random start.
"""

import numpy as np

BAND_SITES = 1 << 19
# Where each quarter of the pixels starts. The first two make up one colour.
CORNERS = ((0, 0), (1, 1), (0, 1), (1, 0))


def plain(side: int, coupling: float, n_sweeps: int, seed: int = 0) -> np.ndarray:
    """Keep the colours apart in bytes, and compare float32 draws with a table."""
    rng = np.random.default_rng(seed)
    chances = (1 / (1 + np.exp(-4 * coupling * np.arange(-2, 3)))).astype(np.float32)
    quarters = rng.integers(2, size=(2, 2, side // 2, side // 2), dtype=np.uint8)
    for _ in range(n_sweeps):
        for i, j in CORNERS:
            across, along = quarters[1 - i, j], quarters[i, 1 - j]
            count = across + np.roll(across, 1 - 2 * i, 0) + along + np.roll(along, 1 - 2 * j, 1)
            quarters[i, j] = rng.random(count.shape, np.float32) < chances.take(count)
    return quarters.transpose(2, 0, 3, 1).reshape(side, side)


def tuned(side: int, coupling: float, n_sweeps: int, seed: int = 0) -> np.ndarray:
    """Compare raw 32-bit draws with integer thresholds, in bands that stay in the cache."""
    half, rng = side // 2, np.random.Generator(np.random.SFC64(seed))
    # With k neighbours up, a spin goes up if its draw is below thresholds[k].
    thresholds = (2.0**32 / (1 + np.exp(-4 * coupling * np.arange(-2, 3)))).astype(np.uint32)
    # quarters[i, j] holds the pixels [i::2, j::2], with a wrapped row above and below.
    quarters = rng.integers(2, size=(2, 2, half + 2, half), dtype=np.uint8)
    n_rows = max(1, BAND_SITES // half)
    for _ in range(n_sweeps):
        for i, j in CORNERS:
            own, across, along = quarters[i, j], quarters[1 - i, j], quarters[i, 1 - j]
            across[0], across[-1] = across[-2], across[1]
            for top in range(1, half + 1, n_rows):
                rows = slice(top, min(top + n_rows, half + 1))
                count = _sum_with_shifted(along[rows], 1 if j else -1)
                count += across[rows.start + i - 1 : rows.stop + i - 1]
                count += across[rows.start + i : rows.stop + i]
                raw = rng.bit_generator.random_raw(-(-count.size // 2))
                draws = raw.view(np.uint32)[: count.size].reshape(count.shape)
                # The thresholds rise, so five comparisons replace a slower look-up.
                needed = (draws >= thresholds[0]).view(np.uint8)
                for threshold in thresholds[1:]:
                    needed += (draws >= threshold).view(np.uint8)
                np.greater_equal(count, needed, out=own[rows].view(bool))
    return quarters[:, :, 1:-1].transpose(2, 0, 3, 1).reshape(side, side)


def _sum_with_shifted(rows: np.ndarray, step: int) -> np.ndarray:
    """Return ``rows + roll(rows, -step, axis=1)`` by one flat addition and a mended column."""
    total, flat = np.empty_like(rows), rows.ravel()
    np.add(flat[:-1], flat[1:], out=total.ravel()[:-1] if step > 0 else total.ravel()[1:])
    total[:, -1 if step > 0 else 0] = rows[:, 0] + rows[:, -1]
    return total
