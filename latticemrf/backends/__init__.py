"""The array layer: choosing a backend, converting arrays, and the steps of each solver."""
