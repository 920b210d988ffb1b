// Reduce each row of a contiguous array, as grid/last_axis/reference.py does.
#include "common/teams.cuh"

enum Reduction { MIN, MAX, SUM, ARGMIN };

// A team of `lanes` threads takes a row, so a warp reads adjacent values however short rows are.
// `results` holds int for ARGMIN, and else T.
template <class T>
__global__ void reduce_rows(const T* __restrict__ values, long long n_rows, int length, int lanes,
                            int reduction, void* results) {
  int lane = threadIdx.x & (lanes - 1), teams = blockDim.x / lanes;
  // Every thread of a block makes the same number of turns, for the sake of the shuffles.
  for (long long first = (long long)blockIdx.x * teams; first < n_rows;
       first += (long long)gridDim.x * teams) {
    long long row = first + threadIdx.x / lanes;
    const T* entries = values + min(row, n_rows - 1) * length;
    T sign = reduction == MAX ? -1 : 1, own = sign * entries[lane];
    int place = lane;
    for (int index = lane + lanes; index < length; index += lanes) {
      T value = sign * entries[index];
      if (reduction == SUM) {
        own += value;
      } else if (value < own) {
        own = value, place = index;
      }
    }
    T found = reduction == SUM ? over_team(own, lanes, Sum()) : over_team(own, lanes, Smallest());
    if (reduction == ARGMIN) place = over_team(own == found ? place : length, lanes, Smallest());
    if (lane > 0 || row >= n_rows) continue;
    if (reduction == ARGMIN) {
      static_cast<int*>(results)[row] = place;
    } else {
      static_cast<T*>(results)[row] = sign * found;
    }
  }
}
