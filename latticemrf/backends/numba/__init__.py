"""The hot steps again, vectorised and threaded for the CPU."""
