"""The list that an estimator's `predict` returns when its items may differ in size."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Predictions(list[Any]):
    """A list with one item per sample, which `numpy.concatenate` joins whatever their sizes.

    That is how scikit-learn's `cross_val_predict` joins its folds. Items that differ in size give
    an array of objects. In every other way it is a plain list.
    """

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if function is np.concatenate and len(args) == 1 and not kwargs:
            folds = args[0]
            if all(isinstance(fold, Predictions) for fold in folds):
                items = [item for fold in folds for item in fold]
                if len({getattr(item, "shape", len(item)) for item in items}) > 1:
                    return np.fromiter(items, object, len(items))
        return function(*_plain(args), **{name: _plain(value) for name, value in kwargs.items()})


def _plain(value: Any) -> Any:
    """Replace `Predictions` by lists, so that NumPy does not call back."""
    if isinstance(value, Predictions):
        return list(value)
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value
