"""Gaussian Markov random fields, and the linear algebra behind them."""
