"""The checkerboard layout, and what the solvers that sweep over it share.

`reduction` turns a model into a `Lattice`, whose arrays have the layout of `layout`. That layout
gives vector loads on a CPU and coalesced loads on a GPU, for every neighbourhood alike.

- A plane is one value per site, such as the cost of one label.
- A slice is one image of a volume. An image has one slice.
- Rows are numbered through the slices, as ``z * height + y``.
- A half row is the even or the odd columns of one row. All its sites have the same colour.
- A run is a sequence of adjacent sites in a half row, which the CPU steps process together.
- A column holds one value per label, for a site or for a run.
"""
