"""Number the labels of tokens, of which some may have none, or a set of candidates."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import warn
from latticemrf.chain.borrowed import IGNORED_TAG
from latticemrf.chain.crf.corpus import place
from latticemrf.chain.sequences import NO_TAG


@dataclass(frozen=True)
class Labels:
    """What is known of each token's label, in arrays on the host."""

    classes: list[Any]  # sorted
    tags: Array  # (tokens,) int32: an index into `classes`, or NO_TAG if several are allowed
    allowed: Array | None  # (tokens, L) bool, or None if every token has its tag


def check_marker(ignore_label: Any, classes: Iterable[Any] = ()) -> None:
    """Refuse a marker that no label could be compared with, or that is a fitted class."""
    if type(ignore_label).__hash__ is None or _is_array(ignore_label):
        raise TypeError(
            f"ignore_label must be one value, such as None, '?' or -100, not {ignore_label!r:.40}"
        )
    if any(map(_marker_test(ignore_label), classes)):
        raise ValueError(
            f"ignore_label is {ignore_label!r}, which was learned as a class: fit again"
        )


def number_labels(labels: list[Any], offsets: Array, ignore_label: Any) -> Labels:
    """Find the classes, among labels and sets of them. The marker `ignore_label` is not one."""
    is_marker = _marker_test(ignore_label)
    sets = {row: label for row, label in enumerate(labels) if isinstance(label, set)}
    try:
        found = {label for label in labels if not isinstance(label, set)}
        candidates = set().union(*sets.values())
        classes = sorted(candidates.union(label for label in found if not is_marker(label)))
    except TypeError as error:
        _refuse_bad_labels(labels, offsets, is_marker)
        raise TypeError(
            f"the labels in y must be of one kind that sorts: {error}. "
            "If one marks the tokens that have no label, pass it as ignore_label="
        ) from None
    is_bad = (_is_missing(label) or _is_array(label) or is_marker(label) for label in classes)
    if any(is_bad) or not all(sets.values()):
        _refuse_bad_labels(labels, offsets, is_marker)
    _warn_of_ignored_tag(classes)
    index = {label: number for number, label in enumerate(classes)}
    numbered = (NO_TAG if isinstance(label, set) else index.get(label, NO_TAG) for label in labels)
    tags = np.fromiter(numbered, np.int32, len(labels))
    if tags.min() != NO_TAG:
        return Labels(classes, tags, None)
    require_memory(np, 3 * len(tags) * len(classes), "a table of the labels that y allows")
    allowed = (tags[:, None] == np.arange(len(classes))) | (tags[:, None] == NO_TAG)
    for row, members in sets.items():
        chosen = [index[label] for label in members]
        allowed[row] = False
        allowed[row, chosen] = True
        tags[row] = chosen[0] if len(chosen) == 1 else NO_TAG
    if not is_informative(tags, allowed).any():
        raise ValueError("y has no labelled token to learn from")
    return Labels(classes, tags, allowed)


def is_informative(tags: Array, allowed: Array) -> Array:
    """Mark the tokens that have a tag, or a set of candidates that rules some label out."""
    return (tags != NO_TAG) | ~allowed.all(axis=1)


def accuracy(guesses: list[Any], labels: list[Any], offsets: Array, ignore_label: Any) -> float:
    """Return the share of the labelled tokens whose guess is their label, or is in their set."""
    is_marker = _marker_test(ignore_label)
    _refuse_bad_labels(labels, offsets, is_marker, hashed=False)
    hits = [
        guess in label if isinstance(label, set) else guess == label
        for guess, label in zip(guesses, labels, strict=True)
        if not is_marker(label)
    ]
    if not hits:
        raise ValueError("y has no labelled token to score")
    return float(sum(hits) / len(hits))


def _marker_test(ignore_label: Any) -> Callable[[Any], bool]:
    if ignore_label is None:
        return lambda label: label is None
    if _is_missing(ignore_label):  # NaN equals nothing, and pandas swaps it with None and NA
        return _is_missing
    markers = {ignore_label}
    return lambda label: type(label).__hash__ is not None and label in markers


def _is_missing(label: Any) -> bool:
    is_nan = isinstance(label, numbers.Real) and label != label
    return is_nan or label is None or type(label).__name__ == "NAType"  # the last is pandas's


def _is_array(label: Any) -> bool:
    """Tensors hash by identity, so each would be a class of its own."""
    return hasattr(label, "ndim") and not isinstance(label, np.generic)


def _warn_of_ignored_tag(classes: list[Any]) -> None:
    """Hugging Face's data has -100 among labels that count from 0."""
    if classes and all(isinstance(label, numbers.Real) for label in classes):
        negative = [label for label in classes if label < 0]
        if negative == [IGNORED_TAG]:
            warn(
                f"y has the label {IGNORED_TAG}, which ChainCRF learns as a class. If it marks "
                f"tokens that have no label, pass ignore_label={IGNORED_TAG}"
            )


def _refuse_bad_labels(
    labels: list[Any], offsets: Array, is_marker: Callable[[Any], bool], hashed: bool = True
) -> None:
    """Raise about the first bad label. Those that are not `hashed` need only compare."""
    for row, label in enumerate(labels):
        if type(label) in (str, int):
            continue
        if isinstance(label, set):
            if not label or any(is_marker(each) or _is_missing(each) for each in label):
                raise ValueError(
                    f"y, {place(row, offsets)}: a set of candidates must hold one label or more, "
                    f"and nothing else, not {label!r:.40}"
                )
        elif _is_missing(label) and not is_marker(label):
            raise ValueError(
                f"y, {place(row, offsets)}: the label is missing ({label}). If such tokens are "
                f"meant to have none, pass ignore_label={'None' if label is None else 'np.nan'}"
            )
        if not hashed:
            continue
        if any(map(_is_array, label if isinstance(label, set) else [label])):
            raise TypeError(f"y, {place(row, offsets)}: the label is an array. Take its .item()")
        if type(label).__hash__ is None and not isinstance(label, set):
            raise TypeError(
                f"y, {place(row, offsets)}: the label {label!r:.40} is not hashable. "
                "Give candidates as a set"
            )
