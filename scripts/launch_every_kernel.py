"""Launch every CUDA kernel on small models, as work for compute-sanitizer.

    compute-sanitizer --tool memcheck python scripts/launch_every_kernel.py

It fails if a kernel in kernels/ is not reached. The tests run it on the emulator, so a new kernel
that these models miss is noticed without a GPU.
"""

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import latticemrf as lm
from latticemrf.backends import selection
from latticemrf.backends.cuda import loader, probe, runtime
from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, Hopfield
from latticemrf.chain import Chain, ChainCRF
from latticemrf.graphs import GaussianMRF
from latticemrf.grid.neighbourhood import EIGHT_NEIGHBOURS
from latticemrf.grid.unrolled.layout import Layout
from latticemrf.grid.unrolled.model import Model
from latticemrf.grid.unrolled.solver import METHODS, Tape, Unrolling
from latticemrf.imaging.refinement.unrolled import UnrolledField

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
SWEEPING = (
    partial(lm.sample, n_sweeps=2, rng=0),
    partial(lm.gibbs, n_sweeps=1, burn_in=0, rng=0),
    *(
        partial(solver, max_iter=2, tol=0)
        for solver in (lm.icm, lm.mean_field, lm.sum_product, lm.max_product)
    ),
)
WITH_BORDERS = tuple(partial(solver, max_iter=1) for solver in (lm.tree_reweighted, lm.graph_cut))


def dense_gradients() -> None:
    """Run the backward pass of `DenseCRFLayer`, without torch."""
    gpu, rng = selection.Backend("cuda"), np.random.default_rng(0)
    shapes = (2, 5, 9, 6), (2, 5, 9, 1), (2,), (6, 6)
    scores, guide, weights, table = (gpu.asarray(rng.random(shape, np.float32)) for shape in shapes)
    steps, sigmas = gpu.steps("imaging.refinement"), [(2, 2), (4, 4, 0.3)]
    UnrolledField(steps, scores, guide, sigmas, weights, table + table.T, 2).backward(scores)


def models() -> Iterator[lm.GridMRF]:
    """Yield models whose sides end inside a vector and a tile. The first ones reach the most."""
    rng = np.random.default_rng(0)

    def random(shape: tuple[int, ...], pairwise: Any, **options: Any) -> lm.GridMRF:
        return lm.GridMRF(rng.random(shape, np.float32), pairwise, **options)

    yield random((35, 37, 2), lm.Potts(0.5))
    yield random((2, 5, 37, 5), lm.Potts(0.5))
    yield lm.GridMRF.ising((4, 128), coupling=0.4, periodic=True)
    yield random((3, 7, 16), lm.Potts(0.5))
    yield random((3, 5, 40), lm.TruncatedLinear(0.1, 9))
    yield random((3, 5, 130), lm.TruncatedQuadratic(0.01, 2000))
    yield random((3, 5, 32), lm.Potts(90.0))
    weights = lm.contrast_weights(rng.random((9, 35)), connectivity=8)
    yield random((9, 35, 2), lm.Potts(0.5), weights=weights, connectivity=8)
    yield random((9, 35, 3), rng.random((3, 3)), weights=weights, connectivity=8)
    yield random((4, 6, 3), lm.Potts(-0.5), periodic=True)
    yield random((5, 7, 3), lm.EdgeTables(rng.random((5, 6, 3, 3)), rng.random((4, 7, 3, 3))))
    yield random((5, 7, 3), lm.Seam(rng.random((3, 5, 7, 3))))
    yield lm.GridMRF.ising((4, 6, 32), coupling=0.2, connectivity=6, periodic=True)
    for n_labels, connectivity in ((2, 6), (7, 6), (2, 26), (9, 26)):
        options = {"connectivity": connectivity, "periodic": True}
        yield random((2, 4, 2, 6, n_labels), lm.Potts(0.2), **options)
    yield random((9, 9, 17, 2), lm.Potts(0.2), connectivity=6)
    yield random((5, 9, 9, 2), lm.Potts(0.05), connectivity=26)


def chains() -> Iterator[Chain]:
    """Yield chains of under a warp of labels, of two warps, and of too many for shared memory."""
    rng = np.random.default_rng(0)
    for n_labels, positions, dtype in ((3, 1, "f4"), (40, 1, "f4"), (40, 6, "f8"), (130, 1, "f4")):
        emissions = 100 * rng.normal(size=(2, 7, n_labels))
        transitions = 100 * rng.normal(size=(positions, n_labels, n_labels))
        yield Chain(emissions.astype(dtype), transitions, mask=rng.random((2, 7)) < 0.8)


