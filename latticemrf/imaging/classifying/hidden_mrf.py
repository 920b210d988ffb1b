"""Mean-field EM. The E-step covers the image, and the M-step needs only a sample of it."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.contrast import edges_within
from latticemrf.grid.mean_field.solver import mean_field
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import Potts
from latticemrf.grid.subsampling import spread_choice
from latticemrf.imaging.classifying.bias import BiasBasis
from latticemrf.imaging.classifying.features import Features
from latticemrf.imaging.classifying.gaussians import Gaussians, fit_gaussians
from latticemrf.imaging.classifying.potts_weight import PottsEstimate, probabilities_at
from latticemrf.imaging.classifying.start import first_guess

_CONNECTIVITY = {2: 8, 3: 6}
_SAMPLE_PIXELS = 1 << 15
_SWEEPS_PER_ROUND, _MOST_FINAL_SWEEPS = 4, 40
# Mean field trusts neighbours too much, so with the whole estimated weight it wipes out detail.
_MEAN_FIELD_SHARE = 0.8
# An outlier leans to the class that is nearest in value, but little enough to be outvoted.
_OUTLIER_COST = 0.5


class HiddenMRF:
    """The model of an image that is on the backend, and its `probabilities` ``(..., L)``.

    The sample is the pixels at the flat `index`, of which each class holds `masses` ``(L, N)``.
    """

    def __init__(
        self,
        features: Features,
        n_classes: int,
        spacing: tuple[float, ...] | None,
        has_bias: bool,
        backend: Backend,
    ) -> None:
        self._backend, self._black = backend, features.black
        labels, self._bias = first_guess(features, n_classes, spacing, has_bias)
        self.index, self._counts = _sample_each_class(labels, n_classes, features.usual)
        self._sample = features.values.reshape(len(self._black), -1)[:, self.index]
        self._basis = BiasBasis(labels.shape, self.index) if has_bias else None
        self._values = features.values
        self._outliers = np.flatnonzero(features.counted & ~features.usual)

        self._neighbourhood = neighbourhood = Neighbourhood.of(_CONNECTIVITY[labels.ndim])
        self._weights = [
            edges * np.float32(1 / neighbourhood.edge_length(kind, spacing))
            for kind, edges in enumerate(edges_within(features.counted, neighbourhood) or [])
        ]
        self._estimate = PottsEstimate(
            self.index, self._counts, features.counted, neighbourhood, spacing
        )
        self.probabilities = backend.xp.eye(n_classes, dtype=np.float32).take(labels, 0)
        self._shares = probabilities_at(self.probabilities, self.index)
        self.potts_weight, self._is_fresh = _MEAN_FIELD_SHARE * self._estimate.weight, True

    @property
    def masses(self) -> Array:
        return self._shares * self._counts

    def excess_at_sample(self) -> Array:
        """Return the bias field's gain minus 1."""
        if self._basis is None:
            return np.zeros_like(self._counts)
        return self._basis.at_sample(self._bias)

    def excess(self) -> Array | None:
        return None if self._basis is None else self._basis.everywhere(self._bias, self._values)

    def iterate(self) -> float:
        """Run one round, and return the largest share of a class that changed hands."""
        classes = self._fit_classes()
        if self._basis is not None:
            suggested = classes.suggested_excess(self._sample, self._shares)
            self._bias = self._basis.fit(*suggested, self._counts)
            classes = self._fit_classes()
        if not self._is_fresh:  # the first labels are smooth from the blur, and not from the data
            costs = classes.costs(self._sample, self.excess_at_sample())
            self._estimate.update(self.probabilities, self.potts_weight, costs)
            self.potts_weight = _MEAN_FIELD_SHARE * self._estimate.weight
        self._infer(classes, _SWEEPS_PER_ROUND, 0)
        before, self._is_fresh = self.masses, False
        self._shares = probabilities_at(self.probabilities, self.index)
        least = 0.01 * self._counts.sum()  # so that a vanishing class does not hold up the rest
        return float((abs(self.masses - before).sum(axis=1) / before.sum(axis=1).clip(least)).max())

    def scale_weight(self, factor: float) -> None:
        """Label the pixels again with another Potts weight. Refitting would amplify the change."""
        self.potts_weight *= factor
        self._infer(self._fit_classes(), _MOST_FINAL_SWEEPS, 0.01)

    def _fit_classes(self) -> Gaussians:
        return fit_gaussians(self._sample, self.masses, self.excess_at_sample(), self._black)

    def _infer(self, classes: Gaussians, n_sweeps: int, tol: float) -> None:
        mrf, name = self._model(classes.costs(self._values, self.excess())), self._backend.name
        found = mean_field(mrf, init=self.probabilities, max_iter=n_sweeps, tol=tol, backend=name)
        self.probabilities = found.probabilities

    def _model(self, costs: Array) -> GridMRF:
        xp, flat = arrays.namespace(costs), costs.reshape(len(costs), -1)
        if len(self._outliers):
            far = flat[:, self._outliers]
            flat[:, self._outliers] = xp.minimum(far - far.min(axis=0), _OUTLIER_COST)
        return GridMRF(
            xp.moveaxis(costs, 0, -1),
            Potts(self.potts_weight),
            weights=self._weights,
            connectivity=self._neighbourhood.n_directions,
        )


def _sample_each_class(labels: Array, n_classes: int, usual: Array) -> tuple[Array, Array]:
    """Return flat indices, equally many for each class, and how many pixels each stands for."""
    index, counts = [], []
    for label in range(n_classes):
        members = np.flatnonzero((labels == label) & usual)
        index.append(spread_choice(members, _SAMPLE_PIXELS // n_classes))
        counts.append(np.full_like(index[-1], len(members) / max(len(index[-1]), 1), np.float64))
    return np.concatenate(index), np.concatenate(counts)
