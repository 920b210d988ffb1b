"""The integrated autocorrelation time of a series."""

import numpy as np

from latticemrf.backends.arrays import Array

# The sum of the correlations stops at the first lag that is this many times the sum (Sokal 1997).
_WINDOW = 6


def integrated_time(series: Array) -> Array:
    """Return ``1/2 + sum_t rho(t)`` along the last axis, or NaN where a series is constant."""
    length = series.shape[-1]
    centred = series - series.mean(axis=-1, keepdims=True)
    spectrum = np.fft.rfft(centred, 1 << (2 * length - 1).bit_length())
    covariances = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[..., :length]
    varies = np.ptp(series, axis=-1, keepdims=True) > 0
    times = np.cumsum(covariances, axis=-1) / np.where(varies, covariances[..., :1], np.nan) - 0.5
    # Over all lags the sum comes to 0, so some lag is always long enough.
    lag = (np.arange(length) >= _WINDOW * times).argmax(axis=-1, keepdims=True)
    return np.maximum(np.take_along_axis(times, lag, axis=-1)[..., 0], 0.5)
