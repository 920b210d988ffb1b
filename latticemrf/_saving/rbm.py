"""The state of an `RBM`."""

from latticemrf._saving.archive import State
from latticemrf.boltzmann.inputs import read_parameter
from latticemrf.boltzmann.rbm import RBM
from latticemrf.boltzmann.starting import Carried

MODEL = RBM
# The file's names, and the estimator's.
_FITTED = {
    "components": "components_",
    "intercept_hidden": "intercept_hidden_",
    "intercept_visible": "intercept_visible_",
    "mean": "mean_",
    "scale": "scale_",
    "h_samples": "h_samples_",
    "n_iter": "n_iter_",
    "n_features_in": "n_features_in_",
    "feature_names_in": "feature_names_in_",
    "gaussian": "_gaussian",
}


def describe(rbm: RBM) -> State:
    state = {"parameters": rbm.get_params()}
    if hasattr(rbm, "components_"):
        state |= {name: getattr(rbm, own) for name, own in _FITTED.items() if hasattr(rbm, own)}
        state["carried"] = rbm._carried and rbm._carried._asdict()
    return state


def rebuild(state: State) -> RBM:
    rbm = RBM(**state["parameters"])
    if "components" in state:
        for name, own in _FITTED.items():
            if name in state or name != "feature_names_in":
                setattr(rbm, own, state[name])
        shapes = [each.shape for each in rbm._parameters]
        rbm._carried = state["carried"] and Carried(**state["carried"])
        if rbm._carried:  # compiled code would follow other shapes out of bounds
            read_parameter(rbm.h_samples_, "h_samples", (None, *shapes[1]))
            if [each.shape for each in rbm._carried.velocities] not in ([], shapes):
                raise ValueError("its velocities do not fit its weights")
    return rbm
