"""A stand-in for `cupyx`. The library finds it beside the stand-in for `cupy`."""
