"""The state of a `ChainCRFLayer`."""

import torch

from latticemrf.backends.arrays import take_in
from latticemrf.chain.rules import TagRules
from latticemrf.io.saving.archive import State
from latticemrf.torch import ChainCRFLayer

MODEL = ChainCRFLayer
_PARAMETERS = ("transitions", "start_transitions", "end_transitions")


def describe(layer: ChainCRFLayer) -> State:
    rules = layer._constraints
    return {
        "n_labels": layer.n_labels,
        "unlabelled": layer.unlabelled,
        "backend": layer.backend,
        "constraints": None if rules is None else [rules[:-2], rules[-2], rules[-1]],
        **{name: take_in(getattr(layer, name), name)[0] for name in _PARAMETERS},
    }


def rebuild(state: State) -> ChainCRFLayer:
    rules = state["constraints"] and TagRules(*state["constraints"])
    layer = ChainCRFLayer(
        state["n_labels"],
        constraints=rules,
        unlabelled=state.get("unlabelled"),
        backend=state["backend"],
    )
    parameters = {name: torch.from_numpy(state[name]) for name in _PARAMETERS}
    layer.load_state_dict(parameters, assign=True)
    return layer
