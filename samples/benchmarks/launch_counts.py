"""Count what the cuts of graph_cuts.py ask of a GPU, on the emulator. Nothing is timed.

From a clone, with g++: ``python -m samples.benchmarks.launch_counts SIDE [PROBLEM ...]``.
A problem of side 1024 takes a minute, and one with seeds alone far longer.
"""

import sys

import latticemrf as lm
from samples.benchmarks.graph_cuts import binary_problems
from tests.emulator.fake_cupy import counters, cupy


def main(side: int, chosen: list[str]) -> None:
    sys.modules["cupy"] = cupy
    lm.available_backends()  # so that the probe is not counted
    for name, unary, weight, weights in binary_problems(side):
        if chosen and name.split()[0] not in chosen:
            continue
        mrf = lm.GridMRF(cupy.asarray(unary), lm.Potts(weight), weights=weights)
        counters.reset()
        lm.graph_cut(mrf)
        print(
            f"{name}: {counters.launches.total()} launches, {counters.operations.total()} array "
            f"operations, {counters.waits} waits, {counters.to_device.count} uploads"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
