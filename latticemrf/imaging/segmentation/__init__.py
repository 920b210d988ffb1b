"""Segmentation from a box or from strokes."""
