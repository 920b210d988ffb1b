"""Cut an image tile by tile on Dask, and show which labels each halo proves optimal."""

import dask
import dask.array as da
import numpy as np
from PIL import Image
from skimage.data import horse

import latticemrf as lm
from latticemrf import tiled

PICTURE = "cut_in_tiles.png"
NOISE = 3.0


def build(tile):
    unary = (tile[..., None] - np.array([0, 1])) ** 2 / (2 * NOISE**2)
    return lm.GridMRF(unary, lm.Potts(0.4))


def main() -> None:
    noisy = horse() + np.random.default_rng(0).normal(0, NOISE, horse().shape)
    optimum, panels = lm.graph_cut(build(noisy)).labels, []
    for halo in (1, 8, 32):
        solution = tiled.solve(build, da.from_array(noisy, chunks=(110, 100)), halo=halo)
        labels, certain = dask.compute(solution.labels, solution.certain)
        wrong = labels != optimum
        print(
            f"halo={halo}: {certain.mean():.1%} certain. {wrong.sum()} labels are not the "
            f"whole image's, of which {wrong[certain].sum()} are certain"
        )
        grey = 255 * labels[..., None]
        panels.append(np.where(certain[..., None], grey, 0.4 * grey + [150, 50, 0]))
    Image.fromarray(np.hstack(panels).astype(np.uint8)).save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
