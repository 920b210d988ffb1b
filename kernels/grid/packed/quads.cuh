// Two-label kernels give a thread four adjacent sites of a half row, for vector loads and stores.
#include "common/quad.cuh"
#include "grid/packed/lattice.cuh"

// A spin is the byte 0x01, 0xff or, as padding, 0. Its bits, moved into place, spell 1.f, -1.f
// or 0.f, which is faster than a conversion.
__device__ inline Quad load_quad(const Spin* first) {
  unsigned bytes = *reinterpret_cast<const unsigned*>(first);
  Quad quad;
  EACH_LANE {
    unsigned magnitude = (bytes >> 8 * lane & 1u) * 0x3f800000u;
    quad[lane] = __uint_as_float(magnitude | (bytes << (24 - 8 * lane) & 0x80000000u));
  }
  return quad;
}

__device__ inline void store_quad(Spin* first, Quad quad) {
  unsigned bytes = 0;
  EACH_LANE bytes |= (quad[lane] > 0.f ? 0x01u : quad[lane] < 0.f ? 0xffu : 0u) << 8 * lane;
  *reinterpret_cast<unsigned*>(first) = bytes;
}

template <int DIRECTIONS> struct Quads {
  Lattice<DIRECTIONS> lattice;
  Site site;  // the first of the four

  __device__ Quads(const Lattice<DIRECTIONS>& lattice)
      : lattice(lattice), site(lattice.locate(thread_index(), 4)) {}

  template <class T>
  __device__ Quad at_sites(const T* packed, int n_planes = 1, int plane = 0) const {
    return load_quad(lattice.planes(packed, site, n_planes, plane).first);
  }

  // Keeps the padding at zero, which is what `at_neighbours` relies on at the right border.
  template <class T>
  __device__ void write(T* packed, Quad quad, int n_planes = 1, int plane = 0) const {
    EACH_LANE quad[lane] = site.x + 2 * lane < lattice.width ? quad[lane] : 0.f;
    store_quad(lattice.planes(packed, site, n_planes, plane).first, quad);
  }

  // The values at the neighbours, or 0 where there is none.
  template <class T>
  __device__ Quad at_neighbours(const T* packed, int direction, int n_planes = 1,
                                int plane = 0) const {
    return neighbours_in_item(packed, site.item, direction, n_planes, plane);
  }

  __device__ Quad costs() const {
    return lattice.costs ? at_sites(lattice.costs) : spread(lattice.field);
  }

  // A shared weight is not zeroed at the borders, so use this only to multiply `at_neighbours`.
  __device__ Quad unmasked_weight(int direction) const {
    if (!lattice.weights) return spread(lattice.weight);
    int item = lattice.edges_shared ? 0 : site.item, kind = direction >> 1;
    if (direction & 1)
      return neighbours_in_item(lattice.weights, item, direction, DIRECTIONS / 2, kind);
    Site holder = {item, site.y, site.x, true, site.z};
    return load_quad(lattice.planes(lattice.weights, holder, DIRECTIONS / 2, kind).first);
  }

  __device__ Quad weight(int direction) const {
    Quad quad = unmasked_weight(direction);
    EACH_LANE {
      Site each = {0, site.y, site.x + 2 * lane, true, site.z};
      if (!lattice.neighbour(each, direction).exists) quad[lane] = 0.f;
    }
    return quad;
  }

  // The cost of spin +1 minus that of spin -1, given the neighbours' (mean) spins.
  template <class T> __device__ Quad field(const T* spins) const {
    Quad total = costs();
    EACH_DIRECTION_IN_TURN {
      Quad w = unmasked_weight(direction), spin = at_neighbours(spins, direction);
      EACH_LANE total[lane] -= w[lane] * spin[lane];
    }
    return total;
  }

  // The unary cost plus half of the pair costs, expected under (mean) spins.
  template <class T> __device__ Quad energy(const T* spins) const {
    Quad total = costs(), spin = at_sites(spins);
    EACH_LANE total[lane] = 0.5f * (fabsf(total[lane]) + total[lane] * spin[lane]);
    EACH_DIRECTION_IN_TURN {
      Quad w = weight(direction), other = at_neighbours(spins, direction);
      EACH_LANE total[lane] += 0.25f * (fabsf(w[lane]) - w[lane] * spin[lane] * other[lane]);
    }
    return total;
  }

 private:
  template <class T>
  __device__ Quad neighbours_in_item(const T* packed, int item, int direction, int n_planes,
                                     int plane) const {
    int z = lattice.wrapped(site.z + step_z<DIRECTIONS>(direction), lattice.depth);
    int y = site.y + step_y<DIRECTIONS>(direction);
    int x = (site.x & 1) + step_x<DIRECTIONS>(direction);
    if (!lattice.has_slice(z)) return spread(0.f);
    if (unsigned(y) >= unsigned(lattice.height)) {
      if (!lattice.periodic) return spread(0.f);
      y = y < 0 ? lattice.height - 1 : 0;
    }
    const T* row = lattice.planes(packed, {item, y, x & 1, true, z}, n_planes, plane).first;
    int start = site.x >> 1, last = (lattice.width >> 1) - 1;  // of a half row, on a torus
    Quad quad = load_quad(row + start);
    if (x < 0) {
      float before = start > 0 ? row[start - 1] : lattice.periodic ? row[last] : T(0);
      quad = {before, quad[0], quad[1], quad[2]};
    } else if (x > 1) {
      quad = {quad[1], quad[2], quad[3], float(start + 4 < lattice.pitch ? row[start + 4] : T(0))};
      if (lattice.periodic && last < start + 4) {
        EACH_LANE if (start + lane == last) quad[lane] = row[0];
      }
    }
    return quad;
  }
};
