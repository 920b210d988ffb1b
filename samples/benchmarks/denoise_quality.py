"""Race `denoise`, which sees only the noisy image, against a graph cut tuned on the clean one.

It needs the `peers` extra. The figures are ratios of wrong pixels, so below 1 is a win.
"""

import argparse
import time

import maxflow  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import latticemrf as lm

Mask = NDArray[np.bool_]

FLIP_RATES = (0.02, 0.05, 0.1, 0.2, 0.3)
# The Potts weight over the cost of changing a pixel, which is all that a cut depends on.
CUT_WEIGHTS = (0.2, 0.27, 0.35, 0.45, 0.55, 0.7, 0.9, 1.1, 1.4, 1.8, 2.4, 3.2)
WORDS = (
    "A lattice holds one label at every site, and each label leans towards its neighbours. "
    "Given 1,024 noisy pixels, which picture was it? Judge by the whole; quiz no pixel alone. "
)


def text(font_size: int, n_lines: int = 100) -> Mask:
    page = Image.new("L", (384, 256), 255)
    lines = [(WORDS * 2)[41 * line % len(WORDS) :] for line in range(n_lines)]
    font = ImageFont.load_default(font_size)
    ImageDraw.Draw(page).multiline_text((8, 8), "\n".join(lines), fill=0, font=font)
    return np.asarray(page) > 127


def pictures() -> dict[str, Mask]:
    rows, columns = np.mgrid[:256, :384]
    return {
        "small text": text(14),
        "medium text": text(24),
        "large text": text(56),
        "two lines": text(30, n_lines=2),
        "silhouette": data.horse(),
        "coins": data.coins() > 110,
        "phantom": data.shepp_logan_phantom() > 0.15,
        "chessboard": data.checkerboard() > 127,
        "waves": np.sin(rows / 5 + 3 * np.sin(columns / 25)) > 0,
        "blobs": data.binary_blobs(256, blob_size_fraction=0.06, rng=7),
    }


def graph_cut(noisy: Mask, weight: float) -> Mask:
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(noisy.shape)
    graph.add_grid_edges(nodes, weight)
    graph.add_grid_tedges(nodes, noisy, ~noisy)
    graph.maxflow()
    return ~np.asarray(graph.get_grid_segments(nodes), bool)


def compare_errors(rng: np.random.Generator) -> None:
    print(f"{'flips':<12}" + "".join(f"{rate:>7.0%}" for rate in FLIP_RATES))
    ratios = []
    for name, clean in pictures().items():
        for rate in FLIP_RATES:
            noisy = clean ^ (rng.random(clean.shape) < rate)
            tuned = min(np.sum(graph_cut(noisy, weight) != clean) for weight in CUT_WEIGHTS)
            ratios.append(max(np.sum(lm.denoise(noisy) != clean), 1) / max(tuned, 1))
        print(f"{name:<12}" + "".join(f"{ratio:>7.2f}" for ratio in ratios[-len(FLIP_RATES) :]))
    geometric = np.exp(np.mean(np.log(ratios)))
    print(f"mean {np.mean(ratios):.3f}, geometric mean {geometric:.3f}, worst {max(ratios):.2f}")


def compare_times(side: int, rng: np.random.Generator) -> None:
    tile = text(56)
    clean = np.pad(tile, [(0, max(side - length, 0)) for length in tile.shape], mode="wrap")
    noisy = clean ^ (rng.random(clean.shape) < 0.1)
    lm.denoise(noisy[:256, :256])  # compiles
    for name in ("denoise", "one cut"):
        start = time.perf_counter()
        restored = lm.denoise(noisy) if name == "denoise" else graph_cut(noisy, 0.7)
        seconds = time.perf_counter() - start
        print(f"{name}: {seconds:.2f} s, {np.mean(restored != clean):.2%} wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=int, metavar="SIDE", help="time one square image instead")
    side, rng = parser.parse_args().time, np.random.default_rng(0)
    if side:
        compare_times(side, rng)
    else:
        compare_errors(rng)


if __name__ == "__main__":
    main()
