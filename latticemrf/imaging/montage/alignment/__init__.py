"""Bring photos that are shifted, zoomed or turned into the frame of the first."""
