"""Distances along paths that pay for every change of colour."""
