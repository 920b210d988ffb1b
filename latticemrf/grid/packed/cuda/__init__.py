"""The steps, as launches of CUDA kernels.

How the kernels on a lattice divide their work:

- With two labels, a thread takes four sites (kernels/grid/packed/quads.cuh). With no diagonals
  and one weight, the sampler takes 64 (kernels/grid/gibbs/spans.cu), or a word of 32 bits if the
  field is uniform too (kernels/grid/gibbs/bit_planes/).
- For Potts mean-field, a thread keeps a strip of one site's labels in registers
  (kernels/grid/packed/strips.cuh). With up to eight neighbours, so it does for attractive Potts
  messages and truncated linear min-sum.
- Otherwise a thread takes one site, or one message, with its labels in shared memory.
"""

from latticemrf.grid.packed.cuda.costs import pack_costs
from latticemrf.grid.packed.cuda.energies import label_energies

__all__ = ["label_energies", "pack_costs"]
