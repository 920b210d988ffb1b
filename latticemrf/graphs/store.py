"""What a factor graph holds, as the algorithms see it.

Variables are numbered in the order in which they were added. Factors are kept on the host, in
`FactorBlock`s of one shape. An algorithm needs:

- ``store.sizes()``, each variable's number of states;
- ``store.groups()``, the factors in few blocks (``store.blocks`` has them as they were added);
- ``block.log_tables(store.weights)``, their log potentials;
- ``store.observed(evidence)``, each variable's observed state, or `FREE`.
"""

import contextlib
import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, Origin
from latticemrf.grid.marginals.junction_tree import planning

Evidence: TypeAlias = Mapping[Any, Any]
_T = TypeVar("_T")

FREE = planning.FREE
# NumPy allows 64 axes, and the algorithms add a few to a table's.
MOST_ARITY = 60
# Sums of millions of log potentials within this bound cannot overflow.
LARGEST_LOG = 1e300
# A shared table is repeated, so that its factors can join a group, up to this many values.
_CHEAP_TO_REPEAT = 1 << 14
# Up to this many named states are searched, and more get an index.
_CHEAP_TO_SEARCH = 64


@dataclass(frozen=True, eq=False)
class FactorBlock:
    """F factors of one shape, F at least 1. The arrays are never changed.

    A scope holds no variable twice, and may be empty. A log potential may be -inf.
    """

    scopes: Array  # (F, arity) int64
    values: Array  # float64: (F or 1, *shape) log potentials, or (F or 1, *shape, K) features

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1 : 1 + self.scopes.shape[1]])

    @property
    def has_features(self) -> bool:
        return bool(self.values.ndim > 1 + self.scopes.shape[1])

    def log_tables(self, weights: Array | None) -> Array:
        """Return the log potentials, ``(F or 1, *shape)``."""
        if not self.has_features:
            return self.values
        with np.errstate(over="ignore", invalid="ignore"):
            tables = np.einsum("...k,k->...", self.values, np.asarray(weights))
        if not (abs(tables) <= LARGEST_LOG).all():
            raise ValueError(f"features times weights pass {LARGEST_LOG:g}: scale them down")
        return tables


