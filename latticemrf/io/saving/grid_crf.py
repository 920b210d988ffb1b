"""The state of a `GridCRF`."""

from latticemrf.backends import checks
from latticemrf.grid.learning import GridCRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.io.saving import estimators
from latticemrf.io.saving.archive import State

MODEL = GridCRF
_FITTED = {
    **estimators.public("classes", "coef", "intercept", "edge_coef", "joint", "n_iter"),
    "n_sweeps": "_n_sweeps",
    "connectivity": "_connectivity",
    "contrast_scales": "_contrast_scales",
}


def describe(crf: GridCRF) -> State:
    return estimators.describe(crf, _FITTED)


def rebuild(state: State) -> GridCRF:
    # A file with an `objective` has no `n_sweeps`: it predicts by sweeping until convergence.
    parameters = {name: value for name, value in state["parameters"].items() if name != "objective"}
    crf = GridCRF(**parameters)
    if estimators.restore(crf, state, _FITTED, optional=("joint", "n_sweeps")):
        _check_shapes(crf)
    return crf


def _check_shapes(crf: GridCRF) -> None:
    (n_labels, n_features), scales = crf.coef_.shape, crf._contrast_scales
    *table, n_edge_features = crf.edge_coef_.shape
    if not (
        crf.classes_.shape == crf.intercept_.shape == (n_labels,)
        and table in ([], [Neighbourhood.of(crf._connectivity).n_kinds, n_labels, n_labels])
        and (crf._n_sweeps is None or checks.whole_number(crf._n_sweeps, "n_sweeps", 1))
        and (scales is None or (scales.shape, n_edge_features) == ((n_features,), 2))
    ):
        raise ValueError("its weights do not fit its features and labels")
