"""Minimum cuts of a network on a grid or on any graph. It knows capacities, and no model.

- `reference` calls SciPy's maximum flow.
- `cpu` grows two search trees on either, and hands a long search to push-relabel. A grid's
  bands are solved on threads, and then merged in pairs.
- `cuda` runs push-relabel on tiles or bricks in shared memory.

All three find the nodes that can still reach the sink. That is the smallest sink side of any
minimum cut, so their results agree however the flow was found.

`reference.min_cut` and `cuda.min_cut` take whole arrays of capacities. The `cpu` search has a
layout of its own, which its caller fills in place.
"""
