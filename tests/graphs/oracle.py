"""Random factor graphs, and their answers by enumeration, which uses nothing from the library."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from latticemrf.graphs import FactorGraph


@dataclass
class Model:
    """Variables 0 to n - 1, and ``(scope, log table)`` for each factor."""

    sizes: list
    factors: list

    def graph(self):
        graph = FactorGraph(dict(enumerate(self.sizes)))
        for scope, table in self.factors:
            graph.add_factor(scope, log_table=table)
        return graph

    def log_joint(self, evidence=None):
        """Return every assignment's log score, which is -inf where it contradicts the evidence."""
        states = np.indices(self.sizes)
        scores = np.zeros(self.sizes)
        for scope, table in self.factors:
            scores += np.asarray(table)[tuple(states[variable] for variable in scope)]
        for variable, state in (evidence or {}).items():
            scores[states[variable] != state] = -np.inf
        return scores

    def log_partition(self, evidence=None):
        return float(logsumexp(self.log_joint(evidence)))

    def marginal(self, scope, evidence=None):
        """Return the joint distribution of some variables, with an axis for each, in that order."""
        scores = self.log_joint(evidence)
        joint = np.exp(scores - scores.max())
        return np.einsum(joint / joint.sum(), range(joint.ndim), list(scope))

    def marginals(self, evidence=None):
        return [self.marginal([variable], evidence) for variable in range(len(self.sizes))]


def with_random_tables(rng, sizes, scopes, scale=1.0, zeros=0.0):
    """Draw log tables. A share `zeros` of entries is forbidden, but one assignment never is."""
    rng = np.random.default_rng(rng)
    allowed, factors = rng.integers(sizes), []
    for scope in scopes:
        scope, shape = list(scope), [sizes[variable] for variable in scope]
        forbidden = np.array(rng.random(shape) < zeros)
        forbidden[tuple(allowed[scope])] = False
        factors.append((scope, np.where(forbidden, -np.inf, scale * rng.normal(size=shape))))
    return Model(list(sizes), factors)


def random_model(rng, n=7, n_factors=10, max_states=3, max_arity=3, **tables):
    """Draw a graph that may have loops, lone or one-state variables, and constant factors."""
    rng = np.random.default_rng(rng)
    sizes = rng.choice([1, *list(range(2, max_states + 1)) * 3], n).tolist()
    arities = rng.choice([0, 1, *list(range(2, max_arity + 1)) * 3], n_factors)
    scopes = [rng.permutation(n)[:arity].tolist() for arity in arities]
    return with_random_tables(rng, sizes, scopes, **tables)


def random_tree(rng, n=7, max_states=3, max_arity=3, **tables):
    """Draw a connected factor graph with no loop, and a factor on each variable alone."""
    rng = np.random.default_rng(rng)
    scopes, joined = [[variable] for variable in range(n)], 1
    while joined < n:
        new = range(joined, min(n, joined + rng.integers(1, max_arity)))
        scopes.append(rng.permutation([rng.integers(joined), *new]).tolist())
        joined = new.stop
    return with_random_tables(rng, rng.integers(2, max_states + 1, n).tolist(), scopes, **tables)


def random_evidence(rng, model, count=2):
    """Observe `count` variables, at states that are possible together."""
    rng = np.random.default_rng(rng)
    states = rng.choice(np.argwhere(model.log_joint() > -np.inf))
    return {v: int(states[v]) for v in rng.permutation(len(model.sizes))[:count].tolist()}


def pedigree():
    """Two founders with two genes each, and three children whose unordered genes are seen."""
    first, second, gene = np.indices((3, 3, 3))
    with np.errstate(divide="ignore"):
        passes = np.log((1.0 * (gene == first) + (gene == second)) / 2)
    factors = [([founder], np.log([0.5, 0.3, 0.2])) for founder in range(4)]
    for child, (a, b) in zip((4, 6, 8), [(0, 1), (1, 2), (0, 2)], strict=True):
        seen = np.full((3, 3), -np.inf)
        seen[a, b] = seen[b, a] = 0
        factors += [
            ([0, 1, child], passes),
            ([2, 3, child + 1], passes),
            ([child, child + 1], seen),
        ]
    return Model([3] * 10, factors)
