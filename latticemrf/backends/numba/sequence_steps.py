"""The steps on linear chains, which `reference.sequence_steps` defines.

Scores of either type are worked in float64, with series as long as their own type needs.
"""

from latticemrf.backends.numba.sequence_backward import backward
from latticemrf.backends.numba.sequence_forward import forward, viterbi
from latticemrf.backends.numba.sequence_paths import draw_paths, score_paths

__all__ = ["backward", "draw_paths", "forward", "score_paths", "viterbi"]
