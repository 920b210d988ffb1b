"""Read an estimator's `random_state`."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def read_random_state(random_state: Any) -> np.random.RandomState:
    """Do as scikit-learn does, but also take a `Generator`, whose stream the result shares."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    try:
        checked: np.random.RandomState = check_random_state(random_state)
    except ValueError as error:
        message = f"random_state must be a seed, a RandomState or a Generator: {error}"
        raise ValueError(message) from None
    return checked
