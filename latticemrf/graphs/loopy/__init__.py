"""Belief propagation, and the model and the loop that it shares with Gibbs sampling.

A forest takes two passes (`forest`). Otherwise all log messages lie in one float64 array, with
each message's states adjacent. Factors of one shape send their messages in batches (`factors`).
Variables of about the same degree sum theirs as one padded rectangle (`buckets`), so no atomics are
needed. Max-product breaks ties breadth first (`decoding`). If a zero forbids the labels found,
backtracking with arc consistency looks for allowed ones, within a fixed budget (`feasibility`).
"""
