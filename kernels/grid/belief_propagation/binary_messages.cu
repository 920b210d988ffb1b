// Belief propagation for two labels, where a message is one number.
// grid/belief_propagation/reference/messages.py defines the steps.
#include "grid/packed/quads.cuh"

// The sums of the costs and all messages but one. Subtracting that one would round small costs.
// With many directions they lie in shared memory, and the incoming messages are read again.
template <int DIRECTIONS> struct Cavities {
  static constexpr bool HELD = DIRECTIONS <= FEW_DIRECTIONS;
  const Quads<DIRECTIONS>& quads;
  const float* messages;
  Quad cost, belief, held_incoming[HELD ? DIRECTIONS : 1], held_without[HELD ? DIRECTIONS : 1];

  __device__ Cavities(const Quads<DIRECTIONS>& quads, const float* messages)
      : quads(quads), messages(messages) {
    belief = cost = quads.costs();
    EACH_DIRECTION_IN_TURN {
      Quad message = read(direction);
      if constexpr (HELD) held_incoming[direction] = message;
      EACH_LANE {
        without(direction, lane) = belief[lane];
        belief[lane] += message[lane];
      }
    }
    Quad later = spread(0.f);
    EACH_DIRECTION_IN_TURN {
      int mirrored = DIRECTIONS - 1 - direction;
      Quad message = incoming(mirrored);
      EACH_LANE {
        without(mirrored, lane) += later[lane];
        later[lane] += message[lane];
      }
    }
  }

  __device__ Quad incoming(int direction) const {
    return HELD ? held_incoming[direction] : read(direction);
  }

  __device__ float& without(int direction, int lane) {
    return HELD ? held_without[direction][lane] : shared_column(direction, 4, threadIdx.x)[lane];
  }

 private:
  __device__ Quad read(int direction) const {
    return quads.at_neighbours(messages, direction, DIRECTIONS, direction ^ 1);
  }
};

template <int DIRECTIONS, bool SOFT>
__global__ void send_binary_messages(LATTICE_PARAMETERS, float* messages, float damping,
                                     float* changes) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Cavities<DIRECTIONS> cavities(quads, messages);
  Quad largest = spread(0.f);
  EACH_DIRECTION_IN_TURN {
    Quad weight = quads.weight(direction), message;
    EACH_LANE {
      float cavity = cavities.without(direction, lane);
      float pull = fabsf(cavity), limit = fabsf(weight[lane]), size = fminf(pull, limit);
      if (SOFT) {
        size += __logf(1.f + __expf(-pull - limit)) - __logf(1.f + __expf(-fabsf(pull - limit)));
      }
      message[lane] = (cavity < 0.f) == (weight[lane] < 0.f) ? size : -size;
    }
    if (damping > 0.f || changes) {
      Quad old = quads.at_sites(messages, DIRECTIONS, direction);
      EACH_LANE {
        float change = old[lane] - message[lane];
        largest[lane] =
            fmaxf(largest[lane], fabsf(change) - ROUNDING * (fabsf(message[lane]) + SOFT));
        message[lane] += damping * change;
      }
    }
    quads.write(messages, message, DIRECTIONS, direction);
  }
  if (changes) quads.write(changes, largest);
}

template <int DIRECTIONS>
__global__ void binary_beliefs(LATTICE_PARAMETERS, const float* messages, float* probabilities,
                               float* energies) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Cavities<DIRECTIONS> cavities(quads, messages);
  // `zero` and `one` are each label's own total, with every term shifted to a smallest value of 0.
  Quad first, second, zero, one, site_energy;
  EACH_LANE {
    zero[lane] = fmaxf(-cavities.cost[lane], 0.f), one[lane] = fmaxf(cavities.cost[lane], 0.f);
  }
  EACH_DIRECTION_IN_TURN {
    Quad message = cavities.incoming(direction);
    EACH_LANE zero[lane] += fmaxf(-message[lane], 0.f), one[lane] += fmaxf(message[lane], 0.f);
  }
  EACH_LANE {
    float belief = cavities.belief[lane], odds = __expf(-fabsf(belief)),
          likelier = 1.f / (1.f + odds);
    first[lane] = belief < 0.f ? odds * likelier : likelier;
    second[lane] = belief < 0.f ? likelier : odds * likelier;
    site_energy[lane] = fminf(zero[lane], one[lane]) + __logf(likelier);
  }
  quads.write(probabilities, first, 2, 0);
  quads.write(probabilities, second, 2, 1);
  Quad energy = site_energy;
  EACH_DIRECTION_IN_TURN {
    Quad weight = quads.weight(direction), incoming = cavities.incoming(direction);
    EACH_LANE {
      float message = incoming[lane];
      float smallest = fminf(zero[lane] - fmaxf(-message, 0.f), one[lane] - fmaxf(message, 0.f));
      float dearer = fabsf(cavities.without(direction, lane)) + fabsf(weight[lane]);
      energy[lane] += 0.5f * (smallest + softmin(0.f, dearer) - site_energy[lane]);
    }
  }
  quads.write(energies, energy);
}
