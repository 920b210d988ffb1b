"""Learn a skip-chain CRF, which tags every mention of a name alike, and compare a plain chain.

The documents are synthetic. A name is a person or a place, drawn afresh for each document, so its
spelling tells nothing. Only some mentions follow a word that hints at the tag, and one hint in
ten misleads. Both models have the same token features and training documents. The skip chain adds
one weight, on a factor from each mention to the next of the same name.
"""

import itertools

import numpy as np

from latticemrf.graphs import FactorGraph, learn_weights

TAGS = ["other", "person", "place"]
HINTS = {"person": "ask", "place": "visit"}
Document = tuple[list[str], list[str]]  # words and tags

# One weight for each token feature and tag, one for each pair of adjacent tags, and the skip's.
N_TOKEN_FEATURES = 4
WEIGHTS = np.eye(3 * N_TOKEN_FEATURES + 9 + 1)
BY_TOKEN = WEIGHTS[: 3 * N_TOKEN_FEATURES].reshape(N_TOKEN_FEATURES, 3, -1)
ADJACENT = WEIGHTS[3 * N_TOKEN_FEATURES : -1].reshape(3, 3, -1)
SAME_TAG = np.eye(3)[..., None] * WEIGHTS[-1]


def invent_document(rng: np.random.Generator) -> Document:
    mentions = []
    for number in rng.choice(100, 3, replace=False):
        tag, wrong = rng.permutation(list(HINTS)).tolist()
        for _ in range(rng.integers(2, 5)):
            before = rng.choice([HINTS[tag], HINTS[wrong], "and"], p=[0.45, 0.05, 0.5])
            mentions.append(([str(before), f"name{number}"], ["other", tag]))
    words, tags = zip(*(mentions[i] for i in rng.permutation(len(mentions))), strict=True)
    return list(itertools.chain(*words)), list(itertools.chain(*tags))


def mentions_of_each_name(words: list[str]) -> list[list[int]]:
    names = dict.fromkeys(word for word in words if word.startswith("name"))
    return [[i for i, word in enumerate(words) if word == name] for name in names]


def build_graph(words: list[str], skips: bool) -> FactorGraph:
    tokens = [
        [True, word.startswith("name"), before == "ask", before == "visit"]
        for before, word in itertools.pairwise(["", *words])
    ]
    places = range(len(words))
    graph = FactorGraph(dict.fromkeys(places, TAGS))
    graph.add_factors([[i] for i in places], features=np.tensordot(tokens, BY_TOKEN, 1))
    graph.add_factors(itertools.pairwise(places), features=ADJACENT)
    for mentions in mentions_of_each_name(words) if skips else ():
        graph.add_factors(itertools.pairwise(mentions), features=SAME_TAG)
    return graph


def train(documents: list[Document], skips: bool) -> np.ndarray:
    graphs = [build_graph(words, skips) for words, _ in documents]
    states = [dict(enumerate(tags)) for _, tags in documents]
    return np.asarray(learn_weights(graphs, states, c2=0.1))


def score(documents: list[Document], weights: np.ndarray, skips: bool) -> tuple[float, float]:
    """Return the share of mentions tagged rightly, and of names tagged alike throughout."""
    right, consistent = [], []
    for words, tags in documents:
        graph = build_graph(words, skips)
        graph.weights = weights
        best = graph.exact_map()
        for mentions in mentions_of_each_name(words):
            right += [best[i] == tags[i] for i in mentions]
            consistent.append(len({best[i] for i in mentions}) == 1)
    return float(np.mean(right)), float(np.mean(consistent))


def main() -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(0)
    training = [invent_document(rng) for _ in range(40)]
    held_out = [invent_document(rng) for _ in range(200)]
    scores = {}
    for model, skips in ("plain chain", False), ("skip chain", True):
        right, consistent = scores[model] = score(held_out, train(training, skips), skips)
        print(f"{model}: {right:.1%} of mentions right, {consistent:.1%} of names consistent")
    return scores


if __name__ == "__main__":
    main()
