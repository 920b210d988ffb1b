"""Each step written once for NumPy and CuPy arrays: the definition and the fallback."""
