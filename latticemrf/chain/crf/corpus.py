"""Check X and y, and lay their sequences end to end."""

import itertools
import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.pieces import pieces
from latticemrf.backends.predictions import Predictions
from latticemrf.chain.crf.named import LARGEST_FEATURE, out_of_range, read_named


@dataclass(frozen=True)
class Corpus:
    """Sequence b has the rows of `matrix` from ``offsets[b]`` to ``offsets[b + 1]``."""

    matrix: Any  # tokens by features, of floats: a CSR array, or a dense one on any device
    offsets: Array  # int64, on the host
    columns: dict[str, int] | None = None  # None if the features have no names
    origin: Origin = Origin()  # noqa: RUF009
    headings: list[str] | None = None  # the columns of data frames, if all are strings

    @property
    def n_tokens(self) -> int:
        return int(self.offsets[-1])

    def split(self, by_token: list[Any]) -> list[list[Any]]:
        """Cut a list with one entry per token into one list per sequence."""
        bounds = itertools.pairwise(self.offsets.tolist())
        return Predictions(by_token[first:stop] for first, stop in bounds)


def read_features(X: Any, columns: dict[str, int] | None = None) -> Corpus:
    """Read features of any kind. Given `columns`, other names are ignored."""
    sequences = _list_sequences(X, "X", "tokens")
    offsets = np.cumsum([0, *map(_length, sequences)], dtype=np.int64)
    filled = {item: sequence for item, sequence in enumerate(sequences) if _length(sequence)}
    headings = _read_headings(filled)
    if any(map(sparse.issparse, filled.values())):
        return Corpus(_read_sparse(filled, offsets), offsets)
    if _holds_numbers(filled.values()):
        matrix, origin = _read_dense(filled, offsets)
        return Corpus(matrix, offsets, origin=origin, headings=headings)
    matrix, columns = read_named(sequences, columns)
    return Corpus(matrix, offsets, columns)


def read_labels(y: Any, lengths: list[int]) -> list[Any]:
    """Return the labels of sequences with these lengths as one list."""
    sequences = _list_sequences(y, "y", "labels")
    if len(sequences) != len(lengths):
        raise ValueError(f"X has {len(lengths):,} sequences, but y has {len(sequences):,}")
    labels: list[Any] = []
    for item, (sequence, length) in enumerate(zip(sequences, lengths, strict=True)):
        if _length(sequence) != length:
            raise ValueError(
                f"sequence {item} has {length:,} tokens in X, but {_length(sequence):,} labels in y"
            )
        if getattr(sequence, "ndim", 1) != 1:
            raise ValueError(f"y[{item}] must have one label per token, not shape {sequence.shape}")
        labels += sequence.tolist() if hasattr(sequence, "tolist") else sequence
    return labels


def place(row: int, offsets: Array) -> str:
    """Name a token for an error."""
    item = int(np.searchsorted(offsets, row, side="right")) - 1
    return f"sequence {item}, token {row - offsets[item]}"


def _is_sequence(value: Any) -> bool:
    unfit = isinstance(value, str | bytes | Mapping | Set) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not unfit


def _length(sequence: Any) -> int:
    return int(sequence.shape[0]) if hasattr(sequence, "shape") else len(sequence)


def _list_sequences(value: Any, name: str, parts: str) -> list[Any]:
    if not _is_sequence(value) or sparse.issparse(value):
        raise TypeError(f"{name} must be a list of sequences, not {type(value).__name__}")
    sequences = list(value)
    for item, sequence in enumerate(sequences):
        if not (type(sequence) is list or _is_sequence(sequence) or sparse.issparse(sequence)):
            raise TypeError(
                f"{name} must be a list of sequences of {parts}, but {name}[{item}] is "
                f"{sequence!r:.40}. Pass one sequence as [{name}]"
            )
    return [each if hasattr(each, "shape") else list(each) for each in sequences]


