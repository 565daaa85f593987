"""The hot loops, compiled by Numba. Kernels see arrays and scalars, never files or settings."""
