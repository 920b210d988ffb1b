"""Soft edges for a mask: closed-form matting on a band around its outline.

Masks are bool planes, and everything in floats is kept only for a list of pixels, given by their
places in raster order. The work is sparse products and array operations, so nothing is compiled.

The Gaussian solver in `graphs` would not help here: the matting Laplacian has positive entries off
its diagonal, which rules out that solver's multigrid.
"""