@dataclass(eq=False)
class Store:
    """The variables, factors, weights and evidence of one graph."""

    numbers: dict[Hashable, int] = field(default_factory=dict)  # by name
    names: list[Hashable] = field(default_factory=list)
    states: list[Sequence[Hashable]] = field(default_factory=list)  # a range, or a tuple of names
    blocks: list[FactorBlock] = field(default_factory=list)
    weights: Array | None = None  # (K,) float64; set as soon as a block has features
    evidence: dict[int, int] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)  # the kind of array that results are
    _derived: tuple[tuple[int, int], dict[Hashable, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": None}

    def copy(self) -> "Store":
        """Return a store that can change independently of this one. They share the blocks."""
        return Store(**{name: copy.copy(value) for name, value in self.__getstate__().items()})

    def derived(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Return `make()`, which is kept until a variable or a factor is added."""
        version, kept = (len(self.names), len(self.blocks)), self._derived
        if kept is None or kept[0] != version:
            self._derived = kept = version, {}
        if key not in kept[1]:
            kept[1][key] = make()
        value: _T = kept[1][key]
        return value

    def add_variables(self, names: Sequence[Hashable], states: Sequence[Hashable]) -> None:
        """Add variables with the same states, under names that are known to be new."""
        first = len(self.names)
        self.numbers.update(zip(names, range(first, first + len(names)), strict=True))
        self.names.extend(names)
        self.states.extend([states] * len(names))

    def sizes(self) -> Array:
        """Return each variable's number of states, as int64."""
        return np.fromiter(map(len, self.states), np.int64, len(self.states))

    def groups(self) -> list[FactorBlock]:
        """Return the factors with blocks of one shape joined, except large shared tables."""
        return self.derived("groups", lambda: join_alike(self.blocks))

    def number(self, name: Hashable, argument: str) -> int:
        """Return the number of the variable that `argument` names."""
        try:
            return self.numbers[name]
        except KeyError:
            raise ValueError(f"{argument} names {name!r}, which is not a variable") from None
        except TypeError:
            raise TypeError(f"{argument} holds {name!r}, but a name must be hashable") from None

    def numbered(self, names: Iterable[Hashable], argument: str) -> list[int]:
        """Return the numbers of a collection of variables."""
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise TypeError(f"{argument} must be a list of variables' names, not {names!r}")
        return [self.number(name, argument) for name in names]

    def assignment(self, states: Evidence, argument: str) -> dict[int, int]:
        """Turn ``{name: state}`` into numbers."""
        if not isinstance(states, Mapping):
            raise TypeError(f"{argument} must be a dict of states, not {type(states).__name__}")
        numbered = {}
        for name, state in states.items():
            variable = self.number(name, argument)
            numbered[variable] = self._state_number(variable, state, f"{argument}[{name!r}]")
        return numbered

    def _state_number(self, variable: int, state: Any, argument: str) -> int:
        states = self.states[variable]
        if getattr(state, "ndim", None) == 0:
            state = state.item()
        if isinstance(states, range):
            state = int(state) if isinstance(state, bool) else state
            return checks.whole_number(state, argument, 0, len(states) - 1)
        with contextlib.suppress(KeyError, TypeError, ValueError):
            hash(state)  # an array would compare equal to its one element
            if len(states) <= _CHEAP_TO_SEARCH:
                return states.index(state)
            return self.derived(variable, lambda: {s: i for i, s in enumerate(states)})[state]
        shown = list(states[:_CHEAP_TO_SEARCH])
        more = f" or {len(states) - _CHEAP_TO_SEARCH:,} more" * (len(states) > _CHEAP_TO_SEARCH)
        raise ValueError(f"{argument} must be one of {shown}{more}, not {state!r}")

    def observed(self, evidence: Evidence | None = None) -> Array:
        """Return each variable's state or `FREE`. A query's evidence overrides the graph's."""
        given = self.evidence | ({} if evidence is None else self.assignment(evidence, "evidence"))
        observed = np.full(len(self.names), FREE, np.int64)
        observed[list(given)] = list(given.values())
        return observed

    def log_score(self, labels: Array) -> float:
        """Return the sum of the log potentials at host labels, one per variable."""
        total = 0.0
        for group in self.groups():
            tables = group.log_tables(self.weights)
            rows = np.arange(len(group.scopes)) % len(tables)
            total += float(tables[(rows, *labels[group.scopes].T)].sum())
        return total


def impossible(observed: Array) -> ValueError:
    """Return the error for a graph whose every assignment has potential 0."""
    if (observed != FREE).any():
        return ValueError(
            "the evidence is impossible: every assignment that agrees with it has potential 0"
        )
    return ValueError("the graph has no possible assignment: each one has potential 0")


def join_alike(blocks: Iterable[FactorBlock]) -> list[FactorBlock]:
    """Join blocks of one shape, except those that share a large table."""
    alike: dict[Hashable, list[FactorBlock]] = {}
    for block in blocks:
        repeats = len(block.scopes) - len(block.values)
        apart = repeats * math.prod(block.values.shape[1:]) > _CHEAP_TO_REPEAT
        key = block if apart else (block.scopes.shape[1], block.values.shape[1:])
        alike.setdefault(key, []).append(block)
    return [_join(group) for group in alike.values()]


def _join(blocks: list[FactorBlock]) -> FactorBlock:
    if len(blocks) == 1:
        return blocks[0]
    values = [
        block.values.repeat(len(block.scopes), axis=0)
        if len(block.values) < len(block.scopes)
        else block.values
        for block in blocks
    ]
    return FactorBlock(np.concatenate([block.scopes for block in blocks]), np.concatenate(values))
