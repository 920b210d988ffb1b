"""The rules of the schemes that tag spans, as scores of 0 and -inf."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latticemrf.backends.memory import require_memory


class _Scheme(NamedTuple):
    prefixes: str
    continuing: str  # these need a span of their type to be open
    leaving_open: str
    may_stop_open: bool


_SCHEMES = {
    "BIO": _Scheme("BI", "I", "BI", True),
    "BIOES": _Scheme("BIES", "IE", "BI", False),
    "BILOU": _Scheme("BILU", "IL", "BI", False),
}


class TagRules(NamedTuple):
    """Scores that are 0 where a choice is allowed, and ``-inf`` where it is forbidden.

    Attributes
    ----------
    transitions : array of shape (L, L)
        From the row's label to the column's.
    start, end : array of shape (L,)
        At the first and the last token.
    """

    transitions: NDArray[np.float32]
    start: NDArray[np.float32]
    end: NDArray[np.float32]


def tag_rules(labels: Iterable[str], *, scheme: str = "BIO") -> TagRules:
    """Return the scores that forbid tags which do not spell whole spans.

    In BIO, ``I-X`` must follow ``B-X`` or ``I-X``. In BIOES, so must ``E-X``, and nothing else may
    follow those two, not even the end. BILOU is BIOES with L for E and U for S.

    Parameters
    ----------
    labels : iterable of str
        The L names, in the order of the scores. Each is ``"O"``, a prefix and a type such as
        ``"B-PER"``, or a bare prefix.
    scheme : {"BIO", "BIOES", "BILOU"}

    Returns
    -------
    TagRules
        Add its `transitions`, `start` and `end` to a `Chain`'s, or give it to `ChainCRFLayer`.

    Examples
    --------
    >>> from latticemrf.chain import tag_rules
    >>> rules = tag_rules(["O", "B-PER", "I-PER"])
    >>> rules.transitions[0].tolist(), rules.start.tolist()
    ([0.0, 0.0, -inf], [0.0, 0.0, -inf])
    """
    if not isinstance(scheme, str) or scheme not in _SCHEMES:
        raise ValueError(f"scheme must be 'BIO', 'BIOES' or 'BILOU', not {scheme!r}")
    rules, (prefixes, types) = _SCHEMES[scheme], _split(labels, scheme)
    require_memory(np, 8 * len(types) ** 2, f"the rules of {len(types):,} labels")
    continues = np.isin(prefixes, list(rules.continuing))
    is_open = np.isin(prefixes, list(rules.leaving_open))
    may_stop = ~is_open | rules.may_stop_open
    joins = is_open[:, None] & (types[:, None] == types)
    allowed = np.where(continues, joins, may_stop[:, None]), ~continues, may_stop
    return TagRules(*(np.where(each, np.float32(0), np.float32(-np.inf)) for each in allowed))


def _split(labels: Iterable[str], scheme: str) -> tuple[list[str], NDArray[np.intp]]:
    """Return each label's prefix, and a number for its type."""
    if isinstance(labels, str | set | frozenset | dict) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list of names in order, not {type(labels).__name__}")
    known, prefixes, types = _SCHEMES[scheme].prefixes, [], []
    for index, label in enumerate(labels):
        if not isinstance(label, str):
            raise TypeError(f"labels has {label!r} at index {index}: a label is a string")
        prefix, _, kind = label.partition("-")
        if label != "O" and prefix not in set(known):
            wanted = ", ".join(f"'{letter}-'" for letter in known)
            raise ValueError(
                f"labels has {str(label)!r} at index {index}: with scheme={scheme!r}, a label is "
                f"'O' or starts with one of {wanted}"
            )
        prefixes.append(prefix)
        types.append(kind)
    if not prefixes:
        raise ValueError("labels is empty")
    return prefixes, np.unique(types, return_inverse=True)[1]
