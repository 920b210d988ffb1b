"""Swendsen-Wang sweeps, for attractive Potts and Ising models.

A sweep bonds each pair of equal neighbours with probability 1 - exp(-beta w). It then draws one
label for each cluster of bonded sites, from the sum of the cluster's unary costs.

Sites are numbered in raster order within their item, and a cluster's root is its first site. So
every way of finding the clusters gives the same roots, and the root's random number draws the
label. The loop is that of `grid.gibbs.chains`.
"""
