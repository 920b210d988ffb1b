"""The steps on linear chains, which `reference.sequence_steps` defines."""

from latticemrf.backends.reference.sequence_steps import (
    backward,
    draw_paths,
    forward,
    score_paths,
    viterbi,
)

__all__ = ["backward", "draw_paths", "forward", "score_paths", "viterbi"]
