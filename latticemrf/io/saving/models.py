"""Turn any model into its state, and back."""

import importlib
from types import ModuleType
from typing import Any

from latticemrf.io.saving.archive import State, UnreadableError

# Each module has MODEL, `describe` and `rebuild`. Some import scikit-learn or torch.
_MODULES = {
    "GridMRF": "grid",
    "GraphMRF": "graph",
    "GridCRF": "grid_crf",
    "Chain": "chain",
    "ChainCRF": "chain_crf",
    "ChainCRFLayer": "chain_layer",
    "RBM": "rbm",
    "ConvRBM": "conv_rbm",
    "DeepBeliefNetwork": "deep",
    "BoltzmannMachine": "machine",
    "Hopfield": "hopfield",
    "GaussianMRF": "gaussian",
    "FactorGraph": "factor_graph",
}


def describe(model: Any) -> tuple[str, State]:
    name = type(model).__name__
    # A subclass would come back without what it adds.
    if name not in _MODULES or type(model) is not _module(name).MODEL:
        raise TypeError(f"model must be one of {', '.join(_MODULES)}, not {name}")
    return name, _module(name).describe(model)


def rebuild(name: str, state: State) -> Any:
    if name not in _MODULES:
        raise UnreadableError(f"it holds a {name}, which this release lacks: upgrade latticemrf")
    return _module(name).rebuild(state)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{_MODULES[name]}")
