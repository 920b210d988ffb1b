"""Write a store as a model file and an evidence file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from scipy import sparse, special

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.files import as_path, obstacle, replacing
from latticemrf.backends.public_calls import warn
from latticemrf.graphs.store import Store
from latticemrf.graphs.uai import potentials

_VALUES_AT_ONCE = 1 << 16
# How far from 1 the rounded probabilities of a published network may add up.
_ROW_TOLERANCE = 1e-3


def save(
    store: Store, path: str | os.PathLike[str], evidence: str | os.PathLike[str] | None, bayes: bool
) -> None:
    """Write both files in full before either takes its place."""
    paths = [as_path(path)] + ([] if evidence is None else [as_path(evidence, "evidence")])
    for target in paths:
        if fault := obstacle(target):
            raise OSError(f"cannot write {target}: {fault}")
    if len({os.path.realpath(target) for target in paths}) < len(paths):
        raise ValueError(f"path and evidence are both {path}: each needs its own file")
    tables = [block.log_tables(store.weights) for block in store.blocks]
    if checks.flag(bayes, "bayes"):
        _require_network(store, tables)
    _check_range(store, tables)
    texts = _model_text(store, tables, "BAYES" if bayes else "MARKOV"), [_evidence_text(store)]
    with ExitStack() as files:
        for target, text in zip(paths, texts, strict=False):
            file = files.enter_context(replacing(target))
            file.writelines(part.encode() for part in text)
            file.flush()


def _model_text(store: Store, tables: list[Array], kind: str) -> Iterator[str]:
    yield f"{kind}\n{len(store.names)}\n{_line(store.sizes().tolist())}"
    yield _line([sum(len(block.scopes) for block in store.blocks)])
    for block in store.blocks:
        yield from (_line([len(scope), *scope]) for scope in block.scopes.tolist())
    for block, logs in zip(store.blocks, tables, strict=True):
        size, repeats = logs[0].size, len(block.scopes) // len(logs)
        step = max(1, _VALUES_AT_ONCE // size)
        for first in range(0, len(logs), step):
            tokens = potentials.format_potentials(logs[first : first + step].ravel())
            for start in range(0, len(tokens), size):
                yield from [f"\n{size}\n{' '.join(tokens[start : start + size])}\n"] * repeats


def _evidence_text(store: Store) -> str:
    pairs = sorted(store.evidence.items())
    return _line([len(pairs), *(number for pair in pairs for number in pair)])


def _line(numbers: list[int]) -> str:
    return " ".join(map(str, numbers)) + "\n"


def _first_factor(store: Store, bad: list[Array]) -> int | None:
    """Return the number of the first factor that has a True. `bad` has one array per block."""
    first = 0
    for block, mask in zip(store.blocks, bad, strict=True):
        if mask.any():
            return first + int(mask.argmax() // mask[0].size)
        first += len(block.scopes)
    return None


def _check_range(store: Store, tables: list[Array]) -> None:
    factor = _first_factor(store, [potentials.beyond_doubles(logs) for logs in tables])
    if factor is None:
        return
    limit = potentials.DECIMAL_RANGE
    worst = _first_factor(store, [potentials.beyond_doubles(logs, limit) for logs in tables])
    if worst is not None:
        raise ValueError(
            f"factor {worst} has a log potential beyond ±{limit:g}, whose potential cannot be "
            "written: use -inf to forbid a state"
        )
    warn(
        f"factor {factor} has a potential beyond the range of a double. It is written in full, "
        "and from_uai reads it, but other programs may read 0 or infinity",
        RuntimeWarning,
    )


def _require_network(store: Store, tables: list[Array]) -> None:
    n_variables, blocks = len(store.names), store.blocks
    rows = [abs(special.logsumexp(logs, axis=-1, keepdims=True)) for logs in tables]
    factor = _first_factor(store, [(row > _ROW_TOLERANCE) | (row.ndim == 1) for row in rows])
    if factor is not None:
        raise ValueError(
            f"bayes=True, but factor {factor} does not sum to 1 over its last variable"
        )
    scopes = [scope for block in blocks for scope in block.scopes.tolist()]
    counts = np.bincount(np.array([scope[-1] for scope in scopes], int), minlength=n_variables)
    for variable in np.flatnonzero(counts != 1):
        raise ValueError(
            f"bayes=True, but {store.names[variable]!r} is the last variable of "
            f"{counts[variable]} factors, not of one"
        )
    arcs = np.array([(parent, scope[-1]) for scope in scopes for parent in scope[:-1]], int)
    if len(arcs):
        matrix = sparse.csr_matrix((np.ones(len(arcs)), tuple(arcs.T)), (n_variables, n_variables))
        _, parts = sparse.csgraph.connected_components(matrix, connection="strong")
        for variable in np.flatnonzero(np.bincount(parts)[parts] > 1):
            raise ValueError(f"bayes=True, but {store.names[variable]!r} is its own ancestor")
