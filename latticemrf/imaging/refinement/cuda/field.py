"""Launches of kernels/imaging/refinement/field.cu."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import SHARED_BYTES, Kernel
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement import permutohedral
from latticemrf.imaging.refinement.cuda.filtering import (
    BLOCK,
    SIMPLICES,
    VERTEX_BYTES,
    DevicePermutohedral,
    blurred,
    filtered,
    team_size,
)

_TEAMS, _LATTICE = "int64 int32 int32", f"{SIMPLICES} float32* float32*"
_START = Kernel(
    "imaging/refinement/field", "start_field", f"{_TEAMS} float32* float32 float32* float32* int32*"
)
_UPDATE = Kernel(
    "imaging/refinement/field",
    "update_field",
    f"{_TEAMS} int64 float32* float32* float32* float32* int32* {_LATTICE} {_LATTICE} "
    "float32* uint32*",
)
_NO_LATTICE = (None, None, 0, None, None)
# The kernel's static shared memory counts too.
_MAX_ROW_BYTES = SHARED_BYTES - 1024


@dataclass(frozen=True)
class Field:
    """The state of mean-field. Scores and distributions are ``(B, H, W, L)``."""

    scores: Array
    distributions: Array
    labels: Array
    kernels: Sequence[tuple[DevicePermutohedral, Array]]
    compatibility: Array | None


class _Teams:
    """The launch shape for values ``(B, H, W, L)``, with one team of threads per pixel."""

    def __init__(self, values: Array) -> None:
        item_pixels, n_labels = math.prod(values.shape[1:3]), values.shape[3]
        lanes = team_size(n_labels)
        self.arguments = item_pixels, n_labels, lanes
        self.blocks = len(values) * -(-item_pixels * lanes // BLOCK)
        row_bytes = 8 * n_labels * BLOCK // lanes
        self.shared_bytes = row_bytes if row_bytes <= _MAX_ROW_BYTES else 0


def start_field(
    values: Array,
    logits: bool,
    kernels: Sequence[tuple[DevicePermutohedral, Array]],
    compatibility: Array | None,
    n_unread: int = 0,
) -> Field:
    xp, teams = arrays.namespace(values), _Teams(values)
    n_bytes = (8 if teams.shared_bytes else 16) * values.size + 8 * math.prod(values.shape[:3])
    n_bytes += VERTEX_BYTES * values.shape[3] * sum(lattice.n_vertices for lattice, _ in kernels)
    n_bytes += 12 * values.size if len(kernels) > 2 else 0
    require_memory(xp, n_bytes, f"refining {values.size:,} probabilities")
    scores, distributions = xp.empty(values.shape, np.float32), xp.empty(values.shape, np.float32)
    labels = xp.empty(values.shape[:3], np.int32)
    least = 0 if logits else permutohedral.LEAST_PROBABILITY
    arguments = [*teams.arguments, values, least, scores, distributions, labels]
    _START.launch((), teams.blocks, (BLOCK,), arguments)
    return Field(scores, distributions, labels, kernels, compatibility)


def update_field(field: Field, check: bool, is_last: bool) -> Array | None:
    xp, teams = arrays.namespace(field.scores), _Teams(field.scores)
    spare = None if teams.shared_bytes else xp.empty(2 * field.scores.size, np.float32)
    changes = xp.zeros(len(field.scores), np.uint32) if check else None
    arguments = [*teams.arguments, field.labels.size, field.scores, field.compatibility, spare]
    arguments += [field.distributions, field.labels]
    for lattice, weights in field.kernels[:2]:
        arguments += [*lattice.simplices, blurred(lattice, field.distributions), weights]
    others = None
    for lattice, weights in field.kernels[2:]:
        term = weights[:, None, None, None] * filtered(lattice, field.distributions)
        others = term if others is None else others + term
    arguments += [*_NO_LATTICE * max(2 - len(field.kernels), 0), others, changes]
    _UPDATE.launch((), teams.blocks, (BLOCK,), arguments, teams.shared_bytes)
    return arrays.to_host(changes).view(np.float32) if check else None


def field_labels(field: Field) -> Array:
    return field.labels.copy()


def field_probabilities(field: Field) -> Array:
    return field.distributions
