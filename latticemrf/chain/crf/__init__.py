"""The ChainCRF estimator: reading features, the objective and its optimisers."""
