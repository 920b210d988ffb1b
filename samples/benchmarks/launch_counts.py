"""Count what whole jobs and single cuts ask of a GPU, on the emulator. Nothing is timed.

From a clone, with g++: ``python -m samples.benchmarks.launch_counts --json`` counts the image jobs
and a small sampler, within four minutes. ``--side N`` gives every image job N×N pixels instead.

``python -m samples.benchmarks.launch_counts SIDE [PROBLEM ...]`` counts the cuts of graph_cuts.py.
A problem of side 1024 takes a minute, and one with seeds alone far longer.
"""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import latticemrf as lm
from samples.benchmarks.graph_cuts import binary_problems
from tests.emulator.fake_cupy import counters, cupy

# The emulator would need five minutes for the denoising network on a megapixel.
SIDES = {
    "denoise": 320,
    "binarize": 384,
    "extract_foreground": 1024,
    "segment": 1024,
    "photomontage": 1024,
    "refine": 1024,
}
_COLOURS = np.array([[60, 110, 70], [200, 120, 60], [40, 50, 200]])


def _noisy(values: np.ndarray, sigma: float) -> np.ndarray:
    noise = np.random.default_rng(0).normal(0, sigma, values.shape)
    return np.rint(values + noise).clip(0, 255).astype(np.uint8)


def image_job(name: str, side: int) -> tuple[list[np.ndarray], dict[str, Any]]:
    """Return a job's arrays and options, for a page of strokes or a photo of a disc and a bar."""
    rows, columns = np.indices((side, side))
    if name in ("denoise", "binarize"):
        ink = (rows % 24 > 8) & (columns % 64 > 12) & ((columns + rows // 3) % 12 < 4)
        return [_noisy(210.0 - 140 * ink, 35 if name == "denoise" else 4)], {}
    y, x = rows / side, columns / side
    disc = np.hypot(y - 0.5, x - 0.35) < 0.2
    classes = disc + 2 * ((abs(y - 0.5) < 0.1) & (abs(x - 0.75) < 0.1))
    photo = _noisy(_COLOURS[classes], 8)
    if name == "extract_foreground":
        return [photo], {"box": [round(share * side) for share in (0.25, 0.1, 0.75, 0.6)]}
    if name == "segment":
        is_seed = (abs(y - 0.5) < 0.03) & (abs((x + 0.15) % 0.1 - 0.05) < 0.02)
        return [photo, ((classes + 1) * is_seed).astype(np.uint8)], {}
    if name == "photomontage":
        smooth, is_near = _COLOURS[classes].astype(np.uint8), disc[..., None]
        focus_stack = [np.where(is_near, photo, smooth), np.where(is_near, smooth, photo)]
        return [np.stack(focus_stack)], {"objective": "sharpest"}
    guess = np.roll(classes, side // 50, axis=1)
    return [(0.1 + 0.7 * np.eye(3, dtype=np.float32))[guess], photo], {}


def count(call: Callable[..., Any], inputs: list[np.ndarray], **options: Any) -> dict[str, int]:
    """Count one call, whose inputs are on the device already and whose result stays there."""
    on_device = list(map(cupy.asarray, inputs))
    counters.reset()
    call(*on_device, **options)
    return {
        "launches": counters.launches.total(),
        "array_operations": counters.operations.total(),
        "waits": counters.waits,
        "input_bytes": sum(each.nbytes for each in inputs),
        "bytes_to_host": counters.to_host.bytes,
    }


def _hundred_sweeps(unary: Any) -> None:
    lm.sample(lm.GridMRF(unary, lm.Potts(0.7)), n_sweeps=100, rng=0)


def count_jobs(side: int | None = None) -> dict[str, dict[str, int]]:
    counts = {}
    for name, usual in SIDES.items():
        inputs, options = image_job(name, side or usual)
        counts[name] = count(getattr(lm, name), inputs, **options) | {"side": side or usual}
    unary = np.random.default_rng(0).random((32, 32, 4), np.float32)
    return counts | {"sample": count(_hundred_sweeps, [unary]) | {"side": 32}}


def print_cuts(side: int, chosen: list[str]) -> None:
    for name, unary, weight, weights in binary_problems(side):
        if chosen and name.split()[0] not in chosen:
            continue
        mrf = lm.GridMRF(cupy.asarray(unary), lm.Potts(weight), weights=weights)
        counters.reset()
        lm.graph_cut(mrf)
        print(
            f"{name}: {counters.launches.total()} launches, {counters.operations.total()} array "
            f"operations, {counters.waits} waits, {counters.to_device.count} uploads"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true", help="count whole jobs")
    parser.add_argument("--side", type=int, help="with --json, the side of every image")
    parser.add_argument("cut_side", metavar="SIDE", type=int, nargs="?", help="count single cuts")
    parser.add_argument("problems", metavar="PROBLEM", nargs="*")
    given = parser.parse_args()
    if given.json == (given.cut_side is not None) or (given.side is not None and not given.json):
        parser.error("give either --json, perhaps with --side, or the SIDE of single cuts")
    if given.side is not None and given.side < 32:
        parser.error("--side must be at least 32")
    sys.modules["cupy"] = cupy
    lm.available_backends()  # so that the probe is not counted
    if given.json:
        print(json.dumps(count_jobs(given.side), indent=2))
    else:
        print_cuts(given.cut_side, given.problems)


if __name__ == "__main__":
    main()
