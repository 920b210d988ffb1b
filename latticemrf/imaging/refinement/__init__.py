"""Sharpen a classifier's probabilities with a fully connected CRF."""
