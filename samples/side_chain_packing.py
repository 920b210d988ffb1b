"""Pack side chains on a synthetic protein, and check max-product against the exact answer.

Each residue picks one of three rotamers. Residues in contact attract, unless their tips clash.
"""

import numpy as np
from scipy.spatial import KDTree

from latticemrf.graphs import FactorGraph

ROTAMERS = ["gauche+", "trans", "gauche-"]
# In ångströms.
STEP, CONTACT, SIDE_CHAIN, BEST_GAP = 3.8, 6.0, 2.0, 3.5


def directions(rng: np.random.Generator, *shape: int) -> np.ndarray:
    vectors = rng.normal(size=(*shape, 3))
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fold(rng: np.random.Generator, n_residues: int) -> np.ndarray:
    """Grow a compact backbone: of a few steps that avoid it, take the nearest to its centre."""
    backbone = np.zeros((1, 3))
    while len(backbone) < n_residues:
        steps = backbone[-1] + STEP * directions(rng, 8)
        steps = steps[KDTree(backbone).query(steps)[0] > STEP - 0.01]
        nearest = np.linalg.norm(steps - backbone.mean(axis=0), axis=1).argsort()[:1]
        backbone = np.vstack([backbone, steps[nearest]])
    return backbone


def packing_problem(n_residues: int, seed: int = 0) -> FactorGraph:
    """Return a graph whose log potentials are energies over -kT."""
    rng = np.random.default_rng(seed)
    backbone = fold(rng, n_residues)
    tips = backbone[:, None] + SIDE_CHAIN * directions(rng, n_residues, len(ROTAMERS))
    contacts = KDTree(backbone).query_pairs(CONTACT, output_type="ndarray")
    gaps = np.linalg.norm(tips[contacts[:, 0], :, None] - tips[contacts[:, 1], None], axis=-1)
    lennard_jones = (BEST_GAP / gaps) ** 12 - 2 * (BEST_GAP / gaps) ** 6

    graph = FactorGraph(dict.fromkeys(range(n_residues), ROTAMERS))
    library = rng.dirichlet([4, 4, 4], n_residues)  # how common each rotamer is
    graph.add_factors(np.arange(n_residues)[:, None], library)
    graph.add_factors(contacts, log_tables=-np.minimum(lennard_jones, 10))
    return graph


def main() -> None:
    graph = packing_problem(40)
    print(f"{len(graph.variables)} residues, {graph.to_networkx().number_of_edges()} contacts")
    best, loopy = graph.exact_map(), graph.max_product(damping=0.5)
    agree = (loopy.labels == best.labels).sum()
    print(f"Exact energy {-best.log_score:.3f} kT")
    print(f"Max-product energy {-loopy.log_score:.3f} kT, with {agree} rotamers the same")
    marginals = graph.exact()
    loosest = min(graph.variables, key=lambda residue: marginals[residue].max())
    print(f"Residue {loosest} is the least certain: {marginals[loosest].round(2)}")


if __name__ == "__main__":
    main()
