// Gibbs draws by blocks that each stay within one item. So an item can have its own temperature,
// and a block can sum what its draws change. If one block takes a whole item, it can also run many
// steps in a launch, with only a barrier between them. The labels then stay in its cache.
#include "common/teams.cuh"
#include "grid/gibbs/draws.cuh"

// Step h draws colour h % colours of sweep `sweep` + h / colours. `betas` is null if `beta` serves
// every item. `parts` is null, or as in `trace_from_changes` of grid/packed/traces.py, with a part
// for each block. FORM is TABLE for all forms but the first two.
template <int DIRECTIONS, int FORM>
__global__ void draw_steps(LATTICE_PARAMETERS, void* state, const float* betas, float beta,
                           DRAW_PARAMETERS, float* counts, double* parts, int n_sweeps,
                           int blocks_per_item, int first_step, int stop_step) {
  constexpr int COLOURS = DIRECTIONS == 26 ? 8 : DIRECTIONS == 8 ? 4 : 2;
  constexpr int GROUP = FORM == BINARY ? 4 : 1;
  if (FORM != TABLE) shape.form = FORM;
  auto lattice = LATTICE;
  unsigned item = blockIdx.x / blocks_per_item, block = blockIdx.x - item * blocks_per_item;
  unsigned turns = shape.colour_rows * (shape.pitch / GROUP), first_sweep = sweep;
  int planes = FORM == BINARY ? 1 : shape.n_labels;
  if (betas) beta = betas[item];
#pragma unroll 1
  for (int step = first_step; step < stop_step; ++step) {
    lattice.colour = step % COLOURS, sweep = first_sweep + step / COLOURS;
    Offset entry = (Offset(item) * n_sweeps + step / COLOURS) * (1 + planes);
    Strided<double> sums = {parts + entry * blocks_per_item + block, blocks_per_item};
    double change = 0.;
    int ups = 0;
#pragma unroll 1
    for (unsigned first = block * blockDim.x; first < turns;
         first += blocks_per_item * blockDim.x) {
      Site site = lattice.locate(item * turns + first + threadIdx.x, GROUP);
      bool exists = site.exists && first + threadIdx.x < turns;
      if constexpr (FORM == BINARY) {
        if (!exists) continue;
        Spin* spins = static_cast<Spin*>(state);
        Quads<DIRECTIONS> quads(lattice);
        quads.site = site;
        Quad field = quads.field(spins), old = quads.at_sites(spins);  // 0 past the end of the row
        Quad spin = draw_quad(quads, field, spins, beta, DRAW_ARGUMENTS, counts);
        float rise = 0.f;
        EACH_LANE {
          rise += old[lane] * spin[lane] < 0.f ? field[lane] * spin[lane] : 0.f;
          ups += old[lane] != 0.f && spin[lane] > 0.f;
        }
        change += rise;
      } else {
        int drawn = -1;
        if (exists) {
          Label* labels = static_cast<Label*>(state);
          Conditional<DIRECTIONS> conditional(lattice, site, labels);
          int old = lattice.value_at(labels, site);
          drawn = draw_label<DIRECTIONS, FORM == POTTS>(conditional, labels, beta, DRAW_ARGUMENTS,
                                                        counts);
          if (parts && drawn != old) change += conditional.cost(drawn) - conditional.cost(old);
        }
#pragma unroll 1
        for (int label = 0; parts && label < planes; ++label) {
          // Whole numbers add up to the same in any order.
          int count = __popc(__ballot_sync(warp_mask(), drawn == label));
          if (count && threadIdx.x % WARP_SIZE == 0) atomicAdd(&sums[1 + label], count);
        }
      }
    }
    if (parts) {
      change = over_block(change, Sum());
      if (FORM == BINARY) ups = over_block(ups, Sum());
      if (threadIdx.x == 0) sums[0] += change;
      if (threadIdx.x == 0 && FORM == BINARY) sums[1] += ups;
    }
    __syncthreads();
  }
}
