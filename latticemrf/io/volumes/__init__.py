"""Read and write volumes with their spacing: TIFF stacks and NIfTI."""
