"""The hot steps as launches of the kernels in kernels/*.cu."""
