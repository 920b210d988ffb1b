"""Parse a model file. Nothing is allocated by a count that it declares, only by what it holds."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.graphs.store import MOST_ARITY
from latticemrf.graphs.uai.potentials import logarithms
from latticemrf.graphs.uai.words import LARGEST, Words


@dataclass(frozen=True)
class ModelFile:
    """What a file holds. The tables lie end to end, each with its last variable fastest."""

    n_states: Array
    scopes: list[list[int]]
    shapes: list[tuple[int, ...]]
    table_starts: Array
    log_values: Array


def read_model(path: Path) -> ModelFile:
    """Read a MARKOV or BAYES file. Both are products of their tables."""
    words = Words(path)
    if not words.words or words.words[0].upper() not in ("MARKOV", "BAYES"):
        words.expected(0, "MARKOV or BAYES")
    words.position = 1
    n_variables = words.integer("the number of variables")
    n_states = words.integers(n_variables, "the number of states of variable {}", least=1)
    scopes = _scopes(words, words.integer("the number of factors"), n_variables)
    counts = n_states.tolist()
    shapes = [tuple([counts[variable] for variable in scope]) for scope in scopes]
    sizes = list(map(math.prod, shapes))
    log_values = _tables(words, sizes)
    return ModelFile(n_states, scopes, shapes, np.cumsum([0, *sizes]), log_values)


def _scopes(words: Words, n_factors: int, n_variables: int) -> list[list[int]]:
    numbers, scopes = words.numbers, []
    for factor in range(n_factors):
        first = words.position + 1
        # Array operations on one scope are slow, so they only word the errors.
        try:
            scope = list(map(int, words.words[first : first + int(words.words[first - 1])]))
            plain = len(scope) == numbers[first - 1] <= MOST_ARITY
            plain = plain and min(scope) >= 0 and max(scope) < n_variables
        except (ValueError, IndexError):
            plain = False
        if plain:
            words.position = first + len(scope)
        else:
            what = f"the number of variables of factor {factor}"
            arity = words.integer(what, most=min(n_variables, MOST_ARITY))
            what = f"a variable of factor {factor}"
            scope = words.integers(arity, what, most=n_variables - 1).tolist()
        if len(set(scope)) < len(scope):
            words.refuse(first, f"factor {factor} names a variable twice: {scope}")
        scopes.append(scope)
    return scopes


def _tables(words: Words, sizes: list[int]) -> Array:
    """Return the logarithms of all entries, or raise about the first fault in the file."""
    n_words = len(words.words)
    heads = words.position + np.cumsum([0, *(min(size, LARGEST) + 1 for size in sizes)])
    declared = words.numbers[heads[:-1][heads[:-1] < n_words]]
    n_sound = int(np.append(declared == np.diff(heads)[: len(declared)] - 1, False).argmin())

    is_entry = np.zeros(min(heads[n_sound], n_words), bool)
    is_entry[heads[0] :], is_entry[heads[:n_sound]] = True, False
    places = np.flatnonzero(is_entry)
    logs = logarithms(words.words, words.numbers, places)
    bad = places[np.isnan(logs)]
    if len(bad) or heads[n_sound] > n_words:
        place = int(bad[0]) if len(bad) else n_words
        factor = int(np.searchsorted(heads, place)) - 1
        entry = f"entry {place - heads[factor]} of {sizes[factor]} in the table of factor {factor}"
        words.expected(place, f"{entry} (a finite number, at least 0)")
    if n_sound < len(sizes):
        what = f"{sizes[n_sound]}, the size of the table of factor {n_sound}"
        words.expected(int(heads[n_sound]), what)
    if heads[-1] < n_words:
        words.expected(int(heads[-1]), f"the end of the file after {len(sizes)} tables")
    return logs
