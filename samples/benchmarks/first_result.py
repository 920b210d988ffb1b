"""Time a new process that does one job, with an empty cache of compiled code and a full one.

The unit is a process that runs five iterations of OpenCV's grabCut on the same photo. Every time
is the better of two.

    pip install ".[peers]"
    python samples/benchmarks/first_result.py [JOB ...]
"""

import os
import subprocess
import sys
import tempfile
from time import perf_counter

PEER = """
import cv2, numpy as np
from skimage import data
photo, models = data.chelsea(), [np.zeros((1, 65)), np.zeros((1, 65))]
mask = np.zeros(photo.shape[:2], np.uint8)
cv2.grabCut(photo, mask, (50, 10, 350, 280), *models, 5, cv2.GC_INIT_WITH_RECT)
"""
START = "import numpy as np, latticemrf as lm; random = np.random.default_rng(0).random\n"
JOBS = {
    "extract_foreground": "from skimage import data\n"
    "lm.extract_foreground(data.chelsea(), box=(10, 50, 290, 400))",
    "minimize": "lm.minimize(lm.GridMRF(random((128, 128, 8)), lm.Potts(0.3)))",
    "max_product": "mrf = lm.GridMRF(random((32, 32, 64)), lm.TruncatedLinear(0.1, 8))\n"
    "lm.max_product(mrf, levels=3)",
    "denoise": "lm.denoise(np.tri(256, dtype=bool) ^ (random((256, 256)) < 0.1))",
}


def seconds(code: str, cache: str) -> float:
    start = perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return perf_counter() - start


def cold_then_warm(code: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(code, cache) for _ in range(2)]


def main(chosen: list[str]) -> None:
    unit = min(seconds(PEER, "") for _ in range(2))
    print(f"grabCut takes {unit:.2f} s. Seconds and that unit's multiple: empty cache, then full")
    for name in chosen or JOBS:
        cold, warm = map(min, *(cold_then_warm(START + JOBS[name]) for _ in range(2)))
        print(f"  {name:20}{cold:6.1f}{cold / unit:6.2f}{warm:8.2f}{warm / unit:6.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
