"""Reduce a short last axis, such as the labels, which NumPy and CuPy both do slowly."""
