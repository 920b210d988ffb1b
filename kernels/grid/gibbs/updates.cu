// Steps on one label per site: Gibbs draws and greedy moves.
// grid/gibbs/reference.py defines them. Outputs that are null are not wanted.
#include "grid/gibbs/draws.cuh"

template <int DIRECTIONS>
__global__ void draw_spins(LATTICE_PARAMETERS, Spin* spins, float beta, DRAW_PARAMETERS,
                           float* counts) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (quads.site.exists) draw_quad(quads, quads.field(spins), spins, beta, DRAW_ARGUMENTS, counts);
}

template <int DIRECTIONS>
__global__ void improve_spins(LATTICE_PARAMETERS, Spin* spins, float* gains) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Quad field = quads.field(spins), spin = quads.at_sites(spins), gain;
  EACH_LANE {
    gain[lane] = fmaxf(field[lane] * spin[lane], 0.f);
    if (gain[lane] > 0.f) spin[lane] = -spin[lane];
  }
  quads.write(spins, spin);
  if (gains) quads.write(gains, gain);
}

template <int DIRECTIONS, bool IS_POTTS>
__global__ void draw_labels(LATTICE_PARAMETERS, Label* labels, float beta, DRAW_PARAMETERS,
                            float* counts) {
  if (IS_POTTS) shape.form = POTTS;
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  if (!site.exists) return;
  Conditional<DIRECTIONS> conditional(lattice, site, labels);
  draw_label<DIRECTIONS, IS_POTTS>(conditional, labels, beta, DRAW_ARGUMENTS, counts);
}

template <int DIRECTIONS>
__global__ void improve_labels(LATTICE_PARAMETERS, Label* labels, float* gains) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  if (!site.exists) return;
  Conditional<DIRECTIONS> conditional(lattice, site, labels);
  int current = lattice.value_at(labels, site), best = 0;
  float current_cost = 0.f, smallest = 10 * FORBIDDEN;
  for (int label = 0; label < shape.n_labels; ++label) {
    float cost = conditional.cost(label);
    if (label == current) current_cost = cost;
    if (cost < smallest) smallest = cost, best = label;
  }
  if (smallest < current_cost) lattice.value_at(labels, site) = best;
  if (gains) lattice.value_at(gains, site) = current_cost - smallest;
}
