"""Work through a large image one window at a time."""

import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from latticemrf.backends.arrays import Array, on_gpu
from latticemrf.backends.cpu.threads import thread_count
from latticemrf.imaging.montage.stack import Region

# A window fits a CPU's cache. A GPU needs more pixels to make up for its launches.
SIDE, GPU_SIDE = 192, 512
# NumPy holds the GIL between its loops, so more threads would only queue for it.
_MAX_THREADS = 4
Result = TypeVar("Result")


def window_side(image: Array) -> int:
    return GPU_SIDE if on_gpu(image) else SIDE


def count_windows(image: Array) -> int:
    """Return how many windows cover an image ``(H, W, ...)``."""
    return math.prod(math.ceil(length / window_side(image)) for length in image.shape[:2])


def for_each_window(
    work: Callable[[Region], Result], image: Array, overlap: int, *, threaded: bool = True
) -> list[Result]:
    """Call `work` on squares of `window_side` that each reach `overlap` further right and down.

    They run in four rounds. No two in a round overlap, so threads cannot change the result.
    """
    # The current GPU and stream are set per thread.
    n_threads = min(thread_count(), _MAX_THREADS) if threaded and not on_gpu(image) else 1
    side, (height, width) = window_side(image), image.shape[:2]
    results: list[Result] = []
    with ThreadPoolExecutor(n_threads) as pool:
        for first_top, first_left in itertools.product((0, side), repeat=2):
            windows = [
                (slice(top, top + side + overlap), slice(left, left + side + overlap))
                for top in range(first_top, height, 2 * side)
                for left in range(first_left, width, 2 * side)
            ]
            results += (pool.map if n_threads > 1 and len(windows) > 1 else map)(work, windows)
    return results
