"""Measure the CUDA backend against the targets that were set for an H100.

    python scripts/gpu_targets.py

Every model is on the GPU before the clock starts. Those that sweep are several times the size of
the L2 cache. A sweep's time leaves out the set-up, checks and decoding, so whole calls with default
options are timed beside it. Cuts are whole calls. They must give the labels of the Numba backend,
and are raced against PyMaxflow if it is installed. A missed target is reported, and only an error
fails the run.
"""

import runpy
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from skimage import data

import latticemrf as lm
from latticemrf.backends import arrays, selection
from latticemrf.backends.cuda.runtime import one_line
from latticemrf.chain import Chain
from latticemrf.cli.bench import timing, workloads
from latticemrf.cli.bench.workloads import Workload
from latticemrf.cli.info import describe

GPU, HOST = selection.Backend("cuda"), selection.Backend("numpy")
CUTS = runpy.run_path(str(Path(__file__).resolve().parents[1] / "samples/benchmarks/graph_cuts.py"))


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def sweep_rate(workload: Workload, side: int, n_labels: int, target: float, copy: float) -> str:
    mrf = workload.model(side, GPU.asarray(workload.costs(side, n_labels)))
    seconds, _ = timing.time_sweeps(lambda n: workload.solve(mrf, n, "cuda"), GPU)
    rate, n_bytes = side**2 / seconds / 1e9, side**2 * workload.site_bytes(n_labels)
    share, met = n_bytes / seconds / copy, verdict(rate >= target)
    return (
        f"{side}×{side}×{n_labels}, {n_bytes / 1e6:,.0f} MB per sweep: {rate:.4g} sites/ns, "
        f"{share:.0%} of the copy rate. Target {target}: {met}"
    )


def stereo_sweep(shape: tuple[int, int, int], target: float) -> str:
    unary = GPU.asarray(20 * np.random.default_rng(0).random(shape, np.float32))
    mrf = lm.GridMRF(unary, lm.TruncatedLinear(1.0, shape[2] / 8))
    ms = 1e3 * timing.time_sweeps(lambda n: workloads.MAX_PRODUCT.solve(mrf, n, "cuda"), GPU)[0]
    size = "×".join(map(str, shape))
    return f"{size}: {ms:.3g} ms. Target {target} ms: {verdict(ms <= target)}"


def default_call(
    solver: Callable[..., lm.Labeling | lm.Marginals],
    shape: tuple[int, int, int],
    pairwise: lm.Potts | lm.TruncatedLinear,
) -> str:
    """Time a whole call, and one of its sweeps with no set-up, checks or decoding."""
    unary = GPU.asarray(20 * np.random.default_rng(0).random(shape, np.float32))
    mrf = lm.GridMRF(unary, pairwise)
    n_iter = solver(mrf).n_iter
    whole = timing.best_seconds(partial(solver, mrf), GPU, 1)
    sweep, _ = timing.time_sweeps(lambda n: solver(mrf, max_iter=n, tol=0), GPU)
    return (
        f"{'×'.join(map(str, shape))}: {1e3 * whole:.4g} ms for {n_iter} sweeps, "
        f"{whole / (n_iter * sweep):.3g} times as long as with tol=0 and no fixed costs, "
        f"at {1e3 * sweep:.3g} ms each. It has no target"
    )


def race_cuts(
    unary: np.ndarray, weight: int, weights: list[np.ndarray] | None
) -> tuple[float, float | None]:
    """Time the cuts of a batch on the GPU, and in PyMaxflow, which must find the same energies."""
    resident = weights and [GPU.asarray(edges) for edges in weights]
    mrf = lm.GridMRF(GPU.asarray(unary), lm.Potts(weight), weights=resident)
    ours = timing.best_seconds(partial(lm.graph_cut, mrf), GPU, 3)
    on_host = lm.GridMRF(unary, lm.Potts(weight), weights=weights)
    expected = lm.graph_cut(on_host, backend="numba").labels
    if n_wrong := np.sum(arrays.to_host(lm.graph_cut(mrf).labels) != expected):
        raise RuntimeError(f"{n_wrong:,} labels differ from the Numba backend's")
    if find_spec("maxflow") is None:
        return ours, None
    # PyMaxflow gets integers in the shapes that it wants, outside the clock.
    costs, labels = unary.astype(int), np.zeros(unary.shape[:-1], np.int32)
    padded = [
        np.pad(edges, [(0, n) for n in np.subtract(labels.shape, edges.shape)]).astype(int)
        for edges in weights or ()
    ]

    def peer() -> None:
        for item in range(len(costs)):
            labels[item] = CUTS["pymaxflow_cut"](
                costs[item], weight, [edges[item] for edges in padded] or None
            )

    theirs = timing.best_seconds(peer, HOST)
    if arrays.to_host(mrf.energy(GPU.asarray(labels)) != lm.graph_cut(mrf).energy).any():
        raise RuntimeError("PyMaxflow found another energy")
    return ours, theirs


def against_peer(ours: float, theirs: float | None) -> str:
    if theirs is None:
        return f"{1e3 * ours:.4g} ms; PyMaxflow is not installed"
    return (
        f"{1e3 * ours:.4g} ms; PyMaxflow {1e3 * theirs:.4g} ms, {theirs / ours:.3g} times as long"
    )


