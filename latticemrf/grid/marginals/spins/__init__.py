"""Two-label pairwise models on any graph, with 16 replicas side by side in a vector.

Tempering needs hundreds of replicas of a small model. A lattice's short rows would leave most of
each vector empty, and tables would have to be read one entry at a time.
"""