def _holds_numbers(sequences: Iterable[Any]) -> bool:
    """Judge by the first feature whether the sequences are arrays or nested lists of numbers."""
    for sequence in sequences:
        if getattr(getattr(sequence, "dtype", None), "kind", "") in tuple("OSTU"):
            sequence = sequence.tolist()
        if not isinstance(sequence, list):
            return True
        for token in sequence:
            if sparse.issparse(token):
                raise TypeError("X has sparse rows: join each sequence's with scipy.sparse.vstack")
            if not _is_sequence(token) or not hasattr(token, "__len__"):
                return isinstance(token, numbers.Number)
            if len(token):
                return not isinstance(next(iter(token)), str | bytes)
    return False


def _read_headings(sequences: dict[int, Any]) -> list[str] | None:
    """A data frame is read as an array, so its columns must be numbers, in one order."""
    frames = {item: each for item, each in sequences.items() if hasattr(each, "columns")}
    for item, frame in frames.items():
        if np.asarray(frame).dtype == object:
            raise TypeError(
                f"X[{item}] is a data frame of mixed or non-numeric columns: pass "
                "frame.astype(float), or frame.to_dict('records') for named features"
            )
        if list(frame.columns) != list(frames[first := next(iter(frames))].columns):
            raise ValueError(f"X[{item}] must have the columns of X[{first}], in the same order")
    names = list(next(iter(frames.values())).columns) if frames else []
    return list(map(str, names)) if names and all(isinstance(each, str) for each in names) else None


def _check_shapes(blocks: dict[int, Any]) -> None:
    first = next(iter(blocks))
    for item, block in blocks.items():
        if block.ndim != 2:
            raise ValueError(
                f"X must be a list of arrays of shape (tokens, features), but X[{item}] has "
                f"shape {block.shape}. Pass one sequence as [X]"
            )
        if block.shape[1] != blocks[first].shape[1]:
            raise ValueError(
                f"X[{item}] has {block.shape[1]:,} features, "
                f"but X[{first}] has {blocks[first].shape[1]:,}"
            )


def _float_type(blocks: Iterable[Any]) -> type:
    fits = all(np.can_cast(dtype, np.float32) for dtype in {block.dtype for block in blocks})
    return np.float32 if fits else np.float64


def _read_dense(sequences: dict[int, Any], offsets: Array) -> tuple[Array, Origin]:
    taken = {item: arrays.take_in(sequence, f"X[{item}]") for item, sequence in sequences.items()}
    blocks = {item: block for item, (block, _) in taken.items()}
    _check_shapes(blocks)
    (first, origin), dtype = next(iter(taken.values())), _float_type(blocks.values())
    xp, n_tokens, width = arrays.namespace(first), int(offsets[-1]), first.shape[1]
    with arrays.device_of(first), np.errstate(over="ignore"):
        require_memory(xp, n_tokens * width * np.dtype(dtype).itemsize, "a copy of X")
        matrix = xp.empty((n_tokens, width), dtype)
        for item, block in blocks.items():
            matrix[offsets[item] : offsets[item + 1]] = arrays.beside(block, first)
        for (rows,) in pieces(matrix, (n_tokens,), width):
            if bad := arrays.first_index(~(abs(matrix[rows]) <= LARGEST_FEATURE)):
                where = place((rows.start or 0) + bad[0], offsets)
                raise ValueError(f"X, {where}: {out_of_range(bad[1], float(matrix[rows][bad]))}")
    return matrix, origin


def _read_sparse(sequences: dict[int, Any], offsets: Array) -> sparse.csr_array:
    blocks = {
        item: each
        if sparse.issparse(each)
        else arrays.to_host(arrays.take_in(each, f"X[{item}]")[0])
        for item, each in sequences.items()
    }
    _check_shapes(blocks)
    for item, block in blocks.items():
        if block.dtype.kind == "c":
            raise TypeError(f"X[{item}] must hold real numbers, not dtype {block.dtype}")
    parts = [sparse.csr_array(block, dtype=np.float64) for block in blocks.values()]
    matrix = sparse.vstack(parts, format="csr")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if bad := arrays.first_index(~(abs(matrix.data) <= LARGEST_FEATURE)):
        where = place(int(np.searchsorted(matrix.indptr, bad[0], side="right")) - 1, offsets)
        raise ValueError(f"X, {where}: {out_of_range(int(matrix.indices[bad]), matrix.data[bad])}")
    return matrix
