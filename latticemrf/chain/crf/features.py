"""The weights of token features, in the form that the steps take."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array


@dataclass(frozen=True)
class Support:
    """The (feature, label) pairs that have a weight, in arrays on the host.

    Feature f has the weights from ``starts[f]`` to ``starts[f + 1]``.
    """

    starts: Array  # (features + 1,) int64
    labels: Array  # (weights,) int32, ascending within a feature
    n_labels: int

    def __len__(self) -> int:
        return len(self.labels)

    def features(self) -> Array:
        """Return each weight's feature."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def cells(self) -> Array:
        """Return each weight's flat index in a table of features by labels."""
        return self.features() * self.n_labels + self.labels

    def select(self, features: Array) -> tuple["Support", Array]:
        """Return the support of some features alone, and where its weights lie in this one."""
        starts, places = join_ranges(self.starts, features)
        return Support(starts, self.labels[places], self.n_labels), places

    def keep(self, is_kept: Array) -> "Support":
        """Return the support of the weights that a mask keeps."""
        starts = np.concatenate([[0], np.cumsum(is_kept, dtype=np.int64)])[self.starts]
        return Support(starts, self.labels[is_kept], self.n_labels)


def join_ranges(limits: Array, chosen: Array) -> tuple[Array, Array]:
    """Lay the chosen ranges ``limits[i]:limits[i + 1]`` end to end: their limits and members."""
    counts = limits[chosen + 1] - limits[chosen]
    joined = np.concatenate([[0], np.cumsum(counts)])
    return joined, np.arange(joined[-1]) + np.repeat(limits[chosen] - joined[:-1], counts)
