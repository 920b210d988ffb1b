"""Marginals by the method that suits the model.

A narrow model is solved by `exact`, on a `junction_tree`. Any other goes to the loop of `sampling`,
which runs independent chains, each perhaps a ladder of temperatures (`tempering`), and measures
how far they differ (`spread`). It sees a model as an `ensemble` of replicas. `sample_grid` and
`sample_graph` choose among three: a packed lattice (`grid_ensemble`), `spins`, and any `factors`.
"""
