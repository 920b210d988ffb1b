"""The steps on linear chains, which `reference.sequence_steps` defines."""

from latticemrf.backends.cuda.sequence_paths import draw_paths, score_paths, viterbi
from latticemrf.backends.cuda.sequence_sums import backward, forward

__all__ = ["backward", "draw_paths", "forward", "score_paths", "viterbi"]
