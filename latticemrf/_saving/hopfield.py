"""The state of a `Hopfield` memory."""

from latticemrf._saving.archive import State
from latticemrf.boltzmann.hopfield import Hopfield
from latticemrf.boltzmann.inputs import read_parameter

MODEL = Hopfield
# The estimator's names end in an underscore.
_FITTED = ("weights", "intercept", "mean", "n_iter", "n_features_in", "feature_names_in")


def describe(memory: Hopfield) -> State:
    names = _FITTED if hasattr(memory, "weights_") else ()
    learned = {name: getattr(memory, f"{name}_") for name in names if hasattr(memory, f"{name}_")}
    return {"parameters": memory.get_params(), **learned}


def rebuild(state: State) -> Hopfield:
    memory = Hopfield(**state["parameters"])
    if "weights" in state:
        for name, n_axes in (("weights", 2), ("intercept", 1), ("mean", 1)):
            read_parameter(state[name], name, (state["n_features_in"],) * n_axes)
        memory.__dict__.update({f"{name}_": state[name] for name in _FITTED if name in state})
    return memory
