"""Approximate inference on graphs with loops: belief propagation and Gibbs sampling."""