def denoising_cut(side: int, target: float) -> str:
    ours, theirs = race_cuts(CUTS["noisy_blobs"](side)[None], 60, None)
    met = verdict(1e3 * ours <= target)
    return f"{side}×{side}: {against_peer(ours, theirs)}. Target {target} ms: {met}"


def seeded_cuts(batch: int, side: int, target: float) -> str:
    """Cut crops of a photo between a stroke down the middle and the border."""
    photo = data.astronaut()
    corners = np.random.default_rng(0).integers(len(photo) - side, size=(batch, 2))
    crops = [lm.contrast_weights(photo[y : y + side, x : x + side]) for y, x in corners]
    weights = [np.rint(1000 * np.stack(edges)) + 1 for edges in zip(*crops, strict=True)]
    seeds = np.zeros((batch, side, side, 2), np.float32)
    seeds[:, side // 4 : side * 3 // 4, side // 2 - 1 : side // 2 + 1, 0] = 1e6
    seeds[:, [0, -1], :, 1] = seeds[:, :, [0, -1], 1] = 1e6
    ours, theirs = race_cuts(seeds, 1, weights)
    met = "not measured" if theirs is None else verdict(theirs >= target * ours)
    return f"{batch} of {side}×{side}: {against_peer(ours, theirs)}. Target {target} times: {met}"


def chain_marginals(shape: tuple[int, int, int]) -> str:
    rng = np.random.default_rng(0)
    chain = Chain(GPU.asarray(rng.random(shape, np.float32)), rng.random((shape[2], shape[2])))
    rate = shape[0] * shape[1] / timing.best_seconds(chain.marginals, GPU, 3) / 1e9
    return f"{'×'.join(map(str, shape))}: {rate:.3g} tokens/ns. It has no target"


def refinement(batch: int, height: int, width: int, n_labels: int) -> str:
    """Refine random logits over crops of a photo, which decides the lattice's size."""
    rng, photo = np.random.default_rng(0), data.astronaut()
    corners = rng.integers(np.subtract(photo.shape[:2], (height, width)), size=(batch, 2))
    images = GPU.asarray(np.stack([photo[y : y + height, x : x + width] for y, x in corners]))
    logits = GPU.asarray(rng.standard_normal((batch, height, width, n_labels), np.float32))
    seconds = timing.best_seconds(partial(lm.refine, logits, images, logits=True), GPU, 3)
    size = f"{batch} of {height}×{width}×{n_labels}"
    return f"{size}: {1e3 * seconds / batch:.3g} ms per image, set-up included. It has no target"


def denoising(side: int) -> str:
    noisy = GPU.asarray(np.random.default_rng(0).random((side, side)) < 0.1)
    seconds = timing.best_seconds(partial(lm.denoise, noisy), GPU, 3)
    return f"{side}×{side}: {1e3 * seconds:.3g} ms, estimates included. It has no target"


def rows(copy: float) -> Iterator[tuple[str, Callable[[], str]]]:
    for workload, side, n_labels, target in (
        (workloads.ISING, 16384, 2, 900),
        (workloads.BINARY_GIBBS, 8192, 2, 250),
        (workloads.MEAN_FIELD, 2048, 16, 9),
        (workloads.SUM_PRODUCT, 2048, 32, 1.5),
        (workloads.MAX_PRODUCT, 2048, 32, 1.5),
    ):
        yield workload.name, partial(sweep_rate, workload, side, n_labels, target, copy)
    yield "max-product sweep, truncated linear", partial(stereo_sweep, (750, 900, 128), 2)
    yield "exact cut, denoising", partial(denoising_cut, 1024, 5)
    yield "seeded cuts", partial(seeded_cuts, 64, 256, 20)
    yield "chain marginals", partial(chain_marginals, (8192, 512, 32))
    yield "denoise", partial(denoising, 2048)
    for batch in (1, 16):
        yield "refine", partial(refinement, batch, 375, 500, 21)
    for solver, shape, pairwise in (
        (lm.max_product, (750, 900, 128), lm.TruncatedLinear(1.0, 16)),
        (lm.tree_reweighted, (750, 900, 128), lm.TruncatedLinear(1.0, 16)),
        (lm.tree_reweighted, (750, 900, 2), lm.Potts(5.0)),
        (lm.sum_product, (750, 900, 32), lm.Potts(1.0)),
        (lm.mean_field, (750, 900, 32), lm.Potts(1.0)),
    ):
        yield f"default {solver.__name__}", partial(default_call, solver, shape, pairwise)


def main() -> str | None:
    if reason := selection.failure("cuda"):
        return f"No GPU works here. {reason}"
    copy, failed = timing.copy_rate(GPU), []
    cache = GPU.xp.cuda.runtime.getDeviceProperties(GPU.xp.cuda.Device().id).get("l2CacheSize")
    print(f"{describe('cuda')}. A copy moves {copy / 1e9:,.0f} GB/s.")
    if cache:
        print(f"Its L2 cache holds {cache / 1e6:.0f} MB.")
    for name, measure in rows(copy):
        print(f"{name}, ", end="", flush=True)
        try:
            print(measure(), flush=True)
        except Exception as error:  # the other rows are still worth having
            failed.append(name)
            print(f"FAILED: {one_line(error)}", flush=True)
        GPU.xp.get_default_memory_pool().free_all_blocks()
    return f"Not measured: {'; '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