def grid_gradients() -> None:
    """Run the backward passes of `GridCRFLayer`, without torch."""
    gpu, rng = selection.Backend("cuda"), np.random.default_rng(0)
    layout, shapes = Layout(EIGHT_NEIGHBOURS, (5, 9)), ((2, 3, 5, 9), (2, 4, 5, 9), (4, 1, 3, 3))
    scores, weights, tables = (gpu.asarray(rng.random(shape, np.float32)) for shape in shapes)
    for method, table in zip(METHODS * 2, (None, None, tables[:1], tables), strict=True):
        model = Model(layout, layout.pack(scores), layout.pack(weights), table)
        tape = Tape(Unrolling(method, 1, layout, 3, gpu), model)
        tape.backward(tape.beliefs())


def calls() -> Iterator[Callable[[], Any]]:
    """Yield a call of each solver on each model."""
    yield probe.probe
    yield lambda: ConvRBM(5, filter_size=2, n_iter=1, backend="cuda").fit(np.ones((2, 6, 5)))
    yield (
        lambda: BoltzmannMachine(3, n_iter=2, backend="cuda").fit(np.eye(37)).transform(np.eye(37))
    )
    yield lambda: ChainCRF(max_iter=2, tol=0, backend="cuda").fit([[["a", "b"], ["b"]]], [[0, 1]])
    yield lambda: Hopfield(backend="cuda").fit(np.eye(3, 301)).transform(np.tri(3, 301))
    yield partial(GaussianMRF.lattice((17, 19), data_precision=0.1).sample, rng=0, backend="cuda")
    yield partial(lm.denoise, np.eye(19, 29), backend="cuda")
    rng = np.random.default_rng(0)
    # Too large for one block to sweep, so each colour has a launch. The first takes spans.
    for shape in ((65, 255, 2), (65, 261, 2), (35, 131, 3)):
        large = lm.GridMRF(rng.random(shape, np.float32), lm.Potts(0.5))
        yield partial(lm.sample, large, n_sweeps=1, rng=0, backend="cuda")
    long_rows = lm.GridMRF(rng.random((3, 131, 5), np.float32), lm.Potts(0.5))  # cut into segments
    yield partial(lm.tree_reweighted, long_rows, max_iter=1, backend="cuda")
    for mrf in itertools.islice(models(), 3):
        for method in ("heat_bath", "cluster"):
            options = {"method": method, "temperature": [1, 2], "rng": 0, "backend": "cuda"}
            yield partial(lm.simulate, mrf, n_sweeps=2, burn_in=0, **options)
    for n_labels, table in ((2, None), (21, 1 - np.eye(21))):
        inputs = rng.normal(size=(2, 5, 9, n_labels)), rng.random((2, 5, 9, 3))
        options = {"compatibility": table, "max_iter": 2, "tol": 1e-9, "backend": "cuda"}
        yield partial(lm.refine, *inputs, logits=True, **options)
    yield dense_gradients
    yield grid_gradients
    for visible in ("binary", "gaussian"):
        rbm = RBM(5, visible=visible, momentum=0.5, n_iter=2, random_state=0, backend="cuda")
        yield lambda rbm=rbm: rbm.fit(np.eye(7)).score(np.eye(7))
    for chain in chains():
        log_prob = partial(chain.log_prob, np.zeros(chain.shape, int))
        sample = partial(chain.sample, n_samples=3, rng=0)
        queries = chain.pair_marginals, chain.viterbi, log_prob, sample
        yield from (partial(query, backend="cuda") for query in queries)
    for mrf in models():
        # Expansions repeat one step for each label, so many labels would add only time.
        solvers = SWEEPING + (() if mrf.periodic else WITH_BORDERS[: 1 + (mrf.n_labels <= 5)])
        yield from (partial(solver, mrf, backend="cuda") for solver in solvers)


def written_kernels() -> set[str]:
    """Name the kernels in the source."""
    text = "\n".join(path.read_text("utf-8") for path in KERNELS.rglob("*.cu*"))
    text = re.sub(r"__launch_bounds__\((?:[^()]|\([^()]*\))*\)", "", text)
    return set(re.findall(r"__global__\s+void\s+(\w+)", text))


def missed_kernels(*, stop_early: bool = False) -> set[str]:
    """Make the calls, and name the kernels that none launched."""
    missed, variants, load = written_kernels(), set(), loader.load

    def record(cupy: Any, device: int, file: str, expression: str, *rest: Any) -> Any:
        missed.discard(expression.partition("<")[0])
        if expression not in variants:
            variants.add(expression)
            print(f"{expression} ({len(missed)} kernels to go)", flush=True)
        return load(cupy, device, file, expression, *rest)

    with patch.object(loader, "load", record):
        for call in calls():
            call()
            if stop_early and not missed:
                break
    selection.Backend("cuda").synchronize()
    return missed


def main() -> str | None:
    if reason := selection.failure("cuda"):
        return f"No GPU works here. {reason}"
    # Inside a pool's large blocks, an overrun would go unnoticed.
    runtime.cupy().cuda.set_allocator(None)
    if missed := missed_kernels():
        return f"No model reaches {', '.join(sorted(missed))}: add one to {Path(__file__).name}"
    print(f"All {len(written_kernels())} kernels ran.")
    return None


if __name__ == "__main__":
    sys.exit(main())
