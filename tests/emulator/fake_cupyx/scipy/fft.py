"""`cupyx.scipy.fft`."""

from scipy import fft

from tests.emulator.device_array import compute, ndarray, unwrap

__all__ = ["dctn", "idctn", "irfft2", "rfft2"]


def dctn(x: ndarray, *, overwrite_x: bool = False) -> ndarray:
    return compute(fft.dctn, [], unwrap(x))


def rfft2(x: ndarray, s: tuple[int, int] | None = None) -> ndarray:
    return compute(fft.rfft2, [], unwrap(x), s)


def irfft2(x: ndarray, s: tuple[int, int] | None = None) -> ndarray:
    return compute(fft.irfft2, [], unwrap(x), s)


def idctn(x: ndarray, *, overwrite_x: bool = False) -> ndarray:
    return compute(fft.idctn, [], unwrap(x))
