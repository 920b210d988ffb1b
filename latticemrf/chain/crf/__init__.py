"""The ChainCRF estimator: reading features, the objective and its optimisers.

Features are read into one matrix of tokens by features, and only the (feature, label) pairs in a
`Support` have weights. The steps (`reference`, `cpu` and `cuda`) turn weights into emission
scores, and gradients by the scores into gradients by the weights.

L-BFGS uses only array operations, so its vectors stay on the device. Both optimisers search in
coordinates that undo each feature's size, and the mean of any feature that every token has
(`coordinates`). SGD can stall on a plateau, so L-BFGS checks where it ends, and a warning says if
it stopped well short of the optimum.

An L1 penalty turns L-BFGS into OWL-QN. Where some labels are unknown (`labels`), the score of the
tags gives way to a second forward-backward pass, over the labels that are allowed.
"""
