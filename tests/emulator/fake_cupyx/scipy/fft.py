"""`cupyx.scipy.fft`."""

from scipy import fft

from tests.emulator.device_array import compute, ndarray, unwrap

__all__ = ["dctn", "idctn"]


def dctn(x: ndarray, *, overwrite_x: bool = False) -> ndarray:
    return compute(fft.dctn, [], unwrap(x))


def idctn(x: ndarray, *, overwrite_x: bool = False) -> ndarray:
    return compute(fft.idctn, [], unwrap(x))
