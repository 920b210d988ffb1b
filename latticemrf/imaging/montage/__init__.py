"""Combine photos of one scene along seams that are hard to see."""
