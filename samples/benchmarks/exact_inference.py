"""Measure exact inference on factor graphs. DATA holds the UAI 2014 models in uai/.

pgmpy    All marginals of an 8x8 binary grid, against pgmpy's fastest ways to them.
uai      Errors against the published answers, with time and traced peak memory.
scaling  Chains of growing length, and the refusal of a grid that is too wide.
"""

import argparse
import itertools
import os
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import latticemrf as lm
from latticemrf.graphs import FactorGraph

SIDE = 8


def fastest(function, repeats):
    return min(timeit.repeat(function, number=1, repeat=repeats))


def pgmpy(options):
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.inference import BeliefPropagation, VariableElimination
    from pgmpy.models import DiscreteMarkovNetwork, JunctionTree

    rng, names = np.random.default_rng(0), [f"x{site}" for site in range(SIDE**2)]
    edges = [(a, b) for site, (a, b) in enumerate(itertools.pairwise(names), 1) if site % SIDE]
    edges += zip(names, names[SIDE:], strict=False)
    graph, network = FactorGraph(dict.fromkeys(names, 2)), DiscreteMarkovNetwork(edges)
    for scope in [*zip(names), *edges]:
        table = np.exp(rng.normal(size=(2,) * len(scope)))
        graph.add_factor(scope, table)
        network.add_factors(DiscreteFactor(scope, table.shape, table))
    engine = VariableElimination(network)

    def eliminate(wanted):
        return [engine.query([name], show_progress=False) for name in wanted]

    def given_tree():
        # pgmpy's own triangulation is far slower than this tree, of the least width.
        cliques = [tuple(names[first : first + SIDE + 1]) for first in range(SIDE**2 - SIDE)]
        tables = [DiscreteFactor(c, [2] * len(c), np.ones(2 ** len(c))) for c in cliques]
        for factor in network.factors:
            tables[min(names.index(factor.variables[0]), len(tables) - 1)].product(factor)
        tree = JunctionTree(itertools.pairwise(cliques))
        tree.add_factors(*tables)
        propagation = BeliefPropagation(tree)
        propagation.calibrate()
        beliefs = propagation.get_clique_beliefs()
        return [
            beliefs[clique].marginalize(set(clique) - {name}, inplace=False)
            for name, clique in zip(names, cliques + cliques[-1:] * SIDE, strict=True)
        ]

    exact = graph.exact()
    ours = fastest(graph.exact, 20 * options.repeats)
    print(f"latticemrf, all marginals and log Z: {1000 * ours:.1f} ms")
    for title, peer in {
        "variable elimination, all marginals": lambda: eliminate(names),
        "belief propagation on a given tree, all marginals": given_tree,
        "variable elimination, one marginal": lambda: eliminate(names[:1]),
    }.items():
        error = max(abs(f.values / f.values.sum() - exact[f.variables[0]]).max() for f in peer())
        theirs = fastest(peer, options.repeats)
        print(f"pgmpy, {title}: {1000 * theirs:.0f} ms, {theirs / ours:.1f}x, within {error:.0e}")


def uai(options):
    for path in sorted((options.data / "uai").glob("*.uai")):
        graph = FactorGraph.from_uai(path, f"{path}.evid")
        tracemalloc.start()
        result, peak = graph.exact(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        # Every variable is binary, and is listed as its size and two probabilities.
        marginals = np.loadtxt(f"{path}.MAR", skiprows=1)[1:].reshape(-1, 3)[:, 1:]
        log10_error = result.log_partition / np.log(10) - np.loadtxt(f"{path}.PR", skiprows=1)
        print(
            f"{path.stem}: marginals within {abs(marginals - result.marginals).max():.1e}, "
            f"log10 Z within {abs(log10_error):.1e}, {fastest(graph.exact, 1):.2f} s, "
            f"{peak / 1e6:.0f} MB"
        )


def scaling(options):
    for length in (10_000, 100_000):
        graph = FactorGraph.from_grid(lm.GridMRF.ising((1, length), field=0.1))
        print(f"A chain of {length:,}: {fastest(graph.exact, 1):.2f} s")
    graph, start = FactorGraph.from_grid(lm.GridMRF.ising((1000, 1000))), time.perf_counter()
    try:
        graph.exact()
    except MemoryError as error:
        print(f"A 1000x1000 grid is refused in {time.perf_counter() - start:.1f} s: {error}")


def main():
    parts = {part.__name__: part for part in (pgmpy, uai, scaling)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=os.environ.get("LATTICEMRF_DATA", "."))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    FactorGraph({"warm": 2}).exact()
    parts[options.part](options)


if __name__ == "__main__":
    main()
