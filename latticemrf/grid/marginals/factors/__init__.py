"""Models with any factors: their tables, and Gibbs sweeps of them on the host."""
