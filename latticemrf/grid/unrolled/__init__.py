"""A fixed number of sweeps of mean-field or sum-product, with a backward pass (Domke 2013).

The sweeps follow the checkerboard order of `mean_field` and `sum_product`, and give their results.
"""
